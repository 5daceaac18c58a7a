"""A checkpoint's tokenizer and template files. Never its weights, and never its code."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from gateway.errors import SetupError

_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
    "config.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
    "tiktoken.model",
]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    tokenizer: dict[str, Any]  # tokenizer.json; for a tiktoken file, its added tokens alone
    ranks: list[bytes] | None  # the tokens of a tiktoken file
    config: dict[str, Any]  # tokenizer_config.json
    template: str | None
    tool_template: str | None  # a second template that some checkpoints keep for requests with tools
    eos_ids: frozenset[int]

    @property
    def added(self) -> dict[str, int]:
        return {token["content"]: token["id"] for token in self.tokenizer["added_tokens"]}

    @property
    def named_tokens(self) -> dict[str, str]:
        """`bos_token` and the like, as templates expect them."""
        return _named_tokens(self.config)


def load_checkpoint(name: str, revision: str | None = None, template: Path | None = None) -> Checkpoint:
    folder = locate(name, revision, _FILES)
    config = _read_json(folder / "special_tokens_map.json") | _read_json(folder / "tokenizer_config.json")
    tokenizer, ranks = _read_json(folder / "tokenizer.json", unparsed="model"), None
    if not tokenizer:
        tokenizer, ranks = _read_tiktoken(folder, config)
    tokenizer.setdefault("added_tokens", [])
    templates = {"default": _read_text(template)} if template else _templates(folder, config)

    eos: set[Any] = set()
    for file in ("config.json", "generation_config.json"):
        listed = _read_json(folder / file).get("eos_token_id")
        eos.update(listed if isinstance(listed, list) else [listed])
    eos.update(t["id"] for t in tokenizer["added_tokens"] if t["content"] == _named_tokens(config).get("eos_token"))
    default = templates.get("default") or templates.get("tool_use")
    return Checkpoint(folder, tokenizer, ranks, config, default, templates.get("tool_use"), frozenset(eos - {None}))


def locate(name: str, revision: str | None, files: list[str]) -> Path:
    """The folder that `name` is, or that holds these `files` of the hub repository of that name."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if folder.is_absolute() or name.startswith("."):
        raise SetupError(f"The model folder {name} does not exist here. Give --model a folder or a hub name.")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():  # the files are small, and bars would break the JSON log
            return Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise SetupError(
            f"{name} is no folder, and fetching it from the hub failed ({type(error).__name__}). "
            "Give --model a folder or a hub name that holds the model's tokenizer; a gated model needs HF_TOKEN."
        ) from None


def _named_tokens(config: dict[str, Any]) -> dict[str, str]:
    values = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
    return {key: value for key, value in values.items() if key.endswith("_token") and isinstance(value, str)}


def _templates(folder: Path, config: dict[str, Any]) -> dict[str, str]:
    inline = _read_json(folder / "chat_template.json").get("chat_template") or config.get("chat_template") or []
    templates = {"default": inline} if isinstance(inline, str) else {t["name"]: t["template"] for t in inline}
    for name, file in (("default", "chat_template.jinja"), ("tool_use", "additional_chat_templates/tool_use.jinja")):
        if (folder / file).exists():
            templates[name] = _read_text(folder / file)
    return templates


def _read_tiktoken(folder: Path, config: dict[str, Any]) -> tuple[dict[str, Any], list[bytes]]:
    file = folder / "tiktoken.model"
    if not file.exists():
        raise SetupError(
            f"{folder} has no tokenizer.json. Write one with transformers, "
            "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER), and give that folder to --model."
        )
    ranks = sorted((int(rank), token) for token, rank in map(str.split, _read_text(file).splitlines()))
    added = [{**token, "id": int(number)} for number, token in config.get("added_tokens_decoder", {}).items()]
    return {"added_tokens": added}, [base64.b64decode(token) for _, token in ranks]


def _read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Cannot read {file}: {error}") from None


def _read_json(file: Path, unparsed: str | None = None) -> dict[str, Any]:
    """One key may be left `unparsed`: as Python objects, a vocabulary takes ten times its size."""
    if not file.exists():
        return {}
    try:
        if unparsed is None:
            return dict(json.loads(_read_text(file)))
        parts = msgspec.json.decode(_read_text(file), type=dict[str, msgspec.Raw])
        return {key: part if key == unparsed else msgspec.json.decode(part) for key, part in parts.items()}
    except (ValueError, TypeError) as error:
        raise SetupError(f"{file} is not a JSON object: {error}") from None
