"""A JSON Schema as a grammar for values in one dialect."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from gateway.grammar.dialects import Json as Dialect
from gateway.grammar.numbers import number
from gateway.grammar.objects import members
from gateway.grammar.regex import MAX_REPEAT, Char, from_regex
from gateway.grammar.tree import (
    LAST_CHAR,
    NOTHING,
    Node,
    Unsupported,
    alt,
    optional,
    repeat,
    separated,
    seq,
)
from gateway.schema import TYPES, Json, Schema, Unusable, number_at, properties_of, required_of

_DAY = r"(0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|[12]\d)"
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)?"
_FORMATS = {
    "date": rf"^\d{{4}}-({_DAY})$",
    "time": f"^{_TIME}$",
    "date-time": rf"^\d{{4}}-({_DAY})T{_TIME}$",
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
}
_NOT_ENFORCED = (
    *("not", "if", "contains", "uniqueItems", "dependentRequired", "dependentSchemas", "dependencies"),
    *("minProperties", "maxProperties", "patternProperties"),
)
_ANYWHERE = ((0, LAST_CHAR),)


class Values:
    def __init__(self, dialect: Dialect, schema: Schema, loosen: Callable[[str], None], *, strict: bool) -> None:
        """`loosen` is told of each part of the schema that the grammar does not enforce."""
        self.dialect, self.schema, self.loosen = dialect, schema, loosen
        self._rules = dialect.rules
        self._strict = strict

    def branches(self, node: Any) -> list[Json]:
        try:
            branches = self.schema.branches(node)
        except Unusable as error:
            self.loosen(str(error))
            return [{}]
        for keyword in _NOT_ENFORCED:
            if any(branch.get(keyword) for branch in branches):
                self.loosen(keyword)
        return branches

    def value(self, node: Any) -> Node:
        written = msgspec.json.encode(node)
        # A reference means something else in each schema; everything else is shared between tools.
        key = type(self.dialect).__name__, self._strict, written, id(self.schema) if b'"$ref"' in written else 0
        return self._rules.define(key, lambda: self._rules.share(alt(*map(self.branch, self.branches(node)))))

    def branch(self, branch: Json) -> Node:
        dialect = self.dialect
        if "enum" in branch:
            return alt(*map(self.constant, branch["enum"]))
        match branch.get("type"):
            case "string":
                body = self.string_body(branch)
                return dialect.constrained(body) if body else dialect.string(self.least_length(branch))
            case "integer" | "number":
                node, exact = number(branch, self._rules)
                if not exact:
                    self.loosen("multipleOf")
                if node == NOTHING:
                    self.loosen("bounds that no number fits")
                    return number({"type": branch["type"]}, self._rules)[0]
                return node
            case "boolean":
                return alt(*dialect.words[0], *dialect.words[1])
            case "null":
                return alt(*dialect.words[2])
            case "array":
                return self._array(branch)
            case "object":
                return self.object(branch, dialect, "{}", closed=False)
        return alt(*(self.value({"type": name}) for name in TYPES if name != "integer"))

    def constant(self, value: object) -> Node:
        dialect = self.dialect
        if isinstance(value, dict | list):
            if isinstance(value, list):
                brackets, items = "[]", [self.constant(item) for item in value]
            else:
                brackets, items = "{}", [seq(dialect.key(key), self.constant(item)) for key, item in value.items()]
            return seq(brackets[0], *[part for item in items for part in (dialect.comma, item)][1:], brackets[1])
        if isinstance(value, str):
            return dialect.exact(value)
        if value is None or isinstance(value, bool):
            return alt(*dialect.words[2 if value is None else 0 if value else 1])
        return seq(repr(value))

    def string_body(self, branch: Json) -> Callable[[Char], Node] | None:
        """What decides a string's characters, or None if any text of its least length will do."""
        pattern = branch.get("pattern") or _FORMATS.get(str(branch.get("format")))
        least, most = self.least_length(branch), _count(branch, "maxLength")
        if isinstance(pattern, str):
            try:
                from_regex(pattern, lambda ranges: seq("."), search=True)
            except Unsupported as error:
                self.loosen(str(error))
            else:
                if most is not None or least:
                    self.loosen("a length beside a pattern")
                return lambda char: from_regex(pattern, char, search=True)
        if most is None:
            return None
        # Counting characters slows every token of the string, which is worth it only to spare a strict tool an error.
        if self._strict and least <= most <= MAX_REPEAT:
            return lambda char: repeat(self._rules.share(char(_ANYWHERE)), least, most)
        self.loosen("maxLength")
        return None

    def least_length(self, branch: Json) -> int:
        least = _count(branch, "minLength") or 0
        if least > MAX_REPEAT:
            self.loosen("minLength")
        return min(least, MAX_REPEAT)

    def object(self, branch: Json, keys: Dialect, brackets: str, *, closed: bool) -> Node:
        inside = self.members(
            branch,
            lambda name, schema: seq(keys.key(name), self.value(schema)),
            lambda names, schema: seq(keys.other_key(names), self.value(schema)),
            keys.comma,
            closed=closed,
        )
        return seq(brackets[0], keys.space, inside, keys.space, brackets[1])

    def members(
        self,
        branch: Json,
        declared: Callable[[str, Any], Node],
        other: Callable[[Sequence[str], Any], Node],
        separator: Node,
        *,
        closed: bool,
    ) -> Node:
        """With `closed`, an empty `properties` means no keys. Elsewhere it means any."""
        properties, names = properties_of(branch), required_of(branch)
        more = branch.get("additionalProperties")
        if more is None or branch.get("patternProperties"):
            listed = bool(properties) or (closed and "properties" in branch)
            more = not listed or bool(branch.get("patternProperties"))
        if more is not False and branch.get("propertyNames") not in (None, {"type": "string"}):
            self.loosen("propertyNames")
        schemas = properties | {name: more or {} for name in names if name not in properties}
        pairs = {name: declared(name, schema) for name, schema in schemas.items()}
        return members(
            self._rules,
            {name: pair for name, pair in pairs.items() if name in names},
            [pair for name, pair in pairs.items() if name not in names and pair != NOTHING],
            NOTHING if more is False else other(list(schemas), more),
            separator,
            self.dialect.wire.spec.key_order,
        )

    def _array(self, branch: Json) -> Node:
        dialect, items = self.dialect, branch.get("items", {})
        prefix = branch.get("prefixItems")
        if isinstance(items, list):
            prefix, items = items, branch.get("additionalItems", {})
        prefix = prefix if isinstance(prefix, list) else []
        least, most = _count(branch, "minItems") or 0, _count(branch, "maxItems")
        if least > MAX_REPEAT or (most is not None and not least <= most <= MAX_REPEAT):
            self.loosen("an item count")
            least, most = min(least, MAX_REPEAT), None
        prefix = prefix[:most]
        if not prefix:
            inside = separated(self.value(items), dialect.comma, least, most)
        else:
            size = len(prefix)
            inside = repeat(seq(dialect.comma, self.value(items)), max(least - size, 0), most and most - size)
            for index in reversed(range(size)):
                inside = seq(dialect.comma if index else "", self.value(prefix[index]), inside)
                inside = self._rules.share(inside if index < least else optional(inside))
        return seq("[", dialect.space, inside, dialect.space, "]")


def _count(branch: Json, key: str) -> int | None:
    value = number_at(branch, key)
    return None if value is None or value < 0 else int(value)
