"""One choice's tokens to the events that its client gets. No I/O."""

from collections.abc import Collection, Iterable

from gateway.backends.base import Odds, Step
from gateway.errors import BadOutput
from gateway.events import (
    ArgumentsDelta,
    CallEnded,
    CallStarted,
    ContentDelta,
    Dropped,
    Event,
    Finished,
    Reason,
    ReasoningDelta,
    Recovered,
    TokenOdds,
    Unreadable,
    Usage,
)
from gateway.formats.ids import CallIds
from gateway.parsing.parser import Parser
from gateway.parsing.scanner import Scanner
from gateway.pipeline.delivery import Delivery, fault
from gateway.pipeline.planner import Plan
from gateway.pipeline.report import Report
from gateway.pipeline.trace import Recorder
from gateway.turn import Turn
from gateway.vocabulary import CUT, END, Decoder, Token

_MALFORMED = {"missing_closer": "a closing marker is missing", "stray_text": "text stands between its parts"}


class Reading:
    def __init__(
        self, turn: Turn, plan: Plan, stop_ids: Collection[int], report: Report, recorder: Recorder | None = None
    ) -> None:
        wire = plan.layout.wire
        self.count = 0
        #: Kept only for a request that needs them: they are most of the memory of a long stream.
        self.tokens: list[Token] = []
        #: Nothing more is wanted from this backend request: the reply is over, or its reasoning has to end.
        self.halted = False
        self.over = False
        self._turn, self._plan, self._report, self._recorder = turn, plan, report, recorder
        self._vocabulary = wire.vocabulary
        self._decode = Decoder(wire.vocabulary, stop_ids).decode
        ids = CallIds(wire.spec.ids, past_ids(turn))
        self._parser = Parser(plan.layout, plan.start, ids, json_answer=plan.answer_schema is not None)
        self._delivery = Delivery(turn, plan, report.calls)
        self._stops = Scanner(turn.stop) if any(turn.stop) else None
        self._held = ""  # answer text that may be the start of a stop string
        self._stop_string: str | None = None
        self._content = bytearray()
        self._dropped = ""
        self._budget = turn.reasoning_budget
        self._odds: list[TokenOdds] = []
        self._watching = bool(recorder) or turn.return_ids or turn.logprobs is not None or self._budget is not None
        self._cached = 0
        self.halted = self._budget == 0 and plan.start == "reasoning"

    def take(self, step: Step) -> list[Event]:
        out: list[Event] = []
        parser, finish = self._parser, step.finish
        for number, token in enumerate(step.tokens):
            self.count += 1
            text, was = self._decode(token), parser.reading
            parser.feed(text)
            if self._watching:
                self._watch(token, text, was, step.odds[number] if step.odds else None)
            if parser.events:
                self._route(out)
            if text[-1:] == END:  # a backend may not know this stop token
                finish = "stop"
                break
            if self.halted:
                finish = "stop" if self._stop_string else None
                break
        self._cached = self._cached or step.cached
        if finish:
            self._finish(out, cut=finish == "length")
        if self._recorder:
            self._recorder.sent(out)
        return out

    def close_reasoning(self) -> list[Token]:
        """The tokens that end reasoning which is over its budget."""
        wire = self._plan.layout.wire
        self.halted = False
        return list(self._vocabulary.encode(wire.reasoning[0].closer + wire.next))

    def _watch(self, token: Token, text: str, was: str, odds: Odds | None) -> None:
        parser, is_marker = self._parser, token in self._vocabulary.marks
        self.tokens.append(token)
        if self._recorder:
            self._recorder.token(token, text, was, parser.reading, parser.events)
        if self._budget is not None and parser.reading == "reasoning":
            self._budget -= was == "reasoning" or bool(parser.events)
            self.halted = self._budget <= 0
        if is_marker or any(type(event) in (ReasoningDelta, ArgumentsDelta) for event in parser.events):
            self._odds = self._odds if any(type(event) is ContentDelta for event in parser.events) else []
        elif odds:
            spell = self._vocabulary.bytes_of
            likeliest = sorted(odds[1], key=lambda pair: -pair[1])[: self._turn.logprobs]
            self._odds.append(TokenOdds(spell(token), odds[0], tuple((spell(other), p) for other, p in likeliest)))

    def _route(self, out: list[Event]) -> None:
        events = self._parser.events
        for event in events:
            if type(event) is ArgumentsDelta:
                self._delivery.write(event, out)
            elif type(event) is ReasoningDelta:
                if self._turn.include_reasoning:
                    out.append(event)
            elif type(event) is ContentDelta:
                self._answer(event, out)
                if self._stop_string:
                    break
            elif type(event) is CallStarted:
                self._release(out)
                self._delivery.start(event, out)
            elif type(event) is CallEnded:
                self._delivery.end(event, out)
            elif type(event) is Recovered:
                self._report.recoveries.append(event.kind)
                if self._plan.hold_calls and event.kind in _MALFORMED:
                    raise BadOutput(f"The model wrote a malformed call: {_MALFORMED[event.kind]}.")
            elif type(event) is Dropped:
                self._dropped = event.what
            elif type(event) is Unreadable:
                self._report.calls.append("invalid")
                raise BadOutput(f"The model's output cannot be read: {event.reason}.")
        events.clear()

    def _answer(self, event: ContentDelta, out: list[Event]) -> None:
        if self._stops:
            text, found, self._held = self._stops.scan(self._held + event.text)
            if found:
                self._stop_string, self._held, self.halted = found, "", True
            if not text:
                return
            event = ContentDelta(text)
        self._content += event.text.encode()
        out.append(event)
        if self._odds:
            out += _covering(self._odds, event.text.encode())
            self._odds = []

    def _release(self, out: list[Event]) -> None:
        """No more text follows what is held, so it is a stop string now or never."""
        if self._stops and self._held:
            text, found, _ = self._stops.scan(self._held + END)
            self._held, self._stop_string = "", None if found == END else found
            self._content += text.encode()
            out += [ContentDelta(text)] if text else []

    def _finish(self, out: list[Event], *, cut: bool) -> None:
        delivery = self._delivery
        if self._recorder:
            self._recorder.end(cut=cut)
        if not self._stop_string:
            self._parser.feed(CUT if cut else END)
            self._route(out)
            self._release(out)
        cut = cut and not self._stop_string
        if cut:
            delivery.cut()
        elif not delivery.delivered and not self._stop_string:
            self._check_answer(self._content.decode())
        self.halted = self.over = True
        usage = Usage(self._plan.prompt.size, self.count, self._parser.reasoning_tokens, self._cached)
        ids = tuple(token for token in self.tokens if isinstance(token, int))
        reason: Reason = "length" if cut else "tool_calls" if delivery.delivered else "stop"
        out.append(Finished(reason, usage, self._stop_string, ids))

    def _check_answer(self, content: str) -> None:
        """For a reply that ended normally, with no call."""
        turn, plan = self._turn, self._plan
        if turn.tool_choice == "required":
            raise BadOutput("The model ended its turn without the call that tool_choice demands.")
        if not content and (self._dropped or self._delivery.dropped):
            raise BadOutput(f"The model wrote only {self._dropped or 'a call that this request does not allow'}.")
        if turn.shape and plan.answer_schema:
            problem = fault(content, plan.answer_schema if plan.checked or turn.shape.strict else None)
            if problem:
                raise BadOutput(f"The model's answer does not fit the response format: {problem}.")


def _covering(odds: list[TokenOdds], text: bytes) -> list[TokenOdds]:
    """The last tokens, as many as hold `text`. Those before them turned out to be a header or padding."""
    joined = b""
    for start in reversed(range(len(odds))):
        joined = odds[start].token + joined
        if text in joined:
            return odds[start:]
    return odds


def past_ids(turn: Turn) -> Iterable[str]:
    return (call.id for message in turn.messages for call in message.calls)
