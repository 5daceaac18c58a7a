"""What a JSON Schema allows. The parser types values by it, and the grammar is built from it."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn
from urllib.parse import unquote

import jsonschema_rs

from gateway.errors import InvalidRequest
from gateway.nesting import TOO_DEEP, is_too_deep

Json = dict[str, Any]

MAX_EXPANDED_SIZE = 1_000_000  # subschemas, once every $ref is written out
_MAX_BRANCHES = 2000
TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_ALIASES = {
    "string": ("str", "text", "varchar", "char", "enum"),
    "boolean": ("bool", "binary"),
    "integer": ("int", "uint", "long", "short", "unsigned"),
    "number": ("double", "num", "float"),
    "array": ("array", "list", "tuple"),
    "object": ("object", "dict", "map"),
    "null": ("null", "none"),
}
_IMPLIED_BY = {"object": ("properties", "additionalProperties", "required"), "array": ("items", "prefixItems")}
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf", "nullable", "const")


class Unusable(Exception):
    """Part of a schema cannot be followed."""


class Schema:
    def __init__(self, root: Json) -> None:
        self.root = root
        self._types: dict[str, frozenset[str]] = {}
        if self._size(root, {}) > MAX_EXPANDED_SIZE:
            raise InvalidRequest(f"A schema's $refs expand to more than {MAX_EXPANDED_SIZE:,} subschemas.")

    def branches(self, node: Any) -> list[Json]:
        """Plain schemas of which a value must fit one.

        None has `$ref`, `const` or a combinator at its top, and `type` is one name, or absent for any value.
        """
        branches = []
        for branch in self._flatten(node, ()):
            implied = [name for name, keys in _IMPLIED_BY.items() if any(key in branch for key in keys)]
            names = branch.get("type", implied or None)
            values = [value for value in branch.get("enum", ()) if names is None or fits(value, names)]
            if "enum" in branch and not values:
                # No value fits both, so the type wins. On an array, the list was meant for its items.
                listed = branch.pop("enum")
                branch["items"] = {"allOf": [branch.get("items", {}), {"enum": listed}]}
            if values:
                for name in dict.fromkeys(map(type_of, values)):
                    branches.append({"type": name, "enum": [value for value in values if type_of(value) == name]})
            else:
                branches += [branch] if names is None else [{**branch, "type": name} for name in names]
        return branches

    def parameter(self, key: str) -> Json:
        """The schema of one top-level property."""
        found = [
            properties_of(branch).get(key, branch.get("additionalProperties")) for branch in self.branches(self.root)
        ]
        return {"anyOf": [schema for schema in found if isinstance(schema, dict)] or [{}]}

    def types(self, key: str) -> frozenset[str]:
        """The types that a top-level property names. Empty if it names none."""
        if key not in self._types:
            try:
                branches = self.branches(self.parameter(key))
            except Unusable:
                branches = []
            types = {branch.get("type", "string") for branch in branches}
            if len(self._types) > 1000:  # the model chooses the keys of a free-form object
                self._types.clear()
            self._types[key] = frozenset(types if any("type" in branch for branch in branches) else ())
        return self._types.get(key, frozenset())

    def allows(self, key: str, value: object) -> bool:
        """Whether `value` is valid for one top-level property."""
        if is_too_deep(value):
            return False
        errors = self._validator.iter_errors({key: value}) if self._validator else ()
        return not any(error.instance_path for error in errors)

    def fault(self, value: object) -> str | None:
        """The first rule that `value` breaks. It never quotes the value, so that it can go in an error."""
        if is_too_deep(value):
            return f"it {TOO_DEEP}"
        if self._validator is None or self._validator.is_valid(value):
            return None
        error = next(self._validator.iter_errors(value))
        return "it breaks the rule at #/" + "/".join(map(str, error.schema_path))

    @property
    def checkable(self) -> bool:
        return self._validator is not None

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator | None:
        root = _standard({key: value for key, value in self.root.items() if key != "$schema"})
        # Clients mix drafts and seldom name one; tuple `items` and boolean bounds need the older two.
        for draft in (jsonschema_rs.Draft202012Validator, jsonschema_rs.Draft7Validator, jsonschema_rs.Draft4Validator):
            try:
                return draft(root, validate_formats=False, retriever=_never_fetch)
            except ValueError, jsonschema_rs.ReferencingError:
                continue
        return None

    def _flatten(self, node: Any, following: tuple[str, ...]) -> list[Json]:
        if not isinstance(node, dict):
            return [] if node is False else [{}]
        own = {key: value for key, value in node.items() if key not in _COMBINING}
        if "const" in node:
            own["enum"] = [node["const"]]
        if "enum" in own and not (isinstance(own["enum"], list) and own["enum"]):
            del own["enum"]
        if names := type_names(own.pop("type", None)):
            own["type"] = names

        factors = [self._flatten(part, following) for part in _listed(node.get("allOf"))]
        for keyword in ("anyOf", "oneOf"):
            if options := _listed(node.get(keyword)):
                factors.append([branch for option in options for branch in self._flatten(option, following)])
        if isinstance(reference := node.get("$ref"), str):
            if reference in following:
                raise Unusable("a $ref that leads only to itself")
            factors.append(self._flatten(self._resolve(reference), (*following, reference)))
        branches = [own]
        for factor in factors:
            if len(branches) * len(factor) > _MAX_BRANCHES:
                raise Unusable("too many alternatives")
            branches = [both for left in branches for right in factor if (both := _merge(left, right)) is not None]
        return [*branches, {"type": ["null"]}] if node.get("nullable") is True else branches

    def _resolve(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise Unusable("a $ref to another document")
        if reference[1:2] not in ("", "/"):
            raise Unusable("a $ref to an anchor")
        node: Any = self.root
        try:
            for step in unquote(reference).split("/")[1:]:
                node = node[int(step)] if isinstance(node, list) else node[step.replace("~1", "/").replace("~0", "~")]
        except LookupError, ValueError, TypeError:
            raise Unusable("a dangling $ref") from None
        return node

    def _size(self, node: Any, sizes: dict[str, int]) -> int:
        if isinstance(node, list):
            return sum(self._size(item, sizes) for item in node)
        if not isinstance(node, dict):
            return 0
        size = 1 + sum(self._size(value, sizes) for key, value in node.items() if key not in ("$defs", "definitions"))
        if isinstance(reference := node.get("$ref"), str):
            if reference not in sizes:
                sizes[reference] = 1  # what a recursive use counts for
                try:
                    sizes[reference] = self._size(self._resolve(reference), sizes)
                except Unusable:
                    return size
            size += sizes[reference]
        return size


def type_of(value: object) -> str:
    kinds = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
    return kinds.get(type(value), "null")


def fits(value: object, types: frozenset[str] | list[str]) -> bool:
    kind = type_of(value)
    whole = isinstance(value, float) and value.is_integer()
    return kind in types or (kind == "integer" and "number" in types) or (whole and "integer" in types)


def type_names(declared: object) -> list[str]:
    """Standard names for a `type`, which tools often write in their own language's words."""
    names = (str(name).lower() for name in (declared if isinstance(declared, list) else [declared]) if name)
    return list(dict.fromkeys(kind for name in names for kind, words in _ALIASES.items() if name.startswith(words)))


