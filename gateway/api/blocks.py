"""A reply as a series of blocks, each of which opens, grows and closes: the shape of Responses and of Messages."""

import base64
import binascii
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from gateway.api.protocol import Exchange, encode, merged
from gateway.errors import BadOutput
from gateway.events import (
    ArgumentsDelta,
    CallEnded,
    CallStarted,
    ContentDelta,
    Event,
    Finished,
    ReasoningDelta,
    TokenOdds,
)
from gateway.pipeline.generation import Generation
from gateway.turn import Json, Message

_SEALED = "gateway1:"
Kind = Literal["reasoning", "text", "call"]
_KINDS: dict[type, Kind] = {ReasoningDelta: "reasoning", ContentDelta: "text", ArgumentsDelta: "call"}


@dataclass
class Block:
    kind: Kind
    index: int
    call: CallStarted = field(default_factory=lambda: CallStarted("", ""))
    parts: list[str] = field(default_factory=list)
    odds: list[TokenOdds] = field(default_factory=list)
    #: The bytes of this block's delta events, before what differs between them.
    delta_head: bytes = b""

    @property
    def text(self) -> str:
        return "".join(self.parts)


class BlockExchange(Exchange):
    generation: Generation
    finished: Finished
    _block: Block | None = None

    def __init__(self) -> None:
        #: The closed blocks, in the API's shape. A call that was cut off never closes.
        self.output: list[Json] = []

    @abstractmethod
    def opened(self, block: Block) -> bytes: ...

    @abstractmethod
    def grew(self, block: Block, text: str) -> bytes: ...

    @abstractmethod
    def closed(self, block: Block) -> bytes:
        """Also appends the block to `output`."""

    @abstractmethod
    def snapshot(self) -> Json:
        """The whole reply, once it has finished."""

    def whole(self, generation: Generation, choices: Sequence[Sequence[Event]]) -> Json:
        self.start(generation)
        self.write(0, choices[0])
        return self.snapshot()

    def write(self, choice: int, events: Sequence[Event]) -> bytes:
        out = b""
        for event in merged(events):
            block = self._block
            if type(event) is ContentDelta or type(event) is ReasoningDelta or type(event) is ArgumentsDelta:
                kind = _KINDS[type(event)]
                if block is None or block.kind != kind:
                    out += self._close()
                    block = self._block = Block(kind, len(self.output))
                    out += self.opened(block)
                block.parts.append(event.text)
                out += self.grew(block, event.text)
            elif type(event) is CallStarted:
                out += self._close()
                self._block = Block("call", len(self.output), event)
                out += self.opened(self._block)
            elif type(event) is CallEnded:
                out += self._close()
            elif type(event) is TokenOdds and block:
                block.odds.append(event)
            elif type(event) is Finished:
                self.finished = event
                out += self._close() if block and block.kind != "call" else b""
        return out

    def _close(self) -> bytes:
        block, self._block = self._block, None
        return self.closed(block) if block else b""


def arguments_of(block: Block) -> Json:
    """For an API that has no way to pass on arguments that are not an object."""
    try:
        return msgspec.json.decode(block.text, type=Json)
    except msgspec.DecodeError, RecursionError:
        raise BadOutput("The arguments of the model's call are not a JSON object.") from None


def named_event(kind: str, fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind, **fields}))


def seal(reasoning: str) -> str:
    """Reasoning in the opaque field that some clients send back in place of its text. It is not encrypted."""
    return _SEALED + base64.b64encode(reasoning.encode()).decode()


def unseal(blob: object) -> str:
    """Empty for another provider's blob."""
    if not isinstance(blob, str) or not blob.startswith(_SEALED):
        return ""
    try:
        return base64.b64decode(blob.removeprefix(_SEALED).encode()).decode(errors="replace")
    except binascii.Error:
        return ""


def whole_turns(pieces: list[Message]) -> list[Message]:
    """One assistant turn arrives as several blocks, which become one message."""
    messages: list[Message] = []
    for role, group in itertools.groupby(pieces, lambda piece: piece.role):
        run = list(group)
        if role == "assistant" and len(run) > 1:
            content = "\n".join([piece.content for piece in run if piece.content])
            reasoning = "\n".join([piece.reasoning for piece in run if piece.reasoning])
            run = [Message(role, content, reasoning, [call for piece in run for call in piece.calls])]
        messages += run
    return messages
