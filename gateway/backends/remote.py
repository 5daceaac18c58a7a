"""A backend that streams server-sent events over HTTP."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable
from io import BytesIO
from typing import Any, ClassVar

import aiohttp
import msgspec

from gateway.backends.base import Backend, Info, Job, Step
from gateway.backends.client import Client
from gateway.errors import BackendError, BackendTimeout, Unavailable
from gateway.settings import ModelSettings

_MAX_LINE = 64 << 20

#: Adds what one event holds to a step.
Reader = Callable[[bytes, Step], None]


class Remote(Backend):
    path: ClassVar[str]

    def __init__(self, client: Client, settings: ModelSettings) -> None:
        self.client, self.settings = client, settings

    @abstractmethod
    def body(self, job: Job) -> dict[str, Any]: ...

    @abstractmethod
    def reader(self, job: Job) -> Reader: ...

    async def metrics(self) -> bytes:
        return await self.client.fetch("/metrics") or b""

    async def listed_models(self) -> list[dict[str, Any]]:
        """The entries of /v1/models, the base model first."""
        listing = await self.client.json("/v1/models")
        data = listing.get("data") if isinstance(listing, dict) else None
        models = [m for m in data if isinstance(m, dict) and "id" in m] if isinstance(data, list) else []
        if not models:
            raise Unavailable(f"The backend at {self.client.url} lists no model.")
        return sorted(models, key=lambda model: bool(model.get("parent")))

    async def generate(self, job: Job) -> AsyncGenerator[Step]:
        client, read, origin = self.client, self.reader(job), job.origin
        headers = {"x-request-id": origin.request_id} | (
            {"traceparent": origin.traceparent} if origin.traceparent else {}
        )
        async with await client.open(self.path, self.body(job), client.timeouts.first_token, headers) as response:
            await client.raise_for_status(response)
            receive, watch = response.content.readany, _Watchdog(response, client)
            step, partial = Step([]), bytearray()
            try:
                while data := await receive():
                    for line in BytesIO(data):  # which finds a line's end far sooner than `split`
                        if line[-1:] != b"\n":
                            partial += line
                            if len(partial) > _MAX_LINE:
                                raise BackendError("The backend sent a line that does not end.")
                            break
                        if partial:
                            line, partial = bytes(partial) + line, bytearray()
                        if line[:5] == b"data:" and (len(line) > 16 or b"[DONE]" not in line):
                            read(line[5:], step)
                    # The last step waits for the stream's end: usage follows it, and the connection is reused.
                    if step.tokens and not step.finish:
                        watch.since = None
                        yield step
                        step, watch.since, watch.started = Step([]), watch.clock(), True
            except msgspec.DecodeError, LookupError, ValueError, TypeError:
                raise BackendError("The backend sent an event that cannot be read.") from None
            except aiohttp.ClientError, aiohttp.http.HttpProcessingError:
                if not step.finish:
                    raise BackendError("The backend dropped the connection in the middle of a reply.") from None
            finally:
                watch.stop()
        if not step.finish:
            raise BackendError("The backend ended its stream without finishing the reply.")
        yield step


class _Watchdog:
    """Fails a read that waits too long. A timer for each read would cost more than the read."""

    def __init__(self, response: aiohttp.ClientResponse, client: Client) -> None:
        self._response, self._timeouts, self._loop = response, client.timeouts, asyncio.get_running_loop()
        self.clock = self._loop.time
        self.since: float | None = self.clock()  # None while a slow client keeps us from reading
        self.started = False
        self._check()

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        timeouts = self._timeouts
        limit = timeouts.silence if self.started else timeouts.first_token
        left = limit if self.since is None else self.since + limit - self.clock()
        if left > 0:
            self._timer: asyncio.TimerHandle = self._loop.call_later(min(left, timeouts.silence) + 0.002, self._check)
        else:
            what = "nothing more" if self.started else "no token"
            self._response.content.set_exception(BackendTimeout(f"The backend sent {what} for {limit:g} s."))


def info_of(models: list[dict[str, Any]], source: str | None, context: int | None) -> Info:
    return Info(tuple(str(model["id"]) for model in models), source, context)


def raw_ids(job: Job) -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % job.prompt.ids_json)
