"""Values as int64 words, which is all that the engine sees.

Integers up to 64 bits, booleans and code points stand for themselves, and a float is the bits of its float64.
Every other value is interned in a pool. Two values of one type are equal exactly when their words are.
"""

import os
import threading
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from pecten.runtime.jit import Array
from pecten.runtime.threads import in_threads
from pecten.values import types as t
from pecten.values.texts import Texts

_SIGN_BIT = np.int64(-(2**63))
LONG_SORT = 1 << 22
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child would otherwise inherit it locked, from a thread that it does not have.
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class Pool:
    """An append-only table of interned values. An entity is stored as (constructor, *words of its fields).

    Strings and symbols are numbered apart from the rest, in `texts`.
    """

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self._texts: Texts | None = None

    @property
    def texts(self) -> Texts:
        """For kernels, in the pool of a run, to which no other thread adds."""
        if self._texts is None:
            self._texts = Texts()
        return self._texts

    def fork(self) -> "Pool":
        """A pool with the same words, whose additions do not outlive it."""
        other = Pool()
        with _LOCK:
            other.values, other._numbers = self.values.copy(), self._numbers.copy()
            other._texts = None if self._texts is None else self._texts.copy()
        return other

    def without_tensors(self, first: int) -> "Pool":
        """A fork that does not keep the tensors from word `first` on, and their autograd graphs, alive."""
        other = self.fork()
        other.values[first:] = [None if hasattr(value, "shape") else value for value in other.values[first:]]
        return other

    def intern(self, value: Any) -> int:
        """The word of a value that is not text. Equal values get the same one."""
        number = self._numbers.get(value)
        if number is None:
            with _LOCK:
                self.values.append(value)
                number = self._numbers.setdefault(value, len(self.values) - 1)
        return number

    def hold(self, values: Sequence[Any]) -> Array:
        """A new word for each object, whether or not it equals another."""
        with _LOCK:
            self.values.extend(values)
            return np.arange(len(self.values) - len(values), len(self.values))

    def encode(self, values: Sequence[Any], kind: t.Type) -> Array:
        """The words of values that are known to be of type `kind`."""
        if kind is t.TENSOR:
            return self.hold(values)
        if kind.bit & t.TEXT:
            with _LOCK:
                return self.texts.add(values)
        if kind.interned and kind is not t.ENTITY:
            # A repeated value leaves an unused place behind, which buys interning in a single pass.
            with _LOCK:
                places = count(len(self.values))
                self.values.extend(values)
                return np.fromiter(map(self._numbers.setdefault, values, places), np.int64, len(values))
        if kind.bit & t.FLOAT:
            return float_words(np.array(values, np.float64), kind)
        if kind is t.CHAR:
            return np.fromiter(map(ord, values), np.int64, len(values))
        return np.array(values, np.uint64 if kind.bit & t.FULL_WORD_UNSIGNED else np.int64).view(np.int64)

    def encode_at(self, addresses: Array, sizes: Array) -> Array:
        """The words of texts that lie in memory as UTF-8. It writes over `addresses`."""
        with _LOCK:
            return self.texts.add_at(addresses, sizes)

    def word(self, value: Any, kind: t.Type) -> int:
        """As `encode`, for one value."""
        if kind.bit & t.TEXT:
            if value not in self._numbers:  # Few texts come singly, but those come often.
                self._numbers[value] = self.encode([value], kind).item()
            return self._numbers[value]
        if kind.bit & (t.FLOAT | t.CHAR.bit):
            return self.encode([value], kind).item()
        if kind.interned and kind is not t.ENTITY:
            return self.intern(value)
        return value - 2**64 if value >= 2**63 else int(value)

    def value(self, word: int, kind: t.Type) -> Any:
        """As `decode`, for one word."""
        return self.decode(np.array([word]), kind)[0]

    def decode(self, words: Array, kind: t.Type) -> list[Any]:
        """The values that these words stand for. An entity stays its word."""
        if kind is t.CHAR:
            return list(map(chr, words.tolist()))
        if kind.bit & t.TEXT:
            with _LOCK:
                return self.texts.strings(words)
        if kind.interned and kind is not t.ENTITY:
            return list(map(self.values.__getitem__, words.tolist()))
        return numbers_of(words, kind).tolist()

    def sort_keys(self, words: Array, kind: t.Type) -> Array:
        """Integers that are ordered as the values are."""
        words = words.astype(np.int64, copy=False)
        if kind.bit & t.FLOAT:
            return np.where(words < 0, ~words ^ _SIGN_BIT, words)
        if kind.bit & t.FULL_WORD_UNSIGNED:
            return words ^ _SIGN_BIT
        if not kind.interned or kind is t.ENTITY or kind is t.TENSOR:
            return words
        distinct, places = factorized(words)
        ranks = np.empty(len(distinct), np.int64)
        if kind.bit & t.TEXT:
            with _LOCK:
                order: Any = self.texts.order(distinct)
        else:
            order = sorted(range(len(distinct)), key=self.decode(distinct, kind).__getitem__)
        ranks[order] = np.arange(len(distinct))
        return ranks[places]

    def order(self, columns: Sequence[Array], kinds: Sequence[t.Type], rows: int) -> Array:
        """The stable permutation that sorts rows by value. Later columns are read only if earlier ones tie."""
        if rows < 2 or not len(columns):
            return np.arange(rows)
        row_bits = rows.bit_length()
        key, bits = np.zeros(rows, np.int64), 0
        for column, kind in zip(columns, kinds):
            if kind.interned and bits >= row_bits - 1 and _all_differ(key):
                break
            part, width = _narrowed(self.sort_keys(column, kind), 62 - row_bits)
            if bits + width > 62:
                key, bits = _narrowed(key, 0)
            key, bits = key << width | part, bits + width
        if bits + row_bits > 62:
            key, bits = _narrowed(key, 0)
        # Sorting values is several times faster than sorting indices, so the index rides in the low bits.
        key <<= row_bits
        key |= np.arange(rows)
        _sort(key)
        key &= (1 << row_bits) - 1
        return key


