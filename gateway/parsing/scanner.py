"""Find literals in text that arrives in pieces."""

import re
from collections.abc import Callable, Iterable

from gateway.vocabulary import MARK

Search = Callable[[str], object]
Spellings = Callable[[str], Iterable[str]]


class Scanner:
    """Finds the first of some literals, or any control token. The result does not depend on where text is cut."""

    def __init__(self, literals: Iterable[str], spellings: Spellings = lambda literal: [literal]) -> None:
        self._literals = {spelling: literal for literal in literals for spelling in spellings(literal) if spelling}
        self._prefixes = {text[:size] for text in self._literals for size in range(1, len(text))}
        # Each literal also matches when the text ends inside it. The longest goes first, so that a
        # literal which could still grow into a longer one is waited for.
        options = [
            re.escape(text[0]) + "".join(rf"(?:{re.escape(char)}|\Z)" for char in text[1:])
            for text in sorted(self._literals, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join([*options, MARK.pattern]))
        firsts = re.escape("".join({text[0] for text in self._literals}))
        self._could_start = re.compile(f"[{firsts}{MARK.pattern[1:]}").search
        #: Finds nothing in text that can be passed on as it is, even into a JSON string.
        self.special: Search = re.compile(rf'[\x00-\x1f"\\{firsts}{MARK.pattern[1:]}').search

    def scan(self, text: str) -> tuple[str, str, str]:
        """The text before the first find, the find, and the rest. With no find, the rest must be held back."""
        start = self._could_start(text)
        match = start and self._pattern.search(text, start.start())
        if not match:
            return text, "", ""
        return text[: match.start()], *self._settle(match)

    def match(self, text: str) -> tuple[str, str] | None:
        """Like `scan`, but for the literals alone, and only at the start."""
        match = self._pattern.match(text)
        return self._settle(match) if match and (match[0] in self._literals or self._is_open(match)) else None

    def _settle(self, match: re.Match[str]) -> tuple[str, str]:
        if self._is_open(match):
            return "", match[0]
        return self._literals.get(match[0], match[0]), match.string[match.end() :]

    def _is_open(self, match: re.Match[str]) -> bool:
        return match.end() == len(match.string) and match[0] in self._prefixes
