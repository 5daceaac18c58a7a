"""Serve one request of any API: admit it, run it, and end it loudly if anything goes wrong."""

import asyncio
import logging
import math
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from msgspec.structs import replace
from starlette.types import Receive, Scope, Send

from gateway.api.body import ClientLeft, Intake, parse
from gateway.api.guard import clean_id, error_headers
from gateway.api.protocol import Api, Exchange, encode
from gateway.errors import GatewayError, InvalidRequest
from gateway.events import Event
from gateway.pipeline.generation import Generation
from gateway.pipeline.report import Report
from gateway.pipeline.service import INLINE_BYTES, Service
from gateway.pipeline.trace import Trace
from gateway.turn import Json, Origin

_JSON = [(b"content-type", b"application/json")]
_EVENTS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]

log = logging.getLogger("gateway")


class Reply:
    """Calls ASGI's `send` itself: a general streaming response would add a fifth to the cost of a token."""

    def __init__(self, service: Service, intake: Intake, api: Api) -> None:
        self._service, self._intake, self._api = service, intake, api
        self._streaming: Exchange | None = None
        self._sent_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Future[object]] = set()
        self._interruption: GatewayError | ClientLeft | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Not the `send` that adds a request id: the body may name another, and a wrapper costs every token.
        self._send: Send = scope["gateway.send"]
        self._report = report = Report(replace(scope["gateway.origin"], api=self._api.name))
        try:
            async with asyncio.timeout(None) as self._scope:
                self._service.admit(self._interrupt)
                await self._serve(scope, receive)
        except (GatewayError, ClientLeft, TimeoutError) as error:
            await self._fail(self._interruption or error)
        except RecursionError:
            await self._fail(InvalidRequest("The request's JSON is nested too deeply."))
        except Exception as error:  # noqa: BLE001  (a stream that just stopped would pass for a success)
            # The message of an unexpected error may quote a prompt, so only its place is logged.
            where = {"error": type(error).__name__, "traceback": traceback.format_tb(error.__traceback__)}
            log.error("unexpected error", extra={"fields": {"request_id": report.origin.request_id, **where}})
            await self._fail(error)
        finally:
            self._quiet()
            self._service.release(self._interrupt, report)

    async def _serve(self, scope: Scope, receive: Receive) -> None:
        service, report = self._service, self._report
        body = await self._intake.read(receive, scope["gateway.headers"].get(b"content-length"))
        try:
            self._watch(receive(), lambda: self._interrupt(ClientLeft()))
            report.origin = replace(report.origin, size=len(body))
            exchange = (
                self._read(body) if len(body) <= INLINE_BYTES else await service.off_loop(lambda: self._read(body))
            )
            if self._api.counts_only:
                return await self._whole(200, {"input_tokens": await service.count_tokens(exchange.turn, report)})
            generation = await service.begin(exchange.turn, report)
        finally:
            self._intake.release(len(body))
        body = b""
        if exchange.stream:
            return await self._stream(exchange, generation)
        choices: list[list[Event]] = [[] for _ in range(exchange.turn.n)]
        async with aclosing(generation.batches()) as batches:
            async for index, events in batches:
                choices[index] += events
        return await self._whole(200, exchange.whole(generation, choices))

    def _read(self, body: bytes) -> Exchange:
        report, request = self._report, parse(body)
        if self._service.settings.inspect:
            report.trace = _new_trace(report.origin, request)
        exchange = self._api.exchange(request)
        if request_id := clean_id(exchange.request_id):
            report.origin = replace(report.origin, request_id=request_id)
        return exchange

    async def _stream(self, exchange: Exchange, generation: Generation) -> None:
        # The status waits for the backend's first event, so that an error in it can still be an HTTP error.
        interval, clock = self._service.settings.timeouts.keep_alive, time.monotonic
        self._sent_at = clock()

        def check_idle() -> None:
            idle = clock() - self._sent_at
            if idle >= interval:
                self._sent_at, idle = math.inf, 0
                self._watch(keep_alive(), None)
            self._timer = asyncio.get_running_loop().call_later(min(interval - idle, interval) + 0.002, check_idle)

        async def keep_alive() -> None:
            await self._write(exchange.keep_alive() if self._streaming else await self._open(exchange, generation))

        check_idle()
        last = b""
        async with aclosing(generation.batches()) as batches:
            async for index, events in batches:
                data = b"" if self._streaming else await self._open(exchange, generation)
                data += exchange.write(index, events)
                if generation.done:
                    last += data
                elif data:
                    await self._write(data)
        self._quiet()
        await self._write(last + exchange.end(), more=False)

    async def _open(self, exchange: Exchange, generation: Generation) -> bytes:
        self._streaming, first = exchange, exchange.start(generation)
        await self._send({"type": "http.response.start", "status": 200, "headers": [*_EVENTS, self._id_header()]})
        return first

    async def _write(self, data: bytes, *, more: bool = True) -> None:
        self._sent_at = math.inf  # a client that is slow to read needs no keep-alive
        if trace := self._report.trace:
            trace.chunks.append((round((time.monotonic() - self._report.started) * 1e3, 2), data.decode()))
        await self._send({"type": "http.response.body", "body": data, "more_body": more})
        self._sent_at = time.monotonic()

    async def _whole(self, status: int, body: Json, headers: list[tuple[bytes, bytes]] | None = None) -> None:
        data = encode(body)
        self._quiet()
        headers = [*_JSON, (b"content-length", b"%d" % len(data)), self._id_header(), *(headers or ())]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._write(data, more=False)

    async def _fail(self, error: Exception) -> None:
        self._quiet()
        if isinstance(error, ClientLeft):
            self._report.abandoned = True
            return
        if not isinstance(error, GatewayError):
            error = GatewayError("The gateway failed unexpectedly. Its log has the details, under this request's id.")
        self._report.error = error
        if self._streaming:
            await self._write(self._streaming.fail(error), more=False)
        else:
            await self._whole(error.status, self._api.error_body(error), error_headers(error))

    def _id_header(self) -> tuple[bytes, bytes]:
        return b"x-request-id", self._report.origin.request_id.encode()

    def _watch(self, work: Awaitable[object], then: Callable[[], None] | None) -> None:
        def done(task: asyncio.Future[object]) -> None:
            if task in self._tasks:
                self._tasks.discard(task)
                if then:
                    then()

        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(done)

    def _quiet(self) -> None:
        """Stop watching the client and keeping it alive."""
        if self._timer:
            self._timer.cancel()
        while self._tasks:
            self._tasks.pop().cancel()

    def _interrupt(self, cause: GatewayError | ClientLeft) -> None:
        if self._interruption is None and not (self._report.error or self._report.abandoned):
            self._interruption = cause
            self._scope.reschedule(0)


def _new_trace(origin: Origin, request: Json) -> Trace:
    return Trace(id=origin.request_id, api=origin.api, created=time.time(), request=request)
