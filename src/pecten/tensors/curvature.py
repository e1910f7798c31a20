"""Second derivatives, as differences of exact gradients in float64. They are good to about eight digits."""

from collections.abc import Callable, Sequence

import numpy as np

from pecten.errors import data_error
from pecten.runtime.jit import Array

STEPS = (1e-5, 1e-7, 1e-9)  # A smaller one is tried if a tie or a clamp lies within reach of the larger.


def along(function: Callable[[list[Array]], list[Array]], point: Sequence[Array], way: Sequence[Array]) -> list[Array]:
    """The derivative of `function`, which takes offsets from `point`, in the direction `way`.

    The direction is split into two that both lead towards 1/2, so that no probability leaves [0, 1].
    """
    inward = [(each < 0.5) == (part > 0) for each, part in zip(point, way)]
    forth = _one_sided(function, [np.where(mask, part, 0) for mask, part in zip(inward, way)])
    back = _one_sided(function, [np.where(mask, 0, -part) for mask, part in zip(inward, way)])
    return [a - b for a, b in zip(forth, back)]


def _one_sided(function: Callable[[list[Array]], list[Array]], way: list[Array]) -> list[Array]:
    """The point itself is left out, since at a tie it may take another side than its neighbours do."""
    size = max(float(np.abs(part).max(initial=0)) for part in way) or 1.0
    for step in STEPS:
        samples = list(zip(*(function([part * (i * step / size) for part in way]) for i in (1, 2, 3))))
        if all(_is_smooth(*each) for each in samples):
            return [(8 * (b - a) - 3 * (c - a)) * (size / (2 * step)) for a, b, c in samples]
    message = "there is no second derivative at these inputs, which are at a tie, a clamp or a logarithm of zero"
    raise data_error("second-derivative", message, "move them slightly, or use `diffexact`, which has no ties")


def _is_smooth(a: Array, b: Array, c: Array) -> bool:
    bend, slope, level = (np.abs(each).max(initial=0) for each in (a - 2 * b + c, c - a, b))
    return bool(bend <= 1e-3 * slope + 1e-12 * level + 1e-15)
