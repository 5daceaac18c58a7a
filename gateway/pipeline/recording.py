"""Write a plan into a trace, and read a trace's tokens again without backend or checkpoint."""

from collections.abc import Sequence

from gateway.backends.base import Step
from gateway.formats.spec import Format
from gateway.formats.wire import Wire
from gateway.grammar.turn import Tool
from gateway.parsing.layout import CallLayout, Layout
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Plan, callable_tools
from gateway.pipeline.reading import Reading
from gateway.pipeline.report import Report
from gateway.pipeline.toolbox import tools_of
from gateway.pipeline.trace import Trace, message_of, stretches
from gateway.schema import Schema
from gateway.turn import Json, Origin, Turn
from gateway.vocabulary import END, Prompt, Token, Vocabulary


def describe_plan(trace: Trace, model: Model, turn: Turn, plan: Plan) -> None:
    wire = plan.layout.wire
    trace.turn, trace.format = turn, model.spec.model_dump(mode="json", exclude_unset=True)
    trace.variables, trace.control_tokens = dict(wire.variables), list(model.vocabulary.ids)
    trace.thinks, trace.alphabet, trace.start = bool(wire.reasoning), wire.alphabet, plan.start
    trace.builtins = [name for name, tool in plan.offered.items() if tool.builtin]
    trace.hold_calls, trace.checked = plan.hold_calls, plan.checked
    trace.prompt, trace.prompt_tokens = stretches(plan.prompt, model.vocabulary), plan.prompt.size
    if plan.constraint:
        trace.grammar, trace.loosened = plan.constraint.text, plan.constraint.loosened


def replay(trace: Trace, turn: Turn, spec: Format | None = None) -> Json:
    """What the trace's tokens give today, in its own format or in `spec`."""
    vocabulary = Vocabulary.of_markers(trace.control_tokens)
    spec = spec or Format.model_validate(trace.format)
    wire = Wire(spec, trace.variables, vocabulary, trace.alphabet, thinks=trace.thinks)
    tools: dict[str, Tool] = tools_of(turn.tools, trace.builtins)
    schemas = {name: tool.schema for name, tool in tools.items()}
    plan = Plan(
        prompt=Prompt(b"", trace.prompt_tokens, ""),
        start=trace.start,
        layout=Layout(CallLayout(wire), schemas, forced=turn.tool_choice == "required"),
        offered=tools,
        callable=callable_tools(turn, tools),
        answer_schema=Schema(turn.shape.value) if turn.shape and turn.shape.kind == "json" else None,
        checked=trace.checked,
        hold_calls=trace.hold_calls,
    )
    tokens: Sequence[Token] = [
        END if t.stop else vocabulary.mark(t.text) if t.control else t.text for t in trace.tokens
    ]
    # The tokens that ended reasoning at its budget are in the trace already.
    turn.reasoning_budget = turn.logprobs = None
    reading = Reading(turn, plan, (), Report(Origin(trace.id)))
    return message_of(reading.take(Step(list(tokens), trace.finish or "length")))
