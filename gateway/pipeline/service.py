"""The gateway without its HTTP: every model, and the requests in progress."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from gateway.errors import GatewayError, InvalidRequest, Overloaded, Slow, Unavailable, UnknownModel
from gateway.pipeline.generation import Generation
from gateway.pipeline.planner import Plan
from gateway.pipeline.recording import describe_plan
from gateway.pipeline.report import Report
from gateway.pipeline.served import Served
from gateway.settings import Settings
from gateway.turn import Turn

#: Requests up to this size are prepared on the event loop, unless that takes more than a few milliseconds.
INLINE_BYTES = 192 << 10
_INLINE_PARTS = 300  # messages and their calls
_VALUES_IN_A_PART = 5  # of arguments, which a template may walk one by one

Interrupt = Callable[[GatewayError], None]


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.served = [Served(model, settings) for model in settings.each_model()]
        self.draining = False
        #: Told when a request is admitted, and when it is over.
        self.on_open: list[Callable[[int], None]] = []
        self.on_report: list[Callable[[Report], None]] = []
        self._running: set[Interrupt] = set()
        self._threads = ThreadPoolExecutor(2)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watchers = [asyncio.create_task(served.watch()) for served in self.served]
        try:
            yield
        finally:
            for watcher in watchers:
                watcher.cancel()
            await asyncio.gather(*watchers, return_exceptions=True)
            for served in self.served:
                await served.close()

    @property
    def problems(self) -> Sequence[str]:
        """Why the gateway is not ready. It is while any model can be served."""
        if self.draining:
            return ["The gateway is shutting down."]
        problems = [served.problem.message for served in self.served if served.problem]
        return problems if len(problems) == len(self.served) else []

    def admit(self, interrupt: Interrupt) -> None:
        """`interrupt` ends the request with an error if it outlasts a shutdown."""
        if self.draining:
            raise Unavailable("The gateway is shutting down.")
        if len(self._running) >= self.settings.limits.concurrent_requests:
            raise Overloaded(f"The gateway is at its limit of {len(self._running)} concurrent requests.")
        self._running.add(interrupt)
        self._count_open()

    def release(self, interrupt: Interrupt, report: Report) -> None:
        self._running.discard(interrupt)
        self._count_open()
        for observer in self.on_report:
            observer(report)

    async def drain(self) -> None:
        self.draining = True
        deadline = time.monotonic() + self.settings.timeouts.drain
        while self._running and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        for interrupt in list(self._running):
            interrupt(Unavailable("The gateway shut down before the reply was complete."))

    async def begin(self, turn: Turn, report: Report) -> Generation:
        served = self.route(turn.model, report)
        plan = await self._plan(served, turn, report, count_only=False)
        report.loosened = len(plan.constraint.loosened) if plan.constraint else 0
        if report.trace and served.planner:
            describe_plan(report.trace, served.planner.model, turn, plan)
        return Generation(served, turn, plan, report)

    async def count_tokens(self, turn: Turn, report: Report) -> int:
        return (await self._plan(self.route(turn.model, report), turn, report, count_only=True)).prompt.size

    async def off_loop[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def find(self, name: str | None) -> Served:
        if not name and len(self.served) == 1:
            return self.served[0]
        matching = [served for served in self.served if name in served.names]
        if matching:
            return min(matching, key=lambda served: bool(served.problem))
        # Its name may be one that a backend has yet to tell.
        if silent := [served for served in self.served if not served.info.names]:
            return silent[0]
        names = ", ".join(name for served in self.served for name in served.names)
        raise UnknownModel(f"The model {str(name)[:200]!r} is not served here. Use one of: {names}.", param="model")

    def route(self, name: str | None, report: Report) -> Served:
        served = self.find(name)
        if served.problem:
            raise Unavailable(served.problem.message, code=served.problem.code)
        report.model, report.backend = name or served.names[0], served.backend.kind if served.backend else ""
        return served

    async def _plan(self, served: Served, turn: Turn, report: Report, *, count_only: bool) -> Plan:
        assert served.planner
        report.unknown_fields, report.dropped_tools = list(turn.unknown_fields), turn.dropped_tools
        plan = partial(served.planner.plan, turn, served.abilities, count_only=count_only)
        tokenizer = served.planner.model.vocabulary.tokenizer

        def in_thread() -> Plan:
            tokenizer.enter_thread()
            return plan()

        try:
            if report.origin.size <= INLINE_BYTES and _parts(turn) <= _INLINE_PARTS:
                with contextlib.suppress(Slow):
                    return plan(quick=True)
            return await self.off_loop(in_thread)
        except RecursionError:
            raise InvalidRequest("A schema is nested too deeply, counting its $refs.") from None

    def _count_open(self) -> None:
        for observer in self.on_open:
            observer(len(self._running))


def _parts(turn: Turn) -> int:
    """A measure of the work that a template has with a turn."""
    arguments = [call.arguments for message in turn.messages for call in message.calls]
    values = msgspec.json.encode((arguments, turn.template_options)).count(b",") - len(arguments)
    return len(turn.messages) + len(arguments) + values // _VALUES_IN_A_PART
