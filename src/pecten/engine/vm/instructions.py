"""The instructions that work on the rows of one frame: PROBE, SEARCH, COMPUTE and INSERT.

Each takes the address of the machine's state and its own place in the code. It returns RUNNING, or a reason for the
machine to return. It can then be run again from its start.
"""

import math

from pecten.engine.storage import hashing as h
from pecten.engine.storage import ordering as o
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.arithmetic import AT_MOST, OK, OVERFLOW, SINGLE, apply, as_float, compare
from pecten.engine.vm.bytecode import InsertOperands, Machine
from pecten.graph import recording as g
from pecten.graph.nodes import NOT, OR, PRODUCT, TRUE
from pecten.runtime.jit import inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer_at, word_of, words_at
from pecten.runtime.structures.slots import mixed

LONG_BACKLOG = 1 << 16  # Python indexes this many rows, on all cores.


@inline
def frame_of(code: Pointer, at: int) -> tuple[int, int]:
    """How many rows an instruction works on, and the register of their mask."""
    frame = code[at + b.FRAME]
    return code[frame + b.ROWS], code[frame + b.ALIVE]


@inline
def resource(machine: Machine, place: int) -> Pointer:
    return h.header_at(machine.directory[place])


@inline
def ordered_index(machine: Machine, place: int) -> Pointer:
    return words_at(machine.directory[place], o.HEADER_SIZE)


@inline
def ask(machine: Machine, reason: int, subject: int, needed: int) -> int:
    machine.state[b.SUBJECT], machine.state[b.NEEDED] = subject, needed
    return reason


@inline
def _graph_has_room(graph: Pointer, more: int) -> bool:
    nodes, derivations = graph[g.NODE_COUNT] + more, graph[g.DERIVATION_COUNT] + more
    return nodes <= graph[g.NODE_ROOM] and derivations <= graph[g.DERIVATION_ROOM]


@inline
def _new_node(graph: Pointer, kind: int) -> int:
    node = graph[g.NODE_COUNT]
    i32_pointer_at(graph[g.KINDS], graph[g.NODE_ROOM])[node] = kind
    graph[g.NODE_COUNT] = node + 1
    return node


@inline
def _derive(graph: Pointer, head: int, left: int, right: int) -> None:
    log, at = i32_pointer_at(graph[g.DERIVATIONS], 3 * graph[g.DERIVATION_ROOM]), 3 * graph[g.DERIVATION_COUNT]
    log[at], log[at + 1], log[at + 2] = head, left, right
    graph[g.DERIVATION_COUNT] += 1


@routine
def _look_up(machine: Machine, at: int) -> int:
    """Bring the index of a PROBE up to date, unless that is a job for Python, and find each row's newest match."""
    code, data = machine.code, machine.data
    n, alive = frame_of(code, at)
    step, first_key = b.read_probe(code, at + b.ARGS)
    table, index, out = resource(machine, step.table), resource(machine, step.table_index), step.out
    visible = table[h.VISIBLE]
    backlog = visible - index[h.COUNT]
    if backlog > 0:
        has_room = visible <= index[h.CAPACITY] and index[h.USED_SLOTS] + backlog <= index[h.USABLE_SLOTS]
        if not has_room or backlog >= LONG_BACKLOG or machine.state[b.TOGETHER]:
            return ask(machine, b.INDEX_BEHIND, step.table_index, visible)
        h.catch_up(table, index, visible, int64(0), int64(1))
        index[h.COUNT] = visible
    sought = alive if step.known == b.NONE else int64(0)
    if step.known != b.NONE:
        for i in range(n):
            data[sought + i] = data[alive + i] & int64(data[step.known + i] < 0)
    h.find(table, index, h.Keys(data, code, first_key, n, sought, machine.chunk), out)
    if step.known != b.NONE:
        for i in range(n):
            data[out + i] = max(data[out + i], data[step.known + i])
    return b.RUNNING


