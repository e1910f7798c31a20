"""A relation in memory: a set of rows that only grows. It is hashed and indexed when a join first needs that."""

from collections.abc import Callable, Sequence

import numpy as np

from pecten.engine.storage import hashing as h
from pecten.runtime import threads
from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of, empty_words
from pecten.runtime.slots import grown_slots

MIN_CAPACITY = 64
SMALL = 1 << 16  # Below this, capacity grows fourfold: memory is no concern yet, and each growth leaves the kernel.
ROWS_AT_ONCE = 1 << 22  # Python answers Ctrl-C between this many.
_NO_WORDS = np.empty(0, np.int64)


class _Hashed:
    def __init__(self, keys: Sequence[int], width: int, counted: bool, charge: Callable[..., None] | None) -> None:
        self.header = np.array([0, 0, 0, 0, 0, width, 0, 0, 0, 0, counted, 0, len(keys), *keys], np.int64)
        self.address = address_of(self.header)
        self.capacity = 0
        self.slots: Array | None = None
        self._charge = charge

    def _larger(self, rows: int, row_bytes: int) -> int:
        capacity = max(MIN_CAPACITY, 1 << (rows - 1).bit_length(), self.capacity * (4 if self.capacity < SMALL else 2))
        if self._charge and capacity >= SMALL:
            self._charge((capacity - self.capacity) * row_bytes, 0 if self.slots is None else self.slots.nbytes)
        return capacity

    def _adopt(self, slots: Array | None, capacity: int) -> None:
        self.header[: h.COUNT] = 0 if slots is None else address_of(slots), capacity.bit_length(), capacity
        self.slots, self.capacity = slots, capacity


class Index(_Hashed):
    """If it is `counted`, it knows how many rows have each key."""

    def __init__(self, table: "Table", keys: Sequence[int], counted: bool, charge: Callable[..., None] | None) -> None:
        super().__init__(keys, 0, counted, charge)
        self._table = table.header
        self._rows: Array = np.empty((2, 0), np.int32)  # The links and the notes.

    @property
    def links(self) -> Array:
        return self._rows[0, : self.header[h.COUNT]]

    def forget_negations(self) -> None:
        if not self.header[h.COUNTED]:
            self._rows[1] = 0

    def reserve(self, rows: int) -> None:
        if rows > self.capacity or not self.capacity:
            capacity = self._larger(rows, 24)
            slots, larger = grown_slots(self.slots, capacity.bit_length()), np.zeros((2, capacity), np.int32)
            larger[:, : self._rows.shape[1]], larger[0, self._rows.shape[1] :] = self._rows, -1
            self._rows, self.header[h.LINKS : h.COUNTED] = larger, (address_of(larger[0]), address_of(larger[1]))
            self._adopt(slots, capacity)

    def catch_up(self, rows: int) -> None:
        """Index the table's first `rows` rows."""
        self.reserve(rows)
        try:
            for first in range(self.header[h.COUNT], rows, ROWS_AT_ONCE):
                end = min(first + ROWS_AT_ONCE, rows)
                if threads.in_parts(h.index_rows, end - first, self._table, self.header, end) > 1:
                    h.index_rows(self._table, self.header, end, h.LEFT_OVER, 1)
                self.header[h.COUNT] = end
        except BaseException:  # Some parts are done and others are not, so the next join starts again.
            assert self.slots is not None
            self.slots[:], self._rows[0], self._rows[1], self.header[h.COUNT] = 0, -1, 0, 0
            raise


