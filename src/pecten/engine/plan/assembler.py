"""Pipelines to the machine's code: each variable gets a register in each frame that still needs it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.engine.plan.steps import Evaluate, Expand, HostStep, Insert, Intersect, Probe, Step, Store, Text, reads
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.arithmetic import CAST, OPCODES, reading, word_range
from pecten.engine.vm.text_functions import INDEX_OF
from pecten.runtime.jit import Array

CHUNK = 1024
HOST_CHUNK = 8192  # Larger, since each chunk then costs a return to Python.
REGISTER_WORDS = 1 << 20
_FRAMING = (Expand, Intersect)


@dataclass(slots=True, eq=False)
class HostCall:
    step: HostStep
    clause: ir.Clause
    inputs: list[int]
    out: int


class Resource(NamedTuple):
    """A table, or one of its indexes."""

    store: Store
    columns: tuple[int, ...] | None = None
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
    reads_text: bool = False
    constants: list[tuple[int, int]] = field(default_factory=list)  # (place in the code, variable)
    calls: dict[int, HostCall] = field(default_factory=dict)
    failures: list[tuple[int, ir.Compute, ir.Clause]] = field(default_factory=list)  # With the place of their count.


Pipelines = list[tuple[ir.Clause, list[Step]]]


def assemble(plan: Plan, stratum: Stratum, once: Pipelines, repeated: Pipelines, in_any_order: bool) -> Routine:
    """With `in_any_order`, threads may share a pipeline, and then rows are numbered as they happen to arrive."""
    pipelines = [steps for _, steps in once + repeated]
    chunk = HOST_CHUNK if any(isinstance(step, HostStep) for steps in pipelines for step in steps) else CHUNK
    longest = max(len(steps) * (2 + sum(isinstance(step, _FRAMING) for step in steps)) for steps in pipelines)
    assembler = _Assembler(plan, max(16, min(chunk, REGISTER_WORDS // longest)), in_any_order)
    code, routine = assembler.code, assembler.routine
    tables = [assembler.resource(name) for name in stratum.relations]
    for clause, steps in once:
        assembler.pipeline(clause, steps)
    advance = len(code)
    if repeated:
        goal = assembler.resource(plan.goal) if plan.goal in stratum.relations else -1
        assembler.emit(b.ADVANCE, goal, *tables)
        routine.loop = len(code)
    for clause, steps in repeated:
        assembler.pipeline(clause, steps)
    assembler.emit(b.JUMP if repeated else b.HALT, advance)
    routine.code = np.array(code, np.int64)
    return routine


def _needs_one_thread(step: Step) -> bool:
    return isinstance(step, HostStep) or (isinstance(step, Text) and step.opcode > INDEX_OF)


class _Assembler:
    def __init__(self, plan: Plan, chunk: int, in_any_order: bool) -> None:
        self.plan, self.in_any_order, self.code = plan, in_any_order, list[int]()
        self.routine = Routine(np.empty(0), chunk)
        self._frame = self._used = 0
        self._registers: dict[int, int] = {}

    def emit(self, op: int, *args: int) -> int:
        place = len(self.code)
        self.code += (op, b.ARGS + len(args), self._frame, *args)
        return place

    def resource(self, store: Store, columns: tuple[int, ...] | None = None, counted: bool = False) -> int:
        return self.routine.resources.setdefault(Resource(store, columns, counted), len(self.routine.resources))

    def _allocate(self, variable: int | None = None) -> int:
        self._used += 1
        offset = (self._used - 1) * self.routine.chunk
        if variable is not None:
            self._registers[variable] = offset
        return offset

    def _register(self, variable: int) -> int:
        if variable not in self._registers:
            place = self.emit(b.FILL, self._allocate(variable), 0)
            self.routine.constants.append((place + b.ARGS + 1, variable))
        return self._registers[variable]

    def pipeline(self, clause: ir.Clause, steps: list[Step]) -> None:
        last_read = {variable: place for place, step in enumerate(steps) for variable in reads(step)}
        self._registers, self._used, self._frame = {}, b.SCRATCH_REGISTERS, len(self.code)
        start = self.emit(b.START, 1, self._allocate(), 0, 0, 0)
        shared = self.in_any_order and not any(map(_needs_one_thread, steps))
        for place, step in enumerate(steps):
            match step:
                case Expand():
                    leads = shared and step.walk == b.SCAN and self._frame == start
                    self._expand(step, b.SHARED_SCAN if leads else step.walk, place, last_read)
                case Intersect():
                    self._intersect(step, place, last_read)
                case Probe():
                    self._probe(step)
                case Text():
                    self._text(step, clause)
                case Evaluate():
                    self._evaluate(step, clause)
                case HostStep():
                    inputs = [self._register(variable) for variable in step.inputs]
                    self.routine.calls[self.emit(b.HOST)] = HostCall(step, clause, inputs, self._allocate(step.out))
                    if step.store:
                        self.resource(step.store)
                case Insert():
                    operands = [self._register(variable) for variable in step.tags + step.terms]
                    out = -1 if step.out is None else self._allocate(step.out)
                    settings = (step.kind, out, len(step.tags), step.folding, step.distinct)
                    self.emit(b.INSERT, self.resource(step.store), *settings, *operands)
                    if not step.distinct:
                        self.routine.hashed.add(step.store)
        self.emit(b.RETURN)
        self.code[start + b.START_NEXT] = len(self.code)
        self.routine.registers = max(self.routine.registers, self._used)

    def _arity(self, store: Store) -> int:
        return len(self.plan.kinds[store]) if isinstance(store, str) else store.arity

    def _probe(self, step: Probe) -> None:
        keys, table = [self._register(key) for key in step.keys], self.resource(step.store)
        whole = len(step.columns) == self._arity(step.store) and step.use <= b.LACK
        if whole:
            self.routine.hashed.add(step.store)
        index = table if whole else self.resource(step.store, step.columns, step.counted)
        known = -1 if step.known is None else self._register(step.known)
        self.emit(b.PROBE, table, index, step.part, step.use, self._allocate(step.out), known, *keys)

    def _expand(self, step: Expand, walk: int, place: int, last_read: dict[int, int]) -> None:
        low, high = [*map(self._register, step.ends), 0, 0][:2]
        table = self.resource(step.store) if step.store else 0
        index = self.resource(step.store, step.columns) if step.store and walk >= b.CHAIN else -1
        self._open_frame((walk, table, index, step.part, low, high), step.loads, place, last_read)

    def _intersect(self, step: Intersect, place: int, last_read: dict[int, int]) -> None:
        rivals = list[int]()
        for rival in step.rivals:
            (column,) = set(range(self._arity(rival.store))).difference(rival.columns)
            index = self.resource(rival.store, rival.columns, counted=True)
            rivals += (self.resource(rival.store), index, self._register(rival.out), column)
        loads = list(enumerate((step.variable, *step.known)))
        self._open_frame((b.FEWEST, 0, -1, b.ALL_ROWS, 0, 0), loads, place, last_read)
        self.code[self._frame + b.LOW : self._frame + b.HIGH + 1] = len(self.code), len(self.code) + len(rivals)
        self.code[self._frame + b.SIZE] += len(rivals)
        self.code += rivals

    def _open_frame(
        self, settings: tuple[int, ...], loads: list[tuple[int, int]], place: int, last_read: dict[int, int]
    ) -> None:
        constants, earlier, pairs = self.plan.symbols.constants, self._registers, list[int]()
        self._registers = {}
        for variable, register in earlier.items():
            if last_read.get(variable, 0) > place and variable not in constants:
                pairs += (register, self._allocate(variable))
        carried = len(pairs) // 2
        for column, variable in loads:
            if variable in last_read:
                pairs += (column, self._allocate(variable))
        counts = (carried, len(pairs) // 2 - carried)
        self._frame = self.emit(b.EXPAND, 0, self._allocate(), 0, 0, *settings, *counts, *pairs)

    def _text(self, text: Text, clause: ir.Clause) -> None:
        operands = [word for variable, spelt in text.operands for word in (self._register(variable), spelt)]
        guard = -1 if text.step.guard == ir.TRUE else self._register(text.step.guard)
        place = self.emit(b.TEXT, 0, text.opcode, self._allocate(text.out), guard, *operands)
        self.routine.reads_text = True
        if not text.step.quiet:
            self.routine.failures.append((place + b.ARGS, text.step, clause))

    def _evaluate(self, evaluate: Evaluate, clause: ir.Clause) -> None:
        step = evaluate.step
        operand, result = (self.plan.types[variable] for variable in evaluate.kinds)
        operands = [*map(self._register, step.args), 0, 0][:3]
        guard = -1 if step.guard == ir.TRUE else self._register(step.guard)
        out = (
            self._allocate(step.out)
            if evaluate.use == b.WRITE
            else self._register(step.out)
            if evaluate.use == b.MATCH
            else 0
        )
        typing = (reading(operand), reading(result), *word_range(result))
        place = self.emit(b.COMPUTE, 0, OPCODES[step.operator], evaluate.use, out, *operands, guard, *typing)
        if not step.quiet and OPCODES[step.operator] > CAST:
            self.routine.failures.append((place + b.ARGS, step, clause))
