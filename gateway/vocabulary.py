"""A checkpoint's control tokens, and the marked text in which each of them is one character.

Marked text writes a control token as a lone surrogate. No UTF-8 decodes to one, so a real token can
never be confused with its spelling, and the parser and the grammar can treat both as plain strings.
"""

import codecs
import itertools
import re
from collections.abc import Collection, Iterable

from gateway.checkpoint import Checkpoint
from gateway.tokenizer import Tokenizer

END = "\udfff"  # the model stopped
CUT = "\udffe"  # the token limit stopped it
_NAMELESS = "\udffd"  # any control token past the 2,045 that have a character of their own
MARK = re.compile("[\ud800-\udfff]")
_LOOKS_LIKE_CONTROL = re.compile(r"<[|｜].+[|｜]>")

#: A token id, or its text where a backend does not report the id.
Token = int | str


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Matches the longest of `texts`."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text)))) or "(?!)")


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint, mentions: str, split_pattern: str | None = None) -> None:
        """An added token is a control token if it is special, looks it, or is in `mentions`."""
        added = checkpoint.tokenizer["added_tokens"]
        mentioned = {t["content"] for t in added if t["content"] in mentions and _is_markup(t["content"])}
        control = [
            t for t in added if t["special"] or t["content"] in mentioned or _LOOKS_LIKE_CONTROL.fullmatch(t["content"])
        ]
        control.sort(key=lambda token: token["content"] not in mentioned)
        self.ids: dict[str, int] = {token["content"]: token["id"] for token in control}
        self.eats_left = {token["content"] for token in control if token.get("lstrip")}
        self.eats_right = {token["content"] for token in control if token.get("rstrip")}
        self.eos_ids = checkpoint.eos_ids
        self.pattern = any_of(self.ids)
        self.tokenizer = Tokenizer(checkpoint, self.ids, split_pattern)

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
