"""What comes back from a model, in no API's words. Events are never retracted."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Reason = Literal["stop", "length", "tool_calls"]
Recovery = Literal["missing_closer", "stray_text", "stray_token", "missing_header", "loose_json", "repeated_key"]


class ReasoningDelta(Struct, frozen=True, gc=False):
    text: str


class ContentDelta(Struct, frozen=True, gc=False):
    text: str


class CallStarted(Struct, frozen=True):
    id: str
    name: str


class ArgumentsDelta(Struct, frozen=True, gc=False):
    text: str


class CallEnded(Struct, frozen=True):
    """The call is complete. One that was cut off never gets this."""


class Recovered(Struct, frozen=True):
    """The output was not quite in its format, but its meaning was plain."""

    kind: Recovery


class Dropped(Struct, frozen=True):
    """Part of the output has no place in a reply. That is an error if nothing else is delivered."""

    what: str


class Unreadable(Struct, frozen=True):
    reason: str


class TokenOdds(Struct, frozen=True):
    """The log probability of one token of the answer."""

    token: bytes
    logprob: float
    alternatives: tuple[tuple[bytes, float], ...] = ()


class Usage(Struct, frozen=True):
    prompt: int = 0
    completion: int = 0
    reasoning: int = 0
    cached: int = 0


class Finished(Struct, frozen=True):
    reason: Reason
    usage: Usage
    stop_string: str | None = None
    token_ids: tuple[int, ...] = ()


ParseEvent = ReasoningDelta | ContentDelta | CallStarted | ArgumentsDelta | CallEnded | Recovered | Dropped | Unreadable
Event = ReasoningDelta | ContentDelta | CallStarted | ArgumentsDelta | CallEnded | TokenOdds | Finished


class WholeCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Whole(Struct, frozen=True):
    """A reply that is not streamed: the stream, folded. A call that was cut off is left out."""

    reasoning: str
    content: str
    calls: list[WholeCall]
    odds: list[TokenOdds]
    finished: Finished | None

    @classmethod
    def fold(cls, events: Iterable[Event | ParseEvent]) -> Whole:
        reasoning: list[str] = []
        content: list[str] = []
        arguments: list[str] = []
        calls, odds, started, finished = [], [], CallStarted("", ""), None
        for event in events:
            match event:
                case ReasoningDelta():
                    reasoning.append(event.text)
                case ContentDelta():
                    content.append(event.text)
                case ArgumentsDelta():
                    arguments.append(event.text)
                case CallStarted():
                    started, arguments = event, []
                case CallEnded():
                    calls.append(WholeCall(started.id, started.name, "".join(arguments)))
                case TokenOdds():
                    odds.append(event)
                case Finished():
                    finished = event
        return cls("".join(reasoning), "".join(content), calls, odds, finished)