def properties_of(branch: Json) -> Json:
    properties = branch.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_of(branch: Json) -> list[str]:
    return list(dict.fromkeys(key for key in _listed(branch.get("required")) if isinstance(key, str)))


def number_at(branch: Json, key: str) -> int | float | None:
    value = branch.get(key)
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _merge(left: Json, right: Json) -> Json | None:
    """One plain schema for values that fit both, or None if there are none."""
    both = left | right
    for key in left.keys() & right.keys():
        a, b = left[key], right[key]
        if key == "type":
            narrowed = {"integer"} if {"integer", "number"} <= {*a, *b} and _numeric(a) and _numeric(b) else set()
            both[key] = [name for name in TYPES if (name in a and name in b) or name in narrowed]
        elif key == "enum":
            both[key] = [value for value in a if value in b]
        elif key == "required":
            both[key] = required_of(left) + required_of(right)
        elif key == "properties":
            a, b = properties_of(left), properties_of(right)
            both[key] = a | b | {name: {"allOf": [a[name], b[name]]} for name in a if name in b}
        elif key in ("items", "additionalProperties") and a != b and not isinstance(a, list):
            both[key] = False if a is False or b is False else {"allOf": [a, b]}
        elif number_at(left, key) is not None and number_at(right, key) is not None:
            both[key] = max(a, b) if "min" in key.lower() else min(a, b)
    return None if both.get("type") == [] or both.get("enum") == [] else both


def _numeric(names: list[str]) -> bool:
    return "integer" in names or "number" in names


def _standard(node: Any) -> Any:
    """The schema with `nullable` and type aliases written as the standard has them."""
    if not isinstance(node, dict):
        return [_standard(item) for item in node] if isinstance(node, list) else node
    standard = dict(_standard_items(node))
    return {"anyOf": [standard, {"type": "null"}]} if node.get("nullable") is True else standard


def _standard_items(node: Json) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if key in ("properties", "$defs", "definitions", "patternProperties") and isinstance(value, dict):
            yield key, {name: _standard(schema) for name, schema in value.items()}
        elif key == "type":
            yield key, type_names(value) or list(TYPES)
        elif key in ("enum", "const"):
            yield key, value
        elif value is not None and not (key == "required" and isinstance(value, bool)):
            yield key, _standard(value)


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError("only references inside the schema are followed")
