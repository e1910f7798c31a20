"""Compiles a graph with the model counter, whose search skips the assignments that the logic rules out."""

import numpy as np

from pecten.counting.budget import StepBudget
from pecten.counting.circuit import FALSE, TRUE
from pecten.counting.cnf.compiler import compile_clauses
from pecten.counting.cnf.tseitin import Tseitin
from pecten.counting.graphs.problem import Draft, Problem
from pecten.errors import LimitError
from pecten.runtime.structures.ragged import ranges


def search(problem: Problem, budget: int) -> Draft | None:
    """Its one root is the weight of the evidence, with the indicators. None if that takes more than `budget` steps."""
    terms, leaves, size = problem.terms, problem.leaves, len(problem.terms.groups)
    formula, is_input = Tseitin(size), terms.groups >= 0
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
    so_far = formula.at_most_one(2 * members, leaves.leader[members] == members, 2 * FALSE)
    is_last = leaves.next_member[members] == 0
    none = leaves.none[leaves.leader[members[is_last]]]
    formula.require(so_far[is_last][none == FALSE])
    marked = formula.fresh(len(problem.queries))
    formula.define_or(marked, np.ones(len(marked), np.int64), problem.queries)
    slots = np.full(2 * formula.variables, TRUE, np.int32)
    slots[2 * members], slots[so_far[is_last][none != FALSE] ^ 1] = leaves.holds[members], none[none != FALSE]
    slots[marked] = problem.first_indicator + np.arange(len(marked))
    shown, count = np.ones(formula.variables, np.bool_), leaves.count + len(marked)
    try:
        return Draft.of(compile_clauses(formula.clauses(), shown, slots, count, StepBudget(steps=budget)))
    except LimitError:
        return None
