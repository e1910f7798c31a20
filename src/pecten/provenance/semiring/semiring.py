"""Provenances whose tag is one number."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pecten.errors import Diagnostic, limit_error, warn
from pecten.graph.cycles import NO_USES, uses_within_cycles
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import FALSE
from pecten.graph.recording import Recording
from pecten.provenance.arrays import pulled
from pecten.provenance.base import FIXED, UNDERFLOW, Draws, Evaluation, Evaluator, Factoring, Provenance, Tracking
from pecten.provenance.semiring import tracing
from pecten.provenance.semiring.best_first import best_first
from pecten.provenance.semiring.kernels import Blocks, Worklist, backward_kernel, forward_kernel
from pecten.provenance.semiring.operations import CLAMPED, NOTES, UNSETTLED, Operations
from pecten.runtime.intrinsics.lanes import operation
from pecten.runtime.jit import Array
from pecten.runtime.pointers import aligned_words
from pecten.runtime.threads import in_threads, split, thread_count

LANES = 16  # Samples that go through the graph side by side.
WORTH_THREADS = 4_000_000  # Derivations times samples: about a millisecond.
WORTH_ALIGNING = 20_000
WORTH_WATCHING = 50_000_000
WORTH_WATCHING_CYCLE = 2000  # Nodes.


@dataclass(frozen=True)
class Semiring:
    """Give plain Python functions of floats, and get compiled kernels and gradients.

    A cycle means its least fixpoint. Without `negate`, `not` keeps exactly the tuples whose tag is `zero`.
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
        constants = float(self.zero), float(self.one), float(self.ceiling)
        return Operations(*constants, self.probabilistic, self.selective, *texts[:8])

    def provenance(self, name: str, differentiable: bool = False, **options: Any) -> "NumberProvenance":
        """The provenance whose tags are the numbers of this semiring."""
        with np.errstate(all="ignore"):
            sums_again = self.selective or self.add(np.float64(self.one), np.float64(self.one)) == self.one
        return NumberProvenance(
            name,
            tracking=Tracking.UNCERTAIN if sums_again or self.ceiling == self.one else Tracking.DERIVATIONS,
            factoring=Factoring.ALWAYS if self.distributive else Factoring.NEVER,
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
    best_first: bool = False  # Whether ⊕ selects and ⊗ never improves a tag, so that the best tags are known first.
    read: Callable[[Array], Array] | None = None  # From input tags to the semiring's numbers.
    show: Callable[[float], Any] | None = None
    weigh: Callable[[Array], Array] | None = None

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return NumberEvaluator(self, graph)

    def prepare_recording(self, recording: Recording, roots: Array) -> tuple[Evaluator, UsedInputs] | None:
        if not self.best_first or not recording.is_whole:
            return None
        inputs = recording.inputs.select_all()
        places = inputs.places_of(slice(None))

        def evaluate_in(semiring: Semiring, weights: Array, gradient: bool) -> Evaluation:
            [row] = weights
            found = best_first(semiring.operations, recording, roots, row[places], self.discards, gradient)
            return replace(found, backward=found.backward and (lambda seeds: pulled(found, seeds)[:, inputs.variables]))

        def evaluate(weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
            plain = evaluate_in(self.semiring, weights, gradient)
            return logarithms(plain, weights, roots != FALSE, self.semiring.in_logs, evaluate_in) if log else plain

        return evaluate, inputs

    def recover(self, values: Array) -> list[Any]:
        return list(map(self.show, values.tolist())) if self.show else values.tolist()

    def heaviness(self, values: Array) -> Array:
        return self.weigh(values) if self.weigh else super().heaviness(values)


class NumberEvaluator:
    def __init__(self, provenance: NumberProvenance, graph: Graph) -> None:
        self.provenance, self.graph = provenance, graph
        (firsts,) = graph.cycle_ends.nonzero()
        self._largest_cycle = int((graph.cycle_ends[firsts] - firsts).max(initial=0))
        self._selects = provenance.semiring.selective
        self._uses: tuple[Array, Array] = uses_within_cycles(graph) if self._selects else NO_USES
        self._work = graph.size
        if self._largest_cycle:
            self._work *= 5 if self._selects else 30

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
        # There is no telling how long a sum takes to settle, so a large one must answer Ctrl-C.
        brief = work < WORTH_WATCHING and (self._selects or self._largest_cycle < WORTH_WATCHING_CYCLE)
        forward, discards = forward_kernel(semiring.operations, lanes), self.provenance.discards
        values = np.empty((samples, len(graph.roots)))

        def evaluate(part: range, stop: Array) -> tuple[Blocks, int]:
            kept_blocks = len(part) if gradient else 1
            has_winners = self._selects and self._largest_cycle > 0
            has_notes = not self._selects and self._largest_cycle > 0
            # One block for both, since the C library hands two large ones back to the system after every step.
            both = _vectors(1 + has_winners, kept_blocks, len(graph.kinds), lanes)
            tags, winners = both[0], both[1] if has_winners else np.empty((kept_blocks, 0, lanes))
            notes = np.empty((NOTES * self._largest_cycle + 1 if has_notes else 0, lanes))
            share = Blocks(weights, part.start, part.stop, tags, winners, notes, stop)
            worklist = Worklist(self._uses[0], self._uses[1], np.empty(2 * self._largest_cycle + 1, np.int32))
            return share, forward(graph, share, worklist, discards, values)

        evaluated = in_threads(evaluate, parts, "Evaluating tags", brief)
        if semiring is self.provenance.semiring:
            for _, outcome in evaluated:
                _report(outcome, semiring)

        def backward(seeds: Array) -> Array:
            gradients, kernel = np.zeros(weights.shape), backward_kernel(semiring.operations, lanes)

            def pull(share: Blocks, stop: Array) -> None:
                kernel(graph, share._replace(stop=stop), _vectors(self._room, lanes), seeds, gradients)

            in_threads(pull, [share for share, _ in evaluated], "Computing gradients", brief)
            return gradients

        kept = values != semiring.zero if discards else np.ones(values.shape, np.bool_)
        return Evaluation(values, kept, backward if gradient else None)


def _vectors(*shape: int) -> Array:
    """Uninitialised floats. Aligning a few costs more than it saves."""
    size = math.prod(shape)
    return aligned_words(size).view(np.float64).reshape(shape) if size > WORTH_ALIGNING else np.empty(shape)


def _report(outcome: int, semiring: Semiring) -> None:
    """Say so if the tags of some cycle are not the sum of all their derivations."""
    if outcome & UNSETTLED and (semiring.selective or not semiring.probabilistic):
        hint = "the sum over ever longer derivations must converge; remove the cycle, or bound the length of paths"
        raise limit_error("no-fixpoint", "the semiring does not settle on a cycle of derivations", hint)
    if outcome & UNSETTLED:
        message = "the sum over a cycle of derivations converges too slowly, so some tags are only close to it"
        warn(Diagnostic("slow-cycle", message, None, "bound the length of paths, or use `auto` for probabilities"))
    if outcome & CLAMPED:
        message = f"the sum over a cycle of derivations grows past {semiring.ceiling:g}, and is clamped there"
        hint = "a clamped tuple on a cycle has no gradient; make the weights smaller, or use `auto` or `maxmultprob`"
        warn(Diagnostic("diverges", message, None, hint))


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
    with np.errstate(divide="ignore", over="ignore"):
        values, by_value = xp.log(plain.values), xp.where(plain.values > 0, 1 / plain.values, 0)
        if not in_logs or not small.any():
            return Evaluation(values, plain.kept, (lambda seeds: pulled(plain, seeds * by_value)) if gradient else None)
        twin = evaluate(in_logs, xp.log(weights.clip(0)), gradient)
        scale = xp.where(weights > 0, 1 / weights, 0)

    def backward(seeds: Array) -> Array:
        from_twin = pulled(twin, xp.where(small & twin.kept, seeds, 0)) * scale
        return pulled(plain, xp.where(small, 0, seeds * by_value)) + from_twin

    return Evaluation(xp.where(small, twin.values, values), plain.kept | twin.kept, backward if gradient else None)
