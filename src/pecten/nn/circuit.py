"""A compiled formula as a PyTorch layer."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from pecten.counting.circuit.circuit import SAFELY_ABOVE_ZERO
from pecten.counting.circuit.wide import Wide
from pecten.counting.compiled import CompiledFormula
from pecten.counting.formula import Formula
from pecten.counting.weights import leaf_matrix
from pecten.nn.device.choice import checked_backend, device_for, device_wins
from pecten.nn.device.circuits import CircuitLevels
from pecten.nn.device.device import Device, NeedsHost
from pecten.nn.device.formulas import counted
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array
from pecten.tensors.autograd import attach
from pecten.tensors.tags import wants_gradient

# Below e to this power a float64 weight is about to lose digits.
SMALLEST_LOG = -600.0

# Each layer's circuit on each device. It is kept outside the layer, so that copies and pickles do not hold it.
_PREPARED: WeakKeyDictionary["CircuitLayer", dict[torch.device, Any]] = WeakKeyDictionary()


def _numbers(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()


class _CountTape:
    """Each sample has one output, so the forward pass keeps its whole gradient."""

    def __init__(self, layer: "CircuitLayer", tensors: list[torch.Tensor], by_leaves: torch.Tensor) -> None:
        self._layer, self._tensors, self._by_leaves = layer, tensors, by_leaves

    def _by_inputs(self, by_leaves: Any) -> list[Any]:
        true, false = by_leaves[::2], by_leaves[1::2]
        sides = [true - false] if len(self._tensors) == 1 else [true, false]
        return [side.T.reshape(self._tensors[0].shape) for side in sides]

    def gradients(self, seeds: torch.Tensor) -> list[torch.Tensor | None]:
        scale = seeds.to(self._by_leaves.device).unsqueeze(-1)
        pairs = zip(self._by_inputs(self._by_leaves), self._tensors)
        return [(side * scale).to(tensor) if tensor.requires_grad else None for side, tensor in pairs]

    def nearby(self, offsets: list[Array], seeds: Array) -> list[Array]:
        moved = [_numbers(each) + offset.reshape(each.shape) for each, offset in zip(self._tensors, offsets)]
        values, by_leaves = self._layer._on_host(moved, True)
        return [values, *(side * seeds.reshape(*side.shape[:-1], 1) for side in self._by_inputs(by_leaves))]


class CircuitLayer(torch.nn.Module):
    """The probability that a formula holds, from its variables' probabilities [..., variables].

    With `log` it returns the natural logarithm, which cannot underflow; its negative is the semantic loss. With
    `logits` it takes each probability's logit, which keeps the gradient alive where a sigmoid would round to 0 or 1.
    A second argument weighs the false literals, for any weighted count. The formula's own weights are not used.
    It computes on the host unless the inputs' device is clearly faster; a `backend` of "numba" or "torch" decides that.
    """

    backend = "auto"

    def __init__(
        self, formula: Formula | CompiledFormula, log: bool = False, logits: bool = False, backend: str = "auto"
    ) -> None:
        super().__init__()
        self.formula = formula.compile() if isinstance(formula, Formula) else formula
        self.log, self.logits, self.backend = log, logits, checked_backend(backend)

    def extra_repr(self) -> str:
        """What `print(model)` shows of the layer."""
        return f"{self.formula!r}, log={self.log}, logits={self.logits}"

    @entry_point
    def forward(self, positive: torch.Tensor, negative: torch.Tensor | None = None) -> torch.Tensor:
        """One count for each row of `positive`, and of `negative` if that is given."""
        if self.logits and negative is not None:
            raise TypeError("a layer over logits takes one argument")
        tensors = [positive] if negative is None else [positive, negative]
        gradient, device = wants_gradient(tensors), device_for(self.backend, tensors)
        found = device and self._on_device(device, positive, negative, gradient)
        values, by_leaves = found or map(torch.from_numpy, self._on_host(list(map(_numbers, tensors)), gradient))
        kind = positive.dtype if positive.is_floating_point() else torch.get_default_dtype()
        values = values.reshape(positive.shape[:-1]).to(positive.device, kind, copy=True)
        return attach(values, _CountTape(self, tensors, by_leaves), tensors) if gradient else values

    def _on_device(
        self, device: torch.device, positive: torch.Tensor, negative: torch.Tensor | None, gradient: bool
    ) -> tuple[torch.Tensor, torch.Tensor] | None:
        """None if the kernels are to take the call, if only to say what is wrong with it."""
        circuit = self.formula.circuit
        sizes = circuit.edges, circuit.leaves, positive.shape[:-1].numel()
        if self.backend == "auto" and not device_wins(*sizes, levels=1):
            return None
        if device not in (prepared := _PREPARED.setdefault(self, {})) or prepared[device][0] is not circuit:
            prepared[device] = circuit, CircuitLevels(circuit, Device(device))
        if self.backend == "auto" and not device_wins(*sizes, prepared[device][1].depth):
            return None
        first = positive.detach().to(device, torch.float64)
        second = (-first if self.logits else 1 - first) if negative is None else negative.detach().to(first)
        if first.shape[-1:] != (self.formula.variables,) or second.shape != first.shape or not first.numel():
            return None
        sides = torch.stack([first, second]).view(2, -1, first.shape[-1]).permute(2, 0, 1)
        try:
            values, gradients = counted(prepared[device][1], sides, self.logits, self.log, gradient)
        except NeedsHost:
            return None
        return values, gradients.flatten(0, 1) if gradient else gradients

    def _on_host(self, sides: list[Array], gradient: bool) -> tuple[Array, Array]:
        """The values, and their gradient by the circuit's leaves."""
        count = self._of_logits if self.logits else self._of_weights
        return count(sides[0], sides[1] if len(sides) > 1 else None, gradient)

    def _of_weights(self, positive: Array, negative: Array | None, gradient: bool) -> tuple[Array, Array]:
        leaves = leaf_matrix(positive, negative, self.formula.variables)
        values, gradients = self.formula.evaluate_leaves(leaves, gradient)
        if self.log:
            return np.where(values.mantissa < 0, np.nan, values.log()), gradients
        counts = values.floats()
        gradients *= counts
        if gradient and (odd := (np.abs(counts) < SAFELY_ABOVE_ZERO) | ~np.isfinite(gradients).all(axis=0)).any():
            # A count of 0 has no logarithm, but does have a gradient.
            gradients[:, odd] = self.formula.circuit.wide_gradient(leaves[:, odd], np.ones((1, odd.sum())))[1].floats()
        return counts, gradients

    def _of_logits(self, logits: Array, _: Array | None, gradient: bool) -> tuple[Array, Array]:
        """The gradients are such that the true literal's less the false one's is the derivative by the logit."""
        logs = -np.logaddexp(0, leaf_matrix(-logits, logits, self.formula.variables))
        chances, circuit = np.exp(logs), self.formula.circuit
        if logs.min(initial=0) > SMALLEST_LOG:
            values, shares = circuit.value_and_log_gradient(chances, True, gradient=gradient)
            shares = shares * chances
        else:
            leaves = Wide.of_logs(logs)
            roots, gradients = circuit.wide_gradient(leaves, np.ones((1, logs.shape[1])))
            values, shares = roots[0], (gradients * leaves / roots).floats()
        shares[::2] *= chances[1::2]
        shares[1::2] *= chances[::2]
        return (values.log(), shares) if self.log else (values.floats(), shares * values.floats())
