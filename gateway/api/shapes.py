"""Constraints on the answer, as clients write them."""

import re
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, Field

from gateway.errors import InvalidRequest
from gateway.turn import Json, Shape


class AnswerFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "json_schema"
    name: str | None = None
    description: str | None = None
    schema_: Json | None = Field(None, alias="schema")
    strict: bool | None = None

    def shape(self) -> Shape | None:
        if self.type == "text":
            return None
        schema = {"type": "object"} if self.schema_ is None else self.schema_
        return Shape("json", schema, self.name or "answer", self.description or "", bool(self.strict))


class StructuredOutputs(BaseModel):
    """vLLM's constraints."""

    json_: Json | str | None = Field(None, alias="json")
    json_object: bool | None = None
    regex: str | None = None
    choice: Annotated[list[str], Field(min_length=1)] | None = None
    grammar: str | None = None
    structural_tag: Json | str | None = None

    def shape(self) -> Shape:
        given = {name: value for name, value in self.model_dump(by_alias=True).items() if value not in (None, False)}
        if len(given) != 1:
            raise _invalid("must hold exactly one of json, json_object, regex, choice, grammar and structural_tag")
        match given.popitem():
            case "json", schema:
                return Shape("json", _object(schema))
            case "regex", pattern:
                return Shape("regex", pattern)
            case "choice", choices:
                return Shape("choice", choices)
            case "grammar", grammar:
                if not re.search(r"^\s*root\s*::=", grammar, re.MULTILINE):
                    raise _invalid("takes a grammar in EBNF, with a rule 'root ::= ...'. Lark is not supported")
                return Shape("ebnf", grammar)
            case "structural_tag", tag:
                return tag_shape(_object(tag))
        return Shape("json", {"type": "object"})


def one_shape(response_format: Shape | None, structured: StructuredOutputs | None) -> Shape | None:
    if response_format and structured:
        raise _invalid("cannot be used together with a response format")
    return structured.shape() if structured else response_format


def tag_shape(tag: Json) -> Shape:
    match tag:
        case {"format": dict(node)}:
            return Shape("tag", node)
        case {"structures": list(structures), "triggers": list(triggers)} if all(type(s) is dict for s in structures):
            tags = [
                {
                    "begin": s.get("begin"),
                    "content": {"type": "json_schema", "json_schema": s.get("schema")},
                    "end": s.get("end"),
                }
                for s in structures
            ]
            return Shape("tag", {"type": "triggered_tags", "triggers": triggers, "tags": tags})
    raise _invalid("has a structural tag without a format")


def _object(value: Any) -> Json:
    try:
        return msgspec.json.decode(value, type=Json) if isinstance(value, str) else value
    except msgspec.DecodeError, RecursionError:
        raise _invalid("holds text that is not a JSON object") from None


def _invalid(problem: str) -> InvalidRequest:
    return InvalidRequest(f"structured_outputs {problem}.", param="structured_outputs")
