"""Events to an Anthropic Messages stream."""

import secrets

from gateway.api.blocks import Block, BlockExchange, arguments_of, named_event, seal
from gateway.api.messages.request import THREAD_UNSUPPORTED, MessagesRequest
from gateway.api.protocol import Api, encode
from gateway.errors import GatewayError, InvalidRequest
from gateway.pipeline.generation import Generation
from gateway.turn import Json

_DELTAS = {"reasoning": ("thinking_delta", "thinking"), "text": ("text_delta", "text")}
_DELTAS["call"] = "input_json_delta", "partial_json"
_ERRORS = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large"}
_ERRORS |= {429: "rate_limit_error", 503: "overloaded_error", 504: "timeout_error"}


def anthropic_error(error: GatewayError) -> Json:
    kind = _ERRORS.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": error.code}} if error.code == THREAD_UNSUPPORTED else {}
    return {"type": "error", "error": {"type": kind, "message": error.message, **details}}


class Messages(BlockExchange):
    def __init__(self, body: Json) -> None:
        super().__init__()
        if body.get("thread") is not None:
            # On exactly this, the SDK's tool runner sends whole histories instead.
            raise InvalidRequest("threads are not supported", code=THREAD_UNSUPPORTED)
        request, unknown = MessagesRequest.read(body)
        self.turn, self.stream = request.turn(unknown), request.stream
        self._hides_thinking = request.thinking.display == "omitted"

    def start(self, generation: Generation) -> bytes:
        self._message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        self._message["model"] = generation.model
        usage = {"input_tokens": generation.plan.prompt.size, "output_tokens": 0}
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        return named_event("message_start", {"message": self._message | empty})

    def keep_alive(self) -> bytes:
        return named_event("ping", {})

    def end(self) -> bytes:
        delta = named_event("message_delta", {"delta": self._ending(), "usage": self._usage()})
        return delta + named_event("message_stop", {})

    def fail(self, error: GatewayError) -> bytes:
        return named_event("error", anthropic_error(error))

    def snapshot(self) -> Json:
        return self._message | {"content": self.output, "usage": self._usage()} | self._ending()

    def opened(self, block: Block) -> bytes:
        if block.kind != "reasoning" or not self._hides_thinking:
            kind, key = _DELTAS[block.kind]
            empty = named_event("content_block_delta", {"index": block.index, "delta": {"type": kind, key: ""}})
            block.delta_head = empty.removesuffix(b'""}}\n\n')
        content = self._content(block, done=False)
        return named_event("content_block_start", {"index": block.index, "content_block": content})

    def grew(self, block: Block, text: str) -> bytes:
        return b"%b%b}}\n\n" % (block.delta_head, encode(text)) if block.delta_head else b""

    def closed(self, block: Block) -> bytes:
        content, out = self._content(block, done=True), b""
        self.output.append(content)
        if block.kind == "reasoning":
            delta = {"type": "signature_delta", "signature": content["signature"]}
            out = named_event("content_block_delta", {"index": block.index, "delta": delta})
        return out + named_event("content_block_stop", {"index": block.index})

    def _content(self, block: Block, *, done: bool) -> Json:
        if block.kind == "call":
            arguments = arguments_of(block) if done else {}
            return {"type": "tool_use", "id": block.call.id, "name": block.call.name, "input": arguments}
        if block.kind == "text":
            return {"type": "text", "text": block.text}
        # Hidden thinking rides in the signature, so that it survives a tool loop.
        shown, hidden = ("", block.text) if self._hides_thinking else (block.text, "")
        return {"type": "thinking", "thinking": shown, "signature": seal(hidden) if done else ""}

    def _ending(self) -> Json:
        finished = self.finished
        stopped = "stop_sequence" if finished.stop_string else "end_turn"
        reason = {"length": "max_tokens", "tool_calls": "tool_use"}.get(finished.reason, stopped)
        return {"stop_reason": reason, "stop_sequence": finished.stop_string if reason == "stop_sequence" else None}

    def _usage(self) -> Json:
        usage = self.finished.usage
        # In this API, input_tokens leaves out what was read from the cache.
        fresh = usage.prompt - usage.cached
        return {"input_tokens": fresh, "cache_read_input_tokens": usage.cached, "output_tokens": usage.completion}


MESSAGES = Api("messages", "/v1/messages", MessagesRequest, Messages, anthropic_error)
COUNT_TOKENS = Api("count_tokens", "/v1/messages/count_tokens", MessagesRequest, Messages, anthropic_error, True)
