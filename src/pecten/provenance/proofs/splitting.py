"""Threads for a graph that is evaluated for a single row of weights.

The roots are shared out in order. Where they come from the samples of a keyed run, or from separate sources,
each share needs only its own part of the graph.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import chain

import numpy as np

from pecten.graph.arrange import restricted
from pecten.graph.graph import Graph
from pecten.provenance.base import FIXED, Draws, Evaluation, Evaluator
from pecten.runtime.jit import Array
from pecten.runtime.threads import in_threads, split, thread_count


def by_roots_if_alone(graph: Graph, prepare: Callable[[Graph], Evaluator], least_derivations: int) -> Evaluator:
    if len(graph.left) < least_derivations or min(len(graph.roots), thread_count()) < 2:
        return prepare(graph)
    (firsts,) = graph.cycle_ends.nonzero()
    if 2 * (graph.cycle_ends[firsts] - firsts).max(initial=0) > len(graph.kinds):  # Each share would need that cycle.
        return prepare(graph)
    return ByRoots(graph, prepare)


class ByRoots:
    def __init__(self, graph: Graph, prepare: Callable[[Graph], Evaluator]) -> None:
        self._graph, self._prepare = graph, prepare
        self._shares = [slice(share.start, share.stop) for share in split(len(graph.roots), thread_count())]
        self._prepared: dict[int, Evaluator] = {}

    @cached_property
    def whole(self) -> Evaluator:
        return self._prepare(self._graph)

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        if len(weights) != 1:
            return self.whole(weights, gradient, log, draws)
        graph, prepare, shares, prepared = self._graph, self._prepare, self._shares, self._prepared

        def one(share: slice, _: Array) -> Evaluation:
            if share.start not in prepared:
                prepared[share.start] = prepare(restricted(graph, graph.roots[share]))
            return prepared[share.start](weights, gradient, log, draws)

        parts = in_threads(one, shares, "Evaluating tags")

        def backward(seeds: Array) -> Array:
            pulled = [part.backward(seeds[:, share].copy()) for part, share in zip(parts, shares) if part.backward]
            return np.sum(pulled, axis=0)

        values, kept = np.hstack([part.values for part in parts]), np.hstack([part.kept for part in parts])
        proofs = parts[0].proofs and [list(chain.from_iterable(part.proofs[0] for part in parts if part.proofs))]
        return Evaluation(values, kept, backward if gradient else None, parts[0].method, proofs)
