"""Send a reply as server-sent events, and keep it alive while the model is silent."""

import asyncio
from math import inf
from time import monotonic

from starlette.types import Send

from gateway.api.protocol import Exchange
from gateway.errors import GatewayError
from gateway.events import Event
from gateway.pipeline.generation import Generation

Header = tuple[bytes, bytes]
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Stream:
    """Calls ASGI's `send` itself: a general streaming response would add a fifth to the cost of a token."""

    __slots__ = ("_exchange", "_generation", "_header", "_held", "_ping", "_send", "_sent_at", "_timer", "started")

    def __init__(self, exchange: Exchange, generation: Generation, send: Send, header: Header) -> None:
        #: The status is sent. It waits for the backend's first event, so that an error in that can be an HTTP error.
        self.started = False
        self._exchange, self._generation, self._send, self._header = exchange, generation, send, header
        self._held = b""
        self._sent_at = monotonic()
        self._ping: asyncio.Task[None] | None = None

    async def run(self, keep_alive: float) -> bytes:
        """Sends all but the last bytes, which it returns."""
        self._check_idle(keep_alive)
        try:
            await self._generation.run(self._relay)
        finally:
            self._timer.cancel()
            if self._ping:
                self._ping.cancel()
        return self._held + self._exchange.end()

    def failure(self, error: GatewayError) -> bytes:
        """The last bytes of a stream that has started and cannot go on."""
        return self._exchange.fail(error)

    async def _relay(self, index: int, events: list[Event] | None) -> None:
        """No `events` make a keep-alive."""
        exchange, data = self._exchange, b""
        if not self.started:
            self.started, data = True, exchange.start(self._generation)
            await self._send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS, self._header]})
        data += exchange.write(index, events) if events is not None else b"" if data else exchange.keep_alive()
        if self._generation.done:
            self._held += data
        elif data:
            self._sent_at = inf  # a client that is slow to read needs no keep-alive
            await self._send({"type": "http.response.body", "body": data, "more_body": True})
            self._sent_at = monotonic()

    def _check_idle(self, interval: float) -> None:
        loop, left = asyncio.get_running_loop(), min(self._sent_at + interval - monotonic(), interval)
        if left <= 0:
            self._sent_at, left = inf, interval
            self._ping = loop.create_task(self._relay(0, None))
        self._timer: asyncio.TimerHandle = loop.call_later(left + 0.002, self._check_idle, interval)
