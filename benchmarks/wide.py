"""What the comparison leaves out: each format, API and backend, long arguments and prompts, a grammar's cost."""

import argparse
import asyncio
import contextlib
import itertools
import json
import math
import random
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import uvloop
import xgrammar
from aiohttp import web

from benchmarks.rig import client, workload
from benchmarks.rig.processes import cpu_seconds
from benchmarks.rig.workload import Json
from gateway.api.chat.reply import Chat
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Abilities, Planner
from gateway.settings import Limits, ModelSettings
from gateway.turn import Call
from tests.support.engines import ENGINES, Engine
from tests.support.offline import ASK, Case, tool
from tests.support.running import Gateway, running
from tests.support.sampler import sampler_for
from tests.support.standins import ALL, MAIN, standin

WRITE = tool(
    "write_file", {"path": {"type": "string"}, "content": {"type": "string"}, "data": {"type": "array"}}, ["path"]
)
FUNCTION = WRITE["function"]
BODIES = {
    "chat/completions": {"messages": ASK, "tools": [WRITE]},
    "responses": {"input": "Go.", "tools": [{"type": "function", **FUNCTION}]},
    "messages": {"messages": ASK, "tools": [{"name": FUNCTION["name"], "input_schema": FUNCTION["parameters"]}]},
}
#: They make 32k and 320k tokens in Harmony's vocabulary, and more in a smaller one.
EXCHANGES = 80, 890
#: xgrammar's own tag for some of the formats.
BUILT_IN = {"harmony": "harmony", "hermes": "qwen_3", "qwen3_xml": "qwen_3_5", "glm_4_7": "glm_4_7"}


def replaying(kind: str, folder: Path, ids: list[int], rate: float) -> Engine:
    """An engine that answers probes for real, and every other request with these tokens, all streams in step."""
    engine = ENGINES[kind](folder, context=10**6)
    events = engine.events({}, [], ids, "stop")
    frames = [f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode() for event in events]
    real = engine.handle

    async def handle(request: web.Request) -> web.StreamResponse:
        if request.headers.get("x-request-id", "probe") == "probe":
            return await real(request)
        engine.arrived = time.monotonic()
        await request.read()
        response = web.StreamResponse()
        await response.prepare(request)
        for frame in frames:
            await response.write(frame)
            await asyncio.sleep(rate and 1 / rate - time.monotonic() % (1 / rate))
        return response

    engine.handle = handle
    return engine.start()


def cpu_of(gateway: Gateway, path: str, bodies: list[Json], concurrency: int) -> float:
    requests = [client.http_request(gateway.port, f"/v1/{path}", body) for body in bodies]
    before = cpu_seconds(gateway.process.pid)
    for reply in uvloop.run(client.run(gateway.port, requests, concurrency)):
        text = b"".join(data for _, data in reply.reads)
        if not text.startswith(b"HTTP/1.1 200") or b'"error":{' in text:
            raise ValueError(text[-400:])
    return cpu_seconds(gateway.process.pid) - before


@contextlib.contextmanager
def _token_meter(name: str, kind: str) -> Iterator[Callable[[str, bool], float]]:
    """Runs a gateway for one format and backend. Gives the µs for a token of an API, streamed or whole."""
    case, rng = Case(name, {"tools": [WRITE]}), random.Random(0)
    call = ("write_file", {"path": "a.py", "content": workload.corpus()[5000:5350]})
    ids = case.sampler.encode(case.write(workload.prose(rng, 50), calls=[call]))
    engine = replaying(kind, standin(name), ids, 200)
    with running({"backend_url": engine.url, "model": str(standin(name)), "format": name}) as gateway:

        def meter(api: str, stream: bool) -> float:
            return cpu_of(gateway, api, [BODIES[api] | {"stream": stream}] * 32, 32) / 32 / len(ids) * 1e6

        yield meter
    engine.stop()


