"""The kernel that evaluates a stratum: an interpreter whose every instruction works on a chunk of rows.

A clause is a pipeline. Each EXPAND starts a new frame: a chunk of partial derivations in registers, and a mask
of those still alive. The instructions after it run on that frame, and RETURN asks it for its next chunk, so
the search is depth first and its memory is bounded. All state is in the code, so the machine can return to
Python at any instruction and resume there. It never allocates; it returns to have a table grown.
"""

import numpy as np

from pecten.engine import hashing as h
from pecten.engine.arithmetic import OK, OVERFLOW, apply
from pecten.provenance import recording as g
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine, uint64
from pecten.runtime.pointers import Pointer, halves_at, words

START, EXPAND, PROBE, COMPUTE, FILL, INSERT, HOST, RETURN, ADVANCE, JUMP, HALT = range(11)

# Every instruction starts with these. FRAME is the place of the START or EXPAND whose rows it works on.
OP, SIZE, FRAME, ARGS = range(4)
# START and EXPAND: the frame's row count and mask, then how far the parent frame has been read.
ROWS, ALIVE, POSITION, PROGRESS = range(ARGS, ARGS + 4)
START_NEXT = PROGRESS + 1
# EXPAND then has these, then (from, to) register pairs to carry over, then (column, register) pairs to load.
WALK, TABLE, INDEX, PART, LOW, HIGH, CARRIED, LOADED, PAIRS = range(PROGRESS + 1, PROGRESS + 10)
SCAN, CHAIN, RANGE, INCLUSIVE_RANGE = range(4)
ALL_ROWS, OLD_ROWS, NEW_ROWS = range(3)
# What PROBE does with the row that it finds.
FIND, FIND_NODE, LACK, NEGATE, LACK_CERTAIN = range(5)
# What COMPUTE does with its result.
WRITE, MATCH, HOLD = range(3)

# Fields of the machine's state, and the reasons for which it returns.
PLACE, CHUNK, ROUNDS, LAST_ROUND, LAST_DERIVATION, SUBJECT, NEEDED = range(7)
FINISHED, PAUSED, BREATHING, CALLING, TABLE_FULL, INDEX_FULL, GRAPH_FULL = range(7)

SCRATCH_REGISTERS = 3
WORK_BETWEEN_BREATHS = 1 << 23


@inline
def _graph_has_room(graph: Pointer, more: int) -> bool:
    nodes, derivations = graph[g.NODE_COUNT] + more, graph[g.DERIVATION_COUNT] + more
    return nodes <= graph[g.NODE_ROOM] and derivations <= graph[g.DERIVATION_ROOM]


@inline
def _new_node(graph: Pointer, kind: int) -> int:
    node = graph[g.NODE_COUNT]
    halves_at(graph[g.KINDS], graph[g.NODE_ROOM])[node] = kind
    graph[g.NODE_COUNT] = node + 1
    return node


@inline
def _derive(graph: Pointer, head: int, left: int, right: int) -> None:
    log, at = halves_at(graph[g.DERIVATIONS], 3 * graph[g.DERIVATION_ROOM]), 3 * graph[g.DERIVATION_COUNT]
    log[at], log[at + 1], log[at + 2] = head, left, right
    graph[g.DERIVATION_COUNT] += 1


@routine
def _expand(code: Pointer, at: int, data: Pointer, directory: Pointer, chunk: int) -> int:
    """Fill the frame with the next matches of its parent's rows. Returns how many."""
    n, alive = code[code[at + FRAME] + ROWS], code[code[at + FRAME] + ALIVE]
    walk, low, high, position, progress = (
        code[at + WALK],
        code[at + LOW],
        code[at + HIGH],
        code[at + POSITION],
        code[at + PROGRESS],
    )
    parents, found, count = 0, chunk, 0
    table = h.header_at(directory[code[at + TABLE]])
    begin = table[h.OLD] if code[at + PART] == NEW_ROWS else 0
    end = table[h.OLD] if code[at + PART] == OLD_ROWS else table[h.VISIBLE]
    if walk == CHAIN:
        index = h.header_at(directory[code[at + INDEX]])
        links = halves_at(index[h.LINKS], index[h.CAPACITY])
        while position < n and count < chunk:
            row = progress - 1 if progress else data[low + position] if data[alive + position] else -1
            while row >= 0 and count < chunk:
                data[parents + count], data[found + count] = position, row
                count, row = count + (row < end), int64(links[row])
            position, progress = position + (row < 0), row + 1
    elif walk != SCAN or begin < end:
        while position < n and count < chunk:
            # Unsigned, so that a range over any 64-bit type neither overflows nor needs a sign. None is empty.
            first = uint64(begin if walk == SCAN else data[low + position]) + uint64(progress)
            last = uint64(end if walk == SCAN else data[high + position]) - uint64(walk != INCLUSIVE_RANGE)
            fits = last - first < uint64(chunk - count)
            taken = 0 if not data[alive + position] else int64(last - first) + 1 if fits else chunk - count
            for i in range(taken):
                data[parents + count + i], data[found + count + i] = position, int64(first + uint64(i))
            count += taken
            position, progress = (position + 1, 0) if fits or not taken else (position, progress + taken)
    code[at + ROWS], code[at + POSITION], code[at + PROGRESS] = (
        count,
        position if count else 0,
        progress if count else 0,
    )
    pair, mask = at + PAIRS, code[at + ALIVE]
    for i in range(count):
        data[mask + i] = 1
    for _ in range(code[at + CARRIED]):
        source, target, pair = code[pair], code[pair + 1], pair + 2
        for i in range(count):
            data[target + i] = data[source + data[parents + i]]
    rows, width = h.rows_of(table), table[h.WIDTH]
    for _ in range(code[at + LOADED]):
        column, target, pair = code[pair], code[pair + 1], pair + 2
        for i in range(count):
            data[target + i] = data[found + i] if walk >= RANGE else rows[data[found + i] * width + column]
    return count


