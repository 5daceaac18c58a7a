"""Request fields that the APIs have in common, and the rule for each: honour, ignore or refuse."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from gateway.errors import InvalidRequest
from gateway.nesting import TOO_DEEP, is_too_deep
from gateway.turn import Json

_INT64 = 1 << 63
Count = Annotated[int, Field(ge=0, lt=_INT64)]
Positive = Annotated[int, Field(ge=1, lt=_INT64)]
TokenId = Annotated[int, Field(ge=0, lt=1 << 31)]
StopString = Annotated[str, Field(max_length=1000)]
Stops = Annotated[list[StopString], Field(max_length=64)]

_MEDIA_NOTE = "[An image or file was left out: this model reads only text.]"


class Sampling(BaseModel):
    """What goes to the backend, if it can honour it."""

    model_config = ConfigDict(allow_inf_nan=False)

    temperature: float | None = Field(None, ge=0, le=100)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=1 << 31)
    min_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = Field(None, ge=-_INT64, lt=_INT64 - (1 << 32))
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(None, gt=0, le=100)
    logit_bias: (
        dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], Annotated[float, Field(ge=-100, le=100)]] | None
    ) = None
    min_tokens: Count | None = None
    bad_words: list[str] | None = None
    stop_token_ids: list[TokenId] | None = None
    allowed_token_ids: list[TokenId] | None = None
    cache_salt: str | None = None
    priority: int | None = Field(None, ge=-_INT64, lt=_INT64)
    session_id: str | None = None
    ignore_eos: bool | None = None
    repetition_detection: Json | None = None
    watermarking: Json | bool | None = None
    vllm_xargs: Json | None = None
    kv_transfer_params: Json | None = None
    ec_transfer_params: Json | None = None


_SAMPLING = frozenset(Sampling.model_fields)


class Request(Sampling):
    #: Fields that would change the meaning of the answer if they were dropped, each with a reason.
    refused: ClassVar[Mapping[str, str]] = dict.fromkeys(
        "chat_template use_beam_search echo include_stop_str_in_output truncate_prompt_tokens truncation_side "
        "prompt_logprobs logprob_token_ids return_tokens_as_token_ids return_token_offsets "
        "return_weight_versions routed_experts_prompt_start mm_payload return_mm_kwargs moderation "
        "guided_json guided_regex guided_choice guided_grammar".split(),
        "",
    )
    ignored: ClassVar[frozenset[str]] = frozenset(
        "user safety_identifier metadata store service_tier prediction verbosity prompt_cache_key "
        "prompt_cache_options prompt_cache_retention skip_special_tokens spaces_between_special_tokens "
        "add_special_tokens stream_interval length_penalty media_io_kwargs mm_processor_kwargs stream_options".split()
    )

    model: str | None = None
    stream: bool = False
    chat_template_kwargs: Json = {}

    @classmethod
    def read(cls, body: Json) -> tuple[Self, list[str]]:
        """The request, and the names of its unknown fields. Null means absent."""
        body = {key: value for key, value in body.items() if value is not None}
        unknown = [key for key in body if key not in cls.__pydantic_fields__ and key not in cls.ignored]
        for key in unknown:
            # Zero is a value: prompt_logprobs=0 asks for something.
            if key in cls.refused and (body[key] or (body[key] is not False and body[key] in (0, {}))):
                raise InvalidRequest(f"{key} is not supported. {cls.refused[key]}".strip(), param=key)
        try:
            return cls.model_validate(body), [key for key in unknown if key not in cls.refused]
        except ValidationError as error:
            raise _invalid(error.errors(include_url=False)) from None

    def sampling(self) -> Json:
        options = {name: getattr(self, name) for name in _SAMPLING.intersection(self.model_fields_set)}
        if options.get("top_p") == 0:  # OpenAI takes it for greedy, and the engines refuse it
            options["top_p"] = 1e-9
        for name in options.keys() & {"repetition_detection", "watermarking", "vllm_xargs"}:
            if is_too_deep(options[name]):
                raise InvalidRequest(f"{name} {TOO_DEEP}.", param=name)
        return options


def _invalid(problems: list[ErrorDetails]) -> InvalidRequest:
    # Of a union's branches, the one that got furthest is the one that the client meant.
    first = problems[0]["loc"][:1]
    problem = max((p for p in problems if p["loc"][:1] == first), key=lambda p: len(p["loc"]))
    steps = [step for step in problem["loc"] if isinstance(step, int) or _is_field(step)]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:64]}" for step in steps).lstrip(".")
    # Pydantic's message for a wrong tag quotes the tag, which may be long.
    return InvalidRequest(f"{path}: {problem['msg'][:300]}.", param=path)


def _is_field(step: str) -> bool:
    """Pydantic also puts the names of types in a location."""
    return step not in ("str", "int", "bool", "float") and "[" not in step and not step.lstrip("_")[:1].isupper()


def text_of(content: str | Iterable[Mapping[str, Any]] | None, where: str, *, is_result: bool = False) -> str:
    """Join text parts. Media is refused, except in a tool's result, where that would fail every later turn."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = []
    for number, part in enumerate(content):
        kind = part.get("type", "text")
        if kind in ("text", "input_text", "output_text", "refusal"):
            text = part.get("refusal" if kind == "refusal" else "text")
            if not isinstance(text, str | None):
                raise InvalidRequest(f"{where}[{number}] must hold a string.", param=f"{where}[{number}]")
            texts.append(text or "")
        elif is_result:
            texts.append(_MEDIA_NOTE)
        else:
            message = f"{where}[{number}] is a part of type {str(kind)[:40]}, and only text is supported."
            raise InvalidRequest(message, param=f"{where}[{number}]")
    return "\n".join(filter(None, texts))


def function_of(fields: Mapping[str, Any], name: str | None = None) -> Json:
    """A tool as a turn holds it, with the keys in the client's order."""
    function = {
        k: v for k, v in fields.items() if v is not None and k in ("name", "description", "parameters", "strict")
    }
    return function | {"name": name} if name else function
