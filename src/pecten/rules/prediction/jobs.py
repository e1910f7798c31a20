"""Each of a `Predictor`'s jobs as one call. `options` are those of the `Predictor`."""

from typing import Any

from pecten.rules.files.triples import Triples
from pecten.rules.formats.loading import RuleSource
from pecten.rules.prediction.explanation import Explanation
from pecten.rules.prediction.predictor import Prediction, Predictor
from pecten.rules.prediction.results import ScoredTriples
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath, check_outputs


@entry_point
def predict(
    rules: RuleSource,
    train: Triples,
    head: str | None = None,
    relation: str | None = None,
    tail: str | None = None,
    top: int = 10,
    **options: Any,
) -> list[Prediction]:
    """The best new triples that have the given parts. See `Predictor.predict`."""
    return Predictor(rules, train, **options).predict(head, relation, tail, top)


@entry_point
def explain(
    rules: RuleSource,
    train: Triples,
    head: str,
    relation: str,
    tail: str,
    top: int = 10,
    groundings: int = 3,
    asked: str | None = None,
    **options: Any,
) -> Explanation:
    """The rules and facts behind one triple's score. See `Predictor.explain`."""
    return Predictor(rules, train, **options).explain(head, relation, tail, top, groundings, asked)


@entry_point
def score(
    rules: RuleSource,
    train: Triples,
    triples: Triples,
    out: FilePath | None = None,
    cluster: Any = None,
    **options: Any,
) -> ScoredTriples:
    """The score of each of `triples`, also written to `out` if that is given. See `Predictor.score`."""
    check_outputs([out], [rules, train, triples, options.get("labels")])
    return _saved(Predictor(rules, train, **options).score(triples, cluster), out)


@entry_point
def complete(
    rules: RuleSource,
    train: Triples,
    top: int | None = None,
    min_score: float | None = None,
    exhaustive: bool = False,
    out: FilePath | None = None,
    cluster: Any = None,
    **options: Any,
) -> ScoredTriples:
    """The best new facts of the whole graph, also written to `out` if that is given. See `Predictor.complete`."""
    check_outputs([out], [rules, train, options.get("labels")])
    return _saved(Predictor(rules, train, **options).complete(top, min_score, exhaustive, cluster), out)


@entry_point
def audit(
    rules: RuleSource,
    train: Triples,
    top: int | None = None,
    max_score: float | None = None,
    out: FilePath | None = None,
    cluster: Any = None,
    **options: Any,
) -> ScoredTriples:
    """The likeliest errors among the known facts, also written to `out` if that is given. See `Predictor.audit`."""
    check_outputs([out], [rules, train, options.get("labels")])
    return _saved(Predictor(rules, train, **options).audit(top, max_score, cluster), out)


def _saved(triples: ScoredTriples, out: FilePath | None) -> ScoredTriples:
    if out is not None:
        triples.save(out)
    return triples
