"""The EM loop, for any generator and any measure of a rule's contribution."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.rnnlogic.groundings import ground_training
from pecten.rules.rnnlogic.predictor import LinearContribution
from pecten.rules.table import chain_array
from pecten.rules.tasks import results_of
from pecten.runtime.jit import Array

# For a graph, a label and chains: what each rule does for each training query. One flat row stands for them all.
Contribution = Callable[[KnowledgeGraph, int, Array], Array]
Weighted = Mapping[int, tuple[Array, Array]]  # By head: chains, and weights that sum to 1.


class Generator(Protocol):
    """A distribution over bodies for each head. Heads are labels, and bodies rows of labels padded with -1."""

    def sample(self, head: int, count: int) -> Array:
        """Distinct bodies, from about `count` draws."""

    def log_probabilities(self, head: int, chains: Array) -> Array:
        """Of each body, given the head."""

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
        """The most probable bodies, since a table needs no draws."""
        return self.best(head, count)

    def best(self, head: int, count: int) -> Array:
        """The most probable bodies."""
        return self.chains[np.argsort(-self._table(head), kind="stable")[:count]]

    def log_probabilities(self, head: int, chains: Array) -> Array:
        """Of each body, given the head."""
        return np.log(self._table(head)[self._find(chains)])

    def update(self, rules: Weighted, pretraining: bool = False) -> None:
        """Move each head's table towards its rules."""
        for head, (chains, weights) in rules.items():
            self._table(head)[:] *= 1 - self.rate
            np.add.at(self._table(head), self._find(chains), self.rate * weights)


@dataclass(frozen=True)
class Coverage:
    """A contribution that needs no fitting: the answers that a rule reaches, less `cost` for each other entity.

    It takes all the queries as one.
    """

    cost: float = 0.5

    def __call__(self, graph: KnowledgeGraph, label: int, chains: Array) -> Array:
        matrix = ground_training(graph, label, chains, len(graph.edges.targets), biased=False)
        return np.bincount(
            matrix.columns, np.where(np.isin(matrix.rows, matrix.answer_rows), 1, -self.cost), len(chains)
        )


class ScoredRules(NamedTuple):
    """A head's rules in falling order of H, summed over the queries; and how many queries selected each."""

    chains: Array
    scores: Array
    selections: Array

    def most_selected(self, count: int) -> Array:
        """The `count` chains that most queries selected."""
        return self.chains[np.argsort(-self.selections, kind="stable")[:count]]


@dataclass(frozen=True)
class _Select:
    """A task: the E-step for one head."""

    contribution: Contribution
    head: int
    chains: Array
    priors: Array
    keep: int

    def run(self, graph: KnowledgeGraph) -> ScoredRules:
        gains = np.atleast_2d(self.contribution(graph, self.head, self.chains))
        by_query = gains + self.priors
        best = np.argsort(-by_query, axis=1, kind="stable")[:, : self.keep]
        selections = np.bincount(best[np.take_along_axis(by_query, best, 1) > 0], minlength=len(self.chains))
        scores = gains.sum(0) + self.priors
        order = np.argsort(-scores, kind="stable")
        return ScoredRules(self.chains[order], scores[order], selections[order])


@dataclass(frozen=True)
class EM:
    """For a training query, a rule has H = contribution + `prior_weight` * log p.

    The E-step selects for each query the `keep` rules of highest H, if that is positive. The M-step maximises the
    generator's likelihood of all the selections.
    """

    graph: KnowledgeGraph
    heads: Sequence[int]
    generator: Generator
    contribution: Contribution = LinearContribution()  # noqa: RUF009 (it is frozen)
    samples: int = 1000
    keep: int = 3
    prior_weight: float = 0.001

    def score(self, rules: Mapping[int, Array], with_prior: bool = True) -> dict[int, ScoredRules]:
        """The E-step, on these chains for each head."""
        tasks = []
        for head, chains in rules.items():
            priors = self.generator.log_probabilities(head, chains) if with_prior else np.zeros(len(chains))
            tasks.append(_Select(self.contribution, head, chains, self.prior_weight * priors, self.keep))
        return dict(zip(rules, results_of(tasks, self.graph, "Weighing rules")))

    def posterior(self, scored: Mapping[int, ScoredRules]) -> Weighted:
        """Each head's selected rules, weighted by the number of queries that selected them."""
        return {
            head: (chains[selections > 0], selections[selections > 0] / selections.sum())
            for head, (chains, _, selections) in scored.items()
            if selections.any()
        }

    def step(self) -> dict[int, ScoredRules]:
        """Sample, weigh, and update the generator. Returns the sampled rules as the E-step saw them."""
        scored = self.score({head: self.generator.sample(head, self.samples) for head in self.heads})
        self.generator.update(self.posterior(scored))
        return scored
