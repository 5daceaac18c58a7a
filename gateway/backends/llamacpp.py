"""llama.cpp's server, over /completion."""

from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from gateway.backends.base import Info, Job, Step, same_names
from gateway.backends.remote import Reader, Remote, info_of, raw_ids


class _Odds(Struct):
    id: int
    logprob: float
    top_logprobs: list[_Odds] = []


class _Event(Struct, gc=False):
    stop: bool | None = None
    content: str = ""
    tokens: list[int] = []
    tokens_predicted: int = 0
    stop_type: str = ""
    timings: dict[str, Any] = {}
    completion_probabilities: list[_Odds] = []


_decode = msgspec.json.Decoder(_Event).decode


class LlamaCpp(Remote):
    kind = "llamacpp"
    path = "/completion"
    notation = "gbnf"
    options: ClassVar = {"repetition_penalty": "repeat_penalty"} | same_names(
        "temperature top_p top_k min_p seed frequency_penalty presence_penalty logit_bias ignore_eos"
    )
    grammar_advice = "Update llama.cpp."

    async def describe(self) -> Info:
        await self.client.fetch("/health")
        models = await self.listed_models()
        return info_of(models[:1], models[0]["id"], (models[0].get("meta") or {}).get("n_ctx"))

    async def version(self) -> str | None:
        return dict(await self.client.json("/props") or {}).get("build_info")

    async def tokenize(self, text: str, model: str) -> list[int] | None:
        return dict(await self.client.json("/tokenize", {"content": text}) or {}).get("tokens")

    def body(self, job: Job) -> dict[str, Any]:
        body = self.sampling(job)
        body |= {"prompt": raw_ids(job), "n_predict": job.max_tokens, "stream": True, "return_tokens": True}
        if "logit_bias" in body:
            body["logit_bias"] = [[int(token), bias] for token, bias in body["logit_bias"].items()]
        if job.grammar:
            body["grammar"] = job.grammar
        if job.logprobs is not None:
            body["n_probs"] = max(job.logprobs, 1)
        return body

    def reader(self, job: Job) -> Reader:
        marks, spell, seen = job.vocabulary.marks, job.vocabulary.spell, 0

        def read(data: bytes, step: Step) -> None:
            nonlocal seen
            event = _decode(data)
            if event.stop is None:
                raise self.client.error(msgspec.json.decode(data))
            fresh, seen, before = event.tokens_predicted - seen, event.tokens_predicted, len(step.tokens)
            token = event.tokens[-1] if event.tokens else None
            if token is not None and fresh == 1:
                step.tokens.append(token)
            elif fresh > 0 or event.content:
                # A token that ends inside a character gets no event, so here the text is all there is.
                is_control = token is not None and token in marks
                text = event.content.removesuffix(spell(marks[token])) if token and is_control else event.content
                step.tokens += [""] * (fresh - 1 - is_control) + [text] + ([token] if token and is_control else [])
            if job.logprobs is not None:
                odds = [
                    (o.logprob, [(t.id, t.logprob) for t in o.top_logprobs]) for o in event.completion_probabilities
                ]
                step.odds = [*(step.odds or ()), *[None] * (len(step.tokens) - before - len(odds)), *odds]
            if event.stop:
                step.finish = "length" if event.stop_type == "limit" else "stop"
                step.cached = event.timings.get("cache_n", 0)

        return read
