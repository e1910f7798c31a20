"""Simplifications that ask the solver. Each keeps the set of models, and stops when its ticks are spent."""

import numpy as np

from pecten.counting.cnf.clauses import ALWAYS, NEVER
from pecten.counting.cnf.solver import (
    GLUE,
    IGNORED,
    NO_CLAUSE,
    ORIGINAL,
    UNSATISFIABLE,
    backtrack,
    decide,
    heat,
    original,
    propagate,
    solve,
    solver_at,
)
from pecten.counting.cnf.workspace import Struct
from pecten.runtime.jit import Array, int64, kernel, lean_kernel, routine

TICKS_PER_BACKBONE_TEST = 200_000
LONGEST_TO_STRENGTHEN = 8


@lean_kernel
def find_model(address: int, ticks: int) -> int:
    """Solve from scratch. It can be called again after UNKNOWN."""
    s = solver_at(address)
    for variable in range(s.variables):
        heat(s, variable)
    return solve(s, ticks)


@routine
def _fails(s: Struct, literal: int) -> bool:
    """Assume a literal, and tell whether propagation refutes it."""
    if s.value[literal]:
        return s.value[literal] < 0
    decide(s, literal)
    return propagate(s) != NO_CLAUSE


@kernel
def find_fixed_and_equal(address: int, merge: bool, ticks: int) -> Array:
    """Map each literal to ALWAYS or NEVER if all models agree on it, else to the first that is equal to it."""
    s = solver_at(address)
    variables, deadline = s.variables, s.ticks + ticks
    image, first_model = np.empty(2 * variables, np.int32), np.empty(2 * variables, np.int32)
    for literal in range(2 * variables):
        image[literal], first_model[literal] = literal, s.model[literal]
    for variable in range(variables):
        literal = 2 * variable + s.model[2 * variable]
        if s.value[literal] == 0 and first_model[literal] == 0 and s.ticks < deadline:
            decide(s, literal)
            answer = solve(s, int64(TICKS_PER_BACKBONE_TEST))
            backtrack(s, 0)
            if answer == UNSATISFIABLE:
                _fails(s, literal ^ 1)
                s.depth = 0  # The assumption is a fact, so its level joins level 0.
                for at in range(s.level_starts[0], s.height):
                    s.level[s.trail[at] >> 1] = 0
    implied_by, deadline = np.full(2 * variables, -1, np.int32), s.ticks + ticks
    for literal in range(0, 2 * variables, 2):
        if s.value[literal]:
            image[literal] = ALWAYS if s.value[literal] > 0 else NEVER
            image[literal + 1] = image[literal] ^ 1
        elif merge and image[literal] == literal and s.ticks < deadline:
            height = s.height
            _fails(s, literal)
            for at in range(height + 1, s.height):
                implied_by[s.trail[at]] = literal
            implies_any = s.height > height + 1
            backtrack(s, 0)
            if implies_any:
                _fails(s, literal + 1)
                for at in range(height + 1, s.height):
                    other = s.trail[at] ^ 1
                    if implied_by[other] == literal and other > literal and image[other] == other:
                        image[other], image[other ^ 1] = literal, literal + 1
                backtrack(s, 0)
    return image


@kernel
def vivify(address: int, starts: Array, literals: Array, ticks: int) -> tuple[Array, Array]:
    """Shorten clauses, and drop those that the rest imply, as far as propagation shows. Needs a fresh solver."""
    s = solver_at(address)
    new_starts, kept_literals = np.zeros(len(starts) + s.height, np.int32), np.empty(len(literals) + s.height, np.int32)
    kept, deadline = s.height, s.ticks + ticks
    for at in range(kept):  # What is already implied becomes a unit, as the clause that implied it will be dropped.
        kept_literals[at], new_starts[at + 1] = s.trail[at], at + 1
    for clause in range(len(starts) - 1):
        begin, size = new_starts[kept], starts[clause + 1] - starts[clause]
        for at in range(size):
            kept_literals[begin + at] = literals[starts[clause] + at]
        redundant = size == 1
        if size > 1 and s.ticks < deadline:
            s.arena[original(s, clause) + GLUE] = IGNORED
            for at in range(begin, begin + size):
                redundant = redundant or _fails(s, int64(kept_literals[at] ^ 1))
            backtrack(s, 0)
            if not redundant:
                s.arena[original(s, clause) + GLUE] = ORIGINAL
            tested = 0
            while not redundant and tested < size and 2 < size <= LONGEST_TO_STRENGTHEN:
                # The literals before `tested` are needed, and stay assumed false.
                depth, needless = s.depth, False
                for at in range(begin + tested + 1, begin + size):
                    needless = needless or _fails(s, int64(kept_literals[at] ^ 1))
                backtrack(s, depth)
                if needless:
                    size -= 1
                    kept_literals[begin + tested] = kept_literals[begin + size]
                else:
                    tested += 1
                    if _fails(s, int64(kept_literals[begin + tested - 1] ^ 1)):
                        size = tested
            backtrack(s, 0)
        if not redundant:
            kept += 1
            new_starts[kept] = begin + size
    return new_starts[: kept + 1], kept_literals[: new_starts[kept]]
