"""A load client that only stores bytes while the clock runs, and parses them afterwards."""

import asyncio
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from benchmarks.rig.workload import Json


class Refused(ValueError):
    """The reply is an error, and says so."""


@dataclass
class Reply:
    sent: float
    reads: list[tuple[float, bytes]] = field(default_factory=list)  # (arrival time, bytes)


class Connection(asyncio.Protocol):
    done = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def send(self, request: bytes) -> asyncio.Future[Reply]:
        self.done, self.tail = asyncio.get_running_loop().create_future(), b""
        self.reply = Reply(time.perf_counter())
        self.transport.write(request)
        return self.done

    def data_received(self, data: bytes) -> None:
        reads = self.reply.reads
        reads.append((time.perf_counter(), data))
        self.tail = (self.tail + data[-7:])[-7:]
        refused = len(reads) == 1 and not data.startswith(b"HTTP/1.1 200")
        if refused:
            asyncio.get_running_loop().call_later(0.2, self.finish)  # let the error body arrive
        elif self.tail == b"\r\n0\r\n\r\n" or (data.endswith(b"}") and b"content-length" in reads[0][1][:300]):
            self.finish()

    def connection_lost(self, exc: Exception | None) -> None:
        self.finish()

    def finish(self) -> None:
        if self.done and not self.done.done():
            self.done.set_result(self.reply)


def http_request(port: int, path: str, body: Json) -> bytes:
    payload = json.dumps(body, separators=(",", ":")).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(payload)}\r\n\r\n".encode() + payload


async def run(port: int, requests: list[bytes], concurrency: int) -> list[Reply]:
    """Send the requests in order over keep-alive connections; return every Reply."""
    pending, replies = iter(requests), []

    async def worker() -> None:
        connection = None
        try:
            for request in pending:
                if connection is None or connection.transport.is_closing():
                    _, connection = await asyncio.get_running_loop().create_connection(Connection, "127.0.0.1", port)
                replies.append(await connection.send(request))
        finally:
            if connection:
                connection.transport.close()

    await asyncio.gather(*(worker() for _ in range(concurrency)))
    return replies


def events(reply: Reply) -> Iterator[tuple[float, bytes]]:
    """Yield (arrival time, data) for each SSE event of a chunked response."""
    raw = b"".join(data for _, data in reply.reads)
    if not raw.startswith(b"HTTP/1.1 200"):
        raise Refused(f"bad response: {raw[:600]!r}")
    reads, seen, arrived = iter(reply.reads), 0, 0.0
    position, text = raw.index(b"\r\n\r\n") + 4, b""
    while True:
        start = raw.index(b"\r\n", position) + 2
        size = int(raw[position : start - 2], 16)
        if not size:
            return
        position = start + size + 2
        while seen < start + size:
            arrived, data = next(reads)
            seen += len(data)
        *lines, text = (text + raw[start : start + size]).split(b"\n")
        yield from ((arrived, line[5:].strip()) for line in lines if line.startswith(b"data:"))


def check(reply: Reply, script: Json) -> list[float]:
    """Reassemble a reply and compare it with the script. Returns the arrival times of its payload events."""
    got = dict.fromkeys(("reasoning", "content", "name", "arguments"), "")
    times, finish, data, call_id = [], None, None, None
    for arrived, data in events(reply):
        if data == b"[DONE]":
            continue
        if "error" in (event := json.loads(data)):
            raise Refused(event["error"]["code"])
        for choice in event["choices"]:
            finish = choice.get("finish_reason") or finish
            delta = choice.get("delta") or {}
            parts = [("content", delta.get("content"))]
            parts.append(("reasoning", delta.get("reasoning") or delta.get("reasoning_content")))
            for call in delta.get("tool_calls") or ():
                expect(call["index"], 0, "tool call index")
                call_id = call.get("id") or call_id
                parts += [(key, (call.get("function") or {}).get(key)) for key in ("name", "arguments")]
            for key, part in parts:
                got[key] += part or ""
            if any(part for _, part in parts):
                times.append(arrived)
    expect(data, b"[DONE]", "last event")
    expect(got["reasoning"].strip(), script["reasoning"], "reasoning")
    expect(got["content"].strip(), script["content"], "content")
    expect(got["name"] or None, script["name"], "tool name")
    expect(json.loads(got["arguments"] or "null"), script["arguments"], "arguments")
    expect(bool(call_id), bool(script["name"]), "tool call id present")
    expect(finish, "tool_calls" if script["name"] else "stop", "finish_reason")
    return times


def expect(got: object, wanted: object, what: str) -> None:
    if got != wanted:
        raise ValueError(f"{what}: got {got!r:.200}, wanted {wanted!r:.200}")
