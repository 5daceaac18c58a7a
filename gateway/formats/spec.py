"""The schema of a format file. docs/formats.md is the guide to it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo
from pydantic import field_validator as check_field

from gateway.settings import Version
from gateway.turn import Effort

HOLE = re.compile(r"\{([A-Z_]+)\}")
VARIABLE = re.compile(r"\{([a-z_]+)\}")

_HOLES = {  # the runs of holes that each kind of pattern may have
    "reasoning": ["TEXT"],
    "answer": ["TEXT"],
    "preamble": ["TEXT"],
    "calls": ["CALLS"],
    "call": ["NAME ARGUMENTS", "ID NAME ARGUMENTS", "NAME ID ARGUMENTS", "NAME ARGUMENTS ID", "ID ARGUMENTS"],
    "argument": ["KEY VALUE", "KEY STRING", "KEY JSON"],
}


def _as_list(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError("put this value in quotes: YAML reads text that starts with { as a mapping")
    return value if isinstance(value, list) else [value]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Texts = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
Regex = Annotated[str, AfterValidator(_compiles)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Patterns(Part):
    reasoning: Texts = []
    """Reasoning, around {TEXT}."""
    answer: Texts = []
    """The answer, around {TEXT}."""
    preamble: Texts = []
    """Text before calls, where the format writes that unlike an answer."""
    calls: Texts = []
    """What wraps all calls of a turn, around {CALLS}."""
    call: Texts = []
    """One call: {NAME}, {ARGUMENTS} and, if the model writes one, {ID}."""
    argument: Texts = []
    """One key/value argument: {KEY}, then {VALUE} (typed by the schema), {STRING} or {JSON}."""

    @check_field(*_HOLES)
    @classmethod
    def _has_its_holes(cls, patterns: list[str], info: ValidationInfo) -> list[str]:
        allowed = _HOLES[str(info.field_name)]
        for pattern in patterns:
            if " ".join(HOLE.findall(pattern)) not in allowed:
                wanted = " or ".join(" ".join(f"{{{hole}}}" for hole in run.split()) for run in allowed[:3])
                raise ValueError(f"{pattern!r} must hold {wanted}, in that order, and no other hole")
            if "\\n" in pattern:
                raise ValueError(f"{pattern!r} holds a backslash and an n. YAML reads \\n only in double quotes")
            if info.field_name == "argument" and not all(HOLE.split(pattern)[::2]):
                raise ValueError(f"{pattern!r} needs text before, between and after its holes")
        return patterns


class Detect(Part):
    """Holds when all of its parts do."""

    template: Texts = []
    """Texts that the chat template holds."""
    template_lacks: Texts = []
    vocabulary: Texts = []
    """Added tokens."""
    vocabulary_lacks: Texts = []


Rules = Annotated[
    list[Detect],
    BeforeValidator(
        lambda rules: [rules] if isinstance(rules, dict) else rules, json_schema_input_type=Detect | list[Detect]
    ),
]


class FromToken(Part):
    token: Regex
    """The variable is the first group of this expression, matched against each added token."""


class Route(Part):
    match: Regex
    """Searched for in the header. The group `name` is the tool's."""
    to: Literal["reasoning", "answer", "call", "builtin", "raw_builtin", "drop"]


class Header(Part):
    """A message header whose fields come in any order and decide together where the body goes."""

    opens: Texts
    closes: str
    routes: list[Route]


class Builtin(Part):
    """Tools that the model was trained with, and calls by other headers than functions."""

    call: Texts
    tools: dict[str, list[str]]
    """The names that each entry of the `builtin_tools` template option brings."""
    raw: Texts = []
    """The names whose body is text, which the client gets as {"input": ...}."""


class Ids(Part):
    alphabet: str = Field("abcdefghijklmnopqrstuvwxyz0123456789", min_length=2)
    length: int | None = Field(None, ge=4, le=64)
    shape: str | None = None
    """An id that holds the tool's {NAME} and the call's {INDEX} in the conversation."""


