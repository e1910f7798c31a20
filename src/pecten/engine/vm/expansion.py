"""The EXPAND instructions: the ways in which the rows of one frame give those of the next.

Each walk writes, for the i-th new row, its parent to `data[i]` and what was found to `data[chunk + i]`. It goes on
where it left off: at the parent's row POSITION, after PROGRESS of that row's matches. It then fills its
frame, and returns how many rows that has.
"""

from pecten.engine.storage import hashing as h
from pecten.engine.storage import ordering as o
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.bytecode import ExpandOperands, Machine
from pecten.engine.vm.instructions import frame_of, ordered_index, resource
from pecten.runtime.intrinsics import atomics
from pecten.runtime.jit import inline, int64, lean_kernel, routine, uint64
from pecten.runtime.pointers import Pointer, prefetch, real_of

LEAST_SHARE = 64  # The rows that a thread takes of a scan at the least.
_AHEAD = 8


@inline
def span_of(table: Pointer, part: int) -> tuple[int, int]:
    """The first row of this part of a table, and its end."""
    return table[h.OLD] if part == b.NEW_ROWS else 0, table[h.OLD] if part == b.OLD_ROWS else table[h.VISIBLE]


@lean_kernel
def follow_chains(state_address: int, at: int) -> int:
    """For each row, the chain of an index that starts at its newest match."""
    machine = b.machine_at(state_address)
    step, _ = b.read_expand(machine.code, at + b.AFTER_FRAME)
    _, end = span_of(resource(machine, step.table), step.part)
    code, data, chunk, index = machine.code, machine.data, machine.chunk, resource(machine, step.table_index)
    n, alive = frame_of(code, at)
    position, progress = code[at + b.POSITION], code[at + b.PROGRESS]
    links, count = h.links_of(index), 0
    while position < n and count < chunk:
        prefetch(index[h.LINKS] + 4 * data[step.low + min(position + _AHEAD, n - 1)])
        row = progress - 1
        if not progress and data[alive + position]:
            row = data[step.low + position]
        while row >= 0 and count < chunk:
            data[count] = position
            data[chunk + count] = row
            count += row < end
            row = int64(links[row])
        position += row < 0
        progress = row + 1
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return _fill_frame(machine, at, int64(count))


@lean_kernel
def walk_windows(state_address: int, at: int) -> int:
    """For each row, the places that SEARCH found, and then all the rows that are not sorted yet."""
    machine = b.machine_at(state_address)
    step, _ = b.read_expand(machine.code, at + b.AFTER_FRAME)
    _, end = span_of(resource(machine, step.table), step.part)
    code, data, chunk, index = machine.code, machine.data, machine.chunk, ordered_index(machine, step.table_index)
    n, alive = frame_of(code, at)
    position, progress = code[at + b.POSITION], code[at + b.PROGRESS]
    order, count = o.order_of(index), 0
    while position < n and count < chunk:
        low, floor = data[step.low + position], real_of(data[step.floor + position])
        places = data[step.high + position] - low
        total = places + max(0, end - index[o.SORTED]) if data[alive + position] else 0
        while progress < total and count < chunk:
            if progress >= places:
                row = index[o.SORTED] + progress - places
            elif o.peak_at(index, low + progress) >= floor:
                row = int64(order[low + progress])
            else:
                progress = min(places, ((low + progress >> o.BLOCK_BITS) + 1 << o.BLOCK_BITS) - low)
                continue
            data[count] = position
            data[chunk + count] = row
            count += row < end
            progress += 1
        if progress >= total:
            position, progress = position + 1, 0
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return _fill_frame(machine, at, int64(count))


@lean_kernel
def follow_fewest(state_address: int, at: int) -> int:
    """For each row, the shortest of its rivals' chains. The next two registers get the value, and the rival's place."""
    machine = b.machine_at(state_address)
    first_rival = _first_rival(machine.code, at)
    code, data, chunk = machine.code, machine.data, machine.chunk
    n, alive = frame_of(code, at)
    position, progress, count = code[at + b.POSITION], code[at + b.PROGRESS], 0
    while position < n and count < chunk:
        if not data[alive + position]:
            position += 1
            continue
        best, fewest = first_rival, 1 << 62
        for place in range(first_rival, at + code[at + b.SIZE], b.RIVAL_SIZE):
            rival, _ = b.read_rival(code, place)
            size = int64(h.notes_of(resource(machine, rival.table_index))[data[rival.newest + position]])
            best = place if size < fewest else best
            fewest = min(size, fewest)
        rival, _ = b.read_rival(code, best)
        cells, links = h.cells_of(resource(machine, rival.table)), h.links_of(resource(machine, rival.table_index))
        row = progress - 1 if progress else data[rival.newest + position]
        while row >= 0 and count < chunk:
            data[count] = position
            data[chunk + count] = row
            data[2 * chunk + count] = h.cell(cells, row, rival.column)
            data[3 * chunk + count] = best
            count += 1
            row = int64(links[row])
        position += row < 0
        progress = row + 1
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return _fill_frame(machine, at, int64(count))


