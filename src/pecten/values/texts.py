"""The strings and symbols of a pool. They are kept as bytes, so that kernels can read and make them."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of
from pecten.runtime.structures.growth import resized
from pecten.runtime.structures.slots import grown_slots
from pecten.values import text_store as s

MANY = 256  # From this many texts on, a kernel is worth loading.
AT_ONCE = 1 << 20  # Python answers Ctrl-C between this many.
_CODEC = ("utf-8", "surrogatepass")  # Python's own strings may hold half of a surrogate pair.


class Texts:
    """Append-only. A text's word is its number. One thread at a time may add."""

    def __init__(self) -> None:
        self.header = np.zeros(s.HEADER_SIZE, np.int64)
        self._adopt(np.empty(1024, np.uint8), np.zeros(129, np.int64), np.zeros(128, np.int64))

    def _adopt(self, data: Array, entries: Array, slots: Array) -> None:
        capacity = len(slots) // 2
        fields = (address_of(data), len(data), address_of(entries), len(self), capacity, address_of(slots))
        self._data, self._entries, self._slots, self.header[:] = data, entries, slots, (*fields, capacity.bit_length())

    def __len__(self) -> int:
        return self.header.item(s.COUNT)

    def copy(self) -> "Texts":
        """A store with the same words, to which texts can be added apart."""
        other, count = Texts.__new__(Texts), len(self)
        other.header = self.header.copy()
        data = resized(self._data, self._entries[2 * count], len(self._data))
        other._adopt(data, resized(self._entries, 2 * count + 1, len(self._entries)), self._slots.copy())
        return other

    def reserve(self, size: int, charge: Callable[[int], None] | None = None) -> None:
        """Make room for one more batch, of `size` bytes."""
        data, entries, slots, count = self._data, self._entries, self._slots, len(self)
        used = entries.item(2 * count)
        if used + size > len(data):
            room = max(2 * len(data), used + size)
            if charge:
                charge(room - len(data))
            data = resized(data, used, room)
        if count + s.BATCH > len(slots) // 2:
            room = len(slots) * (4 if count < 1 << 16 else 2)
            if charge:
                charge(16 * (room - len(slots)))
            entries, slots = resized(entries, 2 * count + 1, room + 1), grown_slots(slots, room.bit_length() - 1)
        self._adopt(data, entries, slots)

    def add(self, values: Sequence[str]) -> Array:
        """The word of each text, which is interned if it is new."""
        data = bytearray("".join(values), *_CODEC)
        lengths = map(len, values) if data.isascii() else (len(value.encode(*_CODEC)) for value in values)
        sizes = np.fromiter(lengths, np.int64, len(values))
        return self.add_at(sizes.cumsum() - sizes + address_of(np.frombuffer(data, np.uint8)), sizes)

    def add_at(self, addresses: Array, sizes: Array) -> Array:
        """Turn the `addresses` of valid UTF-8 into words, in place. The caller keeps that memory alive."""
        done = 0
        while done < len(sizes):
            end = min(done + AT_ONCE, len(sizes))
            done = s.intern_all(self.header, addresses[:end], sizes[:end], done)
            if done < end:
                self.reserve(int(sizes[done : done + s.BATCH].sum()))
        return addresses

    def strings(self, words: Array) -> list[str]:
        """The texts that these words stand for."""
        if len(words) < MANY:
            data, entry = self._data.data, self._entries.item
            return [str(data[entry(2 * word) : entry(2 * word + 2)], *_CODEC) for word in words.tolist()]
        whole = str(self.gathered(words)[0].data, *_CODEC)
        return [whole[start:end] for start, end in pairwise([0, *self._entries[2 * words + 1].cumsum().tolist()])]

    def gathered(self, words: Array) -> tuple[Array, Array]:
        """The bytes of some texts end to end, and where each starts, with their end last."""
        offsets = np.zeros(len(words) + 1, np.int64)
        np.cumsum(self._entries[2 * words + 2] - self._entries[2 * words], out=offsets[1:])
        data = np.empty(offsets[-1], np.uint8)
        s.gather(self.header, np.ascontiguousarray(words), data)
        return data, offsets

    def order(self, words: Array) -> Array:
        """The permutation that sorts distinct texts. Each pass sorts by a few more bytes those that tie so far."""
        order, tied, runs, skipped = np.arange(len(words)), np.arange(len(words)), np.zeros(len(words), np.int64), 0
        while len(tied) >= MANY:
            keys = np.empty(len(tied), np.int64)
            s.sorting_keys(self.header, words[order[tied]], skipped, keys)
            skipped += s.KEY_BYTES
            if keys.min() == keys.max():
                continue
            moved = keys.argsort()
            moved = moved[runs[moved].argsort(kind="stable")] if runs[0] != runs[-1] else moved
            order[tied], keys = order[tied[moved]], keys[moved]
            starts = np.concatenate([[True], (keys[1:] != keys[:-1]) | (runs[1:] != runs[:-1]), [True]])
            still = ~(starts[:-1] & starts[1:])
            tied, runs = tied[still], starts[:-1].cumsum()[still]
        rest = self.strings(words[order[tied]])
        order[tied] = order[tied[sorted(range(len(rest)), key=rest.__getitem__)]]
        return order
