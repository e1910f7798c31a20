"""Sound bounds for the roots that did not compile.

Keep a root's most important facts and call the others unknown. In three-valued logic the root is then surely true
in some worlds and possibly true in others, and both sets are compiled exactly. More facts give tighter bounds.
The steps do not depend on the budget, which only ends them. All values here are logarithms.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from pecten.counting.bdd.compiler import compile_diagrams
from pecten.counting.bdd.export import to_circuit
from pecten.graph.arrange import rebuilt, restricted
from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, NOT, OR, STORED, TRUE
from pecten.graph.recording import Extension
from pecten.graph.simplification import simplified
from pecten.provenance.base import BOUNDS, FIXED, Draws, Evaluation
from pecten.provenance.estimate.rough_bounds import SMALLEST, RoughBounds, by_importance
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import ImpossibleEvidence, Queries
from pecten.provenance.proofs.top_k import ProofEvaluator, TopK
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

LOWER, UPPER = 0, 1
FIRST_KEPT = 4
GROWTH = 0.25
STEP_WORK = 8_000  # What a step costs before any diagram is built, beside WORK_PER_DERIVATION.
WORK_PER_DERIVATION = 2
MOST_WORK_RATIO = 40  # A step that costs so many times more than the one before is given up.


class Bounds:
    """An evaluator whose values are [samples, queries, 2]. `proofs` gives a lower bound where nothing is negated."""

    def __init__(self, queries: Queries, budget: int, proofs: TopK) -> None:
        self._queries, self._budget, self._proofs = queries, budget, proofs

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        count = self._queries.count
        values = np.array([self._of_row(row, each) for row, each in enumerate(weights)]).reshape(len(weights), count, 2)
        return Evaluation(values if log else np.exp(values), np.ones((len(weights), count), np.bool_), method=BOUNDS)

    def _bound(self, graph: Graph, weights: Array) -> Array:
        roots, places = np.unique(graph.roots, return_inverse=True)
        return _Refinement(restricted(graph, roots), weights, self._budget).run(self._proofs)[places]

    def _of_row(self, row: int, weights: Array) -> Array:
        graph = self._queries.graph
        if not self._queries.has_evidence:
            return self._bound(graph, weights)
        extension, (queries, conditions) = Extension(graph), graph.roots.reshape(2, -1)
        joint, given = self._bound(
            extension.under(extension.gates(OR, queries, conditions), conditions), weights
        ).reshape(2, -1, 2)
        if (given[:, UPPER] == -np.inf).any():
            raise ImpossibleEvidence(row, int(given[:, UPPER].argmin()))
        ratios = _divided(joint, given[:, ::-1])
        # Where choices are free, a query and its negation can both hold, so their probabilities do not add up.
        loose = np.flatnonzero((ratios[:, LOWER] < ratios[:, UPPER]) & ~graph.free.any())
        if len(loose):
            others = extension.under(extension.gates(OR, extension.gates(NOT, queries[loose]), conditions[loose]))
            against = self._bound(others, weights)[:, ::-1]
            ratios[loose] = _intersected(ratios[loose], _divided(joint[loose], np.logaddexp(joint[loose], against)))
        return ratios


def _divided(above: Array, below: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where(above == -np.inf, -np.inf, np.minimum(above - below, 0.0))


def _intersected(a: Array, b: Array) -> Array:
    lower, upper = np.maximum(a[..., LOWER], b[..., LOWER]), np.minimum(a[..., UPPER], b[..., UPPER])
    return np.stack([np.minimum(lower, upper), upper], axis=-1)


class _Refinement:
    def __init__(self, graph: Graph, weights: Array, budget: int) -> None:
        self.graph, self.weights, self.budget, self.work = graph, weights, budget, 0
        rough = RoughBounds(graph)(weights)
        with np.errstate(divide="ignore"):
            self.bounds = np.log(np.maximum(rough, [0, SMALLEST]))
        self.bounds[graph.roots == FALSE] = -np.inf

    def run(self, proofs: TopK) -> Array:
        """The roots take turns, and so do their two sides."""
        graph, bounds = self.graph, self.bounds
        if not np.isin(graph.kinds, (NOT, STORED)).any():
            found = ProofEvaluator(proofs, graph)(self.weights[None], log=True).values[0]
            bounds[:, LOWER] = np.maximum(bounds[:, LOWER], found)
        turns = deque(map(self._steps, np.flatnonzero(graph.roots > TRUE).tolist()))
        with Progress("Tightening bounds", total=self.budget) as progress:
            while turns and self.work < self.budget:
                if next(turns[0], False):
                    turns.rotate(-1)
                else:
                    turns.popleft()
                progress.update(self.work)
        return _intersected(bounds, bounds)

    def _steps(self, root: int) -> Iterator[bool]:
        self.work += len(self.graph.left) // 4
        graph = rebuilt(self.graph, self.graph.kinds, self.graph.derivations, self.graph.roots[root : root + 1])
        ranked, overhead = by_importance(graph, self.weights), STEP_WORK + WORK_PER_DERIVATION * len(graph.left)
        # For each side that goes on: how many facts it keeps next, and what its last step cost.
        sides = {LOWER: (FIRST_KEPT, overhead), UPPER: (4 * FIRST_KEPT, overhead)}
        while sides:
            side = min(sides, key=lambda side: (sides[side][1], sides[side][0]))
            kept, cost = sides.pop(side)
            self.work += overhead
            partial = _three_valued(graph, ranked[kept:], side)
            compiled = compile_diagrams(simplified(partial), min(MOST_WORK_RATIO * cost, self.budget - self.work))
            self.work += compiled.work
            if compiled.finished[0]:
                evaluator = CircuitEvaluator(to_circuit(compiled, len(self.weights)))
                value = evaluator(self.weights[None], log=True).values[0, 0]
                if kept >= len(ranked):
                    self.bounds[root] = value
                    return
                better: Callable[[float, float], float] = max if side == LOWER else min
                self.bounds[root, side] = better(self.bounds[root, side], value)
                # Where the cost climbs steeply, smaller steps leave less of the budget unused.
                growth = GROWTH / max(1.0, math.log(max(compiled.work, cost) / cost)) if evaluator.possible[0] else 1.0
                sides[side] = math.ceil(kept * (1 + growth)), max(cost, compiled.work)
            elif MOST_WORK_RATIO * cost > self.budget - self.work + compiled.work:
                self.work = self.budget  # A larger budget might have finished this step, so no later one may count.
            yield True


def _three_valued(graph: Graph, unknown: Array, side: int) -> Graph:
    """Where the root surely holds (LOWER) or possibly does (UPPER), whatever the `unknown` input nodes are."""
    size, rows = len(graph.kinds), graph.derivations
    surely = np.arange(size, dtype=np.int32)
    possibly = np.where((graph.kinds >= 0) | (surely <= TRUE), surely, surely + size)
    surely[unknown], possibly[unknown] = FALSE, TRUE
    lower, upper, negated = surely[rows], possibly[rows], graph.kinds[graph.heads] == NOT
    lower[negated, 1], upper[negated, 1] = upper[negated, 1], lower[negated, 1]
    roots = (surely if side == LOWER else possibly)[graph.roots]
    return rebuilt(graph, np.tile(graph.kinds, 2), np.concatenate([lower, upper]), roots)
