"""Rendered text to token ids. Pieces are cached, so an agent's next turn pays only for what is new."""

import re
from threading import Lock

import msgspec
from cachetools import LRUCache

from gateway.errors import ContextOverflow, InvalidRequest
from gateway.vocabulary import SEAL, Prompt, Vocabulary

_SLICE = 1 << 17
_Piece = tuple[bytes, int, int]  # the ids as JSON without brackets, their number, and the memory that both take


class Encoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int) -> None:
        self._vocabulary = vocabulary
        self._split = re.compile(f"({vocabulary.pattern.pattern})").split
        self._control = {text: b"%d" % number for text, number in vocabulary.ids.items()}
        self._cache: LRUCache[str, _Piece] = LRUCache(cache_bytes, getsizeof=lambda piece: piece[2])
        self._lock = Lock()

    def encode(self, text: str, context: int | None) -> Prompt:
        """`text` is shielded. A prompt that is far longer than `context` is refused before it is all encoded."""
        vocabulary = self._vocabulary
        if context and len(text) > 4 * context + _SLICE:
            self._refuse_if_far_too_long(text, context)
        if stock := vocabulary.tokenizer.stock:
            if SEAL in text:
                raise InvalidRequest(
                    "The request holds the text of a control token, which this model's tokenizer cannot keep as text."
                )
            ids = stock(text)
            return Prompt(msgspec.json.encode(ids)[1:-1], len(ids), text)

        parts = self._split(text)
        pieces, controls = parts[::2], parts[1::2]
        if vocabulary.eats_left or vocabulary.eats_right:
            for number, control in enumerate(controls):
                if control in vocabulary.eats_left:
                    pieces[number] = pieces[number].rstrip()
                if control in vocabulary.eats_right:
                    pieces[number + 1] = pieces[number + 1].lstrip()
        encoded = self._encode_pieces(pieces)
        written: list[bytes] = [b""] * len(parts)
        written[::2] = [piece[0] for piece in encoded]
        written[1::2] = map(self._control.__getitem__, controls)
        size = len(controls) + sum(piece[1] for piece in encoded)
        return Prompt(b",".join(filter(None, written)), size, text)

    def _encode_pieces(self, pieces: list[str]) -> list[_Piece]:
        # The first piece may be encoded unlike the same text elsewhere, so its key is unlike any other.
        keys = [pieces[0] and SEAL * 2 + pieces[0], *pieces[1:]]
        cache = self._cache
        with self._lock:
            known = {key: cache.get(key) for key in dict.fromkeys(keys)}
        fresh = {key: self._encode_piece(key) for key, piece in known.items() if piece is None}
        with self._lock:
            for key, piece in fresh.items():
                if piece[2] <= cache.maxsize:
                    cache[key] = piece
        return [known[key] or fresh[key] for key in keys]

    def _encode_piece(self, key: str) -> _Piece:
        ids = self._vocabulary.tokenizer.encode(key.replace(SEAL, ""), first=key.startswith(SEAL * 2)) if key else []
        data = msgspec.json.encode(ids)[1:-1]
        return data, len(ids), key.__sizeof__() + len(data) + 300

    def _refuse_if_far_too_long(self, text: str, context: int) -> None:
        count = 0
        for start in range(0, len(text), _SLICE):
            part = self._vocabulary.pattern.sub("", text[start : start + _SLICE]).replace(SEAL, "")
            count += len(self._vocabulary.tokenizer.encode(part))
            if count > context * 1.01 + 100:  # each cut between slices may add a token
                raise ContextOverflow(f"{context} tokens; the prompt has over {count}")
