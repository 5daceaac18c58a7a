"""A checkpoint's chat template, in the environment that transformers gives it."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from gateway.errors import InvalidRequest, SetupError

_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset({"index", "index0", "first", "last", "length", "previtem", "nextitem"})
_PLAIN_STRING_METHODS = frozenset({"strip", "lstrip", "rstrip", "startswith", "endswith", "split", "replace"})
_BUILTIN_METHOD = type("".strip)
_ENCODE = json.JSONEncoder(ensure_ascii=False).encode
_ERRORS = (jinja2.TemplateError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError)


class Printed(dict[str, Any]):
    """A mapping that keeps its JSON, as a tool is printed again in every request."""

    json = ""


class _Sandbox(ImmutableSandboxedEnvironment):
    """Answers the commonest lookups, all of them harmless, without the checks that dominate a render."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if (kind is dict or kind is Printed) and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind is LoopContext and attribute in _LOOP_ATTRIBUTES) or (
            kind is str and attribute in _PLAIN_STRING_METHODS
        ):
            return getattr(obj, attribute)
        if kind is Namespace and attribute[0] != "_":
            return getattr(obj, attribute, self.undefined(obj=obj, name=attribute))
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(function)
        if kind is Macro or (kind is _BUILTIN_METHOD and type(function.__self__) is str):
            kwargs.pop("_loop_vars", None)
            kwargs.pop("_block_vars", None)
            return function(context.eval_ctx, *args, **kwargs) if kind is Macro else function(*args, **kwargs)
        return super().call(context, function, *args, **kwargs)


def _tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    if ensure_ascii or indent is not None or separators or sort_keys:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
    if type(value) is Printed:
        value.json = value.json or _ENCODE(value)
        return value.json
    return _ENCODE(value)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


_ENVIRONMENT = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
_ENVIRONMENT.filters |= {"tojson": _tojson, "from_json": json.loads}
_ENVIRONMENT.globals |= {"raise_exception": _raise, "strftime_now": lambda form: datetime.now().strftime(form)}


class Template:
    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        # The tags mark what to train on, and print nothing.
        source = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)
        try:
            self._template = _ENVIRONMENT.from_string(source, globals=dict(named_tokens))
        except jinja2.TemplateSyntaxError as error:
            raise SetupError(f"The chat template has an error in line {error.lineno}: {error.message}") from None

    def render(self, context: Mapping[str, Any]) -> str:
        try:
            return self._template.render(context)
        except _ERRORS as error:
            raise InvalidRequest(f"The model's chat template refuses this request: {error}") from None
