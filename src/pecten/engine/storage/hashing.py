"""Hash tables over rows of words, as kernels see them.

A table and an index have the same header. A slot holds a row number. In an index that row is the newest with its
key, and `LINKS` chains it to the older ones.
Columns are passed as offsets into one block of memory: value i of column c is `data[columns[first + c] + i]`.
Threads may find and add rows of one table at once, as long as it need not grow.
"""

from pecten.runtime.intrinsics import atomics
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer_at, prefetch, stack_address, words, words_at
from pecten.runtime.slots import entry_of, home, may_hold, mixed, number_in

# Rows below OLD were known a round ago, and rows from VISIBLE on were derived in the current round.
# NOTES has a number for each row of an index: the length of its chain if COUNTED, else the node that negates it.
SLOTS, BITS, CAPACITY, COUNT, ROWS, WIDTH, OLD, VISIBLE, LINKS, NOTES, COUNTED, LOCK, KEY_COUNT, KEYS = range(14)
BLOCK = 1024
SCRATCH_COLUMNS = 4  # What `find` and `add_missing` need, from `data[scratch]` on.
LEFT_OVER, _PUT_OFF = -1, -2
_INDEX_BLOCK, _AHEAD = 1024, 36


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
def links_of(index: Pointer) -> Pointer:
    return i32_pointer_at(index[LINKS], index[CAPACITY])


@inline
def notes_of(index: Pointer) -> Pointer:
    return i32_pointer_at(index[NOTES], index[CAPACITY])


@routine
def find(
    table: Pointer,
    index: Pointer,
    data: Pointer,
    columns: Pointer,
    first: int,
    n: int,
    alive: int,
    out: int,
    scratch: int,
) -> None:
    """Write to `data[out + i]` the row with key i, or -1 if there is none or `data[alive + i]` is 0.

    All keys take one step at a time, and lists stand in for branches, which the processor could not predict.
    """
    rows, slots, width, keys, bits = rows_of(table), slots_of(index), table[WIDTH], index[KEY_COUNT], index[BITS]
    hashes, places, pending, likely = scratch, scratch + n, scratch + 2 * n, scratch + 3 * n
    for i in range(n):
        data[hashes + i], data[out + i] = 1, -1
    for c in range(keys):
        column = columns[first + c]
        for i in range(n):
            data[hashes + i] = mixed(data[hashes + i], data[column + i])
    mask, base, waiting = (1 << bits) - 1, index[SLOTS], 0
    for i in range(n):
        place = home(data[hashes + i], bits) * data[alive + i]
        prefetch(base + 8 * place)
        data[places + i], data[pending + waiting] = place, i
        waiting += data[alive + i]
    while waiting:
        matched = 0
        while waiting:
            count, waiting = waiting, 0
            for j in range(count):
                i = data[pending + j]
                place = data[places + i]
                entry = atomics.load(slots, place)
                same = may_hold(entry, data[hashes + i])
                goes_on = int64((entry != 0) & (not same))
                data[out + i], data[places + i] = number_in(entry), place + goes_on & mask
                data[likely + matched], data[pending + waiting] = i, i
                matched, waiting = matched + int64((entry != 0) & same), waiting + goes_on
        differences = 0
        for c in range(keys):
            column, key = columns[first + c], index[KEYS + c]
            for j in range(matched):
                i = data[likely + j]
                differences |= rows[data[out + i] * width + key] ^ data[column + i]
        for j in range(matched if differences else 0):
            i = data[likely + j]
            if not _has_key(rows, data[out + i] * width, index, data, columns, first, i):
                data[places + i], data[pending + waiting] = data[places + i] + 1 & mask, i
                waiting += 1


@inline
def _has_key(rows: Pointer, start: int, index: Pointer, data: Pointer, columns: Pointer, first: int, i: int) -> bool:
    c, keys = 0, index[KEY_COUNT]
    while c < keys and rows[start + index[KEYS + c]] == data[columns[first + c] + i]:
        c += 1
    return c == keys


@routine
def add_missing(
    table: Pointer, data: Pointer, columns: Pointer, first: int, n: int, alive: int, out: int, scratch: int
) -> int:
    """After `find`, give each key that it missed a row. Returns the first new row, or -1 if the table lacks room."""
    rows, slots, width, keys = rows_of(table), slots_of(table), table[WIDTH], table[KEY_COUNT]
    hashes, places, pending, mask, missing = scratch, scratch + n, scratch + 2 * n, (1 << table[BITS]) - 1, 0
    for i in range(n):
        data[pending + missing] = i
        missing += data[alive + i] & int64(data[out + i] < 0)
    if not missing:
        return table[CAPACITY]
    atomics.lock(table, LOCK)
    fresh = count = table[COUNT]
    fits = count + missing <= table[CAPACITY]
    for j in range(missing if fits else 0):
        i = data[pending + j]
        hashed, slot = data[hashes + i], data[places + i]
        entry = slots[slot]
        while entry and not (
            may_hold(entry, hashed) and _has_key(rows, number_in(entry) * width, table, data, columns, first, i)
        ):
            slot = slot + 1 & mask
            entry = slots[slot]
        if not entry:
            for c in range(keys):
                rows[count * width + c] = data[columns[first + c] + i]
            entry, count = atomics.store(slots, slot, entry_of(hashed, count)), count + 1
        data[out + i] = number_in(entry)
    table[COUNT] = count
    atomics.unlock(table, LOCK)
    return fresh if fits else -1


