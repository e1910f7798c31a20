"""A compiled formula as a PyTorch layer."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from pecten.counting.circuit.circuit import SAFELY_ABOVE_ZERO
from pecten.counting.circuit.wide import Wide
from pecten.counting.compiled import CompiledFormula
from pecten.counting.formula import Formula
from pecten.counting.weights import leaf_matrix
from pecten.nn.device.backends import checked_backend, device_for
from pecten.nn.device.circuits import CircuitLevels
from pecten.nn.device.device import Device, NeedsHost
from pecten.nn.device.formulas import counted
from pecten.runtime.jit import Array

# Below e to this power a float64 weight is about to lose digits.
SMALLEST_LOG = -600.0

# Each layer's circuit on each device. It is kept outside the layer, so that copies and pickles do not hold it.
_PREPARED: WeakKeyDictionary["CircuitLayer", dict[torch.device, Any]] = WeakKeyDictionary()


def _numbers(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()


class _Count(torch.autograd.Function):
    """Each sample has one output, so the forward pass can keep its whole gradient."""

    @staticmethod
    def forward(ctx: Any, layer: "CircuitLayer", positive: torch.Tensor, negative: torch.Tensor | None) -> torch.Tensor:
        wanted, device = any(ctx.needs_input_grad), device_for(layer.backend, [positive, negative])
        found = device and layer.on_device(device, positive, negative, wanted)
        values, slopes = found or layer.on_host(positive, negative, wanted)
        if wanted:
            sides = (slopes[::2] - slopes[1::2],) if negative is None else (slopes[::2], slopes[1::2])
            ctx.slopes = [side.T.reshape(positive.shape) for side in sides]
            ctx.devices = [each.device for each in (positive, negative) if each is not None]
        kind = positive.dtype if positive.is_floating_point() else torch.get_default_dtype()
        return values.reshape(positive.shape[:-1]).to(positive.device, kind)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        scale = upstream.to(ctx.slopes[0].device).unsqueeze(-1)
        slopes = [(side * scale).to(upstream.dtype).to(device) for side, device in zip(ctx.slopes, ctx.devices)]
        return None, slopes[0], slopes[1] if len(slopes) > 1 else None


class CircuitLayer(torch.nn.Module):
    """The probability that a formula holds, from its variables' probabilities [..., variables].

    With `log` it returns the natural logarithm, which cannot underflow; its negative is the semantic loss. With
    `logits` it takes each probability's logit, which keeps the gradient alive where a sigmoid would round to 0 or 1.
    A second argument weighs the false literals, for any weighted count. The formula's own weights are not used.
    It computes on the inputs' device. A `backend` of "numba" or "torch" chooses the evaluator whatever that is.
    """

    backend = "auto"

    def __init__(
        self, formula: Formula | CompiledFormula, log: bool = False, logits: bool = False, backend: str = "auto"
    ) -> None:
        super().__init__()
        self.formula = formula.compile() if isinstance(formula, Formula) else formula
        self.log, self.logits, self.backend = log, logits, checked_backend(backend)

    def extra_repr(self) -> str:
        return f"{self.formula!r}, log={self.log}, logits={self.logits}"

    def forward(self, positive: torch.Tensor, negative: torch.Tensor | None = None) -> torch.Tensor:
        if self.logits and negative is not None:
            raise TypeError("a layer over logits takes one argument")
        return _Count.apply(self, positive, negative)

    def on_device(
        self, device: torch.device, positive: torch.Tensor, negative: torch.Tensor | None, gradient: bool
    ) -> tuple[torch.Tensor, torch.Tensor] | None:
        """None if the kernels must take the call, if only to say what is wrong with it."""
        first = positive.to(device, torch.float64)
        second = (-first if self.logits else 1 - first) if negative is None else negative.to(first)
        if first.shape[-1:] != (self.formula.variables,) or second.shape != first.shape or not first.numel():
            return None
        circuit = self.formula.circuit
        sides = torch.stack([first, second]).view(2, -1, first.shape[-1]).permute(2, 0, 1)
        if device not in (prepared := _PREPARED.setdefault(self, {})) or prepared[device][0] is not circuit:
            prepared[device] = circuit, CircuitLevels(circuit, Device(device))
        try:
            values, slopes = counted(prepared[device][1], sides, self.logits, self.log, gradient)
        except NeedsHost:
            return None
        return values, slopes.flatten(0, 1) if gradient else slopes

    def on_host(
        self, positive: torch.Tensor, negative: torch.Tensor | None, gradient: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        count = self.of_logits if self.logits else self.of_weights
        values, slopes = count(_numbers(positive), None if negative is None else _numbers(negative), gradient)
        return torch.from_numpy(values), torch.from_numpy(slopes)

    def of_weights(self, positive: Array, negative: Array | None, gradient: bool) -> tuple[Array, Array]:
        leaves = leaf_matrix(positive, negative, self.formula.variables)
        values, slopes = self.formula.evaluate_leaves(leaves, gradient)
        if self.log:
            return np.where(values.mantissa < 0, np.nan, values.log()), slopes
        counts = values.floats()
        slopes *= counts
        if gradient and (odd := (np.abs(counts) < SAFELY_ABOVE_ZERO) | ~np.isfinite(slopes).all(axis=0)).any():
            # A count of 0 has no logarithm, but does have a gradient.
            slopes[:, odd] = self.formula.circuit.wide_gradient(leaves[:, odd], np.ones((1, odd.sum())))[1].floats()
        return counts, slopes

    def of_logits(self, logits: Array, _: Array | None, gradient: bool) -> tuple[Array, Array]:
        """The slopes are such that the true literal's less the false one's is the derivative by the logit."""
        logs = -np.logaddexp(0, leaf_matrix(-logits, logits, self.formula.variables))
        chances, circuit = np.exp(logs), self.formula.circuit
        if logs.min(initial=0) > SMALLEST_LOG:
            values, shares = circuit.value_and_log_gradient(chances, True, gradient=gradient)
            shares = shares * chances
        else:
            leaves = Wide.of_logs(logs)
            roots, slopes = circuit.wide_gradient(leaves, np.ones((1, logs.shape[1])))
            values, shares = roots[0], (slopes * leaves / roots).floats()
        shares[::2] *= chances[1::2]
        shares[1::2] *= chances[::2]
        return (values.log(), shares) if self.log else (values.floats(), shares * values.floats())
