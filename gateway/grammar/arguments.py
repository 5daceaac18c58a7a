"""The grammar for one tool's arguments: a literal, or key/value pairs."""

from collections.abc import Callable, Sequence
from typing import Any

from gateway.formats.patterns import Pattern, first_word, words
from gateway.formats.wire import Wire
from gateway.grammar.dialects import Bare, Json, Keywords, Python
from gateway.grammar.text import FreeText, literal
from gateway.grammar.tree import (
    BLANKS,
    EMPTY,
    MAX_RULES,
    NOTHING,
    Node,
    Rules,
    TooManyRules,
    alt,
    none_of,
    optional,
    other_than,
    repeat,
    seq,
)
from gateway.grammar.values import Values
from gateway.schema import Schema

_MAX_TOOL_RULES = 15_000
_DIALECTS = {"json": Json, "python": Python, "bare": Bare}


class Arguments:
    def __init__(self, wire: Wire, rules: Rules) -> None:
        self._wire, self._rules = wire, rules
        self._dialect = _RawJson(wire, rules) if wire.argument else _DIALECTS[wire.spec.dialect](wire, rules)
        self._separator = alt(*(literal(wire, text, exact=True) for text in wire.argument_separator))
        self._text = FreeText(wire, rules, "value")

    def of(self, schema: Schema, loosen: Callable[[str], None], *, strict: bool) -> Node:
        """A schema that is too large, or that no arguments fit, gives a grammar for any arguments."""
        size = len(self._rules)
        self._rules.limit = min(size + _MAX_TOOL_RULES, MAX_RULES)
        try:
            node = self._build(Values(self._dialect, schema, loosen, strict=strict))
        except RecursionError, TooManyRules:
            node = NOTHING
        self._rules.limit = MAX_RULES
        if node != NOTHING:
            return node
        loosen("the whole schema")
        self._rules.forget_since(size)
        return self.any()

    def any(self) -> Node:
        return self._build(Values(self._dialect, Schema({}), lambda _: None, strict=False))

    def _build(self, values: Values) -> Node:
        branches = [branch for branch in values.branches(values.schema.root) if branch.get("type") in (None, "object")]
        return self._rules.share(alt(*(self._object(values, branch) for branch in branches)))

    def _object(self, values: Values, branch: dict[str, Any]) -> Node:
        wire = self._wire
        if not wire.argument:
            if wire.spec.dialect == "python":
                return values.object(branch, Keywords(wire, self._rules), "()", closed=True)
            return values.object(branch, self._dialect, "{}", closed=True)
        return values.members(
            branch,
            lambda name, schema: self._pair(values, seq(name), schema) if self._can_spell(name) else NOTHING,
            lambda names, schema: self._pair(values, self._other_key(names), schema),
            # Without its closer a value runs up to the next key, so a separator can only follow a closer.
            EMPTY if wire.spec.closer_optional else self._separator,
            closed=True,
        )

    def _can_spell(self, key: str) -> bool:
        closers = (self._wire.vocabulary.spell(words(p.literals[1])[0]) for p in self._wire.argument)
        return key == key.strip() and not any(closer in key for closer in closers)

    def _other_key(self, names: Sequence[str]) -> Node:
        def char(taken: str) -> Node:
            return none_of(BLANKS + '"<>[]｜' + taken)

        rest = self._rules.share(repeat(seq(optional(" "), char(""))))
        return other_than([*names, ""], char, rest)

    def _pair(self, values: Values, key: Node, schema: Any) -> Node:
        branches = values.branches(schema)
        options = (
            seq(literal(self._wire, pattern.opener), key, self._rules.share(self._value(values, pattern, branches)))
            for pattern in self._wire.argument
        )
        return alt(*options)

    def _value(self, values: Values, pattern: Pattern, branches: list[dict[str, Any]]) -> Node:
        """Everything from the end of the key to the end of the pair."""
        wire, text = self._wire, self._text
        _, between, closer = pattern.literals
        opener = between.removesuffix("\n")
        padding = between[len(opener) :]
        strings = [b for b in branches if b.get("type") in (None, "string") and pattern.holes[1] != "JSON"]
        others = [b for b in branches if b.get("type") != "string" and pattern.holes[1] != "STRING"]

        bounded: list[Node] = []
        free: list[int] = []  # the least length of each unconstrained string
        for branch in strings:
            if "enum" in branch:
                bounded += map(seq, branch["enum"])
            elif body := values.string_body(branch):
                bounded.append(body(text.char))
            else:
                free.append(values.least_length(branch))
        if not free:  # otherwise the text covers the other types, and the parser tells them apart
            bounded += map(values.branch, others)

        end = first_word(closer)

        def closing(marked: str, instead: str | None) -> Node:
            node = literal(wire, marked, exact=True)
            if not wire.spec.closer_optional:
                return node
            return alt(seq(node, self._separator), NOTHING if instead is None else instead)

        options = [seq(padding, alt(*bounded), closing(end, padding))]
        if least := min(free, default=0):
            options.append(seq(padding, text.after(between, least), closing(text.then(end, least), None)))
        elif free:
            # Where the value may be empty, its padding is part of it, as one token may hold both.
            options.append(seq(text.after(opener), closing(text.then(end), "")))
        return seq(literal(wire, opener), alt(*options), literal(wire, closer[len(end) :]))


class _RawJson(Json):
    """JSON as the value of a pair. Templates print a boolean or null there as Python does."""

    words = Python.words
