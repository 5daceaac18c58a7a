"""Call ids: which a model may write, and how they are made."""

import hashlib
import re
import secrets
from collections.abc import Iterable

from gateway.formats.patterns import Pattern
from gateway.formats.spec import Ids


class CallIds:
    """Hands out ids that have the format's shape and are unique in one conversation."""

    def __init__(self, rule: Ids, used: Iterable[str] = ()) -> None:
        self._rule = rule
        self._used = set(used)

    def accept(self, written: str, name: str) -> str:
        """The id for a new call: the one that the model wrote, if it is sound."""
        return self._take(written, name, None)

    def replay(self, past: str, name: str) -> str:
        """The id to show the model for a past call. The same history always gives the same ids."""
        return self._take("" if self._rule.shape else past, name, past)

    def name_in(self, written: str) -> str:
        """The tool's name in an id that holds it. Models sometimes leave out the text around it."""
        before, _, after = (self._rule.shape or "").partition("{NAME}")
        tail = re.escape(after).replace(r"\{INDEX\}", r"\d+")
        return re.sub(f"{tail}$", "", written.removeprefix(before))

    def _take(self, offered: str, name: str, seed: str | None) -> str:
        candidate, attempt = offered, len(self._used)
        while candidate in self._used or not self._is_sound(candidate, name):
            candidate = self._make(name, attempt, seed)
            attempt += 1
        self._used.add(candidate)
        return candidate

    def _is_sound(self, candidate: str, name: str) -> bool:
        rule = self._rule
        if rule.shape:
            shape = re.escape(Pattern.parse(rule.shape).fill(NAME=name)).replace(r"\{INDEX\}", r"\d+")
            return re.fullmatch(shape, candidate) is not None
        if rule.length:
            return len(candidate) == rule.length and not candidate.strip(rule.alphabet)
        return bool(candidate)

    def _make(self, name: str, index: int, seed: str | None) -> str:
        rule = self._rule
        if rule.shape:
            return Pattern.parse(rule.shape).fill(NAME=name, INDEX=str(index))
        size = rule.length or 12
        noise = (
            secrets.token_bytes(size) if seed is None else hashlib.shake_128(f"{index}:{seed}".encode()).digest(size)
        )
        if rule.length:
            return "".join(rule.alphabet[byte % len(rule.alphabet)] for byte in noise)
        return f"call_{noise.hex()}"
