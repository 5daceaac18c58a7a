"""The grammar of a whole turn: reasoning* (answer | preamble? calls). The same for every format."""

import json
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from gateway.errors import InvalidRequest
from gateway.formats.patterns import Pattern
from gateway.formats.wire import Start, Wire
from gateway.grammar.arguments import Arguments
from gateway.grammar.dialects import Json
from gateway.grammar.numbers import DIGIT
from gateway.grammar.regex import from_regex
from gateway.grammar.text import FreeText, literal
from gateway.grammar.tree import (
    EMPTY,
    MAX_RULES,
    NOTHING,
    Foreign,
    Grammar,
    Node,
    Rules,
    TooManyRules,
    Unsupported,
    alt,
    chars,
    one_of,
    optional,
    repeat,
    separated,
    seq,
)
from gateway.grammar.values import Values
from gateway.schema import Schema
from gateway.turn import Shape


class Tool(Struct, frozen=True):
    schema: Schema
    strict: bool = False
    builtin: bool = False


class Demand(Struct, frozen=True):
    """What a turn may hold."""

    start: Start
    offered: Sequence[str]  # the tools in the prompt
    tools: Mapping[str, Tool]  # those that may be called
    forced: bool = False
    parallel: bool = True
    shape: Shape | None = None
    free_arguments: bool = False  # hold a call only to its format and to the declared names


def build_grammar(wire: Wire, demand: Demand) -> tuple[Grammar, dict[str, list[str]]]:
    """The grammar, and what it leaves unenforced of each tool's schema and the answer's."""
    builder = _Builder(wire, demand)
    try:
        return Grammar(builder.turn(), builder.rules), builder.loosened
    except TooManyRules:
        raise InvalidRequest(f"The grammar for this request needs more than {MAX_RULES:,} rules.") from None


