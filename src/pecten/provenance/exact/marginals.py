"""Every root of a graph without cycles, from one circuit of the model counter.

Each node becomes a variable that clauses define. The counter splits them along a tree, where diagrams have one
linear order, and one pass down its circuit gives all the roots, where diagrams pay for the evidence once for each.
"""

from dataclasses import dataclass

import numpy as np

from pecten.counting.bdd.export import ROUNDING
from pecten.counting.budget import Budget
from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.circuit.wide import Wide
from pecten.counting.cnf.clauses import Clauses
from pecten.counting.cnf.compiler import compile_clauses
from pecten.errors import LimitError, limit_error
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import FALSE, NOT, STORED, TRUE
from pecten.provenance.base import EXACT, FIXED, Draws, Evaluation
from pecten.provenance.exact.evidence import Question
from pecten.runtime.jit import Array

STEPS_PER_CHECK = 100_000


@dataclass(slots=True)
class _Steps(Budget):
    """The counter looks at its clock after fixed amounts of work. Counting those looks gives the same in every run."""

    left: int = 0

    def check_time(self, doing: str, remedy: str) -> None:
        self.left -= STEPS_PER_CHECK
        if self.left < 0:
            raise limit_error("budget", f"the budget ran out while {doing}")


class _Definitions:
    """Clauses over literals, where variable v has 2v and 2v + 1. The first variables are a graph's nodes."""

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

    def define_and(self, out: Array, left: Array, right: Array) -> None:
        self.require(out ^ 1, left)
        self.require(out ^ 1, right)
        self.require(out, left ^ 1, right ^ 1)

    def define_or(self, out: Array, counts: Array, terms: Array) -> None:
        self.require(out.repeat(counts), terms ^ 1)
        self._sizes.append(counts + 1)
        self._literals.append(np.insert(terms, np.cumsum(counts), out ^ 1))

    def clauses(self) -> Clauses:
        starts = np.cumsum(np.concatenate([[0], *self._sizes]), dtype=np.int32)
        return Clauses(self.variables, starts, np.concatenate(self._literals, dtype=np.int32))


def _define_gates(formula: _Definitions, graph: Graph) -> None:
    terms, products = 2 * graph.left.astype(np.int64), np.flatnonzero(graph.right != TRUE)
    counts = np.diff(graph.starts)
    alone = counts[graph.heads[products]] == 1
    outs = 2 * graph.heads[products].astype(np.int64)
    outs[~alone] = formula.fresh(int((~alone).sum()))
    formula.define_and(outs, terms[products], 2 * graph.right[products])
    terms[products] = outs
    terms ^= graph.kinds[graph.heads] == NOT
    gates = np.flatnonzero(graph.kinds[2:] < 0) + 2
    formula.define_or(2 * gates, counts[gates], terms)  # For a lone product, these clauses say nothing.


def by_counter(graph: Graph, inputs: UsedInputs, question: Question | None, budget: int) -> "Marginals | None":
    """None if the counter does not take such a graph, or does not finish within the budget."""
    leaves = np.flatnonzero(graph.kinds >= 0)
    plain = not (graph.is_cyclic or (graph.kinds == STORED).any() or inputs.free[graph.kinds[leaves]].any())
    if not plain or budget < STEPS_PER_CHECK or (question and question.varies_by_sample):
        return None
    leaves = leaves[np.argsort(inputs.groups[graph.kinds[leaves]], kind="stable")]
    groups = inputs.groups[graph.kinds[leaves]]
    ranks = np.arange(len(groups)) - np.searchsorted(groups, groups)
    formula, split = _Definitions(len(graph.kinds)), question.queries if question else len(graph.roots)
    formula.require(np.concatenate([[2 * FALSE + 1, 2 * TRUE], 2 * graph.roots[split:]]))
    _define_gates(formula, graph)
    # A member of a group holds if its coin does, and that of no member before it.
    coins, none_yet = formula.fresh(len(leaves)), formula.fresh(len(leaves))
    none_before = np.where(ranks > 0, np.roll(none_yet, 1), 2 * TRUE)
    formula.define_and(2 * leaves, none_before, coins)
    formula.define_and(none_yet, none_before, coins ^ 1)
    queries, places = np.unique(graph.roots[:split], return_inverse=True)
    weighted = np.concatenate([coins, coins ^ 1, 2 * queries])
    slots, shown = np.full(2 * formula.variables, TRUE, np.int32), np.ones(formula.variables, np.bool_)
    slots[weighted] = FIRST_LEAF + np.arange(len(weighted))
    try:
        circuit = compile_clauses(formula.clauses(), shown, slots, len(weighted), _Steps(left=budget))
    except LimitError:
        return None
    return Marginals(circuit, graph.kinds[leaves], ranks, 2 * len(leaves) + places, question)


@dataclass(eq=False)
class Marginals:
    """An evaluator without gradients. The circuit's leaves are the coins, their negations, and the queries."""

    circuit: Circuit
    members: Array  # The input variable of each coin, group by group.
    ranks: Array  # Each one's place within its group.
    queries: Array  # The leaf of each query, which weighs 1.
    question: Question | None
    as_pairs: bool = False

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        own = weights[:, self.members].T
        totals, shares = self._shares(*self._coins(np.maximum(own, 0.0)))
        if self.question and not totals.mantissa.all():
            sample = int(np.argmin(totals.mantissa != 0))
            self.question.refuse(None, weights[sample], sample if len(weights) > 1 else None)
        values = np.minimum(shares.log(), 0.0).T if log else np.minimum(shares.floats(), 1.0).T
        kept = self._shares(own >= 0, np.ones(own.shape))[1].mantissa.T > 0
        return Evaluation(values[..., None].repeat(2, axis=2) if self.as_pairs else values, kept, method=EXACT)

    def _coins(self, own: Array) -> tuple[Array, Array]:
        """The chances that each member holds and that it does not, given that none before it does."""
        rest = 1 - own
        for rank in range(1, self.ranks.max(initial=0) + 1):
            at = np.flatnonzero(self.ranks == rank)
            rest[at] = np.where(rest[at - 1] - own[at] < ROUNDING, 0.0, rest[at - 1] - own[at])
        rest[own == 0] += rest[own == 0] == 0  # Such a coin is never reached, but its two sides must sum to 1.
        return own / (own + rest), rest / (own + rest)

    def _shares(self, heads: Array, tails: Array) -> tuple[Wide, Wide]:
        """The weight of all models, and the share of it in which each query holds."""
        ones = np.ones((self.circuit.leaves - 2 * len(heads), heads.shape[1]))
        totals, slopes = self.circuit.wide_gradient(np.vstack([heads, tails, ones]), np.ones((1, heads.shape[1])))
        return totals, slopes[self.queries] / totals
