"""Hash tables over rows of words, as kernels see them.

A table and an index have the same header. A table's cells are int32 for as long as all its values fit, and then int64.
A slot is an int32: 0, or a row's number plus one in the bits of ROW_MASK and a part of its hash in the others. In an
index that row is the newest with its key, and `LINKS` chains it to the older ones.
Threads may find and add rows of one table at once, as long as it need not grow.
"""

from typing import NamedTuple

from pecten.runtime.intrinsics import atomics
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, i32_pointer_at, prefetch, stack_address, words, words_at
from pecten.runtime.structures.slots import home, mixed

SLOTS, BITS, ROW_MASK, CAPACITY = range(4)  # There are 2 ** BITS slots, and room for CAPACITY rows.
# Rows below OLD were known a round ago, and rows from VISIBLE on were derived in the current round.
COUNT, OLD, VISIBLE, LOCK = range(4, 8)
ROWS, WIDTH, NARROW = range(8, 11)  # Those of a table.
# Those of an index. NOTES has a number for each row: the length of its chain if COUNTED, else the node that negates it.
LINKS, NOTES, COUNTED, USED_SLOTS, USABLE_SLOTS = range(11, 16)
KEY_COUNT, KEYS = range(16, 18)

BLOCK = 1024
SCRATCH_COLUMNS = 5  # What `find` and `add_missing` need.
NO_ROOM, TOO_WIDE = -1, -2  # Why rows could not be added.
LEFT_OVER, _PUT_OFF = -1, -2
_AHEAD = 36


class Keys(NamedTuple):
    """`size` rows of keys, as offsets into `data`: value i of column c is `data[columns[first + c] + i]`."""

    data: Pointer
    columns: Pointer
    first: int
    size: int
    alive: int  # Of a mask. The other rows are passed over.
    scratch: int  # Of room for SCRATCH_COLUMNS more columns.


class TableCells(NamedTuple):
    """The rows of a table."""

    width: int
    is_narrow: bool
    narrow: Pointer
    wide: Pointer


@inline
def header_at(address: int) -> Pointer:
    return words_at(address, KEYS + words_at(address, KEYS)[KEY_COUNT])


@inline
def cells_of(table: Pointer) -> TableCells:
    size = table[CAPACITY] * table[WIDTH]
    return TableCells(table[WIDTH], table[NARROW] != 0, i32_pointer_at(table[ROWS], size), words_at(table[ROWS], size))


@inline
def cell(cells: TableCells, row: int, column: int) -> int:
    place = row * cells.width + column
    return int64(cells.narrow[place]) if cells.is_narrow else cells.wide[place]


@inline
def set_cell(cells: TableCells, row: int, column: int, value: int) -> None:
    if cells.is_narrow:
        cells.narrow[row * cells.width + column] = value
    else:
        cells.wide[row * cells.width + column] = value


@inline
def node_of(cells: TableCells, row: int) -> int:
    return cell(cells, row, cells.width - 1)


@inline
def slots_of(index: Pointer) -> Pointer:
    return i32_pointer_at(index[SLOTS], 1 << index[BITS])


@inline
def links_of(index: Pointer) -> Pointer:
    return i32_pointer_at(index[LINKS], index[CAPACITY])


@inline
def notes_of(index: Pointer) -> Pointer:
    return i32_pointer_at(index[NOTES], index[CAPACITY])


@inline
def _entry(hashed: int, row: int, row_mask: int) -> int:
    return hashed & ~row_mask | row + 1


@inline
def _row_in(entry: int, row_mask: int) -> int:
    return (entry & row_mask) - 1


@inline
def _may_hold(entry: int, hashed: int, row_mask: int) -> bool:
    return (entry ^ hashed) & 0xFFFFFFFF & ~row_mask == 0


