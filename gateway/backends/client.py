"""HTTP to a backend: time-outs, retries before the first byte, and errors that say whose fault it is."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec

from gateway.errors import (
    BackendError,
    BackendTimeout,
    ContextOverflow,
    GatewayError,
    InvalidRequest,
    Overloaded,
    SetupError,
    Unavailable,
)
from gateway.settings import ModelSettings, Timeouts

_KEEP_ALIVE = 4  # seconds; the engines close an idle connection after 5
_CONTROL_TIMEOUT = 15
_RETRY_PAUSES = (0, 0.2)
_OVERFLOW = re.compile(r"context (length|size)|exceed_context|input_tokens|`inputs`.* tokens|maximum model length")


class Unreachable(Unavailable):
    code = "backend_unreachable"


class Client:
    def __init__(self, settings: ModelSettings, timeouts: Timeouts) -> None:
        self.url, self.timeouts = settings.backend_url or "", timeouts
        self._key = settings.backend_api_key.get_secret_value() if settings.backend_api_key else ""
        try:
            trust = ssl.create_default_context(cafile=settings.backend_ca_file) if settings.backend_ca_file else True
        except OSError as error:
            raise SetupError(f"backend_ca_file {settings.backend_ca_file} cannot be loaded: {error}") from None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE, ssl=trust),
            headers={"content-type": "application/json"}
            | ({"authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=aiohttp.ClientTimeout(total=None, connect=timeouts.connect),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept-encoding",),
        )

    async def close(self) -> None:
        await self._session.close()

    async def open(
        self,
        path: str,
        body: object,
        patience: float,
        headers: Mapping[str, str] | None = None,
    ) -> aiohttp.ClientResponse:
        """The response, once its headers are in. A GET if there is no `body`."""
        data = None if body is None else msgspec.json.encode(body)
        pauses = iter(_RETRY_PAUSES)
        while True:
            try:
                async with asyncio.timeout(patience):
                    method, url = "POST" if data else "GET", self.url + path
                    return await self._session.request(method, url, data=data, headers=headers, allow_redirects=False)
            except aiohttp.ClientSSLError:
                raise Unreachable(f"TLS with the backend at {self.url} failed. Set backend_ca_file.") from None
            except aiohttp.ClientConnectionError as error:
                if isinstance(error, TimeoutError) or (pause := next(pauses, None)) is None:
                    raise Unreachable(
                        f"The backend at {self.url} cannot be reached ({type(error).__name__})."
                    ) from None
                await asyncio.sleep(pause)
            except aiohttp.ClientError:
                raise BackendError(f"The server at {self.url} does not answer in HTTP.") from None
            except TimeoutError:
                raise BackendTimeout(f"The backend did not answer within {patience:g} s.") from None

    async def fetch(self, path: str, body: object = None) -> bytes | None:
        """A whole response, or None if the backend has no such route."""
        async with await self.open(path, body, _CONTROL_TIMEOUT) as response:
            if response.status in (404, 405, 501):
                return None
            await self.raise_for_status(response)
            return await _read(response)

    async def json(self, path: str, body: object = None) -> Any:
        try:
            return msgspec.json.decode(await self.fetch(path, body) or b"null")
        except msgspec.DecodeError:
            return None

    async def raise_for_status(self, response: aiohttp.ClientResponse) -> None:
        if response.status != 200:
            try:
                body = msgspec.json.decode(await _read(response))
            except msgspec.DecodeError:
                body = None
            raise self.error(body, response.status)

    def error(self, body: object, status: int | None = None) -> GatewayError:
        """The error for a backend's error body or event, in any of the engines' shapes."""
        inner = body.get("error", body) if isinstance(body, dict) else body
        details = inner if isinstance(inner, dict) else {"message": inner or "no details"}
        code = details.get("code") or details.get("status_code")
        status = status or (code if isinstance(code, int) else 500)
        # A validation error goes on to quote the request, prompt and all.
        message = re.split(r"""['"]input['"]|\n""", str(details.get("message", "no details")))[0][:300]
        message = message.replace(self._key, "[key]") if self._key else message
        if status in (400, 413, 422):
            if _OVERFLOW.search(f"{message} {details.get('param')} {details.get('type')}"):
                return ContextOverflow(f"the backend says: {message}")
            return InvalidRequest(f"The backend refuses this request: {message}")
        if status in (401, 403):
            return BackendError("The backend refuses the gateway's key. Set backend_api_key.")
        kind = {429: Overloaded, 503: Unavailable}.get(status, BackendError)
        return kind(f"The backend failed with status {status}: {message}")


async def _read(response: aiohttp.ClientResponse) -> bytes:
    try:
        async with asyncio.timeout(_CONTROL_TIMEOUT):
            return await response.read()
    except aiohttp.ClientError, TimeoutError:
        raise BackendError("The backend's answer broke off.") from None
