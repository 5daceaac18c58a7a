"""Rendered text to token ids. Blocks of it are cached, so an agent's next turn pays only for what is new."""

import re
import time
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256

import msgspec

from gateway.cache import Cache
from gateway.errors import ContextOverflow, InvalidRequest, Slow
from gateway.vocabulary import SEAL, Prompt, Vocabulary

_BLOCK = 2048  # characters, and on to the next control token
_FRAMING = 16  # characters; most pieces this short are the template's own, such as a role
_SLICE = 1 << 17
_HASHED_AT_ONCE = 2047  # bytes; for more, hashlib lets go of the GIL
_QUICK_SIZE = {True: 32 << 10, False: 8 << 10}  # characters in one go, by whether the tokenizer is fast
_Block = tuple[bytes, int]  # the ids as JSON without brackets, and their number


class Encoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int) -> None:
        self._vocabulary = vocabulary
        self._split = re.compile(f"({vocabulary.pattern.pattern})").split
        # Where one control text holds another, a search from the middle of the prompt could find the inner one.
        self._cuts = not any(vocabulary.pattern.search(text, 1) for text in vocabulary.ids)
        eaten = [rf"(?<!\s)\s+(?={re.escape(text)})" for text in vocabulary.eats_left]
        eaten += [rf"(?<={re.escape(text)})\s+" for text in vocabulary.eats_right]
        self._eaten = re.compile("|".join(eaten)) if eaten else None
        self._cache: Cache[_Block] = Cache(cache_bytes)
        self._framing = lru_cache(256)(self._piece)

    def encode(self, text: str, context: int | None, deadline: float | None = None) -> Prompt:
        """`text` is shielded. A prompt that is far longer than `context` is refused before it is all encoded.

        Raises `Slow` rather than work long past `deadline`, a `thread_time`. What it has encoded stays in the cache.
        """
        tokenizer = self._vocabulary.tokenizer
        suspect = context and len(text) > 4 * context + _SLICE
        if deadline and (suspect or (tokenizer.stock and len(text) > _QUICK_SIZE[False])):
            raise Slow
        if context and suspect:
            self._refuse_if_far_too_long(text, context)
        if tokenizer.stock:
            if SEAL in text:
                raise InvalidRequest(
                    "The request holds the text of a control token, which this model's tokenizer cannot keep as text."
                )
            ids = tokenizer.stock(text)
            return Prompt(msgspec.json.encode(ids)[1:-1], len(ids), text)
        blocks: list[_Block] = []
        for part in self._parts(self._eaten.sub("", text) if self._eaten else text):
            # A digest for a key leaves room for twice as many blocks as their text would.
            key = not blocks, _digest(part.encode())
            if not (block := self._cache.get(key)):
                if deadline and (len(part) > _QUICK_SIZE[tokenizer.fast] or time.thread_time() > deadline):
                    raise Slow
                block = self._block(part, first=not blocks)
                self._cache.keep(key, block, len(block[0]) + 500)
            blocks.append(block)
        data, sizes = zip(*blocks, strict=True)
        return Prompt(b",".join(filter(None, data)), sum(sizes), text)

    def _parts(self, text: str) -> Iterator[str]:
        """The text of each block. A longer prompt has the same cuts as its prefix."""
        start = 0
        while self._cuts and (control := self._vocabulary.pattern.search(text, start + _BLOCK)):
            yield text[start : control.start()]
            start = control.start()
        yield text[start:]

    def _block(self, text: str, *, first: bool) -> _Block:
        opening, *parts = self._split(text)
        ids = self._piece(opening, first=first)
        for control, part in zip(parts[::2], parts[1::2], strict=True):
            ids.append(self._vocabulary.ids[control])
            ids += self._framing(part) if len(part) <= _FRAMING else self._piece(part)
        return msgspec.json.encode(ids)[1:-1], len(ids)

    def _piece(self, text: str, *, first: bool = False) -> list[int]:
        return self._vocabulary.tokenizer.encode(text.replace(SEAL, ""), first=first) if text else []

    def _refuse_if_far_too_long(self, text: str, context: int) -> None:
        count = 0
        for start in range(0, len(text), _SLICE):
            part = self._vocabulary.pattern.sub("", text[start : start + _SLICE]).replace(SEAL, "")
            count += len(self._vocabulary.tokenizer.encode(part))
            if count > context * 1.01 + 100:  # each cut between slices may add a token
                raise ContextOverflow(f"{context} tokens; the prompt has over {count}")


def _digest(data: bytes) -> bytes:
    """Keeps the GIL: each brief release by a worker starts the event loop's wait for it anew, and so starves it."""
    digest = sha256()
    for start in range(0, len(data), _HASHED_AT_ONCE):
        digest.update(data[start : start + _HASHED_AT_ONCE])
    return digest.digest()
