"""The context's questions about probabilities: evidence, worlds, errors and explanations."""

import math
import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pecten.context.results.relation import Relation
from pecten.context.results.tags import TagStore
from pecten.context.results.worlds import World, WorldPosterior
from pecten.context.settings import Settings
from pecten.counting.approximate.karp_luby import check_tolerance
from pecten.errors import data_error
from pecten.knowledge.atoms import check_atom, check_text, observation_in
from pecten.provenance.base import Provenance
from pecten.provenance.registry import EXACTLY, IN_BOUNDS

if TYPE_CHECKING:
    from pecten.context.explanations.explanation import AtomExplanation

MOST_STEPS = 1 << 60
ROUNDING = 1e-9


class Approximation(NamedTuple):
    """A tuple's value under the context's provenance, beside sound bounds on its probability."""

    row: tuple[Any, ...]
    value: float
    lower: float
    upper: float

    @property
    def error(self) -> float:
        """The most by which the value can be off."""
        return max(self.upper - self.value, self.value - self.lower)

    @property
    def dropped(self) -> bool | None:
        """Whether proofs that matter were dropped, or None if the bounds are too wide to tell."""
        if not self.lower * (1 - ROUNDING) <= self.value <= self.upper * (1 + ROUNDING):
            return True
        return False if self.error <= ROUNDING * self.upper else None


class Inference(Settings):
    _names_provenance: bool

    @property
    def _provenance(self) -> Provenance:
        raise NotImplementedError

    def observe(self, atom: str, holds: bool = True) -> None:
        """Condition every later result on an atom such as `wet()` or `not edge(1, _)`."""
        if self._names_provenance and not self._provenance.takes_evidence:
            raise self._provenance.evidence_error()
        observation = observation_in(atom, holds)
        check_atom(self._knowledge.program, observation)
        self._set_options(observations=(*self._knowledge.options.observations, observation))

    def clear_observations(self) -> None:
        """Forget every observation."""
        self._set_options(observations=())

    def set_budget(self, steps: float | None) -> None:
        """Limit the work of exact inference; ten million steps take a second or two. None restores the default."""
        if steps is not None and not (isinstance(steps, numbers.Real) and steps >= 0):
            raise data_error("bad-budget", f"the budget must be a number of steps, not {steps!r}", "try 1e8")
        budget = None if steps is None else int(min(steps, MOST_STEPS))
        self._set_options(effort=replace(self._knowledge.options.effort, budget=budget))

    def set_accuracy(self, epsilon: float | None = None, delta: float | None = None) -> None:
        """Each estimate is within ± `epsilon` with probability 1 - `delta`; under `karpluby`, within that factor."""
        effort = self._knowledge.options.effort
        epsilon, delta = effort.epsilon if epsilon is None else epsilon, effort.delta if delta is None else delta
        check_tolerance(0.5 if epsilon is None else epsilon, 0.5 if delta is None else delta)
        self._set_options(effort=replace(effort, epsilon=epsilon, delta=delta))

    def evidence_probability(self, log: bool = False) -> float:
        """The exact probability of all the observations, or its natural logarithm."""
        found = WorldPosterior(self._knowledge.run(EXACTLY, ())).log_evidence
        return found if log else math.exp(found)

    def most_probable_world(self) -> World:
        """The likeliest outcome of all uncertain facts and rules, given the observations."""
        return WorldPosterior(self._knowledge.run(EXACTLY)).most_probable()

    def sample_worlds(self, count: int, seed: int | None = None) -> list[World]:
        """Independent, exact samples given the observations. The default seed is that of `set_seed`."""
        if not isinstance(count, int | np.integer) or count < 0:
            raise data_error("bad-option", f"cannot draw {count!r} worlds", "give a whole number")
        seed = self._knowledge.options.seed if seed is None else seed
        return WorldPosterior(self._knowledge.run(EXACTLY)).sample(count, seed)

    def approximation(self, relation: str) -> list[Approximation]:
        """How far this provenance's values are from the probabilities. A tuple that it missed has the value 0."""
        self._knowledge.arity(relation)
        if not self._provenance.probabilistic:
            message = f"the tags of `{self._provenance.name}` are not probabilities"
            raise data_error("provenance", message, "ask this of a provenance such as `topkproofs`")
        own, bounds = (
            Relation(TagStore(self._knowledge.run(each, [relation])), relation)
            for each in (self._provenance, IN_BOUNDS)
        )
        values = {row: float(np.mean(tag)) for row, tag in zip(own.tuples(), own.plain_tags or ())}
        pairs = dict(zip(bounds.tuples(), bounds.plain_tags or ()))
        return [Approximation(row, values.get(row, 0.0), *pairs.get(row, (0.0, 0.0))) for row in pairs | values]

    def explain(self, atom: str, proofs: int = 3) -> "AtomExplanation":
        """The best proofs of an atom and each uncertain fact's influence on it, or why it was not derived."""
        from pecten.context.explanations.explainer import explain

        check_text(atom)
        if not isinstance(proofs, int | np.integer) or proofs < 1:
            raise data_error("bad-option", f"cannot show {proofs!r} proofs", "ask for at least 1")
        return explain(self._knowledge, atom.strip(), proofs, self._provenance.probabilistic)
