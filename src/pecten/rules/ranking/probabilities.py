"""The calibrator, which turns shares of one query into probabilities that mean the same in every query.

A share says which candidate is best, if the query lacks an answer at all. Whether it does is judged from the query as a
whole: its candidates' inputs, weighted by their shares; how the shares are spread; and how many values the relation
usually has. That gives one number for the query, and

    logit(probability) = that number + a log(share) - b log(1 - share),    a, b > 0,

so the order within a query stays as it is.
"""

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.models import Calibrator
from pecten.runtime.jit import Array


def query_inputs(graph: KnowledgeGraph, label: int, inputs: Array, shares: Array) -> Array:
    """[queries, QUERY_INPUTS], from the reranker's `inputs` and the candidates' `shares`."""
    entropy = -(shares * np.log(shares + 1e-30)).sum(1)
    of_relation = [
        np.log(graph.mean_fan_outs[label] + 0.01),
        np.log(graph.mean_fan_outs[label ^ 1] + 0.01) / 2,
        np.log(graph.second_value_rates[label]) / 2 + 1,
        np.log(graph.second_value_rates[label ^ 1]) / 2 + 1,
        np.log((len(graph.subjects(label)) + 1) / graph.size) / 2 + 1,
    ]
    pooled = (shares[:, None].astype(np.float32) @ inputs)[:, 0]
    spread = np.stack([entropy - 2, 2 * shares.max(1)], 1)
    return np.hstack([pooled / 2, spread, np.tile(of_relation, (len(shares), 1))])


def share_terms(shares: Array) -> Array:
    """log(share) and -log(1 - share), along a new last axis. The second stays finite and still rises near 1."""
    return np.stack([np.log(shares + 1e-300), -np.log1p(-0.99 * shares)], -1)


def calibrated_logits(model: Calibrator, labels: Array, inputs: Array, terms: Array) -> tuple[Array, Array]:
    """Each candidate's log-odds, and the values that the output layer read."""
    hidden = np.tanh(inputs @ model.layer[:-1] + model.layer[-1])
    read = np.hstack([inputs, hidden])
    own_biases = np.append(model.biases[:-1], 0)[np.minimum(labels, len(model.biases) - 1)]
    by_query = read @ model.output + own_biases + model.biases[-1]
    return by_query[:, None] + terms @ np.exp(model.slopes), read


def sigmoid(logits: Array) -> Array:
    """1 / (1 + exp(-logits)), without overflow."""
    return np.exp(-np.logaddexp(0, -logits))
