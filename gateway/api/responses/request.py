"""A Responses request to a turn."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field

from gateway.api.blocks import unseal, whole_turns
from gateway.api.fields import Count, Positive, Request, Stops, StopString, text_of
from gateway.api.responses.tools import SEARCH, Tool, Tools
from gateway.api.shapes import AnswerFormat, StructuredOutputs, one_shape
from gateway.errors import InvalidRequest
from gateway.turn import Call, Effort, Json, Message, ToolChoice, Turn

_HOSTED = ("web_search", "file_search", "code_interpreter", "mcp_", "image_generation", "program", "clock", "video")
_STATELESS = "The gateway stores nothing: send the whole conversation as input."


class _Item(BaseModel):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[Json] | None = None
    summary: list[Json] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Any = None
    output: str | list[Json] | None = None
    execution: str | None = None
    tools: list[Tool] | None = None


class _Choice(BaseModel):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: Literal["auto", "required"] = "auto"
    tools: list[_Choice] = []


class _Reasoning(BaseModel):
    effort: Effort | None = None
    context: str | None = None


class _Text(BaseModel):
    format: AnswerFormat | None = None


class ResponsesRequest(Request):
    refused: ClassVar = {
        **Request.refused,
        **dict.fromkeys(("conversation", "prompt", "previous_input_messages"), _STATELESS),
        **dict.fromkeys(("background", "background_options", "enable_response_messages"), ""),
    }
    ignored: ClassVar = Request.ignored | frozenset(
        "max_tool_calls client_metadata access_programs storage_routing image context_management truncation".split()
    )

    input: str | Annotated[list[_Item], Field(min_length=1)]
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[Tool] = []
    tool_choice: ToolChoice | _Choice = "auto"
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    structured_outputs: StructuredOutputs | None = None
    reasoning: _Reasoning = _Reasoning()
    include_reasoning: bool = True
    thinking_token_budget: Count | None = None
    max_output_tokens: Positive | None = None
    stop: StopString | Stops = []
    include: list[str] = []
    top_logprobs: Annotated[int, Field(ge=0, le=20)] = 0
    metadata: dict[str, str] = {}
    request_id: str | None = None

    def turn(self, unknown: list[str]) -> tuple[Turn, Tools]:
        if self.previous_response_id:
            problem = f"The previous response was not found. {_STATELESS}"
            raise InvalidRequest(problem, param="previous_response_id", code="previous_response_not_found")
        items = [_Item(role="user", content=self.input)] if isinstance(self.input, str) else self.input
        added = [tool for item in items if item.type == "additional_tools" for tool in item.tools or ()]
        found = [tool for item in items if item.type == "tool_search_output" for tool in item.tools or ()]
        tools = Tools(self.tools + added, found)
        messages = [Message("system", self.instructions)] if self.instructions else []
        for number, item in enumerate(items):
            _add(messages, item, tools, f"input[{number}]")
        if not (messages := whole_turns(messages)):
            raise InvalidRequest("input holds no message.", param="input")
        if self.reasoning.context == "current_turn":
            for message in messages[: max((n for n, m in enumerate(messages) if m.role == "user"), default=0)]:
                message.reasoning = ""
        choice, allowed, parallel = self._choice(tools)
        wants_odds = self.top_logprobs or "message.output_text.logprobs" in self.include
        return Turn(
            model=self.model,
            messages=messages,
            tools=tools.functions,
            tool_choice=choice,
            allowed_tools=allowed,
            parallel_calls=parallel,
            shape=one_shape(self.text.format.shape() if self.text.format else None, self.structured_outputs),
            max_tokens=self.max_output_tokens,
            sampling=self.sampling(),
            stop=[self.stop] if isinstance(self.stop, str) else self.stop,
            logprobs=self.top_logprobs if wants_odds else None,
            effort=self.reasoning.effort,
            reasoning_budget=self.thinking_token_budget,
            include_reasoning=self.include_reasoning,
            template_options=self.chat_template_kwargs,
            unknown_fields=unknown,
            dropped_tools=tools.dropped,
        ), tools

    def _choice(self, tools: Tools) -> tuple[ToolChoice, tuple[str, ...] | None, bool]:
        choice = self.tool_choice
        if isinstance(choice, str):
            return choice, None, self.parallel_tool_calls
        if choice.type == "allowed_tools":
            names = [name for tool in choice.tools for name in _names(tool, tools)]
            return choice.mode, tuple(names), self.parallel_tool_calls
        if names := _names(choice, tools):
            return "required", tuple(names), False
        raise InvalidRequest(
            f"tool_choice names a tool of type {choice.type[:40]}, which cannot run here.", param="tool_choice"
        )


def _names(choice: _Choice, tools: Tools) -> list[str]:
    if choice.type == "namespace":
        return [flat for flat, callee in tools.callees.items() if callee.namespace == choice.name]
    if choice.type in ("function", "custom"):
        return [tools.flat_name(choice.name or "", choice.namespace)]
    return [SEARCH] if choice.type == SEARCH and SEARCH in tools.callees else []


def _add(messages: list[Message], item: _Item, tools: Tools, where: str) -> None:
    call_id = item.call_id or ""
    match item.type:
        case "message" if item.role == "assistant":
            messages.append(Message("assistant", text_of(item.content, f"{where}.content")))
        case "message" if item.role:
            messages.append(
                Message("user" if item.role == "user" else "system", text_of(item.content, f"{where}.content"))
            )
        case "reasoning":
            parts = item.content if isinstance(item.content, list) else [{"text": item.content}]
            text = "\n".join(str(part["text"]) for part in parts if part.get("text")) or unseal(item.encrypted_content)
            if text:
                messages.append(Message("assistant", reasoning=text))
        case "tool_search_call" | "tool_search_output" if item.execution == "server":
            pass
        case "function_call" | "custom_tool_call" | "tool_search_call":
            name = SEARCH if item.type == "tool_search_call" else tools.flat_name(item.name or "", item.namespace)
            arguments = {"input": item.input or ""} if item.type == "custom_tool_call" else item.arguments
            messages.append(Message("assistant", calls=[Call(call_id, name, arguments)]))
        case "function_call_output" | "custom_tool_call_output":
            messages.append(Message("tool", text_of(item.output, f"{where}.output", is_result=True), call_id=call_id))
        case "tool_search_output":
            loaded = ", ".join(Tools([], item.tools or []).callees) or "none"
            messages.append(Message("tool", f"Tools now available: {loaded}.", call_id=call_id))
        case kind if kind != "additional_tools" and not kind.startswith(_HOSTED):
            problem = "needs a role" if kind == "message" else f"is of type {kind[:40]}, which is not supported"
            raise InvalidRequest(f"{where} {problem}.", param=where)