@inline
def _count_through(machine: Machine, at: int, step: ExpandOperands, begin: int, end: int) -> int:
    """For each row, the numbers from `begin` to `end` if it is a scan, and else those of its range, which has some."""
    code, data, chunk = machine.code, machine.data, machine.chunk
    n, alive = frame_of(code, at)
    position, progress, count = code[at + b.POSITION], code[at + b.PROGRESS], 0
    while position < n and count < chunk:
        if not data[alive + position] or (step.walk == b.SCAN and begin == end):
            position += 1
            continue
        low, last = uint64(begin), uint64(end - 1)  # Unsigned, so that no 64-bit type overflows.
        if step.walk != b.SCAN:
            low = uint64(data[step.low + position])
            last = uint64(data[step.high + position]) - uint64(step.walk == b.RANGE)
        first = low + uint64(progress)
        fits = last - first < uint64(chunk - count)
        taken = int64(last - first) + 1 if fits else chunk - count
        for i in range(taken):
            data[count + i] = position
            data[chunk + count + i] = int64(first + uint64(i))
        count += taken
        position += fits
        progress = 0 if fits else progress + taken
    code[at + b.POSITION], code[at + b.PROGRESS] = position, progress
    return count


@inline
def _take_share(machine: Machine, begin: int, end: int) -> int:
    """Shares are small at first, until the cost of a row is known, and at last, so that threads finish together."""
    taken = atomics.load(machine.shared, b.TAKEN)
    share = min(machine.chunk, max(LEAST_SHARE, min(taken, (end - begin - taken) >> 3)))
    first = begin + atomics.fetch_add(machine.shared, b.TAKEN, share)
    count = max(0, min(share, end - first))
    for i in range(count):
        machine.data[i] = 0
        machine.data[machine.chunk + i] = first + i
    return count


@lean_kernel
def walk_range(state_address: int, at: int) -> int:
    """For each row, a range of numbers, or of a table's rows."""
    machine = b.machine_at(state_address)
    step, _ = b.read_expand(machine.code, at + b.AFTER_FRAME)
    begin, end = span_of(resource(machine, step.table), step.part)
    if step.walk == b.SHARED_SCAN:
        count = _take_share(machine, begin, end) * machine.data[frame_of(machine.code, at)[1]]
    else:
        count = _count_through(machine, at, step, begin, end)
    return _fill_frame(machine, at, int64(count))


@inline
def _first_rival(code: Pointer, at: int) -> int:
    step, first_move = b.read_expand(code, at + b.AFTER_FRAME)
    return first_move + (step.carried + step.loaded) * b.MOVE_SIZE


@routine
def _fill_frame(machine: Machine, at: int, count: int) -> int:
    """Fill the frame's registers with the `count` matches that a walk has listed."""
    code, data, chunk = machine.code, machine.data, machine.chunk
    step, place = b.read_expand(code, at + b.AFTER_FRAME)
    table, first_rival = resource(machine, step.table), _first_rival(code, at)
    code[at + b.ROWS] = count
    if not count:
        code[at + b.POSITION] = code[at + b.PROGRESS] = 0
    mask, cells = code[at + b.ALIVE], h.cells_of(table)
    for i in range(count):
        data[mask + i] = 1
    for _ in range(step.carried):
        move, place = b.read_move(code, place)
        for i in range(count):
            data[move.target + i] = data[move.source + data[i]]
    for _ in range(step.loaded):
        move, place = b.read_move(code, place)
        if step.walk <= b.WINDOW:
            for i in range(count):
                data[move.target + i] = h.cell(cells, data[chunk + i], move.source)
        elif step.walk == b.FEWEST and move.source:  # The row of that rival, where it gave the value.
            rival = first_rival + (move.source - 1) * b.RIVAL_SIZE
            for i in range(count):
                data[move.target + i] = data[chunk + i] if data[3 * chunk + i] == rival else -1
        else:
            source = 2 * chunk if step.walk == b.FEWEST else chunk
            for i in range(count):
                data[move.target + i] = data[source + i]
    return count
