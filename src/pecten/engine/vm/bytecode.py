"""The layout of the machine's code and state. Both are arrays of words.

An instruction is a header, a record of operands, and for some a list that runs to its end. The assembler writes the
records, and the machine reads them back by name. A register is an offset into the machine's data. A table or an index
is a place in its directory of headers.
"""

from typing import NamedTuple

from pecten.runtime.jit import inline
from pecten.runtime.pointers import Pointer, record_reader, words_at

# Each of these has a kernel of its own, so a program compiles only those that it uses. The first four open a frame.
EXPAND_RANGE, EXPAND_CHAIN, EXPAND_WINDOW, EXPAND_FEWEST, PROBE, PROBE_NOT, SEARCH, COMPUTE, TEXT, INSERT = range(10)
KERNEL_COUNT = 10
# The machine carries these out itself.
START, FILL, HOST, RETURN, ADVANCE, JUMP, HALT = range(KERNEL_COUNT, KERNEL_COUNT + 7)

# The header. FRAME is the place of the START or EXPAND whose rows the instruction works on. TALLY counts the failures
# of COMPUTE and TEXT, and the derivations of INSERT. OVERFLOWS counts the failures that were overflows.
OP, SIZE, FRAME, TALLY, OVERFLOWS, ARGS = range(6)
# START and EXPAND begin with the state of their frame: its row count and mask, and how far its parent has been read.
ROWS, ALIVE, POSITION, PROGRESS, AFTER_FRAME = range(ARGS, ARGS + 5)
NONE = -1  # In place of a register or an index.

# The ways to expand. Threads may divide a SHARED_SCAN among them.
SCAN, SHARED_SCAN, CHAIN, WINDOW, FEWEST, RANGE, INCLUSIVE_RANGE = range(7)
ALL_ROWS, OLD_ROWS, NEW_ROWS = range(3)  # What a step of a semi-naive round reads of a table.
FIND, FIND_NODE, LACK, NEGATE, LACK_CERTAIN = range(5)  # What PROBE does with the row that it finds.
WRITE, MATCH, HOLD = range(3)  # What COMPUTE does with its result.


class StartOperands(NamedTuple):
    next_pipeline: int


class ExpandOperands(NamedTuple):
    """Then the `Move`s that carry registers over, those that load columns, and for FEWEST the `Rival`s."""

    table: int
    table_index: int
    walk: int
    part: int
    low: int  # The register of each row's first member, newest match or first place.
    high: int
    floor: int  # For a WINDOW, the register of the float that its rows must reach.
    carried: int
    loaded: int


class Move(NamedTuple):
    source: int
    target: int


class Rival(NamedTuple):
    table: int
    table_index: int
    newest: int  # The register of its newest match.
    column: int


class ProbeOperands(NamedTuple):
    """Then the registers of the key."""

    table: int
    table_index: int
    part: int
    use: int
    out: int
    known: int  # A register that holds the row already where it is not -1, or NONE.


class SearchOperands(NamedTuple):
    """Then the registers of the key, and the `Summand`s of the floor and of the ceiling."""

    table: int
    table_index: int
    low: int
    high: int
    floor: int
    keys: int
    floor_summands: int
    ceiling_summands: int


class Summand(NamedTuple):
    register: int
    factor: int
    reading: int


class ComputeOperands(NamedTuple):
    operator: int
    use: int
    out: int
    a: int
    b: int
    c: int
    guard: int
    read: int
    write: int
    low: int
    high: int


class TextOperands(NamedTuple):
    """Then a register and its spelling for each argument."""

    operator: int
    out: int
    guard: int


class FillOperands(NamedTuple):
    register: int
    value: int


class InsertOperands(NamedTuple):
    """Then the registers of the tags, and those of the columns."""

    table: int
    kind: int  # That of a new row's node.
    out: int  # Unless it is NONE, only the first occurrence of each row stays alive, and gets the row's node here.
    tags: int
    folding: int  # Whether a row that has a certain derivation gets the node TRUE.
    distinct: int  # Whether no row can come twice.


class AdvanceOperands(NamedTuple):
    """Then the stratum's tables."""

    goal: int


class JumpOperands(NamedTuple):
    target: int


# Each takes the code and a place, and gives the record there and the place after it.
read_start, read_expand = record_reader(StartOperands), record_reader(ExpandOperands)
read_move, read_rival = record_reader(Move), record_reader(Rival)
read_probe, read_search = record_reader(ProbeOperands), record_reader(SearchOperands)
read_summand, read_compute = record_reader(Summand), record_reader(ComputeOperands)
read_text, read_fill = record_reader(TextOperands), record_reader(FillOperands)
read_insert, read_advance = record_reader(InsertOperands), record_reader(AdvanceOperands)
read_jump = record_reader(JumpOperands)
MOVE_SIZE, RIVAL_SIZE = len(Move._fields), len(Rival._fields)


class Machine(NamedTuple):
    """All the memory of one thread's machine."""

    code: Pointer
    state: Pointer
    data: Pointer  # The registers, of `chunk` words each. The first SCRATCH_REGISTERS belong to no variable.
    chunk: int
    directory: Pointer
    graph: Pointer  # The header of the recording.
    shared: Pointer


SCRATCH_REGISTERS = 6

# Fields of the machine's state. WORK is what the current pipeline has done, and TOGETHER whether others share it.
PLACE, CHUNK, ROUNDS, LAST_ROUND, LAST_DERIVATION, WORK, WORTH_SHARING, TOGETHER = range(8)
PROFILING, TEXTS, HANDLED_BYTES = range(8, 11)
SUBJECT, NEEDED = range(11, 13)  # What the latest return was about.
# Where the rest of the machine's memory is: an address and a size for each part.
CODE, DATA, DIRECTORY, GRAPH, SHARED = range(13, 23, 2)
KERNELS = 23  # From here on, the address of each instruction's kernel.
STATE_SIZE = KERNELS + KERNEL_COUNT
# What the threads on one pipeline have in common: how many rows of its scan are taken, and a call to stop.
TAKEN, STOPPING = 0, 8
SHARED_SIZE = 16
# The reasons for which the machine returns.
RUNNING, FINISHED, PAUSED, YIELDING, CALLING, SHARING, PIPELINE_ENDED = range(-1, 6)
TABLE_FULL, TABLE_NARROW, INDEX_BEHIND, GRAPH_FULL, TEXTS_FULL = range(6, 11)


@inline
def machine_at(state_address: int) -> Machine:
    """The machine whose state is at this address. It is all that an instruction's kernel is told."""
    state = words_at(state_address, STATE_SIZE)
    code, data = words_at(state[CODE], state[CODE + 1]), words_at(state[DATA], state[DATA + 1])
    directory, graph = words_at(state[DIRECTORY], state[DIRECTORY + 1]), words_at(state[GRAPH], state[GRAPH + 1])
    return Machine(code, state, data, state[CHUNK], directory, graph, words_at(state[SHARED], state[SHARED + 1]))
