"""The loop that drives a parser's states."""

from collections.abc import Callable

from gateway.events import ParseEvent, Recovered, Recovery, Unreadable
from gateway.parsing.scanner import Plain, Scanner

#: Takes text, and returns what it leaves for the next state.
State = Callable[[str], str]


class Machine:
    def __init__(self) -> None:
        self.events: list[ParseEvent] = []
        self.state: State = self._ignore
        #: What the text just read was: reasoning, answer, markup, name or arguments.
        self.reading = "markup"
        self.held = ""
        self.fed = 0
        #: Left by a state that would hand the next token straight to `send`, if it is plain.
        self.lane: tuple[Plain, Callable[[str], None]] | None = None

    def feed(self, text: str) -> None:
        """Read one token's marked text, and append the events that it settles to `events`."""
        self.fed += 1
        if self.held:
            text, self.held = self.held + text, ""
        if self.lane:
            plain, send = self.lane
            if match := plain(text):
                text, self.held = match.groups()
                send(text)
                return
            self.lane = None
        while text:
            text = self.state(text)

    def scan(self, scanner: Scanner, text: str) -> tuple[str, str, str]:
        """`Scanner.scan`, keeping what must be held back for the next token."""
        before, found, rest = scanner.scan(text)
        if found:
            return before, found, rest
        self.held = rest
        return before, "", ""

    def unscan(self, text: str, size: int) -> str:
        """Take a scan back after `size` characters, so that another state can read the rest as it was written."""
        self.held = ""
        return text[size:]

    def hold(self, text: str) -> str:
        self.held = text
        return ""

    def recover(self, kind: Recovery) -> None:
        self.events.append(Recovered(kind))

    def fail(self, reason: str) -> str:
        self.events.append(Unreadable(reason))
        return self.halt()

    def halt(self) -> str:
        self.state = self._ignore
        return ""

    def _ignore(self, text: str) -> str:
        return ""
