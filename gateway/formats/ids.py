"""Call ids: which a model may write, and how they are made."""

import hashlib
import re
import secrets
from collections.abc import Iterable

from gateway.formats.spec import Ids


class CallIds:
    """Hands out ids that have the format's shape and are unique in one conversation."""

    def __init__(self, rule: Ids, used: Iterable[str] = ()) -> None:
        self._rule = rule
        self._used = set(used)
        self._shape = rule.shape or ""
        self._takes_any = not (rule.shape or rule.length)

    def accept(self, written: str, name: str) -> str:
        """The id for a new call: the one that the model wrote, if it is sound."""
        return self._take(written, name, None)

    def replay(self, past: str, name: str) -> str:
        """The id to show the model for a past call. The same history always gives the same ids."""
        return self._take("" if self._rule.shape else past, name, past)

    def name_in(self, written: str) -> str:
        """The tool's name in an id that holds it. Models sometimes leave out the text around it."""
        before, _, after = self._shape.partition("{NAME}")
        tail = re.escape(after).replace(r"\{INDEX\}", r"\d+")
        return re.sub(f"{tail}$", "", written.removeprefix(before))

    def _take(self, offered: str, name: str, seed: str | None) -> str:
        candidate, attempt = offered, len(self._used)
        sound = bool(offered) and (self._takes_any or self._is_sound(offered, name))
        while not sound or candidate in self._used:
            candidate, sound = self._make(name, attempt, seed), True
            attempt += 1
        self._used.add(candidate)
        return candidate

    def _is_sound(self, candidate: str, name: str) -> bool:
        rule = self._rule
        if self._shape:
            parts = [re.escape(part.replace("{NAME}", name)) for part in self._shape.split("{INDEX}")]
            return re.fullmatch(r"\d+".join(parts), candidate) is not None
        return len(candidate) == rule.length and not candidate.strip(rule.alphabet)

    def _make(self, name: str, index: int, seed: str | None) -> str:
        rule = self._rule
        if self._shape:
            return self._shape.replace("{INDEX}", str(index)).replace("{NAME}", name)
        size = rule.length or 12
        noise = (
            secrets.token_bytes(size) if seed is None else hashlib.shake_128(f"{index}:{seed}".encode()).digest(size)
        )
        if rule.length:
            return "".join([rule.alphabet[byte % len(rule.alphabet)] for byte in noise])
        return f"call_{noise.hex()}"
