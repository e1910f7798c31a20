"""Proofs as rows of a tensor.

A row holds a proof's literals in ascending order, and then PAD. Literals are numbered in the kernels' order, from 2:
even if positive, and a group's side by side. A row that begins with NEVER is no proof.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pecten.nn.device.device import Device
from pecten.provenance.proofs.store import COST_OF_ZERO, COST_SCALE, FREE
from pecten.runtime.jit import Array

NEVER = 0


class Literals:
    """`keys` has the positive literal of each variable, as the kernels write it. `negates` if any is negated."""

    def __init__(self, keys: Array, negates: bool, device: Device) -> None:
        order = np.argsort(keys)
        groups, free = keys[order] >> 32, np.pad((keys[order] & FREE != 0).repeat(2), 2)
        codes = np.arange(2 * len(keys) + 4, dtype=np.int32)
        firsts = np.concatenate([codes[:2], 2 + 2 * np.searchsorted(groups, groups).repeat(2), codes[-2:]])
        self.pad, self.of_variables = int(codes[-1]), 2 + 2 * np.argsort(order).astype(np.int32)
        has_groups = bool((groups[1:] == groups[:-1]).any())
        self._conflicts = negates or has_groups
        self.implies_negations = negates and has_groups  # A true member of a group implies that the others are false.
        self._order, self._firsts = device.placed(order), device.placed(firsts.astype(np.int32))
        self._free, opposites = device.placed(free), codes ^ 1
        opposites[[NEVER, self.pad]] = self.pad, NEVER
        self.opposites = device.placed(opposites)

    def _by_literal(self, positive: Tensor, negative: Tensor) -> Tensor:
        """[samples, literals] from two of [samples, variables]. NEVER and PAD get 0."""
        return pad(torch.stack([positive, negative], -1).index_select(1, self._order).flatten(1), (2, 2))

    def costs(self, weights: Tensor) -> Tensor:
        """Each literal's -ln p in fixed point."""
        chances = torch.stack([weights, 1 - weights]).clamp(max=1)
        costs = torch.where(chances > 0, -chances.log() * COST_SCALE, COST_OF_ZERO).long()
        return self._by_literal(*costs).masked_fill_(self._free, 0)

    def signed(self, weights: Tensor) -> Tensor:
        """Each literal's weight, with a minus if it is negative."""
        return self._by_literal(weights, -weights)

    def pull_back(self, by_signed: Tensor) -> Tensor:
        """From the gradient by `signed(weights)` to that by the weights."""
        slopes = by_signed[:, 2:-2:2] - by_signed[:, 3:-2:2]
        return torch.empty_like(slopes).index_copy_(1, self._order, slopes)

    def without_free(self, proofs: Tensor) -> Tensor:
        return proofs.masked_fill(self._free[proofs], self.pad)

    def group_starts(self, proofs: Tensor, literals: Tensor) -> Tensor:
        """For each of `literals`, where its group begins, or would, in the same row of `proofs`."""
        return torch.searchsorted(proofs, self._firsts[literals])

    def only(self, proofs: Tensor, holds: Tensor) -> Tensor:
        """`proofs`, with no proof in the rows where `holds` is false."""
        proofs = proofs.masked_fill(~holds[..., None], self.pad)
        proofs[..., 0].masked_fill_(~holds, NEVER)
        return proofs

    def united(self, literals: Tensor) -> Tensor:
        """The proof that each row of any literals amounts to."""
        literals = literals.sort().values
        earlier = pad(literals[..., :-1], (1, 0), value=-1)
        redundant, holds = literals == earlier, literals[..., 0] != NEVER
        if self._conflicts:
            positive, starts = (literals & 1 == 0) & ~redundant, self.group_starts(literals, literals)
            true_members = torch.zeros_like(literals).scatter_add_(-1, starts, positive.int()).gather(-1, starts)
            holds &= ~((true_members > 1) | (literals == earlier ^ 1)).any(-1)
            redundant |= (true_members > 0) & ~positive
        return self.only(literals.masked_fill_(redundant, self.pad).sort().values, holds)

    def implies(self, new: Tensor, old: Tensor) -> Tensor:
        """Whether each row of `new` implies the same row of `old`."""
        last = new.shape[-1] - 1
        implied = (new.gather(-1, torch.searchsorted(new, old).clamp_(max=last)) == old) | (old == self.pad)
        if self.implies_negations:
            member = new.gather(-1, self.group_starts(new, old).clamp_(max=last))
            is_rival = (self._firsts[member] == self._firsts[old]) & (member != old - 1)
            implied |= is_rival & (old & ~member & 1 == 1)
        return implied.all(-1)

    def lengths(self, proofs: Tensor) -> Tensor:
        return (proofs != self.pad).sum(-1)


def looked_up(table: Tensor, literals: Tensor) -> Tensor:
    """`table[sample, literal]` for literals whose first axis is the sample."""
    return table.gather(1, literals.flatten(1).long()).view(literals.shape)


def rows(proofs: Tensor, places: Tensor) -> Tensor:
    """`proofs[sample, places[sample, i]]`."""
    return proofs.gather(1, places[..., None].expand(-1, -1, proofs.shape[2]))
