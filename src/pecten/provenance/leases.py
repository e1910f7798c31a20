"""Large arrays that are handed on from call to call. Touching fresh memory takes longer than evaluating into it."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from pecten.runtime.jit import Array

LEAST_FLOATS, MOST_FLOATS = 1 << 13, 1 << 23  # The allocator itself reuses smaller ones.

_idle: deque[Array] = deque(maxlen=4)


def leased(*shape: int) -> Array:
    """Uninitialised floats. Their memory is reused once this very array is gone, so no view may outlive it."""
    size = math.prod(shape)
    if not LEAST_FLOATS <= size <= MOST_FLOATS:
        return np.empty(shape)
    memory = None
    with suppress(IndexError):  # Another thread may take the last one.
        for _ in range(len(_idle)):
            if size <= len(idle := _idle.popleft()) <= 2 * size:
                memory = idle
                break
            _idle.append(idle)
    memory = np.empty(size) if memory is None else memory
    lease = memory[:size].reshape(shape)
    weakref.finalize(lease, _idle.append, memory).atexit = False
    return lease
