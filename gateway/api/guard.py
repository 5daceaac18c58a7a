"""Who may use the gateway. Pure ASGI: a wrapping middleware would double the cost of a token."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable, Mapping
from functools import lru_cache

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.errors import Forbidden, GatewayError, Unauthorized
from gateway.settings import Settings, is_loopback
from gateway.turn import Json, Origin

_ID = re.compile(r"[\w.:@/+=-]{1,128}", re.ASCII)
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_PROBES = ("/healthz", "/readyz", "/metrics", "/metrics/backend")


class Guard:
    def __init__(
        self,
        route: Callable[[Scope], ASGIApp],
        settings: Settings,
        public: frozenset[str],
        error_body: Callable[[str, GatewayError], Json],
        trace_context: Callable[[str | None], str | None],
    ) -> None:
        """`public` paths hold no data and need no key. `trace_context` gives the traceparent to pass on."""
        self._route, self._public = route, public | frozenset(_PROBES)
        self._error_body, self._trace_context = error_body, trace_context
        self._digests = [_digest(key.get_secret_value().encode()) for key in settings.api_keys]
        self._on_loopback = is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._route(scope)(scope, receive, send)
        headers = dict(scope["headers"])
        request_id = clean_id(headers.get(b"x-request-id", b"").decode("latin-1")) or secrets.token_hex(16)
        parent = headers.get(b"traceparent", b"")
        traceparent = parent.decode() if _TRACEPARENT.fullmatch(parent) else None
        origin = Origin(request_id, traceparent=self._trace_context(traceparent), caller=traceparent)
        scope.update({"gateway.origin": origin, "gateway.headers": headers, "gateway.send": send})

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        error = self._refusal(scope["path"], headers)
        app = error_response(self._error_body(scope["path"], error), error) if error else self._route(scope)
        return await app(scope, receive, send_with_id)

    def _refusal(self, path: str, headers: Mapping[bytes, bytes]) -> GatewayError | None:
        if not self._digests:
            return self._refuse_web_pages(headers)
        if path in self._public:
            return None
        scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
        offered = [
            _digest(key.strip()) for key in (bearer * (scheme.lower() == b"bearer"), headers.get(b"x-api-key", b""))
        ]
        # Every comparison runs, and on digests, so that time tells neither which key is close nor how long it is.
        matches = [hmac.compare_digest(digest, key) for digest in self._digests for key in offered]
        return (
            None if any(matches) else Unauthorized("Send a valid key as 'Authorization: Bearer KEY' or as x-api-key.")
        )

    def _refuse_web_pages(self, headers: Mapping[bytes, bytes]) -> GatewayError | None:
        """Any page that the user opens can send requests to this machine, or point its own name at it."""
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        local = _names_this_machine(host)
        foreign = origin is not None and not (local and origin.partition(b"://")[2] == host)
        if foreign or (self._on_loopback and not local):
            return Forbidden(
                "With no API key set, the gateway answers only programs that address it as localhost or by its "
                "loopback address, and no web page. Set a key to allow others."
            )
        return None


@lru_cache(16)
def _names_this_machine(host: bytes) -> bool:
    name = re.sub(r"^\[|\]?(:\d+)?$", "", host.decode("latin-1").lower())
    return is_loopback(name) or name == "0.0.0.0"


def clean_id(request_id: str | None) -> str | None:
    """A client's id, if it is safe in a header and a log."""
    return request_id if request_id and _ID.fullmatch(request_id) else None


def error_headers(error: GatewayError) -> list[tuple[bytes, bytes]]:
    if error.status == 401:
        return [(b"www-authenticate", b"Bearer")]
    return [(b"retry-after", b"1")] if error.status in (429, 503) else []


def error_response(body: Json, error: GatewayError) -> JSONResponse:
    return JSONResponse(body, error.status, {key.decode(): value.decode() for key, value in error_headers(error)})


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
