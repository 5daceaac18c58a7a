"""Find literals in text that arrives in pieces."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import groupby

from gateway.vocabulary import MARK

#: Matches text that needs no state's attention. Its groups are what to pass on, and what to hold for the next token.
Plain = Callable[[str], re.Match[str] | None]
Spellings = Callable[[str], Iterable[str]]


class Scanner:
    """Finds the first of some literals, or any control token. The result does not depend on where text is cut."""

    def __init__(self, literals: Iterable[str], spellings: Spellings = lambda literal: [literal]) -> None:
        self._literals = {spelling: literal for literal in literals for spelling in spellings(literal) if spelling}
        # No pattern is compiled for the literals: requests bring their own, and that takes 10 µs a character.
        self._sorted = sorted(self._literals)
        self._longest_first = {
            first: sorted(texts, key=len, reverse=True) for first, texts in groupby(self._sorted, lambda text: text[0])
        }
        firsts = re.escape("".join(self._longest_first))
        self._could_start = re.compile(f"[{firsts}{MARK.pattern[1:]}").search
        #: A pattern for a character that can be passed on as it is, even into a JSON string.
        self.ordinary = rf'[^\x00-\x1f"\\{firsts}{MARK.pattern[1:]}'
        self.plain: Plain = re.compile(f"({self.ordinary}+)()").fullmatch

    def scan(self, text: str) -> tuple[str, str, str]:
        """The text before the first find, the find, and the rest. With no find, the rest must be held back."""
        start = self._could_start(text)
        while start:
            at = start.start()
            if found := self.match(text, at):
                return text[:at], *found
            if MARK.match(text, at):
                return text[:at], text[at], text[at + 1 :]
            start = self._could_start(text, at + 1)
        return text, "", ""

    def match(self, text: str, at: int = 0) -> tuple[str, str] | None:
        """Like `scan`, but for the literals alone, and only at one place."""
        options = self._longest_first.get(text[at : at + 1], ())
        if options and len(text) - at < len(options[0]):
            # Text that could still grow into a longer literal is waited for. That one would sort right after it.
            rest = text[at:]
            after = bisect_right(self._sorted, rest)
            if after < len(self._sorted) and self._sorted[after].startswith(rest):
                return "", rest
        for option in options:
            if text.startswith(option, at):
                return self._literals[option], text[at + len(option) :]
        return None