class Table(_Hashed):
    """If it is `tagged`, each row ends with its node in the derivation graph."""

    def __init__(self, arity: int, tagged: bool = False, charge: Callable[..., None] | None = None) -> None:
        super().__init__(range(arity), arity + tagged, False, charge)
        self.arity, self.tagged = arity, tagged
        self.given = 0  # The rows below this are input facts.
        self.shared = False  # Whether more than one run holds it.
        self._words = _NO_WORDS
        self._indexes: dict[tuple[tuple[int, ...], bool], Index] = {}

    def __len__(self) -> int:
        return self.header.item(h.COUNT)

    @property
    def rows(self) -> Array:
        count, width = len(self), self.arity + self.tagged
        return self._words[: count * width].reshape(count, width)

    @property
    def columns(self) -> Array:
        return self.rows[:, : self.arity].T

    @property
    def nodes(self) -> Array:
        return self.rows[:, self.arity]

    def index(self, keys: tuple[int, ...], counted: bool = False) -> Index:
        if (keys, counted) not in self._indexes:
            index = Index(self, keys, counted, self._charge)
            index.reserve(len(self))
            self._indexes[keys, counted] = index
        return self._indexes[keys, counted]

    def reserve(self, more: int) -> None:
        count, width = len(self), self.arity + self.tagged
        if count + more > self.capacity or not self.capacity:
            capacity = self._larger(count + more, 8 * width + 16 * (self.slots is not None))
            slots = None if self.slots is None else grown_slots(self.slots, capacity.bit_length())
            if len(self._words) < capacity * width:
                # Pages that are never written cost nothing, so spare room saves most copies.
                larger = empty_words(capacity * width * (4 if SMALL <= capacity <= ROWS_AT_ONCE and count else 1))
                if count:
                    threads.in_parts(_copy, count, self._words[: count * width], larger)
                self._words, self.header[h.ROWS] = larger, address_of(larger)
            self._adopt(slots, capacity)

    def hashed(self) -> "Table":
        """The table, ready to have whole rows found in it and added to it."""
        if self.slots is None:
            self.reserve(0)
            slots = self._by_whole_rows().slots if len(self) else grown_slots(None, self.capacity.bit_length())
            self._adopt(slots, self.capacity)
        return self

    def _by_whole_rows(self) -> Index:
        index = Index(self, range(self.arity), False, self._charge)
        index.reserve(self.capacity)
        index.catch_up(len(self))
        return index

    def add(self, columns: Array) -> Array:
        """Add the int64 `columns[arity, n]`, and return the row of each. New rows are numbered as they first occur."""
        columns = np.ascontiguousarray(columns)
        rows, done = np.empty(columns.shape[1], np.int64), 0
        block = min(h.BLOCK, len(rows))
        scratch = np.empty(self.arity + (self.arity + 2 + h.SCRATCH_COLUMNS) * block, np.int64)
        while done < len(rows):
            self.reserve(block)
            done = h.add_rows(self.hashed().header, columns, done, scratch, rows)
        return rows

    def append(self, columns: Array) -> None:
        """Add rows that are new and distinct to a table that is not hashed, on all cores."""
        first, count = len(self), columns.shape[1]
        self.reserve(count)
        self.header[h.COUNT] = first + count
        threads.in_parts(_copy, count, columns.T, self.rows[first:, : self.arity])

    def load(self, columns: Array) -> Array | None:
        """`add` to an empty table, on all cores. Returns None instead if each row has the number of its column."""
        count = columns.shape[1]
        self.reserve(count)
        if count < threads.ROWS_A_PART:
            rows = self.add(columns)
            return rows if len(self) < count else None
        self.append(columns)
        index = self._by_whole_rows()
        repeats = np.flatnonzero(index.links >= 0)
        if not len(repeats):
            self._adopt(index.slots, self.capacity)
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

    def publish(self) -> None:
        """Let joins see every row, and none of them as new."""
        self.header[h.OLD] = self.header[h.VISIBLE] = self.header[h.COUNT]

    def remove_new(self, unwanted: Array) -> None:
        """Remove rows that no join has seen yet. `unwanted` is a mask over the rows from OLD on."""
        kept = self.rows[self.header[h.OLD] :][~unwanted]
        self._cut(self.header[h.OLD] + len(kept))
        self.rows[self.header[h.OLD] :] = kept
        self.hashed()

    def truncate(self, count: int) -> None:
        if count < len(self):
            self._indexes.clear()
            self._cut(count)

    def _cut(self, count: int) -> None:
        self._adopt(None, self.capacity)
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
