"""The states that read a turn: message headers, reasoning and the answer."""

from functools import partial
from typing import Literal

from gateway.events import ContentDelta, Dropped, ReasoningDelta
from gateway.formats.ids import CallIds
from gateway.formats.wire import Ending, Start
from gateway.parsing.calls import CallReader
from gateway.parsing.layout import Layout
from gateway.parsing.literal import LiteralReader
from gateway.parsing.machine import Machine, State
from gateway.vocabulary import CUT, END, MARK

Text = Literal["reasoning", "answer"]


class Parser(Machine):
    """Reads one reply, which ends with `END` or `CUT`.

    Events are never retracted, and their sum does not depend on how the text is cut into tokens.
    """

    def __init__(self, layout: Layout, start: Start, ids: CallIds, *, json_answer: bool = False) -> None:
        super().__init__()
        self.reasoning_tokens = 0
        self._layout, self._wire = layout, layout.wire
        self._json_answer = json_answer
        self._calls = CallReader(self, layout, ids, self._after_calls)
        self._written: set[Text] = set()
        self._header: list[str] = []
        self._region: Text = "answer"
        self._scanner = layout.scanners["answer"]
        self._blank = ""  # whitespace that is framing if a marker follows
        self._fresh = True  # nothing of this region has been sent
        self._strips = False
        self._counted = 0
        if start == "answer":
            self._begin("answer", "")
            self._fresh = self._strips = False
        elif start == "reasoning" and self._wire.next:
            self._begin("reasoning", "")
        else:
            self.state = partial(self._opening, "reasoning" if start == "reasoning" else "answer")
            self.reading = "reasoning" if start == "reasoning" else "markup"

    def _go(self, state: State, text: str) -> str:
        self.state, self.reading = state, "markup"
        return text

    def _opening(self, otherwise: Text, text: str) -> str:
        """Where a message may open. Text that opens none is `otherwise`."""
        layout = self._layout
        match = layout.opening.match(text) or layout.opening.match(text.lstrip())
        if match is None and text.strip():
            if self._wire.next and not MARK.match(text.lstrip()):
                self.recover("missing_header")
            return self._begin(otherwise, text)
        if match is None or not match[0]:
            return self.hold(text)
        found, rest = match
        target = layout.openers[found]
        if target == "header":
            return self._go(self._in_header, found + rest)
        if target == "calls":
            return self._calls.enter(found + rest)
        return self._begin("reasoning" if target == "reasoning" else "answer", rest)

    def _in_header(self, text: str) -> str:
        layout, wire = self._layout, self._wire
        before, found, rest = self.scan(layout.header, text)
        self._header.append(before)
        if found == CUT:
            return self.halt()
        if found not in (layout.header_end, wire.message_start, wire.message_end, END):
            self._header.append(found)
            return rest
        marked, self._header = "".join(self._header), []
        header = wire.vocabulary.spell(marked).strip()
        routes = ((pattern.search(header), target) for pattern, target in layout.routes)
        match, target = next(((match, target) for match, target in routes if match), (None, "drop"))
        name = (match and match.groupdict().get("name")) or ""
        if found == wire.message_start:
            return rest
        if found != layout.header_end:
            return self._end_in_header(marked, name, target, found + rest)
        if target in ("reasoning", "answer"):
            return self._begin("reasoning" if target == "reasoning" else "answer", rest)
        if target == "drop":
            self.events.append(Dropped("a message that is not meant for the user"))
            return self._go(self._between_messages, rest)
        return self._enter_call(name, target, rest)

    def _end_in_header(self, header: str, name: str, target: str, rest: str) -> str:
        if name:
            return self.fail("a call ends inside its header")
        if target == "answer" and not MARK.search(header):
            self.recover("missing_header")
            return self._begin("answer", header.removeprefix(self._wire.role).lstrip() + rest)
        self.events.append(Dropped("an unfinished header"))
        return self._go(self._between_messages, rest)

    def _enter_call(self, written: str, target: str, text: str) -> str:
        tools = self._layout.tools
        if not tools:
            self.events.append(Dropped("a call, though no tool was offered"))
            return self.halt()
        # Other words of the header may follow the name, and a declared name may hold spaces.
        parts = written.split() or [""]
        name = next((name for n in range(len(parts[:8]), 1, -1) if (name := " ".join(parts[:n])) in tools), parts[0])
        if target != "call" and name not in tools:
            return self.fail(f"the built-in tool {name} was called, and the request does not declare it")
        return self._calls.enter_named(name, text, raw=target == "raw_builtin")

    def _between_messages(self, text: str) -> str:
        _, found, rest = self.scan(self._layout.scanners["answer"], text)
        return self._follow(self._layout.ends["answer"].get(found), found, rest)

    def _role(self, text: str) -> str:
        match = self._layout.role.match(text) if self._wire.role else ("-", text)
        if match is None:
            self.events.append(Dropped("a message from another role"))
            return self._go(self._between_messages, text)
        return self._go(partial(self._opening, "answer"), match[1]) if match[0] else self.hold(text)

    def _after_calls(self, text: str) -> str:
        if self._wire.next or (self._wire.spec.text_after_calls == "drop" and self._layout.tools):
            return self._go(self._between_messages, text)
        self._begin("answer", "")
        if self._layout.tools:
            self._strips = True
        elif "answer" in self._written:
            self._fresh = False  # the sentence goes on after a marker that it only mentioned
        return text

    def _follow(self, ending: Ending | None, found: str, rest: str) -> str:
        if ending is Ending.CALLS:
            return self._calls.enter(found + rest)
        if ending is Ending.MESSAGE_START:
            return self._go(self._in_header if self._wire.spec.header else self._role, rest)
        if ending is Ending.HEADER:
            return self._go(partial(self._opening, "answer"), found + rest)
        if ending is Ending.MESSAGE_END:
            return self._go(self._between_messages, rest)
        if ending is Ending.CLOSER:
            return self._go(partial(self._opening, "answer"), rest)
        return self.halt() if found in (END, CUT) else rest

    def _begin(self, region: Text, text: str) -> str:
        layout = self._layout
        self._region, self.reading, self._scanner = region, region, layout.scanners[region]
        self._blank, self._fresh, self._strips = "", True, layout.pads_start[region]
        self._counted = self.fed - bool(text)
        looks_ahead = region == "answer" and (layout.heads or self._json_answer) and region not in self._written
        self.state = self._answer_start if looks_ahead else self._text
        return text

    def _answer_start(self, text: str) -> str:
        start = text.lstrip()
        head = self._layout.heads.match(start) if self._layout.heads else None
        marker = self._scanner.match(start)  # a spelled one may start with a bracket, as JSON does
        if not start or (head and not head[0]) or (marker and not marker[0]):
            return self.hold(text)
        if head:
            return self._calls.enter(start)
        if self._json_answer and start[0] in '{["' and not marker:
            self._written.add("answer")
            self._fresh = self._strips = False
            self.state = partial(self._in_json, LiteralReader(self._layout.calls.json, self.recover))
            return start
        self.state = self._text
        return text

    def _in_json(self, reader: LiteralReader, text: str) -> str:
        """In a string of a JSON answer, markers are data."""
        out, rest = reader.feed(text)
        if out:
            self.events.append(ContentDelta(out))
        if reader.done or rest:
            self.state = self._text
        return rest

    def _text(self, text: str) -> str:
        before, found, rest = self._scanner.scan(text)
        if before:
            self._write(before)
        if not found:
            self.held = rest
            if not (rest or self._fresh or self._blank):
                self.lane = self._scanner.plain, self._send
            return ""
        ending = self._layout.ends[self._region].get(found)
        if ending is None and found not in (END, CUT):
            self._counted += 1
            self.recover("stray_token")
            return rest
        if ending is None and self._blank and not self._fresh:
            self._send(self._blank)
        if ending is Ending.HEADER and not self._layout.opening.match(found + rest):
            return rest
        return self._follow(ending, found, rest)

    def _write(self, text: str) -> None:
        if self._fresh:
            if self._strips:
                text = text.lstrip("\n")
                self._strips = not text
                self._counted += not text
            if text.isspace() or not text:
                self._blank += text
                return
            self._fresh = False
            self._blank = ("\n" if self._region in self._written else "") + self._blank
            self._written.add(self._region)
        if text[-1] == "\n" and self._layout.pads_end[self._region]:
            body = text.rstrip("\n")
            if body:
                self._send(self._blank + body)
            self._blank += text[len(body) :]
        else:
            self._send(self._blank + text)

    def _send(self, text: str) -> None:
        self._blank = ""
        if self._region == "answer":
            self.events.append(ContentDelta(text))
        else:
            self.reasoning_tokens += self.fed - self._counted
            self._counted = self.fed
            self.events.append(ReasoningDelta(text))
