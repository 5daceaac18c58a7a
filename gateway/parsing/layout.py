"""The tables that a parser works from, derived once from a format's patterns.

The rule that makes reading lenient: the last word before a hole opens it, the first word after it
closes it, and any other word of the format is skipped wherever it stands.
"""

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto

from gateway.formats.patterns import Pattern, from_marker, words
from gateway.formats.wire import Ending, Region, Wire
from gateway.parsing.literal import Dialect
from gateway.parsing.scanner import Scanner
from gateway.schema import Schema

_ENVELOPE_FIELD = re.compile(r'"(\w+)":\s*"?\{([A-Z]+)\}')
_ENVELOPE_ROLES = {
    "name": "NAME",
    "id": "ID",
    "arguments": "ARGUMENTS",
    "parameters": "ARGUMENTS",
    "input": "ARGUMENTS",
}


class Sign(Enum):
    """What a word means between the holes of calls."""

    NOISE = auto()
    SECTION = auto()
    SECTION_END = auto()
    ANNOUNCE = auto()  # the first of several words that open a call
    CALL = auto()
    CALL_END = auto()
    OPEN = auto()  # the next hole of the current call
    LEAVE = auto()  # the message is over


Signs = dict[str, tuple[Sign, str]]  # each word's meaning, and the hole that it opens


class CallLayout:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.dialect = Dialect(wire.spec.dialect, wire.quote, wire.vocabulary.spell, wire.spellings)
        self.json = Dialect("json", "", wire.vocabulary.spell, wire.spellings)
        self.envelope_roles = dict(_ENVELOPE_ROLES)
        self.enveloped = wire.json_call(wire.call[0]) is not None
        self.call_has_closer = False
        self.signs: Signs = {}
        #: For each slot: the words that close it, and the hole that follows at once, if any.
        self.slot_ends: dict[str, dict[str, str]] = {"NAME": {}, "ID": {}, "KEY": {}}
        self.value_padding = ""

        for call in [] if wire.spec.header else wire.any_call:
            self._add_call(call)
        for argument in wire.any_argument:
            self._add_holes(argument, Sign.OPEN)
            self._add(words(argument.closer))
            self.value_padding = "\n" if argument.literals[1].endswith("\n") else ""
        for calls in wire.any_calls:
            self._add_section(calls)
        for word, ending in wire.ends("answer").items():
            if ending is not Ending.CALLS and wire.next:
                self.signs[word] = Sign.LEAVE, ""
        if wire.alphabet == "tokens":
            self.signs = {from_marker(word): sign for word, sign in self.signs.items() if word[0] == "<"} | self.signs

        # After a name that should have come, a JSON call is still plain in its meaning.
        self.envelope_signs = dict.fromkeys("[],;", (Sign.NOISE, "")) | self.signs | {"{": (Sign.OPEN, "ENVELOPE")}
        self.gap, self.envelope_gap = self.scanner(self.signs), self.scanner(self.envelope_signs)
        self.slots = {hole: self.scanner([*ends, *self.signs]) for hole, ends in self.slot_ends.items()}
        self.raw = self.scanner(word for word, (sign, _) in self.signs.items() if len(wire.vocabulary.spell(word)) > 1)
        self.value_ends = wire.ends("value")
        self.value = self.scanner(self.value_ends)

    def scanner(self, literals: Iterable[str]) -> Scanner:
        return Scanner(literals, self.wire.spellings)

    def _add(self, found: list[str], sign: Sign = Sign.NOISE, hole: str = "") -> None:
        """Give the last word this meaning, and make noise of the others."""
        for word in found:
            self.signs.setdefault(word, (Sign.NOISE, ""))
        if found and sign is not Sign.NOISE:
            self.signs[found[-1]] = sign, hole

    def _add_call(self, call: Pattern) -> None:
        if around := self.wire.json_call(call):
            before, body, closer = around
            self.envelope_roles |= dict(_ENVELOPE_FIELD.findall(body))
            self._add(words(before), Sign.CALL)
        else:
            closer = call.closer
            self._add(words(call.opener)[:-1][:1], Sign.ANNOUNCE)
            self._add_holes(call, Sign.CALL)
            if not words(call.opener):
                self._add([word for text in self.wire.separator for word in words(text)], Sign.CALL, call.holes[0])
        self._add(words(closer), Sign.CALL_END)
        self.call_has_closer |= bool(words(closer))
        self._add([word for text in self.wire.separator + self.wire.argument_separator for word in words(text)])

    def _add_holes(self, pattern: Pattern, first: Sign) -> None:
        holes = ["" if hole == "ARGUMENTS" and self.wire.argument else hole for hole in pattern.holes]
        self._add(words(pattern.opener), first, holes[0])
        for slot, literal, following in zip(holes, pattern.literals[1:], holes[1:], strict=False):
            between, ends = words(literal), self.slot_ends.setdefault(slot, {})
            if between:
                ends[between[0]] = following if len(between) == 1 else ""
                self._add(between[1:], Sign.OPEN if following else Sign.NOISE, following)
            elif following:
                ends["(" if self.dialect.keywords else "{"] = following

    def _add_section(self, calls: Pattern) -> None:
        opener, closer = calls.literals
        if self.enveloped:
            opener, closer = opener.removesuffix("["), closer.removeprefix("]")
        first = self.wire.call[0]
        if words(first.opener):
            self._add(words(opener), Sign.SECTION if words(closer) else Sign.NOISE)
        else:
            self._add(words(opener), Sign.CALL, first.holes[0])
        self._add(words(closer), Sign.SECTION_END)
        if not words(first.opener) and len(words(closer)) > 1:
            self.signs[words(closer)[0]] = Sign.SECTION_END, ""


