"""An index for joins on comparisons: the rows of a table in the order of one column.

A join asks for the rows whose `below` column is at most one value and whose `above` column is at least another. They
are the same column for `a <= x, x < b`, and two for an interval that must hold a point or meet another interval.
Rows are sorted by the hash of their key columns and then by `below`, so the answer ends where that grows too large.
It starts where the running maximum of `above` is large enough, and passes over blocks whose maximum is not.

Values are compared as floats, which keeps their order but may join neighbours. So the answer can hold more rows than
were asked for, and the join still makes its own tests.
"""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from pecten.runtime.jit import Array, inline, lean_kernel
from pecten.runtime.pointers import Pointer, address_of, i32_pointer_at, real_of, words_at
from pecten.runtime.structures.slots import mixed
from pecten.values import types as t
from pecten.values.pool import Pool, factorized, numbers_of

# The header. The first SORTED rows of the table are in order, and joins scan the others. SCANNED counts that work.
SORTED, SCANNED, ORDER, ENTRIES, PEAKS, SCANS_A_SORT = range(6)
HEADER_SIZE = 6
HASH, BELOW, HIGHEST = range(3)  # An entry: the hash of its key, and the bits of two floats.
ENTRY_WORDS = 3
BLOCK_BITS = 5
# Sorting costs about as much as so many scans would, if there were so many more rows.
SORTING_COST, ROWS_OF_OVERHEAD = 16, 1000


class Ordering(NamedTuple):
    """What an index is sorted by."""

    keys: tuple[int, ...]
    below: int
    above: int
    kinds: tuple[t.Type, t.Type]  # Those of `below` and `above`.
    step: int  # Sorting again would upset a walk that is under way, so each step of a pipeline has its own index.


class OrderedIndex:
    """It is sorted when scanning has cost as much as sorting would."""

    def __init__(self, ordering: Ordering) -> None:
        self.ordering = ordering
        self.header = np.zeros(HEADER_SIZE, np.int64)
        self.header[SCANS_A_SORT] = SORTING_COST
        self.address = address_of(self.header)
        self._arrays: tuple[Array, ...] = ()
        self._values: list[Any] = []  # If the columns are interned: their distinct values, in order.

    @property
    def bytes(self) -> int:
        """The memory in use."""
        return sum(each.nbytes for each in self._arrays)

    @property
    def is_in_demand(self) -> bool:
        """Whether a join has had to scan rows that are not sorted."""
        return bool(self.header[SCANNED])

    def catch_up(self, rows: Array, pool: Pool) -> None:
        """Sort these rows, which are the first of its table."""
        if len(rows) == self.header[SORTED]:
            return
        keys = np.ascontiguousarray(rows[:, list(self.ordering.keys)], np.int64)
        below, above = self._numbers(rows, pool)
        entries, peaks = np.empty((len(rows), ENTRY_WORDS), np.int64), np.empty((len(rows) >> BLOCK_BITS) + 1)
        hashes = np.empty(len(rows), np.int64)
        _hash_keys(keys, hashes)
        order = pool.order([hashes, below.view(np.int64)], [t.I64, t.F64], len(rows)).astype(np.int32)
        entries[:, HASH], entries[:, BELOW] = hashes[order], below.view(np.int64)[order]
        _find_maxima(above[order], entries, entries.view(np.float64), peaks)
        self._arrays = (order, entries, peaks)
        self.header[:SCANS_A_SORT] = len(rows), 0, address_of(order), address_of(entries.ravel()), address_of(peaks)

    def _numbers(self, rows: Array, pool: Pool) -> list[Array]:
        columns = [rows[:, column].astype(np.int64) for column in (self.ordering.below, self.ordering.above)]
        kind = self.ordering.kinds[0]
        if kind.interned:
            self._values = sorted(pool.decode(np.unique(columns), kind))
            return [self.ranks(words, pool).view(np.float64) for words in columns]
        return [numbers_of(words, kind).astype(np.float64) for words, kind in zip(columns, self.ordering.kinds)]

    def ranks(self, words: Array, pool: Pool) -> Array:
        """For values of an interned type: the words of floats that stand for them until it is sorted again."""
        distinct, places = factorized(words)
        ranks = [bisect_left(self._values, value) for value in pool.decode(distinct, self.ordering.kinds[0])]
        return np.array(ranks, np.float64)[places].view(np.int64)


@lean_kernel
def _hash_keys(keys: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = 1
        for column in range(keys.shape[1]):
            hashes[row] = mixed(hashes[row], keys[row, column])


@lean_kernel
def _find_maxima(above: Array, entries: Array, floats: Array, peaks: Array) -> None:
    """`floats` is a view of `entries`."""
    for place in range(len(above)):
        block, value = place >> BLOCK_BITS, above[place]
        peaks[block] = value if place == block << BLOCK_BITS else max(peaks[block], value)
        goes_on = place > 0 and entries[place, HASH] == entries[place - 1, HASH]
        floats[place, HIGHEST] = max(floats[place - 1, HIGHEST], value) if goes_on else value


@inline
def order_of(index: Pointer) -> Pointer:
    return i32_pointer_at(index[ORDER], index[SORTED])


@inline
def peak_at(index: Pointer, place: int) -> float:
    """The maximum of `above` in the block of this place."""
    return real_of(words_at(index[PEAKS], (index[SORTED] >> BLOCK_BITS) + 1)[place >> BLOCK_BITS])


@inline
def first_place(index: Pointer, hashed: int, floor: float) -> int:
    """Where the rows with this key start that may have `above` at least `floor`."""
    entries, first, count = words_at(index[ENTRIES], ENTRY_WORDS * index[SORTED]), 0, index[SORTED]
    while count > 0:  # No branch depends on an entry.
        half = count >> 1
        at = ENTRY_WORDS * (first + half)
        other = entries[at + HASH]
        is_before = (other < hashed) | (other == hashed) & (real_of(entries[at + HIGHEST]) < floor)
        first += (count - half) * is_before
        count = half
    return first


@inline
def end_place(index: Pointer, hashed: int, ceiling: float, first: int) -> int:
    """Where those rows end that have `below` at most `ceiling`. Most answers are short, so it gallops from `first`."""
    entries, end, step = words_at(index[ENTRIES], ENTRY_WORDS * index[SORTED]), first, 1
    is_growing = True
    while step > 0:
        at = ENTRY_WORDS * (end + step - 1)
        if end + step <= index[SORTED] and entries[at + HASH] == hashed and real_of(entries[at + BELOW]) <= ceiling:
            end += step
        else:
            is_growing = False
        step = 2 * step if is_growing else step >> 1
    return end
