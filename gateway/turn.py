"""What is asked of a model, in no API's words."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
ToolChoice = Literal["auto", "none", "required"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


class Call(Struct, gc=False):
    id: str
    name: str
    arguments: object  # as the client sent them: an object, JSON text, or something broken


class Message(Struct, gc=False):
    role: Role
    content: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    call_id: str = ""
    name: str = ""


class Shape(Struct, frozen=True):
    """A constraint on the answer."""

    kind: Literal["json", "regex", "choice", "ebnf", "tag"]
    value: Any
    name: str = "answer"
    description: str = ""
    strict: bool = False


class Turn(Struct, kw_only=True):
    model: str | None = None
    messages: Sequence[Message]
    # Function definitions (name, description, parameters, strict) with their keys in the client's
    # order, because templates print them as they are.
    tools: Sequence[Json] = ()
    tool_choice: ToolChoice = "auto"
    allowed_tools: tuple[str, ...] | None = None
    parallel_calls: bool = True
    shape: Shape | None = None

    max_tokens: int | None = None
    sampling: Mapping[str, Any] = {}
    stop: Sequence[str] = ()
    n: int = 1
    logprobs: int | None = None  # how many alternatives to report for each token of the answer
    return_ids: bool = False
    return_prompt: bool = False

    effort: Effort | None = None
    reasoning_budget: int | None = None
    include_reasoning: bool = True

    template_options: Mapping[str, Any] = {}
    ending: Literal["new", "continue", "bare"] = "new"  # open a new message, go on with the last, or add nothing

    # Accepted to no effect, and counted.
    unknown_fields: Sequence[str] = ()
    dropped_tools: int = 0


class Origin(Struct, frozen=True):
    """Where a turn came from."""

    request_id: str
    api: str = "chat"
    traceparent: str | None = None  # to pass on
    caller: str | None = None  # the traceparent that came in
    size: int = 0  # of the request, in bytes
