"""Provenances whose tag is one number."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from pecten.errors import limit_error
from pecten.graph.cycles import uses_within_cycles, without_cycles
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import FALSE
from pecten.provenance.arrays import pulled
from pecten.provenance.base import FIXED, UNDERFLOW, Draws, Evaluation, Evaluator, Factoring, Provenance, Tracking
from pecten.provenance.semiring import tracing
from pecten.provenance.semiring.kernels import Operations, backward_kernel, forward_kernel
from pecten.runtime.jit import Array
from pecten.runtime.lanes import operation
from pecten.runtime.threads import in_threads, split, thread_count

LANES = 16  # Samples that go through the graph side by side.
WORTH_THREADS = 4_000_000  # Derivations times samples: about a millisecond.
WORTH_WATCHING = 50_000_000


@dataclass(frozen=True)
class Semiring:
    """Give plain Python functions of floats, and get compiled kernels and gradients.

    If `add` always returns one of its arguments, cycles are iterated to a fixpoint. Otherwise they are cut
    as `without_cycles` says. Without `negate`, `not` keeps exactly the tuples whose tag is `zero`.
    """

    zero: float
    one: float
    add: Callable[[Any, Any], Any]
    mult: Callable[[Any, Any], Any]
    negate: Callable[[Any], Any] | None = None
    ceiling: float = np.inf  # A tuple's tag is clamped to this; its gradient is that of the unclamped sum.
    distributive: bool = True  # Whether a * (b + c) = a * b + a * c.
    probabilistic: bool = True  # Whether tags lie in [0, 1]. They cannot unless `zero` is 0 and `one` is 1.
    in_logs: "Semiring | None" = None  # The same on logarithms, for products that underflow.
    differentiable: bool = True  # If not, a context gives floats and not tensors, and needs no PyTorch.

    def __post_init__(self) -> None:
        if (self.zero, self.one) != (0, 1):
            object.__setattr__(self, "probabilistic", False)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which only this process can use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def selective(self) -> bool:
        return all(outcome in tracing.ARGUMENTS for outcome in tracing.outcomes(tracing.trace(self.add, 2)))

    @cached_property
    def expressions(self) -> tuple[tracing.Differentiated, ...]:
        """Those of `add`, `mult` and `negate`."""
        negate = self.negate or (lambda a: self.one if a == self.zero else self.zero)
        traced = tracing.trace(self.add, 2), tracing.trace(self.mult, 2), tracing.trace(negate, 1)
        return tuple(map(tracing.Differentiated.of, traced))

    @cached_property
    def operations(self) -> Operations:
        texts = [operation(expression) for each in self.expressions for expression in each]
        return Operations(float(self.zero), float(self.one), float(self.ceiling), self.probabilistic, *texts[:8])

    def provenance(self, name: str, differentiable: bool = False, **options: Any) -> "NumberProvenance":
        with np.errstate(all="ignore"):
            sums_again = self.selective or self.add(np.float64(self.one), np.float64(self.one)) == self.one
        return NumberProvenance(
            name,
            tracking=Tracking.UNCERTAIN if sums_again or self.ceiling == self.one else Tracking.DERIVATIONS,
            factoring=(Factoring.ALWAYS if self.selective else Factoring.ACYCLIC)
            if self.distributive
            else Factoring.NEVER,
            idempotent=self.selective,
            probabilistic=self.probabilistic,
            differentiable=differentiable and self.differentiable,
            takes_tags=True,
            gives_tags=True,
            zero=float(self.zero),
            lowest=min(float(self.zero), 0.0),
            one=self.one,
            semiring=self,
            **options,
        )


@dataclass(frozen=True, kw_only=True)
class NumberProvenance(Provenance):
    semiring: Semiring
    discards: bool = True
    read: Callable[[Array], Array] | None = None  # From input tags to the semiring's numbers.
    show: Callable[[float], Any] | None = None
    weigh: Callable[[Array], Array] | None = None

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return NumberEvaluator(self, graph if self.semiring.selective else without_cycles(graph))

    def recover(self, values: Array) -> list[Any]:
        return list(map(self.show, values.tolist())) if self.show else values.tolist()

    def heaviness(self, values: Array) -> Array:
        return self.weigh(values) if self.weigh else super().heaviness(values)


class NumberEvaluator:
    def __init__(self, provenance: NumberProvenance, graph: Graph) -> None:
        self.provenance, self.graph = provenance, graph
        self._is_cyclic, self._uses = graph.is_cyclic, uses_within_cycles(graph)
        self._work = graph.size * (5 if self._is_cyclic else 1)

    @cached_property
    def _room(self) -> int:
        """An adjoint for each node, and the partial sums of the widest."""
        return len(self.graph.kinds) + int(np.diff(self.graph.starts).max())

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        semiring = self.provenance.semiring
        plain = self._evaluate(semiring, self.provenance.read(weights) if self.provenance.read else weights, gradient)
        if not log:
            return plain
        return logarithms(plain, weights, self.graph.roots != FALSE, semiring.in_logs, self._evaluate)

    def _evaluate(self, semiring: Semiring, weights: Array, gradient: bool) -> Evaluation:
        graph, samples = self.graph, len(weights)
        lanes = 1 if samples == 1 else LANES
        blocks, work = -(-samples // lanes), self._work * samples
        parts = split(blocks, thread_count()) if work > WORTH_THREADS else [range(blocks)]
        brief = work < WORTH_WATCHING
        forward, discards = forward_kernel(semiring.operations, lanes), self.provenance.discards
        # The reverse pass needs every block's tags; without it, one block's room for each thread is enough.
        tags = np.empty((blocks if gradient else len(parts), len(graph.kinds), lanes))
        winners = np.empty((len(tags), len(graph.kinds) * self._is_cyclic, lanes))
        values = np.empty((samples, len(graph.roots)))

        def evaluate(part: range, stop: Array) -> None:
            own = slice(part.start, part.stop) if gradient else slice(parts.index(part), parts.index(part) + 1)
            queue = np.empty(2 * len(graph.kinds) * self._is_cyclic + 1, np.int32)
            given = (*self._uses, queue, weights, part.start, part.stop, discards)
            if not forward(graph, *given, tags[own], winners[own], values, stop):
                hint = "going round a cycle must not improve a tag; remove the cycle, or bound the length of paths"
                raise limit_error("no-fixpoint", "the semiring does not settle on a cycle of derivations", hint)

        def backward(seeds: Array) -> Array:
            gradients = np.zeros(weights.shape)

            def pull(part: range, stop: Array) -> None:
                room = np.empty((self._room, lanes))
                kernel = backward_kernel(semiring.operations, lanes)
                kernel(graph, weights, part.start, part.stop, tags, winners, room, seeds, gradients, stop)

            in_threads(pull, parts, "Computing gradients", brief)
            return gradients

        in_threads(evaluate, parts, "Evaluating tags", brief)
        kept = values != semiring.zero if discards else np.ones(values.shape, np.bool_)
        return Evaluation(values, kept, backward if gradient else None)


def logarithms(
    plain: Evaluation,
    weights: Array,
    derived: Array,
    in_logs: Semiring | None,
    evaluate: Callable[[Semiring, Array, bool], Evaluation],
    xp: Any = np,
) -> Evaluation:
    """The logarithms of `plain`. Where a `derived` root underflows, they come from the semiring `in_logs`."""
    small, gradient = (plain.values < UNDERFLOW) & derived, plain.backward is not None
    with np.errstate(divide="ignore"):
        values, slopes = xp.log(plain.values), xp.where(plain.values > 0, 1 / plain.values, 0)
        if not in_logs or not small.any():
            return Evaluation(values, plain.kept, (lambda seeds: pulled(plain, seeds * slopes)) if gradient else None)
        twin = evaluate(in_logs, xp.log(weights.clip(0)), gradient)
        scale = xp.where(weights > 0, 1 / weights, 0)

    def backward(seeds: Array) -> Array:
        from_twin = pulled(twin, xp.where(small & twin.kept, seeds, 0)) * scale
        return pulled(plain, xp.where(small, 0, seeds * slopes)) + from_twin

    return Evaluation(xp.where(small, twin.values, values), plain.kept | twin.kept, backward if gradient else None)
