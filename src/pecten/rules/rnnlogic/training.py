"""The whole of RNNLogic: mine paths, pre-train the generator, run EM, and fit a last predictor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pecten.rules.evaluation.metrics import RankingMetrics
from pecten.rules.evaluation.splits import Split, read_held_out
from pecten.rules.files.triples import Triples
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import MAX_LENGTH
from pecten.rules.options import require
from pecten.rules.rnnlogic.em import EM, Generator
from pecten.rules.rnnlogic.groundings import ground_training
from pecten.rules.rnnlogic.lstm import LSTMGenerator
from pecten.rules.rnnlogic.model import ChainModel, fit_model
from pecten.rules.rnnlogic.plus import PlusPredictor, PlusShortlist
from pecten.rules.rnnlogic.predictor import logits_of
from pecten.rules.settings import usual_length
from pecten.rules.table import distinct_rows, padded
from pecten.rules.tasks import results_of
from pecten.rules.walks import CHAIN, Walks
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

_SMALL_GRAPH = 1000  # Entities. Below this a rule is cheap to ground, so each head gets more of them.
_SAMPLES_IF_SMALL, _SAMPLES = 1000, 300  # Draws from the generator for each head in a round, at least.
_PLUS_QUERIES = 3000


@dataclass(frozen=True)
class RNNLogicResult:
    """The last model, and the test figures of each stage.

    They are `frequent` (the most frequent chains), `baseline` (one E-step, and no LSTM), `rnnlogic` and `rnnlogic+`.
    """

    model: ChainModel
    evaluations: dict[str, RankingMetrics]

    def as_dict(self) -> dict[str, Any]:
        """The last stage's figures, and those of each stage under its name."""
        return list(self.evaluations.values())[-1].as_dict() | {k: v.as_dict() for k, v in self.evaluations.items()}


@dataclass(frozen=True)
class _MinePaths:
    """A task: the chains that most often join the ends of one label's triples, and their shares."""

    label: int
    max_length: int
    count: int
    seed: int

    def run(self, graph: KnowledgeGraph) -> tuple[Array, Array]:
        heads, walkable = np.array([self.label], np.int32), np.ones(graph.labels, bool)
        tries, found = min(1 << 18, 2048 * len(graph.subjects(self.label))), []
        for length in range(1, self.max_length + 1):
            walks = Walks(length, True, tries, (self.seed, self.label), heads, walkable).run(graph)
            found.append(padded(walks[:, CHAIN:], self.max_length))
        chains, frequencies = distinct_rows(np.concatenate(found))
        order = np.argsort(-frequencies, kind="stable")[: self.count]
        return chains[order], frequencies[order] / max(1, frequencies[order].sum())


@dataclass(frozen=True)
class _GroundShortlist:
    label: int

    def run(self, model: ChainModel) -> PlusShortlist:
        matrix = ground_training(model.graph, self.label, model.chains[self.label], _PLUS_QUERIES)
        return PlusShortlist.of(matrix, logits_of(matrix, model.weights[self.label]))


@entry_point
def train_rnnlogic(
    train: Triples,
    valid: Triples,
    test: Triples | None = None,
    plus: bool = False,
    rules: int | None = None,
    max_length: int | None = None,
    rounds: int = 3,
    epochs: int = 3,
    seed: int = 0,
    generator: Generator | None = None,
) -> RNNLogicResult:
    """Learn `rules` chains for each relation and direction. Without `test`, the figures are those of `valid`."""
    require("rules", 1 if rules is None else rules, 1, 20_000, whole=True)
    require("max_length", 1 if max_length is None else max_length, 1, MAX_LENGTH, whole=True)
    for name, value, least in (("rounds", rounds, 0), ("epochs", epochs, 1), ("seed", seed, 0)):
        require(name, value, least, whole=True)
    tables = [read_held_out(valid, "validation"), *([] if test is None else [read_held_out(test, "test")])]
    graph = KnowledgeGraph(train, tables)
    tuning = Split.of(graph, tables[0], "validation")
    testing = tuning if test is None else Split.of(graph, tables[1], "test", tables[:1])
    is_small = graph.size < _SMALL_GRAPH
    count, length = rules or (2000 if is_small else 150), max_length or usual_length(graph)
    is_used = np.diff(graph.edges.subject_starts) > 0
    heads = np.flatnonzero(is_used).tolist()
    graph.links  # noqa: B018 (built once, before the threads want it)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        samples = max(count, _SAMPLES_IF_SMALL if is_small else _SAMPLES)
        em = EM(graph, heads, generator or LSTMGenerator(is_used, length), samples=samples)
        tasks = [_MinePaths(head, length, 2 * samples, seed) for head in heads]
        mined = dict(zip(heads, results_of(tasks, graph, "Mining paths")))
        scored = em.score({head: chains for head, (chains, _) in mined.items()}, with_prior=False)
        em.generator.update({head: each for head, each in mined.items() if len(each[0])}, pretraining=True)
        for _ in range(rounds):
            em.step()
        stages = {
            "frequent": {head: chains[:count] for head, (chains, _) in mined.items()},
            "baseline": {head: each.most_selected(count) for head, each in scored.items()},
            "rnnlogic": {head: em.generator.best(head, count) for head in heads},
        }
        evaluations = {}
        for name, chains in stages.items():
            model = fit_model(graph, chains, tuning)
            evaluations[name] = model.evaluate(testing)
        if plus:
            lessons = dict(zip(heads, results_of(list(map(_GroundShortlist, heads)), model, "Grounding rules")))
            model = replace(model, plus=PlusPredictor({head: len(model.chains[head]) for head in heads}))
            model.plus.learn(lessons, epochs, lambda: model.evaluate(tuning).mrr)
            evaluations["rnnlogic+"] = model.evaluate(testing)
    return RNNLogicResult(model, evaluations)
