"""List the formats, or prove one against a model's own template."""

import json
from argparse import Namespace
from typing import Any

from gateway.backends.base import Step
from gateway.commands.offline import load_model
from gateway.errors import BadOutput
from gateway.events import Whole
from gateway.formats.loading import builtin_formats
from gateway.formats.spec import Format
from gateway.formats.writing import squeezed
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Abilities, Planner
from gateway.pipeline.reading import Reading
from gateway.pipeline.report import Report
from gateway.turn import Call, Message, Origin, Turn
from gateway.vocabulary import MARK

_TYPES = {"text": "string", "count": "integer", "exact": "boolean", "tags": "array", "extra": "object"}
_TOOLS = [
    {
        "name": "note",
        "description": "Keep a note.",
        "parameters": {"type": "object", "properties": {key: {"type": kind} for key, kind in _TYPES.items()}},
    },
    {"name": "now", "description": "Tell the time.", "parameters": {"type": "object", "properties": {}}},
]
_SAMPLES: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "one call": [("note", {"text": "Hello"})],
    "no arguments": [("now", {})],
    "typed values": [("note", {"count": 3, "exact": True, "extra": {"a": [1.5]}, "tags": ["x"], "text": "42"})],
    "awkward text": [("note", {"text": '  say "hi"\n\tC:\\dir < 서울\n'})],
    "two calls": [("note", {"text": "first"}), ("note", {"text": "second"})],
}


def run(arguments: Namespace) -> int:
    if arguments.action == "schema":
        print(json.dumps(Format.model_json_schema(), indent=2))
    elif arguments.action == "check":
        model, settings, limits = load_model(arguments)
        planner = Planner(model, settings, limits)
        return int(not all([_check(planner, title, calls) for title, calls in _SAMPLES.items()]))  # noqa: C419
    else:
        for spec in builtin_formats():
            print(f"{spec.name:<17}{spec.description}")
    return 0


def _check(planner: Planner, title: str, samples: list[tuple[str, dict[str, Any]]]) -> bool:
    model = planner.model
    question = Message("user", "Go ahead.")
    calls = [Call(f"call_{number}", name, arguments) for number, (name, arguments) in enumerate(samples)]
    if len(calls) > 1 and not model.builder.traits.parallel_calls:
        print(f"skip  {title}: the template takes one call in a turn")
        return True
    turn = Turn(messages=[question], tools=_TOOLS, effort="none")
    plan = planner.plan(turn, Abilities("regex", "text"))
    past = Turn(messages=[question, Message("assistant", calls=calls)], tools=_TOOLS, effort="none", ending="bare")
    output = _output(model, plan.prompt.text, planner.plan(past, Abilities()).prompt.text)

    problem = None
    try:
        reading = Reading(turn, plan, model.stop_ids, Report(Origin("check")))
        whole = Whole.fold(reading.take(Step(list(model.vocabulary.encode(output)), "stop")))
        read = [(call.name, json.loads(call.arguments)) for call in whole.calls]
        if read != samples or whole.content.strip():
            problem = f"the parser reads the calls {read} and the text {whole.content!r}, not {samples}"
    except BadOutput as error:
        problem = error.message
    text = model.vocabulary.spell(output)
    matcher = plan.constraint and plan.constraint.matcher()
    if matcher and not problem:
        state, size = matcher.advance(matcher.start, text)
        if size < len(text) or not state.complete:
            problem = f"the grammar allows {text[max(size - 40, 0) : size]!r}, and then not {text[size : size + 40]!r}"
    if problem:
        written = model.writer.calls(calls)
        print(f"FAIL  {title}: {problem}\n      the template writes {text!r}\n      the format writes   {written!r}")
        pairs = zip(squeezed(text), squeezed(written), strict=False)
        if (at := next((n for n, (a, b) in enumerate(pairs) if a != b), None)) is not None:
            print(f"      they part at {squeezed(text)[at : at + 20]!r} against {squeezed(written)[at : at + 20]!r}")
    else:
        print(f"ok    {title}")
    return not problem


def _output(model: Model, prompt: str, with_turn: str) -> str:
    """What the model would write after `prompt`, as marked text: the rest of the turn that the template renders."""
    vocabulary, wire = model.vocabulary, model.wires["tokens"]
    prompt, with_turn = (vocabulary.mark(text.rpartition("Go ahead.")[2]) for text in (prompt, with_turn))
    shared = next((n for n, (a, b) in enumerate(zip(prompt, with_turn, strict=False)) if a != b), len(prompt))
    output = with_turn[shared:]
    if shared < len(prompt) and wire.start(prompt) == "reasoning":
        # Templates leave reasoning out of a past turn, but this prompt has opened it.
        output = wire.reasoning[0].closer + wire.next + output.removeprefix(wire.reasoning[0].closer.strip("\n"))
    elif shared < len(prompt) and wire.start(prompt) == "answer":
        output = wire.next + output
    stops = [match.start() for match in MARK.finditer(output) if vocabulary.id_of(match[0]) in model.stop_ids]
    if len(stops) > 1 and wire.next:
        # In a history, each of several calls may end with a stop token. In an output, only the last can.
        return output[: stops[-1]].replace(output[stops[0]], wire.message_end)
    return output[: stops[0]] if stops else output
