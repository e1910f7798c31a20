"""The EXPAND instruction: the ways in which the rows of one frame give those of the next.

Each walk writes, for the i-th new row, its parent to `data[i]` and what was found to `data[chunk + i]`.
"""

from pecten.engine.storage import hashing as h
from pecten.engine.vm import bytecode as b
from pecten.runtime.intrinsics import atomics
from pecten.runtime.jit import inline, int64, routine, uint64
from pecten.runtime.pointers import Pointer, prefetch

LEAST_SHARE = 64  # The rows that a thread takes of a scan at the least.
_AHEAD = 8


@inline
def span_of(code: Pointer, at: int, table: Pointer) -> tuple[int, int]:
    part = code[at + b.PART]
    return table[h.OLD] if part == b.NEW_ROWS else 0, table[h.OLD] if part == b.OLD_ROWS else table[h.VISIBLE]


@inline
def _follow_chains(code: Pointer, at: int, data: Pointer, table: Pointer, index: Pointer, chunk: int) -> int:
    n, alive = code[code[at + b.FRAME] + b.ROWS], code[code[at + b.FRAME] + b.ALIVE]
    position, progress, newest, count = code[at + b.POSITION], code[at + b.PROGRESS], code[at + b.LOW], 0
    links, end = h.links_of(index), span_of(code, at, table)[1]
    while position < n and count < chunk:
        prefetch(index[h.LINKS] + 4 * data[newest + min(position + _AHEAD, n - 1)])
        row = progress - 1 if progress else data[newest + position] if data[alive + position] else -1
        while row >= 0 and count < chunk:
            data[count], data[chunk + count] = position, row
            count, row = count + (row < end), int64(links[row])
        position, progress = position + (row < 0), row + 1
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return count


@inline
def _follow_fewest(code: Pointer, at: int, data: Pointer, directory: Pointer, chunk: int) -> int:
    """For each row, the shortest of its rivals' chains. The next two registers get the value, and the rival."""
    n, alive = code[code[at + b.FRAME] + b.ROWS], code[code[at + b.FRAME] + b.ALIVE]
    position, progress, count = code[at + b.POSITION], code[at + b.PROGRESS], 0
    while position < n and count < chunk:
        if not data[alive + position]:
            position += 1
            continue
        best, fewest, rival = 0, 1 << 62, code[at + b.LOW]
        while rival < code[at + b.HIGH]:
            index = h.header_at(directory[code[rival + b.RIVAL_INDEX]])
            size = int64(h.notes_of(index)[data[code[rival + b.RIVAL_NEWEST] + position]])
            best, fewest, rival = rival if size < fewest else best, min(size, fewest), rival + b.RIVAL_SIZE
        table, column = h.header_at(directory[code[best + b.RIVAL_TABLE]]), code[best + b.RIVAL_COLUMN]
        rows, width = h.rows_of(table), table[h.WIDTH]
        links = h.links_of(h.header_at(directory[code[best + b.RIVAL_INDEX]]))
        row = progress - 1 if progress else data[code[best + b.RIVAL_NEWEST] + position]
        while row >= 0 and count < chunk:
            data[count], data[chunk + count] = position, row
            data[2 * chunk + count], data[3 * chunk + count] = rows[row * width + column], best
            count, row = count + 1, int64(links[row])
        position, progress = position + (row < 0), row + 1
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return count


@inline
def _range_of(code: Pointer, at: int, data: Pointer, position: int) -> tuple[int, int]:
    """A range's first member, and how many follow. Unsigned, so that no 64-bit type overflows. None is empty."""
    low, high = uint64(data[code[at + b.LOW] + position]), uint64(data[code[at + b.HIGH] + position])
    return low, high - low - uint64(code[at + b.WALK] == b.RANGE)


@inline
def _narrow(code: Pointer, at: int, data: Pointer, table: Pointer, index: Pointer, chunk: int) -> None:
    """Where rows were counted in place of a long range, take each value once, if the range has it."""
    rows, links, mask = h.rows_of(table), h.links_of(index), code[at + b.ALIVE]
    for i in range(code[at + b.ROWS]):
        (low, span), row = _range_of(code, at, data, data[i]), data[chunk + i]
        if span >= uint64(table[h.VISIBLE]):
            data[chunk + i] = rows[row * table[h.WIDTH] + index[h.KEYS]]
            data[mask + i] = links[row] < 0 and uint64(data[chunk + i]) - low <= span


