"""YAML files that people write, with errors that name the file, the line and the likely fix."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway.errors import SetupError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            loader = _Loader(path.read_bytes())
            self._root = loader.get_single_node()
            data = loader.construct_document(self._root) if self._root else None
        except OSError as error:
            raise SetupError(f"{path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "Indent with spaces, put a plain space after each colon, and quote a value with : { or [ in it."
            raise SetupError(f"{path}, line {line}: {error.problem}. {hint}") from None
        except yaml.YAMLError as error:
            raise SetupError(f"{path}: {str(error).splitlines()[0]}. Save the file as UTF-8.") from None
        if not isinstance(data, dict | None):
            raise SetupError(f"{path}, line 1: expected lines of the form 'key: value'.")
        self.data: dict[str, Any] = data or {}

    def place(self, location: Sequence[str | int]) -> str:
        """The file and the line of the deepest key of `location` that it holds."""
        node, line = self._root, 0
        for step in location:
            if isinstance(node, yaml.MappingNode):
                key, node = next((pair for pair in node.value if pair[0].value == step), (None, None))
                line = key.start_mark.line if key else line
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        return f"{self.path}, line {line + 1}"


def validate[M: BaseModel](
    model: type[M], data: Mapping[str, Any], file: YamlFile | None, overrides: Mapping[str, str]
) -> M:
    """Build `model`. `overrides` names the origin of each top-level key that did not come from the file."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            location = problem["loc"]
            origin = overrides.get(str(location[0])) if location else None
            parts = [origin or (file.place(location) if file else ""), ".".join(map(str, location))]
            lines.append(": ".join([*filter(None, parts), _explain(problem, model)]))
        raise SetupError("\n".join(lines)) from None


def _explain(problem: ErrorDetails, model: type[BaseModel]) -> str:
    if problem["type"] != "extra_forbidden":
        return problem["msg"].removeprefix("Value error, ")
    schema = model.model_json_schema()
    known = {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())}
    key = str(problem["loc"][-1])
    if key in known:
        return "this key belongs at another level. Check its indentation."
    close = difflib.get_close_matches(key.lower(), sorted(known), 1)
    return f"unknown key. Did you mean {close[0]}?" if close else "unknown key."
