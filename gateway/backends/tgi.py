"""Text Generation Inference, over /generate_stream. It takes text, and tokenizes it itself."""

from typing import Any

import msgspec
from msgspec import Struct

from gateway.backends.base import Info, Job, Step, same_names
from gateway.backends.remote import Reader, Remote
from gateway.errors import ContextOverflow, Unavailable

_BREAK = "\u200b"  # a zero-width space
_TOKENS_FOR_A_BREAK = 5  # its three bytes, and the word that it cuts
_STATUS = {"validation": 422, "overloaded": 429}


class _Token(Struct, gc=False):
    id: int


class _Details(Struct):
    finish_reason: str


class _Event(Struct, gc=False):
    token: _Token | None = None
    details: _Details | None = None
    error: str = ""
    error_type: str = ""


_decode = msgspec.json.Decoder(_Event).decode


class Tgi(Remote):
    kind = "tgi"
    path = "/generate_stream"
    notation = "regex"
    options = same_names("temperature top_p top_k seed frequency_penalty repetition_penalty")
    has_logprobs = False
    # After this many, TGI resubmits the text without its special tokens, and restarts the grammar.
    round_size = 1024
    grammar_advice = "Start TGI without --disable-grammar-support."
    _info = Info(())

    async def describe(self) -> Info:
        await self.client.fetch("/health")
        about = await self.client.json("/info")
        if not isinstance(about, dict) or "model_id" not in about:
            raise Unavailable(f"The server at {self.client.url} has no /info, as TGI does.")
        name = about["model_id"]
        self._info = Info(
            (name,), name, about.get("max_total_tokens"), about.get("max_input_tokens"), about.get("version")
        )
        return self._info

    async def version(self) -> str | None:
        return self._info.version

    async def tokenize(self, text: str, model: str) -> list[int] | None:
        tokens = await self.client.json("/tokenize", {"inputs": text})
        return [token["id"] for token in tokens] if isinstance(tokens, list) else None

    def body(self, job: Job) -> dict[str, Any]:
        # A break keeps control text from becoming a token, and an image link from being fetched.
        text = _BREAK.join(job.prompt.parts).replace("![](", f"![]{_BREAK}(")
        text = text.removeprefix(job.vocabulary.tokenizer.added_prefix)
        parameters = self.sampling(job)
        if parameters.get("temperature") == 0:
            # TGI refuses a temperature of 0, and samples as soon as any of these is set.
            parameters = {key: value for key, value in parameters.items() if key.endswith("_penalty")}
        else:
            off = {"top_p": (1,), "top_k": (-1, 0)}
            parameters = {key: value for key, value in parameters.items() if value not in off.get(key, ())}
            parameters["do_sample"] = True
        if "seed" in parameters:
            parameters["seed"] %= 1 << 64
        limit = job.max_tokens
        if self._info.context:
            limit = min(limit, self._info.context - job.prompt.size - 1 - _TOKENS_FOR_A_BREAK * text.count(_BREAK))
            if limit < 1:
                raise ContextOverflow(f"{self._info.context} tokens")
        parameters |= {"max_new_tokens": limit, "details": True}
        if job.grammar:
            parameters["grammar"] = {"type": "regex", "value": job.grammar}
        return {"inputs": text, "parameters": parameters}

    def reader(self, job: Job) -> Reader:
        return self._read

    def _read(self, data: bytes, step: Step) -> None:
        event = _decode(data)
        if event.token is None:
            raise self.client.error(event.error, _STATUS.get(event.error_type, 500))
        step.tokens.append(event.token.id)
        if event.details:
            step.finish = "length" if event.details.finish_reason == "length" else "stop"
