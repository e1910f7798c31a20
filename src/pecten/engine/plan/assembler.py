"""Pipelines to the machine's code: each variable gets a register in each frame that still needs it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.engine.plan.steps import (
    Evaluate,
    Expand,
    HostStep,
    Insert,
    Intersect,
    Pipeline,
    Probe,
    Rank,
    Step,
    Store,
    Text,
    WindowSearch,
    reads,
)
from pecten.engine.storage.ordering import Ordering
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.arithmetic import CAST, OPCODES, reading, word_range
from pecten.engine.vm.text_functions import INDEX_OF
from pecten.runtime.jit import Array

CHUNK = 1024
HOST_CHUNK = 8192  # Larger, since each chunk then costs a return to Python.
REGISTER_WORDS = 1 << 20
_FRAMING = (Expand, Intersect)
_EXPANSIONS = {b.CHAIN: b.EXPAND_CHAIN, b.WINDOW: b.EXPAND_WINDOW, b.FEWEST: b.EXPAND_FEWEST}


@dataclass(slots=True, eq=False)
class HostCall:
    step: HostStep
    clause: ir.Clause
    inputs: list[int]
    out: int


class RankCall(NamedTuple):
    """A `Rank` step, with its registers."""

    step: Rank
    given: int
    out: int


class Resource(NamedTuple):
    """A table, or one of its indexes: by some columns, or in some order."""

    store: Store
    by: tuple[int, ...] | Ordering | None = None
    counted: bool = False


@dataclass(slots=True, eq=False)
class Routine:
    """The code of one stratum. It names tables by their place in `resources`, so it serves any number of runs."""

    code: Array
    chunk: int
    registers: int = 0
    loop: int = 0  # Where a round starts.
    resources: dict[Resource, int] = field(default_factory=dict)
    hashed: set[Store] = field(default_factory=set)  # The tables in which whole rows are looked for.
    operations: frozenset[int] = frozenset()
    # The rest is by place in the code.
    constants: list[tuple[int, int]] = field(default_factory=list)  # With the variable whose value belongs there.
    calls: dict[int, HostCall | RankCall] = field(default_factory=dict)
    failures: list[tuple[int, ir.Compute, ir.Clause]] = field(default_factory=list)
    pipelines: dict[int, tuple[ir.Clause, list[int]]] = field(default_factory=dict)  # With the places of its INSERTs.

    @property
    def counters(self) -> list[int]:
        """The places of the words that count as the machine runs."""
        failing = [place + word for place, _, _ in self.failures for word in (b.TALLY, b.OVERFLOWS)]
        return failing + [place + b.TALLY for _, inserts in self.pipelines.values() for place in inserts]


def assemble(
    plan: Plan, stratum: Stratum, once: list[Pipeline], repeated: list[Pipeline], in_any_order: bool
) -> Routine:
    """With `in_any_order`, threads may share a pipeline, and then rows are numbered as they happen to arrive."""
    pipelines = [steps for _, steps in once + repeated]
    chunk = HOST_CHUNK if any(isinstance(step, HostStep) for steps in pipelines for step in steps) else CHUNK
    longest = max(len(steps) * (2 + sum(isinstance(step, _FRAMING) for step in steps)) for steps in pipelines)
    assembler = _Assembler(plan, max(16, min(chunk, REGISTER_WORDS // longest)), in_any_order)
    code, routine = assembler.code, assembler.routine
    tables = [assembler.resource(name) for name in stratum.relations]
    for clause, steps in once:
        assembler.pipeline(clause, steps)
    if repeated:
        goal = assembler.resource(plan.goal) if plan.goal in stratum.relations else b.NONE
        advance = assembler.emit(b.ADVANCE, *b.AdvanceOperands(goal), *tables)
        routine.loop = len(code)
        for clause, steps in repeated:
            assembler.pipeline(clause, steps)
        assembler.emit(b.JUMP, *b.JumpOperands(target=advance))
    else:
        assembler.emit(b.HALT)
    routine.code, routine.operations = np.array(code, np.int64), frozenset(assembler.operations)
    return routine


def _needs_one_thread(step: Step) -> bool:
    return isinstance(step, HostStep | Rank) or (isinstance(step, Text) and step.opcode > INDEX_OF)


class _Assembler:
    def __init__(self, plan: Plan, chunk: int, in_any_order: bool) -> None:
        self.plan, self.in_any_order, self.code = plan, in_any_order, list[int]()
        self.routine = Routine(np.empty(0), chunk)
        self.operations = set[int]()
        self._frame = self._used = 0
        self._registers: dict[int, int] = {}
        self._read_later: set[int] = set()  # The variables that steps after the current one read.

    def emit(self, op: int, *operands: int) -> int:
        place = len(self.code)
        self.operations.add(op)
        self.code += (op, b.ARGS + len(operands), self._frame, 0, 0, *operands)
        return place

    def _emit_frame(self, op: int, rows: int, *operands: int) -> int:
        self._frame = self.emit(op, rows, self._allocate(), 0, 0, *operands)
        return self._frame

    def resource(self, store: Store, index: tuple[int, ...] | Ordering | None = None, counted: bool = False) -> int:
        return self.routine.resources.setdefault(Resource(store, index, counted), len(self.routine.resources))

    def _allocate(self, variable: int | None = None) -> int:
        offset = self._used * self.routine.chunk
        self._used += 1
        if variable is not None:
            self._registers[variable] = offset
        return offset

    def _register(self, variable: int) -> int:
        if variable not in self._registers:  # Then it is a constant.
            self.emit(b.FILL, *b.FillOperands(self._allocate(variable), value=0))
            self.routine.constants.append((len(self.code) - 1, variable))
        return self._registers[variable]

    def _guard(self, step: ir.Compute) -> int:
        return b.NONE if step.guard == ir.TRUE else self._register(step.guard)

    def pipeline(self, clause: ir.Clause, steps: list[Step]) -> None:
        last_read = {variable: place for place, step in enumerate(steps) for variable in reads(step)}
        self._registers, self._used, self._frame = {}, b.SCRATCH_REGISTERS, len(self.code)
        self._read_later = set(last_read)
        start, inserts = self._emit_frame(b.START, 1, *b.StartOperands(next_pipeline=0)), list[int]()
        shared = self.in_any_order and not any(map(_needs_one_thread, steps))
        for place, step in enumerate(steps):
            self._read_later.difference_update(variable for variable in reads(step) if last_read[variable] == place)
            match step:
                case Expand():
                    leads = shared and step.walk == b.SCAN and self._frame == start
                    self._expand(step, b.SHARED_SCAN if leads else step.walk)
                case Intersect():
                    self._intersect(step)
                case Probe():
                    self._probe(step)
                case WindowSearch():
                    self._search(step)
                case Text():
                    self._text(step, clause)
                case Evaluate():
                    self._evaluate(step, clause)
                case HostStep():
                    inputs = [self._register(variable) for variable in step.inputs]
                    self.routine.calls[self.emit(b.HOST)] = HostCall(step, clause, inputs, self._allocate(step.out))
                    if step.store:
                        self.resource(step.store)
                case Rank():
                    given = self._register(step.variable)
                    self.routine.calls[self.emit(b.HOST)] = RankCall(step, given, self._allocate(step.out))
                case Insert():
                    inserts.append(self._insert(step))
        self.emit(b.RETURN)
        self.code[start + b.AFTER_FRAME] = len(self.code)
        self.routine.pipelines[start] = clause, inserts
        self.routine.registers = max(self.routine.registers, self._used)

    def _arity(self, store: Store) -> int:
        return len(self.plan.kinds[store]) if isinstance(store, str) else store.arity

    def _insert(self, step: Insert) -> int:
        registers = [self._register(variable) for variable in step.tags + step.terms]
        out = b.NONE if step.out is None else self._allocate(step.out)
        if not step.distinct:
            self.routine.hashed.add(step.store)
        table = self.resource(step.store)
        operands = b.InsertOperands(table, step.kind, out, len(step.tags), step.folding, step.distinct)
        return self.emit(b.INSERT, *operands, *registers)

    def _probe(self, step: Probe) -> None:
        keys, table = [self._register(key) for key in step.keys], self.resource(step.store)
        whole = len(step.columns) == self._arity(step.store) and step.use <= b.LACK
        if whole:
            self.routine.hashed.add(step.store)
        index = table if whole else self.resource(step.store, step.columns, step.counted)
        known = b.NONE if step.known is None else self._register(step.known)
        operands = b.ProbeOperands(table, index, step.part, step.use, self._allocate(step.out), known)
        self.emit(b.PROBE_NOT if step.use > b.LACK else b.PROBE, *operands, *keys)

    def _search(self, step: WindowSearch) -> None:
        listed = [self._register(key) for key in step.keys]
        for variable, factor, read in step.floor + step.ceiling:
            listed += b.Summand(self._register(variable), factor, read)
        table, index = self.resource(step.store), self.resource(step.store, step.ordering)
        low, high, floor = map(self._allocate, step.window)
        operands = b.SearchOperands(table, index, low, high, floor, len(step.keys), len(step.floor), len(step.ceiling))
        self.emit(b.SEARCH, *operands, *listed)

    def _expand(self, step: Expand, walk: int) -> None:
        low, high, floor = [*map(self._register, step.ends), 0, 0, 0][:3]
        table = self.resource(step.store) if step.store else 0
        index = self.resource(step.store, step.index) if step.store and step.index is not None else b.NONE
        self._open_frame(b.ExpandOperands(table, index, walk, step.part, low, high, floor, 0, 0), step.loads, [])

    def _intersect(self, step: Intersect) -> None:
        rivals = list[int]()
        for rival in step.rivals:
            (column,) = set(range(self._arity(rival.store))).difference(rival.columns)
            index = self.resource(rival.store, rival.columns, counted=True)
            rivals += b.Rival(self.resource(rival.store), index, self._register(rival.out), column)
        loads = list(enumerate((step.variable, *step.known)))
        self._open_frame(b.ExpandOperands(0, b.NONE, b.FEWEST, b.ALL_ROWS, 0, 0, 0, 0, 0), loads, rivals)

    def _open_frame(self, operands: b.ExpandOperands, loads: list[tuple[int, int]], rivals: list[int]) -> None:
        earlier, self._registers = self._registers, {}
        carried = [
            b.Move(register, self._allocate(variable))
            for variable, register in earlier.items()
            if variable in self._read_later and variable not in self.plan.symbols.constants
        ]
        loaded = [
            b.Move(column, self._allocate(variable)) for column, variable in loads if variable in self._read_later
        ]
        operands = operands._replace(carried=len(carried), loaded=len(loaded))
        moves = [word for move in carried + loaded for word in move]
        self._emit_frame(_EXPANSIONS.get(operands.walk, b.EXPAND_RANGE), 0, *operands, *moves, *rivals)

    def _text(self, text: Text, clause: ir.Clause) -> None:
        arguments = [word for variable, spelt in text.operands for word in (self._register(variable), spelt)]
        guard = self._guard(text.step)
        place = self.emit(b.TEXT, *b.TextOperands(text.opcode, self._allocate(text.out), guard), *arguments)
        if not text.step.quiet:
            self.routine.failures.append((place, text.step, clause))

    def _evaluate(self, evaluate: Evaluate, clause: ir.Clause) -> None:
        step, operator = evaluate.step, OPCODES[evaluate.step.operator]
        operand, result = (self.plan.types[variable] for variable in evaluate.kinds)
        x, y, z = [*map(self._register, step.args), 0, 0][:3]
        guard, out = self._guard(step), 0
        if evaluate.use == b.WRITE:
            out = self._allocate(step.out)
        elif evaluate.use == b.MATCH:
            out = self._register(step.out)
        typing = (reading(operand), reading(result), *word_range(result))
        place = self.emit(b.COMPUTE, *b.ComputeOperands(operator, evaluate.use, out, x, y, z, guard, *typing))
        if not step.quiet and operator > CAST:
            self.routine.failures.append((place, step, clause))
