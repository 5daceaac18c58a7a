"""Harmony prompts, rendered by the harmony library.

The library tokenizes what it renders, which is slow for a long history. So it renders each distinct
message frame once, around a placeholder, and bodies go through the same encoder as every other prompt.
"""

import json
from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from threading import Lock
from typing import Any

import msgspec
import openai_harmony as harmony
from cachetools import LRUCache, cached

from gateway.errors import InvalidRequest
from gateway.prompt.template import tojson
from gateway.vocabulary import SEAL

_BODY = f"body{SEAL}"
_BUILTINS = ("python", "browser", "container")


class HarmonyRenderer:
    """Takes the context of a chat template."""

    def __init__(self) -> None:
        self._encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
        self._frame = lru_cache(1024)(self._render_frame)
        self._head = cached(LRUCache(8 << 20, getsizeof=len), lock=Lock())(self._render_head)

    def render(self, context: Mapping[str, Any]) -> str:
        messages = context["messages"]
        instructions = messages[0]["content"] if messages and messages[0]["role"] == "system" else None
        options = {key: context.get(key) for key in ("reasoning_effort", "model_identity", "builtin_tools", "tools")}
        if shape := context.get("response_format"):
            options["shape"] = context.get("response_name"), context.get("response_description"), shape
        parts = [self._head(msgspec.json.encode(options), instructions, date.today().isoformat())]

        answers = (n for n, m in enumerate(messages) if m["role"] == "assistant" and not m.get("tool_calls"))
        last_answer = max(answers, default=-1)
        recipients: dict[str, str] = {}

        def add(body: str, *frame: str | None) -> None:
            before, after = self._frame(*frame)
            parts.extend((before, body, after))

        for number, message in enumerate(messages):
            role, content, calls = message["role"], message["content"], message.get("tool_calls", ())
            if not isinstance(content, str):
                raise InvalidRequest("Harmony takes a message's content as one string.")
            if role == "tool":
                add(content, "tool", "commentary", "assistant", None, recipients.get(message["tool_call_id"], "tool"))
            elif role == "assistant":
                # The model was trained without the reasoning that led to an earlier answer.
                if message.get("reasoning") and (number > last_answer or number == len(messages) - 1):
                    add(message["reasoning"], role, "analysis")
                if content or not calls:
                    add(content, role, "commentary" if calls else "final")
                for call in calls:
                    name, arguments = call["function"]["name"], call["function"]["arguments"]
                    builtin = name.split(".")[0] in (context.get("builtin_tools") or ())
                    recipient = recipients[call["id"]] = name if builtin else f"functions.{name}"
                    if builtin and list(arguments) == ["input"]:
                        add(str(arguments["input"]), role, "analysis", recipient)
                    else:
                        body = tojson(arguments)
                        add(body, role, "analysis" if builtin else "commentary", recipient, "<|constrain|>json")
            elif number or role == "user":
                add(content, "developer" if role == "system" else role)
        return "".join(parts) + ("<|start|>assistant" if context.get("add_generation_prompt") else "")

    def _render_frame(
        self,
        role: str,
        channel: str | None = None,
        recipient: str | None = None,
        content_type: str | None = None,
        author: str | None = None,
    ) -> tuple[str, str]:
        message = harmony.Message(
            author=harmony.Author(role=harmony.Role(role), name=author),
            content=[harmony.TextContent(text=_BODY)],
            channel=channel,
            recipient=recipient,
            content_type=content_type,
        )
        before, _, after = self._text([message]).rpartition(_BODY)
        return before, after

    def _render_head(self, encoded: bytes, instructions: str | None, today: str) -> str:
        """The system message and the developer message."""
        options = json.loads(encoded)
        effort, builtins = options["reasoning_effort"] or "medium", options["builtin_tools"] or []
        if effort not in ("low", "medium", "high"):
            raise InvalidRequest("This model's reasoning_effort is low, medium or high.", param="chat_template_kwargs")
        if not isinstance(builtins, list) or any(name not in _BUILTINS for name in builtins):
            raise InvalidRequest(f"builtin_tools is a list of: {', '.join(_BUILTINS)}.", param="chat_template_kwargs")
        system = harmony.SystemContent.new().with_conversation_start_date(today)
        system.with_reasoning_effort(harmony.ReasoningEffort(effort.capitalize()))
        if options["model_identity"]:
            system.with_model_identity(str(options["model_identity"]))
        if "browser" in builtins:
            system.with_browser_tool()
        if "python" in builtins:
            system.with_python_tool()

        developer = harmony.DeveloperContent.new()
        if instructions:
            developer.with_instructions(instructions)
        if functions := [tool["function"] for tool in options["tools"] or ()]:
            described = (
                harmony.ToolDescription.new(f["name"], f.get("description", ""), f.get("parameters")) for f in functions
            )
            developer.with_function_tools(list(described))
        messages = [harmony.Message.from_role_and_content(harmony.Role.SYSTEM, system)]
        if instructions or functions or "shape" in options:
            messages.append(harmony.Message.from_role_and_content(harmony.Role.DEVELOPER, developer))
        text = self._text(messages)
        if "shape" not in options:
            return text
        name, description, schema = options["shape"]
        comment = f"// {description}\n" if description else ""
        section = f"# Response Formats\n\n## {name}\n\n{comment}{json.dumps(schema, ensure_ascii=False)}"
        return text.removesuffix("<|end|>") + ("\n\n" if instructions or functions else "") + section + "<|end|>"

    def _text(self, messages: list[Any]) -> str:
        config = harmony.RenderConversationConfig(auto_drop_analysis=False)
        try:
            tokens = self._encoding.render_conversation(harmony.Conversation.from_messages(messages), config)
        except (harmony.HarmonyError, ValueError) as error:
            raise InvalidRequest(f"The harmony library refuses this request: {error}") from None
        return str(self._encoding.decode(tokens))
