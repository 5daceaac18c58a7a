"""Every setting. config.yaml describes each one."""

import ipaddress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

BackendKind = Literal["vllm", "tgi", "sglang", "llamacpp", "local"]
MIB = 1 << 20


def _server_root(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as http://127.0.0.1:8000")
    if parts.username or parts.query:
        raise ValueError("a URL must hold no credentials and no query. Set backend_api_key")
    return parts.geturl().rstrip("/").removesuffix("/v1")


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Version = Annotated[Literal[1], BeforeValidator(lambda version: 1 if version == "1" else version)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]
Names = Annotated[list[str], BeforeValidator(_split)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class SamplingDefaults(_Section):
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = None
    min_p: float | None = Field(None, ge=0, le=1)
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = Field(None, gt=0)


class ModelSettings(_Section):
    model: str | None = None
    revision: str | None = None
    backend_url: Annotated[str, AfterValidator(_server_root)] | None = None
    backend: BackendKind | None = None
    backend_api_key: SecretStr | None = None
    backend_api_key_file: Path | None = None
    backend_ca_file: Path | None = None
    format: str | None = None
    chat_template: Path | None = None
    aliases: Names = []
    sampling: SamplingDefaults = SamplingDefaults()
    template_options: dict[str, Any] = {}
    max_output_tokens: Count | None = None
    # YAML reads a bare off as false.
    grammar: Annotated[Literal["schema", "envelope", "off"], BeforeValidator(lambda v: v or "off")] = "schema"
    hold_calls: bool = False
    stream_interval: Count = 1
    forward: Annotated[
        list[Literal["vllm_xargs", "kv_transfer_params", "ec_transfer_params", "allowed_token_ids"]],
        BeforeValidator(_split),
    ] = []


class Limits(_Section):
    body_bytes: Count = 16 * MIB
    messages: Count = 10_000
    calls_in_message: Count = 512
    tools: Count = 512
    schema_bytes: Count = 2 * MIB
    grammar_bytes: Count = 4 * MIB
    n: Count = 16
    concurrent_requests: Count = 2048
    cache_bytes: Count = 64 * MIB


class Timeouts(_Section):
    connect: Seconds = 5
    first_token: Seconds = 600
    silence: Seconds = 300
    upload: Seconds = 60
    keep_alive: Seconds = 15
    drain: Seconds = 25
    health_interval: Seconds = 2


class Settings(ModelSettings):
    """The keys of a model, at the top level, serve one model or are the defaults for each of `models`."""

    version: Version = 1
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65535)
    workers: Count = 1
    api_keys: Annotated[list[SecretStr], BeforeValidator(_split)] = []
    api_keys_file: Path | None = None
    allow_unauthenticated: bool = False
    inspect: bool = False
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())
    ] = "info"
    otlp_endpoint: str | None = None
    limits: Limits = Limits()
    timeouts: Timeouts = Timeouts()
    models: list[ModelSettings] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        aliases = [alias for model in self.each_model() for alias in model.aliases]
        if twice := [alias for alias in aliases if aliases.count(alias) > 1]:
            raise ValueError(f"the alias {twice[0]} is given twice. Set aliases under each of models")
        if self.inspect and self.workers > 1:
            raise ValueError("inspect keeps its requests in one process. Set workers to 1")
        return self

    def each_model(self) -> list[ModelSettings]:
        shared = {key: getattr(self, key) for key in ModelSettings.model_fields}
        own = [{key: getattr(model, key) for key in model.model_fields_set} for model in self.models]
        return [ModelSettings.model_construct(**(shared | values)) for values in own or [{}]]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
