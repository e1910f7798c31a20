"""The EM loop, for any generator and any measure of a rule's contribution."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pecten.rules.graph import Graph
from pecten.rules.grounding import NONE
from pecten.rules.rnnlogic.groundings import ground_training
from pecten.rules.rnnlogic.predictor import LinearContribution
from pecten.rules.table import chain_array
from pecten.rules.tasks import results_of
from pecten.runtime.jit import Array

Contribution = Callable[[Graph, int, Array], Array]
Weighted = Mapping[int, tuple[Array, Array]]  # By head: chains, and weights that sum to 1.


class Generator(Protocol):
    """A distribution over bodies for each head. Heads are labels, and bodies rows of labels padded with -1."""

    def sample(self, head: int, count: int) -> Array:
        """Distinct bodies, from about `count` draws."""

    def log_probabilities(self, head: int, chains: Array) -> Array: ...

    def best(self, head: int, count: int) -> Array:
        """The most probable bodies."""

    def update(self, rules: Weighted, pretraining: bool = False) -> None:
        """The M-step: move towards these rules."""


class TableGenerator:
    """One probability for each chain of `labels`, uniform at first. An update moves it `rate` of the way."""

    def __init__(self, labels: Sequence[int], max_length: int, rate: float = 0.5) -> None:
        bodies = [chain for n in range(1, max_length + 1) for chain in itertools.product(labels, repeat=n)]
        self.chains, self.rate = chain_array(bodies), rate
        self._places = {body: place for place, body in enumerate(bodies)}
        self._tables: dict[int, Array] = {}

    def _table(self, head: int) -> Array:
        return self._tables.setdefault(head, np.full(len(self.chains), 1 / len(self.chains)))

    def _find(self, chains: Array) -> list[int]:
        return [self._places[tuple(label for label in chain if label != NONE)] for chain in chains.tolist()]

    def sample(self, head: int, count: int) -> Array:
        return self.best(head, count)

    def best(self, head: int, count: int) -> Array:
        return self.chains[np.argsort(-self._table(head), kind="stable")[:count]]

    def log_probabilities(self, head: int, chains: Array) -> Array:
        return np.log(self._table(head)[self._find(chains)])

    def update(self, rules: Weighted, pretraining: bool = False) -> None:
        for head, (chains, weights) in rules.items():
            self._table(head)[:] *= 1 - self.rate
            np.add.at(self._table(head), self._find(chains), self.rate * weights)


@dataclass(frozen=True)
class Coverage:
    """A contribution that needs no fitting: the answers that a rule reaches, less `cost` for each other entity."""

    cost: float = 0.5

    def __call__(self, graph: Graph, label: int, chains: Array) -> Array:
        matrix = ground_training(graph, label, chains, len(graph.edges.targets), biased=False)
        return np.bincount(
            matrix.columns, np.where(np.isin(matrix.rows, matrix.answer_rows), 1, -self.cost), len(chains)
        )


class Scored(NamedTuple):
    """A head's rules in falling order of H."""

    chains: Array
    scores: Array
    contributions: Array


@dataclass(frozen=True)
class _Measure:
    contribution: Contribution
    head: int
    chains: Array

    def run(self, graph: Graph) -> Array:
        return self.contribution(graph, self.head, self.chains)


@dataclass(frozen=True)
class EM:
    """H = contribution + `prior_weight` * log p. The E-step keeps the `keep` best rules whose H is positive."""

    graph: Graph
    heads: Sequence[int]
    generator: Generator
    contribution: Contribution = LinearContribution()  # noqa: RUF009 (it is frozen)
    samples: int = 1000
    keep: int = 500
    prior_weight: float = 0.001

    def score(self, rules: Mapping[int, Array], with_prior: bool = True) -> dict[int, Scored]:
        tasks, scored = [_Measure(self.contribution, *each) for each in rules.items()], {}
        for (head, chains), gains in zip(rules.items(), results_of(tasks, self.graph, "Weighing rules")):
            scores = gains + (self.prior_weight * self.generator.log_probabilities(head, chains) if with_prior else 0)
            order = np.argsort(-scores, kind="stable")
            scored[head] = Scored(chains[order], scores[order], gains[order])
        return scored

    def posterior(self, scored: Mapping[int, Scored]) -> Weighted:
        kept = {head: min(self.keep, np.count_nonzero(each.scores > 0)) for head, each in scored.items()}
        parts = {head: (each.chains[: kept[head]], each.contributions[: kept[head]]) for head, each in scored.items()}
        return {head: (chains, gains / gains.sum()) for head, (chains, gains) in parts.items() if len(chains)}

    def step(self) -> dict[int, Scored]:
        """Sample, weigh, and update the generator. Returns the sampled rules as the E-step saw them."""
        scored = self.score({head: self.generator.sample(head, self.samples) for head in self.heads})
        self.generator.update(self.posterior(scored))
        return scored