@lean_kernel
def probe(state_address: int, at: int) -> int:
    """Keep the rows that have a match, or those that lack one."""
    machine = b.machine_at(state_address)
    reason = _look_up(machine, at)
    if reason != b.RUNNING:
        return reason
    n, alive = frame_of(machine.code, at)
    step, _ = b.read_probe(machine.code, at + b.ARGS)
    data, table, out = machine.data, resource(machine, step.table), step.out
    end = table[h.OLD] if step.part == b.OLD_ROWS else table[h.VISIBLE]
    for i in range(n):
        data[alive + i] &= ((data[out + i] >= 0) & (data[out + i] < end)) != (step.use == b.LACK)
    if step.use == b.FIND_NODE:
        cells = h.cells_of(table)
        for i in range(n):
            if data[alive + i]:
                data[out + i] = h.node_of(cells, data[out + i])
    return b.RUNNING


@lean_kernel
def probe_not(state_address: int, at: int) -> int:
    """Replace each newest match by the node that says that no match holds. It is made once for each key."""
    machine = b.machine_at(state_address)
    reason = _look_up(machine, at)
    if reason != b.RUNNING:
        return reason
    n, alive = frame_of(machine.code, at)
    step, _ = b.read_probe(machine.code, at + b.ARGS)
    data, graph, out = machine.data, machine.graph, step.out
    cells, index = h.cells_of(resource(machine, step.table)), resource(machine, step.table_index)
    links, negations = h.links_of(index), h.notes_of(index)
    for i in range(n):
        newest = data[out + i]
        if newest >= 0 and negations[newest] == 0:
            matches, certain, row = 0, False, newest
            while row >= 0:
                matches += 1
                certain |= h.node_of(cells, row) == TRUE
                row = int64(links[row])
            if not _graph_has_room(graph, matches + 2):
                return ask(machine, b.GRAPH_FULL, at, matches + 2 * n)
            negations[newest] = -1
            if not certain:
                any_match, row = _new_node(graph, OR), newest
                while row >= 0:
                    _derive(graph, any_match, h.node_of(cells, row), TRUE)
                    row = int64(links[row])
                negations[newest] = _new_node(graph, NOT)
                _derive(graph, negations[newest], any_match, TRUE)
        data[out + i] = TRUE if newest < 0 else negations[newest]
        data[alive + i] &= data[out + i] >= 0
    return b.RUNNING


@inline
def _bound(machine: Machine, place: int, summands: int, i: int, outwards: float) -> tuple[float, int]:
    """Row i's sum, moved `outwards` by all that rounding could cost, and the place after the summands."""
    total = slack = 0.0
    for _ in range(summands):
        summand, place = b.read_summand(machine.code, place)
        term = summand.factor * as_float(machine.data[summand.register + i], summand.reading)
        total += term
        slack += abs(term) * summands * (1e-6 if summand.reading == SINGLE else 1e-15)
    return total + outwards * slack if summands and slack < math.inf else outwards * math.inf, place


@lean_kernel
def search(state_address: int, at: int) -> int:
    """Find each row's window in an ordered index."""
    machine = b.machine_at(state_address)
    code, data = machine.code, machine.data
    n, alive = frame_of(code, at)
    step, first_key = b.read_search(code, at + b.ARGS)
    index, visible = ordered_index(machine, step.table_index), resource(machine, step.table)[h.VISIBLE]
    if not machine.state[b.TOGETHER]:
        for i in range(n):
            index[o.SCANNED] += data[alive + i] * (visible - index[o.SORTED])
        if index[o.SORTED] < visible and index[o.SCANNED] > index[o.SCANS_A_SORT] * (visible + o.ROWS_OF_OVERHEAD):
            return ask(machine, b.INDEX_BEHIND, step.table_index, visible)
    for i in range(n):
        if data[alive + i]:
            hashed = int64(1)
            for key in range(first_key, first_key + step.keys):
                hashed = mixed(hashed, data[code[key] + i])
            floor, place = _bound(machine, first_key + step.keys, step.floor_summands, i, -1.0)
            ceiling, _ = _bound(machine, place, step.ceiling_summands, i, 1.0)
            data[step.floor + i] = word_of(floor)
            data[step.low + i] = o.first_place(index, hashed, floor)
            data[step.high + i] = o.end_place(index, hashed, ceiling, data[step.low + i])
    return b.RUNNING