@routine
def find(table: Pointer, index: Pointer, keys: Keys, out: int) -> None:
    """Write to `data[out + i]` the row with key i, or -1 if there is none.

    All keys take one step at a time, and lists stand in for branches, which the processor could not predict.
    """
    data, n, cells, slots = keys.data, keys.size, cells_of(table), slots_of(index)
    bits, row_mask, address = index[BITS], index[ROW_MASK], index[SLOTS]
    hashes, places, pending = keys.scratch, keys.scratch + n, keys.scratch + 2 * n
    likely, differences = keys.scratch + 3 * n, keys.scratch + 4 * n
    for i in range(n):
        data[hashes + i] = 1
        data[out + i] = -1
    for c in range(index[KEY_COUNT]):
        column = keys.columns[keys.first + c]
        for i in range(n):
            data[hashes + i] = mixed(data[hashes + i], data[column + i])
    last_slot, waiting = (1 << bits) - 1, 0
    for i in range(n):
        place = home(data[hashes + i], bits) * data[keys.alive + i]
        prefetch(address + 4 * place)
        data[places + i] = place
        data[pending + waiting] = i
        waiting += data[keys.alive + i]
    while waiting:
        matched = 0
        while waiting:  # Each key goes on to an empty slot, or to one that may hold it.
            count, waiting = waiting, 0
            for j in range(count):
                i = data[pending + j]
                place = data[places + i]
                entry = atomics.load(slots, place)
                same = _may_hold(entry, data[hashes + i], row_mask)
                goes_on = int64((entry != 0) & (not same))
                data[out + i] = _row_in(entry, row_mask)
                data[places + i] = place + goes_on & last_slot
                data[likely + matched] = data[pending + waiting] = i
                matched += int64((entry != 0) & same)
                waiting += goes_on
        for j in range(matched):
            data[differences + j] = 0
        for c in range(index[KEY_COUNT]):
            column, key = keys.columns[keys.first + c], index[KEYS + c]
            for j in range(matched):
                i = data[likely + j]
                data[differences + j] |= cell(cells, data[out + i], key) ^ data[column + i]
        for j in range(matched):
            if data[differences + j]:
                i = data[likely + j]
                data[places + i] = data[places + i] + 1 & last_slot
                data[pending + waiting] = i
                waiting += 1


@inline
def _has_key(cells: TableCells, row: int, arity: int, keys: Keys, i: int) -> bool:
    c = 0
    while c < arity and cell(cells, row, c) == keys.data[keys.columns[keys.first + c] + i]:
        c += 1
    return c == arity


@inline
def _are_too_wide(table: Pointer, keys: Keys, chosen: int, count: int) -> bool:
    """Whether the table's cells cannot hold one of the `count` keys that are listed from `data[chosen]` on."""
    spilled = 0
    if table[NARROW]:
        for c in range(table[KEY_COUNT]):
            column = keys.columns[keys.first + c]
            for j in range(count):
                spilled |= keys.data[column + keys.data[chosen + j]] + (1 << 31) >> 32
    return spilled != 0


@routine
def add_missing(table: Pointer, keys: Keys, out: int) -> int:
    """After `find`, give each key that it missed a row. Returns the first new row, or NO_ROOM or TOO_WIDE."""
    data, cells, slots, arity = keys.data, cells_of(table), slots_of(table), table[KEY_COUNT]
    hashes, places, pending = keys.scratch, keys.scratch + keys.size, keys.scratch + 2 * keys.size
    last_slot, row_mask, missing = (1 << table[BITS]) - 1, table[ROW_MASK], 0
    for i in range(keys.size):
        data[pending + missing] = i
        missing += data[keys.alive + i] & int64(data[out + i] < 0)
    if not missing:
        return table[CAPACITY]
    if _are_too_wide(table, keys, pending, missing):
        return TOO_WIDE
    atomics.lock(table, LOCK)
    fresh = count = table[COUNT]
    if count + missing > table[CAPACITY]:
        atomics.unlock(table, LOCK)
        return NO_ROOM
    for j in range(missing):
        i = data[pending + j]
        hashed, slot = data[hashes + i], data[places + i]
        row = -1
        while slots[slot] and row < 0:  # Another thread, or an earlier key of these, may have taken the slot.
            other = _row_in(slots[slot], row_mask)
            if _may_hold(slots[slot], hashed, row_mask) and _has_key(cells, other, arity, keys, i):
                row = other
            slot = slot + 1 & last_slot
        if row < 0:
            row = count
            count += 1
            for c in range(arity):
                set_cell(cells, row, c, data[keys.columns[keys.first + c] + i])
            atomics.store(slots, slot, _entry(hashed, row, row_mask))
        data[out + i] = row
    table[COUNT] = count
    atomics.unlock(table, LOCK)
    return fresh


