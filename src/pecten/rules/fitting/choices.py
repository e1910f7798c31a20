"""The ways of fitting that choose, for each relation and direction, among a few alternatives."""

import time
from dataclasses import replace

import numpy as np

from pecten.errors import Diagnostic, warn
from pecten.rules.evaluation.metrics import reciprocal_ranks
from pecten.rules.fitting.clusters import THRESHOLDS, ClusterRules
from pecten.rules.ranking.queries import QueryBatch
from pecten.rules.ranking.ranker import AnswerQueries, Ranker
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.tasks import Workers, results_of
from pecten.runtime.jit import Array

_ALTERNATIVES = (
    Scoring(),
    Scoring(discount=0.6),
    Scoring("discounted"),
    Scoring("max+"),
    Scoring("top-h"),
    Scoring("noisy-or"),
    Scoring(pessimism=50),
    Scoring(confidence="pca"),
)


def warn_if_out_of_time(done: int, wanted: int, what: str) -> None:
    """Say how much of the work `seconds` allowed."""
    if done < wanted:
        warn(Diagnostic("out-of-time", f"there was time for {done} of {wanted} {what}", None, "raise `seconds`"))


def _best(
    workers: Workers, ranker: Ranker, trials: list[Fitted], batches: list[QueryBatch], deadline: float
) -> list[int]:
    """For each label, the trial with the best MRR. Its lead over the best overall must be worth one first place."""
    totals: list[Array] = []
    lap, tasks = 0.0, list(map(AnswerQueries, batches))
    for number, trial in enumerate(trials, 1):
        if totals and time.monotonic() + lap > deadline:
            break
        started = time.monotonic()
        answers = results_of(tasks, ranker.changed(fitted=trial), f"Trying {number} of {len(trials)}", workers)
        sums = [reciprocal_ranks(each.better, each.tied).sum() for each in answers]
        totals.append(np.bincount([batch.label for batch in batches], sums, ranker.graph.labels))
        lap = time.monotonic() - started
    warn_if_out_of_time(len(totals), len(trials), "alternatives")
    scores = np.array(totals)
    scores[scores.sum(1).argmax()] += 1
    return list(scores.argmax(0)[: 2 * len(ranker.rules.relations)].tolist())


def choose_aggregations(workers: Workers, ranker: Ranker, batches: list[QueryBatch], deadline: float) -> Fitted:
    """The aggregation and confidence that rank each label's queries best."""
    best = _best(workers, ranker, [replace(ranker.fitted, scoring=each) for each in _ALTERNATIVES], batches, deadline)
    return replace(ranker.fitted, choices={label: _ALTERNATIVES[i] for label, i in enumerate(best) if i})


def choose_clusters(workers: Workers, ranker: Ranker, batches: list[QueryBatch], deadline: float) -> Fitted:
    """The threshold of similarity, and the aggregation across clusters, that rank each label's queries best."""
    labels = range(0, 2 * len(ranker.rules.relations), 2)
    members = [ranker.places[ranker.rules_of(label)] for label in labels]
    levels = np.tile(np.arange(len(ranker.rules), dtype=np.int32), (len(THRESHOLDS) + 1, 1))  # The last joins none.
    for places, parents in zip(members, results_of(list(map(ClusterRules, labels)), ranker, "Clustering", workers)):
        levels[:-1, places] = places[parents]
    options = [(level, scoring) for scoring in (Scoring(), Scoring("noisy-or")) for level in levels[::-1]]
    trials = [
        replace(ranker.fitted, scoring=scoring, clusters=np.broadcast_to(level[:, None], (len(level), 2)))
        for level, scoring in options
    ]
    clusters, choices = np.stack([levels[-1]] * 2, 1), {}
    for label, best in enumerate(_best(workers, ranker, trials, batches, deadline)):
        level, choices[label] = options[best]
        clusters[members[label >> 1], label & 1] = level[members[label >> 1]]
    return replace(ranker.fitted, choices=choices, clusters=clusters)
