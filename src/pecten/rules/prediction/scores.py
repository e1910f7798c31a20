"""Scoring given triples, many at once."""

from typing import NamedTuple

import numpy as np

from pecten.rules.graph import among
from pecten.rules.grounding import NONE
from pecten.rules.ranking.queries import QueryBatch, batches_by_label
from pecten.rules.ranking.ranker import AnswerQueries, Ranker
from pecten.rules.tasks import Workers, results_of
from pecten.runtime.jit import Array


class TripleScores(NamedTuple):
    """A column for each thing that is known of some triples."""

    triples: Array  # Rows of (head, label, tail).
    scores: Array
    rules: Array  # The row in `Ranker.table` of the best rule, or NONE.
    is_known: Array
    was_cut: Array

    def take(self, chosen: Array) -> "TripleScores":
        """Some of the triples."""
        return TripleScores(*(column[chosen] for column in self))


def turned(triples: Array, is_turned: Array) -> Array:
    """Rows of (entity, label, entity), with those for which `is_turned` is set read from their other end."""
    return np.where(is_turned[:, None], triples[:, ::-1] ^ [0, 1, 0], triples)


def scores_of(ranker: Ranker, triples: Array, workers: Workers, what: str = "Scoring") -> TripleScores:
    """Each triple is scored by the query of `Ranker.scoring_label`; a known one with its own edge hidden."""
    graph, labels = ranker.graph, np.array([ranker.scoring_label(each) for each in range(0, ranker.graph.labels, 2)])
    asked = turned(triples, labels[triples[:, 1] >> 1] & 1 == 1)
    keys, places = np.unique(graph.key(*asked.T), return_inverse=True)
    is_known = among(graph.edge_keys, keys)
    batches = QueryBatch.batches(graph, keys[~is_known], keys[~is_known])
    queries, answers = np.divmod(keys[is_known], graph.size)
    entities, own_labels = np.divmod(queries, graph.labels)
    batches += [
        QueryBatch.hiding(int(own_labels[at[0]]), entities[at], answers[at]) for at in batches_by_label(own_labels)
    ]
    scores, rules, was_cut = np.zeros(len(keys)), np.full(len(keys), NONE), np.zeros(len(keys), bool)
    for batch, found in zip(batches, results_of(list(map(AnswerQueries, batches)), ranker, what, workers)):
        at = np.searchsorted(keys, batch.keys(graph))
        scores[at], rules[at], was_cut[at] = found.answer_scores, found.answer_rules, found.was_cut[batch.owners()]
    return TripleScores(triples, scores[places], rules[places], is_known[places], was_cut[places])
