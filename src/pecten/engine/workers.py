"""Several threads on one pipeline. Each has its own copy of the code, and they take its first scan in shares."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.engine.plan.assembler import Routine
from pecten.engine.vm import bytecode as b
from pecten.engine.vm import machine
from pecten.runtime.jit import Array
from pecten.runtime.threads import in_threads, thread_count

WORTH_SHARING = 1 << 17  # In instructions times rows: about half a millisecond.
MOST_THREADS = 8  # They add rows to a table one at a time, so more would only wait.


class Worker(NamedTuple):
    code: Array
    state: Array
    registers: Array


class WorkerPool:
    """The calling thread's machine, which others join while a pipeline is worth it."""

    def __init__(self, routine: Routine, leader: Worker, addresses: Array, graph: Array) -> None:
        self.routine, self.leader = routine, leader
        self._shared = np.zeros(b.SHARED_SIZE, np.int64)
        self._common = (addresses, graph, self._shared)
        self._spare_registers: list[Array] = []
        leader.state[b.WORTH_SHARING] = WORTH_SHARING

    def run_alone(self) -> int:
        return machine.execute(*self.leader, *self._common)

    def finish_pipeline(self, serve: Callable[[int, Worker], None]) -> None:
        """Whenever one thread needs Python, all stop, and `serve` hears the reason of each."""
        self.leader.state[b.TOGETHER] = 1
        if not self._spare_registers:
            others = range(min(thread_count(), MOST_THREADS) - 1)
            self._spare_registers = [np.empty_like(self.leader.registers) for _ in others]
        helpers = list(map(self._helper, self._spare_registers))
        busy = [self.leader, *helpers]
        while busy:
            reasons = in_threads(lambda worker, _: machine.execute(*worker, *self._common), busy, brief=True)
            self._shared[b.STOPPING] = 0
            for reason, worker in zip(reasons, busy):
                serve(reason, worker)
            busy = [worker for reason, worker in zip(reasons, busy) if reason != b.FINISHED]
        self.leader.state[b.TOGETHER] = 0
        for helper in helpers:
            self.leader.code[self._counters] += helper.code[self._counters]

    @cached_property
    def _counters(self) -> Array:
        return np.array(self.routine.counters, np.int64)

    def _helper(self, registers: Array) -> Worker:
        """Only the pipeline's first frame is in use, and it has one row."""
        code, chunk = self.leader.code.copy(), self.routine.chunk
        code[self._counters] = 0
        registers[::chunk] = self.leader.registers[::chunk]
        return Worker(code, self.leader.state.copy(), registers)