@routine
def append(table: Pointer, keys: Keys, out: int) -> int:
    """As `find` and then `add_missing`, for keys that are known to be new and distinct. It fills no slots."""
    data, cells, chosen, count = keys.data, cells_of(table), keys.scratch, 0
    for i in range(keys.size):
        data[chosen + count] = i
        data[out + i] = -1
        count += data[keys.alive + i]
    if _are_too_wide(table, keys, chosen, count):
        return TOO_WIDE
    atomics.lock(table, LOCK)
    fresh = table[COUNT]
    fits = fresh + count <= table[CAPACITY]
    if fits:
        table[COUNT] = fresh + count
    atomics.unlock(table, LOCK)
    if not fits:
        return NO_ROOM
    for j in range(count):
        i = data[chosen + j]
        data[out + i] = fresh + j
        for c in range(table[KEY_COUNT]):
            set_cell(cells, fresh + j, c, data[keys.columns[keys.first + c] + i])
    return fresh


@routine
def _hash_rows(table: Pointer, index: Pointer, rows: Pointer, count: int, hashes: Pointer) -> None:
    cells = cells_of(table)
    for i in range(count):
        hashes[i] = 1
    for c in range(index[KEY_COUNT]):
        key = index[KEYS + c]
        for i in range(count):
            hashes[i] = mixed(hashes[i], cell(cells, rows[i], key))


@inline
def _share_a_key(cells: TableCells, index: Pointer, row: int, other: int) -> bool:
    c = 0
    while c < index[KEY_COUNT] and cell(cells, row, index[KEYS + c]) == cell(cells, other, index[KEYS + c]):
        c += 1
    return c == index[KEY_COUNT]


