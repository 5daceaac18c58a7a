"""How each dialect writes strings, keys and punctuation."""

import json
import re
from collections.abc import Callable, Sequence

from gateway.formats.wire import Wire
from gateway.grammar.regex import Char
from gateway.grammar.text import FreeText, literal
from gateway.grammar.tree import (
    BLANKS,
    Node,
    Ranges,
    Rules,
    alt,
    chars,
    holds,
    none_of,
    one_of,
    optional,
    other_than,
    repeat,
    seq,
)

_CONTROL = "".join(map(chr, range(32)))
_ESCAPES = {"\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_HEX = one_of("0123456789abcdefABCDEF")
# Half a surrogate pair is no character, and strict JSON readers refuse it.
_UNICODE_ESCAPE = seq(
    "u",
    alt(
        seq(one_of("0123456789abcefABCEF"), _HEX, _HEX, _HEX),
        seq(one_of("dD"), one_of("01234567"), _HEX, _HEX),
        seq(one_of("dD"), one_of("89abAB"), _HEX, _HEX, "\\u", one_of("dD"), one_of("cdefCDEF"), _HEX, _HEX),
    ),
)
_NOT_IN_BARE_KEY = _CONTROL + " ,:[]{}()\"'</=\x85\xa0"


class Json:
    """JSON. Its subclasses are the other dialects."""

    quotes = '"'
    words: tuple[Sequence[str], ...] = (["true"], ["false"], ["null"])

    def __init__(self, wire: Wire, rules: Rules) -> None:
        self.wire, self.rules = wire, rules
        # Room for compact and for indented JSON, and none for padding up to the token limit.
        self.space = rules.share(alt("", " ", seq("\n", repeat(one_of(" \t"), 0, 20))))
        self.comma, self.colon = seq(",", self.space), seq(":", optional(" "))

    def string(self, least: int = 0) -> Node:
        return self.rules.share(alt(*(seq(q, repeat(self._char(q), least, least), self._tail(q)) for q in self.quotes)))

    def constrained(self, body: Callable[[Char], Node]) -> Node:
        """A string whose characters `body` decides."""
        return alt(*(seq(q, body(lambda ranges, q=q: self._some(q, ranges)), q) for q in self.quotes))  # type: ignore[misc]

    def exact(self, text: str) -> Node:
        return alt(json.dumps(text, ensure_ascii=False), json.dumps(text))

    def key(self, name: str) -> Node:
        return seq(self.exact(name), self.colon)

    def other_key(self, names: Sequence[str]) -> Node:
        if not names:
            return seq(self.string(), self.colon)

        def char(taken: str) -> Node:
            return none_of(_CONTROL + self.quotes + "\\" + taken)

        written = [json.dumps(name, ensure_ascii=False)[1:-1] for name in names]
        inside = self.rules.share(other_than(written, char, self.rules.share(repeat(char("")))))
        return seq(alt(*(seq(quote, inside, quote) for quote in self.quotes)), self.colon)

    def _escape(self) -> Node:
        """Never a rule of its own: after its backslash, an engine would have to try most tokens at run time."""
        return seq("\\", alt(one_of(self.quotes + "\\bfnrt" + "/" * (self.quotes == '"')), _UNICODE_ESCAPE))

    def _char(self, quote: str) -> Node:
        return self.rules.share(alt(none_of(_CONTROL + "\\" + quote), self._escape()))

    def _tail(self, quote: str) -> Node:
        """The rest of a string. With its closing quote in the same rule, an engine can settle most tokens ahead."""

        def build() -> Node:
            tail = self._tail(quote)
            return alt(quote, seq(none_of(_CONTROL + "\\" + quote), tail), seq(self._escape(), tail))

        return self.rules.define(("tail", self.quotes, quote), build)

    def _some(self, quote: str, ranges: Ranges) -> Node:
        escapes = "".join(letter for char, letter in {**_ESCAPES, quote: quote}.items() if holds(ranges, char))
        return alt(chars(ranges, without=_CONTROL + "\\" + quote), seq("\\", one_of(escapes)))


class Python(Json):
    quotes = "\"'"
    words = (["True", "true"], ["False", "false"], ["None", "null"])

    def exact(self, text: str) -> Node:
        return alt(json.dumps(text, ensure_ascii=False), repr(text))


class Keywords(Python):
    """The outermost object of a Python call."""

    def key(self, name: str) -> Node:
        return seq(_bare_key(name) or self.exact(name), "=")

    def other_key(self, names: Sequence[str]) -> Node:
        return seq(_other_bare_key(names), "=")


class Bare(Json):
    """Keys without quotes, and strings between two markers, with no escapes."""

    def __init__(self, wire: Wire, rules: Rules) -> None:
        super().__init__(wire, rules)
        self._quote, self._text = literal(wire, wire.quote), FreeText(wire, rules, "quoted")

    def string(self, least: int = 0) -> Node:
        return self.rules.share(seq(self._quote, self._text.after(self.wire.quote, least), self._quote))

    def constrained(self, body: Callable[[Char], Node]) -> Node:
        return seq(self._quote, body(self._text.char), self._quote)

    def exact(self, text: str) -> Node:
        return seq(self._quote, text, self._quote)

    def key(self, name: str) -> Node:
        bare = _bare_key(name)
        return seq(alt(bare, self.exact(name)) if bare else self.exact(name), self.colon)

    def other_key(self, names: Sequence[str]) -> Node:
        return seq(_other_bare_key(names) if names else alt(_other_bare_key(()), self.string()), self.colon)


def _bare_key(name: str) -> str | None:
    return name if re.fullmatch(r"""[^\s,:\[\]{}()"'</=]([^,:\[\]{}"<=\n]*[^\s,:\[\]{}"<=])?""", name) else None


def _other_bare_key(names: Sequence[str]) -> Node:
    def char(taken: str) -> Node:
        return none_of(BLANKS + _NOT_IN_BARE_KEY + taken)

    return other_than([*names, ""], char, repeat(char("")))
