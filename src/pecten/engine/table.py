"""A relation in memory: a set of rows that only grows, with indexes that are built when a join first needs them."""

from collections.abc import Callable, Sequence

import numpy as np

from pecten.engine import hashing as h
from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of

MIN_CAPACITY = 64
SMALL = 1 << 16  # Below this, capacity grows fourfold: memory is no concern yet, and each growth leaves the kernel.


class _Hashed:
    def __init__(self, keys: Sequence[int], width: int, charge: Callable[[int], None] | None) -> None:
        self.header = np.array([0, 0, 0, 0, 0, width, 0, 0, 0, 0, len(keys), *keys], np.int64)
        self.address = address_of(self.header)
        self.capacity = 0
        self._charge = charge
        self._slots: Array | None = None

    def _grow_slots(self, rows: int, row_bytes: int) -> None:
        capacity = max(MIN_CAPACITY, 1 << (rows - 1).bit_length(), self.capacity * (4 if self.capacity < SMALL else 2))
        if self._charge and capacity >= SMALL:
            self._charge((capacity - self.capacity) * (16 + row_bytes))
        slots, bits = np.zeros(2 * capacity, np.int64), capacity.bit_length()
        if self._slots is not None:
            h.rehash(self._slots, slots, bits)
        self._slots, self.capacity = slots, capacity
        self.header[: h.COUNT] = address_of(slots), bits, capacity


class Index(_Hashed):
    def __init__(self, keys: Sequence[int], charge: Callable[[int], None] | None) -> None:
        super().__init__(keys, 0, charge)
        # For each row: the next older one with its key, and the node that negates the rows from it on.
        self._rows: Array = np.empty((2, 0), np.int32)

    def reserve(self, rows: int) -> None:
        if rows > self.capacity or not self.capacity:
            self._grow_slots(rows, 8)
            larger = np.zeros((2, self.capacity), np.int32)
            larger[:, : self._rows.shape[1]] = self._rows
            self._rows = larger
            self.header[h.LINKS : h.KEY_COUNT] = address_of(larger[0]), address_of(larger[1])


class Table(_Hashed):
    """If it is `tagged`, each row ends with its node in the derivation graph."""

    def __init__(self, arity: int, tagged: bool = False, charge: Callable[[int], None] | None = None) -> None:
        super().__init__(range(arity), arity + tagged, charge)
        self.arity, self.tagged = arity, tagged
        self.given = 0  # The rows below this are input facts.
        self._words: Array | None = None
        self._indexes: dict[tuple[int, ...], Index] = {}
        self.reserve(0)

    def __len__(self) -> int:
        return self.header.item(h.COUNT)

    @property
    def rows(self) -> Array:
        assert self._words is not None
        count, width = len(self), self.arity + self.tagged
        return self._words[: count * width].reshape(count, width)

    @property
    def columns(self) -> Array:
        return self.rows[:, : self.arity].T

    @property
    def nodes(self) -> Array:
        return self.rows[:, self.arity]

    def index(self, keys: tuple[int, ...]) -> Index:
        if keys not in self._indexes:
            self._indexes[keys] = Index(keys, self._charge)
            self._indexes[keys].reserve(len(self))
        return self._indexes[keys]

    def reserve(self, more: int) -> None:
        count, width = len(self), self.arity + self.tagged
        if count + more > self.capacity or not self.capacity:
            self._grow_slots(count + more, 8 * width)
            larger = np.empty(self.capacity * width, np.int64)
            if self._words is not None:
                larger[: count * width] = self._words[: count * width]
            self._words, self.header[h.ROWS] = larger, address_of(larger)

    def add(self, columns: Array) -> Array:
        """Add the int64 `columns[arity, n]`, and return the row of each. New rows are numbered as they first occur."""
        columns = np.ascontiguousarray(columns)
        rows, done = np.empty(columns.shape[1], np.int64), 0
        block = min(h.BLOCK, len(rows))
        scratch = np.empty(self.arity + (self.arity + 2) * block, np.int64)
        while done < len(rows):
            self.reserve(block)
            done = h.add_rows(self.header, columns, done, scratch, rows)
        return rows

    def publish(self) -> None:
        """Let joins see every row, and none of them as new."""
        self.header[h.OLD] = self.header[h.VISIBLE] = self.header[h.COUNT]

    def remove_new(self, unwanted: Array) -> None:
        """Remove rows that no join has seen yet. `unwanted` is a mask over the rows from OLD on."""
        self._refill(self.rows[np.concatenate([np.ones(self.header[h.OLD], np.bool_), ~unwanted])])

    def truncate(self, count: int) -> None:
        if count < len(self):
            self._indexes.clear()
            self._refill(self.rows[:count].copy())

    def _refill(self, rows: Array) -> None:
        assert self._slots is not None
        self._slots[:], self.header[h.COUNT] = 0, 0
        self.add(rows[:, : self.arity].T)
        self.rows[:] = rows
        self.header[h.VISIBLE] = len(rows)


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
