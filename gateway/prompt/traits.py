"""What a template can take, found by rendering samples. No table has to list it for each model."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gateway.errors import InvalidRequest
from gateway.turn import Call, Json

Render = Callable[[Mapping[str, Any]], str]

SAMPLE_TOOL: Json = {
    "name": "get_weather",
    "description": "Sample tool.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "Where"}},
        "required": ["city"],
    },
}
_NULLABLE = {"type": "object", "properties": {"city": {"type": ["string", "null"], "description": "Where"}}}


@dataclass(frozen=True)
class Traits:
    shows_tools: bool = True
    shows_calls: bool = True
    arguments_as_text: bool = False
    parallel_calls: bool = True
    system: Literal["anywhere", "first", "never"] = "anywhere"
    alternates: bool = False  # user and assistant must take turns
    user_first: bool = False
    needs_description: bool = False
    needs_parameters: bool = False
    needs_tools: bool = False  # an empty list, where others take none
    needs_plain_types: bool = False
    reasoning_as_part: bool = False
    response_format: Literal["mapping", "text"] | None = None
    documents: bool = False


def _say(role: str, content: object = "Sample.") -> Json:
    return {"role": role, "content": content}


def _calling(*calls: Call, **fields: object) -> list[Json]:
    written = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in calls]
    results = [{**_say("tool", f"Result {n}."), "tool_call_id": call.id} for n, call in enumerate(calls)]
    return [{**_say("assistant", ""), "tool_calls": written, **fields}, *results]


class Prober:
    def __init__(self, render: Render) -> None:
        self._render = render

    def text(self, *messages: Json, tool: Json = SAMPLE_TOOL, **options: object) -> str:
        """The prompt for these messages, or nothing if the template refuses them."""
        tools = [{"type": "function", "function": tool}]
        try:
            return self._render({"messages": list(messages), "tools": tools, "add_generation_prompt": True, **options})
        except InvalidRequest:
            return ""

    def with_calls(self, *calls: Call) -> str:
        """A tool loop, with arguments in whichever form the template takes."""
        as_text = [Call(call.id, call.name, json.dumps(call.arguments, ensure_ascii=False)) for call in calls]
        return self.text(_say("user"), *_calling(*calls)) or self.text(_say("user"), *_calling(*as_text))

    def mentions(self) -> str:
        """Text that holds every marker which the template puts together at run time."""
        call = Call("abcdefghi", "get_weather", {"city": "Oslo"})
        return self.with_calls(call) + self.text(_say("user"), enable_thinking=True, thinking=True)

    def traits(self) -> Traits:
        user, text = _say("user"), self.text
        first, second = (Call(f"abcdefgh{n}", "get_weather", {"city": city}) for n, city in enumerate(("Oslo", "Lima")))
        loop = self.with_calls(first)
        late_system = "Late." in text(user, _say("assistant"), _say("system", "Late."), user)
        part = [{"type": "thinking", "thinking": "Thought."}, {"type": "text", "text": "Said."}]
        as_part = text(user, *_calling(first, content=part))
        shaped = text(user, response_format={"title": "Shaped"})
        return Traits(
            shows_tools="Sample tool." in text(user),
            shows_calls="Oslo" in loop,
            arguments_as_text="Oslo" not in text(user, *_calling(first)),
            parallel_calls="Lima" in self.with_calls(first, second),
            system="anywhere"
            if late_system
            else "first"
            if "Early." in text(_say("system", "Early."), user)
            else "never",
            alternates=not text(user, user),
            user_first="Oslo" not in text(*_calling(first)) if "Oslo" in loop else not text(_say("assistant"), user),
            needs_description=not text(user, tool={"name": "f", "parameters": SAMPLE_TOOL["parameters"]}),
            needs_parameters=not text(user, tool={"name": "f", "description": "Sample tool."}),
            needs_tools=not text(user, tools=None),
            needs_plain_types=not text(user, tool=SAMPLE_TOOL | {"parameters": _NULLABLE}),
            reasoning_as_part="Thought." in as_part and "'thinking'" not in as_part and '"thinking"' not in as_part,
            response_format=("mapping" if '"Shaped"' in shaped else "text") if "Shaped" in shaped else None,
            documents="Cited." in text(user, documents=[{"title": "Title", "text": "Cited."}]),
        )
