"""Build the model directory and scripted outputs; generate request bodies.

A request picks its script and pace through ``max_tokens``, the one field every
frontend forwards: thousands select the script, the rest is tokens a second
(0 = unpaced). 1050 is the long script at 50 tokens/s.
"""

import functools
import json
import os
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

Json = dict[str, Any]

HOME = Path(os.environ.get("BENCH_HOME", Path.home() / ".cache" / "gateway-bench"))
MODEL = "bench"
SCRIPTS = {"long": 1, "xlong": 2, "short": 3, "tiny": 4}
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
TEMPLATE = (Path(__file__).parent / "chat_template.jinja").read_text()
# Qwen-style word splitting. SmolLM2's own pre-tokenizer would push fastokens users onto a slow fallback.
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
WORDS = (
    "the a of to and in that is for with file test module function value error check first then read write "
    "change result should because before after each every line return list path user call fix small new old"
).split()


def max_tokens(script: str, rate: int = 0) -> int:
    if not 0 <= rate < 1000:
        raise ValueError("rate must be 0..999 tokens a second")
    return SCRIPTS[script] * 1000 + rate


def forced(data: Path, node: Json) -> list[int]:
    """The token ids that a simple grammar forces. Enough for a gateway's start-up probes."""
    if node["type"] == "token":
        return [node["token"]]
    if node["type"] == "const_string":
        return encode(data, node["value"])
    if node["type"] == "sequence":
        return [token for element in node["elements"] for token in forced(data, element)]
    return []


def select(limit: int | None) -> tuple[str, int]:
    """Inverse of max_tokens(): (script name, tokens a second)."""
    for name, number in SCRIPTS.items():
        if (limit or 0) // 1000 == number:
            return name, limit % 1000
    return "tiny", 0


def load_scripts(data: Path) -> Json:
    return json.loads((Path(data) / "scripts.json").read_text())


@functools.cache
def tokenizer(data: Path) -> Tokenizer:
    return Tokenizer.from_file(str(data / "model" / "tokenizer.json"))


def encode(data: Path, text: str) -> list[int]:
    return list(tokenizer(data).encode(text, add_special_tokens=False).ids)


@functools.cache
def corpus() -> str:
    """Real source code to stand in for tool results: this Python's standard library."""
    files = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("[a-z]*.py"))
    return "".join(f.read_text(errors="ignore") for f in files).encode("ascii", "ignore").decode()


def prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."


def tools(count: int) -> list[Json]:
    rng = random.Random(0)
    specs = [("write_file", ["path", "content"]), ("read_file", ["path"])]
    specs += [(f"tool_{i}", ["target", "query"]) for i in range(2, count)]
    result = []
    for name, required in specs[:count]:
        props = {key: {"type": "string", "description": prose(rng, 10)} for key in required}
        props["limit"] = {"type": "integer", "description": prose(rng, 8)}
        props["mode"] = {"type": "string", "enum": ["fast", "safe", "dry"]}
        schema = {"type": "object", "properties": props, "required": required, "additionalProperties": False}
        function = {"name": name, "description": prose(rng, 40), "parameters": schema}
        result.append({"type": "function", "function": function})
    return result


def exchange(rng: random.Random, number: int, chars: int) -> list[Json]:
    start = rng.randrange(len(corpus()) - chars)
    function = {"name": "read_file", "arguments": json.dumps({"path": f"src/m{start}.py"})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": prose(rng, 20), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": corpus()[start : start + chars]},
    ]


def chat_body(messages: list[Json], tool_list: list[Json] | None, limit: int) -> Json:
    body = {"model": MODEL, "messages": messages, "stream": True, "max_tokens": limit}
    return body | ({"tools": tool_list} if tool_list else {})


def simple(script: str, rate: int = 0) -> Json:
    messages = [{"role": "user", "content": "Please write the module."}]
    return chat_body(messages, None if script == "tiny" else tools(2), max_tokens(script, rate))


def agent_turns(seed: object, turns: int, exchanges: int = 56) -> Iterator[Json]:
    """One conversation of about 32k tokens; each body adds one exchange to the last."""
    rng = random.Random(str(seed))
    messages = [{"role": "system", "content": prose(rng, 300)}, {"role": "user", "content": prose(rng, 60)}]
    for number in range(exchanges):
        messages += exchange(rng, number, 1250)
    for number in range(turns):
        messages = messages + exchange(rng, 100 + number, 500)
        yield chat_body(messages, tools(30), max_tokens("short"))


def build_model(base: Path, out: Path) -> int:
    out.mkdir(parents=True, exist_ok=True)
    tok, tok_config, config = (
        json.loads((base / name).read_text()) for name in ("tokenizer.json", "tokenizer_config.json", "config.json")
    )
    split = {"type": "Split", "pattern": {"Regex": SPLIT}, "behavior": "Isolated", "invert": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    tok["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    tok["normalizer"] = {"type": "NFC"}
    tok_config["tokenizer_class"] = "PreTrainedTokenizerFast"  # take tokenizer.json as it is
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    for number, marker in enumerate(MARKERS, config["vocab_size"]):
        tok["added_tokens"].append({"id": number, "content": marker, **flags})
        tok_config["added_tokens_decoder"][str(number)] = {"content": marker, **flags}
    config |= {"vocab_size": config["vocab_size"] + 64, "max_position_embeddings": 65536}
    tok_config |= {"chat_template": TEMPLATE, "model_max_length": 65536}
    generation = {"eos_token_id": config["eos_token_id"]}
    files = {"tokenizer": tok, "tokenizer_config": tok_config, "config": config, "generation_config": generation}
    for name, content in files.items():
        (out / f"{name}.json").write_text(json.dumps(content))
    return config["eos_token_id"]


def build_scripts(data: Path, eos: int) -> None:
    rng = random.Random(1)

    def source(functions: int) -> str:
        return "".join(f'def step_{i}(x):\n    """{prose(rng, 8)}"""\n    return x + {i}\n\n' for i in range(functions))

    plans = {
        "long": (prose(rng, 120), prose(rng, 50), "write_file", {"path": "app.py", "content": source(8)}),
        "xlong": (prose(rng, 120), prose(rng, 50), "write_file", {"path": "app.py", "content": source(100)}),
        "short": ("", "", "read_file", {"path": "a"}),
        "tiny": ("", "Hello", None, None),
    }
    scripts = {}
    for key, (reasoning, content, name, arguments) in plans.items():
        text = f"<think>\n{reasoning}\n</think>\n\n{content}" if reasoning else f"<think></think>{content}"
        if name:
            call = json.dumps({"name": name, "arguments": arguments})
            text += ("\n" if content else "") + f"<tool_call>\n{call}\n</tool_call>"
        ids = encode(data, text)
        pieces = [tokenizer(data).decode([i], skip_special_tokens=False) for i in ids]
        assert "".join(pieces) == text
        scripts[key] = {"ids": [*ids, eos], "pieces": [*pieces, ""], "reasoning": reasoning, "content": content}
        scripts[key] |= {"name": name, "arguments": arguments}
    (data / "scripts.json").write_text(json.dumps(scripts))


def prepare() -> Path:
    """The folder with the model and its scripts, built on first use."""
    data = HOME / "data"
    if not (data / "scripts.json").exists():
        base = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json"])
        build_scripts(data, build_model(Path(base), data / "model"))
    return data
