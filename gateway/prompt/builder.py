"""Join history, tools and options into one rendered prompt."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import InvalidRequest, SetupError
from gateway.formats.patterns import Pattern, words
from gateway.formats.wire import Start, Wire
from gateway.formats.writing import Writer
from gateway.prompt.history import History
from gateway.prompt.shield import Shield
from gateway.prompt.template import Printed
from gateway.prompt.traits import Prober, Render
from gateway.schema import properties_of
from gateway.turn import EFFORTS, Effort, Json, Turn
from gateway.vocabulary import SEAL

_OURS = ("messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template", "tokenize")
_HERE = f"{SEAL}here{SEAL}"


class Rendered(Struct, frozen=True):
    text: str  # shielded
    start: Start


class PromptBuilder:
    def __init__(self, wire: Wire, writer: Writer, render: Render) -> None:
        self._wire, self._render = wire, render
        self._shield = Shield(wire.vocabulary)
        self.traits = traits = Prober(render).traits()
        if not traits.shows_tools and not wire.spec.prompt.tools:
            raise SetupError(
                f"The chat template ignores tools, and the format {wire.spec.name} brings no tool prompt. "
                "Give a template that shows them with --chat-template, or set prompt.tools in a format file."
            )
        marks = [] if wire.next or not wire.reasoning else wire.reasoning[0].literals
        think = [wire.vocabulary.spell(words(mark)[0]) for mark in marks]
        self._history = History(wire.spec, traits, self._shield, writer, think)

    def show(self, tools: Sequence[Json]) -> list[Json]:
        """Tools as `render` takes them. The result can be kept."""
        shown: list[Json] = []
        for tool in tools:
            function = Printed(self._shield.data(tool))
            if self.traits.needs_description:
                function.setdefault("description", "")
            if self.traits.needs_parameters:
                function.setdefault("parameters", {"type": "object", "properties": {}})
            for schema in (
                properties_of(function.get("parameters", {})).values() if self.traits.needs_plain_types else ()
            ):
                if isinstance(schema, dict) and isinstance(schema.get("type"), list):
                    schema["type"] = next((name for name in schema["type"] if name != "null"), "string")
            shown.append(Printed(type="function", function=function))
        return shown

    def render(self, turn: Turn, tools: list[Json], defaults: Mapping[str, Any]) -> Rendered:
        if taken := [key for key in _OURS if key in turn.template_options]:
            raise InvalidRequest(f"A template option cannot set {taken[0]}.", param="chat_template_kwargs")
        if turn.template_options.get("documents") and not self.traits.documents:
            raise InvalidRequest("This model's chat template has no place for documents.", param="documents")
        context = {**defaults, **self._effort(turn.effort), **self._shield.data(dict(turn.template_options))}
        notes = self._describe_shape(turn, context)
        # Told to call and kept from it, a model spells near misses of a plain-text marker.
        if tools and not self.traits.shows_tools and turn.tool_choice != "none":
            listed = json.dumps(tools, ensure_ascii=False)
            notes.insert(0, Pattern.parse(self._wire.spec.prompt.tools or "").fill(TOOLS=listed))
        messages = self._history.tidy(turn.messages, notes)

        begun = messages[-1] if turn.ending == "continue" else None
        if begun and (turn.messages[-1].role != "assistant" or turn.messages[-1].calls):
            raise InvalidRequest("Only an assistant message without calls can be continued.", param="messages")
        answering = bool(begun and turn.messages[-1].content)
        if begun:
            messages[-1:] = [replace(begun, content=begun.content + _HERE)] if answering else []
        context["messages"] = [self._history.for_template(message) for message in messages]
        context["tools"] = tools if tools or self.traits.needs_tools else None
        context["add_generation_prompt"] = turn.ending != "bare" and not answering
        text = self._render(context)
        if answering:
            if _HERE not in text:
                raise InvalidRequest("This model's chat template cannot continue an answer.", param="messages")
            return Rendered(text[: text.rindex(_HERE)], "answer")
        start = self._wire.start(self._wire.vocabulary.mark(text[-200:]))
        return (
            self._continue_reasoning(text, start, begun.reasoning)
            if begun and begun.reasoning
            else Rendered(text, start)
        )

    def _continue_reasoning(self, text: str, start: Start, reasoning: str) -> Rendered:
        wire = self._wire
        if not wire.reasoning or start not in ("start", "reasoning"):
            raise InvalidRequest("Reasoning cannot be continued, as it is off for this request.", param="messages")
        opener = wire.vocabulary.spell(wire.reasoning[0].opener) if start == "start" else ""
        return Rendered(text + opener + reasoning, "reasoning")

    def _effort(self, effort: Effort | None) -> Mapping[str, Any]:
        levels = self._wire.spec.prompt.efforts
        if effort is None or not levels:
            return {}
        # A request for little reasoning is still one for reasoning, so "none" is the last resort.
        rank = EFFORTS.index
        return levels[min(levels, key=lambda level: (level == "none" != effort, abs(rank(level) - rank(effort))))]

    def _describe_shape(self, turn: Turn, context: dict[str, Any]) -> list[str]:
        """Tell the model the answer's schema, or it fills the fields blind."""
        shape = turn.shape
        if shape is None or shape.kind != "json":
            return []
        schema = self._shield.data(shape.value)
        name, description = self._shield.text(shape.name), self._shield.text(shape.description)
        if self.traits.response_format is None:
            if schema == {"type": "object"}:
                return ["Give your final answer as a JSON object."]
            about = f" ({description})" if description else ""
            return [f"Give your final answer as JSON in this schema{about}:\n{json.dumps(schema, ensure_ascii=False)}"]
        as_text = self.traits.response_format == "text"
        context["response_format"] = json.dumps(schema, ensure_ascii=False) if as_text else schema
        context |= {"response_name": name, "response_description": description}
        return []
