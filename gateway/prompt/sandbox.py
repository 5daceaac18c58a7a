"""Jinja's sandbox, with the checks left out of the commonest lookups and calls, all of which are harmless."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import nodes, utils
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context, Macro, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset({"index", "index0", "first", "last", "length", "previtem", "nextitem"})
#: Methods that change nothing and reach nothing but their own value, with its type. `format` would reach attributes.
_METHODS = dict.fromkeys(("strip", "lstrip", "rstrip", "startswith", "endswith", "split", "replace"), "str")
_METHODS |= dict.fromkeys(("get", "items", "keys", "values"), "dict")
#: Jinja's commonest tests, as the Python that stands before and after their subject.
_TESTS = {
    "string": ("isinstance(", ", str)"),
    "defined": ("(not isinstance(", ", Undefined))"),
    "none": ("((", ") is None)"),
}


class _Namespace(utils.Namespace):
    """Jinja's own runs two Python functions for each attribute that is read."""

    __getattribute__ = object.__getattribute__

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.__dict__.update(*args, **kwargs)

    def __setitem__(self, name: str, value: Any) -> None:
        self.__dict__[name] = value

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class _Compiler(CodeGenerator):
    """Writes `(SHORTCUT if its condition holds else the sandbox's lookup)`, with the object in `value`."""

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        name, checked = node.attr, f"environment.getattr(value, {node.attr!r})"
        if name in _LOOP_ATTRIBUTES and isinstance(node.node, nodes.Name) and node.node.name == "loop":
            self._either(node.node, frame, f"value.{name}", "LoopContext", checked)
        elif name in _DICT_ATTRIBUTES:
            super().visit_Getattr(node, frame)
        else:
            self._item(node.node, frame, name, checked)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Const) and isinstance(key := node.arg.value, str):
            self._item(node.node, frame, key, f"environment.getitem(value, {key!r})")
        else:
            super().visit_Getitem(node, frame)

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        method = node.node
        plain = not (forward_caller or node.kwargs or node.dyn_args or node.dyn_kwargs)
        if not (plain and isinstance(method, nodes.Getattr) and method.attr in _METHODS):
            super().visit_Call(node, frame, forward_caller=forward_caller)
            return
        checked = f"environment.method(context, value, {method.attr!r})"
        self._either(method.node, frame, f"value.{method.attr}", _METHODS[method.attr], checked)
        self.write("(")
        for argument in node.args:
            self.visit(argument, frame)
            self.write(", ")
        self.write(")")

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        if node.name not in _TESTS or node.args or node.kwargs or node.dyn_args or node.dyn_kwargs:
            super().visit_Test(node, frame)
            return
        before, after = _TESTS[node.name]
        self.write(before)
        subject = node.node
        if isinstance(subject, nodes.Getattr) and subject.attr not in _DICT_ATTRIBUTES:
            # Only the test sees an absent value, so that need not be made anew with its name.
            shortcut = f"value.get({subject.attr!r}, environment.absent)"
            self._either(subject.node, frame, shortcut, "dict", f"environment.getattr(value, {subject.attr!r})")
        else:
            self.visit(subject, frame)
        self.write(after)

    def _item(self, owner: nodes.Node, frame: Frame, key: str, checked: str) -> None:
        self._either(owner, frame, f"value[{key!r}]", "dict", checked, f" and {key!r} in value")

    def _either(self, owner: nodes.Node, frame: Frame, shortcut: str, kind: str, checked: str, also: str = "") -> None:
        self.write(f"({shortcut} if isinstance(value := ")
        self.visit(owner, frame)
        self.write(f", {kind}){also} else {checked})")


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = _Compiler
    absent = Undefined()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.globals["namespace"] = _Namespace

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is _Namespace and attribute in obj.__dict__ and not attribute.startswith("_"):
            return obj.__dict__[attribute]
        if isinstance(obj, dict) and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is not Macro and function is not _Namespace:
            return super().call(context, function, *args, **kwargs)
        kwargs.pop("_loop_vars", None)
        kwargs.pop("_block_vars", None)
        return function(*args, **kwargs) if function is _Namespace else function(context.eval_ctx, *args, **kwargs)

    def method(self, context: Context, obj: Any, name: str) -> Callable[..., Any]:
        return partial(self.call, context, self.getattr(obj, name))
