"""A request's tools, checked and prepared once for all requests that bring the same ones."""

import re
from collections.abc import Sequence

from gateway.errors import InvalidRequest
from gateway.formats.wire import Alphabet
from gateway.grammar.turn import Tool
from gateway.parsing.layout import Layout
from gateway.pipeline.model import Model
from gateway.schema import Json, Schema

_NO_PARAMETERS = {"type": "object", "properties": {}}
# Anything else would close the slot that holds the name, in one format or another.
_WORD = r"""[^\s"'<>{}\[\]()\\\x00-\x1f｜]+"""
_NAME = re.compile(rf"{_WORD}( {_WORD}){{0,7}}")


class Toolbox:
    def __init__(self, model: Model, definitions: Sequence[Json], builtins: Sequence[str]) -> None:
        self.shown = model.builder.show(definitions)
        self.tools = tools_of(definitions, builtins)
        self._model = model
        self._layouts: dict[tuple[Alphabet, bool], Layout] = {}

    def layout(self, alphabet: Alphabet, *, forced: bool) -> Layout:
        if (alphabet, forced) not in self._layouts:
            schemas = {name: tool.schema for name, tool in self.tools.items()}
            self._layouts[alphabet, forced] = Layout(self._model.call_layouts[alphabet], schemas, forced=forced)
        return self._layouts[alphabet, forced]


def tools_of(definitions: Sequence[Json], builtins: Sequence[str]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for definition in definitions:
        name = definition["name"]
        if len(name) > 256 or not _NAME.fullmatch(name):
            raise InvalidRequest(
                f"A model cannot write the tool name {name[:80]!r}. Use letters, digits and _ - . : /", param="tools"
            )
        if name in tools:
            raise InvalidRequest(f"Two tools are named {name!r}.", param="tools")
        parameters = definition.get("parameters")
        tools[name] = Tool(Schema(parameters or _NO_PARAMETERS), bool(definition.get("strict")))
    for name in builtins:
        tools.setdefault(name, Tool(Schema({}), builtin=True))
    return tools
