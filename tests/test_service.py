"""Where a request is prepared, and what stays in memory while it is answered."""

import asyncio
import json
import tracemalloc

import pytest

from gateway.api.body import is_small, parse
from gateway.api.chat.reply import CHAT
from gateway.api.messages.reply import MESSAGES
from gateway.api.responses.reply import RESPONSES
from gateway.pipeline.report import Report
from gateway.pipeline.service import Service
from gateway.settings import Settings
from gateway.turn import Origin
from tests.support.offline import ASK
from tests.support.running import served


@pytest.fixture
async def service(engine):
    engine.context = 10**6
    service = Service(Settings(**served(engine, "hermes", limits={"cache_bytes": 1})))
    async with service.running():
        while service.problems:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        yield service


@pytest.mark.parametrize(("api", "key"), [(CHAT, "messages"), (MESSAGES, "messages"), (RESPONSES, "input")])
async def test_a_history_is_not_held_while_the_reply_is_written(service, engine, api, key):
    engine.play("A reply of some tokens.<|im_end|>", delay=0.005)
    ours, held = [tracemalloc.Filter(True, "*/gateway/*"), tracemalloc.Filter(True, "*/jinja2/*")], []

    async def weigh(index, events):
        held.append(sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(ours).traces))

    body = json.dumps({key: [{"role": "user", "content": "word " * 40_000}]}).encode()
    tracemalloc.start()
    try:
        exchange = api.exchange(parse(body))
        generation = await service.begin(exchange.turn, Report(Origin("test")))
        await weigh(0, [])
        await generation.run(weigh)
    finally:
        tracemalloc.stop()
    assert held[0] > 2 * len(body)
    assert held[-1] < len(body) / 2


@pytest.mark.parametrize(("keys", "threaded"), [(10, False), (2000, True)])
@pytest.mark.parametrize("form", [dict, json.dumps])
async def test_dense_arguments_are_rendered_off_the_event_loop(service, monkeypatch, keys, threaded, form):
    used, off_loop = [], service.off_loop
    monkeypatch.setattr(service, "off_loop", lambda work: used.append(work) or off_loop(work))
    call = {"function": {"name": "f", "arguments": form({f"{n}": 0 for n in range(keys)})}}
    turn = CHAT.exchange({"messages": [*ASK, {"role": "assistant", "tool_calls": [call]}]}).turn
    await service.count_tokens(turn, Report(Origin("test")))
    assert bool(used) == threaded


def test_a_body_is_small_by_its_bytes_and_by_its_objects():
    bodies = [{"messages": ASK * 100}, {"messages": ASK * 2000}, {"user": "x" * 200_000}]
    assert [is_small(json.dumps(body).encode()) for body in bodies] == [True, False, False]