class _Builder:
    def __init__(self, wire: Wire, demand: Demand) -> None:
        self.rules = Rules()
        self.loosened: dict[str, list[str]] = {}
        self._wire, self._demand = wire, demand
        self._prose = FreeText(wire, self.rules, "answer", tools=bool(demand.offered))
        self._next = self._literal(wire.next)

    def turn(self) -> Node:
        wire, demand = self._wire, self._demand
        answering = demand.start == "answer"
        # Where the header says that a message is final, nothing follows it.
        calls_follow_answer = not (wire.spec.header or wire.bare)
        call = self.rules.share(self._call())
        calls = self._calls(call, str)

        options = []
        if calls_follow_answer and not (wire.next or demand.forced or demand.shape or wire.answer[0].opener):
            pass  # calls alone are calls after an empty answer, and a second way would double the engine's work
        elif not answering:
            options.append(calls)
        elif calls_follow_answer:
            options.append(seq(self._next, calls))
        # With a response format, clients would parse any prose before a call as that format.
        if wire.preamble and not (answering or demand.shape):
            options.append(seq(self._message(wire.preamble, self._prose), self._next, calls))
        if not demand.forced:
            later = self._calls(call, str if wire.next else self._prose.then) if calls_follow_answer else NOTHING
            options.append(self._answer(later))
        if alt(*options) == NOTHING:
            raise InvalidRequest("This model cannot make a call after the answer that the request has begun.")
        return seq(self._reasoning(), alt(*options), self._literal(wire.ending))

    def _answer(self, later_calls: Node) -> Node:
        wire, demand = self._wire, self._demand
        answering = demand.start == "answer"
        if demand.shape:
            openers = EMPTY if answering else alt(*(self._literal(pattern.opener) for pattern in wire.answer))
            return seq(openers, self._shaped(demand.shape), self._literal(wire.answer[0].closer))
        if wire.bare and demand.offered and not answering:
            return self._prose.unless_starting(wire.heads(demand.offered))
        return seq(self._message(wire.answer, self._prose, opened=answering), optional(self._next, later_calls))

    def _literal(self, marked: str) -> Node:
        # In a header, a newline is not padding: it may be all that tells one message from another.
        return literal(self._wire, marked, exact=bool(self._wire.next))

    def _message(self, patterns: Sequence[Pattern], text: FreeText, *, opened: bool = False) -> Node:
        openers = [""] if opened else [p.opener if self._wire.next else p.opener.rstrip("\n") for p in patterns]
        closer = self._literal(text.then(patterns[0].closer))
        return seq(alt(*map(self._literal, openers)), text.after(openers[0]), closer)

    def _reasoning(self) -> Node:
        wire, start = self._wire, self._demand.start
        if not wire.reasoning or start in ("reasoned", "answer"):
            return EMPTY
        text = FreeText(wire, self.rules, "reasoning", tools=bool(self._demand.offered))
        whole = seq(self._message(wire.reasoning, text), self._next)
        if start == "start":
            return repeat(whole, 0, None if wire.spec.reasoning_repeats else 1)
        rest = seq(self._message(wire.reasoning, text, opened=True), self._next)
        return seq(rest, repeat(whole) if wire.spec.reasoning_repeats else EMPTY)

    def _shaped(self, shape: Shape) -> Node:
        match shape.kind:
            case "json":
                dialect = Json(self._wire, self.rules)
                node = Values(dialect, Schema(shape.value), self._loosener(""), strict=shape.strict).value(shape.value)
                if node == NOTHING:
                    raise InvalidRequest("No answer can fit the response format's schema.", param="response_format")
                return node
            case "choice":
                return alt(*shape.value)
            case "regex":
                try:
                    return from_regex(shape.value, chars)
                except Unsupported as error:
                    raise InvalidRequest(f"The answer cannot be held to {error}.", param="structured_outputs") from None
            case "ebnf":
                return Foreign(json.dumps({"type": "grammar", "grammar": shape.value}))
            case "tag":
                return Foreign(json.dumps(shape.value))

    def _calls(self, call: Node, opener: Callable[[str], str]) -> Node:
        wire = self._wire
        separator = alt(*map(self._literal, wire.separator))
        run = self.rules.share(separated(call, separator, 1, None if self._demand.parallel else 1))
        return alt(*(seq(self._literal(opener(p.opener)), run, self._literal(p.closer)) for p in wire.calls))

    def _call(self) -> Node:
        wire, demand = self._wire, self._demand
        arguments = Arguments(wire, self.rules)
        functions = {
            name: arguments.any()
            if demand.free_arguments
            else arguments.of(tool.schema, self._loosener(name), strict=tool.strict)
            for name, tool in demand.tools.items()
            if not tool.builtin
        }
        options = [self._spellings(wire.call, functions)]
        if builtin := wire.spec.builtin:
            patterns = wire.patterns(builtin.call)
            names = [name for name, tool in demand.tools.items() if tool.builtin]
            raw = {name: self._prose.after("") for name in names if name in builtin.raw}
            options.append(self._spellings([p for p in patterns if "json" not in p.text], raw))
            options.append(self._spellings(patterns, {name: arguments.any() for name in names if name not in raw}))
        return alt(*options)

    def _spellings(self, patterns: Sequence[Pattern], arguments: Mapping[str, Node]) -> Node:
        """Every pattern for every tool. What stands around the name is written once, not once for each tool."""
        middles: dict[tuple[str, str], list[str]] = {}
        for pattern in patterns:
            head, _, rest = pattern.fill(ID=self._wire.spec.ids.shape or "{ID}").partition("{NAME}")
            middle, _, tail = rest.partition("{ARGUMENTS}")
            middles.setdefault((head, tail), []).append(middle)
        frames: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for frame, texts in middles.items():
            frames.setdefault(tuple(texts), []).append(frame)
        options = []
        for middle_texts, around in frames.items():
            between = self.rules.share(alt(*map(self._part, middle_texts)))
            named = self.rules.share(alt(*(seq(name, between, node) for name, node in arguments.items())))
            options += [seq(self._part(head), named, self._part(tail)) for head, tail in around]
        return alt(*options)

    def _part(self, text: str) -> Node:
        pattern, ids = Pattern.parse(text), self._wire.spec.ids
        holes = {"ID": repeat(one_of(ids.alphabet), ids.length or 1, ids.length or 64), "INDEX": repeat(DIGIT, 1, 6)}
        rest = zip(pattern.holes, pattern.literals[1:], strict=True)
        return seq(self._literal(pattern.opener), *(seq(holes[hole], self._literal(after)) for hole, after in rest))

    def _loosener(self, name: str) -> Callable[[str], None]:
        def loosen(what: str) -> None:
            if what not in self.loosened.setdefault(name, []):
                self.loosened[name].append(what)

        return loosen