@inline
def _count_through(code: Pointer, at: int, data: Pointer, begin: int, end: int, chunk: int) -> int:
    """For each row, the numbers from `begin` to `end` if it is a scan, and else those of the row's own range."""
    n, alive = code[code[at + b.FRAME] + b.ROWS], code[code[at + b.FRAME] + b.ALIVE]
    walk, position, progress, count = code[at + b.WALK], code[at + b.POSITION], code[at + b.PROGRESS], 0
    while position < n and count < chunk:
        low, span, scans = uint64(begin), uint64(end - begin - 1), True
        if walk != b.SCAN:
            low, span = _range_of(code, at, data, position)
            scans = code[at + b.INDEX] >= 0 and span >= uint64(end)
            low, span = (uint64(0), uint64(end - 1)) if scans else (low, span)
        first, left = low + uint64(progress), span - uint64(progress)
        fits = left < uint64(chunk - count)
        taken = (
            0 if not data[alive + position] or (scans and begin == end) else int64(left) + 1 if fits else chunk - count
        )
        for i in range(taken):
            data[count + i], data[chunk + count + i] = position, int64(first + uint64(i))
        count += taken
        position, progress = (position + 1, 0) if fits or not taken else (position, progress + taken)
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return count


@inline
def _take_share(data: Pointer, shared: Pointer, begin: int, end: int, chunk: int) -> int:
    """Shares are small at first, until the cost of a row is known, and at last, so that threads finish together."""
    taken = atomics.load(shared, b.TAKEN)
    share = min(chunk, max(LEAST_SHARE, min(taken, (end - begin - taken) >> 3)))
    first = begin + atomics.fetch_add(shared, b.TAKEN, share)
    count = max(0, min(share, end - first))
    for i in range(count):
        data[i], data[chunk + i] = 0, first + i
    return count


@routine
def expand(code: Pointer, at: int, data: Pointer, directory: Pointer, shared: Pointer, chunk: int) -> int:
    """Fill the frame with the next matches of its parent's rows. Returns how many."""
    walk, table = code[at + b.WALK], h.header_at(directory[code[at + b.TABLE]])
    begin, end = span_of(code, at, table)
    if walk == b.CHAIN:
        count = _follow_chains(code, at, data, table, h.header_at(directory[code[at + b.INDEX]]), chunk)
    elif walk == b.FEWEST:
        count = _follow_fewest(code, at, data, directory, chunk)
    elif walk == b.SHARED_SCAN:
        count = _take_share(data, shared, begin, end, chunk) * data[code[code[at + b.FRAME] + b.ALIVE]]
    else:
        count = _count_through(code, at, data, begin, end, chunk)
    code[at + b.ROWS] = count
    if not count:
        code[at + b.POSITION] = code[at + b.PROGRESS] = 0
    pair, mask, rows, width = at + b.PAIRS, code[at + b.ALIVE], h.rows_of(table), table[h.WIDTH]
    for i in range(count):
        data[mask + i] = 1
    if walk >= b.RANGE and code[at + b.INDEX] >= 0:
        _narrow(code, at, data, table, h.header_at(directory[code[at + b.INDEX]]), chunk)
    for _ in range(code[at + b.CARRIED]):
        source, target, pair = code[pair], code[pair + 1], pair + 2
        for i in range(count):
            data[target + i] = data[source + data[i]]
    for _ in range(code[at + b.LOADED]):
        column, target, pair = code[pair], code[pair + 1], pair + 2
        if walk <= b.CHAIN:
            for i in range(count):
                data[target + i] = rows[data[chunk + i] * width + column]
        elif walk == b.FEWEST and column:  # The row of that rival, where it gave the value.
            rival = code[at + b.LOW] + (column - 1) * b.RIVAL_SIZE
            for i in range(count):
                data[target + i] = data[chunk + i] if data[3 * chunk + i] == rival else -1
        else:
            source = 2 * chunk if walk == b.FEWEST else chunk
            for i in range(count):
                data[target + i] = data[source + i]
    return count
