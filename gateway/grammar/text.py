"""Markers and free text, in either alphabet."""

import re
from collections.abc import Iterable, Sequence

from gateway.formats.patterns import first_word, from_marker
from gateway.formats.wire import Region, Wire
from gateway.grammar.tree import (
    EMPTY,
    Lit,
    Node,
    OtherToken,
    Ranges,
    Rules,
    Text,
    Token,
    alt,
    chars,
    none_of,
    one_of,
    ranges_of,
    repeat,
    seq,
)
from gateway.vocabulary import END, MARK

_SPACE = " \t\r\n"
_PARTS = re.compile(f"({MARK.pattern}|\n+)")


def literal(wire: Wire, marked: str, *, exact: bool = False) -> Node:
    """A format's literal. Unless `exact`, a model may write fewer newlines than it has, or one more."""
    nodes: list[Node | str] = []
    for part in filter(None, _PARTS.split(marked)):
        if MARK.match(part):
            nodes.append(
                Token(wire.vocabulary.id_of(part)) if wire.alphabet == "tokens" else wire.vocabulary.spell(part)
            )
        elif part[0] == "\n" and not exact:
            nodes.append(repeat(Lit("\n"), 0, len(part) + 1))
        else:
            nodes.append(part)
    return seq(*nodes)


class FreeText:
    """A region in which the model may write anything but what would end it in the parser."""

    def __init__(self, wire: Wire, rules: Rules, region: Region, *, tools: bool = True) -> None:
        self._rules = rules
        vocabulary = wire.vocabulary
        ends = [text for text in wire.ends(region, tools=tools) if END not in text]
        self._by_token = wire.by_token(ends)
        if region != "answer":
            # A stop token that the engine does not know as one is plain text to its grammar.
            ends += [vocabulary.marks[number] for number in wire.stop_ids - vocabulary.eos_ids]
        self._excludes = {vocabulary.spell(text) for text in ends}
        if self._by_token:
            ids = {vocabulary.id_of(from_marker(text)[0]) for text in ends}
            if region in ("reasoning", "answer"):
                # The parser drops a stray control token from prose, so there the model has to spell it out.
                ids |= set(vocabulary.ids.values()) - wire.stop_ids
            self._banned = {text for text, number in vocabulary.ids.items() if number in ids}
            self._token = rules.share(OtherToken(tuple(sorted(ids | vocabulary.eos_ids))))

    def after(self, opener: str, least: int = 0) -> Node:
        """The region, with `least` characters or more, where `opener` is the literal that leads to it."""
        if not self._by_token or least > 1:
            # The counted characters may hold the newline that a closer starts with.
            unpadded = (text.lstrip() for text in self._excludes if least)
            return seq(repeat(self._first(""), least, least), self._text(unpadded))
        tokens = self._rules.share(repeat(self._token))
        if MARK.match(opener[-1:]):
            return seq(self._token if least else "", tokens)
        # One token may hold both the end of a plain-text opener and the start of the region. And where a token
        # matches both whole and as characters, xgrammar keeps only what the characters lead to, so they are
        # ASCII: half a character leads nowhere.
        char = chars([(0, 0x7F)], without=_nth(self._banned, 0))
        return seq(alt(char, self._token) if least else "", self._rules.share(repeat(char)), tokens)

    def unless_starting(self, heads: Sequence[str]) -> Node:
        """The region, unless it starts with one of `heads`."""
        firsts = _nth(heads, 0)
        # Only text that starts like a head pays for this: it may not hold the rest of one anywhere.
        alike = (seq(first, self._text(head[1:] for head in heads if head[0] == first)) for first in firsts)
        other = seq(self._first(firsts + _SPACE), self._text(()))
        return seq(repeat(one_of(_SPACE), 0, 8), alt(EMPTY, other, *alike))

    def then(self, marked: str, least: int = 0) -> str:
        """What the grammar can demand of a literal that follows the region. The rest belongs to the region."""
        return from_marker(marked) if self._by_token and least <= 1 and MARK.search(first_word(marked)) else marked

    def char(self, ranges: Ranges) -> Node:
        """One character of a pattern. A wide class loses the characters that could start a closer."""
        wide = sum(high - low + 1 for low, high in ranges) > 128
        return chars(ranges, without=_nth(self._excludes, 0) if wide else "")

    def _first(self, taken: str) -> Node:
        """A character, or two where one could start a marker."""
        unsafe = _nth(self._excludes, 0)
        pair = seq(chars(ranges_of(unsafe), without=taken), none_of(_nth(self._excludes, 1) + unsafe))
        return self._rules.share(alt(none_of(unsafe + taken), pair))

    def _text(self, more: Iterable[str]) -> Node:
        shortest = {text for text in self._excludes if not any(o in text for o in self._excludes - {text})}
        return self._rules.share(Text(tuple(sorted({*shortest, *more} - {""}))))


def _nth(texts: Iterable[str], position: int) -> str:
    """The characters that these texts have at one position, not counting their leading whitespace."""
    return "".join(sorted({text.lstrip()[position : position + 1] for text in texts}))