@routine
def catch_up(table: Pointer, index: Pointer, end: int, part: int, parts: int) -> None:
    """Index the rows from `index[COUNT]` to `end` that belong in this part of the slots.

    With several parts, the links of those rows start as -1. A row that would spill into the next part is put off, and
    so are later ones with its key. With `part` LEFT_OVER it indexes those, so threads need no lock and the chains are
    the same as one thread's.
    """
    cells, slots, links, notes = cells_of(table), slots_of(index), links_of(index), notes_of(index)
    bits, row_mask, last_slot = index[BITS], index[ROW_MASK], (1 << index[BITS]) - 1
    rows, hashes = words_at(stack_address(BLOCK), BLOCK), words_at(stack_address(BLOCK), BLOCK)
    low, high = (part << bits) // parts, (part + 1 << bits) // parts
    fence = high & last_slot if parts > 1 else -1
    row_bytes, new_keys = cells.width * (4 if cells.is_narrow else 8), 0
    for first in range(index[COUNT], end, BLOCK):
        count = int64(0)
        for row in range(first, min(first + BLOCK, end)):
            rows[count] = row
            count += part != LEFT_OVER or links[row] == _PUT_OFF
        _hash_rows(table, index, rows, count, hashes)
        if parts > 1:
            hashed_rows, count = count, 0
            for i in range(hashed_rows):
                slot = home(hashes[i], bits)
                rows[count], hashes[count] = rows[i], hashes[i]
                count += (slot >= low) & (slot < high)
        for i in range(min(count, _AHEAD)):
            prefetch(index[SLOTS] + 4 * home(hashes[i], bits))
        for i in range(count):
            prefetch(index[SLOTS] + 4 * home(hashes[min(i + _AHEAD, count - 1)], bits))
            soon = hashes[min(i + _AHEAD // 3, count - 1)]
            entry = slots[home(soon, bits)]
            prefetch(table[ROWS] + row_bytes * _row_in(entry, row_mask) * _may_hold(entry, soon, row_mask))
            row, slot, older = rows[i], home(hashes[i], bits), -1
            while slots[slot]:
                other = _row_in(slots[slot], row_mask)
                if _may_hold(slots[slot], hashes[i], row_mask) and _share_a_key(cells, index, row, other):
                    older = other
                    break
                slot = slot + 1 & last_slot
                if slot == fence:
                    older = _PUT_OFF
                    break
            if older != -1 or parts == 1:  # Threads would otherwise fight over every line of the links.
                links[row] = older
            if older != _PUT_OFF:
                slots[slot] = _entry(hashes[i], row, row_mask)
                new_keys += older < 0
                if index[COUNTED]:
                    notes[row] = 1 if older < 0 else notes[older] + 1
    atomics.fetch_add(index, USED_SLOTS, new_keys)


@lean_kernel
def index_rows(table: Array, index: Array, end: int, part: int, parts: int) -> None:
    catch_up(words(table), words(index), end, part, parts)


@lean_kernel
def rehash(table_header: Array, index_header: Array, old_slots: Array, shared: bool, part: int, parts: int) -> None:
    """Fill empty slots with a part of the rows in `old_slots`, or of all the table's if that is empty.

    The slots are `shared` if other threads may be filling them too.
    """
    table, index, old = words(table_header), words(index_header), i32_pointer(old_slots)
    slots, bits, row_mask, last_slot = slots_of(index), index[BITS], index[ROW_MASK], (1 << index[BITS]) - 1
    rows, hashes = words_at(stack_address(BLOCK), BLOCK), words_at(stack_address(BLOCK), BLOCK)
    size = len(old_slots) or table[COUNT]
    end = size * (part + 1) // parts
    for first in range(size * part // parts, end, BLOCK):
        count = int64(0)
        for place in range(first, min(first + BLOCK, end)):
            rows[count] = _row_in(old[place], row_mask) if len(old_slots) else place
            count += rows[count] >= 0
        _hash_rows(table, index, rows, count, hashes)
        for i in range(min(count, _AHEAD)):
            prefetch(index[SLOTS] + 4 * home(hashes[i], bits))
        for i in range(count):
            prefetch(index[SLOTS] + 4 * home(hashes[min(i + _AHEAD, count - 1)], bits))
            slot, entry = home(hashes[i], bits), _entry(hashes[i], rows[i], row_mask)
            while slots[slot] or (shared and parts > 1 and atomics.claim(slots, slot, entry)):
                slot = slot + 1 & last_slot
            slots[slot] = entry


@lean_kernel
def add_rows(header: Array, columns: Array, done: int, scratch: Array, rows: Array) -> int:
    """Add `columns[:, done:]` until the table must change, writing each one's row to `rows`. Returns how far it got."""
    table, data, arity = words(header), words(scratch), len(columns)
    block = min(BLOCK, len(rows))
    alive = arity + arity * block
    out = alive + block
    for c in range(arity):
        data[c] = arity + c * block
    for i in range(block):
        data[alive + i] = 1
    while done < len(rows):
        keys = Keys(data, data, int64(0), min(block, len(rows) - done), alive, out + block)
        for c in range(arity):
            for i in range(keys.size):
                data[data[c] + i] = columns[c, done + i]
        find(table, table, keys, out)
        if add_missing(table, keys, out) < 0:
            break
        for i in range(keys.size):
            rows[done + i] = data[out + i]
        done += keys.size
    return done
