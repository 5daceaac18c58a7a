"""Read the settings: a flag beats an environment variable, which beats config.yaml."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr

from gateway.errors import SetupError
from gateway.settings import Limits, ModelSettings, SamplingDefaults, Settings, Timeouts, is_loopback
from gateway.yamlfile import YamlFile, validate

# Not GATEWAY_: Kubernetes sets GATEWAY_PORT to a URL wherever a Service is named gateway.
PREFIX = "TOOLCALL_"
_SECTIONS: dict[str, type[BaseModel]] = {"limits": Limits, "timeouts": Timeouts, "sampling": SamplingDefaults}
_PATHS = ("model", "format", "chat_template", "api_keys_file", "backend_api_key_file", "backend_ca_file")


def load_settings(
    config: str | None, flags: Mapping[str, Any], environment: Mapping[str, str] = os.environ
) -> Settings:
    name = config or environment.get(PREFIX + "CONFIG") or ("config.yaml" if Path("config.yaml").is_file() else None)
    file = YamlFile(Path(name)) if name else None
    data = _beside(file.data, file.path.parent) if file else {}
    origins = {}
    for key in Settings.model_fields:
        variable = PREFIX + key.upper()
        if key in _SECTIONS:
            for inner in _SECTIONS[key].model_fields:
                value = environment.get(f"{variable}_{inner.upper()}")
                if value and isinstance(data.get(key) or {}, dict):
                    data[key], origins[key] = {**(data.get(key) or {}), inner: value}, f"{variable}_{inner.upper()}"
        elif flags.get(key) is not None:
            data[key], origins[key] = flags[key], "--" + key.replace("_", "-")
        elif environment.get(variable):
            data[key], origins[key] = environment[variable], variable
    if isinstance(models := data.get("models"), list):
        # What a flag or a variable sets holds for every model.
        data["models"] = [
            {key: value for key, value in model.items() if key not in origins} if isinstance(model, dict) else model
            for model in models
        ]
    return validate(Settings, data, file, origins)


def ready_to_serve(settings: Settings) -> Settings:
    """The settings with their key files read, once they are complete and safe."""
    keys = [*settings.api_keys, *_read_keys(settings.api_keys_file)]
    if not (keys or is_loopback(settings.host) or settings.allow_unauthenticated):
        raise SetupError(
            f"Listening on {settings.host} without an API key would open the model to the network. "
            f"Set {PREFIX}API_KEYS or api_keys_file, or else allow_unauthenticated: true."
        )
    models = [with_backend(model) for model in settings.each_model()]
    return settings.model_copy(update={"api_keys": keys, "api_keys_file": None, "models": models})


def with_backend(model: ModelSettings) -> ModelSettings:
    if not model.backend_url and model.backend != "local":
        raise SetupError(
            "No backend is set. Give --backend-url with the address of a vLLM, SGLang, llama.cpp or TGI server, "
            "or --backend local to run a small model in this process."
        )
    key = model.backend_api_key or next(iter(_read_keys(model.backend_api_key_file)), None)
    return model.model_copy(update={"backend_api_key": key})


def _read_keys(file: Path | None) -> list[SecretStr]:
    if file is None:
        return []
    try:
        lines = [line.strip() for line in file.read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Cannot read the key file {file} as UTF-8 text ({type(error).__name__}).") from None
    if keys := [SecretStr(line) for line in lines if line and not line.startswith("#")]:
        return keys
    raise SetupError(f"The key file {file} holds no key. Write one on each line.")


def _beside(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths in a file are relative to that file. A name that is no path there stays a name."""
    found = {key: folder / value for key in _PATHS if isinstance(value := data.get(key), str) and value}
    data = data | {key: str(path) for key, path in found.items() if os.path.exists(path)}
    if isinstance(models := data.get("models"), list):
        data["models"] = [_beside(model, folder) if isinstance(model, dict) else model for model in models]
    return data
