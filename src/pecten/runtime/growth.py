"""Arrays that grow."""

import numpy as np

from pecten.runtime.jit import Array, kernel


def resized(array: Array, used: int, room: int) -> Array:
    """An array with `room` rows, of which the first `used` are copied."""
    other = np.empty((room, *array.shape[1:]), array.dtype)
    other[:used] = array[:used]
    return other


@kernel
def at_least(array: Array, used: int, size: int) -> Array:
    """The array itself if it has room for `size` elements, or else a larger one that starts with its first `used`."""
    if size <= len(array):
        return array
    larger = np.empty(max(size, 2 * len(array)), array.dtype)
    for i in range(used):
        larger[i] = array[i]
    return larger
