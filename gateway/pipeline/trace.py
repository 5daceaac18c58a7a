"""One request in full, for the inspector and for replay. A saved trace is a versioned JSON file."""

import time
from typing import Any, Literal

from msgspec import Struct

from gateway.events import ArgumentsDelta, ContentDelta, Event, Finished, ParseEvent, ReasoningDelta, Recovered, Whole
from gateway.formats.wire import Alphabet, Start
from gateway.turn import Json, Turn
from gateway.vocabulary import END, MARK, Prompt, Token, Vocabulary

_KINDS: dict[type, str] = {ReasoningDelta: "reasoning", ContentDelta: "answer", ArgumentsDelta: "arguments"}


class TracedToken(Struct):
    text: str  # empty until a character is complete
    control: bool
    stop: bool
    kind: str  # reasoning, answer, markup, name, arguments or recovered
    ms: float


class Trace(Struct, kw_only=True):
    version: Literal[1] = 1
    id: str
    api: str
    created: float
    request: Any = None
    model: str = ""
    turn: Turn | None = None

    # What a parser needs, so that a replay needs no checkpoint.
    format: Json = {}
    variables: dict[str, list[str]] = {}
    control_tokens: list[str] = []
    thinks: bool = True
    alphabet: Alphabet = "tokens"
    start: Start = "start"
    builtins: list[str] = []
    hold_calls: bool = False
    checked: bool = False

    prompt: list[tuple[str, bool]] = []  # each stretch, and whether it is a control token
    prompt_tokens: int = 0
    grammar: str | None = None
    loosened: dict[str, list[str]] = {}
    tokens: list[TracedToken] = []  # of the first choice
    finish: Literal["stop", "length"] | None = None  # how the tokens ended; None if they broke off
    message: Json | None = None  # what they were read as
    chunks: list[tuple[float, str]] = []  # what the client got, and when, in ms
    error: str | None = None
    duration_ms: float = 0


class Recorder:
    def __init__(self, trace: Trace, vocabulary: Vocabulary, started: float) -> None:
        self._trace, self._vocabulary, self._started = trace, vocabulary, started
        self._events: list[Event] = []

    def end(self, *, cut: bool) -> None:
        self._trace.finish = "length" if cut else "stop"

    def sent(self, events: list[Event]) -> None:
        self._events += events
        if events and isinstance(events[-1], Finished):
            self._trace.message = message_of(self._events)

    def token(self, token: Token, text: str, was: str, now: str, events: list[ParseEvent]) -> None:
        control = bool(MARK.fullmatch(text[-1:]))
        sent = next((_KINDS[type(event)] for event in events if type(event) in _KINDS), None)
        kind = (
            "markup" if control and not (was == now == "arguments" and sent) else sent or (now if was == now else was)
        )
        if not control and not sent and was != now and "name" not in (was, now):
            kind = "markup"
        if any(type(event) is Recovered for event in events):
            kind = "recovered"
        spelled = self._vocabulary.bytes_of(token).decode() if control and isinstance(token, int) else text
        ms = round((time.monotonic() - self._started) * 1e3, 2)
        if control and len(text) > 1:  # a broken character came just before the control token
            self._trace.tokens.append(TracedToken(text[:-1], False, False, kind, ms))
        self._trace.tokens.append(TracedToken(self._vocabulary.spell(spelled), control, text[-1:] == END, kind, ms))


def message_of(events: list[Event]) -> Json:
    """Without the calls' ids, which are made anew each time."""
    whole = Whole.fold(events)
    calls = [{"name": call.name, "arguments": call.arguments} for call in whole.calls]
    finish = whole.finished and whole.finished.reason
    return {"reasoning": whole.reasoning, "content": whole.content, "calls": calls, "finish": finish}


def stretches(prompt: Prompt, vocabulary: Vocabulary) -> list[tuple[str, bool]]:
    """The prompt's text, with its control tokens set apart."""
    found: list[tuple[str, bool]] = []
    text = ""
    for part in prompt.parts:
        position = 0
        for match in vocabulary.pattern.finditer(part):
            found += [(text + part[position : match.start()], False), (match[0], True)]
            text, position = "", match.end()
        text += part[position:]
    return [stretch for stretch in (*found, (text, False)) if stretch[0]]
