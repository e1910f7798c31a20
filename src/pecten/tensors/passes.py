"""A forward pass of the kernels over a grounded program, for inputs that are tensors."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from pecten.errors import Diagnostic, data_error, warn
from pecten.provenance.arrays import pulled
from pecten.provenance.base import ESTIMATE, Draws, Evaluation, Provenance
from pecten.runtime.jit import Array
from pecten.tensors.autograd import attach
from pecten.tensors.conversion import as_array, like, result_model
from pecten.tensors.stored import current_tags
from pecten.tensors.tags import wants_gradient

STEEP = 1e3  # A loss whose slope is above this at an output of 0 is taking that output's logarithm.


class Evaluable(Protocol):
    """What this module needs of `batch.grounded.Grounded`."""

    provenance: Provenance

    @property
    def has_second_derivatives(self) -> bool: ...

    def derives_any(self, samples: Array) -> bool: ...

    def weights(self, vectors: Iterable[Array]) -> Array: ...

    def evaluate(self, weights: Array, gradient: bool, log: bool, draws: Draws) -> Evaluation: ...

    def shares(self, gradients: Array) -> list[Array]: ...

    def shifted(self, weights: Array, offsets: Sequence[Array]) -> Array: ...


class HostPass:
    """It is the tape of its own values. Any thread may call `evaluate`."""

    def __init__(self, grounded: Evaluable, tensors: Sequence[Tensor], weights: Array, log: bool, draws: Draws) -> None:
        self.grounded, self.tensors, self.weights, self.log, self.draws = grounded, tensors, weights, log, draws
        self._shapes = [each.shape if each.requires_grad else None for each in tensors]
        self._underflowed: Array | None = None

    @classmethod
    def of(cls, grounded: Evaluable, tensors: Sequence[Tensor], log: bool, draws: Draws) -> "HostPass":
        return cls(grounded, tensors, grounded.weights(map(as_array, tensors)), log, draws)

    def evaluate(self, gradient: bool) -> "HostPass":
        self.evaluation = self.grounded.evaluate(self.weights, gradient, self.log, self.draws)
        return self

    def values(self, model: Tensor, scalar: bool = False) -> Tensor:
        """With `scalar`, the one column loses its axis here, which saves PyTorch an operation each way."""
        values = self.evaluation.values
        tensor = like(values[:, 0] if scalar else values, model)
        if self.grounded.provenance.probabilistic and not self.log and values.size:
            least = _smallest_normal(model.dtype)
            if values.min() < least:
                self._note_underflow(least, model.dtype)
        return tensor

    def _note_underflow(self, least: float, dtype: torch.dtype) -> None:
        values = self.evaluation.values
        self._underflowed = (values < least) & (values > 0)
        (lost,) = (values.max(1) < least).nonzero()
        if not len(lost) or not self.grounded.derives_any(lost):
            return
        if not self._underflowed[lost].any() and _may_underflow(self.weights):
            logs = self.grounded.evaluate(self.weights, False, True, self.draws).values
            self._underflowed = (values < least) & (logs > -np.inf)
        if self._underflowed[lost].any():
            _warn_of_underflow(f"every output of a sample is too small for {dtype}")

    def gradients(self, seeds: Tensor) -> list[Tensor | None]:
        weighting = np.ascontiguousarray(as_array(seeds), np.float64).reshape(self.evaluation.values.shape)
        if self._underflowed is not None and (np.abs(weighting[self._underflowed]) > STEEP).any():
            _warn_of_underflow(f"the loss depends on an output that is too small for {seeds.dtype}")
        shares = self.grounded.shares(self._pulled(self.evaluation, weighting))
        gradients: list[Tensor | None] = []
        for share, tensor, shape in zip(shares, self.tensors, self._shapes):
            if shape is not None and self.log:  # The slope of a logarithm may be too steep for the input's dtype.
                largest = torch.finfo(tensor.dtype).max / 4
                if share.size and not -largest < share.min() <= share.max() < largest:
                    share = share.clip(-largest, largest)
            gradients.append(None if shape is None else like(share.reshape(shape), tensor))
        return gradients

    def _pulled(self, evaluation: Evaluation, seeds: Array) -> Array:
        if self.log:  # The loss may have a slope of NaN at an impossible output that it does not depend on.
            seeds = np.where(evaluation.values == -np.inf, 0.0, seeds)
        return pulled(evaluation, seeds)

    def nearby(self, offsets: list[Array], seeds: Array) -> list[Array]:
        if not self.grounded.has_second_derivatives or self.evaluation.method == ESTIMATE:
            hint = "use `diffexact`, and neither `normalize` nor `softmax` in the program"
            raise data_error("second-derivative", "this result has no second derivative", hint)
        found = self.grounded.evaluate(self.grounded.shifted(self.weights, offsets), True, self.log, self.draws)
        gradients = self._pulled(found, seeds.reshape(found.values.shape))
        return [np.where(np.isfinite(found.values), found.values, 0), *self.grounded.shares(gradients)]


def stored_pass(grounded: Evaluable, stored: Sequence[Tensor], draws: Draws) -> tuple[Evaluation, Tensor]:
    """For a context, whose only tensors are the tags that it stores."""
    tensors = [current_tags(stored)]
    gradient = wants_gradient(tensors)
    found = HostPass.of(grounded, tensors, False, draws).evaluate(gradient)
    values = like(found.evaluation.values, result_model(tensors))
    return found.evaluation, attach(values, found if gradient else None, tensors)


@cache
def _smallest_normal(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).tiny


def _may_underflow(weights: Array) -> bool:
    """Whether the product of a row's weights, or of their complements, could be too small even for float64."""
    sides = np.minimum(weights, 1 - weights)
    return bool(np.log(sides, where=sides > 0, out=np.zeros_like(sides)).sum(1).min() < -700)


def _warn_of_underflow(message: str) -> None:
    hint = "pass `log_prob=True` to the layer, and it gives logarithms, which do not underflow"
    warn(Diagnostic("underflow", f"{message}, so its gradient is lost", None, hint))
