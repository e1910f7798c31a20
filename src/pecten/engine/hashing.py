"""Hash tables over rows of words, as kernels see them.

A table and an index have the same header. A slot holds the top half of a key's hash and a row number plus one.
In an index that row is the newest with its key, and `LINKS` chains it to the older ones.
Columns are passed as offsets into one block of memory: value i of column c is `data[columns[first + c] + i]`.
"""

import numpy as np

from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine, uint64
from pecten.runtime.pointers import Pointer, halves_at, prefetch, words, words_at

# Rows below OLD were known a round ago, and rows from VISIBLE on were derived in the current round.
SLOTS, BITS, CAPACITY, COUNT, ROWS, WIDTH, OLD, VISIBLE, LINKS, NEGATIONS, KEY_COUNT, KEYS = range(12)
ROW_MASK = (1 << 32) - 1
BLOCK = 1024
_AHEAD = 12
_MULTIPLIER = uint64(0x9E3779B97F4A7C15)


@inline
def header_at(address: int) -> Pointer:
    return words_at(address, KEYS + words_at(address, KEYS)[KEY_COUNT])


@inline
def rows_of(table: Pointer) -> Pointer:
    return words_at(table[ROWS], table[CAPACITY] * table[WIDTH])


@inline
def slots_of(index: Pointer) -> Pointer:
    return words_at(index[SLOTS], 1 << index[BITS])


@inline
def _mixed(state: int, word: int) -> int:
    product = (uint64(state) ^ uint64(word)) * _MULTIPLIER
    return int64((product ^ product >> uint64(32)) * _MULTIPLIER)


@inline
def _home(hashed: int, bits: int) -> int:
    return int64(uint64(hashed) >> uint64(64 - bits))


@routine
def look_up(
    table: Pointer, index: Pointer, data: Pointer, columns: Pointer, first: int, n: int, alive: int, out: int, add: bool
) -> None:
    """Write to `data[out + i]` the row with key i, or -1. With `add`, a missing key becomes a new row instead.

    Keys with `data[alive + i] == 0` get -1. To add, `index` must be the table itself and have room for n rows.
    """
    rows, slots, width, keys, bits = rows_of(table), slots_of(index), table[WIDTH], index[KEY_COUNT], index[BITS]
    for i in range(n):
        data[out + i] = 1
    for c in range(keys):
        column = columns[first + c]
        for i in range(n):
            data[out + i] = _mixed(data[out + i], data[column + i])
    mask, count, base = (1 << bits) - 1, table[COUNT], index[SLOTS]
    for i in range(n):
        if i + _AHEAD < n:
            prefetch(base + 8 * _home(data[out + i + _AHEAD], bits))
        hashed, row = data[out + i], -1
        slot = _home(hashed, bits)
        while data[alive + i]:
            entry = slots[slot]
            if entry == 0:
                if add:
                    row, count = count, count + 1
                    slots[slot] = hashed & ~ROW_MASK | count
                    for c in range(keys):
                        rows[row * width + c] = data[columns[first + c] + i]
                break
            if (entry ^ hashed) >> 32 == 0:
                candidate, c = (entry & ROW_MASK) - 1, 0
                while c < keys and rows[candidate * width + index[KEYS + c]] == data[columns[first + c] + i]:
                    c += 1
                if c == keys:
                    row = candidate
                    break
            slot = slot + 1 & mask
        data[out + i] = row
    table[COUNT] = count


@routine
def catch_up(table: Pointer, index: Pointer) -> None:
    """Index the rows that have become visible. The index must have room for them."""
    rows, slots, width, keys, bits = rows_of(table), slots_of(index), table[WIDTH], index[KEY_COUNT], index[BITS]
    links, mask = halves_at(index[LINKS], index[CAPACITY]), (1 << bits) - 1
    for row in range(index[COUNT], table[VISIBLE]):
        hashed = 1
        for c in range(keys):
            hashed = _mixed(hashed, rows[row * width + index[KEYS + c]])
        slot = _home(hashed, bits)
        while slots[slot]:
            if (slots[slot] ^ hashed) >> 32 == 0:
                other, c = (slots[slot] & ROW_MASK) - 1, 0
                while c < keys and rows[other * width + index[KEYS + c]] == rows[row * width + index[KEYS + c]]:
                    c += 1
                if c == keys:
                    break
            slot = slot + 1 & mask
        links[row] = (slots[slot] & ROW_MASK) - 1
        slots[slot] = hashed & ~ROW_MASK | row + 1
    index[COUNT] = table[VISIBLE]


@lean_kernel
def rehash(old: Array, new: Array, bits: int) -> None:
    """Move slots to a larger, zeroed array. They are placed by the top bits of the hash, so both are read in order."""
    slots, mask = words(new), len(new) - 1
    for entry in old:
        if entry:
            slot = _home(entry, bits)
            while slots[slot]:
                slot = slot + 1 & mask
            slots[slot] = entry


@lean_kernel
def add_rows(header: Array, columns: Array, done: int, scratch: Array, rows: Array) -> int:
    """Add `columns[:, done:]` until the table is full, writing each one's row to `rows`. Returns how far it got."""
    table, data, arity = words(header), words(scratch), len(columns)
    block = min(BLOCK, len(rows))
    alive, out = arity + arity * block, arity + (arity + 1) * block
    for c in range(arity):
        data[c] = arity + c * block
    for i in range(block):
        data[alive + i] = 1
    while done < len(rows):
        n = min(block, len(rows) - done)
        if table[COUNT] + n > table[CAPACITY]:
            break
        for c in range(arity):
            for i in range(n):
                data[data[c] + i] = columns[c, done + i]
        look_up(table, table, data, data, int64(0), n, alive, out, np.bool_(True))
        for i in range(n):
            rows[done + i] = data[out + i]
        done += n
    return done
