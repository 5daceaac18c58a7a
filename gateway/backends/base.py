"""What the pipeline asks of any backend."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Mapping
from typing import Any, ClassVar, Literal

from msgspec import Struct

from gateway.turn import Origin
from gateway.vocabulary import Prompt, Token, Vocabulary

Notation = Literal["tag", "gbnf", "regex"]
#: A token's log probability, and the likeliest tokens with theirs.
Odds = tuple[float, list[tuple[int, float]]]


class Info(Struct, frozen=True):
    names: tuple[str, ...]  # the base model first, then its adapters
    source: str | None = None  # the folder or hub name that the backend loaded
    context: int | None = None
    max_prompt: int | None = None
    version: str | None = None


class Job(Struct, kw_only=True):
    model: str
    prompt: Prompt
    vocabulary: Vocabulary
    max_tokens: int
    stop_ids: Collection[int]
    origin: Origin
    grammar: str | None = None  # in the backend's notation
    sampling: Mapping[str, Any] = {}
    logprobs: int | None = None


class Step(Struct, gc=False):
    """What one read from the backend brought."""

    tokens: list[Token]
    finish: Literal["stop", "length"] | None = None
    odds: list[Odds | None] | None = None
    cached: int = 0


class Backend(ABC):
    kind: ClassVar[str]
    notation: ClassVar[Notation] = "tag"
    #: The options that it honours, each with its own name for it.
    options: ClassVar[Mapping[str, str]]
    has_logprobs: ClassVar[bool] = True
    #: The most tokens that one request may generate before the backend starts to lose state.
    round_size: ClassVar[int | None] = None
    #: How to start it so that it obeys grammars.
    grammar_advice: ClassVar[str] = ""

    @abstractmethod
    async def describe(self) -> Info:
        """Raises if the backend cannot serve."""

    @abstractmethod
    def generate(self, job: Job) -> AsyncGenerator[Step]:
        """The last step has a finish reason, or this raises. Closing the generator stops the generation."""

    async def version(self) -> str | None:
        return None

    async def tokenize(self, text: str, model: str) -> list[int] | None:
        """None if the backend does not tell."""
        return None

    async def metrics(self) -> bytes:
        return b""

    def sampling(self, job: Job) -> dict[str, Any]:
        return {self.options[name]: value for name, value in job.sampling.items() if name in self.options}


def same_names(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}