@lean_kernel
def compute(state_address: int, at: int) -> int:
    machine = b.machine_at(state_address)
    code, data = machine.code, machine.data
    n, alive = frame_of(code, at)
    step, _ = b.read_compute(code, at + b.ARGS)
    if step.operator <= AT_MOST and step.use == b.HOLD and step.guard == b.NONE:  # It cannot fail, so needs no branch.
        for i in range(n):
            data[alive + i] &= compare(step.operator, data[step.a + i], data[step.b + i], step.read)
        return b.RUNNING
    for i in range(n):
        value, status = 0, OK
        if data[alive + i] and (step.guard == b.NONE or data[step.guard + i]):
            x, y, z = data[step.a + i], data[step.b + i], data[step.c + i]
            value, status = apply(step.operator, x, y, z, step.read, step.write, step.low, step.high)
        if status != OK:
            data[alive + i] = 0
            code[at + b.TALLY] += 1
            code[at + b.OVERFLOWS] += status == OVERFLOW
        elif step.use == b.WRITE:
            data[step.out + i] = value
        else:
            data[alive + i] &= value == (data[step.out + i] if step.use == b.MATCH else 1)
    return b.RUNNING


@lean_kernel
def insert(state_address: int, at: int) -> int:
    machine = b.machine_at(state_address)
    code, data = machine.code, machine.data
    n, alive = frame_of(code, at)
    step, first_tag = b.read_insert(code, at + b.ARGS)
    table, found = resource(machine, step.table), int64(0)
    is_tagged = table[h.WIDTH] > table[h.KEY_COUNT]
    if is_tagged and not _graph_has_room(machine.graph, n * max(1, step.tags)):
        return ask(machine, b.GRAPH_FULL, at, n * max(1, step.tags))
    keys = h.Keys(data, code, first_tag + step.tags, n, alive, machine.chunk)
    if step.distinct:
        fresh = h.append(table, keys, found)
    else:
        h.find(table, table, keys, found)
        fresh = h.add_missing(table, keys, found)
    if fresh < 0:
        return ask(machine, b.TABLE_FULL if fresh == h.NO_ROOM else b.TABLE_NARROW, step.table, n)
    if machine.state[b.PROFILING]:
        for i in range(n):
            code[at + b.TALLY] += data[alive + i]
    if is_tagged:
        _record(machine, at, step, first_tag, fresh)
    if step.out != b.NONE:
        for i in range(n):
            data[alive + i] = data[found + i] == fresh
            fresh += data[alive + i]
    return b.RUNNING


@inline
def _record(machine: Machine, at: int, step: InsertOperands, first_tag: int, fresh: int) -> None:
    """Give a derivation to each row that is listed from `data[0]` on. Those from the row `fresh` on are new."""
    code, data, graph, product = machine.code, machine.data, machine.graph, machine.chunk
    n, alive = frame_of(code, at)
    cells = h.cells_of(resource(machine, step.table))
    for i in range(n):
        data[product + i] = data[code[first_tag] + i] if step.tags > 1 else TRUE
    for tag in range(1, step.tags - 1):
        # Neighbouring rows come from the same partial derivation, so they share its product.
        left = right = node = -1
        for i in range(n):
            if data[alive + i]:
                x, y = data[product + i], data[code[first_tag + tag] + i]
                if x != left or y != right:
                    left, right = x, y
                    node = y if x == TRUE else x
                    if x != TRUE and y != TRUE:
                        node = _new_node(graph, PRODUCT)
                        _derive(graph, node, x, y)
                data[product + i] = node
    last_tag = code[first_tag + step.tags - 1]
    for i in range(n):
        row = data[i]
        if row < 0:
            continue
        x, y = data[product + i], data[last_tag + i] if step.tags else TRUE
        certain = step.folding and x == TRUE and y == TRUE
        if row == fresh:
            h.set_cell(cells, row, cells.width - 1, TRUE if certain else _new_node(graph, step.kind))
            fresh += 1
        head = h.node_of(cells, row)
        if head != TRUE:
            _derive(graph, head, x, y)  # Even if it is certain: earlier derivations may use this node.
        if certain:
            h.set_cell(cells, row, cells.width - 1, TRUE)
        if step.out != b.NONE:
            data[step.out + i] = head
