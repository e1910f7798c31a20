"""Binary heaps for kernels.

`push`, `pop` and `sort_descending` take int64 keys, least first. `settle` and `drop_top` take small integers whose
keys may change, greatest first; there `places[item]` is an item's position plus one, or 0. `keep_best` uses
those to keep the items of highest score.
"""

from typing import NamedTuple

import numpy as np

from pecten.runtime.jit import Array, routine
from pecten.runtime.pointers import Pointer, i32_pointer, reals

LOW_HALF = (1 << 32) - 1  # A key is `rank << 32 | item`.


@routine
def push(heap: Pointer, size: int, key: int) -> None:
    while size and heap[(size - 1) >> 1] > key:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = key


@routine
def pop(heap: Pointer, size: int) -> None:
    """Move the least of `size` keys from `heap[0]` to `heap[size - 1]`."""
    size -= 1
    key, heap[size], place = heap[size], heap[0], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place], place = heap[child], child
    heap[place] = key


@routine
def sort_descending(keys: Pointer, count: int) -> None:
    if count <= 24:
        for i in range(1, count):
            key, place = keys[i], i
            while place and keys[place - 1] < key:
                keys[place] = keys[place - 1]
                place -= 1
            keys[place] = key
        return
    for i in range(1, count):
        push(keys, i, keys[i])
    for i in range(count, 1, -1):
        pop(keys, i)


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


class BestItems(NamedTuple):
    """The items that `keep_best` has kept, each in a slot. `heap` lists the slots, the worst first."""

    items: Array
    negated_scores: Array
    heap: Array
    places: Array

    @staticmethod
    def empty(capacity: int) -> "BestItems":
        """With `capacity` slots."""
        items, heap, places = np.empty((3, capacity), np.int32)
        return BestItems(items, np.empty(capacity), heap, places)


@routine
def keep_best(best: BestItems, size: int, capacity: int, score: float, item: int) -> int:
    """Offer an item, which displaces the worst once `capacity` are kept. Return the new size."""
    heap, places, keys = i32_pointer(best.heap), i32_pointer(best.places), reals(best.negated_scores)
    if size < capacity:
        slot, places[size] = size, 0
    elif -score < keys[heap[0]]:
        slot = heap[0]
    else:
        return size
    best.items[slot], keys[slot] = item, -score
    return settle(heap, places, keys, size, slot)
