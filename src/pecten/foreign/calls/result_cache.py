"""The results of a pure callback, kept from run to run within a bound on memory."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

MOST_BYTES = 256 << 20
MISSING = object()
_ENTRY_BYTES = 200  # What the dictionary and the key take, beside the arguments.


class ResultCache:
    """When it is full, it forgets the results that were used longest ago. Threads may share it."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, types: Hashable, arguments: tuple[Any, ...]) -> Any:
        """The kept result, or MISSING. Python takes 1, 1.0 and True for one key, so `types` tells them apart."""
        key = (types, arguments)
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return MISSING
            self._entries.move_to_end(key)
        return entry[0]

    def put(self, types: Hashable, arguments: tuple[Any, ...], result: Any) -> None:
        """Keep a result, and forget as many others as that takes."""
        key = (types, arguments)
        size = _ENTRY_BYTES + _size(arguments) + _size(result)
        with self._lock:
            if key in self._entries:
                return
            self._entries[key] = result, size
            self._bytes += size
            while self._bytes > MOST_BYTES:
                _, (_, freed) = self._entries.popitem(last=False)
                self._bytes -= freed


def _size(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sys.getsizeof(value) + sum(map(_size, value))
    return sys.getsizeof(value) + getattr(value, "nbytes", 0)
