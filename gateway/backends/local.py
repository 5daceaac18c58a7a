"""A model in this process, on transformers and xgrammar. It is for trying the gateway, and for tests."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
import xgrammar

from gateway.backends.base import Backend, Info, Job, Step, same_names
from gateway.errors import BackendError, InvalidRequest, SetupError
from gateway.vocabulary import Vocabulary


class Local(Backend):
    kind = "local"
    options = same_names(
        "temperature top_p top_k min_p seed frequency_penalty presence_penalty repetition_penalty logit_bias cache_salt"
    )

    def __init__(self, name: str, revision: str | None) -> None:
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        print(f"Loading {name} on {device}. The first run downloads it.", file=sys.stderr, flush=True)
        try:
            model = transformers.AutoModelForCausalLM.from_pretrained(name, revision=revision, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise SetupError(f"Cannot load the weights of {name}: {str(error).splitlines()[0]}") from None
        self._name, self._model = name, model.to(device).eval()
        self._compiler: Any = None
        # One thread, one token at a time: requests take turns, and a client that leaves stops its own.
        self._thread = ThreadPoolExecutor(1)

    async def describe(self) -> Info:
        return Info((self._name,), self._name, self._model.config.max_position_embeddings)

    async def version(self) -> str | None:
        return f"transformers {transformers.__version__}"

    async def generate(self, job: Job) -> AsyncGenerator[Step]:
        steps, loop = self._steps(job), asyncio.get_running_loop()
        while step := await loop.run_in_executor(self._thread, next, steps, None):
            yield step

    def _steps(self, job: Job) -> Iterator[Step]:
        model, size = self._model, self._model.config.vocab_size
        if any(not 0 <= int(token) < size for token in job.sampling.get("logit_bias", ())):
            raise InvalidRequest("logit_bias names a token that the model lacks.", param="logit_bias")
        matcher, mask = self._matcher(job), xgrammar.allocate_token_bitmask(1, size)
        random = torch.Generator()
        random.manual_seed(job.sampling["seed"]) if "seed" in job.sampling else random.seed()
        fresh, cache, counts = job.prompt.ids, None, torch.zeros(size)
        for number in range(1, job.max_tokens + 1):
            with torch.no_grad():
                output = model(torch.tensor([fresh], device=model.device), past_key_values=cache, logits_to_keep=1)
            cache, logits = output.past_key_values, output.logits[:, -1].float().cpu()
            if matcher:
                matcher.fill_next_token_bitmask(mask)
                xgrammar.apply_token_bitmask_inplace(logits, mask)
            if not logits.isfinite().any():
                raise BackendError("The grammar reached a dead end.")
            token = _sample(logits[0].clone(), counts, job.sampling, random)
            counts[token] += 1
            if matcher:
                matcher.accept_token(token)
            step = Step([token], "stop" if token in job.stop_ids else "length" if number == job.max_tokens else None)
            if job.logprobs is not None:
                odds = logits[0].log_softmax(0).clamp(min=-9999)
                top = odds.topk(job.logprobs)
                step.odds = [(odds[token].item(), list(zip(top.indices.tolist(), top.values.tolist(), strict=True)))]
            yield step
            if step.finish:
                return
            fresh = [token]

    def _matcher(self, job: Job) -> Any:
        if not job.grammar:
            return None
        self._compiler = self._compiler or _compiler(job.vocabulary, self._model.config.vocab_size)
        try:
            compiled = self._compiler.compile_structural_tag(job.grammar)
        except (RuntimeError, ValueError) as error:
            raise InvalidRequest(f"The grammar does not compile: {str(error)[:300]}") from None
        return xgrammar.GrammarMatcher(compiled, override_stop_tokens=sorted(job.stop_ids))


def _compiler(vocabulary: Vocabulary, size: int) -> Any:
    tokens = [vocabulary.bytes_of(token) for token in range(size)]
    info = xgrammar.TokenizerInfo(tokens, stop_token_ids=sorted(vocabulary.eos_ids))
    return xgrammar.GrammarCompiler(info, cache_limit_bytes=256 << 20)


def _sample(logits: Any, counts: Any, options: Any, random: Any) -> int:
    for token, bias in options.get("logit_bias", {}).items():
        logits[int(token)] += bias
    seen, penalty = counts > 0, options.get("repetition_penalty", 1)
    logits = torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits)
    logits -= counts * options.get("frequency_penalty", 0) + seen * options.get("presence_penalty", 0)
    temperature = options.get("temperature", 1)
    if temperature < 1e-5:
        return int(logits.argmax())
    odds, tokens = (logits / temperature).softmax(0).sort(descending=True)
    odds[(odds.cumsum(0) - odds >= options.get("top_p", 1)) | (odds < odds[0] * options.get("min_p", 0))] = 0
    if options.get("top_k", 0) > 0:
        odds[options["top_k"] :] = 0
    return int(tokens[torch.multinomial(odds, 1, generator=random)])
