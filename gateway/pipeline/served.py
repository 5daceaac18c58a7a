"""One model and its backend, watched for as long as the gateway runs."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import platform
import time
from concurrent.futures import ThreadPoolExecutor

from gateway.backends.base import Backend, Info
from gateway.backends.client import Client
from gateway.backends.connect import connect, load_local
from gateway.errors import BackendError, BackendTimeout, GatewayError, Overloaded, SetupError, Unavailable
from gateway.formats.loading import load_format
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Abilities, Planner
from gateway.pipeline.probes import Probes
from gateway.settings import ModelSettings, Settings

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_RETRY_WHILE_DOWN = 0.25  # seconds
_RETRY_SETUP = 15

log = logging.getLogger("gateway")


class Served:
    def __init__(self, settings: ModelSettings, shared: Settings) -> None:
        """Loads what the settings name, so that a mistake in them stops the start."""
        self.settings, self._shared = settings, shared
        self.backend: Backend | None = None
        self.planner: Planner | None = None
        self.info = Info(())
        self.abilities = Abilities()
        #: Why the model cannot be served, or None.
        self.problem: GatewayError | None = Unavailable("The backend has not answered yet.")
        self.tokenizer_compared = False
        self.obeys_grammars = True
        self._client: Client | None = None
        self._probed_at: float | None = None
        self._wake = asyncio.Event()
        if settings.format:
            load_format(settings.format)
        source = settings.model or (DEFAULT_LOCAL_MODEL if settings.backend == "local" else None)
        if source:
            self._load(source)
            if settings.backend == "local":
                self.backend = load_local(source, settings.revision)

    @property
    def names(self) -> list[str]:
        return [*self.info.names, *self.settings.aliases]

    def suspect(self) -> None:
        """A request failed, so the backend may have restarted, perhaps with other flags."""
        self._probed_at = None
        self._wake.set()

    async def watch(self) -> None:
        timeouts = 0
        while True:
            self._wake.clear()
            before = self.problem
            try:
                await self.check()
                self.problem, timeouts = None, 0
            except GatewayError as error:
                # A busy engine may miss one health check.
                timeouts = timeouts + 1 if isinstance(error, BackendTimeout) else 0
                if timeouts != 1 or self.problem:
                    self.problem, self._probed_at = error, None
            except LookupError, TypeError, ValueError, AttributeError:
                self.problem = Unavailable("The backend describes itself in a way that the gateway cannot read.")
            if str(before) != str(self.problem):
                self._log_state()
            interval = self._shared.timeouts.health_interval
            await asyncio.sleep(min(_RETRY_WHILE_DOWN, interval))
            if isinstance(self.problem, SetupError) or not self.problem:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), interval * (3 if self.problem else 1))

    async def check(self) -> None:
        """Raises what keeps the model from being served."""
        backend = await self.connect()
        info = await backend.describe()
        changed = (info.names[0], info.source, info.context) != (
            *self.info.names[:1],
            self.info.source,
            self.info.context,
        )
        self.info = info
        stale = self._probed_at is None or (
            not self.obeys_grammars and time.monotonic() - self._probed_at > _RETRY_SETUP
        )
        if changed or stale:
            try:
                await self._probe(backend)
            except BackendError, Overloaded:
                self._probed_at = None
                # A backend that is healthy and unchanged stays in service while it is too busy for a probe.
                if changed or self.problem:
                    raise

    async def connect(self) -> Backend:
        if self.settings.backend != "local" and (self.backend is None or self.problem):
            self._client = self._client or Client(self.settings, self._shared.timeouts)
            self.backend = await connect(self._client, self.settings)
        assert self.backend
        return self.backend

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _probe(self, backend: Backend) -> None:
        info = self.info
        if not self.settings.model and info.source and (not self.planner or self.planner.model.source != info.source):
            # The tokenizer keeps a large table for each thread that has used it, so this one must end.
            thread = ThreadPoolExecutor(1)
            loading = thread.submit(self._load, info.source)
            thread.shutdown(wait=False)
            await asyncio.wrap_future(loading)
        if not self.planner:
            raise SetupError("The backend does not say which checkpoint it serves. Name it with --model.")
        self._probed_at = time.monotonic()
        probes = Probes(backend, self.planner.model, info.names[0])
        self.tokenizer_compared = await probes.check_tokenizer()
        obeyed = self.obeys_grammars
        self.obeys_grammars = self.settings.grammar == "off" or await probes.obeys_grammars()
        by_token = self.settings.grammar != "off" and self.obeys_grammars and await probes.has_token_nodes()
        self.abilities = Abilities(backend.notation, "tokens" if by_token else "text", info.context, info.max_prompt)
        if obeyed and not self.obeys_grammars:
            log.error(f"The backend ignores grammars, so requests with tools will fail. {backend.grammar_advice}")

    def _load(self, source: str) -> None:
        limits = self._shared.limits
        self.planner = Planner(Model(source, self.settings, limits.cache_bytes // 2), self.settings, limits)
        # Loading leaves tens of megabytes of garbage, which glibc keeps unless it is told.
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)

    def _log_state(self) -> None:
        if self.problem:
            log.warning("not ready", extra={"fields": {"cause": self.problem.message}})
        elif self.backend and self.planner:
            about = {"backend": self.backend.kind, "format": self.planner.model.spec.name}
            log.info("ready", extra={"fields": {"model": self.names[0], **about, "alphabet": self.abilities.alphabet}})
