"""The provenances of possible worlds: by structure, by compilation within a budget, and honestly beyond it."""

import enum
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pecten.counting.bdd.compiler import LINEAR_WORK
from pecten.counting.graphs.choice import Allowance
from pecten.errors import LimitError, limit_error
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.provenance.base import EXACT, FIXED, Draws, Effort, Evaluation, Evaluator, Evidence, Provenance
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.compilation import CircuitCache, compile_queries
from pecten.provenance.exact.evidence import Conditioned, Queries, Question
from pecten.provenance.exact.pieces import Piece, joined
from pecten.provenance.proofs.top_k import TopK
from pecten.provenance.semiring.semiring import NumberEvaluator, NumberProvenance
from pecten.runtime.jit import Array

RAISE_BUDGET = "raise the budget with `set_budget` or `--budget`"
BUDGET_IN_EACH_STEP = 400_000  # For a graph that may be new in every step, where an estimate can stand in.
BUDGET_FOR_DISCARDING = 200_000
# A layer that can estimate takes no circuit that costs far more than the estimate would in every step. Estimates of
# small probabilities are the weaker ones, so it takes a larger circuit where logarithms or evidence call for those.
EDGES_FOR_EACH_NODE = 32
MOST_EDGES, MOST_EDGES_IF_RARE = 1 << 18, 1 << 22


class Beyond(enum.Enum):
    """What happens past the budget."""

    ERROR = enum.auto()
    BOUNDS = enum.auto()
    ESTIMATE = enum.auto()
    KEEP = enum.auto()  # The tuple exists, and its tag is not read.


@dataclass(frozen=True, kw_only=True)
class Exact(Provenance):
    beyond: Beyond
    proofs: TopK  # What bounds start from.
    independent: NumberProvenance  # What is exact where everything is independent.
    usual_budget: int  # On top of work in proportion to the part that is compiled.
    effort: Effort = field(default_factory=Effort)
    cache: CircuitCache | None = field(default=None, compare=False)
    in_layer: bool = False
    keeps_graph: bool = False
    log: bool = False
    may_estimate: bool = True

    def with_effort(self, effort: Effort) -> Provenance:
        return replace(self, effort=effort)

    def for_layer(self, keeps_graph: bool, log: bool) -> Provenance:
        budget = self.usual_budget
        if self.beyond is Beyond.ESTIMATE and not keeps_graph:
            budget = min(budget, BUDGET_IN_EACH_STEP)
        return replace(self, usual_budget=budget, in_layer=True, keeps_graph=keeps_graph, log=log)

    def without_estimates(self) -> Provenance:
        return replace(self, keeps_graph=True, may_estimate=False)

    def for_discarding(self) -> Provenance:
        return replace(self, beyond=Beyond.KEEP, usual_budget=BUDGET_FOR_DISCARDING, effort=Effort())

    def _allowance(self, size: int, has_evidence: bool = False) -> Allowance:
        """For a part of `size` nodes and derivations."""
        budget, most_edges = self.effort.budget, np.inf
        if budget is None:
            budget = self.usual_budget + LINEAR_WORK * size
            if self.in_layer and self.beyond is Beyond.ESTIMATE:
                most_edges = EDGES_FOR_EACH_NODE * size + (
                    MOST_EDGES_IF_RARE if self.log or has_evidence else MOST_EDGES
                )
        return Allowance(budget, most_edges, self.keeps_graph, patient=self.beyond is Beyond.ERROR)

    def compile(self, graph: Graph) -> CircuitEvaluator:
        """One circuit without negative weights for the graph's one root, or an error."""
        if (evaluator := single_circuit(graph, self._allowance(graph.size))) is None:
            raise self._too_large(graph)
        return evaluator

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return self.prepare_for(graph, inputs, None, None)

    def prepare_for(
        self, graph: Graph, inputs: UsedInputs, samples: Array | None, evidence: Evidence | None
    ) -> Evaluator:
        question = None if evidence is None else Question.of(graph, samples, evidence)
        queries = Queries(graph, samples=samples) if question is None else question.queries
        known_weights = None if self.differentiable else inputs.weights
        by_semiring = None if self.differentiable else partial(NumberEvaluator, self.independent)
        pieces, unfinished, simpler = compile_queries(
            queries, lambda size: self._allowance(size, queries.has_evidence), known_weights, self.cache, by_semiring
        )
        if question is not None:  # Observations that bear on no query need not be checked at any price.
            unfinished = unfinished[unfinished < question.asked]
        if len(unfinished):
            pieces += self._stand_ins(simpler.only(unfinished), unfinished)
        evaluator = joined(pieces, queries.count, pairs=self.beyond is Beyond.BOUNDS)
        return evaluator if question is None else Conditioned(question, evaluator)

    def _stand_ins(self, queries: Queries, numbers: Array) -> list[Piece]:
        """For the `queries` that were not compiled, which have these `numbers` among all."""
        if self.beyond is Beyond.ERROR or not self.may_estimate:
            raise self._too_large(queries.graph)
        if self.beyond is Beyond.KEEP:
            return [Piece(_Kept(queries.count), numbers[None])]
        if self.beyond is Beyond.BOUNDS:
            from pecten.provenance.estimate.bounds import Bounds

            return [Piece(Bounds(queries, self._allowance(queries.graph.size).budget // 2, self.proofs), numbers[None])]
        if queries.graph.free[queries.graph.kinds[queries.graph.kinds >= 0]].any():
            message = "exact inference passed its budget, and a choice that has no probabilities cannot be estimated"
            raise limit_error("budget", message, f"{RAISE_BUDGET}, or approximate with `bounds` or `topkproofs`")
        from pecten.provenance.estimate.samples import estimated_pieces

        return estimated_pieces(queries, numbers, self.effort, self.differentiable)

    def _too_large(self, graph: Graph) -> LimitError:
        others = "`diffauto` or `difftopkproofs`" if self.differentiable else "`auto`, `bounds` or `topkproofs`"
        message = f"exact inference needs more than its budget of {self._allowance(graph.size).budget:,} steps"
        return limit_error(
            "budget", f"{message}, or more memory than is left", f"{RAISE_BUDGET}, or approximate with {others}"
        )

    def recover(self, values: Array) -> list[Any]:
        return values.tolist() if values.ndim == 1 else list(map(tuple, values.tolist()))

    def heaviness(self, values: Array) -> Array:
        if values.ndim > 1 and not np.allclose(values[:, 0], values[:, 1], rtol=1e-12, atol=0):
            message = "an aggregate reads probabilities that are known only within bounds"
            raise limit_error("budget", message, f"{RAISE_BUDGET}, or approximate with `topkproofs`")
        return values if values.ndim == 1 else values[:, 0]

    def tag_text(self, tag: Any) -> str:
        text = super().tag_text
        return f"[{text(tag[0])}, {text(tag[1])}]" if isinstance(tag, tuple) else text(tag)


@dataclass(frozen=True)
class _Kept:
    roots: int

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        shape = (len(weights), self.roots)
        return Evaluation(np.ones(shape), np.ones(shape, np.bool_), method=EXACT)


def single_circuit(graph: Graph, allowed: Allowance) -> CircuitEvaluator | None:
    """For a graph with one root: a circuit over all its variables from which worlds can be drawn, if one is found."""
    pieces, _, _ = compile_queries(Queries(graph), lambda _: allowed._replace(subtracts=False))
    if not pieces:
        return None
    [(evaluator, _, variables)] = pieces
    assert isinstance(evaluator, CircuitEvaluator)
    return evaluator if variables is None else CircuitEvaluator(evaluator.choices.over(variables[0], len(graph.groups)))
