"""A Chat Completions request to a turn."""

from typing import Annotated, Any, ClassVar, Literal, NotRequired

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, field_validator
from typing_extensions import TypedDict

from gateway.api import custom_tools
from gateway.api.fields import Count, Positive, Request, Stops, StopString, function_of, text_of
from gateway.api.shapes import AnswerFormat, StructuredOutputs, one_shape, tag_shape
from gateway.errors import InvalidRequest
from gateway.turn import Call, Effort, Json, Message, Shape, ToolChoice, Turn


class _Named(TypedDict):
    name: str


class _PastFunction(_Named):
    arguments: NotRequired[Any]


class _PastCustom(_Named):
    input: NotRequired[str | None]


class _PastCall(TypedDict, total=False):
    id: str | None
    function: _PastFunction | None
    custom: _PastCustom | None


class _Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: NotRequired[str | list[Json] | None]
    name: NotRequired[str | None]
    reasoning: NotRequired[str | None]
    reasoning_content: NotRequired[str | None]
    refusal: NotRequired[str | None]
    tool_calls: NotRequired[list[_PastCall] | None]
    tool_call_id: NotRequired[str | None]
    function_call: NotRequired[Any]


class _Function(_Named):
    description: NotRequired[str | None]
    parameters: NotRequired[Json | None]
    strict: NotRequired[bool | None]


class _CustomFormat(TypedDict, total=False):
    grammar: dict[str, str] | None


class _Custom(_Named):
    description: NotRequired[str | None]
    format: NotRequired[_CustomFormat | None]


class _Tool(TypedDict, total=False):
    type: Literal["function", "custom"]
    function: _Function | None
    custom: _Custom | None


class _Allowed(BaseModel):
    mode: Literal["auto", "required"] = "auto"
    tools: list[_Tool]


class _Choice(BaseModel):
    type: Literal["function", "custom", "allowed_tools"] = "function"
    function: _Named | None = None
    custom: _Named | None = None
    allowed_tools: _Allowed | None = None