@routine
def append(
    table: Pointer, data: Pointer, columns: Pointer, first: int, n: int, alive: int, out: int, scratch: int
) -> int:
    """As `find` and then `add_missing`, for keys that are known to be new and distinct. It fills no slots."""
    rows, width, count = rows_of(table), table[WIDTH], 0
    for i in range(n):
        data[scratch + count], data[out + i] = i, -1
        count += data[alive + i]
    atomics.lock(table, LOCK)
    fresh = table[COUNT]
    fits = fresh + count <= table[CAPACITY]
    table[COUNT] = fresh + count * fits
    atomics.unlock(table, LOCK)
    if not fits:
        return -1
    for j in range(count):
        i = data[scratch + j]
        data[out + i] = fresh + j
        for c in range(table[KEY_COUNT]):
            rows[(fresh + j) * width + c] = data[columns[first + c] + i]
    return fresh


@routine
def catch_up(table: Pointer, index: Pointer, end: int, part: int, parts: int) -> None:
    """Index the rows from `index[COUNT]` to `end` that belong in this part of the slots. Their links start as -1.

    A row that would spill into the next part is put off, and so are later ones with its key. With `part` LEFT_OVER
    it indexes those, so threads need no lock and the chains are the same as one thread's.
    """
    rows, slots, width, keys, bits = rows_of(table), slots_of(index), table[WIDTH], index[KEY_COUNT], index[BITS]
    links, notes, mask = links_of(index), notes_of(index), (1 << bits) - 1
    hashes = words_at(stack_address(_INDEX_BLOCK), _INDEX_BLOCK)
    own = words_at(stack_address(_INDEX_BLOCK), _INDEX_BLOCK)
    first, low, high = index[COUNT], (part << bits) // parts, (part + 1 << bits) // parts
    fence = high & mask if parts > 1 else -1
    while first < end:
        n, count = min(_INDEX_BLOCK, end - first), 0
        for i in range(n if part == LEFT_OVER else 0):
            count += links[first + i] == _PUT_OFF
        hashed_rows, count = n if count or part != LEFT_OVER else 0, 0
        for i in range(hashed_rows):
            hashes[i] = 1
        for c in range(keys):
            start = first * width + index[KEYS + c]
            for i in range(hashed_rows):
                hashes[i] = mixed(hashes[i], rows[start + i * width])
        for i in range(hashed_rows):
            own[count], slot = i, home(hashes[i], bits)
            count += links[first + i] == _PUT_OFF if part == LEFT_OVER else (slot >= low) & (slot < high)
        for j in range(min(count, _AHEAD)):
            prefetch(index[SLOTS] + 8 * home(hashes[own[j]], bits))
        for j in range(count):
            prefetch(index[SLOTS] + 8 * home(hashes[own[min(j + _AHEAD, count - 1)]], bits))
            soon = hashes[own[min(j + _AHEAD // 3, count - 1)]]
            entry = slots[home(soon, bits)]
            prefetch(table[ROWS] + 8 * width * number_in(entry) * may_hold(entry, soon))
            row, hashed = first + own[j], hashes[own[j]]
            slot, older = home(hashed, bits), -1
            while slots[slot]:
                if may_hold(slots[slot], hashed):
                    c, other = 0, number_in(slots[slot])
                    while c < keys and rows[other * width + index[KEYS + c]] == rows[row * width + index[KEYS + c]]:
                        c += 1
                    if c == keys:
                        older = other
                        break
                slot = slot + 1 & mask
                if slot == fence:
                    older = _PUT_OFF
                    break
            if older != -1 or part == LEFT_OVER:  # Threads would otherwise fight over every line of the links.
                links[row] = older
            if older != _PUT_OFF:
                slots[slot] = entry_of(hashed, row)
                if index[COUNTED]:
                    notes[row] = 1 if older < 0 else notes[older] + 1
        first += n


@lean_kernel
def index_rows(table: Array, index: Array, end: int, part: int, parts: int) -> None:
    catch_up(words(table), words(index), end, part, parts)


@lean_kernel
def add_rows(header: Array, columns: Array, done: int, scratch: Array, rows: Array) -> int:
    """Add `columns[:, done:]` until the table is full, writing each one's row to `rows`. Returns how far it got."""
    table, data, arity = words(header), words(scratch), len(columns)
    block = min(BLOCK, len(rows))
    alive, out, rest = arity + arity * block, arity + (arity + 1) * block, arity + (arity + 2) * block
    for c in range(arity):
        data[c] = arity + c * block
    for i in range(block):
        data[alive + i] = 1
    while done < len(rows):
        n = min(block, len(rows) - done)
        for c in range(arity):
            for i in range(n):
                data[data[c] + i] = columns[c, done + i]
        find(table, table, data, data, int64(0), n, alive, out, rest)
        if add_missing(table, data, data, int64(0), n, alive, out, rest) < 0:
            break
        for i in range(n):
            rows[done + i] = data[out + i]
        done += n
    return done
