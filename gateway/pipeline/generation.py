"""Run a planned turn on its backend."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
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

#: Takes the index of a choice, and what one read from the backend settled. That may be nothing.
Deliver = Callable[[int, list[Event]], Awaitable[None]]

_UNKNOWN_CONTEXT_OUTPUT = 16_384
_OPERATORS_CHOICE = ("vllm_xargs", "kv_transfer_params", "ec_transfer_params", "allowed_token_ids")
_NO_EFFECT = {"repetition_penalty": (1,), "top_p": (1,), "top_k": (-1, 0)}


class Generation:
    def __init__(self, served: Served, turn: Turn, plan: Plan, report: Report) -> None:
        assert served.backend
        self.turn, self.plan, self.report = turn, plan, report
        self.model = report.model
        #: Every choice has finished, though the last events may be yet to come.
        self.done = False
        self._served, self._backend = served, served.backend
        wire, settings = plan.layout.wire, served.settings
        if (plan.constraint or plan.after_budget) and not served.obeys_grammars:
            raise SetupError(f"The backend ignores grammars, which this request needs. {self._backend.grammar_advice}")
        if turn.logprobs is not None and not self._backend.has_logprobs:
            raise InvalidRequest(f"logprobs is not available on {self._backend.kind}.", param="logprobs")
        sampling = settings.sampling.model_dump(exclude_none=True) | dict(turn.sampling)
        more_stops = sampling.pop("stop_token_ids", None)
        stop_ids = wire.stop_ids.union(more_stops) if more_stops else wire.stop_ids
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

    async def run(self, deliver: Deliver) -> None:
        """Each choice ends with `Finished`, or this raises. Cancelling it stops the backend."""
        # One request for each choice, since only vLLM and SGLang take `n`, and a stop string ends just one.
        # A lone choice gets a task too: each token would otherwise wake every coroutine that waits for this one.
        tasks = [asyncio.create_task(self._choice(n, self._reading(n), deliver)) for n in range(self.turn.n)]
        if not self.report.trace:
            self.turn.messages = self.turn.tools = ()  # an agent's history is too large to hold for a whole reply
        try:
            await (asyncio.gather(*tasks) if len(tasks) > 1 else tasks[0])
        finally:
            for task in tasks:
                task.cancel()

    async def collect(self) -> list[list[Event]]:
        """The events of each choice."""
        choices: list[list[Event]] = [[] for _ in range(self.turn.n)]

        async def keep(index: int, events: list[Event]) -> None:
            choices[index] += events

        await self.run(keep)
        return choices

    def _reading(self, index: int) -> Reading:
        job, report = self._job, self.report
        recorder = Recorder(report.trace, job.vocabulary, report.started) if report.trace and not index else None
        return Reading(self.turn, self.plan, job.stop_ids, report, recorder)

    async def _choice(self, index: int, reading: Reading, deliver: Deliver) -> None:
        job, plan, report = self._job, self.plan, self.report
        if index:
            seed = {"seed": job.sampling["seed"] + index} if "seed" in job.sampling else {}
            origin = replace(job.origin, request_id=f"{job.origin.request_id}-{index}")
            job = replace(job, sampling={**job.sampling, **seed}, origin=origin)
        stage, constraint, waiting = job, plan.constraint, True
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
                    await deliver(index, events)
            try:
                async with aclosing(self._steps(stage, constraint)) as steps:
                    async for step in steps:
                        if waiting:
                            waiting = False
                            self._on_first_token()
                        events = reading.take(step)
                        if reading.halted:
                            break
                        await deliver(index, events)
            except BackendError, Unreachable:
                self._served.suspect()
                raise
            if not reading.over:
                await deliver(index, events)
        assert isinstance(events[-1], Finished)
        report.finished.append(events[-1])
        self.done = len(report.finished) == self.turn.n
        await deliver(index, events)

    def _on_first_token(self) -> None:
        turn, plan = self.turn, self.plan
        self.report.first_token = self.report.first_token or time.monotonic()
        sent_again = turn.n > 1 or turn.reasoning_budget is not None or self._is_staged(plan.constraint)
        if not (sent_again or turn.return_ids or turn.return_prompt):
            plan.prompt.discard()

    def _is_staged(self, constraint: Constraint | None) -> bool:
        return bool(self._backend.round_size or (constraint and constraint.grammar))

    def _steps(self, job: Job, constraint: Constraint | None) -> AsyncGenerator[Step]:
        if self._is_staged(constraint):
            return Stages(self._backend, job, constraint.matcher() if constraint else None).steps()
        return self._backend.generate(replace(job, grammar=constraint.text) if constraint else job)


def _check_options(sampling: dict[str, Any], backend: Backend, forwarded: list[str]) -> None:
    for name, value in sampling.items():
        if name in _OPERATORS_CHOICE and name not in forwarded:
            raise InvalidRequest(f"{name} is off here. The operator can list it under forward.", param=name)
        if name not in backend.options and value and value not in _NO_EFFECT.get(name, ()):
            raise InvalidRequest(f"{name} is not available on {backend.kind}.", param=name)
