"""Run a planned turn on its backend."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from gateway.backends.base import Backend, Job, Step
from gateway.backends.client import Unreachable
from gateway.errors import BackendError, InvalidRequest, SetupError
from gateway.events import Event, Finished
from gateway.pipeline.constraint import Constraint
from gateway.pipeline.planner import Plan
from gateway.pipeline.reading import Reading
from gateway.pipeline.report import Report
from gateway.pipeline.served import Served
from gateway.pipeline.staging import Stages
from gateway.pipeline.trace import Recorder
from gateway.turn import Turn

#: The index of a choice, and what one read from the backend settled. That may be nothing.
Batch = tuple[int, list[Event]]

_UNKNOWN_CONTEXT_OUTPUT = 16_384
_OPERATORS_CHOICE = ("vllm_xargs", "kv_transfer_params", "ec_transfer_params", "allowed_token_ids")
_NO_EFFECT = {"repetition_penalty": (1,), "top_p": (1,), "top_k": (-1, 0)}


class Generation:
    def __init__(self, served: Served, turn: Turn, plan: Plan, report: Report) -> None:
        assert served.backend
        self.turn, self.plan, self.report = turn, plan, report
        self.model = report.model
        #: Every choice has finished, though the last batches may be yet to come.
        self.done = False
        self._served, self._backend = served, served.backend
        wire, settings = plan.layout.wire, served.settings
        if (plan.constraint or plan.after_budget) and not served.obeys_grammars:
            raise SetupError(f"The backend ignores grammars, which this request needs. {self._backend.grammar_advice}")
        if turn.logprobs is not None and not self._backend.has_logprobs:
            raise InvalidRequest(f"logprobs is not available on {self._backend.kind}.", param="logprobs")
        sampling = settings.sampling.model_dump(exclude_none=True) | dict(turn.sampling)
        stop_ids = wire.stop_ids | set(sampling.pop("stop_token_ids", ()))
        _check_options(sampling, self._backend, list(settings.forward))
        context = served.abilities.context
        room = context - plan.prompt.size if context else turn.max_tokens or _UNKNOWN_CONTEXT_OUTPUT
        self._job = Job(
            model=self.model if self.model in served.info.names else served.info.names[0],
            prompt=plan.prompt,
            vocabulary=wire.vocabulary,
            max_tokens=min(filter(None, (room, turn.max_tokens, settings.max_output_tokens))),
            stop_ids=() if sampling.get("ignore_eos") else stop_ids,
            origin=report.origin,
            sampling=sampling,
            logprobs=turn.logprobs,
        )

    def batches(self) -> AsyncGenerator[Batch, None]:
        """Each choice ends with `Finished`, or this raises. Closing the generator stops the backend."""
        return self._choice(0) if self.turn.n == 1 else self._all_choices()

    async def _choice(self, index: int) -> AsyncGenerator[Batch, None]:
        job, plan, report = self._job, self.plan, self.report
        if index:
            seed = {"seed": job.sampling["seed"] + index} if "seed" in job.sampling else {}
            origin = replace(job.origin, request_id=f"{job.origin.request_id}-{index}")
            job = replace(job, sampling={**job.sampling, **seed}, origin=origin)
        recorder = Recorder(report.trace, job.vocabulary, report.started) if report.trace and not index else None
        reading, stage, constraint = Reading(self.turn, plan, job.stop_ids, report, recorder), job, plan.constraint
        events: list[Event] = []
        while not reading.over:
            if reading.halted:
                closing = reading.close_reasoning()
                room = job.max_tokens - reading.count
                events = reading.take(Step(closing[:room], "length" if len(closing) >= room else None))
                if reading.over:
                    break
                prompt = job.vocabulary.extend(job.prompt, reading.tokens)
                stage, constraint = replace(job, prompt=prompt, max_tokens=room - len(closing)), plan.after_budget
                if events:
                    yield index, events
            try:
                async with aclosing(self._steps(stage, constraint)) as steps:
                    async for step in steps:
                        if report.first_token is None:
                            report.first_token = time.monotonic()
                        events = reading.take(step)
                        if reading.halted:
                            break
                        yield index, events
            except (BackendError, Unreachable):
                self._served.suspect()
                raise
            if not reading.over:
                yield index, events
        assert isinstance(events[-1], Finished)
        report.finished.append(events[-1])
        self.done = len(report.finished) == self.turn.n
        yield index, events

    def _steps(self, job: Job, constraint: Constraint | None) -> AsyncGenerator[Step, None]:
        matcher = constraint.matcher() if constraint else None
        if matcher or self._backend.round_size:
            return Stages(self._backend, job, matcher).steps()
        return self._backend.generate(replace(job, grammar=constraint.text) if constraint else job)

    async def _all_choices(self) -> AsyncGenerator[Batch, None]:
        """One request for each choice, since only vLLM and SGLang take `n`, and a stop string ends just one."""
        queue: asyncio.Queue[Batch | Exception | None] = asyncio.Queue(self.turn.n)

        async def pump(index: int) -> None:
            try:
                async with aclosing(self._choice(index)) as batches:
                    async for batch in batches:
                        await queue.put(batch)
            except Exception as error:  # noqa: BLE001  (raised again below, in the task that can report it)
                await queue.put(error)
            await queue.put(None)

        tasks = [asyncio.create_task(pump(index)) for index in range(self.turn.n)]
        try:
            for _ in tasks:
                while (item := await queue.get()) is not None:
                    if isinstance(item, Exception):
                        raise item
                    yield item
        finally:
            for task in tasks:
                task.cancel()


def _check_options(sampling: dict[str, Any], backend: Backend, forwarded: list[str]) -> None:
    for name, value in sampling.items():
        if name in _OPERATORS_CHOICE and name not in forwarded:
            raise InvalidRequest(f"{name} is off here. The operator can list it under forward.", param=name)
        if name not in backend.options and value and value not in _NO_EFFECT.get(name, ()):
            raise InvalidRequest(f"{name} is not available on {backend.kind}.", param=name)
