"""The states that read a run of calls."""

import re
from collections.abc import Callable
from functools import partial
from json.encoder import encode_basestring

from gateway.events import ArgumentsDelta, CallEnded, CallStarted, Dropped
from gateway.formats.ids import CallIds
from gateway.formats.wire import Ending
from gateway.parsing.arguments import ArgumentsReader, Envelope
from gateway.parsing.layout import Layout, Sign
from gateway.parsing.literal import LiteralReader
from gateway.parsing.machine import Machine, State
from gateway.parsing.scanner import Plain
from gateway.parsing.values import Value
from gateway.schema import TYPES
from gateway.vocabulary import CUT, END

_PLAUSIBLE_NAME = re.compile(r"[^\s<>{}\[\]\"']{1,256}")
_DEBRIS = "}] \t\r\n"  # what may follow JSON and mean nothing
_STRING, _NOT_STRING = frozenset({"string"}), frozenset(TYPES) - {"string"}


class CallReader:
    def __init__(self, machine: Machine, layout: Layout, ids: CallIds, leave: State) -> None:
        """`leave` takes the text that follows the calls."""
        self._machine, self._layout, self._tools, self._ids = machine, layout.calls, layout.tools, ids
        self._after = leave
        self._spell = layout.wire.vocabulary.spell
        self._enveloped = layout.calls.enveloped
        self._in_section = False
        self._in_call = False  # between a call's opener and its closer
        self._announced = False  # after the first word of an opener that has several
        self._calls_read = 0
        self._name = ""  # of the call whose arguments are open
        self._id = ""
        self._key = ""
        self._keys: set[str] = set()
        self._muted = False
        self._parts: list[str] = []  # the text of a slot, or stray text

    def enter(self, text: str) -> str:
        return self._go(self._gap, text)

    def enter_named(self, name: str, text: str, *, raw: bool = False) -> str:
        """Read the body of a call that a message header named. A `raw` body is one string."""
        self._start(name, "")
        if not self._name:
            return ""
        if raw:
            self._write('{"input": "')
            return self._go(partial(self._raw, lambda part: encode_basestring(part)[1:-1], '"}'), text, "arguments")
        return self._open("" if self._layout.wire.argument else "ARGUMENTS", text)

    def _go(self, state: State, text: str, reading: str = "markup") -> str:
        self._machine.state, self._machine.reading = state, reading
        return text

    def _stay(self, plain: Plain | None) -> str:
        """The text is used up, and the state goes on."""
        self._machine.lane = (plain, self._write) if plain else None
        return ""

    def _start(self, name: str, written_id: str) -> None:
        if name not in self._tools and not _PLAUSIBLE_NAME.fullmatch(name):
            self._machine.fail("a call has no readable name")
            return
        self._name, self._id, self._keys = name, "", set()
        self._calls_read += 1
        self._machine.events.append(CallStarted(self._ids.accept(written_id, name), name))

    def _write(self, text: str) -> None:
        if text and self._name and not self._muted:
            self._machine.events.append(ArgumentsDelta(text))

    def _end(self) -> None:
        if self._name:
            self._machine.events.append(CallEnded())
        self._name = ""

    def _close_call(self, *, implied: bool) -> None:
        """The call is over, whether or not all of it came."""
        if implied and self._in_call and self._layout.call_has_closer:
            self._machine.recover("missing_closer")
        if self._id:
            self._machine.fail("a call has an id and no name")
        self._write("}" if self._keys else "{}")
        self._end()
        self._in_call = False

    def _gap(self, text: str) -> str:
        layout, machine = self._layout, self._machine
        scanner, signs = (layout.envelope_gap, layout.envelope_signs) if self._enveloped else (layout.gap, layout.signs)
        before, found, rest = machine.scan(scanner, text)
        if before:
            self._parts.append(before)
            inside = (self._in_section or self._in_call or self._announced) and (self._tools or self._calls_read)
            if self._announced and before.lstrip().startswith("{") and not "".join(self._parts[:-1]).strip():
                self._announced, self._enveloped, self._in_call = False, True, True
                return self._take_stray() + machine.unscan(text, len(before))
            if before.strip(_DEBRIS) and not (inside or self._name or layout.wire.next):
                return self._leave(self._take_stray() + machine.unscan(text, len(before)))
        if not found:
            return ""
        if found == CUT:
            return machine.halt()
        sign, hole = (Sign.LEAVE, "") if found == END else signs.get(found, (Sign.NOISE, ""))
        if sign is Sign.NOISE:
            return rest
        stray = self._take_stray()
        if stray.strip(_DEBRIS):
            if sign is Sign.LEAVE and not self._name and not layout.wire.next and self._calls_read:
                return self._leave(stray + found + rest)  # prose, with no closer before it
            if self._announced or (not self._calls_read and not hole) or (self._name and not self._keys and not hole):
                return machine.fail("a call holds text that is not in the model's format")
            machine.recover("stray_text")
        return self._follow(sign, hole, found, rest)

    def _take_stray(self) -> str:
        stray, self._parts = "".join(self._parts), []
        return stray.lstrip(_DEBRIS) if self._calls_read else stray

    def _follow(self, sign: Sign, hole: str, found: str, rest: str) -> str:
        if sign is Sign.OPEN:
            return self._open(hole, rest)
        if sign is Sign.SECTION:
            self._in_section = True
            return rest
        self._close_call(implied=sign is not Sign.CALL_END)
        if self._machine.state != self._gap:
            return ""
        self._announced = sign is Sign.ANNOUNCE
        if self._announced:
            return rest
        if sign is Sign.CALL:
            self._in_call = True
            self._enveloped = self._layout.enveloped
            return self._open(hole, rest)
        if sign is Sign.LEAVE and self._in_section:
            self._machine.recover("missing_closer")
        if sign is Sign.CALL_END and (self._in_section or self._layout.wire.next):
            return rest
        return self._leave(found + rest if sign is Sign.LEAVE else rest)

    def _leave(self, text: str) -> str:
        if not self._calls_read and self._tools:
            self._machine.events.append(Dropped("an empty list of calls"))
        self._in_section = self._in_call = self._announced = False
        self._calls_read = 0
        return self._go(self._after, text)

    def _open(self, hole: str, text: str) -> str:
        layout, machine = self._layout, self._machine
        match hole:
            case "":
                return self.enter(text)
            case "ENVELOPE":
                envelope = Envelope(
                    layout.envelope_roles, layout.dialect, machine.recover, self._start, self._write, self._end
                )
                return self._go(partial(self._envelope, envelope), text, "name")
            case "ARGUMENTS" | "KEY" | "VALUE" | "STRING" | "JSON" if not self._name:
                return machine.fail("arguments came with no tool's name")
            case "ARGUMENTS":
                reader = ArgumentsReader(layout.dialect, machine.recover)
                return self._go(partial(self._arguments, reader), text, "arguments")
            case "VALUE" | "STRING" | "JSON":
                return self._open_value(hole, text)
        return self._go(partial(self._slot, hole), text, "arguments" if hole == "KEY" else "name")

    def _slot(self, hole: str, text: str) -> str:
        layout, machine = self._layout, self._machine
        if not self._parts:
            text = text.lstrip()
            if hole == "NAME" and text[:1] in ("[", "{") and not layout.dialect.keywords:
                self._enveloped, self._in_call = True, layout.call_has_closer
                return self.enter(text)
        before, found, rest = machine.scan(layout.slots[hole], text)
        if before:
            self._parts.append(before)
        ends = layout.slot_ends[hole]
        if found == CUT:
            return machine.halt()
        if found not in ends and found not in layout.signs and found != END:
            return rest
        written, self._parts = "".join(self._parts).strip(), []
        if found == END and not self._tools and not self._name and not _PLAUSIBLE_NAME.fullmatch(written):
            return self._leave(f" {written}{END}")  # prose that mentioned the opener
        following = ends.get(found, "")
        if hole == "KEY":
            if found not in ends:
                return machine.fail("an argument's key is not closed")
            self._key = written
        elif hole == "ID" and not layout.wire.spec.ids.shape:
            name, self._id = self._id, written or " "
            if following != "NAME":
                self._start(name, written)
        elif hole == "ID":
            self._start(self._ids.name_in(written), written)
        elif following == "ID":
            self._id = written  # the name waits here for the id that follows it
        elif found == END and written not in self._tools:
            return machine.fail("the output ends inside a tool's name")
        else:
            self._start(written, self._id)
        if not self._name and not self._id:
            return machine.halt()
        return self._open(following, rest if found in ends and found not in ("(", "{") else found + rest)

    def _arguments(self, reader: ArgumentsReader, text: str) -> str:
        out, rest = reader.feed(text)
        self._write(out)
        if reader.done:
            self._end()
            self._in_call &= self._layout.call_has_closer or self._layout.dialect.keywords
            return self.enter(rest)
        if reader.broken and reader.in_string:
            return self._machine.fail("the output ends inside a string of the arguments")
        return self._go(partial(self._raw, str, ""), rest, "arguments") if reader.broken else self._stay(reader.plain)

    def _raw(self, escape: Callable[[str], str], closing: str, text: str) -> str:
        before, found, rest = self._machine.scan(self._layout.raw, text)
        self._write(escape(before))
        if found == CUT:
            return self._machine.halt()
        if found in self._layout.signs or found == END:
            self._write(closing)
            self._end()
            return self.enter(found + rest)
        self._write(escape(self._spell(found)))
        return rest

    def _envelope(self, envelope: Envelope, text: str) -> str:
        state = self._machine.state
        rest = envelope.feed(text)
        if self._machine.state is not state:
            return ""
        if envelope.broken:
            return self._machine.fail("a call is not a JSON object with a name")
        self._machine.reading = "arguments" if self._name else "name"
        return self.enter(rest) if envelope.done else self._stay(envelope.plain)

    def _open_value(self, hole: str, text: str) -> str:
        key, schema = self._key, self._tools.get(self._name)
        if key in self._keys:
            self._machine.recover("repeated_key")
            self._muted = True
        self._write(f"{', ' if self._keys else '{'}{encode_basestring(key)}: ")
        self._keys.add(key)
        types = {"STRING": _STRING, "JSON": _NOT_STRING}.get(hole) or (schema.types(key) if schema else _STRING)
        value = Value(types, self._layout.dialect, lambda read: schema is None or schema.allows(key, read))
        self._parts = [self._layout.value_padding]
        return self._go(partial(self._value, value), text, "arguments")

    def _value(self, value: Value, text: str) -> str:
        layout, machine = self._layout, self._machine
        before, found, rest = machine.scan(layout.value, text)
        ending = layout.value_ends.get(found)
        if found and not before and ending is None and found not in (END, CUT):
            # Inside a value, any other control token is data.
            before, found = self._spell(found), ""
            text = before + rest
        if before:
            size = len(before)
            if self._parts:
                # Exactly one newline belongs to the markup. strip() would eat a file's indentation.
                before = before.removeprefix(self._parts.pop())
            self._write(value.feed(before))
            if value.container:
                again = value.container + machine.unscan(text, size)
                reader = LiteralReader(layout.dialect, machine.recover)
                return self._go(partial(self._container, reader), again, "arguments")
            if found or rest:
                return machine.unscan(text, size) if found else rest
            return self._stay(layout.value.plain if value.streaming and not machine.held else None)
        if ending is None:
            if found == END:
                return machine.fail("the output ends inside an argument's value")
            return machine.halt() if found == CUT else rest
        self._write(value.finish())
        self._muted, self._parts = False, []
        if ending is Ending.CLOSER:
            return self.enter(rest)
        if not layout.wire.spec.closer_optional:
            machine.recover("missing_closer")
        return self.enter(found + rest)

    def _container(self, reader: LiteralReader, text: str) -> str:
        out, rest = reader.feed(text)
        self._write(out)
        if reader.broken:
            return self._machine.fail("an argument's value starts as JSON and does not go on as JSON")
        return self._go(self._after_container, rest, "arguments") if reader.done else self._stay(reader.plain)

    def _after_container(self, text: str) -> str:
        before, found, rest = self._machine.scan(self._layout.value, text)
        if before.strip(_DEBRIS):
            return self._machine.fail("text follows the JSON of an argument's value")
        if not found:
            return ""
        self._muted = False
        return self.enter(rest if self._layout.value_ends.get(found) is Ending.CLOSER else found + rest)
