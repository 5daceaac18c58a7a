"""Custom tools take free text. To a model they are functions with one string argument."""

import msgspec

from gateway.errors import BadOutput
from gateway.turn import Json


def as_function(name: str, description: str | None, grammar: Json | None) -> Json:
    text: Json = {"type": "string", "description": "The whole input, as plain text."}
    if grammar and grammar.get("definition"):
        syntax, definition = grammar.get("syntax", "lark"), grammar["definition"]
        description = f"{description or ''}\n\nThe input must match this {syntax} grammar:\n{definition}".lstrip()
        if syntax == "regex":
            text["pattern"] = f"^(?:{definition})$"
    parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
    function = {"name": name, "description": description or "", "parameters": parameters}
    return function | {"strict": True} if "pattern" in text else function


def input_of(arguments: str) -> str:
    try:
        return msgspec.json.decode(arguments, type=_Arguments).input
    except msgspec.DecodeError:
        raise BadOutput("The model's call to a custom tool has no input text.") from None


class _Arguments(msgspec.Struct):
    input: str
