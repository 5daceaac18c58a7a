"""Generate in stages, on a backend that cannot follow a whole grammar, or a long reply.

The model runs free while the gateway follows the grammar. At the first token that the grammar
forbids, the request is cancelled and the token dropped. The gateway then writes what the grammar
forces, or asks for one constrained token, and lets the model run free again. A model that keeps to
its format costs one request, and writes its markers as real tokens, which such a backend's
grammar would forbid.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from gateway.backends.base import Backend, Job, Step
from gateway.errors import BackendError, ContextOverflow
from gateway.grammar.matcher import Matcher
from gateway.grammar.tree import EMPTY, Grammar, Node, Rules, Text
from gateway.pipeline.constraint import written
from gateway.vocabulary import END, Decoder, Token

_ONE_CHARACTER = 4  # tokens, at most


class Stages:
    def __init__(self, backend: Backend, job: Job, matcher: Matcher | None) -> None:
        self._backend, self._job = backend, job
        self._matcher = matcher or Matcher(Grammar(Text(()), Rules()))
        self._state = self._matcher.start
        self._tokens: list[Token] = []
        self._strayed = False

    async def steps(self) -> AsyncGenerator[Step]:
        try:
            while len(self._tokens) < self._job.max_tokens:
                before = len(self._tokens), self._strayed
                async with aclosing(self._correct() if self._strayed else self._run_free()) as steps:
                    async for step in steps:
                        yield step
                        if step.finish:
                            return
                if before == (len(self._tokens), self._strayed):
                    break  # the room left is too small for one character
        except ContextOverflow:
            if not self._tokens:
                raise
        yield Step([], "length")

    async def _run_free(self) -> AsyncGenerator[Step]:
        job, spell, advance = self._job, self._job.vocabulary.spell, self._matcher.advance
        decoder, pending, text = Decoder(job.vocabulary, job.stop_ids), list[Token](), ""
        async with aclosing(self._generate(self._backend.round_size or job.max_tokens, None)) as steps:
            async for step in steps:
                accepted: list[Token] = []
                for token in step.tokens:
                    pending.append(token)
                    text += decoder.decode(token)
                    if decoder.inside_character:
                        continue
                    spelled, ended = text if text.isascii() else spell(text), text[-1:] == END
                    state, size = advance(self._state, spelled)
                    self._strayed = size < len(spelled) or (ended and not state.complete)
                    if not self._strayed:
                        self._state, accepted, pending, text = state, accepted + pending, [], ""
                    if self._strayed or ended:
                        yield self._keep(accepted, finished=not self._strayed)
                        return
                self._strayed = step.finish == "stop" and not self._state.complete
                yield self._keep(accepted, finished=step.finish == "stop" and not self._strayed)

    async def _correct(self) -> AsyncGenerator[Step]:
        matcher, vocabulary = self._matcher, self._job.vocabulary
        text = matcher.forced(self._state)
        if not text:
            grammar = matcher.first_step(self._state)
            text = END if grammar == EMPTY else await self._one_token(grammar)
            if text == END and self._state.complete:
                yield Step([], "stop")
                return
        # Only the start of a constrained token is sure to fit. The prompt is text, so it can be cut anywhere.
        self._state, size = matcher.advance(self._state, text := vocabulary.spell(text))
        if text and not size:
            raise BackendError(f"The backend ignored a grammar. {self._backend.grammar_advice}")
        forced = matcher.forced(self._state)
        self._state, self._strayed = matcher.advance(self._state, forced)[0], not text
        tokens = vocabulary.encode(vocabulary.mark(text[:size] + forced))
        yield self._keep(list(tokens[: self._job.max_tokens - len(self._tokens)]))

    async def _one_token(self, grammar: Node) -> str:
        job = self._job
        decode = Decoder(job.vocabulary, job.stop_ids).decode
        notation = written(Grammar(grammar, Rules()), self._backend.notation, job.vocabulary)
        async with aclosing(self._generate(_ONE_CHARACTER, notation)) as steps:
            async for step in steps:
                if text := next(filter(None, map(decode, step.tokens)), END if step.finish == "stop" else ""):
                    if text == END and not self._state.complete:
                        raise BackendError(f"The backend stopped inside a grammar. {self._backend.grammar_advice}")
                    return text
        return ""

    def _generate(self, limit: int, grammar: str | None) -> AsyncGenerator[Step]:
        job, done = self._job, len(self._tokens)
        prompt = job.vocabulary.extend(job.prompt, self._tokens)
        stage = replace(job, prompt=prompt, max_tokens=min(limit, job.max_tokens - done), grammar=grammar)
        if "seed" in job.sampling:  # the same seed would draw the same numbers in every stage
            stage.sampling = {**job.sampling, "seed": job.sampling["seed"] + done}
        return self._backend.generate(stage)

    def _keep(self, tokens: list[Token], *, finished: bool = False) -> Step:
        self._tokens += tokens
        return Step(tokens, "stop" if finished else None)
