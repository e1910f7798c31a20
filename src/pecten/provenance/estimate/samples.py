"""An estimator for each sample of a batch, in which the parts that are cheap stay exact."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from pecten.counting.graphs.structure import Structure
from pecten.graph.cones import cones
from pecten.graph.modules import find_modules, with_variables_for
from pecten.graph.nodes import STORED
from pecten.graph.simplification import with_true_stored
from pecten.provenance.arrays import pulled
from pecten.provenance.base import FIXED, UNDERFLOW, Draws, Effort, Evaluation, Evaluator
from pecten.provenance.estimate.estimator import Estimator
from pecten.provenance.estimate.intervals import Accuracy
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import Queries
from pecten.provenance.exact.pieces import Piece
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import run_starts


def estimated_pieces(queries: Queries, numbers: Array, effort: Effort, differentiable: bool) -> list[Piece]:
    """`numbers` has the place of each query among all the roots."""
    accuracy, width = Accuracy.of(effort, differentiable), 2 if queries.has_evidence else 1
    # A STORED node asks whether its child can hold. Where exact inference could not tell, it is taken to.
    graph = with_true_stored(queries.graph, np.flatnonzero(queries.graph.kinds == STORED))
    samples = np.zeros(queries.count, np.int64) if queries.samples is None else queries.samples
    order = np.argsort(samples, kind="stable")
    copies = cones(graph, graph.roots.reshape(width, -1).T[order].ravel(), samples[order].repeat(width))
    pieces = []
    for number, (first, end) in enumerate(pairwise([*run_starts(samples[order]).tolist(), len(order)])):
        own, variables = copies.alone(number, slice(width * first, width * end))
        own = own.with_roots(own.roots.reshape(-1, width).T.ravel())
        evaluator = _estimator(Queries(own, queries.has_evidence), accuracy, number)
        pieces.append(Piece(evaluator, numbers[order[first:end]][None], variables[None]))
    return pieces


def _estimator(queries: Queries, accuracy: Accuracy, stream: int) -> Evaluator:
    graph = queries.graph
    structure, whole = Structure(graph), Estimator(queries, accuracy, stream)
    modules = find_modules(
        graph, structure.terms.needed & (graph.kinds < 0) & structure.solves(np.arange(len(graph.kinds)))
    )
    if not len(modules):
        return whole
    above = Estimator(queries._replace(graph=with_variables_for(graph, modules)), accuracy, stream)
    return _OverModules(CircuitEvaluator(structure.circuit(2 * modules)), above, whole)


class _OverModules:
    """Samples each module as one input, whose probability is exact."""

    def __init__(self, modules: Evaluator, above: Evaluator, whole: Evaluator) -> None:
        self._modules, self._above, self._whole = modules, above, whole

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        below = self._modules(weights, gradient)
        if (below.values < UNDERFLOW).any() and weights.min() > 0:  # A module's weight must fit a float.
            return self._whole(weights, gradient, log, draws)
        found = self._above(np.hstack([weights, below.values]), gradient, log, draws)

        def backward(seeds: Array) -> Array:
            direct, by_modules = np.hsplit(pulled(found, seeds), [weights.shape[1]])
            return direct + pulled(below, np.ascontiguousarray(by_modules))

        return replace(found, backward=backward if gradient else None)
