"""Filtered link prediction on test triples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pecten.errors import Diagnostic, data_error, warn
from pecten.rules.evaluation.baseline import ranks_by_frequency
from pecten.rules.evaluation.drawing import WeightedQueries, unanswered_queries
from pecten.rules.evaluation.holding_out import TEST, Folds
from pecten.rules.evaluation.metrics import TIES, RankingMetrics
from pecten.rules.evaluation.reliability import CANDIDATES, Reliability
from pecten.rules.evaluation.splits import Split, read_held_out
from pecten.rules.files.rankings import Ranking, read_rankings, write_rankings
from pecten.rules.files.triples import Triples, read_triples
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.graph import KnowledgeGraph, among, distinct
from pecten.rules.grounding import NONE
from pecten.rules.options import choose, require
from pecten.rules.ranking.ranker import AnswerQueries, RankedAnswers, Ranker
from pecten.rules.tasks import Workers, results_of, workers_of
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath, check_outputs

_FEWEST_DRAWN, _MOST_DRAWN = 3000, 10_000


@entry_point
def evaluate(
    rules: RuleSource,
    train: Triples,
    valid: Triples | None = None,
    test: Triples | None = None,
    ties: str = "expected",
    rankings: FilePath | None = None,
    top: int = 100,
    cluster: Any = None,
    **options: Any,
) -> RankingMetrics:
    """Rank each test triple's tail and head among all entities, without the other answers in train, valid and test.

    `valid` only filters. Without `test`, a tenth of `train` is held out, and the rules are mined again from the rest.
    `rankings` is a file to write each query's `top` candidates to, in AnyBURL's format. `cluster` is as for `mine`.
    `options` are `drop_linked`, `max_steps` and the fields of `Scoring`.
    """
    choose("tie policy", ties, TIES)
    require("top", top, 1, whole=True)
    check_outputs([rankings], [rules, train, valid, test])
    with workers_of(cluster) as workers:
        rules, others = as_rules(rules), [] if valid is None else [read_triples(valid)]
        if test is None:
            folds = Folds(rules, read_triples(train), workers)
            rules, train, test = folds.without(TEST, others)
            if not folds.can_mine_again():
                message = "these rules cannot be mined again without the held-out triples, only counted again"
                hint = "if they were learned from these triples the figures are too high: give a test set"
                warn(Diagnostic("leak", message, None, hint))
        tested = read_held_out(test, "test")
        ranker = Ranker(rules, train, [tested, *others], **options)
        split, is_calibrated = Split.of(ranker.graph, tested, "test", others), ranker.fitted.is_calibrated()
        batches = split.batches
        if rankings is not None or is_calibrated:
            wanted = max(CANDIDATES, top if rankings else 0)
            batches = [replace(batch, top=wanted + int(np.diff(batch.starts).max())) for batch in batches]
        answers = results_of(list(map(AnswerQueries, batches)), ranker, "Ranking", workers)
        reliability = _reliability(ranker, split, answers, workers) if is_calibrated else None
    if rankings is not None:
        write_rankings(rankings, _rankings(split, answers, top))
    cut, queries = sum(int(each.was_cut.sum()) for each in answers), sum(len(each.was_cut) for each in answers)
    result = split.evaluation(
        answers, ties, drop_linked=ranker.drop_linked, queries=queries, queries_with_skipped_rules=cut
    )
    baseline = split.evaluation(ranks_by_frequency(ranker.graph, split.batches), ties)
    return replace(result, reliability=reliability, baseline=baseline)


def _reliability(ranker: Ranker, split: Split, answers: list[RankedAnswers], workers: Workers) -> Reliability:
    """On the test queries and a sample of all others. Only test triples count as true, as only valid did in fitting."""
    count = int(np.clip(len(split.triples) // 2, _FEWEST_DRAWN, _MOST_DRAWN))
    drawn = unanswered_queries(ranker, split, count, 0, workers)
    tasks = [AnswerQueries(replace(each.queries, top=CANDIDATES)) for each in drawn]
    batches = [WeightedQueries(each, np.ones(len(each.entities))) for each in split.batches] + drawn
    tested, parts = np.sort(split.graph.keys(split.triples)), []
    for (batch, weights), each in zip(batches, answers + results_of(tasks, ranker, "Checking calibration", workers)):
        top, scores = each.top[:, :CANDIDATES], each.scores[:, :CANDIDATES]
        truths = among(tested, split.graph.key(batch.entities[:, None], batch.label, top))
        counts = top != NONE
        parts.append((scores[counts], truths[counts], np.broadcast_to(weights[:, None], top.shape)[counts]))
    return Reliability.of(*map(np.concatenate, zip(*parts)))


def _rankings(split: Split, answers: list[RankedAnswers], top: int) -> Iterator[Ranking]:
    names, lists = split.graph.entities.to_pylist(), {}
    for batch, each in zip(split.batches, answers):
        for entity, *row in zip(batch.entities.tolist(), each.top, each.scores, batch.is_held_out(each.top)):
            lists[entity, batch.label] = row

    def listed(entity: int, label: int, answer: int) -> list[tuple[str, float]]:
        candidates, scores, is_known = lists[entity, label]
        kept = np.flatnonzero((candidates != NONE) & (~is_known | (candidates == answer)))[:top]
        return [(names[candidate], score) for candidate, score in zip(candidates[kept].tolist(), scores[kept].tolist())]

    for head, label, tail in split.triples.tolist():
        triple = (names[head], split.graph.relations[label >> 1], names[tail])
        yield Ranking(triple, listed(tail, label ^ 1, head), listed(head, label, tail))


@entry_point
def evaluate_rankings(
    rankings: FilePath, train: Triples, valid: Triples | None, test: Triples, ties: str = "expected"
) -> RankingMetrics:
    """Score a ranking file of AnyBURL's by list position. Entities that a list leaves out tie below it."""
    tested, others = read_held_out(test, "test"), [] if valid is None else [read_triples(valid)]
    graph = KnowledgeGraph(train, [tested, *others])
    triples = Split.of(graph, tested, "test").triples
    by_triple = {each.triple: each for each in read_rankings(rankings)}
    held_out = graph.keys(np.concatenate([triples, *map(graph.numbered, others)]))
    known, names = distinct(np.append(graph.key(*graph.directed_edges()), held_out)), graph.entities.to_pylist()
    better, tied = np.ones((2, len(triples), 2))
    for i, (head, label, tail) in enumerate(triples.tolist()):
        triple = (names[head], graph.relations[label >> 1], names[tail])
        if triple not in by_triple:
            hint = "give the test file that the rankings were made for"
            raise data_error("missing-ranking", f"{rankings} has no ranking for `{' '.join(triple)}`", hint)
        sides = ((head, label, tail, by_triple[triple].tails), (tail, label ^ 1, head, by_triple[triple].heads))
        for side, (entity, asked, answer, candidates) in enumerate(sides):
            low, high = np.searchsorted(known, graph.key(np.array([entity]), asked, np.array([0, graph.size])))
            filtered = {names[other] for other in (known[low:high] % graph.size).tolist() if other != answer}
            order = [name for name in dict(candidates) if name not in filtered]
            better[i, side] = order.index(names[answer]) if names[answer] in order else len(order)
            if names[answer] not in order:
                tied[i, side] = max(1, graph.size - len(filtered) - len(order))
    return RankingMetrics(better, tied, triples[:, 1] >> 1, graph.relations, ties)