class Layout:
    """Everything a parser needs for one format and one set of tools."""

    def __init__(self, calls: CallLayout, tools: Mapping[str, Schema], *, forced: bool = False) -> None:
        wire = self.wire = calls.wire
        self.calls, self.tools = calls, tools
        regions: tuple[Region, ...] = ("reasoning", "answer")
        self.ends = {region: wire.ends(region, tools=bool(tools)) for region in regions}
        self.ends["answer"] |= dict.fromkeys(wire.unmarked(tools), Ending.CALLS)
        self.scanners = {region: calls.scanner(ends) for region, ends in self.ends.items()}
        # An answer may be JSON too, so bare JSON counts only where it is the format, or where a call is forced.
        self.heads = Scanner(wire.heads(tools)) if tools and (wire.bare or (forced and calls.enveloped)) else None

        #: What can open a message, or a turn of one message, and where it leads.
        self.openers: dict[str, str] = {}
        if header := wire.spec.header:
            self.openers = dict.fromkeys(wire.literals(header.opens), "header")
            self.header_end = wire.literals([header.closes])[0]
            self.header = calls.scanner([self.header_end, wire.message_start, wire.message_end])
            self.routes = [(re.compile(route.match), route.to) for route in header.routes]
        else:
            for target, patterns in (("answer", wire.any_answer), ("reasoning", wire.any_reasoning)):
                for opener in (pattern.opener for pattern in patterns):
                    self.openers[(opener.lstrip() or opener) if wire.next else opener.strip()] = target
            if wire.next:
                self.openers |= {pattern.opener.removesuffix("[").strip(): "calls" for pattern in wire.any_calls}
        self.openers.pop("", None)
        self.opening = calls.scanner(self.openers)
        self.role = Scanner([wire.role])

        # Newlines are framing only where the format itself writes one.
        one_turn, reasoning = not wire.next, (wire.reasoning or [Pattern(("", ""), ())])[0]
        before_calls = (wire.calls[0].opener, wire.call[0].opener, wire.separator[0])
        self.pads_start = {"reasoning": one_turn and reasoning.opener.endswith("\n")}
        self.pads_start["answer"] = one_turn and reasoning.closer.endswith("\n")
        self.pads_end = {"reasoning": one_turn and reasoning.closer.startswith("\n")}
        self.pads_end["answer"] = one_turn and any(text.startswith("\n") for text in before_calls)
