"""Replay scripted output in the shape of vLLM's streaming HTTP API, one token an event.

Streams of one pace advance together, as a GPU batch does.
"""

import argparse
import asyncio
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.rig import workload
from benchmarks.rig.workload import Json

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n"
PROMPT = re.compile(rb'"prompt":\s*\[')
ECHO = b'"prompt_token_ids":null'


def chunk(payload: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(payload), payload)


def event(kind: str, choices: list[Json], **extra: object) -> bytes:
    body = {"id": "cmpl-0123456789abcdef", "object": kind, "created": 1700000000, "model": workload.MODEL}
    return b"data: %s\n\n" % json.dumps(body | {"choices": choices} | extra, separators=(",", ":")).encode()


def completion_events(script: Json) -> Iterator[bytes]:
    last = len(script["ids"]) - 1
    for n, (token, text) in enumerate(zip(script["ids"], script["pieces"], strict=True)):
        choice = {"index": 0, "text": text, "logprobs": None, "finish_reason": "stop" if n == last else None}
        choice |= {"stop_reason": None, "prompt_token_ids": None, "token_ids": [token]}
        yield event("text_completion", [choice])


def send_json(transport: Any, body: Json, status: bytes = b"200 OK") -> None:
    reply = json.dumps(body).encode()
    head = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    transport.write(head % (status, len(reply)) + reply)


class Pacer:
    """Writes one frame to every stream each tick."""

    def __init__(self, rate: int) -> None:
        self.interval = 1 / rate if rate else 0
        self.streams = []

    def add(self, transport: Any, frames: Iterator[bytes]) -> None:
        if not self.streams:
            self.due = asyncio.get_running_loop().time()
            self.schedule()
        self.streams.append((transport, frames))

    def schedule(self) -> None:
        loop = asyncio.get_running_loop()
        if self.interval:  # a late tick is not made up for with a burst
            self.due = max(self.due + self.interval, loop.time() + self.interval / 2)
            loop.call_at(self.due, self.tick)
        else:
            loop.call_soon(self.tick)

    def tick(self) -> None:
        alive = []
        for stream in self.streams:
            transport, frames = stream
            if not transport.is_closing() and (frame := next(frames, None)):
                transport.write(frame)
                alive.append(stream)
        self.streams = alive
        if alive:
            self.schedule()


class Backend:
    def __init__(self, data: Path) -> None:
        scripts = workload.load_scripts(data)
        self.data, self.scripts, self.pacers, self.events = data, scripts, {}, {}
        for name, script in scripts.items():
            first, *rest = completion_events(script)
            self.events[name] = first, [chunk(e) for e in rest]

    def probe(self, transport: Any, request: Json, tag: str) -> None:
        ids = workload.forced(self.data, json.loads(tag)["format"])
        text = workload.tokenizer(self.data).decode(ids, skip_special_tokens=request.get("skip_special_tokens", True))
        ids = [*ids, self.scripts["tiny"]["ids"][-1]][: request.get("max_tokens") or 16]
        choices = [{"index": 0, "text": text, "finish_reason": "stop", "stop_reason": None, "token_ids": ids}]
        usage = {"prompt_tokens": 1, "completion_tokens": len(ids), "total_tokens": len(ids) + 1}
        if not request.get("stream"):
            send_json(transport, {"choices": choices, "usage": usage})
            return
        events = event("text_completion", choices) + event("text_completion", [], usage=usage) + b"data: [DONE]\n\n"
        transport.write(HEAD + chunk(events) + b"0\r\n\r\n")

    def respond(self, transport: Any, path: bytes, body: bytes) -> None:
        if path == b"/tokenize":
            ids = workload.encode(self.data, json.loads(body)["prompt"])
            send_json(transport, {"count": len(ids), "max_model_len": 65536, "tokens": ids})
            return
        if not path.endswith(b"/completions"):
            model = {"id": workload.MODEL, "object": "model", "owned_by": "vllm", "max_model_len": 65536}
            pages = {
                b"/health": {},
                b"/version": {"version": "0.32.0"},
                b"/v1/models": {"object": "list", "data": [model]},
            }
            pages[b"/streams"] = {"open": sum(len(pacer.streams) for pacer in self.pacers.values())}
            send_json(
                transport, pages.get(path, {"error": "not found"}), b"200 OK" if path in pages else b"404 Not Found"
            )
            return
        prompt = b"[]"
        if match := PROMPT.search(body):  # cut the ids out unparsed: this keeps the backend cheap
            start, end = match.end() - 1, body.index(b"]", match.end()) + 1
            prompt, body = body[start:end], body[:start] + b"[]" + body[end:]
        request = json.loads(body)
        tag = (request.get("structured_outputs") or {}).get("structural_tag")
        if tag and (request.get("max_tokens") or 0) < 1000:
            self.probe(transport, request, tag)
            return
        name, rate = workload.select(request.get("max_tokens") or request.get("max_completion_tokens"))
        first, frames = self.events[name]
        first = first.replace(ECHO, b'"prompt_token_ids":' + prompt)  # vLLM echoes the whole prompt
        tail = b""
        if (request.get("stream_options") or {}).get("include_usage"):
            counts = prompt.count(b",") + 1, len(self.scripts[name]["ids"])
            usage = {"prompt_tokens": counts[0], "completion_tokens": counts[1], "total_tokens": sum(counts)}
            tail = chunk(event("text_completion", [], usage=usage))
        tail += chunk(b"data: [DONE]\n\n") + b"0\r\n\r\n"
        transport.write(HEAD + chunk(first))
        self.pacers.setdefault(rate, Pacer(rate)).add(transport, iter([*frames[:-1], frames[-1] + tail]))


class Connection(asyncio.Protocol):
    def __init__(self, backend: Backend) -> None:
        self.backend, self.buffer = backend, bytearray()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while (split := self.buffer.find(b"\r\n\r\n")) >= 0:
            head = bytes(self.buffer[:split])
            length = re.search(rb"(?i)content-length:\s*(\d+)", head)
            end = split + 4 + (int(length[1]) if length else 0)
            if len(self.buffer) < end:
                return
            body = bytes(self.buffer[split + 4 : end])
            del self.buffer[:end]
            self.backend.respond(self.transport, head.split(b" ", 2)[1], body)


async def serve(args: argparse.Namespace) -> None:
    backend = Backend(workload.prepare())
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(backend), "127.0.0.1", args.port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=18200)
    uvloop.run(serve(parser.parse_args()))
