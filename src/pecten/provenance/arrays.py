"""What NumPy and PyTorch spell differently, so that the arithmetic around an evaluator is written once for both."""

from typing import Any

import numpy as np

from pecten.provenance.base import Evaluation
from pecten.runtime.jit import Array


class Arrays:
    """NumPy's spelling. `xp` has the functions that are alike in both libraries."""

    xp: Any = np

    def placed(self, array: Array) -> Any:
        return array

    def on_host(self, array: Any) -> Array:
        return array


NUMPY = Arrays()


def pulled(found: Evaluation, seeds: Any) -> Any:
    """The gradient by the weights, of an evaluation that was made for one."""
    assert found.backward is not None
    return found.backward(seeds)
