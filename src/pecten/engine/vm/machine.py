"""The kernel that evaluates a stratum: an interpreter whose every instruction works on a chunk of rows.

A clause is a pipeline. Each EXPAND starts a new frame: a chunk of partial derivations in registers, and a mask
of those still alive. The instructions after it run on that frame, and RETURN asks it for its next chunk, so
the search is depth first and its memory is bounded. All state is in the code, so the machine can return to
Python at any instruction and resume there. It never allocates; it returns to have a table grown.
The loop over semi-naive rounds is in the code too.
"""

from pecten.engine.storage import hashing as h
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.bytecode import ExpandOperands, Machine
from pecten.engine.vm.expansion import span_of
from pecten.engine.vm.instructions import ask, resource
from pecten.graph import recording as g
from pecten.runtime.intrinsics import atomics
from pecten.runtime.jit import Array, inline, int64, lean_kernel
from pecten.runtime.pointers import Pointer, call_at, words

WORK_BETWEEN_YIELDS = 1 << 23
WORK_AN_INSTRUCTION = 16  # Beside one for each row.


@inline
def _advance(machine: Machine, at: int) -> int:
    """Start a round, in which the rows that the last one derived are new."""
    code, state, grew = machine.code, machine.state, False
    step, first_table = b.read_advance(code, at + b.ARGS)
    for place in range(first_table, at + code[at + b.SIZE]):
        table = resource(machine, code[place])
        table[h.OLD], table[h.VISIBLE] = table[h.VISIBLE], table[h.COUNT]
        grew |= table[h.OLD] < table[h.VISIBLE]
    state[b.ROUNDS] += 1
    if not grew or (step.goal != b.NONE and resource(machine, step.goal)[h.COUNT] > 0):
        return b.FINISHED
    if state[b.ROUNDS] > state[b.LAST_ROUND] or machine.graph[g.DERIVATION_COUNT] > state[b.LAST_DERIVATION]:
        return b.PAUSED
    return b.RUNNING


@inline
def _is_worth_sharing(machine: Machine, step: ExpandOperands) -> bool:
    """Whether the rest of a pipeline's scan will take long, if it goes on as it has begun."""
    state, taken = machine.state, machine.shared[b.TAKEN]
    if step.walk != b.SHARED_SCAN or state[b.TOGETHER] or 8 * state[b.WORK] < state[b.WORTH_SHARING]:
        return False
    begin, end = span_of(resource(machine, step.table), step.part)
    return float(state[b.WORK]) * (end - begin - taken) > float(state[b.WORTH_SHARING]) * taken


@inline
def _locate(state: Pointer, field: int, array: Array) -> None:
    state[field], state[field + 1] = array.ctypes.data, array.size


@lean_kernel
def execute(
    code_array: Array, state_array: Array, registers: Array, addresses: Array, graph_header: Array, shared_array: Array
) -> int:
    """Run from `state[PLACE]` until there is a reason to return. `addresses` lists the headers that code names."""
    state, state_address = words(state_array), int64(state_array.ctypes.data)
    _locate(state, b.CODE, code_array)
    _locate(state, b.DATA, registers)
    _locate(state, b.DIRECTORY, addresses)
    _locate(state, b.GRAPH, graph_header)
    _locate(state, b.SHARED, shared_array)
    machine = b.machine_at(state_address)
    code, data, shared = machine.code, machine.data, machine.shared
    at, work, reason = state[b.PLACE], 0, b.RUNNING
    state[b.HANDLED_BYTES] = 0
    while reason == b.RUNNING:
        op, frame, following = code[at + b.OP], code[at + b.FRAME], at + code[at + b.SIZE]
        n = code[frame + b.ROWS]
        work += n + WORK_AN_INSTRUCTION
        state[b.WORK] += n + WORK_AN_INSTRUCTION
        if op == b.EXPAND_RANGE and _is_worth_sharing(machine, b.read_expand(code, at + b.AFTER_FRAME)[0]):
            reason, following = b.SHARING, at
        elif op <= b.EXPAND_FEWEST:
            if not call_at(state[b.KERNELS + op], (state_address, at)):
                following = frame
        elif op < b.KERNEL_COUNT:
            reason = call_at(state[b.KERNELS + op], (state_address, at))
        elif op == b.START and state[b.TOGETHER]:
            reason, following = b.FINISHED, at
        elif op == b.START:
            code[at + b.POSITION] ^= 1  # It is met once on the way in, and once when the pipeline has ended.
            data[code[at + b.ALIVE]] = 1
            state[b.WORK] = shared[b.TAKEN] = 0
            if not code[at + b.POSITION]:
                following = b.read_start(code, at + b.AFTER_FRAME)[0].next_pipeline
                if state[b.PROFILING]:
                    reason = ask(machine, b.PIPELINE_ENDED, at, 0)
        elif op == b.FILL:
            fill, _ = b.read_fill(code, at + b.ARGS)
            for i in range(n):
                data[fill.register + i] = fill.value
        elif op == b.HOST:
            reason = ask(machine, b.CALLING, at, 0)
        elif op == b.RETURN:
            following = frame
        elif op == b.ADVANCE:
            reason = _advance(machine, at)
        elif op == b.JUMP:
            following = b.read_jump(code, at + b.ARGS)[0].target
        else:
            reason = b.FINISHED
        is_long = work + state[b.HANDLED_BYTES] > WORK_BETWEEN_YIELDS
        if reason == b.RUNNING and (is_long or atomics.load(shared, b.STOPPING)):
            reason = b.YIELDING
        if reason < b.TABLE_FULL:  # Otherwise it lacked something, and is run again.
            at = following
    if state[b.TOGETHER] and reason != b.FINISHED:  # Python is about to move memory that the others read.
        atomics.store(shared, b.STOPPING, 1)
    state[b.PLACE] = at
    return reason
