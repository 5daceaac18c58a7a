"""vLLM, over /v1/completions."""

from typing import Any

import msgspec
from msgspec import Struct

from gateway.backends.base import Info, Job, Step, same_names
from gateway.backends.remote import Reader, Remote, info_of, raw_ids
from gateway.errors import BackendError

_ECHO = b'"prompt_token_ids":'


class _Logprobs(Struct):
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]


class _Choice(Struct, gc=False):
    token_ids: list[int] | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens_details: dict[str, Any] | None = None


class _Event(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


_decode = msgspec.json.Decoder(_Event).decode


class Vllm(Remote):
    kind = "vllm"
    path = "/v1/completions"
    options = same_names(
        "temperature top_p top_k min_p seed frequency_penalty presence_penalty repetition_penalty logit_bias "
        "min_tokens bad_words cache_salt priority session_id ignore_eos repetition_detection watermarking "
        "vllm_xargs kv_transfer_params ec_transfer_params allowed_token_ids"
    )
    grammar_advice = (
        "A --reasoning-parser holds grammars back. Start vLLM without it, or with "
        """--structured-outputs-config '{"backend":"xgrammar","enable_in_reasoning":true}'."""
    )

    async def describe(self) -> Info:
        await self.client.fetch("/health")
        models = await self.listed_models()
        return info_of(models, models[0].get("root") or models[0]["id"], models[0].get("max_model_len"))

    async def version(self) -> str | None:
        return dict(await self.client.json("/version") or {}).get("version")

    async def tokenize(self, text: str, model: str) -> list[int] | None:
        body = {"model": model, "prompt": text, "add_special_tokens": False}
        return dict(await self.client.json("/tokenize", body) or {}).get("tokens")

    def body(self, job: Job) -> dict[str, Any]:
        body = self.sampling(job) | {
            "model": job.model,
            "prompt": raw_ids(job),
            "max_tokens": job.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            "return_token_ids": True,
            "skip_special_tokens": False,
            "stop_token_ids": sorted(job.stop_ids),
        }
        if job.grammar:
            body["structured_outputs"] = {"structural_tag": job.grammar}
        if job.logprobs is not None:
            body |= {"logprobs": job.logprobs, "return_tokens_as_token_ids": True}
        if self.settings.stream_interval > 1:
            body["stream_interval"] = self.settings.stream_interval
        return body

    def reader(self, job: Job) -> Reader:
        return self._read

    def _read(self, data: bytes, step: Step) -> None:
        if len(data) > 2000 and (start := data.find(_ECHO)) >= 0 and b"[" in data[start : start + len(_ECHO) + 2]:
            # The first event repeats the whole prompt. Cutting it out is far cheaper than skipping it.
            data = data[:start] + _ECHO + b"null" + data[data.index(b"]", start) + 1 :]
        event = _decode(data)
        if event.choices is None:
            raise self.client.error(msgspec.json.decode(data))
        for choice in event.choices:
            if choice.token_ids:
                step.tokens += choice.token_ids
            elif not choice.finish_reason and msgspec.json.decode(data)["choices"][0].get("text"):
                raise BackendError("The backend streams no token ids. The gateway needs vLLM 0.11.1 or later.")
            if choice.logprobs:
                pairs = zip(choice.logprobs.token_logprobs, choice.logprobs.top_logprobs, strict=True)
                odds = [(own, [(int(key.partition(":")[2]), p) for key, p in top.items()]) for own, top in pairs]
                step.odds = [*(step.odds or ()), *odds]
            if reason := choice.finish_reason:
                if reason not in ("stop", "length", "repetition"):
                    raise BackendError(f"The backend gave up on the reply ({reason[:40]}).")
                step.finish = "stop" if reason == "stop" else "length"
        if event.usage and event.usage.prompt_tokens_details:
            step.cached = event.usage.prompt_tokens_details.get("cached_tokens") or 0
