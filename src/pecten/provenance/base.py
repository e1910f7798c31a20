"""What the engine and the layers ask of a provenance."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pecten.errors import DataError, data_error
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.recording import Recording
from pecten.runtime.jit import Array

ABSENT = -1.0  # The weight of a pruned input, which is false and has no gradient. Only for probabilities.
UNDERFLOW = 1e-280  # Below this, a probability is computed again in logarithms if its logarithm is asked for.
ROUNDING = 1e-5  # How far an input tag may stray outside its range. It is then clipped.
SUM_ROUNDING = 1e-3  # How far the numbers of an exclusive group may sum above 1.
TENSOR_SUM_ROUNDING = 1e-2  # A softmax in bfloat16 is off by 3e-3.
EXACT, BOUNDS, ESTIMATE = "exact", "bounds", "estimate"  # Values of `Evaluation.method`.


def within(tags: Any, lowest: float, highest: float) -> Any:
    """Whether input tags are in their range, but for rounding. NaN is not. It takes a number, an array or a tensor."""
    return (tags >= lowest - ROUNDING) & (tags <= highest + ROUNDING)


class Tracking(enum.Enum):
    NOTHING = enum.auto()  # No graph is recorded.
    UNCERTAIN = enum.auto()  # Only relations that depend on a tagged fact, which is sound where 1 ⊕ 1 = 1.
    DERIVATIONS = enum.auto()  # Every relation.
    FACTS = enum.auto()  # Every relation, and every fact is an input, tagged or not.


class Factoring(enum.Enum):
    """When the engine may sum over part of a rule's body before it joins the rest."""

    NEVER = enum.auto()
    INDEPENDENT = enum.auto()  # If the parts share no facts or groups.
    ALWAYS = enum.auto()


@dataclass(frozen=True, slots=True)
class Effort:
    """How hard a provenance may try."""

    budget: int | None = None  # Steps of compilation; None is the provenance's own default.
    epsilon: float | None = None  # How far an estimate may be off, except with probability delta.
    delta: float | None = None


@dataclass(frozen=True, slots=True)
class Evidence:
    """Describes the last roots of a graph: the observations of each of `samples` in turn."""

    texts: Sequence[str]
    samples: int = 1


class Draws:
    """Where one call gets its random numbers: from `seed` alone, so that it repeats, or also from `fresh`."""

    def __init__(self, seed: int, fresh: Callable[[], int] | None = None) -> None:
        self._seed, self._fresh = seed, fresh

    @property
    def repeats(self) -> bool:
        return self._fresh is None

    @cached_property
    def seed(self) -> int:
        """`fresh` is called only now, so a call that draws nothing leaves the user's generator as it was."""
        return self._seed if self._fresh is None else self._seed ^ self._fresh()


FIXED = Draws(1234)


@dataclass(slots=True)
class Evaluation:
    """The tags of a graph's roots, as [samples, roots]; bounds have a last axis of (lower, upper)."""

    values: Array
    kept: Array  # False where the provenance discards the tag.
    # From the gradient by `values` to the gradient by the weights; only if that was asked for.
    backward: Callable[[Array], Array] | None = None
    method: str | None = None  # How the values were found, where a provenance has more than one way.
    proofs: list[list[list[list[tuple[bool, int]]]]] | None = None  # By sample and root: lists of (positive, variable).
    approximate: Array | None = None  # The roots that `method` is about, if the others are exact.
    intervals: Callable[[], Array] | None = None  # Gives [samples, roots, 2], for values that are estimates.


def least_exact(evaluations: Sequence[Evaluation]) -> str | None:
    """The method of a result that has these parts."""
    methods = [each.method for each in evaluations]
    return ESTIMATE if ESTIMATE in methods else methods[0]


def intervals_of(part: Any) -> Any:
    """From an evaluation's `intervals`, or else its exact `values`, which may be a tensor."""
    return part() if callable(part) else part[..., None][..., [0, 0]]


class Evaluator(Protocol):
    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        """Evaluate for float64 `weights[samples, inputs]`. With `log`, values are natural logarithms."""


@dataclass(frozen=True)
class Provenance:
    """On its own this is `unit`. Subclasses say how a graph is evaluated."""

    name: str
    tracking: Tracking = Tracking.NOTHING
    factoring: Factoring = Factoring.ALWAYS
    idempotent: bool = True  # Whether t ⊕ t = t.
    probabilistic: bool = False  # Whether input tags and results are probabilities.
    differentiable: bool = False
    exclusive: bool = False  # Whether it honours exclusive groups.
    takes_tags: bool = False  # Whether facts come as (tag, tuple) from Python.
    gives_tags: bool = False  # Whether they go to Python like that.
    takes_objects: bool = False  # Whether input tags are any Python objects, and not numbers.
    gives_proofs: bool = False
    takes_evidence: bool = False
    gives_intervals: bool = False
    proves_independence: bool = False  # Whether it is fastest where the terms of each sum share no fact.
    shares_work: bool = True  # Whether a root's tag is as good when other roots are evaluated with it.
    draws: bool = False  # Whether its tags may depend on random numbers.
    zero: float = 0.0  # A layer's output for a tuple that is not derived.
    lowest: float = 0.0  # The least input tag, where tags are not probabilities.
    one: float | None = 1.0  # The input tag that means the same as none.

    @property
    def highest(self) -> float:
        return 1.0 if self.probabilistic else np.inf

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        """Do whatever does not depend on the weights."""
        raise NotImplementedError(f"`{self.name}` has no tags")

    def prepare_for(
        self, graph: Graph, inputs: UsedInputs, samples: Array | None, evidence: Evidence | None
    ) -> Evaluator:
        """An evaluator of the roots that are not observations, given those. `samples` has the sample of each."""
        if evidence is not None:
            raise self.evidence_error()
        return self.prepare(graph, inputs)

    def prepare_recording(self, recording: Recording, roots: Array) -> tuple[Evaluator, UsedInputs] | None:
        """An evaluator for a single row of weights that needs no arranged graph, if the provenance has one."""
        return None

    def evidence_error(self) -> DataError:
        hint = "use `auto`, `exact`, `estimate`, `bounds` or `karpluby`; for gradients, `diffauto` or `diffexact`"
        return data_error("provenance", f"`{self.name}` cannot condition on observations", hint)

    def with_effort(self, effort: Effort) -> "Provenance":
        return self

    def for_layer(self, keeps_graph: bool, log: bool) -> "Provenance":
        """For graphs that are evaluated in every step: either one that is kept, or a new one each time."""
        return self

    def without_estimates(self) -> "Provenance":
        """For a graph that is kept only if it is exact. Past the budget, preparing it raises the budget's error."""
        return self

    def for_discarding(self) -> "Provenance":
        """For evaluations of which only `kept` is read."""
        return self

    def recover(self, values: Array) -> list[Any]:
        """One sample's values as users see them."""
        return values.tolist()

    def heaviness(self, values: Array) -> Array:
        """What samplers and `rank` read from one sample's values."""
        return values if self.probabilistic else np.ones(len(values))

    def tag_text(self, tag: Any) -> str:
        """A recovered tag as the command line prints it."""
        if isinstance(tag, float):
            return np.format_float_positional(tag, trim="-")
        return str(tag).lower() if isinstance(tag, bool) else str(tag)
