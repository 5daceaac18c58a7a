"""Input past a limit is refused, with the limit named."""

import cProfile
import json
import time

import pytest

from gateway.api.chat.reply import Chat
from gateway.api.responses.reply import RESPONSES
from gateway.errors import BadOutput, InvalidRequest, Slow
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Abilities, Planner
from gateway.settings import Limits, ModelSettings
from tests.support.offline import ASK, WEATHER, Case, tool
from tests.support.running import eventually, running, served
from tests.support.standins import standin


def nested(depth):
    return json.loads('{"items": ' * depth + "{}" + "}" * depth)


def planner(**limits):
    settings, limits = ModelSettings(), Limits(**limits)
    return Planner(Model(str(standin("hy_v4")), settings, limits.cache_bytes), settings, limits)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (lambda: {"n": 17}, 400, "n is limited to 16"),
        (lambda: {"messages": ASK * 10_001}, 400, "messages is limited to 10000"),
        (
            lambda: {"messages": [*ASK, {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}] * 513}]},
            400,
            "calls_in_message is limited to 512",
        ),
        (lambda: {"tools": [tool(f"t{n}", {}) for n in range(513)]}, 400, "tools is limited to 512"),
        (lambda: {"tools": [tool("f", {"a": {"description": "x" * (2 << 20)}})]}, 400, "schemas exceed"),
        (lambda: {"tools": [tool("f", {"a": nested(150)})]}, 400, "nested deeper than 100"),
        (lambda: {"chat_template_kwargs": nested(150)}, 400, "nested deeper than 100"),
        (lambda: {"vllm_xargs": nested(150)}, 400, "vllm_xargs is nested deeper than 100"),
        (lambda: {"response_format": {"type": "structural_tag", "format": nested(150)}}, 400, "nested deeper than 100"),
        (lambda: {"stop": ["a"] * 65}, 400, "stop"),
        (lambda: {"user": "x" * (17 << 20)}, 413, "limit of 16777216 bytes"),
        (lambda: {"metadata": [0] * 1_600_000}, 413, "commas and brackets"),
    ],
)
def test_a_request_past_a_limit_is_refused(gateway, body, status, cause):
    response = gateway.chat({"model": "hy_v4", **body()})
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_endless_nesting_and_an_undeclared_size_are_refused(gateway):
    deep = gateway.http.post("/v1/chat/completions", content=b'{"messages": ' + b"[" * 100_000)
    assert "nested too deeply" in deep.json()["error"]["message"]
    assert gateway.http.post("/v1/chat/completions", content=(b" " * (1 << 20) for _ in range(17))).status_code == 413


@pytest.mark.parametrize(("depth", "valid"), [(100, True), (101, False), (20_000, False)])
def test_deep_arguments_from_the_model_do_not_reach_the_validator(depth, valid):
    chain = tool("f", {"a": {"anyOf": [{"allOf": [{"$ref": "#"}]}, {"type": "null"}]}}, strict=True)
    case, arguments = Case("hermes", {"tools": [chain]}), '{"a": ' * depth + "null" + "}" * depth
    output = case.write(calls=[("f", {})]).replace("{}", arguments)
    if valid:
        assert case.read(output).calls[0].arguments == arguments
    else:
        with pytest.raises(BadOutput, match="nested deeper than 100"):
            case.read(output, size=1000)


def test_a_deep_value_that_may_be_a_string_stays_one():
    case = Case("hy_v4", {"tools": [tool("f", {"a": {"type": ["array", "string"], "maxItems": 0}})]})
    value = "[" * 300 + "]" * 300
    assert json.loads(case.read(case.write(calls=[("f", {"a": value})])).calls[0].arguments) == {"a": value}


def test_a_request_past_the_concurrency_limit_is_told_to_retry(engine):
    with running(served(engine, "hermes", limits={"concurrent_requests": 1})) as gateway:
        engine.play("word " * 2000, delay=0.05)
        with gateway.http.stream("POST", "/v1/chat/completions", json={"messages": ASK, "stream": True}):
            refused = gateway.chat()
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        engine.play()
        eventually(lambda: gateway.chat().status_code == 200)


def test_a_grammar_past_its_limit_is_refused():
    with pytest.raises(InvalidRequest, match="grammar for this request exceeds 100 bytes"):
        planner(grammar_bytes=100).plan(Chat({"messages": ASK, "tools": [WEATHER]}).turn, Abilities())


def test_large_tools_are_prepared_off_the_event_loop_once_and_the_cache_forgets():
    small = planner(cache_bytes=1 << 20)
    first, *others = (
        Chat({"messages": ASK, "tools": [tool(f"t{n}", {"a": {"description": "x" * 5000}})]}).turn for n in range(9)
    )
    with pytest.raises(Slow):
        small.plan(first, Abilities(), quick=True)
    assert small.plan(first, Abilities()).constraint is small.plan(first, Abilities(), quick=True).constraint
    for turn in others:
        small.plan(turn, Abilities())
    with pytest.raises(Slow):
        small.plan(first, Abilities(), quick=True)


def test_many_tools_and_calls_of_a_response_are_read_in_one_pass():
    def calls_for(size):
        tools = [{"type": "function", "name": f"t{n}"} for n in range(size)]
        items = [{"type": "function_call", "name": f"t{n}", "call_id": f"c{n}", "arguments": "{}"} for n in range(size)]
        with cProfile.Profile() as profile:
            turn = RESPONSES.exchange({"input": items, "tools": tools}).turn
        assert [call.name for call in turn.messages[0].calls] == [tool["name"] for tool in tools]
        return sum(entry.callcount for entry in profile.getstats())

    assert calls_for(1000) < 12 * calls_for(100)


def test_long_new_text_is_encoded_off_the_event_loop_once():
    roomy, turn = planner(), Chat({"messages": [{"role": "user", "content": "word " * 8000}, *ASK]}).turn
    with pytest.raises(Slow):
        roomy.plan(turn, Abilities(), quick=True)
    assert roomy.plan(turn, Abilities()).prompt == roomy.plan(turn, Abilities(), quick=True).prompt


@pytest.mark.parametrize(("rendering", "blocks", "fits"), [(0, 6, True), (0.008, 6, False), (0.05, 1, True)])
def test_rendering_and_encoding_share_the_event_loops_time(monkeypatch, rendering, blocks, fits):
    roomy, spent = planner(), []
    monkeypatch.setattr(time, "thread_time", lambda: sum(spent))
    for owner, name, seconds in ((roomy.model.builder, "render", rendering), (roomy.model.encoder, "_block", 0.001)):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, w=work, s=seconds, **k: spent.append(s) or w(*a, **k))
    turn = Chat({"messages": [{"role": "user", "content": f"{n} word " * 400} for n in range(blocks)]}).turn
    if fits:
        assert roomy.plan(turn, Abilities(), quick=True).prompt == roomy.plan(turn, Abilities()).prompt
    else:
        with pytest.raises(Slow):
            roomy.plan(turn, Abilities(), quick=True)
