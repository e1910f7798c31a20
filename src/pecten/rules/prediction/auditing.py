"""The order in which known facts are suspected."""

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.prediction.scores import TripleScores
from pecten.runtime.jit import Array


def least_expected(graph: KnowledgeGraph, found: TripleScores, top: int, max_score: float) -> Array:
    """The places of up to `top` facts, the lowest score first.

    Many facts may have no support at all. Among those, the first are of a relation in which that is rare, and between
    entities about which much else is known.
    """
    heads, labels, tails = found.triples.T
    unsupported = np.bincount(labels, found.scores == 0) / np.maximum(np.bincount(labels), 1)
    known = np.minimum(graph.degrees[heads], graph.degrees[tails])
    order = np.lexsort((unsupported[labels] / known, found.scores))
    return order[: min(top, np.count_nonzero(found.scores <= max_score))]
