"""The weighted count of a compiled formula, for the circuit layer."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pecten.counting.circuit.circuit import SAFELY_ABOVE_ZERO
from pecten.nn.device.circuits import CircuitLevels
from pecten.nn.device.device import NeedsHost, chunk_size
from pecten.nn.device.numbers import FLOATS, WIDES


def counted(circuit: CircuitLevels, sides: Tensor, logits: bool, log: bool, gradient: bool) -> tuple[Tensor, Tensor]:
    """The counts [batch] or their logarithms, for `sides[variables, 2, batch]`: the weights or logits of each literal.

    With `gradient`, also their derivatives by `sides`. Those by two logits are such that the difference counts.
    """
    parts = [_chunk(circuit, each, logits, log, gradient) for each in sides.split(chunk_size(circuit.sample_bytes), 2)]
    return torch.cat([values for values, _ in parts]), torch.cat([gradients for _, gradients in parts], -1)


def _chunk(circuit: CircuitLevels, sides: Tensor, logits: bool, log: bool, gradient: bool) -> tuple[Tensor, Tensor]:
    logs = -softplus(-sides, threshold=40) if logits else None
    numbers, leaves = FLOATS, sides if logs is None else logs.exp()
    sweep = circuit.sweep(numbers, leaves.flatten(0, 1))
    # Where no slot and no adjoint exceeds 1, whatever underflows is negligible beside a count that is well above it.
    is_bounded = (leaves.abs().sum(1) <= 1 + 1e-6).all() & sides.isfinite().all()
    if ~(is_bounded & (sweep.values > SAFELY_ABOVE_ZERO).all()):
        if not sides.isfinite().all():
            raise NeedsHost  # It names the fault.
        numbers, leaves = WIDES, WIDES.of(sides) if logs is None else WIDES.of_logs(logs)
        sweep = circuit.sweep(numbers, leaves.flatten(0, 1))
    values = (numbers.log if log else numbers.floats)(sweep.values)[0]
    if not gradient:
        return values, values.new_empty(0)
    ones = numbers.of(torch.ones_like(values)[None])
    gradients = sweep.gradient(numbers.over(ones, sweep.values) if log else ones).view(leaves.shape)
    if logits:
        gradients = numbers.times(gradients, numbers.times(*leaves.split(1, 1)))
    return values, numbers.floats(gradients)
