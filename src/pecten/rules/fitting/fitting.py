"""Improving a rule set's ranking, and calibrating its scores, on train and valid alone."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pecten.rules.evaluation.holding_out import VALIDATION, Folds
from pecten.rules.evaluation.reliability import Reliability
from pecten.rules.evaluation.splits import Split, read_held_out
from pecten.rules.files.triples import Triples, read_triples
from pecten.rules.fitting.calibration import QueryOutcomes, cross_validated, observe, train_calibrator
from pecten.rules.fitting.choices import choose_aggregations, choose_clusters
from pecten.rules.fitting.lessons import FitBudget, learn_rerankers
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.models import CHANNELS, FEATURES, FEATURES_OF_RULES
from pecten.rules.options import choose, require
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ruleset import RuleSet
from pecten.rules.scoring import Fitted
from pecten.rules.tasks import Workers, workers_of
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

METHODS = ("weights", "clusters", "aggregation")
_MOST_QUERIES = 30_000
_CALIBRATION_QUERIES, _INDUCTIVE_CALIBRATION_QUERIES = 12_000, 5_000


@entry_point
def fit(
    rules: RuleSource,
    train: Triples,
    valid: Triples | None = None,
    method: str = "weights",
    seconds: float = 280,
    seed: int = 0,
    cluster: Any = None,
    without: Sequence[str] = (),
) -> RuleSet:
    """The same rules with what `method` learns: rule weights, clusters, or an aggregation for each relation.

    Under `weights` the scores become probabilities, and `without` names features of the graph to leave out, or is
    "all". Without `valid`, a tenth of `train` is held out. If `seconds` is too short, less of `valid` is used, or fewer
    alternatives are tried, and a warning says so. `cluster` is as for `mine`.
    """
    choose("method", method, METHODS)
    require("seconds", seconds, 0)
    require("seed", seed, 0, whole=True)
    used = _inputs_without([without] if isinstance(without, str) else without)
    with workers_of(cluster) as workers:
        deadline, rules = time.monotonic() + seconds, as_rules(rules)
        unfitted = replace(rules, fitted=Fitted(confidences=rules.fitted.confidences))
        train = read_triples(train)
        folds = Folds(unfitted, train, workers)
        ranker, split = _prepared(unfitted, train, valid, folds, same_rules=method == "clusters")
        if method == "weights":
            fitted = learn_rerankers(ranker, split, folds, used, FitBudget(workers, deadline, seed))
            fitted = _calibrated(workers, ranker.changed(fitted=fitted), split, seed, min(1, 0.05 + seconds / 120))[0]
        elif method == "clusters":
            fitted = choose_clusters(workers, ranker, split.sample(_MOST_QUERIES, seed)[0], deadline)
        else:
            fitted = choose_aggregations(workers, ranker, split.sample(_MOST_QUERIES, seed)[0], deadline)
    return replace(rules, fitted=fitted)


@entry_point
def calibrate(
    rules: RuleSource, train: Triples, valid: Triples | None = None, cluster: Any = None
) -> tuple[RuleSet, Reliability]:
    """Rules whose scores are probabilities (see `reliability.ASSUMPTION`), and their reliability on held-out queries.

    For that, each half of the queries is scored by a model of the other half. `valid` is as for `fit`.
    """
    with workers_of(cluster) as workers:
        rules, train = as_rules(rules), read_triples(train)
        ranker, split = _prepared(rules, train, valid, Folds(rules, train, workers))
        fitted, outcomes = _calibrated(workers, ranker, split, seed=0)
    return replace(rules, fitted=fitted), cross_validated(outcomes, 2 * len(rules.relations), seed=0)


def _inputs_without(names: Sequence[str]) -> Array:
    """For each input of the reranker: 1, or 0 if it is left out."""
    left_out = set(names)
    for name in left_out:
        choose("feature", name, (*FEATURES, "all"))
    if "all" in left_out:
        left_out |= set(FEATURES) - set(FEATURES_OF_RULES)
    return np.array([1] * (CHANNELS + 1) + [name not in left_out for name in FEATURES], np.float32)


def _prepared(
    rules: RuleSet, train: Triples, valid: Triples | None, folds: Folds, same_rules: bool = False
) -> tuple[Ranker, Split]:
    if valid is None:
        rules, train, valid = folds.without(VALIDATION, same_rules=same_rules)
    table = read_held_out(valid, "validation")
    ranker = Ranker(rules, train, [table])
    # Which model serves a query must not depend on the graph while they are being fitted.
    return ranker.changed(is_inductive=False), Split.of(ranker.graph, table, "validation")


def _calibrated(
    workers: Workers, ranker: Ranker, split: Split, seed: int, effort: float = 1
) -> tuple[Fitted, QueryOutcomes]:
    """What was fitted, with new calibrators; and the outcomes that the main one was trained on.

    `effort` is the share of the usual number of queries to ask.
    """
    labels, outcomes = (
        2 * len(ranker.rules.relations),
        observe(ranker, split, int(effort * _CALIBRATION_QUERIES), seed, workers),
    )
    fitted = replace(ranker.fitted, calibrator=train_calibrator(outcomes, labels, seed), calibration=None)
    if (inductive := ranker.without_constants()) is not None:
        others = observe(inductive, split, int(effort * _INDUCTIVE_CALIBRATION_QUERIES), seed, workers)
        fitted = replace(fitted, inductive_calibrator=train_calibrator(others, labels, seed))
    return fitted, outcomes
