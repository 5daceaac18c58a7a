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
from gateway.grammar.tree import EMPTY, Grammar, Node, Rules
from gateway.pipeline.constraint import written
from gateway.vocabulary import END, Decoder, Token

_ONE_CHARACTER = 4  # tokens, at most


class Stages:
    def __init__(self, backend: Backend, job: Job, matcher: Matcher | None) -> None:
        self._backend, self._job, self._matcher = backend, job, matcher
        self._state = matcher and matcher.start
        self._tokens: list[Token] = []
        self._strayed = False

    async def steps(self) -> AsyncGenerator[Step, None]:
        job = self._job
        while (room := job.max_tokens - len(self._tokens)) > 0:
            grammar: Node | None = None
            if self._strayed and self._matcher and self._state:
                if forced := self._matcher.forced(self._state):
                    self._state, self._strayed = self._matcher.advance(self._state, forced)[0], False
                    yield self._keep(list(job.vocabulary.encode(job.vocabulary.mark(forced))[:room]))
                    continue
                if (grammar := self._matcher.first_step(self._state)) == EMPTY:
                    yield Step([], "stop")
                    return
            before = len(self._tokens)
            try:
                async with aclosing(self._stage(room, grammar)) as steps:
                    async for step in steps:
                        yield step
                        if step.finish:
                            return
            except ContextOverflow:
                if not self._tokens:
                    raise
                break
            if len(self._tokens) == before and not (self._strayed and grammar is None):
                break  # the room left is too small for one character
        yield Step([], "length")

    async def _stage(self, room: int, grammar: Node | None) -> AsyncGenerator[Step, None]:
        job, backend, vocabulary = self._job, self._backend, self._job.vocabulary
        stage = replace(
            job,
            prompt=vocabulary.extend(job.prompt, self._tokens),
            max_tokens=min(room, _ONE_CHARACTER if grammar else backend.round_size or room),
            grammar=grammar and written(Grammar(grammar, Rules()), backend.notation, vocabulary),
        )
        if "seed" in job.sampling:  # the same seed would draw the same numbers in every stage
            stage.sampling = {**job.sampling, "seed": job.sampling["seed"] + len(self._tokens)}
        decode, pending = Decoder(vocabulary, job.stop_ids).decode, list[Token]()
        async with aclosing(backend.generate(stage)) as steps:
            async for step in steps:
                accepted: list[Token] = []
                for token in step.tokens:
                    pending.append(token)
                    if not (text := decode(token)):
                        continue
                    ended = text[-1] == END
                    good = self._accept(pending, vocabulary.spell(text), ended, partly=grammar is not None)
                    if grammar and not good:
                        raise BackendError(f"The backend ignored a grammar. {backend.grammar_advice}")
                    accepted, pending = accepted + good, []
                    if not good or ended or grammar:
                        self._strayed = not good or bool(
                            self._matcher and self._state and self._matcher.forced(self._state)
                        )
                        yield self._keep(accepted, finished=ended and bool(good))
                        return
                finished = step.finish == "stop" and (not self._state or self._state.complete)
                self._strayed = step.finish == "stop"
                yield self._keep(accepted, finished=finished)

    def _accept(self, tokens: list[Token], text: str, ended: bool, *, partly: bool) -> list[Token]:
        """As much of one token, or of the tokens of one character, as the grammar allows."""
        if not self._matcher or not self._state:
            return tokens
        state, size = self._matcher.advance(self._state, text)
        if size == len(text) and (state.complete or not ended):
            self._state = state
            return tokens
        if partly and size:
            self._state = state
            return [text[:size]]
        return []

    def _keep(self, tokens: list[Token], *, finished: bool = False) -> Step:
        self._tokens += tokens
        return Step(tokens, "stop" if finished else None)
