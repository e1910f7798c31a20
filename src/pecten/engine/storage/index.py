"""What a table and an index share, and the index."""

from collections.abc import Callable, Sequence

import numpy as np

from pecten.engine.storage import hashing as h
from pecten.errors import limit_error
from pecten.runtime import threads
from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of, empty_words

Charge = Callable[..., None]  # As `RunBudget.charge`.

MOST_ROWS = (1 << 31) - 1  # Links are int32.
LEAST_BITS = 7
# Up to this many bits, memory is no concern. So slots grow fourfold, which saves rehashing, and stay half empty.
ROOMY_BITS = 20
CHARGED_BYTES = 1 << 20
ROWS_AT_ONCE = 1 << 22  # Python answers Ctrl-C between this many.
NO_SLOTS = np.empty(0, np.int32)


def usable_slots(bits: int) -> int:
    """How many of 2 ** bits slots may be filled."""
    return 1 << bits - 1 if bits <= ROOMY_BITS else min((2 << bits) // 3, MOST_ROWS)


def bits_for(entries: int, before: int) -> int:
    """The size of slots that take so many entries, and that replace smaller ones of `before` bits."""
    if entries > MOST_ROWS:
        message = f"a relation would have more than {MOST_ROWS:,} tuples"
        raise limit_error("too-large", message, "derive less: add conditions, or use `@demand`")
    bits = max(LEAST_BITS, entries.bit_length(), before + (2 if before < ROOMY_BITS else 1))
    while usable_slots(bits) < entries:
        bits += 1
    return bits


def empty_int32s(count: int) -> Array:
    return empty_words(count + 1 >> 1).view(np.int32)[:count]


class Slotted:
    """A header for the kernels of `hashing`, and the slots that it points at."""

    def __init__(self, keys: Sequence[int], charge: Charge | None) -> None:
        self.header = np.array([*[0] * h.KEY_COUNT, len(keys), *keys], np.int64)
        self.address = address_of(self.header)
        self.capacity = self.bits = 0
        self.slots: Array | None = None
        self._charge = charge

    def _pay(self, size: int, briefly: int = 0) -> None:
        if self._charge and size >= CHARGED_BYTES:
            self._charge(size, briefly)

    def _point_at(self, slots: Array | None) -> None:
        self.slots = slots
        self.header[h.SLOTS] = 0 if slots is None else address_of(slots)

    def _new_slots(self) -> Array:
        """Empty ones, which the header points at."""
        # A fresh page that is read before it is written faults twice, and the second time it stops every thread.
        slots = empty_int32s(1 << self.bits)
        slots.fill(0)
        self.header[h.SLOTS], self.header[h.BITS] = address_of(slots), self.bits
        return slots

    def _rehash(self, table: Array, entries: int, old_slots: Array) -> None:
        threads.in_parts(h.rehash, entries, table, self.header, old_slots, threads.thread_count() > 1)


class Index(Slotted):
    """The rows of a table by their values in some columns. If it is `counted`, it knows how many have each key."""

    def __init__(
        self, table: Slotted, keys: Sequence[int], counted: bool, charge: Charge | None, room: int = 0
    ) -> None:
        super().__init__(keys, charge)
        self.header[h.COUNTED] = counted
        self._table = table.header
        self._links = self._notes = NO_SLOTS
        self.reserve(room, room)

    @property
    def links(self) -> Array:
        """For each row, the next older one with its key, or -1."""
        return self._links[: self.header[h.COUNT]]

    @property
    def bytes(self) -> int:
        """Roughly the memory in use."""
        return (4 << self.bits) + self.links.nbytes * (1 + self.header.item(h.COUNTED))

    def forget_negations(self) -> None:
        """Drop the nodes that negate its keys."""
        if not self.header[h.COUNTED] and self._notes.any():
            self._notes[:] = 0

    def reserve(self, rows: int, keys: int, bits: int = 0) -> None:
        """Make room for so many rows and distinct keys in all, in slots of at least so many `bits`."""
        if rows > self.capacity or not self.capacity:
            self._lengthen(rows)
        if keys > self.header[h.USABLE_SLOTS] or self.bits < max(bits, 1):
            old, bits = self.slots, bits or bits_for(keys, self.bits)
            self._pay(4 << bits)
            self.bits, self.slots = bits, None
            slots = self._new_slots()
            if old is not None and self.header[h.USED_SLOTS]:
                self._rehash(self._table, self.header.item(h.USED_SLOTS), old)
            self.slots, self.header[h.USABLE_SLOTS] = slots, usable_slots(bits)

    def _lengthen(self, rows: int) -> None:
        capacity = min(max(64, rows, self.capacity * (4 if self.capacity < 1 << ROOMY_BITS else 2)), MOST_ROWS)
        self._pay(4 * (capacity - self.capacity), self._links.nbytes)
        count, links, notes = self.header.item(h.COUNT), empty_int32s(capacity), np.zeros(capacity, np.int32)
        row_mask = (1 << capacity.bit_length()) - 1
        if count:
            links[:count] = self._links[:count]
            if self._notes.any():  # Most indexes have no notes, and pages that are never written cost nothing.
                notes[:count] = self._notes[:count]
            assert self.slots is not None
            self.slots &= ~(row_mask ^ self.header.item(h.ROW_MASK))  # Longer numbers take bits from the hashes.
        self._links, self._notes, self.capacity = links, notes, capacity
        self.header[h.LINKS], self.header[h.NOTES] = address_of(links), address_of(notes)
        self.header[h.ROW_MASK], self.header[h.CAPACITY] = row_mask, capacity

    def catch_up(self, rows: int) -> None:
        """Index the table's first `rows` rows."""
        try:
            while (first := self.header.item(h.COUNT)) < rows:
                # Each row of a step could bring a new key. Steps grow with the keys, so that the slots follow those.
                keys = self.header.item(h.USED_SLOTS)
                step = min(rows - first, ROWS_AT_ONCE, max(2 * threads.ROWS_A_PART, 2 * keys, self._spare_slots()))
                expected = keys * rows // first if 2 * keys > first else 0
                self.reserve(rows, max(keys + step, expected))
                self._index(first, first + step)
        except BaseException:  # Some parts are done and others are not, so the next join starts again.
            self.header[[h.COUNT, h.USED_SLOTS, h.USABLE_SLOTS]] = 0
            self.capacity = self.bits = 0
            self.reserve(0, 0)
            raise

    def _spare_slots(self) -> int:
        return self.header.item(h.USABLE_SLOTS) - self.header.item(h.USED_SLOTS)

    def _index(self, first: int, end: int) -> None:
        self._links[first:end] = -1
        if threads.in_parts(h.index_rows, end - first, self._table, self.header, end) > 1:
            h.index_rows(self._table, self.header, end, h.LEFT_OVER, 1)
        self.header[h.COUNT] = end
