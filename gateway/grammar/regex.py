"""A regular expression as a grammar tree."""

import re
import warnings
from collections.abc import Callable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from gateway.grammar.tree import EMPTY, Node, Ranges, Unsupported, alt, complement, ranges_of, repeat, seq

MAX_REPEAT = 256
_MAX_WRITTEN_OUT = 20_000  # characters, once every repeat is
_LINE: Ranges = complement(ranges_of("\n\r\u2028\u2029"))
_NOT_ASCII = (0x80, 0x10FFFF)
_DIGIT, _WORD, _SPACE = [(48, 57)], [(48, 57), (65, 90), (95, 95), (97, 122)], [(9, 13), (32, 32)]
_UNICODE_SPACE = [
    *_SPACE,
    (0x1C, 0x1F),
    (0x2000, 0x200A),
    *ranges_of("\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"),
]
# Validators disagree on whether these classes reach beyond ASCII, so each holds what all of them accept.
_CLASSES = {
    "CATEGORY_DIGIT": _DIGIT,
    "CATEGORY_WORD": _WORD,
    "CATEGORY_SPACE": _SPACE,
    "CATEGORY_NOT_DIGIT": complement(_DIGIT),
    "CATEGORY_NOT_WORD": complement([*_WORD, _NOT_ASCII]),
    "CATEGORY_NOT_SPACE": complement(_UNICODE_SPACE),
}

#: Gives the grammar for one character out of some ranges, as the surrounding syntax writes it.
Char = Callable[[Ranges], Node]


def from_regex(pattern: str, char: Char, *, search: bool = False) -> Node:
    """With `search`, as in JSON Schema, the pattern may match anywhere unless it is anchored."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _parser.parse(re.sub(r"\(\?<(?=\w)", "(?P<", pattern))
    except (re.error, OverflowError) as error:
        raise Unsupported(f"a pattern that cannot be read ({error})") from None
    if parsed.state.flags & ~re.UNICODE:
        raise Unsupported("a pattern with flags")
    if _size(parsed) > _MAX_WRITTEN_OUT:
        raise Unsupported("a pattern that repeats too much")
    padding = repeat(char(_LINE)) if search else EMPTY
    return _sequence(list(parsed), char, padding, padding)


def _sequence(items: list[Any], char: Char, before: Node | None, after: Node | None) -> Node:
    """`before` and `after` are what may stand outside the match, or None where this is not its edge."""
    if before is not None and items and _is_anchor(items[0], "AT_BEGINNING"):
        return _sequence(items[1:], char, EMPTY, after)
    if after is not None and items and _is_anchor(items[-1], "AT_END"):
        return _sequence(items[:-1], char, before, EMPTY)
    if not items:
        return seq(before or EMPTY, after or EMPTY)
    last = len(items) - 1
    return seq(*(_item(i, char, None if n else before, after if n == last else None) for n, i in enumerate(items)))


def _item(item: tuple[Any, Any], char: Char, before: Node | None, after: Node | None) -> Node:
    kind, value = str(item[0]), item[1]
    if kind == "BRANCH":
        return alt(*(_sequence(list(option), char, before, after) for option in value[1]))
    if kind == "SUBPATTERN" and not value[1]:
        return _sequence(list(value[3]), char, before, after)
    if kind in ("MAX_REPEAT", "MIN_REPEAT"):
        most = None if value[1] == _parser.MAXREPEAT else value[1]
        if max(value[0], most or 0) > MAX_REPEAT:
            raise Unsupported(f"a pattern that counts past {MAX_REPEAT}")
        node = repeat(_sequence(list(value[2]), char, None, None), value[0], most)
    else:
        node = char(_ranges(kind, value))
    return seq(before or EMPTY, node, after or EMPTY)


def _ranges(kind: str, value: Any) -> Ranges:
    match kind:
        case "LITERAL":
            return ((value, value),)
        case "NOT_LITERAL":
            return complement([(value, value)])
        case "RANGE":
            return (value,)
        case "ANY":
            return _LINE
        case "CATEGORY":
            return tuple(_CLASSES[str(value)])
        case "IN":
            members = [r for member, inner in value if str(member) != "NEGATE" for r in _ranges(str(member), inner)]
            return complement(members) if str(value[0][0]) == "NEGATE" else tuple(members)
    raise Unsupported("a pattern with a lookaround, a backreference or an inner anchor")


def _is_anchor(item: tuple[Any, Any], name: str) -> bool:
    return str(item[0]) == "AT" and str(item[1]).startswith(name)


def _size(items: Any) -> int:
    size = 0
    for kind, value in items:
        if str(kind) == "BRANCH":
            size += sum(map(_size, value[1]))
        elif str(kind) == "SUBPATTERN":
            size += _size(value[3])
        elif str(kind).endswith("_REPEAT"):
            size += _size(value[2]) * (value[0] + 1 if value[1] == _parser.MAXREPEAT else value[1])
        else:
            size += 1
    return size
