"""Preprocessing: a smaller formula with the same count, and where each variable went."""

from dataclasses import dataclass

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.cnf import definitions, elimination, probing
from pecten.counting.cnf.clauses import Clauses
from pecten.counting.cnf.solver import SATISFIABLE, UNKNOWN, new_solver
from pecten.counting.cnf.workspace import Workspace
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

# A tick is a few nanoseconds of a kernel's work. Counting them, not seconds, makes every run the same.
TICKS_PER_CALL = 8_000_000
REMEDY = "count approximately"
MOST_TICKS_PER_STEP = 60_000_000
ROUNDS = 4


@dataclass(slots=True)
class Simplified:
    """`image` maps each literal of the input to the one that stands for it, or to ALWAYS or NEVER.

    `removable` marks variables whose literals all weigh 1. `model` satisfies `clauses`, and is indexed by literal.
    """

    clauses: Clauses
    image: Array
    roles: Array
    removable: Array
    model: Array

    def solver(self) -> Workspace:
        solver = new_solver(self.clauses, self.model)
        assert solver is not None
        return solver

    def substitute(self, solver: Workspace, merge: bool, ticks: int) -> None:
        step = probing.find_fixed_and_equal(solver.address, merge, ticks)
        variables = self.clauses.variables
        self.clauses = self.clauses.renamed(step, variables)
        self.image = np.where(self.image < 0, self.image, step[np.maximum(self.image, 0)])
        merged = np.flatnonzero((step[::2] >= 0) & (step[::2] >> 1 != np.arange(variables)))
        np.maximum.at(self.roles, step[2 * merged] >> 1, self.roles[merged])
        self.removable[step[2 * merged[~self.removable[merged]]] >> 1] = False

    def vivify(self, ticks: int) -> None:
        solver, (variables, starts, literals) = self.solver(), self.clauses
        self.clauses = Clauses(variables, *probing.vivify(solver.address, starts, literals, ticks))

    def eliminate(self, ticks: int) -> None:
        variables, starts, literals = self.clauses
        self.clauses = Clauses(variables, *elimination.eliminate(starts, literals, self.roles, ticks))


def most_ticks(clauses: Clauses) -> int:
    """What one step may take and still answer Ctrl-C. Ticks are slower in a formula that outgrows the CPU's caches."""
    return MOST_TICKS_PER_STEP // min(16, 1 + clauses.variables // 8000)


def first_effort(clauses: Clauses) -> int:
    """The ticks that a step of simplification gets before anything is known about how hard the formula is."""
    return min(most_ticks(clauses), 3_000_000 + 100 * len(clauses.literals))


def solved(clauses: Clauses, budget: Budget) -> Workspace | None:
    """A solver that holds a model, or None if there is no model."""
    model = np.tile(np.array([0, 1], np.int8), clauses.variables)
    solver = new_solver(clauses, model)
    if solver is None:
        return None
    with Progress("Looking for a first model") as progress:
        while (answer := probing.find_model(solver.address, TICKS_PER_CALL)) == UNKNOWN:
            budget.check_time("looking for a first model", "simplify the formula")
            progress.update(detail=f"{solver['conflicts']:,} conflicts")
    return solver if answer == SATISFIABLE else None


def start(clauses: Clauses, roles: Array, removable: Array, merge: bool, budget: Budget) -> Simplified | None:
    """Find a model and the literals that all models share, or return None if there is no model."""
    solver = solved(clauses, budget)
    if solver is None:
        return None
    formula = Simplified(clauses, np.arange(2 * clauses.variables, dtype=np.int32), roles, removable, solver["model"])
    formula.substitute(solver, merge, first_effort(clauses))
    return formula


def simplify(formula: Simplified, merge: bool, ticks: int, budget: Budget) -> None:
    """Shrink the formula in place, with about `ticks` of work for each step."""
    budget.check_time("simplifying", REMEDY)
    definitions.mark_gates(formula.clauses, formula.roles, formula.removable)
    for round_ in range(ROUNDS):
        size = len(formula.clauses.literals)
        formula.eliminate(min(4 * ticks, MOST_TICKS_PER_STEP))
        budget.check_time("simplifying", REMEDY)
        formula.vivify(ticks)
        budget.check_time("simplifying", REMEDY)
        if round_ == 0:
            definitions.mark_defined(formula.clauses, formula.model, formula.roles, formula.removable, ticks)
            budget.check_time("simplifying", REMEDY)
        formula.substitute(formula.solver(), merge, ticks)
        if round_ and len(formula.clauses.literals) > 0.97 * size:
            break
