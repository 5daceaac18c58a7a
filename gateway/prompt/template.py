"""A checkpoint's chat template, in the environment that transformers gives it."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

import jinja2

from gateway.errors import InvalidRequest, SetupError
from gateway.prompt import positions, scans
from gateway.prompt.sandbox import Sandbox

_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
# The encoder that json.dumps(ensure_ascii=False) would build anew for each value, at twice the cost of using it.
_ENCODE = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, json.encoder.encode_basestring, None, ": ", ", ", False, False, True
)
_ERRORS = (jinja2.TemplateError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError)


class Printed(dict[str, Any]):
    """A mapping that keeps its JSON, as a tool is printed again in every request."""

    json = ""


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    if ensure_ascii or indent is not None or separators or sort_keys:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
    if type(value) is Printed:
        value.json = value.json or "".join(_ENCODE(value, 0))
        return value.json
    return "".join(_ENCODE(value, 0))


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


_ENVIRONMENT = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
_ENVIRONMENT.filters |= {"tojson": tojson, "from_json": json.loads} | scans.FILTERS | positions.FILTERS
_ENVIRONMENT.globals |= {"raise_exception": _raise, "strftime_now": lambda form: datetime.now().strftime(form)}


class Template:
    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        # The tags mark what to train on, and print nothing.
        source = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)
        try:
            tree = positions.count_plainly(scans.shorten(_ENVIRONMENT.parse(source)))
            self._template = _ENVIRONMENT.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise SetupError(f"The chat template has an error in line {error.lineno}: {error.message}") from None
        self._template.globals = {**_ENVIRONMENT.globals, **named_tokens}

    def render(self, context: Mapping[str, Any]) -> str:
        try:
            return self._template.render(context)
        except _ERRORS as error:
            raise InvalidRequest(f"The model's chat template refuses this request: {error}") from None
