"""Events to Chat Completions chunks, in the order that every client accepts."""

import time
from collections.abc import Sequence

from gateway.api import custom_tools
from gateway.api.chat.request import ChatRequest
from gateway.api.protocol import Api, Exchange, encode, merged, odds_entry, openai_error
from gateway.errors import GatewayError
from gateway.events import (
    ArgumentsDelta,
    CallEnded,
    CallStarted,
    ContentDelta,
    Event,
    Finished,
    ReasoningDelta,
    TokenOdds,
    Whole,
)
from gateway.pipeline.generation import Generation
from gateway.turn import Json

_UNFINISHED = b',"finish_reason":null}]}\n\n'


class _Choice:
    def __init__(self, head: bytes, index: int) -> None:
        self.head = head + b'"choices":[{"index":%d,"delta":' % index
        self.calls = -1
        self.custom: tuple[CallStarted, list[str]] | None = None


class Chat(Exchange):
    def __init__(self, body: Json) -> None:
        request, unknown = ChatRequest.read(body)
        self.turn = request.turn(body.get("tools") or [], unknown)
        self.stream, self.request_id = request.stream, request.request_id
        self._custom = {custom["name"] for tool in request.tools if (custom := tool.get("custom"))}
        self._sends_usage = request.stream_options.get("include_usage")

    def start(self, generation: Generation) -> bytes:
        self._generation = generation
        fields = self._fields(generation, "chat.completion.chunk")
        self._head = b"data: %b," % encode(fields)[:-1]
        self._choices = [_Choice(self._head, index) for index in range(self.turn.n)]
        roles = [{"index": n, "delta": {"role": "assistant"}, "finish_reason": None} for n in range(self.turn.n)]
        first = [fields | {"choices": [role]} | ({} if role["index"] else self._prompt(generation)) for role in roles]
        return b"".join(b"data: %b\n\n" % encode(chunk) for chunk in first)

    def write(self, choice: int, events: Sequence[Event]) -> bytes:
        state, out = self._choices[choice], b""
        for event in merged(events):
            if type(event) is ContentDelta:
                out += b'%b{"content":%b}%b' % (state.head, encode(event.text), _UNFINISHED)
            elif type(event) is ReasoningDelta:
                out += b'%b{"reasoning":%b}%b' % (state.head, encode(event.text), _UNFINISHED)
            elif type(event) is ArgumentsDelta and not state.custom:
                delta = b'{"tool_calls":[{"index":%d,"function":{"arguments":%b}}]}' % (state.calls, encode(event.text))
                out += state.head + delta + _UNFINISHED
            else:
                out += self._rarer(state, event)
        return out

    def keep_alive(self) -> bytes:
        # A chunk for a choice that has finished would come after its finish_reason.
        return next((choice.head + b"{}" + _UNFINISHED for choice in self._choices if choice.head), b"")

    def end(self) -> bytes:
        if not self._sends_usage:
            return b"data: [DONE]\n\n"
        return b'%b"choices":[],"usage":%b}\n\ndata: [DONE]\n\n' % (self._head, encode(_usage(self._generation)))

    def fail(self, error: GatewayError) -> bytes:
        return b"data: %b\n\n" % encode(openai_error(error))

    def whole(self, generation: Generation, choices: Sequence[Sequence[Event]]) -> Json:
        written = []
        for index, whole in enumerate(map(Whole.fold, choices)):
            assert whole.finished
            message: Json = {"role": "assistant", "content": whole.content or None, "refusal": None}
            if whole.reasoning:
                message["reasoning"] = whole.reasoning
            if whole.calls:
                message["tool_calls"] = [self._call(call.id, call.name, call.arguments) for call in whole.calls]
            odds = None if self.turn.logprobs is None else _logprobs(whole.odds)
            written.append({"index": index, "message": message, "logprobs": odds} | self._ending(whole.finished))
        fields = self._fields(generation, "chat.completion") | self._prompt(generation)
        return fields | {"choices": written, "usage": _usage(generation)}

    def _rarer(self, state: _Choice, event: Event) -> bytes:
        call: Json | None = None
        match event:
            case CallStarted() if event.name in self._custom:
                state.custom = event, []
            case CallStarted():
                call = self._call(event.id, event.name, "")
            case ArgumentsDelta() if state.custom:
                state.custom[1].append(event.text)
            case CallEnded() if state.custom:
                (started, parts), state.custom = state.custom, None
                call = self._call(started.id, started.name, "".join(parts))
            case TokenOdds():
                return b'%b{},"logprobs":%b%b' % (state.head, encode(_logprobs([event])), _UNFINISHED)
            case Finished():
                head, state.head = state.head, b""
                return b"%b{},%b]}\n\n" % (head, encode(self._ending(event))[1:])
        if call is None:
            return b""
        state.calls += 1
        return state.head + encode({"tool_calls": [{"index": state.calls, **call}]}) + _UNFINISHED

    def _call(self, call_id: str, name: str, arguments: str) -> Json:
        if name in self._custom:
            return {
                "id": call_id,
                "type": "custom",
                "custom": {"name": name, "input": custom_tools.input_of(arguments)},
            }
        return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}

    def _ending(self, finished: Finished) -> Json:
        return {"finish_reason": finished.reason} | ({"token_ids": finished.token_ids} if self.turn.return_ids else {})

    def _fields(self, generation: Generation, kind: str) -> Json:
        name = f"chatcmpl-{generation.report.origin.request_id}"
        return {"id": name, "object": kind, "created": int(time.time()), "model": generation.model}

    def _prompt(self, generation: Generation) -> Json:
        prompt = generation.plan.prompt
        ids = {"prompt_token_ids": prompt.ids} if self.turn.return_ids else {}
        return ids | ({"prompt_text": prompt.text} if self.turn.return_prompt else {})


def _logprobs(odds: Sequence[TokenOdds]) -> Json:
    return {"content": [odds_entry(entry) for entry in odds], "refusal": None}


def _usage(generation: Generation) -> Json:
    usage = generation.report.usage
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


CHAT = Api("chat", "/v1/chat/completions", ChatRequest, Chat, openai_error)
