"""The part of hashing that calls the SAT solver, as a script with no imports from pecten.

It runs in a child process because the solver takes over the signal for Ctrl-C. It reads a job as JSON, prints
`cell SIZE LEVEL` for each round, and prints an empty line before each short call of the solver. That lets the parent
check its budget, and ends this process if the parent has gone.
"""

import json
import sys
from contextlib import suppress
from random import Random
from typing import Any

SECONDS_PER_CALL = 0.3


class _NestedCells:
    """Nested cells: cell m is the assignments to variables 1 to `support` that pass the first m constraints."""

    def __init__(self, solver: Any, variables: int, support: int, limit: int, random: Random) -> None:
        self.solver, self.variables, self.support, self.limit, self.random = solver, variables, support, limit, random
        self.switches: list[int] = []
        self.parities: list[tuple[int, bool]] = []
        self.found: list[int] = []  # As bits. The solver has been told not to find these again.

    def _has(self, level: int, model: int) -> bool:
        return all((model & mask).bit_count() & 1 == odd for mask, odd in self.parities[:level])

    def size(self, level: int) -> int:
        """The size of a cell, or `limit` if it is at least that."""
        while len(self.switches) < level:
            members, odd = [v for v in range(self.support) if self.random.random() < 0.5], self.random.random() < 0.5
            self.variables += 1
            self.solver.add_xor_clause([*(member + 1 for member in members), self.variables], odd)
            self.switches.append(-self.variables)
            self.parities.append((sum(1 << member for member in members), odd))
        size = sum(self._has(level, model) for model in self.found)
        while size < self.limit:
            print(flush=True)
            satisfiable, values = self.solver.solve(self.switches[:level], time_limit=SECONDS_PER_CALL)
            if satisfiable is False:
                break
            if satisfiable:
                variables = range(1, self.support + 1)
                self.solver.add_clause([-v if values[v] else v for v in variables])
                self.found.append(sum(1 << (v - 1) for v in variables if values[v]))
                size += 1
        return min(size, self.limit)

    def first_small(self, guess: int) -> int:
        """The first level whose cell is below the limit, by galloping from a guess."""
        large, small, level, stride = -1, None, guess, 1
        while small != large + 1:
            if self.size(level) < self.limit:
                small = level
            else:
                large = level
            if small is None:
                level = min(large + stride, max(self.support, large + 1))
            else:
                level = max(small - stride, (large + small) // 2)
            stride *= 2
        return large + 1


def main() -> None:
    from pycryptosat import Solver

    clauses, variables, support, limit, rounds, seed = json.load(sys.stdin)
    random, level = Random(seed), 0
    for _ in range(rounds):
        solver = Solver()
        solver.add_clauses(clauses)
        cells = _NestedCells(solver, variables, support, limit, random)
        level = cells.first_small(level)
        size = cells.size(level)
        print("cell", size, level, flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        main()
