"""Approximate counting of a CNF: halve its models with random parity constraints until few are left.

The bounds are those of Chakraborty, Meel and Vardi, "Algorithmic improvements in approximate counting for
probabilistic inference" (2016).
"""

import math
from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.cnf import simplify
from pecten.counting.cnf.clauses import HIDDEN, SHOWN, Clauses, image_of_order
from pecten.counting.weights import literals_of
from pecten.errors import data_error
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

ROUND_FAILURE = 0.36
SECONDS_PER_CALL = 0.3


def rounds_for(delta: float) -> int:
    """The least odd number of rounds whose median fails with probability at most `delta`."""

    def failure(n: int) -> float:
        logs = (
            math.log(math.comb(n, k)) + k * math.log(ROUND_FAILURE) + (n - k) * math.log1p(-ROUND_FAILURE)
            for k in range(n // 2 + 1, n + 1)
        )
        return sum(map(math.exp, logs))

    return next(n for n in count(1, 2) if failure(n) <= delta)


def hashed_count(
    clauses: Clauses, shown: Array, epsilon: float, delta: float, random: np.random.Generator, budget: Budget
) -> tuple[int, int]:
    """(c, h) such that `c * 2**h` is within a factor 1 + `epsilon` of the count with probability 1 - `delta`."""
    try:
        from pycryptosat import Solver
    except ImportError as error:
        message = "approximate counting of a CNF needs the SAT solver pycryptosat"
        raise data_error("missing-extra", message, "pip install 'pecten[sat]'") from error
    everything = np.arange(2 * clauses.variables)
    roles = np.where(shown, SHOWN, HIDDEN).astype(np.int8)
    formula = simplify.start(clauses.renamed(everything, clauses.variables), roles, shown.copy(), True, budget)
    if formula is None:
        return 0, 0
    simplify.simplify(formula, True, simplify.TICKS_PER_CALL, budget)
    # Short constraints over the variables that determine the rest are far easier for the solver.
    independent = (formula.roles == SHOWN) & (formula.image == everything)[::2]
    occurring = formula.clauses.occurring()
    free = int((independent & ~occurring).sum())
    order = np.concatenate([np.flatnonzero(independent & occurring), np.flatnonzero(~independent & occurring)])
    small = formula.clauses.renamed(image_of_order(order, clauses.variables), len(order))
    literals = literals_of(small.literals).tolist()
    rows = [literals[begin:end] for begin, end in pairwise(small.starts.tolist())]
    support = int((independent & occurring).sum())
    limit = math.ceil(1 + 9.84 * (1 + epsilon / (1 + epsilon)) * (1 + 1 / epsilon) ** 2)
    rounds, estimates, level = rounds_for(delta), list[tuple[int, int]](), 0
    with Progress("Hashing", total=rounds) as progress:

        def pause() -> None:
            budget.check_time("hashing", "allow a larger epsilon or delta")
            progress.update(len(estimates))

        while len(estimates) < rounds:
            solver = Solver()
            solver.add_clauses(rows)
            cells = _Cells(solver, len(order), support, limit, random, pause)
            level = cells.first_small(level)
            if level == 0:
                return cells.size(0), free
            estimates.append((cells.size(level), level + free))
    return sorted(estimates, key=lambda estimate: estimate[0] << estimate[1])[rounds // 2]


class _Cells:
    """Nested cells: cell m is the assignments to variables 1 to `support` that pass the first m constraints."""

    def __init__(
        self,
        solver: Any,
        variables: int,
        support: int,
        limit: int,
        random: np.random.Generator,
        pause: Callable[[], None],
    ) -> None:
        self.solver, self.variables, self.support, self.limit = solver, variables, support, limit
        self.random, self.pause = random, pause
        self.switches: list[int] = []
        self.parities: list[tuple[int, bool]] = []
        self.found: list[int] = []  # As bits. The solver has been told not to find these again.

    def _has(self, level: int, model: int) -> bool:
        return all((model & mask).bit_count() & 1 == odd for mask, odd in self.parities[:level])

    def size(self, level: int) -> int:
        """The size of a cell, or `limit` if it is at least that."""
        while len(self.switches) < level:
            members, odd = np.flatnonzero(self.random.random(self.support) < 0.5).tolist(), self.random.random() < 0.5
            self.variables += 1
            self.solver.add_xor_clause([*(member + 1 for member in members), self.variables], odd)
            self.switches.append(-self.variables)
            self.parities.append((sum(1 << member for member in members), odd))
        size = sum(self._has(level, model) for model in self.found)
        while size < self.limit:
            self.pause()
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
