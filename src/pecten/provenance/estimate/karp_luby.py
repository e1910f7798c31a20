"""Karp-Luby estimates over each tuple's proofs."""

from dataclasses import dataclass, field, replace

import numpy as np

from pecten.counting.approximate.karp_luby import karp_luby
from pecten.errors import data_error
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import NOT, OR
from pecten.graph.recording import Extension
from pecten.provenance.base import FIXED, Draws, Effort, Evaluation, Evaluator, Evidence, Provenance
from pecten.provenance.exact.evidence import Conditioned, Posterior, Question
from pecten.provenance.proofs.top_k import TopK
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

USUAL_EPSILON, USUAL_DELTA = 0.02, 0.05


@dataclass(frozen=True, kw_only=True)
class KarpLuby(Provenance):
    proofs: TopK  # Which keeps them all.
    effort: Effort = field(default_factory=Effort)

    def with_effort(self, effort: Effort) -> Provenance:
        return replace(self, effort=effort)

    @property
    def _tolerance(self) -> tuple[float, float]:
        return self.effort.epsilon or USUAL_EPSILON, self.effort.delta or USUAL_DELTA

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return self._estimator(graph, inputs, *self._tolerance)

    def prepare_for(
        self, graph: Graph, inputs: UsedInputs, samples: Array | None, evidence: Evidence | None
    ) -> Evaluator:
        """Two estimates within ε / (2 + ε) have a ratio within ε."""
        if evidence is None:
            return self.prepare(graph, inputs)
        question, (epsilon, delta) = Question.of(graph, samples, evidence), self._tolerance
        extension, (queries, conditions) = (
            Extension(question.queries.graph),
            question.queries.graph.roots.reshape(2, -1),
        )
        joint = extension.under(extension.gates(OR, queries, conditions), conditions)
        return Conditioned(question, Posterior(self._estimator(joint, inputs, epsilon / (2 + epsilon), delta / 2)))

    def _estimator(self, graph: Graph, inputs: UsedInputs, epsilon: float, delta: float) -> Evaluator:
        if (graph.kinds[graph.left[graph.kinds[graph.heads] == NOT]] < 0).any():
            message = f"`{self.name}` cannot estimate what negates or aggregates a derived, uncertain relation"
            raise data_error("provenance", message, "use `auto`, `exact` or `bounds`")
        method = "Karp-Luby estimate (ε = {:g}, δ = {:g})".format(*self._tolerance)

        nodes, places = np.unique(graph.roots, return_inverse=True)

        def evaluate(weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
            random, logs = np.random.default_rng(draws.seed), np.empty((len(weights), len(nodes)))
            found = self.proofs.proofs(graph.with_roots(nodes), weights)
            with Progress("Estimating", total=logs.size) as progress:
                for done, (sample, root) in enumerate(np.ndindex(logs.shape)):
                    formula = _formula(found[sample][root], inputs, weights[sample])
                    logs[sample, root] = karp_luby(*formula, epsilon, delta, random).log()
                    progress.update(done)
            kept = np.array([[bool(proofs) for proofs in row] for row in found], np.bool_)
            return Evaluation((logs if log else np.exp(logs))[:, places], kept[:, places], method=method)

        return evaluate


def _formula(
    proofs: list[list[tuple[bool, int]]], inputs: UsedInputs, weights: Array
) -> tuple[Array, Array, Array, Array]:
    """(term starts, literals, choice starts, probabilities). A proof is consistent, so its free literals hold."""
    terms = [[literal for literal in proof if not inputs.free[literal[1]]] for proof in proofs]
    holds, variables = np.array([literal for term in terms for literal in term], np.int64).reshape(-1, 2).T
    used, outcomes = np.unique(inputs.groups[variables] << 32 | variables, return_inverse=True)
    choice_starts = np.append(np.unique(used >> 32, return_index=True)[1], len(used))
    term_starts = np.cumsum([0, *map(len, terms)])
    return term_starts, np.where(holds, outcomes, ~outcomes), choice_starts, weights[used & 0xFFFFFFFF]
