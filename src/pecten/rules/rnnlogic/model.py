"""Rules with fitted weights for each head, and their filtered ranks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pecten.rules.evaluation.metrics import RankingMetrics
from pecten.rules.evaluation.splits import Split
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.mining.paths import CountPaths
from pecten.rules.ranking.queries import QueryBatch
from pecten.rules.rnnlogic.groundings import ground, ground_training
from pecten.rules.rnnlogic.predictor import MOST_QUERIES, fit_weights, logits_of
from pecten.rules.ruleset import RuleSet
from pecten.rules.settings import MiningSettings
from pecten.rules.table import BODY, CONSTANT, END, HEAD, ROW_WIDTH, RuleTable, reversed_chains
from pecten.rules.tasks import results_of
from pecten.runtime.jit import Array

PENALTIES = (2.0, 8.0, 32.0, 128.0)


class _CutRanks(NamedTuple):
    better: Array
    tied: Array
    was_cut: Array


@dataclass(frozen=True)
class ChainModel:
    """For each label, its chains and their weights in the linear predictor."""

    graph: KnowledgeGraph
    chains: Mapping[int, Array]
    weights: Mapping[int, Array]
    penalty: float
    plus: Any = None  # A PlusPredictor.

    def logits(self, label: int, entities: Array) -> Iterator[tuple[Array, Array, bool]]:
        """For each query: the candidates that are not known, their logits, and whether a rule was skipped."""
        while len(entities):
            if label not in self.chains:
                yield from [(np.zeros(0, int), np.zeros(0), False)] * len(entities)
                return
            matrix = ground(self.graph, label, self.chains[label], entities, np.full(len(entities), NONE))
            logits, cuts = logits_of(matrix, self.weights[label]), matrix.row_starts[1:-1]
            logits = logits if self.plus is None else self.plus.rescored(label, matrix, logits)
            yield from zip(np.split(matrix.candidates, cuts), np.split(logits, cuts), matrix.was_cut)
            entities = entities[len(matrix.answer_rows) :]

    def evaluate(self, split: Split) -> RankingMetrics:
        """The filtered ranks of the split's triples."""
        ranks = results_of(list(map(_RankQueries, split.batches)), self, "Ranking")
        was_cut = np.concatenate([each.was_cut for each in ranks])
        return split.evaluation(ranks, queries=len(was_cut), queries_with_skipped_rules=int(was_cut.sum()))

    def weighted_rules(self) -> list[dict[str, Any]]:
        """Each rule's text, the end that it is asked for, and its weight in the linear predictor; heaviest first."""
        records = []
        for label, chains in self.chains.items():
            rows = np.zeros((len(chains), ROW_WIDTH), np.int32)
            rows[:, HEAD], rows[:, BODY], rows[:, CONSTANT : END + 1] = label & ~1, np.arange(len(chains)), NONE
            rules = RuleSet(
                RuleTable.of_chains(rows, _forward(label, chains)), self.graph.entities, self.graph.relations
            )
            asked = "head" if label & 1 else "tail"
            records += [
                {"rule": str(r), "asked": asked, "weight": w} for r, w in zip(rules, self.weights[label].tolist())
            ]
        return sorted(records, key=lambda record: -record["weight"])

    def rule_set(self) -> RuleSet:
        """The rules of positive weight, counted as `mine` counts them, for `show`, `predict`, `explain` and `fit`."""
        settings, tasks = MiningSettings(min_support=1, min_confidence=0, object_identity=False), []
        for label, chains in self.chains.items():
            useful = _forward(label, chains)[self.weights[label][: len(chains)] > 0]
            tasks.append(CountPaths(useful, np.arange(self.graph.labels) == label & ~1, settings, (label,)))
        table = RuleTable.joined([table for table, _ in results_of(tasks, self.graph, "Counting")]).without_repeats()
        return RuleSet(table, self.graph.entities, self.graph.relations, object_identity=False)


def _forward(label: int, chains: Array) -> Array:
    return reversed_chains(chains) if label & 1 else chains


@dataclass(frozen=True)
class _RankQueries:
    queries: QueryBatch

    def run(self, model: ChainModel) -> _CutRanks:
        """Entities that are no candidates tie below all that are."""
        queries, graph = self.queries, model.graph
        out = _CutRanks(
            np.zeros(len(queries.held_out)), np.zeros(len(queries.held_out)), np.zeros(len(queries.entities), bool)
        )
        known = graph.fan_out(queries.label)[queries.entities]
        for i, (candidates, logits, was_cut) in enumerate(model.logits(queries.label, queries.entities)):
            out.was_cut[i] = was_cut
            span = slice(queries.starts[i], queries.starts[i + 1])
            is_answer = queries.held_out[span, None] == candidates
            rivals, own = logits[~is_answer.any(0)], (is_answer @ logits)[:, None]
            rest = max(1, graph.size - known[i] - len(rivals) - len(own) + 1)
            out.better[span] = np.where(is_answer.any(1), (rivals > own).sum(1), len(rivals))
            out.tied[span] = np.where(is_answer.any(1), (rivals == own).sum(1) + 1, rest)
        return out


@dataclass(frozen=True)
class _Fit:
    label: int
    chains: Array

    def run(self, graph: KnowledgeGraph) -> list[Array]:
        matrix = ground_training(graph, self.label, self.chains, MOST_QUERIES)
        return [fit_weights(matrix, len(self.chains), penalty) for penalty in PENALTIES]


def fit_model(graph: KnowledgeGraph, chains: Mapping[int, Array], valid: Split) -> ChainModel:
    """Fit the weights on train, with the penalty that ranks `valid` best."""
    fits = results_of([_Fit(*each) for each in chains.items()], graph, "Fitting the predictor")
    model = ChainModel(graph, chains, {}, 0)
    models = [replace(model, weights=dict(zip(chains, each)), penalty=p) for p, each in zip(PENALTIES, zip(*fits))]
    return min(models, key=lambda each: _mean_log_rank(each.evaluate(valid)))


def _mean_log_rank(ranks: RankingMetrics) -> float:
    """Steadier than the MRR where many true triples are unknown, since those take the first places by chance."""
    return float(np.log(ranks.better + (ranks.tied + 1) / 2).mean())
