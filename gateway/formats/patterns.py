"""Patterns: literals with holes."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.formats.spec import HOLE, VARIABLE, Format, FromToken
from gateway.vocabulary import MARK

Variables = Mapping[str, list[str]]
_SEAM = re.compile(r"\n+|(?<=[>\ud800-\udfff])(?=<)|(?<=[\ud800-\udfff])(?=[\ud800-\udfff])")


class Pattern(NamedTuple):
    """`literals` stand before, between and after the `holes`."""

    literals: tuple[str, ...]
    holes: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Pattern:
        parts = HOLE.split(text)
        return cls(tuple(parts[::2]), tuple(parts[1::2]))

    @property
    def opener(self) -> str:
        return self.literals[0]

    @property
    def closer(self) -> str:
        return self.literals[-1]

    @property
    def text(self) -> str:
        return self.fill()

    def fill(self, **values: str) -> str:
        """The pattern as text. A hole without a value stays a hole."""
        fillers = (values.get(hole, f"{{{hole}}}") for hole in self.holes)
        return "".join(a + b for a, b in itertools.zip_longest(self.literals, fillers, fillvalue=""))


def words(literal: str) -> list[str]:
    """The tags and lines of a literal. A parser finds each by itself, whatever whitespace lies between them."""
    return [word for part in _SEAM.split(literal) if (word := part.strip(" "))]


def first_word(literal: str) -> str:
    """The start of a literal up to the end of its first word, with the padding before it."""
    found = words(literal)
    return literal[: literal.index(found[0]) + len(found[0])] if found else literal


def from_marker(literal: str) -> str:
    """A literal without the plain text before its first control token."""
    marker = MARK.search(literal)
    return literal[marker.start() :] if marker else literal


def variables_of(spec: Format, added: Iterable[str]) -> Variables:
    """The values of a format's variables for a checkpoint that has these added tokens."""
    values = {}
    for name, source in spec.variables.items():
        if isinstance(source, FromToken):
            matches = (re.fullmatch(source.token, token) for token in added)
            values[name] = [next(((*match.groups(""), match[0])[0] for match in matches if match), "")]
        else:
            values[name] = source
    return values


def expand(texts: Iterable[str], variables: Variables) -> list[str]:
    """Every text with every choice of its variables, the usual one first."""
    expanded = []
    for text in texts:
        names = list(dict.fromkeys(VARIABLE.findall(text)))
        for choice in itertools.product(*(variables[name] for name in names)):
            filled = text
            for name, value in zip(names, choice, strict=True):
                filled = filled.replace(f"{{{name}}}", value)
            expanded.append(filled)
    return list(dict.fromkeys(expanded))
