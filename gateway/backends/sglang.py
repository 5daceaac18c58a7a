"""SGLang, over /generate."""

from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from gateway.backends.base import Info, Job, Step, same_names
from gateway.backends.remote import Reader, Remote, info_of, raw_ids
from gateway.errors import BackendError


class _Meta(Struct, gc=False):
    completion_tokens: int = 0
    cached_tokens: int = 0
    finish_reason: dict[str, Any] | None = None


class _Event(Struct, gc=False):
    meta_info: _Meta | None = None
    # Left unparsed, because by default each event repeats every id so far.
    output_ids: msgspec.Raw = msgspec.Raw(b"[]")


_decode = msgspec.json.Decoder(_Event).decode


class Sglang(Remote):
    kind = "sglang"
    path = "/generate"
    options: ClassVar = {
        "seed": "sampling_seed",
        "min_tokens": "min_new_tokens",
        "cache_salt": "extra_key",
    } | same_names(
        "temperature top_p top_k min_p frequency_penalty presence_penalty repetition_penalty logit_bias ignore_eos"
    )
    has_logprobs = False
    grammar_advice = "Start SGLang with --grammar-backend xgrammar."
    _base = ""

    async def describe(self) -> Info:
        models, about = await self.listed_models(), dict(await self.client.json("/model_info") or {})
        context, self._base = models[0].get("max_model_len"), models[0]["id"]
        # SGLang refuses a request whose prompt and limit together reach the context length.
        return info_of(models, about.get("tokenizer_path") or about.get("model_path"), context and context - 1)

    async def tokenize(self, text: str, model: str) -> list[int] | None:
        body = {"model": model, "prompt": text, "add_special_tokens": False}
        return dict(await self.client.json("/tokenize", body) or {}).get("tokens")

    def body(self, job: Job) -> dict[str, Any]:
        sampling = self.sampling(job) | {"max_new_tokens": job.max_tokens, "stop_token_ids": sorted(job.stop_ids)}
        if sampling.get("top_k") == 0:
            sampling["top_k"] = -1
        if job.grammar:
            sampling["structural_tag"] = job.grammar
        if self.settings.stream_interval > 1:
            sampling["stream_interval"] = self.settings.stream_interval
        body = {"input_ids": raw_ids(job), "stream": True, "sampling_params": sampling}
        if "extra_key" in sampling:
            body["extra_key"] = sampling.pop("extra_key")
        return body | ({"lora_path": job.model} if job.model != self._base else {})

    def reader(self, job: Job) -> Reader:
        seen = 0

        def read(data: bytes, step: Step) -> None:
            nonlocal seen
            event = _decode(data)
            if (meta := event.meta_info) is None:
                raise self.client.error(msgspec.json.decode(data))
            if (fresh := meta.completion_tokens - seen) > 0:
                ids = bytes(event.output_ids).strip(b"[]").rsplit(b",", fresh)[-fresh:]
                if len(ids) < fresh:
                    raise BackendError("The backend's stream lacks some of its tokens.")
                step.tokens += map(int, ids)
                seen = meta.completion_tokens
            if reason := meta.finish_reason:
                if reason.get("type") not in ("stop", "length"):
                    raise self.client.error(reason)
                step.finish, step.cached = reason["type"], meta.cached_tokens

        return read
