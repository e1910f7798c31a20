"""Small routines that several kernels share: random numbers and a bounded heap."""

from pecten.runtime.jit import inline, int64, routine, uint64
from pecten.runtime.pointers import Pointer


@inline
def scramble(value: int) -> int:
    """The SplitMix64 finaliser, as a number that is never negative."""
    mixed = uint64(value) * uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64((mixed ^ (mixed >> uint64(31))) >> uint64(1))


@inline
def between(draw: int, start: int, stop: int) -> int:
    """A uniform choice from `range(start, stop)`, decided by the counter `draw`."""
    return start + (((scramble(draw) >> 31) * (stop - start)) >> 32)


@routine
def keep_best(scores: Pointer, items: Pointer, size: int, capacity: int, score: float, item: int) -> int:
    """Offer an item to a heap of the `capacity` best, whose worst is at 0. Returns the heap's new size."""
    if size < capacity:
        place = size
        while place > 0 and scores[(place - 1) >> 1] > score:
            scores[place], items[place] = scores[(place - 1) >> 1], items[(place - 1) >> 1]
            place = (place - 1) >> 1
        scores[place], items[place] = score, item
        return size + 1
    if score > scores[0]:
        place, child = 0, 1
        while child < size:
            child += child + 1 < size and scores[child + 1] < scores[child]
            if scores[child] >= score:
                break
            scores[place], items[place] = scores[child], items[child]
            place, child = child, 2 * child + 1
        scores[place], items[place] = score, item
    return size
