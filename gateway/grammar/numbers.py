"""Numbers within bounds, as grammars over their digits."""

import math
from decimal import Decimal

from gateway.grammar.tree import EMPTY, NOTHING, Node, Rules, alt, chars, one_of, optional, repeat, seq
from gateway.schema import Json, number_at

Bound = tuple[Decimal, bool] | None  # the value, and whether it is excluded
_MAX_DIGITS = 40
_MAX_LISTED = 200
_MAX_MODULUS = 60


def _digits(low: int = 0, high: int = 9) -> Node:
    return chars([(48 + low, 48 + high)]) if low <= high else NOTHING


DIGIT = _digits()
_NATURAL = alt("0", seq(_digits(1), repeat(DIGIT)))
# Two digits of exponent keep every number finite for a client that reads it as a float.
_EXPONENT = optional(one_of("eE"), optional(one_of("+-")), DIGIT, optional(DIGIT))
_UNSIGNED = seq(_NATURAL, optional(".", DIGIT, repeat(DIGIT)), _EXPONENT)


def number(schema: Json, rules: Rules) -> tuple[Node, bool]:
    """The grammar for an integer or number schema, and whether it enforces all of it."""
    low, high = _bound(schema, "minimum", "exclusiveMinimum", 1), _bound(schema, "maximum", "exclusiveMaximum", -1)
    step = number_at(schema, "multipleOf")
    if schema["type"] == "number" and not (step and step == int(step)):
        return rules.define(("number", low, high), lambda: _signed_decimal(low, high)), not step
    least = None if low is None else math.floor(low[0]) + 1 if low[1] else math.ceil(low[0])
    most = None if high is None else math.ceil(high[0]) - 1 if high[1] else math.floor(high[0])
    if step and step == int(step) > 1 and (multiples := _multiples(int(step), least, most, rules)):
        return multiples, True
    return rules.define(("integer", least, most), lambda: _integer(least, most)), step in (None, 1)


def _bound(schema: Json, inclusive: str, exclusive: str, direction: int) -> Bound:
    found = [(number_at(schema, inclusive), schema.get(exclusive) is True), (number_at(schema, exclusive), True)]
    bounds = [(Decimal(str(value)), open_) for value, open_ in found if value is not None]
    bounds = [bound for bound in bounds if not bound[0] or abs(bound[0].adjusted()) < _MAX_DIGITS]
    return max(bounds, key=lambda bound: (bound[0] * direction, bound[1]), default=None)


def _multiples(step: int, least: int | None, most: int | None, rules: Rules) -> Node | None:
    if least is not None and most is not None:
        first = -(-least // step) * step
        return alt(*map(str, range(first, most + 1, step))) if (most - least) // step < _MAX_LISTED else None
    if step > _MAX_MODULUS or most is not None or not (least is None or 0 <= least <= step):
        return None

    def after(remainder: int) -> Node:
        def build() -> Node:
            more = (seq(str(digit), after((remainder * 10 + digit) % step)) for digit in range(10))
            return alt(NOTHING if remainder else EMPTY, *more)

        return rules.define(("remainder", step, remainder), build)

    positive = alt(*(seq(str(digit), after(digit % step)) for digit in range(1, 10)))
    return alt(NOTHING if least else "0", seq(optional("-") if least is None else "", positive))


def _integer(least: int | None, most: int | None) -> Node:
    negative = _natural(1 if most is None else max(-most, 1), None if least is None else -least)
    return alt(_natural(max(least or 0, 0), most), seq("-", negative))


def _natural(least: int, most: int | None) -> Node:
    if most is not None and most < least:
        return NOTHING
    shortest, longest = len(str(least)), len(str(least if most is None else most))
    if most is None:
        return alt(_between(str(least), "9" * shortest), seq(_digits(1), repeat(DIGIT, shortest)))
    if shortest == longest:
        return _between(str(least), str(most))
    middle = seq(_digits(1), repeat(DIGIT, shortest, longest - 2))
    return alt(_between(str(least), "9" * shortest), middle, _between("1".ljust(longest, "0"), str(most)))


def _between(low: str, high: str) -> Node:
    """Digit strings of one length, from `low` to `high`."""
    size = len(low) - 1
    if size < 0:
        return EMPTY
    a, b = int(low[0]), int(high[0])
    if a == b:
        return seq(low[0], _between(low[1:], high[1:]))
    if not low[1:].strip("0") and not high[1:].strip("9"):
        return seq(_digits(a, b), repeat(DIGIT, size, size))
    inner = seq(_digits(a + 1, b - 1), repeat(DIGIT, size, size))
    return alt(seq(low[0], _between(low[1:], "9" * size)), inner, seq(high[0], _between("0" * size, high[1:])))


def _signed_decimal(low: Bound, high: Bound) -> Node:
    def mirrored(bound: Bound) -> Bound:
        return bound and (-bound[0], bound[1])

    return alt(_decimal(low, high), seq("-", _decimal(mirrored(high), mirrored(low))))


def _decimal(low: Bound, high: Bound) -> Node:
    """Unsigned decimals. A bounded one has no exponent, but can have every value."""
    if low is None or low[0] < 0:
        low = Decimal(0), False
    if high is None and low == (Decimal(0), False):
        return _UNSIGNED
    if high is not None and high[0] < low[0]:
        return NOTHING
    first, last = int(low[0]), None if high is None else int(high[0])
    above = _fraction_of(low[0]), low[1]
    below = high and (_fraction_of(high[0]), high[1])

    def point(above: tuple[str, bool] | None, below: tuple[str, bool] | None) -> Node:
        return alt(EMPTY if _may_end(above, below) else NOTHING, seq(".", _fraction(above, below)))

    if first == last:
        return seq(str(first), point(above, below))
    inner = seq(_natural(first + 1, None if last is None else last - 1), point(None, None))
    return alt(seq(str(first), point(above, None)), inner, seq(str(last), point(None, below)) if below else NOTHING)


def _fraction_of(value: Decimal) -> str:
    return format(value, "f").partition(".")[2].rstrip("0")


def _may_end(above: tuple[str, bool] | None, below: tuple[str, bool] | None) -> bool:
    return above in (None, ("", False)) and below != ("", True)


def _fraction(above: tuple[str, bool] | None, below: tuple[str, bool] | None) -> Node:
    """One or more digits after the point. A bound holds the digits that are left to compare with."""
    if above == ("", False):
        above = None
    if below and not below[0]:
        return NOTHING if below[1] or above else repeat(_digits(0, 0), 1)
    if not below and not (above and above[0]):
        return seq(repeat(_digits(0, 0)), _digits(1), repeat(DIGIT)) if above else repeat(DIGIT, 1)
    a, b = int(above[0][:1] or 0) if above else -1, int(below[0][0]) if below else 10
    options = [seq(_digits(a + 1, b - 1), repeat(DIGIT))]
    for digit in sorted({a, b} - {-1, 10}):
        rest_above = (above[0][1:], above[1]) if above and digit == a else None
        rest_below = (below[0][1:], below[1]) if below and digit == b else None
        ends = EMPTY if _may_end(rest_above, rest_below) else NOTHING
        options.append(seq(str(digit), alt(ends, _fraction(rest_above, rest_below))))
    return alt(*options)