class _ResponseFormat(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: AnswerFormat | None = None

    def shape(self) -> Shape | None:
        if self.type == "structural_tag":
            return tag_shape(self.model_extra or {})
        if self.type != "json_schema":
            return AnswerFormat.model_validate({"type": self.type}).shape()
        if self.json_schema is None:
            raise InvalidRequest("response_format needs json_schema.", param="response_format.json_schema")
        return self.json_schema.shape()


class _StreamOptions(TypedDict, total=False):
    include_usage: bool | None


_USE_TOOLS = "Use tools and tool_choice."


class ChatRequest(Request):
    refused: ClassVar = {**Request.refused, "audio": "", "web_search_options": ""} | dict.fromkeys(
        ("functions", "function_call"), _USE_TOOLS
    )

    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] = []
    tool_choice: ToolChoice | _Choice = "auto"
    parallel_tool_calls: bool = True
    response_format: _ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    max_completion_tokens: Positive | None = None
    max_tokens: Positive | None = None
    n: Positive = 1
    stop: StopString | Stops = []
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=20)] = 0
    stream_options: _StreamOptions = {}
    modalities: list[Literal["text"]] = []
    reasoning_effort: Effort | None = None
    include_reasoning: bool = True
    thinking_token_budget: Count | Literal[-1] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    documents: list[Json] = []
    request_id: str | None = None
    return_token_ids: bool = False
    return_prompt_text: bool = False

    @field_validator("messages", mode="wrap")
    @classmethod
    def _check_history(cls, sent: Any, explain: ValidatorFunctionWrapHandler) -> Any:
        """Msgspec checks a long history in half the time. Pydantic says what is wrong with one."""
        try:
            return msgspec.convert(sent, list[_Message]) or explain(sent)
        except msgspec.ValidationError:
            return explain(sent)

    def turn(self, sent_tools: list[Json], unknown: list[str]) -> Turn:
        """`sent_tools` are the tools before validation, whose keys are in the client's order."""
        if self.continue_final_message and self.add_generation_prompt:
            raise InvalidRequest(
                "continue_final_message excludes add_generation_prompt.", param="add_generation_prompt"
            )
        choice, allowed, parallel = self._choice()
        return Turn(
            model=self.model,
            messages=[_message(message, number) for number, message in enumerate(self.messages)],
            tools=[_tool(tool, sent) for tool, sent in zip(self.tools, sent_tools, strict=True)],
            tool_choice=choice,
            allowed_tools=allowed,
            parallel_calls=parallel,
            shape=one_shape(self.response_format.shape() if self.response_format else None, self.structured_outputs),
            max_tokens=self.max_completion_tokens or self.max_tokens,
            sampling=self.sampling(),
            stop=[self.stop] if isinstance(self.stop, str) else self.stop,
            n=self.n,
            logprobs=self.top_logprobs if self.logprobs else None,
            return_ids=self.return_token_ids,
            return_prompt=self.return_prompt_text,
            effort=self.reasoning_effort,
            reasoning_budget=None if self.thinking_token_budget == -1 else self.thinking_token_budget,
            include_reasoning=self.include_reasoning,
            template_options=self.chat_template_kwargs | ({"documents": self.documents} if self.documents else {}),
            ending="continue"
            if self.continue_final_message
            else "bare"
            if self.add_generation_prompt is False
            else "new",
            unknown_fields=unknown,
        )

    def _choice(self) -> tuple[ToolChoice, tuple[str, ...] | None, bool]:
        choice = self.tool_choice
        if isinstance(choice, str):
            return choice, None, self.parallel_tool_calls
        if allowed := choice.allowed_tools:
            named = [tool.get("function") or tool.get("custom") for tool in allowed.tools]
            return allowed.mode, tuple(tool["name"] for tool in named if tool), self.parallel_tool_calls
        if tool := choice.function or choice.custom:
            return "required", (tool["name"],), False
        raise InvalidRequest(f"tool_choice of type {choice.type} needs the field {choice.type}.", param="tool_choice")


def _tool(tool: _Tool, sent: Json) -> Json:
    if function := tool.get("function"):
        return function_of(sent["function"] | function)
    if custom := tool.get("custom"):
        return custom_tools.as_function(
            custom["name"], custom.get("description"), (custom.get("format") or {}).get("grammar")
        )
    raise InvalidRequest('Each tool needs a "function" or a "custom" object, with its name inside.', param="tools")


def _message(message: _Message, number: int) -> Message:
    role, content = message["role"], message.get("content")
    if role == "function" or message.get("function_call"):
        raise InvalidRequest(
            f"messages[{number}] uses legacy function calling. {_USE_TOOLS}", param=f"messages[{number}]"
        )
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    if content is None:
        content = message.get("refusal") or ""
    elif not isinstance(content, str):
        parts = content
        if role == "assistant" and (thoughts := [p for p in parts if p.get("type") == "thinking"]):
            reasoning = reasoning or "\n".join(str(part.get("thinking") or "") for part in thoughts)
            parts = [part for part in parts if part.get("type") != "thinking"]
        content = (
            text_of(parts, f"messages[{number}].content", is_result=role == "tool") or message.get("refusal") or ""
        )
    if role == "tool":
        return Message(role, content, call_id=message.get("tool_call_id") or "")
    if role == "assistant":
        calls = [_call(call, number) for call in message.get("tool_calls") or ()]
        return Message(role, content, reasoning, calls, name=message.get("name") or "")
    return Message("user" if role == "user" else "system", content, name=message.get("name") or "")


def _call(call: _PastCall, number: int) -> Call:
    if function := call.get("function"):
        return Call(call.get("id") or "", function["name"], function.get("arguments"))
    if custom := call.get("custom"):
        return Call(call.get("id") or "", custom["name"], {"input": custom.get("input") or ""})
    raise InvalidRequest(f"A call in messages[{number}] has no function.", param=f"messages[{number}].tool_calls")
