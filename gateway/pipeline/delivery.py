"""Decide which calls reach the client, and whether they are valid."""

import msgspec

from gateway.errors import BadOutput
from gateway.events import ArgumentsDelta, CallEnded, CallStarted, Event
from gateway.pipeline.planner import Plan
from gateway.pipeline.report import Outcome
from gateway.schema import Schema
from gateway.turn import Turn


class Delivery:
    def __init__(self, turn: Turn, plan: Plan, outcomes: list[Outcome]) -> None:
        self.delivered = 0
        self.dropped = False
        self._turn, self._plan, self._outcomes = turn, plan, outcomes
        self._open: CallStarted | None = None  # None while a call is dropped
        self._arguments = bytearray()

    def start(self, event: CallStarted, out: list[Event]) -> None:
        turn, plan = self._turn, self._plan
        # A name that was never declared goes through, so that the client can tell the model so.
        wanted = event.name in plan.callable or (bool(plan.callable) and event.name not in plan.offered)
        if not wanted or (self.delivered and not turn.parallel_calls):
            self.dropped, self._open = True, None
            self._outcomes.append("dropped")
            return
        self._open, self._arguments = event, bytearray()
        if not plan.hold_calls:
            out.append(event)

    def write(self, event: ArgumentsDelta, out: list[Event]) -> None:
        if self._open:
            self._arguments += event.text.encode()
            if not self._plan.hold_calls:
                out.append(event)

    def end(self, event: CallEnded, out: list[Event]) -> None:
        if (call := self._open) is None:
            return
        plan, arguments, self._open = self._plan, self._arguments.decode(), None
        tool = plan.callable.get(call.name)
        problem = fault(arguments, tool.schema, whole_object=True) if tool else "no such tool is declared"
        self._outcomes.append("invalid" if problem else "valid")
        if problem and (plan.checked or plan.hold_calls or (tool and tool.strict)):
            raise BadOutput(f"The model's call to {call.name if tool else 'a tool'} is not valid: {problem}.")
        self.delivered += 1
        out += (call, ArgumentsDelta(arguments), event) if plan.hold_calls else (event,)

    def cut(self) -> None:
        if self._open:
            self._outcomes.append("truncated")


def fault(text: str, schema: Schema | None, *, whole_object: bool = False) -> str | None:
    try:
        value = msgspec.json.decode(text)
        if whole_object and not isinstance(value, dict):
            return "its arguments are not a JSON object"
        return schema.fault(value) if schema else None
    except ValueError, RecursionError:
        return "it is not JSON"
