"""A cache that the event loop and the worker threads share, bounded by the memory that its entries take."""

from collections.abc import Hashable
from operator import itemgetter
from threading import Lock

from cachetools import LRUCache


class Cache[V]:
    def __init__(self, size: int) -> None:
        self._entries: LRUCache[Hashable, tuple[V, int]] = LRUCache(size, itemgetter(1))
        self._lock = Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            try:
                return self._entries[key][0]
            except KeyError:
                return None

    def keep(self, key: Hashable, value: V, size: int) -> None:
        """`size` counts the key too."""
        if size <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = value, size
