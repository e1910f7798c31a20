"""The probability that one of a few proofs holds, by inclusion and exclusion."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pecten.nn.device.device import Device
from pecten.nn.device.literals import Literals, looked_up

MOST_PROOFS = 10  # Time and memory double with each.


class ProofCounter:
    def __init__(self, literals: Literals, proofs: int, device: Device) -> None:
        members = np.arange(1, 1 << proofs)[:, None] >> np.arange(proofs) & 1
        self._literals, self.subsets = literals, len(members)
        self._left_out, self._signs = (
            device.placed(members[..., None] == 0),
            device.placed(members.sum(1) % 2 * 2.0 - 1),
        )

    def __call__(self, proofs: Tensor, weights: Tensor, log: bool) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The values of `proofs[samples, roots, proofs, width]`, and the way from their seeds to the gradient.

        A product is kept as its sign, its number of zeros and the logarithm of the rest, so it cannot underflow,
        and a factor of 0 still has its derivative.
        """
        literals, signed = self._literals, self._literals.signed(weights)
        subsets = torch.where(self._left_out, literals.pad, literals.without_free(proofs)[:, :, None])
        subsets = literals.united(subsets.flatten(-2))
        # A group's factor, which stands at its first literal, is its true member's weight, or 1 less its false ones'.
        starts = literals.group_starts(subsets, subsets)
        factors = (subsets & 1).double().scatter_add_(-1, starts, looked_up(signed, subsets))
        is_zero = factors <= 0 if log else factors == 0
        factors.masked_fill_(is_zero, 1)
        logs, zeros = factors.abs().log_(), is_zero.sum(-1)
        sizes, signs = logs.sum(-1), self._signs * factors.sign().prod(-1)
        terms = sizes.masked_fill(zeros > 0, -math.inf)
        scale = terms.amax(-1, keepdim=True).nan_to_num(neginf=0.0) if log else terms.new_zeros(1)
        totals = (signs * (terms - scale).exp()).sum(-1)
        values = (totals.clamp(min=0).log() + scale[..., 0]).clamp(max=0) if log else totals.clamp(0, 1)

        def backward(seeds: Tensor) -> Tensor:
            seeds = torch.where(totals > 0, seeds / totals, 0) if log else seeds
            others = ((sizes - scale)[..., None] - logs).exp() * factors.sign() * (signs * seeds[..., None])[..., None]
            slopes = others.masked_fill_(zeros[..., None] > is_zero, 0).gather(-1, starts)
            by_signed = torch.zeros_like(signed).scatter_add_(1, subsets.flatten(1).long(), slopes.flatten(1))
            return literals.pull_back(by_signed)

        return values, backward