class Prompt(Part):
    renderer: Literal["template", "harmony"] = "template"
    efforts: dict[Effort, dict[str, Any]] = {}
    """Template options for each reasoning effort. A request gets the nearest one."""
    tools: str | None = None
    """System text around {TOOLS}, for a template that ignores tools."""
    results: str = "{RESULTS}"
    """A user message around {RESULTS}, for a template that ignores calls."""
    result: str = "{TEXT}"
    split_pattern: str | None = None
    """How text is split into words, for a checkpoint that has a tiktoken file."""


class Format(Patterns):
    version: Version
    name: str = Field(min_length=1)
    description: str = ""
    extends: str | None = None
    """A built-in format to take every key from that this file does not set, except `detect`."""
    detect: Rules = []
    """How a built-in format is recognised. Any one rule is enough."""
    variables: dict[str, list[str] | FromToken] = {}
    """Values for {lower_case} holes: alternatives, of which the first is the usual one."""
    stop: Texts = []
    """Tokens that end the turn, beside the checkpoint's own."""
    separator: Texts = []
    """Between two calls."""
    argument_separator: Texts = []
    value_ends: Texts = []
    """Text that ends a value whose closer is missing. {END} is the end of the output."""
    closer_optional: bool = False
    """The grammar, too, lets the model leave out a value's closer."""
    key_order: list[Literal["declared", "sorted"]] = Field(["declared"], min_length=1)
    dialect: Literal["json", "python", "bare"] = "json"
    """How {ARGUMENTS} is written where there is no `argument` pattern."""
    quote: str | None = None
    """In the bare dialect, what stands on both sides of a string."""
    next: str | None = None
    """Between two messages, in a format that gives reasoning, answer and calls a message each."""
    ending: str = ""
    """After the last message, before the stop token."""
    reasoning_repeats: bool = False
    text_after_calls: Literal["keep", "drop"] = "keep"
    header: Header | None = None
    builtin: Builtin | None = None
    ids: Ids = Ids()
    tolerate: Patterns = Patterns()
    """Spellings that the parser reads and the grammar does not offer."""
    prompt: Prompt = Prompt()

    @check_field("stop")
    @classmethod
    def _has_no_holes(cls, texts: list[str]) -> list[str]:
        if any(map(HOLE.search, texts)):
            raise ValueError("a stop token has no holes")
        return texts

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """What is wrong between keys: the key to point at, and the cause."""
        for key, value in self.model_dump(exclude={"prompt", "variables", "detect", "description"}).items():
            for name in set(VARIABLE.findall(str(value))) - set(self.variables):
                yield key, f"{{{name}}} is a variable, and is not under variables. Holes are in upper case"
        if any("{NAME}" not in call for call in self.call) and "{NAME}" not in (self.ids.shape or ""):
            yield "call", "a call without {NAME} needs an ids.shape that holds it"
        opened = any(text.split("{CALLS}")[0].strip() for text in self.calls)
        if not opened and any(call.lstrip().startswith(("{NAME}", "{ID}")) for call in self.call):
            yield "call", "a call needs a marker before its name, here or in calls"
        if not self.argument and any("{KEY}" in text for text in self.tolerate.argument):
            yield "tolerate", "a tolerated argument needs a usual one"
        if (self.dialect == "bare") != bool(self.quote):
            yield "dialect", "quote and the bare dialect go together"
        if (self.header or self.reasoning_repeats) and not self.next:
            yield "header" if self.header else "reasoning_repeats", "this needs next"
        if not self.next and any(not all(map(str.strip, text.split("{TEXT}"))) for text in self.reasoning):
            yield "reasoning", "it needs a marker before and after {TEXT}"
        if not self.call:
            yield "call", "a format needs the pattern of a call"

    def texts(self) -> list[str]:
        """Every text that may hold a marker."""
        texts = [text for part in (self, self.tolerate) for kind in _HOLES for text in getattr(part, kind)]
        texts += [*self.stop, *self.separator, *self.value_ends, self.next or "", self.ending, self.quote or ""]
        return [*texts, *(self.header.opens if self.header else ()), *(self.builtin.call if self.builtin else ())]
