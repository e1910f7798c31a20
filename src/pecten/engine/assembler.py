"""Pipelines to the machine's code: each variable gets a register in each frame that still needs it."""

from dataclasses import dataclass, field

import numpy as np

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.compiler.strata import Stratum
from pecten.engine import machine as m
from pecten.engine.arithmetic import CAST, OPCODES, reading, word_range
from pecten.engine.steps import Evaluate, Expand, Host, Insert, Probe, Step, Store, reads
from pecten.runtime.jit import Array

CHUNK = 1024
HOST_CHUNK = 8192  # Larger, since each chunk then costs a return to Python.
REGISTER_WORDS = 1 << 20


@dataclass(slots=True, eq=False)
class HostCall:
    step: Host
    clause: ir.Clause
    inputs: list[int]
    out: int


@dataclass(slots=True, eq=False)
class Routine:
    """The code of one stratum. It names tables by their place in `resources`, so it serves any number of runs."""

    code: Array
    chunk: int
    registers: int = 0
    loop: int = 0  # Where a round starts.
    # A store, with the columns of one of its indexes or None for the table itself.
    resources: dict[tuple[Store, tuple[int, ...] | None], int] = field(default_factory=dict)
    constants: list[tuple[int, int]] = field(default_factory=list)  # (place in the code, variable)
    calls: dict[int, HostCall] = field(default_factory=dict)
    failures: list[tuple[int, ir.Compute, ir.Clause]] = field(default_factory=list)  # With the place of their count.


Pipelines = list[tuple[ir.Clause, list[Step]]]


def assemble(plan: Plan, stratum: Stratum, once: Pipelines, repeated: Pipelines) -> Routine:
    pipelines = [steps for _, steps in once + repeated]
    chunk = HOST_CHUNK if any(isinstance(step, Host) for steps in pipelines for step in steps) else CHUNK
    longest = max(len(steps) * (2 + sum(isinstance(step, Expand) for step in steps)) for steps in pipelines)
    assembler = _Assembler(plan, max(16, min(chunk, REGISTER_WORDS // longest)))
    code, routine = assembler.code, assembler.routine
    tables = [assembler.resource(name) for name in stratum.relations]
    for clause, steps in once:
        assembler.pipeline(clause, steps)
    advance = len(code)
    if repeated:
        goal = assembler.resource(plan.goal) if plan.goal in stratum.relations else -1
        assembler.emit(m.ADVANCE, goal, *tables)
        routine.loop = len(code)
    for clause, steps in repeated:
        assembler.pipeline(clause, steps)
    assembler.emit(m.JUMP if repeated else m.HALT, advance)
    routine.code = np.array(code, np.int64)
    return routine


class _Assembler:
    def __init__(self, plan: Plan, chunk: int) -> None:
        self.plan, self.code = plan, list[int]()
        self.routine = Routine(np.empty(0), chunk)
        self._frame = self._used = 0
        self._registers: dict[int, int] = {}

    def emit(self, op: int, *args: int) -> int:
        place = len(self.code)
        self.code += (op, m.ARGS + len(args), self._frame, *args)
        return place

    def resource(self, store: Store, columns: tuple[int, ...] | None = None) -> int:
        return self.routine.resources.setdefault((store, columns), len(self.routine.resources))

    def _allocate(self, variable: int | None = None) -> int:
        self._used += 1
        offset = (self._used - 1) * self.routine.chunk
        if variable is not None:
            self._registers[variable] = offset
        return offset

    def _register(self, variable: int) -> int:
        if variable not in self._registers:
            place = self.emit(m.FILL, self._allocate(variable), 0)
            self.routine.constants.append((place + m.ARGS + 1, variable))
        return self._registers[variable]

    def pipeline(self, clause: ir.Clause, steps: list[Step]) -> None:
        last_read = {variable: place for place, step in enumerate(steps) for variable in reads(step)}
        self._registers, self._used, self._frame = {}, m.SCRATCH_REGISTERS, len(self.code)
        start = self.emit(m.START, 1, self._allocate(), 0, 0, 0)
        for place, step in enumerate(steps):
            match step:
                case Expand():
                    self._expand(step, place, last_read)
                case Probe():
                    keys = [self._register(key) for key in step.keys]
                    arity = len(self.plan.kinds[step.store]) if isinstance(step.store, str) else step.store.arity
                    whole = len(step.columns) == arity and step.use <= m.LACK
                    index = self.resource(step.store, None if whole else step.columns)
                    self.emit(
                        m.PROBE, self.resource(step.store), index, step.part, step.use, self._allocate(step.out), *keys
                    )
                case Evaluate():
                    self._evaluate(step, clause)
                case Host():
                    inputs = [self._register(variable) for variable in step.inputs]
                    self.routine.calls[self.emit(m.HOST)] = HostCall(step, clause, inputs, self._allocate(step.out))
                    if step.store:
                        self.resource(step.store)
                case Insert():
                    operands = [self._register(variable) for variable in step.tags + step.terms]
                    out = -1 if step.out is None else self._allocate(step.out)
                    self.emit(
                        m.INSERT, self.resource(step.store), step.kind, out, len(step.tags), step.folding, *operands
                    )
        self.emit(m.RETURN)
        self.code[start + m.START_NEXT] = len(self.code)
        self.routine.registers = max(self.routine.registers, self._used)

    def _expand(self, step: Expand, place: int, last_read: dict[int, int]) -> None:
        low, high = [*map(self._register, step.ends), 0, 0][:2]
        constants, earlier, pairs = self.plan.symbols.constants, self._registers, list[int]()
        self._registers = {}
        for variable, register in earlier.items():
            if last_read.get(variable, 0) > place and variable not in constants:
                pairs += (register, self._allocate(variable))
        carried = len(pairs) // 2
        for column, variable in step.loads:
            if variable in last_read:
                pairs += (column, self._allocate(variable))
        table = self.resource(step.store) if step.store else 0
        index = self.resource(step.store, step.columns) if step.store and step.walk == m.CHAIN else 0
        settings = (step.walk, table, index, step.part, low, high, carried, len(pairs) // 2 - carried)
        self._frame = self.emit(m.EXPAND, 0, self._allocate(), 0, 0, *settings, *pairs)

    def _evaluate(self, evaluate: Evaluate, clause: ir.Clause) -> None:
        step = evaluate.step
        operand, result = (self.plan.types[variable] for variable in evaluate.kinds)
        operands = [*map(self._register, step.args), 0, 0][:3]
        guard = -1 if step.guard == ir.TRUE else self._register(step.guard)
        out = (
            self._allocate(step.out)
            if evaluate.use == m.WRITE
            else self._register(step.out)
            if evaluate.use == m.MATCH
            else 0
        )
        typing = (reading(operand), reading(result), *word_range(result))
        place = self.emit(m.COMPUTE, 0, OPCODES[step.operator], evaluate.use, out, *operands, guard, *typing)
        if not step.quiet and OPCODES[step.operator] > CAST:
            self.routine.failures.append((place + m.ARGS, step, clause))
