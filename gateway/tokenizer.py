"""Ordinary text to token ids and back. No text ever becomes a control token here."""

import copy
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import fastokens
import msgspec

from gateway import reference
from gateway.checkpoint import Checkpoint
from gateway.errors import SetupError

# A prompt is encoded in small pieces, where a pool of threads only spins and holds memory.
os.environ.setdefault("FASTOKENS_BPE_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

SAMPLE = "Hello, wörld!  It's 12345.678\n\n\tdef f(x):\r\n    return {'서울': \"明天\"} 🌧️ e\u0301 CamelCase  "
_WORD = SAMPLE.strip()

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# Byte-level BPE writes each unprintable byte as a character from U+0100 up.
_BYTE_OF = dict(enumerate((byte for byte in range(256) if byte not in _PRINTABLE), 256))
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class Tokenizer:
    """Encodes the stretches of a prompt that lie between control tokens."""

    def __init__(self, checkpoint: Checkpoint, control: Collection[str], split_pattern: str | None) -> None:
        self._ranks = checkpoint.ranks
        self._added = {number: text for text, number in checkpoint.added.items()}
        self._byte_level = any(_steps(checkpoint.tokenizer.get("decoder"), "ByteLevel"))
        self._spaces_first = False
        self.fast = True
        #: What a server puts before a text prompt that it tokenizes itself: the BOS, or nothing.
        self.added_prefix = checkpoint.named_tokens.get("bos_token", "") * bool(checkpoint.config.get("add_bos_token"))
        #: Set where pieces cannot be encoded one by one: encodes a whole prompt, control text included.
        self.stock: Callable[[str], list[int]] | None = None
        self._engine: Any
        if checkpoint.ranks is None:
            self._load_json(checkpoint, control)
        elif split_pattern:
            self._engine = fastokens.Tokenizer.from_tiktoken(str(checkpoint.folder / "tiktoken.model"), split_pattern)
        else:
            raise SetupError(
                f"{checkpoint.folder} has a tiktoken file, which does not say how text is split into words. "
                "Add a tokenizer.json, or set split_pattern in the format file."
            )

    def encode(self, text: str, *, first: bool = False) -> list[int]:
        """`first` marks the piece that opens the prompt."""
        if first and self._spaces_first and not text.startswith(" "):
            text = " " + text
        if self.fast:
            return self._engine.encode(text, split_special_tokens=True).ids  # type: ignore[no-any-return]
        # Unlike `encode`, the batch call releases the GIL.
        return self._engine.encode_batch_fast([text], add_special_tokens=False)[0].ids  # type: ignore[no-any-return]

    def enter_thread(self) -> None:
        """A thread's first text makes fastokens copy a large table, and only a batch does that without the GIL."""
        if self.fast:
            self._engine.encode_batch(["a"])

    def bytes_of(self, token: int) -> bytes:
        """Empty for an id in the padding of the model's vocabulary."""
        if token in self._added:
            return self._added[token].encode()
        if self._ranks is not None:
            return self._ranks[token] if token < len(self._ranks) else b""
        piece: str = self._engine.id_to_token(token) or ""
        if self._byte_level:
            return piece.translate(_BYTE_OF).encode("latin-1", "replace")
        if byte := _BYTE_TOKEN.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return piece.replace("▁", " ").encode()

    def _load_json(self, checkpoint: Checkpoint, control: Collection[str]) -> None:
        file = checkpoint.folder / "tokenizer.json"
        special = [(text, number) for number, text in self._added.items() if text in control]
        checked = dict(special[:50] + special[-50:])
        with reference.Reference(file) as stock:
            source = self._source_for_pieces(checkpoint, control)
            try:
                self._engine = fastokens.Tokenizer.from_json_str(source)
            except ValueError:  # fastokens reads most BPE tokenizers, and nothing else
                self.fast = False
            try:
                expected, framed = stock.encode(["a", SAMPLE, *(_WORD + text + _WORD for text in checked)])
            except ValueError as error:
                raise SetupError(f"Cannot load {file}: {error}") from None
        if framed[0] != expected["a"][0]:
            self.added_prefix = self._added.get(framed[0], "")
        agrees = partial(self._agrees, expected, checked, {number for _, number in special})
        if self.fast and agrees():
            return
        import tokenizers

        self.fast = False
        self._engine = tokenizers.Tokenizer.from_str(source)
        self._engine.encode_special_tokens = True
        if not agrees():
            whole = reference.load(file)
            self.stock = lambda text: whole.encode(text, add_special_tokens=False).ids

    def _source_for_pieces(self, checkpoint: Checkpoint, control: Collection[str]) -> str:
        added = [{**token, "special": token["content"] in control} for token in checkpoint.tokenizer["added_tokens"]]
        data = {**checkpoint.tokenizer, "added_tokens": added, "truncation": None, "padding": None}
        data["pre_tokenizer"] = copy.deepcopy(data.get("pre_tokenizer"))
        for step in _steps(data["pre_tokenizer"], "Metaspace"):
            if step.get("prepend_scheme") == "first":
                # Encoded alone, every piece would count as the first.
                step["prepend_scheme"], self._spaces_first = "never", True
        return msgspec.json.encode(data).decode()

    def _agrees(self, expected: Mapping[str, list[int]], checked: Mapping[str, int], control_ids: set[int]) -> bool:
        """Whether pieces give the ids of the stock encoding, and control text stays text."""
        before, after = self.encode(_WORD, first=True), self.encode(_WORD)
        return self.encode(SAMPLE, first=True) == expected[SAMPLE] and all(
            expected[_WORD + text + _WORD] == [*before, number, *after] and control_ids.isdisjoint(self.encode(text))
            for text, number in checked.items()
        )


def _steps(stage: Any, kind: str) -> Iterator[dict[str, Any]]:
    """The steps of one type in a stage of tokenizer.json, which may be a sequence."""
    if isinstance(stage, dict):
        if stage.get("type") == kind:
            yield stage
        for step in stage.get("pretokenizers") or stage.get("decoders") or ():
            yield from _steps(step, kind)
