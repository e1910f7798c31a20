"""Adam, for a few NumPy arrays."""

from collections.abc import Sequence

import numpy as np

from pecten.runtime.jit import Array

_FLOOR = 0.1  # Losses are sums over queries, so a gradient below this is weak evidence, and takes a short step.


class Adam:
    """Changes `parameters` in place. Each has its own rate, which falls to zero over `steps`."""

    def __init__(self, parameters: Sequence[Array], rates: Sequence[float], steps: int) -> None:
        self._parameters, self._rates, self._steps, self._done = parameters, rates, steps, 0
        self._means = [np.zeros_like(each) for each in parameters]
        self._squares = [np.zeros_like(each) for each in parameters]

    def step(self, gradients: Sequence[Array]) -> None:
        """Descend once."""
        decay = 1 - self._done / self._steps
        self._done += 1
        for value, rate, mean, square, gradient in zip(
            self._parameters, self._rates, self._means, self._squares, gradients
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            size = np.sqrt(square / (1 - 0.99**self._done)) + _FLOOR
            value -= rate * decay / (1 - 0.9**self._done) * mean / size
