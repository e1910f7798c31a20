"""Compiles a graph with the model counter, whose search skips the assignments that the logic rules out."""

from dataclasses import dataclass

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, TRUE
from pecten.counting.cnf.clauses import Clauses
from pecten.counting.cnf.compiler import compile_clauses
from pecten.counting.graphs.problem import Draft, Problem
from pecten.errors import LimitError, limit_error
from pecten.runtime.jit import Array
from pecten.runtime.ragged import ranges

STEPS_PER_CHECK = 100_000


@dataclass(slots=True)
class _Steps(Budget):
    """The counter looks at its clock after fixed amounts of work. Counting those looks gives the same in every run."""

    left: int = 0

    def check_time(self, doing: str, remedy: str) -> None:
        self.left -= STEPS_PER_CHECK
        if self.left < 0:
            raise limit_error("budget", f"the budget ran out while {doing}")


class _Tseitin:
    """Clauses that define variables. The first variables are a graph's nodes, so both have the same literals."""

    def __init__(self, variables: int) -> None:
        self.variables = variables
        self._sizes: list[Array] = []
        self._literals: list[Array] = []

    def fresh(self, count: int) -> Array:
        self.variables += count
        return 2 * np.arange(self.variables - count, self.variables)

    def require(self, *columns: Array) -> None:
        self._sizes.append(np.full(len(columns[0]), len(columns)))
        self._literals.append(np.stack(columns, axis=1).ravel())

    def define_or(self, out: Array, counts: Array, terms: Array) -> None:
        self.require(out.repeat(counts), terms ^ 1)
        self._sizes.append(counts + 1)
        self._literals.append(np.insert(terms, np.cumsum(counts), out ^ 1))

    def clauses(self) -> Clauses:
        starts = np.cumsum(np.concatenate([[0], *self._sizes]), dtype=np.int32)
        return Clauses(self.variables, starts, np.concatenate(self._literals, dtype=np.int32))


def search(problem: Problem, budget: int) -> Draft | None:
    """Its one root is the weight of the evidence, with the indicators. None if that takes more than `budget` steps."""
    terms, leaves, size = problem.terms, problem.leaves, len(problem.terms.groups)
    formula, is_input = _Tseitin(size), terms.groups >= 0
    unused = np.flatnonzero(~terms.needed & ~is_input)[TRUE + 1 :]
    formula.require(np.concatenate([[2 * FALSE + 1, 2 * TRUE], np.flatnonzero(problem.required), 2 * unused + 1]))
    gates = np.flatnonzero(terms.needed & ~is_input)
    own = ranges(terms.starts[gates], terms.starts[gates + 1])
    products, factors = formula.fresh(len(own)), terms.factors[ranges(terms.firsts[own], terms.firsts[own + 1])]
    formula.define_or(products ^ 1, np.diff(terms.firsts)[own], factors ^ 1)
    formula.define_or(2 * gates, np.diff(terms.starts)[gates], products)
    # A group that no needed node belongs to weighs 1, and is held false.
    members = np.flatnonzero(is_input)
    is_drawn = np.isin(leaves.leader[members], leaves.leader[is_input & terms.needed])
    formula.require(2 * members[~is_drawn] + 1)
    members = members[is_drawn][np.argsort(leaves.leader[members[is_drawn]], kind="stable")]
    # At most one member holds: each excludes that an earlier one does.
    so_far, is_last = formula.fresh(len(members)), leaves.next_member[members] == 0
    before = np.where(leaves.leader[members] == members, 2 * FALSE, np.roll(so_far, 1))
    formula.require(before ^ 1, 2 * members + 1)
    formula.define_or(so_far, np.full(len(members), 2), np.stack([before, 2 * members], axis=1).ravel())
    none = leaves.none[leaves.leader[members[is_last]]]
    formula.require(so_far[is_last][none == FALSE])
    marked = formula.fresh(len(problem.queries))
    formula.define_or(marked, np.ones(len(marked), np.int64), problem.queries)
    slots = np.full(2 * formula.variables, TRUE, np.int32)
    slots[2 * members], slots[so_far[is_last][none != FALSE] ^ 1] = leaves.holds[members], none[none != FALSE]
    slots[marked] = problem.first_indicator + np.arange(len(marked))
    shown, count = np.ones(formula.variables, np.bool_), leaves.count + len(marked)
    try:
        return Draft.of(compile_clauses(formula.clauses(), shown, slots, count, _Steps(left=budget)))
    except LimitError:
        return None
