"""Rendered text to token ids. Blocks of it are cached, so an agent's next turn pays only for what is new."""

import re
from collections.abc import Iterator
from threading import Lock

import msgspec
from cachetools import LRUCache

from gateway.errors import ContextOverflow, InvalidRequest
from gateway.vocabulary import SEAL, Prompt, Vocabulary

_BLOCK = 2048  # characters, and on to the next control token
_SLICE = 1 << 17
_Block = tuple[bytes, int, int]  # the ids as JSON without brackets, their number, and the memory that the entry takes


class Encoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int) -> None:
        self._vocabulary = vocabulary
        self._split = re.compile(f"({vocabulary.pattern.pattern})").split
        # Where one control text holds another, a search from the middle of the prompt could find the inner one.
        self._cuts = not any(vocabulary.pattern.search(text, 1) for text in vocabulary.ids)
        eaten = [rf"(?<!\s)\s+(?={re.escape(text)})" for text in vocabulary.eats_left]
        eaten += [rf"(?<={re.escape(text)})\s+" for text in vocabulary.eats_right]
        self._eaten = re.compile("|".join(eaten)) if eaten else None
        self._cache: LRUCache[tuple[bool, str], _Block] = LRUCache(cache_bytes, getsizeof=lambda block: block[2])
        self._lock = Lock()

    def encode(self, text: str, context: int | None) -> Prompt:
        """`text` is shielded. A prompt that is far longer than `context` is refused before it is all encoded."""
        if context and len(text) > 4 * context + _SLICE:
            self._refuse_if_far_too_long(text, context)
        if stock := self._vocabulary.tokenizer.stock:
            if SEAL in text:
                raise InvalidRequest(
                    "The request holds the text of a control token, which this model's tokenizer cannot keep as text."
                )
            ids = stock(text)
            return Prompt(msgspec.json.encode(ids)[1:-1], len(ids), text)
        blocks = [self._block(key) for key in self._blocks(self._eaten.sub("", text) if self._eaten else text)]
        return Prompt(b",".join([block[0] for block in blocks if block[1]]), sum(block[1] for block in blocks), text)

    def _blocks(self, text: str) -> Iterator[tuple[bool, str]]:
        """Whether each block is the first, and its text. A longer prompt has the same cuts as its prefix."""
        start = 0
        while self._cuts and (control := self._vocabulary.pattern.search(text, start + _BLOCK)):
            yield not start, text[start : control.start()]
            start = control.start()
        yield not start, text[start:]

    def _block(self, key: tuple[bool, str]) -> _Block:
        with self._lock:
            block = self._cache.get(key)
        if block is None:
            (first, text), vocabulary, ids = key, self._vocabulary, list[int]()
            for number, part in enumerate(self._split(text)):
                if number % 2:
                    ids.append(vocabulary.ids[part])
                elif part:
                    ids += vocabulary.tokenizer.encode(part.replace(SEAL, ""), first=first and not number)
            data = msgspec.json.encode(ids)[1:-1]
            block = data, len(ids), text.__sizeof__() + len(data) + 400
            if block[2] <= self._cache.maxsize:
                with self._lock:
                    self._cache[key] = block
        return block

    def _refuse_if_far_too_long(self, text: str, context: int) -> None:
        count = 0
        for start in range(0, len(text), _SLICE):
            part = self._vocabulary.pattern.sub("", text[start : start + _SLICE]).replace(SEAL, "")
            count += len(self._vocabulary.tokenizer.encode(part))
            if count > context * 1.01 + 100:  # each cut between slices may add a token
                raise ContextOverflow(f"{context} tokens; the prompt has over {count}")
