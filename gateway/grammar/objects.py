"""The members of an object: every required key is there, and no optional one is lost to order."""

from collections.abc import Mapping, Sequence

from gateway.grammar.tree import NOTHING, Node, Rules, alt, repeat, separated, seq

_ANY_ORDER_UP_TO = 3  # required keys; each one more doubles the grammar
_LONGEST_BOUNDED_RUN = 40


def members(
    rules: Rules,
    required: Mapping[str, Node],
    optional: Sequence[Node],
    extra: Node,
    separator: Node,
    key_order: Sequence[str],
) -> Node:
    """Optional members may stand anywhere among the required ones, as may any number of `extra` ones.

    A run of optional members may repeat one, since forbidding that takes a rule for every subset.
    The parser drops the repeat. Each run is bounded, so that a model cannot repeat itself for ever.
    """
    if NOTHING in required.values():
        return NOTHING
    free = rules.share(alt(*optional, extra))
    most = len(optional) if extra == NOTHING and len(optional) <= _LONGEST_BOUNDED_RUN else None
    if not required:
        return separated(free, separator, 0, most)
    pairs = {key: rules.share(node) for key, node in required.items()}
    run = rules.share(repeat(seq(separator, free), 0, most))

    def chain(keys: Sequence[str]) -> Node:
        return seq(*(part for key in keys for part in (separator, pairs[key], run)))

    def any_order(keys: Sequence[str]) -> list[list[str]]:
        return [[key, *rest] for key in keys for rest in any_order([k for k in keys if k != key])] or [[]]

    if len(pairs) <= _ANY_ORDER_UP_TO:
        orders = any_order(list(pairs))
    else:
        orders = [sorted(pairs) if order == "sorted" else list(pairs) for order in key_order]
    leading = repeat(seq(free, separator), 0, most)
    return seq(leading, alt(*(seq(pairs[first], run, chain(rest)) for first, *rest in orders)))