@routine
def _probe(code: Pointer, at: int, data: Pointer, table: Pointer, index: Pointer, graph: Pointer) -> int:
    """Arguments: table, index, part, use, out, key registers. Returns the room that the graph lacks, or 0."""
    n, alive = code[code[at + FRAME] + ROWS], code[code[at + FRAME] + ALIVE]
    use, out = code[at + ARGS + 3], code[at + ARGS + 4]
    h.look_up(table, index, data, code, at + ARGS + 5, n, alive, out, np.bool_(False))
    rows, width = h.rows_of(table), table[h.WIDTH]
    if use <= LACK:
        end = table[h.OLD] if code[at + ARGS + 2] == OLD_ROWS else table[h.VISIBLE]
        for i in range(n):
            row = data[out + i]
            data[alive + i] &= (0 <= row < end) != (use == LACK)
            if use == FIND_NODE and data[alive + i]:
                data[out + i] = rows[row * width + width - 1]
        return 0
    links, negations = halves_at(index[h.LINKS], index[h.CAPACITY]), halves_at(index[h.NEGATIONS], index[h.CAPACITY])
    for i in range(n):
        newest = data[out + i]
        if newest >= 0 and negations[newest] == 0:
            matches, certain, row = 0, False, newest
            while row >= 0:
                matches, certain, row = matches + 1, certain or rows[row * width + width - 1] == g.TRUE, links[row]
            if not _graph_has_room(graph, matches + 2):
                return matches + 2 * n
            negations[newest] = -1
            if not certain:
                any_match, row = _new_node(graph, g.OR), newest
                while row >= 0:
                    _derive(graph, any_match, rows[row * width + width - 1], g.TRUE)
                    row = links[row]
                negations[newest] = _new_node(graph, g.NOT)
                _derive(graph, negations[newest], any_match, g.TRUE)
        data[out + i] = g.TRUE if newest < 0 else negations[newest]
        data[alive + i] &= data[out + i] >= 0
    return 0


@routine
def _compute(code: Pointer, at: int, data: Pointer) -> None:
    """Arguments: failures, operator, use, out, three operands, guard or -1, then the four type arguments.

    `failures` is twice their number, plus one if any was an overflow.
    """
    n, alive, first = code[code[at + FRAME] + ROWS], code[code[at + FRAME] + ALIVE], at + ARGS
    op, use, out, guard = code[first + 1], code[first + 2], code[first + 3], code[first + 7]
    a, b, c = code[first + 4], code[first + 5], code[first + 6]
    read, write, low, high = code[first + 8], code[first + 9], code[first + 10], code[first + 11]
    for i in range(n):
        value, status = 0, OK
        if data[alive + i] and (guard < 0 or data[guard + i]):
            value, status = apply(op, data[a + i], data[b + i], data[c + i], read, write, low, high)
        if status != OK:
            data[alive + i] = 0
            code[first] = (code[first] | (status == OVERFLOW)) + 2
        elif use == WRITE:
            data[out + i] = value
        else:
            data[alive + i] &= value == (data[out + i] if use == MATCH else 1)


