"""The bounded heap and the hash, against sorting and counting."""

import numpy as np
import pytest

from pecten.runtime.jit import lean_kernel
from pecten.runtime.structures.heaps import BestItems, keep_best
from pecten.runtime.structures.slots import mixed, mixed_words


@lean_kernel
def _offer_all(best, scores):
    size = np.int64(0)
    for item in range(len(scores)):
        size = keep_best(best, size, len(best.items), scores[item], item)
    return size


@lean_kernel
def _mix_all(values, out):
    for i in range(len(values)):
        out[i] = mixed(0, values[i])


@pytest.mark.parametrize("capacity", [1, 2, 7, 40])
def test_the_best_items_are_kept_each_time_that_the_heap_is_used(capacity):
    random, best = np.random.default_rng(capacity), BestItems.empty(capacity)
    for count in (100, 0, 5, 300):
        scores = random.integers(30, size=count) / 7
        kept = best.items[: _offer_all(best, scores)]
        assert len(set(kept)) == len(kept)
        assert sorted(scores[kept]) == sorted(scores)[-capacity:]


def test_arrays_are_mixed_as_kernels_mix_words():
    values, expected = np.arange(-50, 50) * 3**37, np.empty(100, np.int64)
    _mix_all(values, expected)
    assert mixed_words(values).tolist() == expected.view(np.uint64).tolist()
