"""Exact evaluation where some inputs are *common*: they have one weight for the whole batch, as learnt tables do.

A common input is a fixed leaf of each circuit. It is neither copied for each sample nor given a gradient for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.circuit.passes import WideMatrix
from pecten.counting.circuit.wide import Wide
from pecten.provenance.base import FIXED, Draws, Evaluation, Evaluator
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import Conditioned, ImpossibleEvidence, Posterior
from pecten.provenance.exact.pieces import Pieces
from pecten.runtime.jit import Array


class CommonWeights(NamedTuple):
    """Each has an entry for every input, of which only the common ones count. Reverse passes add to `gradient`."""

    weights: Array
    gradient: Array


# Gives an evaluator that takes only the weights of the other inputs.
Binder = Callable[[CommonWeights], Evaluator]


def binder_of(evaluator: Evaluator, is_common: Array, variables: Array | None = None) -> Binder | None:
    """None unless the evaluator is made of circuits. It takes the inputs `variables`, or else all of them."""
    variables = np.arange(len(is_common)) if variables is None else variables
    if isinstance(evaluator, CircuitEvaluator):
        return _SplitCircuit(evaluator.choices, is_common[variables], variables).bound
    if isinstance(evaluator, Pieces):
        return _binder_of_pieces(evaluator, is_common, variables)
    if isinstance(evaluator, Posterior) and (joint := binder_of(evaluator.joint, is_common, variables)):
        return lambda common: Posterior(joint(common))
    if isinstance(evaluator, Conditioned) and (every := binder_of(evaluator.every, is_common, variables)):
        return lambda common: Conditioned(evaluator.question, _Refusing(every(common), evaluator, is_common, common))
    return None


def _binder_of_pieces(whole: Pieces, is_common: Array, variables: Array) -> Binder | None:
    is_own, bindable = ~is_common[variables], []
    for piece in whole.pieces:
        places = np.arange(len(variables)) if piece.variables is None else piece.variables[0]
        binder = binder_of(piece.evaluator, is_common, variables[places]) if len(piece.roots) == 1 else None
        if binder is None:
            return None
        own = None if piece.variables is None else (np.cumsum(is_own) - 1)[places[is_own[places]]][None]
        bindable.append((piece._replace(variables=own), binder))
    return lambda common: Pieces([piece._replace(evaluator=bind(common)) for piece, bind in bindable], whole.roots)


class _Refusing(NamedTuple):
    """Naming the observations that are impossible takes all the weights, so the `whole` evaluator does that."""

    bound: Evaluator
    whole: Evaluator
    is_common: Array
    common: CommonWeights

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        try:
            return self.bound(weights, gradient, log, draws)
        except ImpossibleEvidence:
            every = np.tile(self.common.weights, (len(weights), 1))
            every[:, ~self.is_common] = weights
            self.whole(every, False, log, draws)
            raise


class _SplitCircuit:
    """A circuit whose leaves are those of the samples' own inputs, and then the common leaves that it reads."""

    def __init__(self, choices: ChoiceCircuit, is_common: Array, variables: Array) -> None:
        circuit, rests = choices.circuit, choices.rests
        is_read = np.zeros(circuit.slots, np.bool_)
        is_read[circuit.left] = is_read[circuit.right] = is_read[circuit.roots] = True
        is_read = is_read[FIRST_LEAF : FIRST_LEAF + circuit.leaves]
        # A rest that nothing reads is left out, unless it is a link of a chain.
        has_rest = is_read[len(is_common) : -1] | (rests[:, 1] >= 0)
        has_rest[rests[rests[:, 1] >= 0, 1]] = True
        own_leaves, self._own_rests = _leaves_of(~is_common, rests, has_rest)
        common_leaves, common_rests = _leaves_of(is_common, rests, has_rest)
        self._common, self._variables = ChoiceCircuit(circuit, common_rests), variables[is_common]
        (self._read,) = is_read[common_leaves].nonzero()
        order = np.concatenate([own_leaves, [circuit.leaves - 1], common_leaves[self._read]])
        slots = np.arange(circuit.slots, dtype=np.int32)
        slots[FIRST_LEAF + circuit.leaves :] -= circuit.leaves - len(order)
        slots[FIRST_LEAF + order] = FIRST_LEAF + np.arange(len(order))
        self._fields = len(order), circuit.starts, slots[circuit.left], slots[circuit.right], slots[circuit.roots]

    def bound(self, common: CommonWeights) -> Evaluator:
        weights = common.weights[self._variables][None]
        leaves = self._common.leaves(weights)

        def add_gradient(by_fixed: Array) -> None:
            by_leaves = np.zeros(leaves.shape)
            by_leaves[self._read, 0] = by_fixed
            common.gradient[self._variables] += self._common.pull_back(weights, by_leaves)[0]

        circuit = _PartlyFixed(*self._fields, leaves[self._read, 0], add_gradient)
        return CircuitEvaluator(ChoiceCircuit(circuit, self._own_rests))


def _leaves_of(is_chosen: Array, rests: Array, has_rest: Array) -> tuple[Array, Array]:
    """The leaves of some whole groups of variables, and their rests as numbered among those alone."""
    is_own = is_chosen[rests[:, 0]] & has_rest
    variables, earlier = rests[is_own].T
    renumbered = (np.cumsum(is_chosen) - 1)[variables], np.where(earlier < 0, -1, (np.cumsum(is_own) - 1)[earlier])
    return np.flatnonzero(np.append(is_chosen, is_own)), np.stack(renumbered, axis=1, dtype=np.int32)


@dataclass(frozen=True, slots=True, eq=False)
class _PartlyFixed(Circuit):
    """It knows its last leaves' weights. Each reverse pass hands their gradient to `add_gradient`."""

    fixed: Array
    add_gradient: Callable[[Array], None]

    def _sweep(
        self, weights: Array, seeds: Array | None, fixed: Array, by_fixed: list[Array] | None = None
    ) -> tuple[Array, Array]:
        found = list[Array]()
        swept = Circuit._sweep(self, weights, seeds, self.fixed, found)
        if seeds is not None:
            self.add_gradient(sum(found, np.zeros(len(self.fixed))))
        return swept

    def _wide_sweep(
        self,
        weights: Array | Wide,
        seeds: Array | Wide | None,
        of_logarithms: bool,
        fixed: Array,
        by_fixed: list[Array] | None = None,
    ) -> tuple[Wide, WideMatrix]:
        found = list[Array]()
        swept = Circuit._wide_sweep(self, weights, seeds, of_logarithms, self.fixed.clip(0), found)
        if seeds is not None:
            self.add_gradient(sum(found, np.zeros(len(self.fixed))))
        return swept
