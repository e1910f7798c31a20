"""Sound bounds for the roots that did not compile.

Keep a root's most important facts and call the others unknown. In three-valued logic the root is then surely true
in some worlds and possibly true in others, and both sets are compiled exactly. More facts give tighter bounds.
The steps do not depend on the budget, which only ends them. All values here are logarithms.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from pecten.graph.arrange import rebuilt
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import FALSE, NOT, STORED, TRUE
from pecten.provenance.base import BOUNDS, EXACT, FIXED, Draws, Evaluation, Evaluator, Provenance
from pecten.provenance.estimate.rough_bounds import SMALLEST, by_importance, rough_bounds
from pecten.provenance.exact.circuits import Compiled
from pecten.provenance.exact.evidence import Question
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

LOWER, UPPER = 0, 1
FIRST_KEPT = 4
GROWTH = 0.25
STEP_WORK = 8_000  # What a step costs before any diagram is built, beside WORK_PER_DERIVATION.
WORK_PER_DERIVATION = 2
MOST_WORK_RATIO = 40  # A step that costs so many times more than the one before is given up.


def bounding(
    graph: Graph, inputs: UsedInputs, compiled: Compiled, budget: int, proofs: Provenance, question: Question | None
) -> Evaluator:
    """Values are [samples, roots, 2]. `proofs` is a provenance that is a lower bound where nothing is negated."""

    def bound(graph: Graph, compiled: Compiled, weights: Array) -> Array:
        bounds = compiled(weights[None], log=True).values[0][:, None].repeat(2, axis=1)
        if not compiled.finished.all():
            roots, places = np.unique(graph.roots[~compiled.finished], return_inverse=True)
            rest = rebuilt(graph, graph.kinds, graph.derivations, roots)
            bounds[~compiled.finished] = _Refinement(rest, inputs, weights, budget).run(proofs)[places]
        return bounds

    def one_sample(weights: Array) -> Array:
        bounds = bound(graph, compiled, weights)
        if question is None:
            return bounds
        joint, conditions = bounds[: question.queries], bounds[question.queries :]
        if (conditions[:, UPPER] == -np.inf).any():
            question.refuse(int(conditions[:, UPPER].argmin()), weights)
        ratios = _divided(joint, conditions[question.given][:, ::-1])
        # Where choices are free, a query and its negation can both hold, so their probabilities do not add up.
        loose = np.flatnonzero((ratios[:, LOWER] < ratios[:, UPPER]) & ~inputs.free.any())
        if len(loose):
            others = question.against(loose)
            against = bound(others, Compiled(others, inputs, budget), weights)[:, ::-1]
            ratios[loose] = _intersected(ratios[loose], _divided(joint[loose], np.logaddexp(joint[loose], against)))
        return ratios

    def evaluate(weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        if question is None and compiled.finished.all():
            values = compiled(weights, log=log).values[..., None].repeat(2, axis=2)
        else:
            values = np.array([one_sample(each) for each in weights])
            values = values if log else np.exp(values)
        kept = compiled.possible[None, : values.shape[1]].repeat(len(weights), axis=0)
        return Evaluation(values, kept, method=EXACT if compiled.finished.all() else BOUNDS)

    return evaluate


def _divided(above: Array, below: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where(above == -np.inf, -np.inf, np.minimum(above - below, 0.0))


def _intersected(a: Array, b: Array) -> Array:
    lower, upper = np.maximum(a[..., LOWER], b[..., LOWER]), np.minimum(a[..., UPPER], b[..., UPPER])
    return np.stack([np.minimum(lower, upper), upper], axis=-1)


class _Refinement:
    def __init__(self, graph: Graph, inputs: UsedInputs, weights: Array, budget: int) -> None:
        self.graph, self.inputs, self.weights, self.budget, self.work = graph, inputs, weights, budget, 0
        rough = rough_bounds(graph, inputs, weights)
        with np.errstate(divide="ignore"):
            self.bounds = np.log(np.maximum(rough, [0, SMALLEST]))

    def run(self, proofs: Provenance) -> Array:
        """The roots take turns, and so do their two sides."""
        graph, bounds = self.graph, self.bounds
        if not np.isin(graph.kinds, (NOT, STORED)).any():
            found = proofs.prepare(graph, self.inputs)(self.weights[None], log=True).values[0]
            bounds[:, LOWER] = np.maximum(bounds[:, LOWER], found)
        turns = deque(map(self._steps, range(len(graph.roots))))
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
            compiled = Compiled(partial, self.inputs, min(MOST_WORK_RATIO * cost, self.budget - self.work))
            self.work += compiled.work
            if compiled.finished[0]:
                value = compiled(self.weights[None], log=True).values[0, 0]
                if kept >= len(ranked):
                    self.bounds[root] = value
                    return
                better: Callable[[float, float], float] = max if side == LOWER else min
                self.bounds[root, side] = better(self.bounds[root, side], value)
                # Where the cost climbs steeply, smaller steps leave less of the budget unused.
                growth = GROWTH / max(1.0, math.log(max(compiled.work, cost) / cost)) if compiled.possible[0] else 1.0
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
