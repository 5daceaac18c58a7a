"""Shorten the loops with which templates search the history once for each message.

As published, their cost grows with the square of the history. Each rewrite skips only iterations that leave no trace,
and a loop that does not have exactly the expected shape stays as it is.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jinja2 import nodes, pass_context
from jinja2.filters import sync_do_selectattr
from jinja2.runtime import Context
from jinja2.visitor import NodeTransformer

#: The keys that lead from a variable to a value.
Path = tuple[str, ...]

_LOOKUPS = (nodes.Name, nodes.Const, nodes.List, nodes.Getattr, nodes.Getitem)
_LOGIC = (nodes.And, nodes.Or, nodes.Not, nodes.Compare, nodes.Operand, nodes.Test)
_POSITION = "_position_in_scan"
_WORTH_AN_INDEX = 16


def shorten(template: nodes.Template) -> nodes.Template:
    _Shortener({target.attr for target in template.find_all(nodes.NSRef)}).visit(template)
    template.set_lineno(1)
    return template


class _Shortener(NodeTransformer):
    def __init__(self, assigned: set[str]) -> None:
        self._assigned = assigned  # the attributes of namespaces, which are all that a template can change

    def visit_For(self, loop: nodes.For) -> nodes.For:
        if _is_plain(loop) and isinstance(loop.body[0], nodes.If):
            _ = _stop_at_flag(loop, loop.body[0]) or _take_last_match(loop, loop.body[0])
        if _is_plain(loop):
            self._look_up(loop)
        self.generic_visit(loop)
        return loop

    def _look_up(self, outer: nodes.For) -> None:
        """`for m in messages: for call in m.tool_calls: if call.id == wanted: …` visits only the messages with it."""
        if any(name.name == "loop" for name in outer.find_all(nodes.Name)):
            return
        variables, paths, node = [_variable(outer)], list[Path](), outer.body[0]
        while True:
            if isinstance(node, nodes.For) and _is_plain(node) and (path := _path(node.iter))[:1] == (variables[-1],):
                variables.append(_variable(node))
                paths.append(path[1:])
            elif isinstance(node, nodes.If) and _is_bare(node) and _is_pure(node.test):
                for own, wanted in _equalities(node.test):
                    fixed = (other := _path(wanted)) and other[0] not in variables and self._assigned.isdisjoint(other)
                    if fixed and (path := _path(own))[:1] == (variables[-1],):
                        source = nodes.Name(other[0], "load"), nodes.Const(other[1:])
                        outer.iter = _filter(outer.iter, "_holding", nodes.Const((*paths, path[1:])), *source)
                        return
            else:
                return
            if len(node.body) != 1:
                return
            node = node.body[0]


def _stop_at_flag(loop: nodes.For, branch: nodes.If) -> bool:
    """`if ns.done: (nothing) elif …` and `if not ns.done: …` stand for a `break`, which plain Jinja lacks."""
    if not branch.body:
        flag = branch.test
    elif isinstance(branch.test, nodes.Not) and _is_bare(branch):
        flag = branch.test.node
    else:
        return False
    # What is left of an iterator could be read later, so the sequence must be the loop's own.
    own = isinstance(loop.iter, nodes.Call) and _path(loop.iter.node) == ("range",)
    own = own or (isinstance(loop.iter, nodes.Getitem) and isinstance(loop.iter.arg, nodes.Slice))
    if not own or _path(flag)[:1] in ((), ("loop",), (_variable(loop),)):
        return False
    loop.body.insert(0, nodes.If(flag, [nodes.Break()], [], []))
    return True


def _take_last_match(loop: nodes.For, branch: nodes.If) -> bool:
    """`if … and loop.index0 < end: set ns.last = loop.index0` runs backwards from `end`, up to its first match."""
    if not (_is_bare(branch) and _is_pure(branch.test) and len(branch.body) == 1):
        return False
    store = branch.body[0]
    if not (isinstance(store, nodes.Assign) and isinstance(store.target, nodes.NSRef) and _is_position(store.node)):
        return False
    conditions = list(_conditions(branch.test))
    bound = next((test for test in conditions if _is_position(getattr(test, "expr", None))), None)
    if not (isinstance(bound, nodes.Compare) and [operand.op for operand in bound.ops] == ["lt"]):
        return False
    end, item = bound.ops[0].expr, _variable(loop)
    names = {name.name for test in conditions if test is not bound for name in _all(test) if type(name) is nodes.Name}
    if names - {item} or not isinstance(end, nodes.Name) or {item, "loop"} & {end.name, store.target.name}:
        return False
    bound.expr = store.node = nodes.Name(_POSITION, "load")
    loop.target = nodes.Tuple([nodes.Name(_POSITION, "store"), loop.target], "store")
    loop.iter = _filter(loop.iter, "_backwards", end)
    branch.body.append(nodes.Break())
    return True


def _is_plain(loop: nodes.For) -> bool:
    return bool(_variable(loop)) and len(loop.body) == 1 and not (loop.else_ or loop.test or loop.recursive)


def _variable(loop: nodes.For) -> str:
    return loop.target.name if isinstance(loop.target, nodes.Name) else ""


def _is_bare(branch: nodes.If) -> bool:
    return not (branch.elif_ or branch.else_)


def _is_pure(test: nodes.Node) -> bool:
    return all(isinstance(node, _LOOKUPS + _LOGIC) for node in _all(test))


def _is_position(node: nodes.Node | None) -> bool:
    return node is not None and _path(node) == ("loop", "index0")


def _all(node: nodes.Node) -> list[nodes.Node]:
    return [node, *node.find_all(nodes.Node)]


def _path(node: nodes.Node) -> Path:
    """`a.b["c"]` as ("a", "b", "c"). Empty for any other expression."""
    match node:
        case nodes.Name(name=name):
            return (name,)
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=str(key))):
            return (*start, key) if (start := _path(owner)) and not hasattr(dict, key) else ()
    return ()


def _conditions(test: nodes.Node) -> Iterator[nodes.Node]:
    if isinstance(test, nodes.And):
        yield from _conditions(test.left)
        yield from _conditions(test.right)
    else:
        yield test


def _equalities(test: nodes.Node) -> Iterator[tuple[nodes.Expr, nodes.Expr]]:
    """The pairs, in both orders, that must be equal for `test` to hold."""
    for condition in _conditions(test):
        if isinstance(condition, nodes.Compare) and [operand.op for operand in condition.ops] == ["eq"]:
            yield condition.expr, condition.ops[0].expr
            yield condition.ops[0].expr, condition.expr


def _filter(subject: nodes.Node, name: str, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(subject, name, list(arguments), [], None, None)


def _backwards(items: Iterable[Any], end: Any) -> Iterator[tuple[int, Any]]:
    listed = items if type(items) is list else list(items)
    size = min(len(listed), end) if type(end) is int else len(listed)
    return ((position, listed[position]) for position in reversed(range(size)))


@pass_context
def _holding(context: Context, items: Any, paths: Sequence[Path], wanted: Any, keys: Path) -> Any:
    """The items that may hold the value that `keys` lead to in `wanted`.

    Each of the `paths` but the last leads to a list, in whose items the next one starts.
    """
    for key in keys:
        wanted = wanted.get(key) if isinstance(wanted, dict) else None
    if type(items) is not list or len(items) < _WORTH_AN_INDEX or type(wanted) is not str:
        return items
    indexes = vars(context).setdefault("indexes", {})
    if paths not in indexes or indexes[paths][0] is not items:
        indexes[paths] = items, _index(items, paths)
    index = indexes[paths][1]
    return items if index is None else index.get(wanted, ())


def _index(items: list[Any], paths: Sequence[Path]) -> dict[str, list[Any]] | None:
    """None unless the items are plain data of the shape that the paths expect."""
    index: dict[str, list[Any]] = {}
    for item in items:
        values = [item]
        for number, path in enumerate(paths):
            if number:
                if not all(type(value) is list for value in values):
                    return None
                values = [inner for value in values for inner in value]
            for key in path:
                if not all(isinstance(value, dict) for value in values):
                    return None
                values = [value[key] for value in values if value.get(key) is not None]
        for text in {value for value in values if isinstance(value, str)}:
            index.setdefault(text, []).append(item)
    return index


@pass_context
def _selectattr(context: Context, items: Any, *args: Any, **kwargs: Any) -> Any:
    """Jinja's filter takes a microsecond for each item, so those that plainly differ are left out first."""
    match args:
        case (str(key), "equalto" | "eq" | "==", str(wanted)) if type(items) is list and key.isidentifier():
            items = [item for item in items if type(item) is not dict or item.get(key) == wanted]
    return sync_do_selectattr(context, items, *args, **kwargs)


FILTERS = {"_backwards": _backwards, "_holding": _holding, "selectattr": _selectattr}
