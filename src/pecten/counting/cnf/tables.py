"""The other way to compile: treat each clause as a table, and eliminate the variables one by one.

It visits every assignment to a bag, where the search skips those that cannot occur. But it spends nanoseconds on
each and the search microseconds, so it wins on narrow formulas with many models.
"""

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, TRUE, Circuit
from pecten.counting.cnf.clauses import HIDDEN, SHOWN, image_of_order
from pecten.counting.cnf.decomposition import Decomposition
from pecten.counting.cnf.simplify import REMEDY, Simplified
from pecten.counting.elimination import buckets
from pecten.runtime.jit import Array

LONGEST_CLAUSE = 24
MOST_BITS = 28
SHOWN_PER_EXTRA_ENTRY = 400  # An exact count's integers lengthen with the variables below them.


class ClauseTables:
    """`price` is the work in entries, or infinite where this way is closed."""

    def __init__(self, formula: Simplified, tree: Decomposition, exact_integers: bool, budget: Budget) -> None:
        self.price, roles = np.inf, formula.roles[tree.order]
        longest = np.diff(formula.clauses.starts).max(initial=0)
        if tree.elimination.cost > MOST_BITS or longest > LONGEST_CLAUSE or (roles == HIDDEN).any():
            return
        self._ranks, variables = np.argsort(tree.order), len(tree.order)
        image = image_of_order(tree.order[self._ranks], formula.clauses.variables)
        _, starts, literals = self._clauses = formula.clauses.renamed(image, variables)
        # After the clauses come a table for each variable's weights, and one for the factors outside the search.
        scope_starts = np.concatenate([starts, len(literals) + np.arange(1, variables + 1)], dtype=np.int32)
        scopes = np.concatenate([literals >> 1, np.arange(variables)], dtype=np.int32)
        self._plan = buckets.BucketPlan(
            np.full(variables, 2), np.append(scope_starts, scope_starts[-1]), scopes, tree.elimination
        )
        price = self._plan.entries * (1 + exact_integers * int((roles == SHOWN).sum()) / SHOWN_PER_EXTRA_ENTRY)
        if price <= 2**MOST_BITS and budget.allows(3 * buckets.BYTES_PER_ENTRY * price):
            self.price = price

    def circuit(self, outside: Circuit, slots: Array, budget: Budget) -> Circuit:
        """`outside` has a root for the other factors, and holds `slots`: those of the search's literals."""
        _, starts, literals = self._clauses
        sizes = np.diff(starts).astype(np.int64)
        begins = np.concatenate([[0], np.cumsum(1 << sizes)])
        # A variable's value is the last bit of its true literal, so a clause fails at its literals' negations.
        places = np.repeat(starts[1:], sizes) - 1 - np.arange(len(literals))
        failing = np.bincount(np.repeat(np.arange(len(sizes)), sizes), (~literals & 1) << places, len(sizes))
        entries = np.full(begins[-1], TRUE, np.int32)
        entries[begins[:-1] + failing.astype(np.int64)] = FALSE
        entries = np.concatenate([entries, slots.reshape(-1, 2)[self._ranks].ravel(), outside.roots])
        own = self._plan.circuit(entries, outside.leaves + outside.nodes, budget, REMEDY)
        starts = np.concatenate([outside.starts, own.starts[1:] + outside.edges])
        left, right = np.concatenate([outside.left, own.left]), np.concatenate([outside.right, own.right])
        return Circuit(outside.leaves, starts, left, right, own.roots)