def _sort(keys: Array) -> None:
    if len(keys) < LONG_SORT:
        keys.sort()
    else:  # NumPy does not answer Ctrl-C, so this thread only waits.
        in_threads(lambda part, _: part.sort(), [keys], "Sorting")


def factorized(words: Array) -> tuple[Array, Array]:
    """The distinct words in ascending order, and the place of each word among them."""
    if len(words) < 256 or int(words.max()) - (low := int(words.min())) > 4 * len(words):
        return np.unique(words, return_inverse=True)
    offsets = words - low
    present = np.zeros(offsets.max() + 1, np.bool_)
    present[offsets] = True
    return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[offsets]


def _all_differ(keys: Array) -> bool:
    ordered = np.sort(keys)
    return not (ordered[1:] == ordered[:-1]).any()


def _narrowed(keys: Array, most_bits: int) -> tuple[Array, int]:
    """Keys in the same order that start at zero, and their width; ranks if offsets would be wider than asked."""
    low = keys.min()
    width = (int(keys.max()) - int(low)).bit_length()
    if width <= most_bits:
        return keys - low, width
    distinct, ranks = np.unique(keys, return_inverse=True)
    return ranks, len(distinct).bit_length()


def float_words(values: Array, kind: t.Type) -> Array:
    """The words of numbers, once they are rounded to the width of `kind`."""
    if kind is t.F32:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
    return (values.astype(np.float64) + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.


def numbers_of(words: Array, kind: t.Type) -> Array:
    """A column that is not interned, as NumPy numbers."""
    if kind.bit & t.FLOAT:
        return words.view(np.float64)
    if kind.bit & t.FULL_WORD_UNSIGNED:
        return words.view(np.uint64)
    return words.astype(bool) if kind is t.BOOL else words
