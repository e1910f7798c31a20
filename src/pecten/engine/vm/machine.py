"""The kernel that evaluates a stratum: an interpreter whose every instruction works on a chunk of rows.

A clause is a pipeline. Each EXPAND starts a new frame: a chunk of partial derivations in registers, and a mask
of those still alive. The instructions after it run on that frame, and RETURN asks it for its next chunk, so
the search is depth first and its memory is bounded. All state is in the code, so the machine can return to
Python at any instruction and resume there. It never allocates; it returns to have a table grown.
"""

from pecten.engine.storage import hashing as h
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.expansion import expand, span_of
from pecten.engine.vm.instructions import compute, graph_has_room, insert, probe
from pecten.graph import recording as g
from pecten.runtime.intrinsics import atomics
from pecten.runtime.jit import Array, inline, int64, lean_kernel
from pecten.runtime.pointers import Pointer, call_at, words

WORK_BETWEEN_YIELDS = 1 << 23
LONG_BACKLOG = 1 << 16  # Python indexes this many rows, on all cores.


@inline
def _advance(code: Pointer, at: int, directory: Pointer) -> bool:
    """Arguments: the goal's table or -1, then the stratum's tables. Starts a round; returns whether one is due."""
    grew = False
    for place in range(at + b.ARGS + 1, at + code[at + b.SIZE]):
        table = h.header_at(directory[code[place]])
        table[h.OLD], table[h.VISIBLE] = table[h.VISIBLE], table[h.COUNT]
        grew |= table[h.OLD] < table[h.VISIBLE]
    return grew and (code[at + b.ARGS] < 0 or h.header_at(directory[code[at + b.ARGS]])[h.COUNT] == 0)


@inline
def _has_its_index(code: Pointer, at: int, state: Pointer, directory: Pointer) -> bool:
    """Bring an instruction's index up to date, unless that is a job for Python."""
    first = at + b.ARGS if code[at + b.OP] == b.PROBE else at + b.TABLE
    if code[first + 1] < 0:
        return True
    table, index = h.header_at(directory[code[first]]), h.header_at(directory[code[first + 1]])
    visible = table[h.VISIBLE]
    if index[h.COUNT] < visible:
        if index[h.CAPACITY] < visible or visible - index[h.COUNT] >= LONG_BACKLOG or state[b.TOGETHER]:
            state[b.SUBJECT], state[b.NEEDED] = code[first + 1], visible
            return False
        h.catch_up(table, index, visible, int64(0), int64(1))
        index[h.COUNT] = visible
    return True


@inline
def _is_worth_sharing(code: Pointer, at: int, state: Pointer, directory: Pointer, shared: Pointer) -> bool:
    """Whether the rest of a pipeline's scan will take long, if it goes on as it has begun."""
    if code[at + b.WALK] != b.SHARED_SCAN or state[b.TOGETHER] or 8 * state[b.WORK] < state[b.WORTH_SHARING]:
        return False
    begin, end = span_of(code, at, h.header_at(directory[code[at + b.TABLE]]))
    return float(state[b.WORK]) * (end - begin - shared[b.TAKEN]) > float(state[b.WORTH_SHARING]) * shared[b.TAKEN]


@lean_kernel
def execute(
    code_array: Array, state_array: Array, registers: Array, addresses: Array, graph_header: Array, shared_array: Array
) -> int:
    """Run from `state[PLACE]` until there is a reason to return. `addresses` lists the headers that code names."""
    code, state, data = words(code_array), words(state_array), words(registers)
    directory, graph, shared = words(addresses), words(graph_header), words(shared_array)
    at, chunk, work, reason = state[b.PLACE], state[b.CHUNK], 0, -1
    while reason < 0:
        op, frame, following = code[at + b.OP], code[at + b.FRAME], at + code[at + b.SIZE]
        n = code[frame + b.ROWS]
        work, state[b.WORK] = work + n + 16, state[b.WORK] + n + 16
        if op == b.START and state[b.TOGETHER]:
            reason, following = b.FINISHED, at
        elif op == b.START:
            code[at + b.POSITION] ^= 1
            data[code[at + b.ALIVE]], state[b.WORK], shared[b.TAKEN] = 1, 0, 0
            following = following if code[at + b.POSITION] else code[at + b.START_NEXT]
        elif (op == b.PROBE or op == b.EXPAND) and not _has_its_index(code, at, state, directory):
            reason, following = b.INDEX_BEHIND, at
        elif op == b.EXPAND:
            if _is_worth_sharing(code, at, state, directory, shared):
                reason, following = b.SHARING, at
            elif not expand(code, at, data, directory, shared, chunk):
                following = frame
        elif op == b.PROBE:
            table, index = h.header_at(directory[code[at + b.ARGS]]), h.header_at(directory[code[at + b.ARGS + 1]])
            state[b.NEEDED] = probe(code, at, data, table, index, graph, chunk)
            if state[b.NEEDED]:
                reason, following = b.GRAPH_FULL, at
        elif op == b.COMPUTE:
            compute(code, at, data)
        elif op == b.TEXT:
            memory = (int64(code_array.ctypes.data), len(code_array), int64(registers.ctypes.data), len(registers))
            touched = call_at(state[b.TEXT_KERNEL], (*memory, at, state[b.TEXTS]))
            work += max(touched, 0)
            if touched < 0:
                state[b.NEEDED], reason, following = -touched, b.TEXTS_FULL, at
        elif op == b.FILL:
            register, value = code[at + b.ARGS], code[at + b.ARGS + 1]
            for i in range(n):
                data[register + i] = value
        elif op == b.INSERT:
            table = h.header_at(directory[code[at + b.ARGS]])
            state[b.SUBJECT], state[b.NEEDED] = code[at + b.ARGS], n * max(1, code[at + b.ARGS + 3])
            if table[h.WIDTH] > table[h.KEY_COUNT] and not graph_has_room(graph, state[b.NEEDED]):
                reason, following = b.GRAPH_FULL, at
            elif not insert(code, at, data, table, graph, chunk):
                state[b.NEEDED], reason, following = n, b.TABLE_FULL, at
        elif op == b.HOST:
            state[b.SUBJECT], reason = at, b.CALLING
        elif op == b.ADVANCE:
            if not _advance(code, at, directory):
                reason = b.FINISHED
            elif state[b.ROUNDS] >= state[b.LAST_ROUND] or graph[g.DERIVATION_COUNT] > state[b.LAST_DERIVATION]:
                reason = b.PAUSED
            state[b.ROUNDS] += 1
        elif op == b.HALT:
            reason = b.FINISHED
        else:
            following = frame if op == b.RETURN else code[at + b.ARGS]
        if reason < 0 and (work > WORK_BETWEEN_YIELDS or atomics.load(shared, b.STOPPING)):
            reason = b.YIELDING
        at = following
    if state[b.TOGETHER] and reason != b.FINISHED:  # Python is about to move memory that the others read.
        atomics.store(shared, b.STOPPING, 1)
    state[b.PLACE] = at
    return reason
