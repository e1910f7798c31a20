"""Improving a rule set's ranking, and calibrating its scores, on train and valid alone."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from pecten.errors import Diagnostic, warn
from pecten.rules.evaluation.metrics import reciprocal_ranks
from pecten.rules.evaluation.reliability import CANDIDATES, Reliability, isotonic, outcomes
from pecten.rules.evaluation.splits import Split, read_held_out
from pecten.rules.files.triples import Triples
from pecten.rules.fitting.clusters import THRESHOLDS, ClusterRules
from pecten.rules.fitting.training import Gather, train_weights
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.options import choose, require
from pecten.rules.ranking.ranker import Queries, Ranker
from pecten.rules.ruleset import RuleSet
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.tasks import Workers, results_of, workers_of
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

METHODS = ("weights", "clusters", "aggregation")
_MOST_QUERIES = 30_000
_ALTERNATIVES = (
    Scoring(),
    Scoring("max+"),
    Scoring("top-h"),
    Scoring("noisy-or"),
    Scoring(discount=0.95),
    Scoring(pessimism=50),
    Scoring(confidence="pca"),
)


@entry_point
def fit(
    rules: RuleSource,
    train: Triples,
    valid: Triples,
    method: str = "weights",
    seconds: float = 280,
    seed: int = 0,
    cluster: Any = None,
) -> RuleSet:
    """The same rules with what `method` learns: rule weights, clusters, or an aggregation for each relation.

    If `seconds` is too short, less of `valid` is used, or fewer alternatives are tried, and a warning says so.
    `cluster` is as for `mine`.
    """
    choose("method", method, METHODS)
    require("seconds", seconds, 0)
    require("seed", seed, 0, whole=True)
    with workers_of(cluster) as workers:
        started, table, rules = time.monotonic(), read_held_out(valid, "validation"), as_rules(rules)
        base = Fitted(confidences=rules.fitted.confidences)
        ranker = Ranker(replace(rules, fitted=base), train, [table])
        batches = Split.of(ranker.graph, table, "validation").batches
        batches = [batches[i] for i in np.random.default_rng(seed).permutation(len(batches))]
        batches = batches[: np.searchsorted(np.cumsum([len(batch.entities) for batch in batches]), _MOST_QUERIES) + 1]
        if method == "weights":
            fitted = _weights(workers, ranker, batches, started, seconds, seed)
        elif method == "clusters":
            fitted = _clusters(workers, ranker, batches, started + seconds)
        else:
            best = _best(
                workers, [ranker.with_fitted(base, each) for each in _ALTERNATIVES], batches, started + seconds
            )
            fitted = Fitted({label: _ALTERNATIVES[i] for label, i in enumerate(best[: 2 * len(rules.relations)]) if i})
    return replace(rules, fitted=replace(fitted, confidences=base.confidences))


def _out_of_time(done: int, wanted: int, what: str) -> None:
    if done < wanted:
        warn(Diagnostic("out-of-time", f"there was time for {done} of {wanted} {what}", None, "raise `seconds`"))


def _weights(
    workers: Workers, ranker: Ranker, batches: list[Queries], started: float, seconds: float, seed: int
) -> Fitted:
    lessons: dict = {}
    with Progress("Applying rules", total=len(batches)) as progress:
        workers.run(list(map(Gather, batches)), ranker, lessons, progress.update, started + 0.6 * seconds)
    _out_of_time(len(lessons), len(batches), "batches of validation queries")
    labels = 2 * len(ranker.rules.relations)
    usable = [lesson for _, lesson in sorted(lessons.items()) if lesson.label < labels]
    return train_weights(usable, labels, len(ranker.rules), started + 0.95 * seconds, seed)


def _best(workers: Workers, rankers: list[Ranker], batches: list[Queries], deadline: float) -> list[int]:
    """For each label, the ranker with the best MRR. Its lead over the best overall must be worth one first place."""
    totals: list[Array] = []
    lap = 0.0
    for number, ranker in enumerate(rankers, 1):
        if totals and time.monotonic() + lap > deadline:
            break
        started, answers = time.monotonic(), results_of(batches, ranker, f"Trying {number} of {len(rankers)}", workers)
        sums = [reciprocal_ranks(each.better, each.tied).sum() for each in answers]
        totals.append(np.bincount([batch.label for batch in batches], sums, ranker.graph.labels))
        lap = time.monotonic() - started
    _out_of_time(len(totals), len(rankers), "alternatives")
    scores = np.array(totals)
    scores[scores.sum(1).argmax()] += 1
    return list(scores.argmax(0).tolist())


def _clusters(workers: Workers, ranker: Ranker, batches: list[Queries], deadline: float) -> Fitted:
    labels = range(0, 2 * len(ranker.rules.relations), 2)
    members = [ranker.places[ranker.rules_of(label)] for label in labels]
    levels = np.tile(np.arange(len(ranker.rules), dtype=np.int32), (len(THRESHOLDS) + 1, 1))  # The last joins none.
    for places, parents in zip(members, results_of(list(map(ClusterRules, labels)), ranker, "Clustering", workers)):
        levels[:-1, places] = places[parents]
    options = [(level, scoring) for scoring in (Scoring(), Scoring("noisy-or")) for level in levels[::-1]]
    trials = [replace(ranker.fitted, clusters=np.broadcast_to(level[:, None], (len(level), 2))) for level, _ in options]
    best = _best(
        workers, [ranker.with_fitted(trial, option[1]) for trial, option in zip(trials, options)], batches, deadline
    )
    clusters = np.stack([levels[-1]] * 2, 1)
    for label in range(2 * len(members)):
        clusters[members[label >> 1], label & 1] = options[best[label]][0][members[label >> 1]]
    return Fitted({label: options[best[label]][1] for label in range(2 * len(members))}, clusters=clusters)


@entry_point
def calibrate(rules: RuleSource, train: Triples, valid: Triples, cluster: Any = None) -> tuple[RuleSet, Reliability]:
    """Rules whose scores are probabilities (see `calibration.ASSUMPTION`), and their reliability on held-out queries.

    For that, each half of the validation queries is scored by the curve of the other half.
    """
    with workers_of(cluster) as workers:
        table, rules = read_held_out(valid, "validation"), as_rules(rules)
        ranker = Ranker(replace(rules, fitted=replace(rules.fitted, calibration=None)), train, [table])
        batches = [replace(batch, top=CANDIDATES) for batch in Split.of(ranker.graph, table, "validation").batches]
        scores, truths, entities = outcomes(batches, results_of(batches, ranker, "Calibrating", workers))
    halves, held_out = np.unique(entities, return_inverse=True)[1] % 2 == 0, np.zeros(len(scores))
    for half in (halves, ~halves):
        held_out[half] = np.interp(scores[half], *isotonic(scores[~half], truths[~half]))
    fitted = replace(rules.fitted, calibration=isotonic(scores, truths))
    return replace(rules, fitted=fitted), Reliability.of(held_out, truths)
