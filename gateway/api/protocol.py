"""What an API has to provide, and the pieces that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from pydantic import BaseModel

from gateway.errors import GatewayError
from gateway.events import ArgumentsDelta, ContentDelta, Event, ReasoningDelta, TokenOdds
from gateway.pipeline.generation import Generation
from gateway.turn import Json, Turn

encode = msgspec.json.Encoder().encode
_DELTAS = (ReasoningDelta, ContentDelta, ArgumentsDelta)


class Exchange(ABC):
    """One request of one API: its turn, and the writer of its reply."""

    turn: Turn
    stream: bool
    request_id: str | None = None

    @abstractmethod
    def start(self, generation: Generation) -> bytes:
        """The first bytes of a stream."""

    @abstractmethod
    def write(self, choice: int, events: Sequence[Event]) -> bytes: ...

    @abstractmethod
    def keep_alive(self) -> bytes:
        """A real event that means nothing. Comments do not reset every client's idle timer."""

    @abstractmethod
    def end(self) -> bytes: ...

    @abstractmethod
    def fail(self, error: GatewayError) -> bytes: ...

    @abstractmethod
    def whole(self, generation: Generation, choices: Sequence[Sequence[Event]]) -> Json: ...


@dataclass(frozen=True)
class Api:
    name: str
    path: str
    request: type[BaseModel]
    exchange: Callable[[Json], Exchange]
    error_body: Callable[[GatewayError], Json]
    counts_only: bool = False


def openai_error(error: GatewayError) -> Json:
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = kinds.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}


def odds_entry(odds: TokenOdds) -> Json:
    def entry(token: bytes, logprob: float) -> Json:
        return {"token": token.decode(errors="replace"), "logprob": logprob, "bytes": list(token)}

    return entry(odds.token, odds.logprob) | {"top_logprobs": [entry(*other) for other in odds.alternatives]}


def merged(events: Sequence[Event]) -> Sequence[Event]:
    """What arrived in one read leaves as one delta of each kind."""
    return events if len(events) < 2 else list(_merge(events))


def _merge(events: Sequence[Event]) -> Iterator[Event]:
    run: list[ReasoningDelta | ContentDelta | ArgumentsDelta] = []
    for event in (*events, None):
        if run and type(event) is not type(run[0]):
            yield type(run[0])("".join([delta.text for delta in run]))
            run = []
        if isinstance(event, _DELTAS):
            run.append(event)
        elif event is not None:
            yield event
