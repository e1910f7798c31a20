"""A binary max-heap of small integers, for kernels. `places[item]` is an item's position plus one, or 0."""

from pecten.runtime.jit import routine
from pecten.runtime.pointers import Pointer


@routine
def settle(heap: Pointer, places: Pointer, keys: Pointer, size: int, item: int) -> int:
    """Insert `item`, or move it after its key has changed. Return the new size."""
    at = places[item] - 1
    if at < 0:
        at, size = size, size + 1
    key = keys[item]
    while at and keys[heap[(at - 1) >> 1]] < key:
        heap[at] = heap[(at - 1) >> 1]
        places[heap[at]] = at + 1
        at = (at - 1) >> 1
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and keys[heap[child + 1]] > keys[heap[child]]:
            child += 1
        if keys[heap[child]] <= key:
            break
        heap[at] = heap[child]
        places[heap[at]] = at + 1
        at = child
    heap[at], places[item] = item, at + 1
    return size


@routine
def drop_top(heap: Pointer, places: Pointer, keys: Pointer, size: int) -> int:
    """Remove `heap[0]`, and return the new size."""
    places[heap[0]] = 0
    if size > 1:
        places[heap[size - 1]] = 1
        settle(heap, places, keys, size - 1, heap[size - 1] + 0)
    return size - 1
