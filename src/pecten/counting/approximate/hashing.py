"""Approximate counting of a CNF: halve its models with random parity constraints until few are left.

The bounds are those of Chakraborty, Meel and Vardi, "Algorithmic improvements in approximate counting for
probabilistic inference" (2016).
"""

import json
import math
import subprocess
import sys
from importlib.util import find_spec
from itertools import count, pairwise

import numpy as np

from pecten.counting.approximate import cells
from pecten.counting.budget import Budget
from pecten.counting.cnf import simplify
from pecten.counting.cnf.clauses import HIDDEN, SHOWN, Clauses, image_of_order
from pecten.counting.weights import literals_of
from pecten.errors import data_error, limit_error
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

ROUND_FAILURE = 0.36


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
    if find_spec("pycryptosat") is None:
        message = "approximate counting of a CNF needs the SAT solver pycryptosat"
        raise data_error("missing-extra", message, "pip install 'pecten[sat]'")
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
    rounds, estimates = rounds_for(delta), list[tuple[int, int]]()
    job = [rows, len(order), support, limit, rounds, int(random.integers(2**63))]
    command, pipe = [sys.executable, "-P", cells.__file__], subprocess.PIPE
    with Progress("Hashing", total=rounds) as progress, subprocess.Popen(command, stdin=pipe, stdout=pipe) as child:
        assert child.stdin and child.stdout
        try:
            with child.stdin:
                child.stdin.write(json.dumps(job).encode())
            for line in child.stdout:
                if line.startswith(b"cell"):
                    size, level = map(int, line.split()[1:])
                    if level == 0:
                        return size, free
                    estimates.append((size, level + free))
                budget.check_time("hashing", "allow a larger epsilon or delta")
                progress.update(len(estimates))
        finally:
            child.kill()
    if len(estimates) < rounds:
        raise limit_error("solver-stopped", "the SAT solver's process ended early", "it may have run out of memory")
    return sorted(estimates, key=lambda estimate: estimate[0] << estimate[1])[rounds // 2]
