"""Read a request's body, within limits."""

import asyncio
import codecs

import msgspec
from starlette.types import Receive

from gateway.errors import InvalidRequest, Overloaded, TooLarge
from gateway.pipeline.service import INLINE_BYTES
from gateway.settings import Settings
from gateway.turn import Json

MAX_VALUES = 1_500_000  # counted as commas and opening brackets; parsed, each takes some 70 bytes
_INLINE_OBJECTS = 1500
_BODIES_AT_ONCE = 16  # of the largest size


class ClientLeft(Exception):
    pass


class Intake:
    """Caps the bytes that all unprepared requests hold together."""

    def __init__(self, settings: Settings) -> None:
        self._limit, self._timeout = settings.limits.body_bytes, settings.timeouts.upload
        self._free = _BODIES_AT_ONCE * self._limit

    async def read(self, receive: Receive, declared: bytes | None) -> bytes:
        """The caller gives the body's size back with `release`."""
        if declared and declared.isdigit() and int(declared) > self._limit:
            raise self._too_large()
        parts: list[bytes] = []
        size, more = 0, True
        try:
            async with asyncio.timeout(self._timeout):
                while more:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise ClientLeft
                    parts.append(message.get("body", b""))
                    size, self._free = size + len(parts[-1]), self._free - len(parts[-1])
                    if size > self._limit:
                        raise self._too_large()
                    if self._free < 0:
                        raise Overloaded("The gateway is reading too many large requests at once.")
                    more = message.get("more_body", False)
        except BaseException as error:
            self.release(size)
            if isinstance(error, TimeoutError):
                raise InvalidRequest(f"The request's body did not arrive within {self._timeout:g} s.") from None
            raise
        return b"".join(parts)

    def release(self, size: int) -> None:
        self._free += size

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The request is larger than the limit of {self._limit} bytes.")


def is_small(body: bytes) -> bool:
    """Whether the event loop can read it within a few milliseconds."""
    # `count` looks at one byte at a time, where `replace` skips ahead.
    return len(body) <= INLINE_BYTES and len(body) - len(body.replace(b"{", b"")) <= _INLINE_OBJECTS


def parse(body: bytes) -> Json:
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLarge(f"The request holds more than {MAX_VALUES:,} commas and brackets.")
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=Json)
    except RecursionError:
        raise InvalidRequest("The request's JSON is nested too deeply.") from None
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise InvalidRequest(f"The request's body is not a JSON object: {cause}.") from None
