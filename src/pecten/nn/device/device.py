"""What every evaluator on a device needs: its arrays, a bound on its memory, and loops that seldom wait."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pecten.provenance.arrays import Arrays, pulled
from pecten.provenance.base import FIXED, Draws, Evaluation
from pecten.runtime.jit import Array

CHUNK_BYTES = 1 << 30  # The working memory of the samples that are evaluated together.
MOST_BYTES = 4 << 30  # That of one sample.


class NeedsHost(Exception):
    """Only the kernels can give this step's result."""


class Device(Arrays):
    xp = torch

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def placed(self, array: Array) -> Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self.device, non_blocking=True)

    def on_host(self, array: Tensor) -> Array:
        return array.numpy(force=True)


class Chunked:
    """An evaluator whose weights, values and seeds are float64 tensors. It takes a large batch in chunks."""

    def sample_bytes(self, inputs: int) -> int:
        """Roughly the memory that one sample needs for both passes."""
        raise NotImplementedError

    def evaluate(self, weights: Tensor, gradient: bool, log: bool) -> Evaluation:
        raise NotImplementedError

    def __call__(self, weights: Any, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        chunks = weights.split(chunk_size(self.sample_bytes(weights.shape[1])))
        if len(chunks) == 1:
            return self.evaluate(weights, gradient, log)
        parts: Any = [self(chunk, False, log) for chunk in chunks]

        def backward(seeds: Any) -> Any:
            # Each chunk is evaluated again, since keeping what its reverse pass needs would take the memory.
            shares = seeds.split(len(chunks[0]))
            return torch.cat([pulled(self(chunk, True, log), share) for chunk, share in zip(chunks, shares)])

        values, kept = torch.cat([part.values for part in parts]), torch.cat([part.kept for part in parts])
        return evaluation(values, kept, backward if gradient else None, parts[0].method)


def chunk_size(sample_bytes: int) -> int:
    if sample_bytes > MOST_BYTES:
        raise NeedsHost
    return max(1, CHUNK_BYTES // sample_bytes)


def evaluation(values: Any, kept: Any, backward: Callable[[Any], Any] | None, method: str | None = None) -> Evaluation:
    """An `Evaluation` that holds tensors where the kernels' hold arrays."""
    return Evaluation(values, kept, backward, method)


class Rounds:
    """Repeats a step until it changes nothing.

    Asking makes the host wait for the device, so it asks only after a few more rounds than the last call needed.
    """

    def __init__(self) -> None:
        self._usual = 4

    def settle(self, step: Callable[[], Tensor], most: float = math.inf) -> bool:
        """`step` says whether it changed anything. False if it still does after `most` rounds."""
        changes: list[Tensor] = []
        while len(changes) <= most:
            changes += [step() for _ in range(max(2, len(changes) // 2) if changes else self._usual)]
            needed = int(torch.stack(changes).sum())
            if needed < len(changes):
                self._usual = needed + 2 + needed // 8
                return True
        return False