@routine
def _insert(code: Pointer, at: int, data: Pointer, table: Pointer, graph: Pointer, chunk: int) -> None:
    """Arguments: table, node kind, out or -1, number of tags, folding, tag registers, column registers.

    With `out`, only the first occurrence of each row stays alive, and gets the row's node there.
    With `folding`, a row that has a certain derivation gets the node TRUE.
    """
    n, alive = code[code[at + FRAME] + ROWS], code[code[at + FRAME] + ALIVE]
    kind, out, tags, first_tag = code[at + ARGS + 1], code[at + ARGS + 2], code[at + ARGS + 3], at + ARGS + 5
    folding = code[at + ARGS + 4]
    found, product, fresh = 0, chunk, table[h.COUNT]
    h.look_up(table, table, data, code, first_tag + tags, n, alive, found, np.bool_(True))
    rows, width = h.rows_of(table), table[h.WIDTH]
    tagged = width > table[h.KEY_COUNT]
    if not tagged and out < 0:
        return
    for i in range(n if tagged else 0):
        data[product + i] = data[code[first_tag] + i] if tags > 1 else g.TRUE
    for tag in range(1, tags - 1):
        # Neighbouring rows come from the same partial derivation, so they share its product.
        left = right = node = -1
        for i in range(n):
            if data[alive + i]:
                a, b = data[product + i], data[code[first_tag + tag] + i]
                if a != left or b != right:
                    left, right, node = a, b, a + b - g.TRUE
                    if a != g.TRUE and b != g.TRUE:
                        node = _new_node(graph, g.PRODUCT)
                        _derive(graph, node, a, b)
                data[product + i] = node
    for i in range(n):
        row = data[found + i]
        if tagged and row >= 0:
            a, b = data[product + i], data[code[first_tag + tags - 1] + i] if tags else g.TRUE
            certain = folding and a == g.TRUE and b == g.TRUE
            if row == fresh:
                rows[row * width + width - 1] = g.TRUE if certain else _new_node(graph, kind)
            head = rows[row * width + width - 1]
            if head != g.TRUE:
                _derive(graph, head, a, b)  # Even if it is certain: earlier derivations may use this node.
            if certain:
                rows[row * width + width - 1] = g.TRUE
            if out >= 0:
                data[out + i] = head
        if out >= 0:
            data[alive + i] = row == fresh
        fresh += row == fresh


@inline
def _advance(code: Pointer, at: int, directory: Pointer) -> bool:
    """Arguments: the goal's table or -1, then the stratum's tables. Starts a round; returns whether one is due."""
    grew = False
    for place in range(at + ARGS + 1, at + code[at + SIZE]):
        table = h.header_at(directory[code[place]])
        table[h.OLD], table[h.VISIBLE] = table[h.VISIBLE], table[h.COUNT]
        grew |= table[h.OLD] < table[h.VISIBLE]
    return grew and (code[at + ARGS] < 0 or h.header_at(directory[code[at + ARGS]])[h.COUNT] == 0)


@lean_kernel
def execute(code_array: Array, state_array: Array, registers: Array, addresses: Array, graph_header: Array) -> int:
    """Run from `state[PLACE]` until there is a reason to return. `addresses` lists the headers that code names."""
    code, state, data = words(code_array), words(state_array), words(registers)
    directory, graph = words(addresses), words(graph_header)
    at, chunk, work, reason = state[PLACE], state[CHUNK], 0, -1
    while reason < 0:
        op, frame, following = code[at + OP], code[at + FRAME], at + code[at + SIZE]
        n = code[frame + ROWS]
        work += n + 16
        if op == START:
            code[at + POSITION] ^= 1
            data[code[at + ALIVE]] = 1
            following = following if code[at + POSITION] else code[at + START_NEXT]
        elif op == EXPAND:
            following = following if _expand(code, at, data, directory, chunk) else frame
        elif op == PROBE:
            table, index = h.header_at(directory[code[at + ARGS]]), h.header_at(directory[code[at + ARGS + 1]])
            if index[h.CAPACITY] < table[h.VISIBLE]:
                state[SUBJECT], state[NEEDED] = code[at + ARGS + 1], table[h.VISIBLE]
                reason, following = INDEX_FULL, at
            else:
                if index[h.COUNT] < table[h.VISIBLE]:
                    h.catch_up(table, index)
                state[NEEDED] = _probe(code, at, data, table, index, graph)
                if state[NEEDED]:
                    reason, following = GRAPH_FULL, at
        elif op == COMPUTE:
            _compute(code, at, data)
        elif op == FILL:
            register, value = code[at + ARGS], code[at + ARGS + 1]
            for i in range(n):
                data[register + i] = value
        elif op == INSERT:
            table = h.header_at(directory[code[at + ARGS]])
            state[SUBJECT], state[NEEDED] = code[at + ARGS], n * max(1, code[at + ARGS + 3])
            if table[h.COUNT] + n > table[h.CAPACITY]:
                state[NEEDED], reason, following = n, TABLE_FULL, at
            elif table[h.WIDTH] > table[h.KEY_COUNT] and not _graph_has_room(graph, state[NEEDED]):
                reason, following = GRAPH_FULL, at
            else:
                _insert(code, at, data, table, graph, chunk)
        elif op == HOST:
            state[SUBJECT], reason = at, CALLING
        elif op == ADVANCE:
            if not _advance(code, at, directory):
                reason = FINISHED
            elif state[ROUNDS] >= state[LAST_ROUND] or graph[g.DERIVATION_COUNT] > state[LAST_DERIVATION]:
                reason = PAUSED
            state[ROUNDS] += 1
        elif op == HALT:
            reason = FINISHED
        else:
            following = frame if op == RETURN else code[at + ARGS]
        if work > WORK_BETWEEN_BREATHS and reason < 0:
            reason = BREATHING
        at = following
    state[PLACE] = at
    return reason
