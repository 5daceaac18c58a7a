"""Write calls as a model would: for detection, and for templates that leave past calls out."""

import json
import re
from collections.abc import Sequence
from typing import Any

from gateway.formats.patterns import Pattern, Variables, expand
from gateway.formats.spec import Format
from gateway.turn import Call


class Writer:
    def __init__(self, spec: Format, variables: Variables) -> None:
        self._spec = spec
        self._variables = variables

    def calls(self, calls: Sequence[Call]) -> str:
        separator = self._usual(self._spec.separator, "").text
        return self._usual(self._spec.calls, "{CALLS}").fill(CALLS=separator.join(map(self.call, calls)))

    def call(self, call: Call) -> str:
        arguments = self._arguments(call.arguments if isinstance(call.arguments, dict) else {})
        return self._usual(self._spec.call, "").fill(ID=call.id, NAME=call.name, ARGUMENTS=arguments)

    def _usual(self, texts: list[str], default: str) -> Pattern:
        return Pattern.parse(expand(texts or [default], self._variables)[0])

    def _arguments(self, arguments: dict[str, Any]) -> str:
        spec = self._spec
        if spec.argument:
            separator = self._usual(spec.argument_separator, "").text
            return separator.join(self._pair(key, value) for key, value in arguments.items())
        if spec.dialect == "python":
            pairs = (f"{key}={_json(v) if isinstance(v, str) else repr(v)}" for key, v in arguments.items())
            return f"({', '.join(pairs)})"
        return self._bare(arguments) if spec.dialect == "bare" else _json(arguments)

    def _pair(self, key: str, value: object) -> str:
        hole = "{STRING}" if isinstance(value, str) else "{JSON}"
        text = value if isinstance(value, str) else _json(value)
        pattern = self._usual([p for p in self._spec.argument if hole in p], self._spec.argument[0])
        return pattern.fill(KEY=key, VALUE=text, STRING=text, JSON=text)

    def _bare(self, value: object) -> str:
        match value:
            case str():
                return f"{self._spec.quote}{value}{self._spec.quote}"
            case dict():
                keys = sorted(value) if self._spec.key_order[0] == "sorted" else value
                return "{" + ",".join(f"{key}:{self._bare(value[key])}" for key in keys) + "}"
            case list():
                return "[" + ",".join(map(self._bare, value)) + "]"
        return _json(value)


def squeezed(text: str) -> str:
    return re.sub(r"\s+", "", text)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
