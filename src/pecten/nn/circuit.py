"""A compiled formula as a PyTorch layer."""

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from pecten.counting.compiled import CompiledFormula
from pecten.counting.formula import Formula
from pecten.counting.weights import leaf_matrix
from pecten.counting.wide import Wide
from pecten.runtime.jit import Array

# Below e to this power a float64 weight is about to lose digits.
SMALLEST_LOG = -600.0


def _numbers(tensor: torch.Tensor) -> Array:
    return tensor.detach().to("cpu", torch.float64).numpy()


class _Count(torch.autograd.Function):
    """Each sample has one output, so the forward pass can keep its whole gradient."""

    @staticmethod
    def forward(ctx: Any, layer: "CircuitLayer", positive: torch.Tensor, negative: torch.Tensor | None) -> torch.Tensor:
        first, second, wanted = (
            _numbers(positive),
            None if negative is None else _numbers(negative),
            any(ctx.needs_input_grad),
        )
        values, slopes = (layer.of_logits if layer.logits else layer.of_weights)(first, second, wanted)
        if wanted:
            sides = (slopes[::2] - slopes[1::2],) if negative is None else (slopes[::2], slopes[1::2])
            ctx.slopes = [torch.from_numpy(side.T.reshape(first.shape)) for side in sides]
        kind = positive.dtype if positive.is_floating_point() else torch.get_default_dtype()
        return torch.from_numpy(values.reshape(first.shape[:-1])).to(positive.device, kind)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        scale = upstream.cpu().unsqueeze(-1)
        slopes = [(side * scale).to(upstream.dtype).to(upstream.device) for side in ctx.slopes]
        return None, slopes[0], slopes[1] if len(slopes) > 1 else None


class CircuitLayer(torch.nn.Module):
    """The probability that a formula holds, from its variables' probabilities [..., variables].

    With `log` it returns the natural logarithm, which cannot underflow; its negative is the semantic loss. With
    `logits` it takes each probability's logit, which keeps the gradient alive where a sigmoid would round to 0 or 1.
    A second argument weighs the false literals, for any weighted count. The formula's own weights are not used.
    """

    def __init__(self, formula: Formula | CompiledFormula, log: bool = False, logits: bool = False) -> None:
        super().__init__()
        self.formula = formula.compile() if isinstance(formula, Formula) else formula
        self.log, self.logits = log, logits

    def extra_repr(self) -> str:
        return f"{self.formula!r}, log={self.log}, logits={self.logits}"

    def forward(self, positive: torch.Tensor, negative: torch.Tensor | None = None) -> torch.Tensor:
        if self.logits and negative is not None:
            raise TypeError("a layer over logits takes one argument")
        return _Count.apply(self, positive, negative)

    def of_weights(self, positive: Array, negative: Array | None, gradient: bool) -> tuple[Array, Array]:
        leaves = leaf_matrix(positive, negative, self.formula.variables)
        values, slopes = self.formula.evaluate_leaves(leaves, gradient)
        if self.log:
            return np.where(values.mantissa < 0, np.nan, values.log()), slopes
        counts = values.floats()
        slopes *= counts
        if gradient and (odd := (np.abs(counts) < 1e-250) | ~np.isfinite(slopes).all(axis=0)).any():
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
