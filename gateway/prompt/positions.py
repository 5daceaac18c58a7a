"""Give a template's loops plain counters where they ask only for their position.

Jinja's `loop` object runs Python code at each step, and again for most of its attributes.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

_BEFORE, _AFTER = "_items_before", "_items_after"
#: A loop with one of these may leave part of an iterator unread, or pass `loop` on unseen.
_OPAQUE = (nodes.Break, nodes.Macro, nodes.CallBlock, nodes.Block, nodes.Include)


def _position(attribute: str) -> nodes.Expr | None:
    before, after, zero = nodes.Name(_BEFORE, "load"), nodes.Name(_AFTER, "load"), nodes.Const(0)
    return {
        "index0": before,
        "index": nodes.Add(before, nodes.Const(1)),
        "first": nodes.Compare(before, [nodes.Operand("eq", zero)]),
        "last": nodes.Compare(after, [nodes.Operand("eq", zero)]),
    }.get(attribute)


def count_plainly(template: nodes.Template) -> nodes.Template:
    # Inner loops come first, so that any `loop` that is left in a body is taken for that body's own.
    for loop in reversed(list(template.find_all(nodes.For))):
        inside = [node for part in loop.body for node in (part, *part.find_all(nodes.Node))]
        uses = sum(map(_is_loop, inside))
        simple = sum(
            type(node) is nodes.Getattr and _is_loop(node.node) and bool(_position(node.attr)) for node in inside
        )
        if 0 < uses == simple and not (loop.recursive or loop.test or any(map(_is_opaque, inside))):
            loop.body = [_Positions().visit(part) for part in loop.body]
            loop.target = nodes.Tuple([nodes.Name(_BEFORE, "store"), nodes.Name(_AFTER, "store"), loop.target], "store")
            loop.iter = nodes.Filter(loop.iter, "_counted", [], [], None, None)
    template.set_lineno(1)
    return template


def _is_loop(node: nodes.Node) -> bool:
    return type(node) is nodes.Name and node.name == "loop"


def _is_opaque(node: nodes.Node) -> bool:
    """An inner loop that has kept its `loop` object counts too."""
    if type(node) is nodes.For:
        return any(_is_loop(name) for part in node.body for name in part.find_all(nodes.Name))
    return isinstance(node, _OPAQUE)


class _Positions(NodeTransformer):
    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        return (_position(node.attr) if _is_loop(node.node) else None) or self.generic_visit(node)


def _counted(items: Iterable[Any]) -> Iterator[tuple[int, int, Any]]:
    listed = items if type(items) is list else list(items)
    return zip(count(), count(len(listed) - 1, -1), listed)


FILTERS = {"_counted": _counted}
