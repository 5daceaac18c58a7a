"""Keep control text in a request from becoming control tokens.

A random number goes inside each piece of control text before rendering, where it survives `tojson`
and `trim`. What still reads as a control token afterwards is the template's own.
"""

import re
from typing import Any

from gateway.errors import InvalidRequest
from gateway.nesting import MAX_DEPTH, TOO_DEEP
from gateway.vocabulary import SEAL, Vocabulary


class Shield:
    def __init__(self, vocabulary: Vocabulary) -> None:
        # A template may supply the whitespace around control text, or its last character.
        cores = sorted({text.strip() for text in vocabulary.ids} - {""})
        options = (rf"{re.escape(core[:-1])}(?:{re.escape(core[-1])}|\s*\Z)" for core in cores if len(core) > 3)
        self._pattern = re.compile(
            "|".join([*options, *(re.escape(core) for core in cores if len(core) <= 3)]) or "(?!)"
        )
        self._tag_names = {name for core in cores if core[0] == "<" for name in (core[1:-1], core[2:-1])}
        self._firsts = sorted({core[0] for core in cores})

    def text(self, text: str) -> str:
        # Looking for one character is many times faster than any regular expression.
        for first in self._firsts:
            if first in text:
                return self._seal(text)
        return text

    def data(self, value: Any, depth: int = 0) -> Any:
        """A copy of JSON data with every string shielded."""
        if isinstance(value, str):
            return self.text(value)
        if depth > MAX_DEPTH:
            raise InvalidRequest(f"The request holds JSON that {TOO_DEEP}.")
        if isinstance(value, dict):
            shielded, text = {}, self.text
            for key, item in value.items():
                # Some templates write a key as a tag.
                shown = SEAL + text(key) if key in self._tag_names else text(key)
                shielded[shown] = text(item) if type(item) is str else self.data(item, depth + 1)
            return shielded
        return [self.data(item, depth + 1) for item in value] if isinstance(value, list) else value

    def _seal(self, text: str) -> str:
        pieces, start, position = [], 0, 0
        # Searching again from inside a match also finds control text that overlaps it.
        while match := self._pattern.search(text, position):
            position = match.start() + 1
            pieces.append(text[start:position])
            start = position
        return SEAL.join([*pieces, text[start:]]) if pieces else text
