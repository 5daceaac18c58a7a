"""Events to a Responses stream. Clients read different copies of the same data, so all of them are sent."""

import secrets
import time

from gateway.api import custom_tools
from gateway.api.blocks import Block, BlockExchange, arguments_of, named_event, seal
from gateway.api.protocol import Api, encode, odds_entry, openai_error
from gateway.api.responses.request import ResponsesRequest
from gateway.api.responses.tools import Callee
from gateway.errors import GatewayError
from gateway.pipeline.generation import Generation
from gateway.turn import Json

_STREAMS = {"reasoning": "response.reasoning_text", "text": "response.output_text"}
_STREAMS |= {"function": "response.function_call_arguments", "custom": "response.custom_tool_call_input"}


class Responses(BlockExchange):
    def __init__(self, body: Json) -> None:
        super().__init__()
        request, unknown = ResponsesRequest.read(body)
        self.turn, self._tools = request.turn(unknown)
        self.stream, self.request_id = request.stream, request.request_id
        self._echo = _echo(request, body)
        self._sequence = -1
        self._key = secrets.token_hex(12)  # a client may send the same request id twice

    def start(self, generation: Generation) -> bytes:
        self.generation, self._created = generation, int(time.time())
        return self._event("response.created", response=self._response("in_progress")) + self.keep_alive()

    def keep_alive(self) -> bytes:
        return self._event("response.in_progress", response=self._response("in_progress"))

    def end(self) -> bytes:
        response = self.snapshot()
        return self._event(f"response.{response['status']}", response=response)

    def fail(self, error: GatewayError) -> bytes:
        # The OpenAI SDK raises on the nested error, and Codex on the failed response.
        nested = openai_error(error)["error"]
        code = {429: "rate_limit_exceeded", 400: error.code}.get(error.status, "server_error")
        failed = self._response("failed") | {"error": {"code": code, "message": error.message}, "output": self.output}
        flat = self._event("error", code=error.code, message=error.message, param=error.param, error=nested)
        return flat + self._event("response.failed", response=failed)

    def snapshot(self) -> Json:
        usage, cut = self.finished.usage, self.finished.reason == "length"
        return self._response("incomplete" if cut else "completed") | {
            "output": self.output,
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.completion,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.prompt + usage.completion,
            },
        }

    def opened(self, block: Block) -> bytes:
        item, kind = self._item(block, done=False), self._kind(block)
        out = self._event("response.output_item.added", output_index=block.index, item=item)
        if block.kind != "call":
            out += self._event("response.content_part.added", **self._place(block), part=_part(block))
        if kind in ("reasoning", "text", "function"):
            fields = self._place(block)
            if kind == "text":
                fields["logprobs"] = []
            block.delta_head = named_event(f"{_STREAMS[kind]}.delta", fields).removesuffix(b"}\n\n")
        return out

    def grew(self, block: Block, text: str) -> bytes:
        if not block.delta_head:
            return b""
        self._sequence += 1
        return b'%b,"sequence_number":%d,"delta":%b}\n\n' % (block.delta_head, self._sequence, encode(text))

    def closed(self, block: Block) -> bytes:
        item, kind, place, out = self._item(block, done=True), self._kind(block), self._place(block), b""
        self.output.append(item)
        if kind == "function":
            out = self._event(f"{_STREAMS[kind]}.done", **place, name=item["name"], arguments=item["arguments"])
        elif kind == "custom":
            out = self._event(f"{_STREAMS[kind]}.delta", **place, delta=item["input"])
            out += self._event(f"{_STREAMS[kind]}.done", **place, input=item["input"])
        elif kind != "search":
            part = item["content"][0]
            odds = {"logprobs": part["logprobs"]} if kind == "text" else {}
            out = self._event(f"{_STREAMS[kind]}.done", **place, text=part["text"], **odds)
            out += self._event("response.content_part.done", **place, part=part)
        return out + self._event("response.output_item.done", output_index=block.index, item=item)

    def _callee(self, block: Block) -> Callee:
        return self._tools.callees.get(block.call.name) or Callee("function", block.call.name)

    def _kind(self, block: Block) -> str:
        return self._callee(block).kind if block.kind == "call" else block.kind

    def _place(self, block: Block) -> Json:
        prefix = {"reasoning": "rs", "text": "msg", "custom": "ctc"}.get(self._kind(block), "fc")
        place = {"item_id": f"{prefix}_{self._key}{block.index}", "output_index": block.index}
        return place if block.kind == "call" else place | {"content_index": 0}

    def _item(self, block: Block, *, done: bool) -> Json:
        item: Json = {"id": self._place(block)["item_id"], "status": "completed" if done else "in_progress"}
        content, callee, text = [_part(block)] if done else [], self._callee(block), block.text
        if block.kind == "reasoning":
            blob = seal(text) if done else None
            return item | {"type": "reasoning", "summary": [], "content": content, "encrypted_content": blob}
        if block.kind == "text":
            return item | {"type": "message", "role": "assistant", "content": content}
        item["call_id"] = block.call.id
        if callee.kind == "search":
            return item | {
                "type": "tool_search_call",
                "execution": "client",
                "arguments": arguments_of(block) if done else {},
            }
        item |= {"name": callee.name} | ({"namespace": callee.namespace} if callee.namespace else {})
        if callee.kind == "custom":
            return item | {"type": "custom_tool_call", "input": custom_tools.input_of(text) if done else ""}
        return item | {"type": "function_call", "arguments": text}

    def _response(self, status: str) -> Json:
        return {
            "id": f"resp_{self._key}",
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": self.generation.model,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            **self._echo,
        }

    def _event(self, kind: str, **fields: object) -> bytes:
        self._sequence += 1
        return named_event(kind, {"sequence_number": self._sequence, **fields}) if self.stream else b""


def _echo(request: ResponsesRequest, sent: Json) -> Json:
    """The fields of a response that repeat its request."""
    return {
        "instructions": request.instructions,
        "tools": sent.get("tools") or [],
        "tool_choice": sent.get("tool_choice") or "auto",
        "text": sent.get("text") or {"format": {"type": "text"}},
        "reasoning": {"effort": request.reasoning.effort},
        "parallel_tool_calls": request.parallel_tool_calls,
        "max_output_tokens": request.max_output_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "metadata": request.metadata,
        "store": False,
        "truncation": "disabled",
    }


def _part(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": list(map(odds_entry, block.odds))}


RESPONSES = Api("responses", "/v1/responses", ResponsesRequest, Responses, openai_error)
