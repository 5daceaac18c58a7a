"""Ask a backend what its documentation cannot tell: how it was started, and with which versions."""

from contextlib import aclosing

from gateway.backends.base import Backend, Job
from gateway.errors import BackendError, BackendTimeout, InvalidRequest, SetupError
from gateway.grammar.tree import Grammar, Lit, Node, Rules, Token
from gateway.pipeline.constraint import written
from gateway.pipeline.model import Model
from gateway.turn import Origin
from gateway.vocabulary import Token as Sampled

_SAMPLE = 'Hello, world! It is 12345.\n\tdef f(x): return {"서울": "明天"}'
_FORCED = "zq7xk"


class Probes:
    def __init__(self, backend: Backend, model: Model, name: str) -> None:
        self._backend, self._model, self._name = backend, model, name

    async def check_tokenizer(self) -> bool:
        """False if the backend does not tell how it tokenizes. Raises if it does so differently."""
        vocabulary = self._model.vocabulary
        text = _SAMPLE + "".join(f"{marker}a" for marker in list(vocabulary.ids)[:12])
        ours = self._model.encoder.encode(text, None).ids
        theirs = await self._backend.tokenize(text, self._name)
        if theirs is not None and ours not in (theirs, theirs[1:]):  # a server may add its BOS
            raise SetupError(
                f"The backend tokenizes text unlike {self._model.source}, so prompts would be garbled. "
                "Give --model the checkpoint that the backend serves, and its revision."
            )
        return theirs is not None

    async def obeys_grammars(self) -> bool:
        tokens = await self._force(Lit(_FORCED))
        return b"".join(map(self._model.vocabulary.bytes_of, tokens)) == _FORCED.encode()

    async def has_token_nodes(self) -> bool:
        if self._backend.notation != "tag":
            return False
        # Two requests, because a faulty cache gives the second grammar the first one's mask.
        for token in (self._model.vocabulary.encode(text)[-1] for text in ("q", "z")):
            if await self._force(Token(token)) != [token]:
                return False
        return True

    async def _force(self, node: Node) -> list[Sampled]:
        """Nothing if the backend refuses the grammar. Raises if it fails without one too."""
        grammar = written(Grammar(node, Rules()), self._backend.notation, self._model.vocabulary)
        for _ in range(2):  # one failure may be chance
            try:
                return await self._generate(grammar)
            except BackendTimeout:
                raise
            except InvalidRequest, BackendError:
                await self._generate(None)
        return []

    async def _generate(self, grammar: str | None) -> list[Sampled]:
        model = self._model
        job = Job(
            model=self._name,
            prompt=model.encoder.encode("Hello.", None),
            vocabulary=model.vocabulary,
            max_tokens=len(_FORCED) + 1,
            stop_ids=model.stop_ids,
            origin=Origin("probe"),
            grammar=grammar,
        )
        async with aclosing(self._backend.generate(job)) as steps:
            return [token async for step in steps for token in step.tokens if token not in model.stop_ids]
