"""The provenances of possible worlds: exact within a budget, and honest beyond it."""

import enum
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pecten.counting.bdd.compiler import LINEAR_WORK
from pecten.errors import Diagnostic, LimitError, limit_error, warn
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.provenance.base import FIXED, Draws, Effort, Evaluation, Evaluator, Evidence, Provenance
from pecten.provenance.estimate.bounds import bounding
from pecten.provenance.exact.circuits import Compiled
from pecten.provenance.exact.evidence import Posterior, Question
from pecten.provenance.proofs.top_k import TopK
from pecten.runtime.jit import Array

RAISE_BUDGET = "raise the budget with `set_budget` or `--budget`"


class Beyond(enum.Enum):
    """What happens past the budget."""

    ERROR = enum.auto()
    BOUNDS = enum.auto()
    PROOFS = enum.auto()


@dataclass(frozen=True)
class Approximation:
    """An evaluator that stands in for the exact one, and says so."""

    evaluator: Evaluator
    method: str

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        return replace(self.evaluator(weights, gradient, log), method=self.method)


@dataclass(frozen=True, kw_only=True)
class Exact(Provenance):
    beyond: Beyond
    proofs: TopK
    usual_budget: int  # On top of work in proportion to the graph.
    budget: int | None = None
    always_pairs: bool = False
    failures: list[int] | None = field(default=None, compare=False)  # The budgets that failed, if they are kept.

    def with_effort(self, effort: Effort) -> Provenance:
        return self if effort.budget is None else replace(self, budget=effort.budget)

    def for_training(self) -> Provenance:
        return replace(self, failures=[])

    def budget_for(self, graph: Graph) -> int:
        linear = LINEAR_WORK * (len(graph.kinds) + len(graph.left))
        return self.usual_budget + linear if self.budget is None else self.budget

    def compile(self, graph: Graph, inputs: UsedInputs) -> Compiled:
        """Every root, or an error."""
        compiled = Compiled(graph, inputs, self.budget_for(graph))
        if not compiled.finished.all():
            raise self._too_large(graph, compiled)
        return compiled

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return self._prepare(graph, inputs, None)

    def prepare_given(self, graph: Graph, inputs: UsedInputs, evidence: Evidence) -> Evaluator:
        question = Question.of(graph, inputs, evidence)
        return self._prepare(question.graph, inputs, question)

    def _prepare(self, graph: Graph, inputs: UsedInputs, question: Question | None) -> Evaluator:
        evaluator: Evaluator
        if self.failures:
            evaluator = self._by_proofs(graph, inputs)
        else:
            budget = self.budget_for(graph)
            evaluator = compiled = Compiled(graph, inputs, budget)
            if not compiled.finished.all() and not self.differentiable:
                from pecten.provenance.exact.marginals import (
                    by_counter,  # It takes long to import, and is seldom needed.
                )

                if counted := by_counter(graph, inputs, question, budget):
                    return replace(counted, as_pairs=self.always_pairs)
            if self.beyond is Beyond.ERROR and not compiled.finished.all():
                raise self._too_large(graph, compiled)
            if self.always_pairs or (self.beyond is Beyond.BOUNDS and not compiled.finished.all()):
                return bounding(graph, inputs, compiled, budget // 2, self.proofs, question)
            if not compiled.finished.all():
                message = f"{_shortfall(budget, compiled)}, so `{self.name}` uses the top-{self.proofs.k} proofs"
                warn(Diagnostic("approximate", message, None, f"{RAISE_BUDGET}, or name `{self.proofs.name}`"))
                if self.failures is not None:
                    self.failures.append(budget)
                evaluator = self._by_proofs(graph, inputs)
        return evaluator if question is None else Posterior(question, evaluator)

    def _by_proofs(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return Approximation(self.proofs.prepare(graph, inputs), f"top-{self.proofs.k} proofs")

    def _too_large(self, graph: Graph, compiled: Compiled) -> LimitError:
        others = "`diffauto` or `difftopkproofs`" if self.differentiable else "`bounds`, `karpluby` or `topkproofs`"
        hint = f"{'' if compiled.out_of_memory else RAISE_BUDGET + ', or '}approximate with {others}"
        return limit_error("budget", _shortfall(self.budget_for(graph), compiled), hint)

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


def _shortfall(budget: int, compiled: Compiled) -> str:
    limit = "the memory that is left" if compiled.out_of_memory else f"its budget of {budget:,} steps"
    return f"exact inference needs more than {limit}"
