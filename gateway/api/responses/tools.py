"""The tools of a Responses request, flattened to functions in a way that can be undone."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

from gateway.api import custom_tools
from gateway.api.fields import function_of
from gateway.errors import InvalidRequest
from gateway.turn import Json

SEARCH = "tool_search"
_WITHOUT_SCHEMA = ("computer", "local_shell", "shell", "apply_patch")


class Tool(BaseModel):
    type: str = "function"
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: dict[str, str] | None = None
    tools: list[Tool] | None = None
    execution: str | None = None
    defer_loading: bool | None = None


class Callee(NamedTuple):
    """What the client calls a tool."""

    kind: Literal["function", "custom", "search"]
    name: str
    namespace: str | None = None


class Tools:
    def __init__(self, declared: list[Tool], found: list[Tool]) -> None:
        """`found` are the tools that earlier searches have loaded."""
        self.functions: list[Json] = []
        self.callees: dict[str, Callee] = {}
        self._flat_names: dict[Callee, str] = {}
        self.dropped = 0
        self._searches = any(tool.type == SEARCH and tool.execution == "client" for tool in declared)
        for tool in declared:
            self._add(tool, None, loaded=False)
        for tool in found:
            self._add(tool, None, loaded=True)

    def flat_name(self, name: str, namespace: str | None) -> str:
        known = self._flat_names.get
        flat = known(Callee("function", name, namespace)) or known(Callee("custom", name, namespace))
        return flat or _joined(name, namespace)

    def _add(self, tool: Tool, namespace: Tool | None, *, loaded: bool) -> None:
        if tool.type.startswith(_WITHOUT_SCHEMA):
            raise InvalidRequest(f"Tools of type {tool.type[:40]} have no schema to show a model.", param="tools")
        if tool.type == SEARCH and tool.execution == "client":
            self._keep(function_of(tool.model_dump(), SEARCH), Callee("search", SEARCH))
        elif tool.type not in ("function", "custom", "namespace"):
            self.dropped += 1  # hosted: it would have to run at the provider
        elif not tool.name:
            raise InvalidRequest(f"A tool of type {tool.type} has no name.", param="tools")
        elif tool.defer_loading and self._searches and not loaded:
            return
        elif tool.type == "namespace":
            for member in tool.tools or ():
                self._add(member, tool, loaded=loaded)
        else:
            callee = Callee(
                "custom" if tool.type == "custom" else "function", tool.name, namespace.name if namespace else None
            )
            if callee in self._flat_names:
                if loaded:
                    return
                raise InvalidRequest(f"Two tools are named {tool.name[:80]!r}.", param="tools")
            flat = _joined(callee.name, callee.namespace)
            while flat in self.callees:
                flat += "_"
            custom = tool.type == "custom" and custom_tools.as_function(flat, tool.description, tool.format)
            self._keep(custom or function_of(vars(tool), flat), callee)

    def _keep(self, function: Json, callee: Callee) -> None:
        self.functions.append(function)
        self.callees[function["name"]], self._flat_names[callee] = callee, function["name"]


def _joined(name: str, namespace: str | None) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name
