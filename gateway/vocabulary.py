"""A checkpoint's control tokens, and the marked text in which each of them is one character.

Marked text writes a control token as a lone surrogate. No UTF-8 decodes to one, so a real token can
never be confused with its spelling, and the parser and the grammar can treat both as plain strings.
"""

import codecs
import itertools
import re
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec
from msgspec import Struct

from gateway.checkpoint import Checkpoint
from gateway.tokenizer import Tokenizer

END = "\udfff"  # the model stopped
CUT = "\udffe"  # the token limit stopped it
_NAMELESS = "\udffd"  # any control token past the 2,045 that have a character of their own
MARK = re.compile("[\ud800-\udfff]")
SEAL = str(10**29 + secrets.randbelow(9 * 10**29))
_LOOKS_LIKE_CONTROL = re.compile(r"<[|｜].+[|｜]>")

#: A token id, or its text where a backend does not report the id.
Token = int | str


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Matches the longest of `texts`."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text)))) or "(?!)")


class Prompt(Struct):
    ids_json: bytes  # the token ids as JSON, without the brackets
    size: int
    sealed: str  # the text, with `SEAL` inside each piece of control text that is the request's own

    def discard(self) -> None:
        """Free all but the size."""
        del self.ids_json, self.sealed

    @property
    def parts(self) -> list[str]:
        return self.sealed.split(SEAL)

    @property
    def ids(self) -> list[int]:
        return msgspec.json.decode(b"[%b]" % self.ids_json, type=list[int])

    @property
    def text(self) -> str:
        return self.sealed.replace(SEAL, "")


class Vocabulary:
    #: Absent from a vocabulary of markers alone.
    tokenizer: Tokenizer

    @classmethod
    def of_checkpoint(cls, checkpoint: Checkpoint, mentions: str, split_pattern: str | None = None) -> Self:
        """An added token is a control token if it is special, ends a turn, looks like one, or is in `mentions`."""
        added = checkpoint.tokenizer["added_tokens"]
        mentioned = {t["content"] for t in added if _is_markup(t["content"]) and t["content"] in mentions}
        control = [
            t
            for t in added
            if t.get("special")
            or t["id"] in checkpoint.eos_ids
            or t["content"] in mentioned
            or _LOOKS_LIKE_CONTROL.fullmatch(t["content"])
        ]
        vocabulary = cls(sorted(control, key=lambda token: token["content"] not in mentioned), checkpoint.eos_ids)
        vocabulary.tokenizer = Tokenizer(checkpoint, vocabulary.ids, split_pattern)
        return vocabulary

    @classmethod
    def of_markers(cls, markers: Iterable[str]) -> Self:
        """Enough to parse text that is already decoded."""
        return cls([{"content": text, "id": number} for number, text in enumerate(markers)], frozenset())

    def __init__(self, control: Sequence[Mapping[str, Any]], eos_ids: frozenset[int]) -> None:
        self.ids: dict[str, int] = {token["content"]: token["id"] for token in control}
        self.eats_left = {token["content"] for token in control if token.get("lstrip")}
        self.eats_right = {token["content"] for token in control if token.get("rstrip")}
        self.eos_ids = eos_ids
        self.pattern = any_of(self.ids)

        self._chars = dict(zip(self.ids, map(chr, range(0xD800, ord(_NAMELESS))), strict=False))
        self._spellings = {ord(char): text for text, char in self._chars.items()}
        self._spellings |= dict.fromkeys(map(ord, (END, CUT, _NAMELESS)), "")
        self.marks = {number: self._chars.get(text, _NAMELESS) for text, number in self.ids.items()}
        #: What each token decodes to, filled as tokens are met; bytes for part of a character.
        self.pieces: dict[Token, str | bytes] = {}

    def mark(self, text: str) -> str:
        """Marked text in which every spelling of a control token is that token."""
        return self.pattern.sub(lambda match: self._chars.get(match[0], _NAMELESS), text)

    def spell(self, marked: str) -> str:
        return marked.translate(self._spellings)

    def id_of(self, mark: str) -> int:
        return self.ids[self.spell(mark)]

    def variants(self, marked: str) -> list[str]:
        """Every way to write `marked` with each of its control tokens either real or spelled out."""
        options = [dict.fromkeys((char, self.spell(char) or char)) for char in marked]
        return ["".join(chars) for chars in itertools.product(*options)]

    def encode(self, marked: str) -> list[int]:
        """Token ids for marked text that continues a prompt."""
        ids: list[int] = []
        for text, mark in itertools.zip_longest(MARK.split(marked), MARK.findall(marked)):
            ids += self.tokenizer.encode(text) if text else ()
            ids += [self.id_of(mark)] if mark and self.spell(mark) else ()
        return ids

    def extend(self, prompt: Prompt, tokens: Sequence[Token]) -> Prompt:
        """The prompt with what has been generated after it."""
        ids = [number for token in tokens for number in (self.encode(token) if isinstance(token, str) else [token])]
        text = b"".join(map(self.bytes_of, tokens)).decode(errors="ignore")
        written = b",".join([prompt.ids_json, *(b"%d" % number for number in ids)])
        return Prompt(written, prompt.size + len(ids), prompt.sealed + text)

    def bytes_of(self, token: Token) -> bytes:
        return self.spell(token).encode() if isinstance(token, str) else self.tokenizer.bytes_of(token)

    def piece(self, token: Token) -> str | bytes:
        if isinstance(token, str):
            return token
        data = self.tokenizer.bytes_of(token)
        try:
            piece: str | bytes = self.marks.get(token) or data.decode()
        except UnicodeDecodeError:
            piece = data
        self.pieces[token] = piece
        return piece


class Decoder:
    """Turns one reply's tokens into marked text, never splitting a character."""

    def __init__(self, vocabulary: Vocabulary, stops: Collection[int]) -> None:
        self._vocabulary = vocabulary
        self._pieces = vocabulary.pieces
        self._stops = stops
        self._partial = b""

    @property
    def inside_character(self) -> bool:
        return bool(self._partial)

    def decode(self, token: Token) -> str:
        piece = END if token in self._stops else self._pieces.get(token) or self._vocabulary.piece(token)
        if isinstance(piece, bytes):
            data = self._partial + piece
            text, used = codecs.utf_8_decode(data, "replace", False)
            self._partial = data[used:]
            return text
        if self._partial:
            piece, self._partial = self._partial.decode(errors="replace") + piece, b""
        return piece


def _is_markup(token: str) -> bool:
    """Vocabularies also add plain words and runs of whitespace, which a template may happen to hold."""
    return len(token.strip()) > 2 and any(bracket in token for bracket in "<>[]|｜")
