"""Type the raw value of a key/value argument by its schema, streaming it wherever that is safe."""

import re
from collections.abc import Callable
from json.encoder import encode_basestring

import msgspec

from gateway.parsing.literal import Dialect, read_whole
from gateway.schema import fits

_CONTAINER = re.compile(r"""\s*(\{\s*["'}]|\[\s*(["'\[\]{0-9-]|(?i:true|false|null|none)\b.))""", re.DOTALL)
_NOT_FINITE = re.compile(r"(?i)[-+]?(nan|infinity|undefined)")
_UNDECIDED_LIMIT = 200  # characters; past it, a value is simply buffered
_OTHER_THAN_STRING = {  # what the start of a value of each type looks like
    "null": "n(u(ll?)?)?|N(o(ne?)?)?",
    "boolean": "(?i:t(r(ue?)?)?|f(a(l(se?)?)?)?)",
    "integer": "[-+.0-9eE]*",
    "number": "[-+.0-9eE]*",
    "array": r"(?s:\[.*)",
    "object": r"(?s:\{.*)",
}


class Value:
    """`feed` and `finish` return JSON. Once `container` is set, the text belongs to a literal reader instead."""

    def __init__(self, types: frozenset[str], dialect: Dialect, allows: Callable[[object], bool]) -> None:
        self.container = ""
        self._types = types or frozenset({"string"})
        self._dialect = dialect
        self._allows = allows
        self.streaming = False
        self._parts: list[str] = []
        self._size = 0

    def feed(self, text: str) -> str:
        if self.streaming:
            return encode_basestring(text)[1:-1]
        self._parts.append(text)
        self._size += len(text)
        if self._size - len(text) > _UNDECIDED_LIMIT:
            return ""
        start = "".join(self._parts)
        if "string" in self._types:
            others = "|".join(_OTHER_THAN_STRING[name] for name in sorted(self._types - {"string"}))
            self.streaming = not re.fullmatch(others, start[:_UNDECIDED_LIMIT])
            return encode_basestring(start)[:-1] if self.streaming else ""
        if self._types & {"array", "object"} and _CONTAINER.match(start, 0, _UNDECIDED_LIMIT):
            self.container = start
        return ""

    def finish(self) -> str:
        if self.streaming:
            return '"'
        text = "".join(self._parts)
        written = None if _NOT_FINITE.fullmatch(text.strip()) else read_whole(text, self._dialect)
        try:
            value = msgspec.json.decode(written or "")
        except msgspec.DecodeError, RecursionError:
            return encode_basestring(text)
        if "string" in self._types:
            # Any text is a fine string, so another reading has to be exact and valid: 007 is no 7.
            exact = written == text or text == "None" or text.lower() in ("true", "false")
            if not (exact and fits(value, self._types - {"string"}) and self._allows(value)):
                return encode_basestring(text)
        return written or ""
