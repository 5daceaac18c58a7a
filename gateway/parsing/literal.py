"""Read one JSON value as it arrives, in any dialect that models write, and give strict JSON.

Strict JSON comes out byte for byte, except that a repeated key is dropped with its value. JSON5,
Python literals and bare keys are rewritten on the way. Only a comma, a key, a bare word and an
escape are ever held back.
"""

import json
import re
from collections.abc import Callable
from enum import Enum, auto
from json.encoder import encode_basestring

from gateway.events import Recovery
from gateway.parsing.scanner import Plain, Scanner, Spellings
from gateway.vocabulary import CUT, END, MARK

_SPACE = re.compile(r"\s+")
_WORD = re.compile(r"""[^\s,:\[\]{}()"'</=\ud800-\udfff]*""")
_BARE_KEY = re.compile(r"""[^,:\[\]{}"<=\n\ud800-\udfff]*""")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LOOSE_NUMBER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,64}|[0-9]{0,300}\.?[0-9]{0,300}([eE][-+]?[0-9]{1,2})?)")
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null", "undefined": "null"}
_WORDS |= dict.fromkeys(("nan", "infinity", "-infinity", "+infinity"), "null")  # JSON has no such numbers
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
_OPEN_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{0,3}|x[0-9a-fA-F]?|U[0-9a-fA-F]{0,7})?")
_KEPT_ESCAPES = '"\\/bfnrt'
_OTHER_ESCAPES = {"'": "'", "\n": "", "0": "\0", "v": "\v"}
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_COMMENT_ENDS = {"//": Scanner(["\n"]), "/*": Scanner(["*/"])}


class _Expect(Enum):
    VALUE = auto()
    KEY = auto()
    COLON = auto()
    MORE = auto()  # a comma or a closer


class Dialect:
    """How a format writes values. Every dialect also reads the others' quotes and words."""

    def __init__(self, name: str, quote: str, spell: Callable[[str], str], spellings: Spellings) -> None:
        self.spell = spell
        self.keywords = name == "python"  # the outermost object is (key=value, ...)
        self.respaced = name != "json"
        escaped = ['"', "'", *(['"""', "'''"] if self.keywords else [])]
        self.inside = {mark: Scanner([mark, "\\"]) for mark in escaped}
        if quote:
            self.inside[quote] = Scanner([quote], spellings)
        self.quotes = Scanner(self.inside, spellings)
        self.plain = {mark: scanner.plain for mark, scanner in self.inside.items()}
        for mark in escaped:
            run = f"{self.inside[mark].ordinary}*"
            self.plain[mark] = re.compile(rf"({run}(?:\\[{re.escape(_KEPT_ESCAPES)}]{run})*)(\\?)").fullmatch


