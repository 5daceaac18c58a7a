"""An Anthropic Messages request to a turn."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from gateway.api.blocks import unseal, whole_turns
from gateway.api.fields import Count, Positive, Request, Stops, function_of, text_of
from gateway.api.shapes import AnswerFormat
from gateway.errors import InvalidRequest
from gateway.turn import Call, Effort, Json, Message, ToolChoice, Turn

THREAD_UNSUPPORTED = "thread_unsupported_request"
_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "tool_search", "mcp_toolset", "advisor")


class _Block(BaseModel):
    type: str
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    content: str | list[_Block] | Json | None = None
    title: str | None = None
    source: str | _Source | None = None
    tool_name: str | None = None


class _Source(BaseModel):
    type: str
    data: str | None = None
    content: str | list[_Block] | None = None


_NO_SOURCE = _Source(type="")


class _Message(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: str | list[_Block]


class _Tool(BaseModel):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    strict: bool | None = None


class _Choice(BaseModel):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _Thinking(BaseModel):
    type: Literal["enabled", "disabled", "adaptive", "between_tools"] = "adaptive"
    budget_tokens: Count | None = None
    display: str | None = None


class _OutputConfig(BaseModel):
    format: AnswerFormat | None = None
    effort: Effort | None = None


class MessagesRequest(Request):
    refused: ClassVar = {**Request.refused} | dict.fromkeys(
        ("container", "mcp_servers", "compaction", "resumption"), ""
    )
    ignored: ClassVar = Request.ignored | frozenset(
        "cache_control speed inference_geo diagnostics context_management billing_policy fallbacks "
        "fallback_credit_token server_timeout_minutes user_profile_id workspace_id".split()
    )

    messages: list[_Message] = Field(min_length=1)
    system: str | list[_Block] = ""
    max_tokens: Positive | None = None
    stop_sequences: Stops = []
    tools: list[_Tool] = []
    tool_choice: _Choice = _Choice()
    thinking: _Thinking = _Thinking()
    output_config: _OutputConfig = _OutputConfig()
    output_format: AnswerFormat | None = None

    def turn(self, unknown: list[str]) -> Turn:
        messages = [Message("system", system)] if (system := _text(self.system, "system")) else []
        for number, message in enumerate(self.messages):
            _add(messages, message, f"messages[{number}].content")
        functions = [_function(tool) for tool in self.tools if not (tool.type or "").startswith(_SERVER_TOOLS)]
        choice, thinking = self.tool_choice, self.thinking
        modes: dict[str, ToolChoice] = {"auto": "auto", "none": "none"}
        answer = self.output_config.format or self.output_format
        # "enabled" has to switch reasoning on in a model that has it off by default.
        effort = self.output_config.effort or ("medium" if thinking.type == "enabled" else None)
        return Turn(
            model=self.model,
            messages=whole_turns(messages),
            tools=functions,
            tool_choice=modes.get(choice.type, "required"),
            allowed_tools=(choice.name or "",) if choice.type == "tool" else None,
            parallel_calls=not choice.disable_parallel_tool_use and choice.type != "tool",
            shape=answer.shape() if answer else None,
            max_tokens=self.max_tokens,
            sampling=self.sampling(),
            stop=self.stop_sequences,
            effort="none" if thinking.type == "disabled" else effort,
            reasoning_budget=thinking.budget_tokens,
            include_reasoning=thinking.type != "disabled",
            template_options=self.chat_template_kwargs,
            ending="continue" if self.messages[-1].role == "assistant" else "new",
            unknown_fields=unknown,
            dropped_tools=len(self.tools) - len(functions),
        )


def _function(tool: _Tool) -> Json:
    if not tool.name or tool.input_schema is None:
        raise InvalidRequest("Each tool needs a name and an input_schema to show the model.", param="tools")
    fields = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        "strict": tool.strict,
    }
    return function_of(fields)


def _add(messages: list[Message], message: _Message, where: str) -> None:
    blocks = [_Block(type="text", text=message.content)] if isinstance(message.content, str) else message.content
    if message.role == "assistant":
        for block in blocks:
            if block.type == "thinking":
                messages.append(Message("assistant", reasoning=block.thinking or unseal(block.signature)))
            elif block.type == "tool_use":
                messages.append(Message("assistant", calls=[Call(block.id or "", block.name or "", block.input)]))
        # What a server tool did, and another provider's hidden thinking, mean nothing to this model.
        said = [b for b in blocks if not b.type.endswith(("thinking", "tool_use", "_tool_result"))]
        messages.append(Message("assistant", _text(said, where)))
        return
    for block in blocks:
        if block.type == "tool_result":
            text = _text(block.content, where, is_result=True)
            messages.append(
                Message("tool", f"Error: {text}" if block.is_error else text, call_id=block.tool_use_id or "")
            )
    if (rest := [block for block in blocks if block.type != "tool_result"]) or not blocks:
        messages.append(Message(message.role, _text(rest, where)))


def _text(content: str | list[_Block] | Json | None, where: str, *, is_result: bool = False) -> str:
    if not isinstance(content, list):
        return text_of([content] if isinstance(content, dict) else content, where, is_result=is_result)
    parts: list[Json] = []
    for block in content:
        source = block.source if isinstance(block.source, _Source) else _NO_SOURCE
        if block.type == "search_result" or (block.type == "document" and source.type in ("text", "content")):
            body = source.data or _text(source.content or block.content, where, is_result=is_result)
            origin = block.source if isinstance(block.source, str) else None
            parts.append({"text": "\n".join(filter(None, (block.title, origin, body)))})
        elif block.type == "tool_reference":
            parts.append({"text": f"Tool available: {block.tool_name}"})
        # This header changes with each request, and would defeat the backend's prefix cache.
        elif not (where == "system" and (block.text or "").startswith("x-anthropic-billing-header")):
            parts.append({"type": block.type, "text": block.text})
    return text_of(parts, where, is_result=is_result)