def tokens(options: argparse.Namespace) -> None:
    print("µs for a token: 32 streams of about 300 tokens at 200 tokens/s, taking turns with the first path")
    paths = [("hermes", "vllm", api, stream) for api in BODIES for stream in (True, False)]
    paths += [("hermes", kind, "chat/completions", True) for kind in ENGINES if kind != "vllm"]
    paths += [(name, "vllm", "chat/completions", True) for name in ALL if name != "hermes"]
    with _token_meter(*paths[0][:2]) as first:
        for (name, kind), group in itertools.groupby(paths, lambda path: path[:2]):
            with _token_meter(name, kind) as meter:
                for _, _, api, stream in group:
                    pairs = [(meter(api, stream), first(*paths[0][2:])) for _ in range(5)]
                    cost = statistics.median(own for own, _ in pairs)
                    ratio = statistics.median(own / base for own, base in pairs)
                    path = f"{name:16} {kind:9} {api:17} {'streamed' if stream else 'whole':9}"
                    print(f"  {path}{cost:6.1f}  {ratio:.2f} times the first", flush=True)


def arguments(options: argparse.Namespace) -> None:
    print("µs for a token of an argument of 2 kB and of 200 kB: parsing and validation, in process")
    kinds: dict[str, Callable[[int], Json]] = {
        "string": lambda size: {"content": (workload.corpus()[5000:7000] * 100)[:size]},
        "array": lambda size: {"data": [n % 900 + 100 for n in range(size // 5)]},
        "nested": lambda size: {"data": [{"id": n % 9, "tags": [{"k": "v"}]} for n in range(size // 34)]},
    }
    for name in ("hermes", "hy_v4", "gemma_4"):
        for kind, value in kinds.items():
            case, costs = Case(name, {"tools": [WRITE]}), []
            for size in (2000, 200_000):
                ids = case.sampler.encode(case.write(calls=[("write_file", {"path": "a", **value(size)})]))
                costs.append(_best(lambda case=case, ids=ids: case.events(ids, size=16)) / len(ids) * 1e6)
            print(f"  {name:8} {kind:7} {costs[0]:5.2f} {costs[1]:5.2f}  {costs[1] / costs[0]:.2f} times", flush=True)


def turns(options: argparse.Namespace) -> None:
    print("ms of CPU for an agent's turn, cold and warm, at 32k and 320k tokens, and the longest pause of others")
    for folder, settings in _checkpoints(options):
        engine = replaying("vllm", folder, sampler_for(folder).eos[:1], 0)
        with running({"backend_url": engine.url, "model": str(folder), **settings}) as gateway:
            line, pauses = f"  {folder.name:16}", []
            cpu_of(gateway, "chat/completions", [workload.simple("long") | {"model": None}], 1)
            for exchanges in EXCHANGES:
                cold, *warm = (body | {"model": None} for body in workload.agent_turns(exchanges, 4, exchanges))
                line += f" {cpu_of(gateway, 'chat/completions', [cold], 1) * 1e3:6.1f}"
                line += f" {cpu_of(gateway, 'chat/completions', warm, 1) / len(warm) * 1e3:6.1f}"
                fresh = next(workload.agent_turns(-exchanges, 1, exchanges)) | {"model": None}
                pauses.append(
                    _longest_pause(gateway, engine, client.http_request(gateway.port, "/v1/chat/completions", fresh))
                )
            print(f"{line}  pause {max(pauses) * 1e3:.0f} ms", flush=True)
        engine.stop()


def pauses(options: argparse.Namespace) -> None:
    print("The longest pause of other requests, in ms, for requests of up to 190 kB that are dense with parts")

    def called(arguments: object) -> Json:
        call = {"id": "c", "function": {"name": "write_file", "arguments": json.dumps(arguments)}}
        return BODIES["chat/completions"] | {"messages": [*ASK, {"role": "assistant", "tool_calls": [call]}]}

    texts = [{"type": "text", "text": "a"}] * 6000
    dense = {
        "keys": ("chat/completions", called({f"k{n}": n for n in range(10_000)})),
        "items": ("chat/completions", called({"data": [[n % 9] for n in range(35_000)]})),
        "messages": ("chat/completions", {"messages": [{"role": "user", "content": "a"}] * 6000}),
        "blocks": ("messages", {"messages": [{"role": "user", "content": texts}]}),
        "input": ("responses", {"input": [{"role": "user", "content": "a"}] * 6000}),
    }
    for folder, settings in _checkpoints(options):
        engine = replaying("vllm", folder, sampler_for(folder).eos[:1], 0)
        with running({"backend_url": engine.url, "model": str(folder), **settings}) as gateway:
            line = f"  {folder.name:16}"
            for name, (path, body) in dense.items():
                request = client.http_request(gateway.port, f"/v1/{path}", body)
                line += f"  {name} {_longest_pause(gateway, engine, request) * 1e3:3.0f}"
            print(line, flush=True)
        engine.stop()


def _longest_pause(gateway: Gateway, engine: Engine, request: bytes) -> float:
    """The slowest health check from when `request` is sent until it reaches the backend."""
    longest, engine.arrived = 0.0, math.inf
    with (
        socket.create_connection(("127.0.0.1", gateway.port)) as large,
        socket.create_connection(("127.0.0.1", gateway.port)) as small,
    ):
        large.sendall(request)
        while engine.arrived == math.inf:
            begun = time.monotonic()
            small.sendall(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            while b"alive" not in small.recv(4096):
                pass
            # The engine shares this process, so its reading of the prompt must not pass for a pause.
            longest = max(longest, min(time.monotonic(), engine.arrived) - begun)
            time.sleep(0.001)
        large.recv(4096)
    return longest


def grammars(options: argparse.Namespace) -> None:
    print("What a grammar costs xgrammar: kB, ms to compile, µs for a token's mask; ours, then xgrammar's own tag")
    tools = [{"type": "function", "function": json.loads(line)["function"]} for line in options.tools or ()]
    tools = list(
        {t["function"]["name"]: t for t in random.Random(0).sample(tools, len(tools))}.values()
    ) or workload.tools(100)
    for folder, settings in _checkpoints(options):
        model_settings, sampler = ModelSettings(**settings), sampler_for(folder)
        model = Model(str(folder), model_settings, 1 << 20)
        if model.spec.name not in (*MAIN, *BUILT_IN):
            continue
        call = model.writer.calls(
            [Call("a1b2c3d4e5", "write_file", {"path": "a.py", "content": workload.corpus()[5000:6000]})]
        )
        for count in (1, 30, 100):
            offered = [WRITE, *(t for t in tools if t["function"]["name"] != "write_file")][:count]
            turn = Chat({"messages": ASK, "tools": offered, "reasoning_effort": "none"}).turn
            plan = Planner(model, model_settings, Limits()).plan(turn, Abilities())
            lead = model.vocabulary.spell(plan.layout.wire.next) if plan.start == "answer" else ""
            tags = [plan.constraint.text]
            if built_in := BUILT_IN.get(model.spec.name):
                tags.append(xgrammar.get_model_structural_tag(built_in, offered, reasoning=False).model_dump_json())
            costs = " | ".join(_grammar_cost(sampler, tag, sampler.encode(lead + call)) for tag in tags)
            print(f"  {folder.name:16} {count:3} tools {costs}", flush=True)


def _grammar_cost(sampler: Any, tag: str, ids: list[int]) -> str:
    sampler.compiler.clear_cache()
    begun = time.process_time()
    try:
        matcher = sampler.matcher(tag)
    except RuntimeError:
        return f"{len(tag) / 1e3:6.1f} does not compile"
    compiled, mask, times = time.process_time() - begun, xgrammar.allocate_token_bitmask(1, len(sampler.pieces)), []
    for token in ids:
        begun = time.perf_counter()
        matcher.fill_next_token_bitmask(mask)
        times.append(time.perf_counter() - begun)
        if not matcher.accept_token(token):
            return f"{len(tag) / 1e3:6.1f} {compiled * 1e3:6.0f} refuses the call"
    return f"{len(tag) / 1e3:6.1f} {compiled * 1e3:6.0f} {statistics.mean(times) * 1e6:6.0f}"


def _checkpoints(options: argparse.Namespace) -> Iterator[tuple[Path, Json]]:
    if options.checkpoints:
        yield from ((folder, {}) for folder in options.checkpoints)
    else:
        yield from ((standin(name), {"format": name}) for name in ALL)


def _best(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        begun = time.process_time()
        work()
        times.append(time.process_time() - begun)
    return min(times)


def main() -> None:
    parts = {part.__name__: part for part in (tokens, arguments, turns, pauses, grammars)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument(
        "--checkpoints", nargs="+", type=Path, help="folders with byte-level tokenizers; default: small stand-ins"
    )
    parser.add_argument(
        "--tools", type=argparse.FileType(), help='JSON lines, each with a "function"; default: made-up tools'
    )
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