class LiteralReader:
    def __init__(self, dialect: Dialect, recover: Callable[[Recovery], None]) -> None:
        self.done = False
        #: The text fits no dialect. Everything from the first fault on is returned unread.
        self.broken = False
        self._dialect = dialect
        self._recover = recover
        self._step = self._between
        self._expect = _Expect.VALUE
        self._open: list[tuple[str, set[str] | None]] = []  # each closer, and an object's keys so far
        self._carry = ""
        self._out: list[str] = []
        self._pending: list[str] = []  # a comma and what follows it, until a member is sure to come
        self._token: list[str] = []  # a key or a bare word
        self._quote = ""
        self._muted_at = 0  # the depth of the object whose repeated key is being skipped

    @property
    def in_string(self) -> bool:
        return bool(self._quote)

    @property
    def plain(self) -> Plain | None:
        """Inside a string value: a match for text that `feed` would return unchanged."""
        plain = self._quote and self._expect is _Expect.VALUE and not (self._carry or self._muted_at)
        return self._dialect.plain[self._quote] if plain else None

    def feed(self, text: str) -> tuple[str, str]:
        """The JSON that `text` settles, and what is left of `text` once the value is over or cannot go on."""
        if self._carry:
            text, self._carry = self._carry + text, ""
        while text and not (self.done or self.broken) and text[0] != CUT:
            text = self._step(text)
        out = "".join(self._out)
        self._out.clear()
        return out, text

    def _write(self, text: str) -> None:
        if not self._muted_at:
            self._out.append(text)

    def _flush(self) -> None:
        self._write("".join(self._pending))
        self._pending.clear()

    def _between(self, text: str) -> str:
        char, expect = text[0], self._expect
        if space := _SPACE.match(text):
            if self._open and not self._dialect.respaced:
                blank = "".join(c if c in "\t\n\r" else " " for c in space[0])
                self._pending.append(blank) if self._pending else self._write(blank)
            return text[space.end() :]
        if char == "/" and text[:2] in ("/", *_COMMENT_ENDS):
            return self._start_comment(text)
        if char == "," and expect is _Expect.MORE:
            self._pending.append(", " if self._dialect.respaced else ",")
            self._expect = _Expect.VALUE if self._open[-1][1] is None else _Expect.KEY
        elif char in ":=" and expect is _Expect.COLON:
            self._write(": " if self._dialect.respaced else ":")
            self._expect = _Expect.VALUE
        elif self._open and char == self._open[-1][0] and self._can_close():
            self._close()
        elif char in _CLOSERS and expect is _Expect.VALUE:
            is_object = char == "{" or (char == "(" and not self._open and self._dialect.keywords)
            self._flush()
            self._write("{" if is_object else "[")
            self._open.append((_CLOSERS[char], set() if is_object else None))
            self._expect = _Expect.KEY if is_object else _Expect.VALUE
        else:
            return self._start_scalar(text)
        return text[1:]

    def _start_scalar(self, text: str) -> str:
        wanted = self._expect in (_Expect.VALUE, _Expect.KEY)
        if wanted and (quoted := self._dialect.quotes.match(text)):
            self._quote, rest = quoted
            if not self._quote:
                self._carry = rest
                return ""
            if self._quote != '"' and not self._dialect.respaced:
                self._recover("loose_json")
            if self._expect is _Expect.VALUE:
                self._flush()
                self._write('"')
            self._step = self._in_string
            return rest
        if (text[0] == "<" or MARK.match(text)) and self._open and self._can_close():
            self._recover("missing_closer")
            self._close()
        elif wanted and _WORD.match(text).end():  # type: ignore[union-attr]
            self._step = self._in_word
        else:
            return self._break(text)
        return text

    def _in_string(self, text: str) -> str:
        before, found, rest = self._dialect.inside[self._quote].scan(text)
        write = self._token.append if self._expect is _Expect.KEY else self._write
        if before:
            write(encode_basestring(before)[1:-1])
        if not found:
            self._carry = rest
            return ""
        if found == self._quote:
            self._quote, self._step = "", self._between
            if self._expect is _Expect.KEY:
                self._end_key(f'"{"".join(self._token)}"')
            else:
                self._write('"')
                self._end_value()
        elif found == "\\":
            return self._escape(found + rest, write)
        elif found in (END, CUT):
            self.broken = found == END
            return found + rest
        else:
            # A grammar sees this token as its spelling, which may well hold the closing quote.
            return self._dialect.spell(found) + rest
        return rest

    def _escape(self, text: str, write: Callable[[str], None]) -> str:
        if _OPEN_ESCAPE.fullmatch(text):
            self._carry = text
            return ""
        escape = _ESCAPE.match(text)
        assert escape
        body = escape[1]
        if MARK.match(body):
            return text[1:] if body in (END, CUT) else "\\" + self._dialect.spell(body) + text[2:]
        if body in _KEPT_ESCAPES or len(body) == 5:
            write(escape[0])
        else:
            # Python keeps the backslash of an escape that it does not know, as in a regular expression.
            char = chr(int(body[1:], 16)) if len(body) > 1 else _OTHER_ESCAPES.get(body, escape[0])
            write(encode_basestring(MARK.sub("\ufffd", char))[1:-1])
        return text[escape.end() :]

    def _in_word(self, text: str) -> str:
        size = (_BARE_KEY if self._expect is _Expect.KEY else _WORD).match(text).end()  # type: ignore[union-attr]
        self._token.append(text[:size])
        if size == len(text) or text[size] == CUT:
            return text[size:]
        word, self._step = "".join(self._token), self._between
        self._token.clear()
        value = encode_basestring(word.rstrip()) if self._expect is _Expect.KEY else scalar(word)
        if value is None:
            return self._break(word + text[size:])
        if value != word and not self._dialect.respaced:
            self._recover("loose_json")
        if self._expect is _Expect.KEY:
            self._end_key(value)
        else:
            self._flush()
            self._write(value)
            self._end_value()
        return text[size:]

    def _start_comment(self, text: str) -> str:
        if text == "/":
            self._carry = text
            return ""
        scanner = _COMMENT_ENDS[text[:2]]

        def in_comment(text: str) -> str:
            _, found, rest = scanner.scan(text)
            if not found:
                self._carry = rest
                return ""
            self._step = self._between
            return found + rest if MARK.match(found) else rest

        self._recover("loose_json")
        self._step = in_comment
        return text[2:]

    def _end_key(self, written: str) -> None:
        self._token.clear()
        keys, key = self._open[-1][1], json.loads(written)
        assert keys is not None
        if key in keys and not self._muted_at:
            self._recover("repeated_key")
            self._muted_at = len(self._open)
        keys.add(key)
        self._flush()
        self._write(written)
        self._expect = _Expect.COLON

    def _end_value(self) -> None:
        if self._muted_at == len(self._open):
            self._muted_at = 0
        self._expect = _Expect.MORE
        self.done = not self._open

    def _can_close(self) -> bool:
        in_array = self._open[-1][1] is None
        return self._expect in (_Expect.MORE, _Expect.KEY) or (in_array and self._expect is _Expect.VALUE)

    def _close(self) -> None:
        if self._pending:
            self._recover("loose_json")
            self._pending.clear()
        self._write("]" if self._open.pop()[1] is None else "}")
        self._end_value()

    def _break(self, text: str) -> str:
        self._flush()
        self.broken = True
        return text


def scalar(word: str) -> str | None:
    """The JSON for a number, a boolean or null in any dialect's spelling."""
    if _NUMBER.fullmatch(word):
        return word
    if not _LOOSE_NUMBER.fullmatch(word):
        return _WORDS.get(word.lower())
    try:
        if "x" in word.lower():
            return str(int(word, 16))
        return str(int(word)) if word.lstrip("+-").isdigit() else json.dumps(float(word), allow_nan=False)
    except ValueError:
        return None


def read_whole(text: str, dialect: Dialect) -> str | None:
    """The JSON for a complete value that fills `text`."""
    recoveries: list[Recovery] = []
    reader = LiteralReader(dialect, recoveries.append)
    out, rest = reader.feed(text.strip() + END)
    return out if reader.done and rest == END and "missing_closer" not in recoveries else None
