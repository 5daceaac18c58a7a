"""Arguments that are one literal, alone or in a JSON object beside the tool's name."""

import json
from collections.abc import Callable, Mapping

from gateway.events import Recovery
from gateway.parsing.literal import Dialect, LiteralReader, read_whole
from gateway.parsing.scanner import Plain
from gateway.vocabulary import CUT, MARK

Recover = Callable[[Recovery], None]


class ArgumentsReader(LiteralReader):
    """Also reads no arguments at all, null, and a string that holds the object."""

    def __init__(self, dialect: Dialect, recover: Recover) -> None:
        super().__init__(dialect, recover)
        self._started = False
        self._wrapped: list[str] | None = None

    @property
    def plain(self) -> Plain | None:
        return super().plain if self._wrapped is None else None

    def feed(self, text: str) -> tuple[str, str]:
        if not self._started:
            text = text.lstrip()
            if not text or text[0] == CUT:
                return "", text
            self._started = True
            if text[0] == "<" or MARK.match(text):
                self.done = True
                return "{}", text
            self._wrapped = [] if text[0] in "\"'nN" else None
            self.broken = text[0] not in "{(\"'nN"
        out, rest = super().feed(text)
        if self._wrapped is None:
            return out, rest
        self._wrapped.append(out)
        if not self.done:
            return "".join(self._wrapped) if self.broken else "", rest
        self._recover("loose_json")
        inner = MARK.sub("\ufffd", json.loads("".join(self._wrapped)) or "").strip() or "{}"
        return read_whole(inner, self._dialect) or inner, rest


class Envelope:
    """Reads `{"name": ..., "arguments": ...}`, with its keys in any order, from just after the brace."""

    def __init__(
        self,
        roles: Mapping[str, str],
        dialect: Dialect,
        recover: Recover,
        start: Callable[[str, str], None],
        write: Callable[[str], None],
        end: Callable[[], None],
    ) -> None:
        """`roles` gives the hole that each key holds. `start` takes the name and the id."""
        self.done = False
        self.broken = False
        self._roles, self._dialect, self._recover = roles, dialect, recover
        self._start, self._write, self._end = start, write, end
        self._reader: LiteralReader | None = None
        self._key: str | None = None
        self._streaming = False
        self._parts: list[str] = []
        self._fields: dict[str, str] = {}  # JSON, by role or by unknown key
        self._started = self._ended = False

    @property
    def plain(self) -> Plain | None:
        return self._reader.plain if self._reader and self._streaming else None

    def feed(self, text: str) -> str:
        while text and not (self.done or self.broken) and text[0] != CUT:
            text = self._in_member(self._reader, text) if self._reader else self._between(text)
        return text

    def _between(self, text: str) -> str:
        text = text.lstrip(" \t\r\n" + ("," if self._key is None else ":"))
        if not text or text[0] == CUT:
            return text
        if self._key is None and (text[0] in "}]<" or MARK.match(text)):
            self._finish(closed=text[0] == "}")
            return text.removeprefix("}")
        if self._key is None and text[0].isalpha():
            self._reader = _BareKey(self._dialect, self._recover)
        elif self._roles.get(self._key or "") == "ARGUMENTS" and "ARGUMENTS" not in self._fields:
            self._reader, self._streaming = ArgumentsReader(self._dialect, self._recover), self._started
        else:
            self._reader = LiteralReader(self._dialect, self._recover)
        return text

    def _in_member(self, reader: LiteralReader, text: str) -> str:
        out, rest = reader.feed(text)
        self._write(out) if self._streaming else self._parts.append(out)
        self.broken = reader.broken
        if reader.done:
            written, self._parts, self._reader, self._streaming = "".join(self._parts), [], None, False
            if self._key is None:
                self._key = _text_of(written)
            else:
                self._fields.setdefault(self._roles.get(self._key) or json.dumps(self._key), written)
                self._key = None
                self._advance()
        return rest

    def _advance(self) -> None:
        if "NAME" in self._fields and not self._started:
            self._started = True
            self._start(_text_of(self._fields["NAME"]), _text_of(self._fields.get("ID", '""')))
        if self._started and "ARGUMENTS" in self._fields and not self._ended:
            self._ended = True
            self._write(self._fields["ARGUMENTS"])
            self._end()

    def _finish(self, *, closed: bool) -> None:
        if not closed:
            self._recover("missing_closer")
        # A model that forgets the arguments key writes the arguments beside the name.
        beside = (f"{key}: {value}" for key, value in self._fields.items() if key[0] == '"' and key != '"type"')
        self._fields.setdefault("ARGUMENTS", "{" + ", ".join(beside) + "}")
        self._advance()
        self.done, self.broken = self._started, not self._started


class _BareKey(LiteralReader):
    def feed(self, text: str) -> tuple[str, str]:
        size = next((at for at, char in enumerate(text) if not (char.isalnum() or char == "_")), len(text))
        self.done = size < len(text)
        return text[:size], text[size:]


def _text_of(written: str) -> str:
    """A key, name or id. One that is no string stays as it was written."""
    return MARK.sub("\ufffd", json.loads(written)) if written.startswith('"') else written
