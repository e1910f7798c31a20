"""A circuit's values and gradient. Slots are [slots, samples], in either kind of number."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.nn.device.device import Device
from pecten.nn.device.numbers import Floats
from pecten.nn.device.schedule import GATE, LEAF, Schedule


class Sweep(NamedTuple):
    values: Tensor  # Those of the roots.
    gradient: Callable[[Tensor], Tensor]  # From seeds for the roots to the gradient by the leaves.


class CircuitLevels:
    def __init__(self, circuit: Circuit, device: Device) -> None:
        self._circuit, self._device, first = circuit, device, FIRST_LEAF + circuit.leaves
        kinds = np.where(np.arange(circuit.slots) < first, LEAF, GATE)
        starts, no_cycles = np.pad(circuit.starts, (first, 0)), np.zeros(circuit.slots, np.int32)
        schedule = Schedule.of(kinds, starts, circuit.left, circuit.right, no_cycles, circuit.roots)
        self._places, self._roots = np.argsort(schedule.originals), device.placed(schedule.roots)
        self._constants = device.placed(np.array([[0.0], [1.0]]))
        self._levels = [
            (level.nodes, device.placed(level.heads), device.placed(np.concatenate([level.left, level.right])))
            for level in schedule.levels
        ]
        self.depth = len(schedule.levels)
        # Wide numbers are two floats, and the gradient's circuit has each slot twice and each edge twice.
        self.sample_bytes = 16 * (4 * (circuit.slots + len(circuit.roots)) + 6 * (2 * circuit.edges + circuit.leaves))

    def sweep(self, numbers: Floats, *leaves: Tensor) -> Sweep:
        """The leaves may come in several pieces."""
        constants = numbers.of(self._constants.expand(2, leaves[0].shape[1]))
        nodes = constants.new_zeros(1).expand(self._circuit.nodes, *constants.shape[1:])
        slots = torch.cat([constants, *leaves, nodes])
        for own, heads, children in self._levels:
            numbers.add_up(numbers.times(*slots.index_select(0, children).chunk(2)), heads, slots[own])
        return Sweep(
            slots.index_select(0, self._roots), lambda seeds: self._adjoints.sweep(numbers, slots, seeds).values
        )

    @cached_property
    def _adjoints(self) -> "CircuitLevels":
        """The gradient as a circuit, whose leaves are this one's slots and then the seeds.

        A slot's adjoint is its seeds plus, for each edge that it is on, the head's adjoint times the other factor.
        """
        circuit, slots, roots = self._circuit, self._circuit.slots, len(self._circuit.roots)
        first = FIRST_LEAF + slots + roots
        last = first + slots - 1  # Slot s has its adjoint at last - s.
        heads = np.repeat(np.arange(slots - circuit.nodes, slots), np.diff(circuit.starts))
        targets = np.concatenate([circuit.roots, circuit.left, circuit.right])
        left = np.concatenate([np.arange(first - roots, first), last - heads, last - heads])
        others = FIRST_LEAF + self._places[np.concatenate([circuit.right, circuit.left])]
        right = np.concatenate([np.full(roots, TRUE), others])
        edges = np.flatnonzero((targets != FALSE) & (targets != TRUE))
        edges = edges[np.argsort(-targets[edges], kind="stable")]
        starts = np.append(0, np.cumsum(np.bincount(targets[edges], minlength=slots)[::-1]))
        arrays = (starts, left[edges], right[edges], last - FIRST_LEAF - np.arange(circuit.leaves))
        return CircuitLevels(Circuit(slots + roots, *(each.astype(np.int32) for each in arrays)), self._device)
