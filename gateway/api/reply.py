"""Serve one request of any API: admit it, run it, and end it loudly if anything goes wrong."""

import asyncio
import logging
import time
import traceback
from functools import partial

from msgspec.structs import replace
from starlette.types import Message, Receive, Scope, Send

from gateway.api.body import ClientLeft, Intake, is_small, parse
from gateway.api.guard import clean_id, error_headers
from gateway.api.protocol import Api, Exchange, encode
from gateway.api.stream import Header, Stream
from gateway.errors import GatewayError, InvalidRequest
from gateway.pipeline.report import Report
from gateway.pipeline.service import Service
from gateway.pipeline.trace import Trace
from gateway.turn import Json, Origin

_JSON = [(b"content-type", b"application/json")]

log = logging.getLogger("gateway")


class Reply:
    def __init__(self, service: Service, intake: Intake, api: Api) -> None:
        self._service, self._intake, self._api = service, intake, api
        self._stream: Stream | None = None
        self._watcher: asyncio.Future[Message] | None = None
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
            self._watcher = asyncio.ensure_future(receive())
            self._watcher.add_done_callback(self._on_disconnect)
            report.origin = replace(report.origin, size=len(body))
            exchange = self._read(body) if is_small(body) else await service.off_loop(lambda: self._read(body))
            if self._api.counts_only:
                return await self._whole(200, {"input_tokens": await service.count_tokens(exchange.turn, report)})
            generation = await service.begin(exchange.turn, report)
        finally:
            self._intake.release(len(body))
        body = b""
        if not exchange.stream:
            return await self._whole(200, exchange.whole(generation, await generation.collect()))
        self._stream = Stream(exchange, generation, self._send, self._id_header())
        return await self._end(await self._stream.run(service.settings.timeouts.keep_alive))

    def _read(self, body: bytes) -> Exchange:
        report, request = self._report, parse(body)
        if self._service.settings.inspect:
            report.trace = _new_trace(report.origin, request)
            self._send = partial(_send_traced, self._send, report.trace, report.started)
        exchange = self._api.exchange(request)
        if request_id := clean_id(exchange.request_id):
            report.origin = replace(report.origin, request_id=request_id)
        return exchange

    async def _whole(self, status: int, body: Json, headers: list[Header] | None = None) -> None:
        data = encode(body)
        self._quiet()
        headers = [*_JSON, (b"content-length", b"%d" % len(data)), self._id_header(), *(headers or ())]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._end(data)

    async def _end(self, data: bytes) -> None:
        self._quiet()
        await self._send({"type": "http.response.body", "body": data})

    async def _fail(self, error: Exception) -> None:
        self._quiet()
        if isinstance(error, ClientLeft):
            self._report.abandoned = True
            return
        if not isinstance(error, GatewayError):
            error = GatewayError("The gateway failed unexpectedly. Its log has the details, under this request's id.")
        self._report.error = error
        if self._stream and self._stream.started:
            await self._end(self._stream.failure(error))
        else:
            await self._whole(error.status, self._api.error_body(error), error_headers(error))

    def _id_header(self) -> Header:
        return b"x-request-id", self._report.origin.request_id.encode()

    def _on_disconnect(self, watcher: object) -> None:
        if self._watcher:
            self._interrupt(ClientLeft())

    def _quiet(self) -> None:
        """Stop watching the client."""
        watcher, self._watcher = self._watcher, None
        if watcher:
            watcher.cancel()

    def _interrupt(self, cause: GatewayError | ClientLeft) -> None:
        if self._interruption is None and not (self._report.error or self._report.abandoned):
            self._interruption = cause
            self._scope.reschedule(0)


def _new_trace(origin: Origin, request: Json) -> Trace:
    return Trace(id=origin.request_id, api=origin.api, created=time.time(), request=request)


async def _send_traced(send: Send, trace: Trace, started: float, message: Message) -> None:
    if "body" in message:
        trace.chunks.append((round((time.monotonic() - started) * 1e3, 2), message["body"].decode()))
    await send(message)
