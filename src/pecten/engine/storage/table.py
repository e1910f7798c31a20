"""A relation in memory: a set of rows that only grows. It is hashed and indexed when a join first needs that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pecten.engine.storage import hashing as h
from pecten.engine.storage.index import (
    NO_SLOTS,
    ROOMY_BITS,
    ROWS_AT_ONCE,
    Charge,
    Index,
    Slotted,
    bits_for,
    empty_int32s,
    usable_slots,
)
from pecten.engine.storage.ordering import OrderedIndex, Ordering
from pecten.runtime import threads
from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of, empty_words

_NO_WORDS = np.empty(0, np.int64)
_INT32 = np.iinfo(np.int32)


class Table(Slotted):
    """If it is `tagged`, each row ends with its node in the derivation graph.

    If it starts `narrow`, its cells are int32 until a value does not fit.
    """

    def __init__(self, arity: int, tagged: bool = False, charge: Charge | None = None, narrow: bool = False) -> None:
        super().__init__(range(arity), charge)
        self.arity, self.tagged, self.width = arity, tagged, arity + tagged
        self.header[h.WIDTH], self.header[h.NARROW] = self.width, narrow
        self.given = 0  # The rows below this are input facts.
        self.shared = False  # Whether more than one run holds it.
        self._cells = NO_SLOTS if narrow else _NO_WORDS
        self._indexes: dict[tuple[tuple[int, ...], bool], Index] = {}
        self._ordered: dict[Ordering, OrderedIndex] = {}

    def __len__(self) -> int:
        return self.header.item(h.COUNT)

    @property
    def rows(self) -> Array:
        """A view of the cells, as int32 or int64."""
        count = len(self)
        return self._cells[: count * self.width].reshape(count, self.width)

    @property
    def columns(self) -> Array:
        """int64[arity, rows]. It is a copy if the cells are narrow."""
        columns = self.rows[:, : self.arity].T
        return columns.astype(np.int64, order="C") if self.is_narrow else columns

    @property
    def nodes(self) -> Array:
        """A view of each row's node."""
        return self.rows[:, self.arity]

    @property
    def is_narrow(self) -> bool:
        """Whether its cells are int32."""
        return self._cells.itemsize == 4

    @property
    def bytes(self) -> int:
        """Roughly the memory in use, with that of its indexes."""
        indexes: list[Any] = [*self._indexes.values(), *self._ordered.values()]
        return self.rows.nbytes + (0 if self.slots is None else self.slots.nbytes) + sum(each.bytes for each in indexes)

    def index(self, keys: tuple[int, ...], counted: bool = False) -> Index:
        """Its index by these columns, which may be behind."""
        if (keys, counted) not in self._indexes:
            self._indexes[keys, counted] = Index(self, keys, counted, self._charge, min(len(self), threads.ROWS_A_PART))
        return self._indexes[keys, counted]

    def ordered(self, ordering: Ordering) -> OrderedIndex:
        """Its index in this order, which may be behind."""
        if ordering not in self._ordered:
            self._ordered[ordering] = OrderedIndex(ordering)
        return self._ordered[ordering]

    def reserve(self, more: int) -> None:
        """Make room for so many more rows."""
        count = len(self)
        if count + more <= self.capacity and self.capacity:
            return
        bits, was_hashed = bits_for(count + more, self.bits), self.slots is not None
        capacity = usable_slots(bits)
        slot_bytes = ((4 << bits) - (4 << self.bits)) * was_hashed
        self._pay((capacity - self.capacity) * self.width * self._cells.itemsize + slot_bytes)
        self._point_at(None)  # The new slots are filled from the rows, so the old ones can make way first.
        if len(self._cells) < capacity * self.width:
            # Pages that are never written cost nothing, so spare room saves most copies.
            has_spare_room = count and bits >= ROOMY_BITS and capacity <= 2 * ROWS_AT_ONCE
            self._move(capacity * (4 if has_spare_room else 1), self.is_narrow)
        self.bits, self.capacity = bits, capacity
        self.header[h.ROW_MASK], self.header[h.CAPACITY] = (1 << bits) - 1, capacity
        if was_hashed:
            self.hashed()

    def widen(self) -> None:
        """Make its cells int64."""
        if self.is_narrow:
            self._pay(4 * self.capacity * self.width, self.rows.nbytes)
            self._move(self.capacity, narrow=False)

    def _move(self, rows: int, narrow: bool) -> None:
        cells, used = (empty_int32s if narrow else empty_words)(rows * self.width), len(self) * self.width
        if used:
            threads.in_parts(_copy, len(self), self._cells[:used], cells)
        self._cells, self.header[h.ROWS], self.header[h.NARROW] = cells, address_of(cells), narrow

    def hashed(self) -> "Table":
        """The table, ready to have whole rows found in it and added to it."""
        if self.slots is None:
            self.reserve(0)
            slots = self._new_slots()
            if len(self):
                self._rehash(self.header, len(self), NO_SLOTS)
            self.slots = slots
        return self

    def add(self, columns: Array) -> Array:
        """Add `columns[arity, n]`, and return the row of each. New rows are numbered as they first occur."""
        rows = np.empty(columns.shape[1], np.int64)
        for first in range(0, len(rows), ROWS_AT_ONCE):
            piece = slice(first, first + ROWS_AT_ONCE)
            self._add(np.ascontiguousarray(columns[:, piece], np.int64), rows[piece])
        return rows

    def _add(self, columns: Array, rows: Array) -> None:
        done = 0
        block = min(h.BLOCK, len(rows))
        scratch = np.empty(self.arity + (self.arity + 2 + h.SCRATCH_COLUMNS) * block, np.int64)
        while done < len(rows):
            self.reserve(block)
            before, done = done, h.add_rows(self.hashed().header, columns, done, scratch, rows)
            if done == before:  # It had room.
                self.widen()

    def _append(self, columns: Array) -> None:
        """Add rows without looking for them, on all cores."""
        first, count = len(self), columns.shape[1]
        if self.is_narrow and columns.size and not _INT32.min <= columns.min() <= columns.max() <= _INT32.max:
            self.widen()
        self.header[h.COUNT] = first + count
        threads.in_parts(_copy, count, columns.T, self.rows[first:, : self.arity])

    def load(self, columns: Array) -> Array | None:
        """`add` to an empty table, on all cores. Returns None instead if each row has the number of its column."""
        count = columns.shape[1]
        self.reserve(count)
        if count < threads.ROWS_A_PART:
            rows = self.add(columns)
            return rows if len(self) < count else None
        self._append(columns)
        index = Index(self, range(self.arity), False, self._charge)
        index.reserve(count, count, self.bits)
        index.header[h.ROW_MASK] = self.header[h.ROW_MASK]
        index.catch_up(count)
        repeats = np.flatnonzero(index.links >= 0)
        if not len(repeats):
            self._point_at(index.slots)
            self.header[h.BITS] = self.bits
            return None
        firsts, earlier = index.links < 0, index.links[repeats]
        rows = np.cumsum(firsts) - 1
        while (unsettled := ~firsts[earlier]).any():  # Each step halves the way to a row's first occurrence.
            index.links[repeats] = earlier = np.where(unsettled, index.links[earlier], earlier)
        rows[repeats], kept = rows[earlier], self.rows.compress(firsts, axis=0)
        self.header[h.COUNT] = len(kept)
        self.rows[:] = kept
        return rows

    def forget_negations(self) -> None:
        """Drop the nodes that negate its rows, before it serves a graph that lacks them."""
        for index in self._indexes.values():
            index.forget_negations()

    def keep_only_rows(self) -> None:
        """Free its slots and indexes. A join that needs them builds them again."""
        self._point_at(None)
        self._indexes.clear()
        self._ordered.clear()

    def publish(self) -> None:
        """Let joins see every row, and none of them as new."""
        self.header[h.OLD] = self.header[h.VISIBLE] = self.header[h.COUNT]

    def remove_new(self, unwanted: Array) -> None:
        """Remove rows that no join has seen yet. `unwanted` is a mask over the rows from OLD on."""
        kept = self.rows[self.header[h.OLD] :][~unwanted]
        self._point_at(None)
        self.header[h.COUNT] = self.header[h.VISIBLE] = self.header[h.OLD] + len(kept)
        self.rows[self.header[h.OLD] :] = kept
        self.hashed()

    def truncate(self, count: int) -> None:
        """Remove the rows from `count` on."""
        if count < len(self):
            self.keep_only_rows()
            self.header[h.COUNT] = self.header[h.VISIBLE] = count


def _copy(source: Array, target: Array, part: int, parts: int) -> None:
    share = slice(len(source) * part // parts, len(source) * (part + 1) // parts)
    target[share] = source[share]


def stacked(columns: Sequence[Array], rows: int) -> Array:
    """Columns as one array, which keeps the number of rows even if there are no columns."""
    block = np.empty((len(columns), rows), np.int64)
    for target, column in zip(block, columns):
        target[:] = column
    return block


def distinct(columns: Array) -> tuple[Array, Array]:
    """The distinct rows of `columns[arity, n]` in order of first occurrence, and the place of each row among them."""
    table = Table(len(columns))
    places = table.add(columns)
    return table.columns, places
