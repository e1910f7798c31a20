"""A heap and a sort of int64 keys, for kernels."""

from pecten.runtime.jit import routine
from pecten.runtime.pointers import Pointer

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
