"""Arrays that grow."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from pecten.runtime.jit import Array, kernel

WORTH_MAPPING = 4 << 20  # Bytes.
_HUGE_PAGE = 2 << 20


def resized(array: Array, used: int, room: int) -> Array:
    """An array with `room` rows, of which the first `used` are copied."""
    other = np.empty((room, *array.shape[1:]), array.dtype)
    other[:used] = array[:used]
    return other


class GrowingArray:
    """On Linux a large one grows by having its pages mapped anew, so it is neither copied nor in memory twice."""

    def __init__(self, dtype: Any, *row_shape: int) -> None:
        self.rows: Array = np.empty((0, *row_shape), dtype)
        self._pages: mmap.mmap | None = None

    def resize(self, used: int, room: int) -> None:
        """Have at least `room` rows, and keep the first `used`. Views of the old rows stay valid."""
        dtype, row_shape = self.rows.dtype, self.rows.shape[1:]
        row_bytes = dtype.itemsize * math.prod(row_shape)
        if room * row_bytes < WORTH_MAPPING or sys.platform != "linux":
            self.rows = resized(self.rows, used, room)
            return

        def view(pages: mmap.mmap) -> Array:
            return np.frombuffer(pages, dtype, len(pages) // row_bytes * math.prod(row_shape)).reshape(-1, *row_shape)

        size = -(-room * row_bytes // _HUGE_PAGE) * _HUGE_PAGE
        try:
            if self._pages is not None:
                self.rows = np.empty((0, *row_shape), dtype)
                try:
                    with suppress(BufferError):  # Someone holds a view, so the pages must stay where they are.
                        self._pages.resize(size)
                        return
                finally:
                    self.rows = view(self._pages)
            pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError from error
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        rows = view(pages)
        rows[:used] = self.rows[:used]
        self.rows, self._pages = rows, pages


@kernel
def at_least(array: Array, used: int, size: int) -> Array:
    """The array itself if it has room for `size` elements, or else a larger one that starts with its first `used`."""
    if size <= len(array):
        return array
    larger = np.empty(max(size, 2 * len(array)), array.dtype)
    for i in range(used):
        larger[i] = array[i]
    return larger
