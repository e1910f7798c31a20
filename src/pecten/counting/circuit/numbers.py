"""The kinds of number that a sweep of a circuit can carry, behind one set of operations.

The slots decide the kind. float64[slots] holds one sample, and float64[slots, LANES] several that travel as one vector.
A pair of such arrays holds *wide* numbers, which never underflow: `mantissa * 2 ** exponent`, both as floats.
Arithmetic on those has no branch, so each lane keeps an exponent of its own.
"""

from typing import Any

from numba import types
from numba.extending import overload

from pecten.runtime.intrinsics import lanes
from pecten.runtime.intrinsics.lanes import apply, operation
from pecten.runtime.jit import Array, inline
from pecten.runtime.pointers import reals

LANES = 8
ZERO_EXPONENT = -1e15  # So that 0 is negligible in any sum.
_LARGER = operation(("max", "a", "b"))
_ALIGNED = operation(("*", "a", ("2^", ("max", ("-", "b", "c"), -1023.0))))  # a * 2^b, over the exponent c.
_EXCESS = operation(("min", ("exponent", "a"), 1022.0))
_REDUCED = operation(("*", "a", ("2^", ("-", 0.0, "b"))))
_RAISED = operation(("if", "a", ("+", "b", "c"), ZERO_EXPONENT))
_RECIPROCAL = operation(("if", "a", ("/", 2.0, "a"), 0.0))
_NEGATED = operation(("if", "a", ("-", -1.0, "b"), ZERO_EXPONENT))
# The nearest float, but small enough that the difference of two is a number.
_NARROWED = operation(("*", "a", ("2^", ("min", ("max", "b", -1023.0), 1000.0))))


def load(slots: Any, slot: int) -> Any:
    """A slot's number, in kernels."""


@overload(load, strict=False, jit_options=lanes.INLINE)
def _load(slots: Any, slot: Any) -> Any:
    if isinstance(slots, types.BaseTuple):
        return lambda slots, slot: (load(slots[0], slot), load(slots[1], slot))
    if slots.ndim == 2:
        return lambda slots, slot: lanes.load(reals(slots), slot, LANES)
    return lambda slots, slot: lanes.load(reals(slots), slot, 1)


def store(slots: Any, slot: int, value: Any) -> None:
    """Set a slot's number, in kernels."""


@overload(store, strict=False, jit_options=lanes.INLINE)
def _store(slots: Any, slot: Any, value: Any) -> Any:
    def both(slots: Any, slot: Any, value: Any) -> None:
        lanes.store(reals(slots[0]), slot, value[0])
        lanes.store(reals(slots[1]), slot, value[1])

    if isinstance(slots, types.BaseTuple):
        return both
    return lambda slots, slot, value: lanes.store(reals(slots), slot, value)


def add_product(total: Any, first: Any, second: Any) -> Any:
    """`total + first * second`, in kernels. The factors must be `normalised`, and the total need not be."""


@overload(add_product, strict=False, jit_options=lanes.INLINE)
def _add_product(total: Any, first: Any, second: Any) -> Any:
    def wide(total: Any, first: Any, second: Any) -> Any:
        mantissa, own = first[0] * second[0], first[1] + second[1]
        exponent = apply(_LARGER, total[1], own)
        return apply(_ALIGNED, total[0], total[1], exponent) + apply(_ALIGNED, mantissa, own, exponent), exponent

    return wide if isinstance(total, types.BaseTuple) else lambda total, first, second: total + first * second


def normalised(number: Any) -> Any:
    """The same number, in kernels. A wide one then has a mantissa of 0, or from 1 to 4 in size."""


@overload(normalised, strict=False, jit_options=lanes.INLINE)
def _normalised(number: Any) -> Any:
    def wide(number: Any) -> Any:
        excess = apply(_EXCESS, number[0])
        return apply(_REDUCED, number[0], excess), apply(_RAISED, number[0], number[1], excess)

    return wide if isinstance(number, types.BaseTuple) else lambda number: number


@inline
def inverse(number: Any) -> Any:
    """1 over a wide number that is normalised, or 0 for 0."""
    return apply(_RECIPROCAL, number[0]), apply(_NEGATED, number[0], number[1])


@inline
def narrowed(number: Any) -> Any:
    """A wide number that is normalised, as floats."""
    return apply(_NARROWED, number[0], number[1])


@inline
def put(slots: tuple[Array, Array], place: int, mantissa: float, exponent: float) -> None:
    """Set one lane of a wide slot, by its place in the flat arrays. The slot is then to be normalised."""
    is_tiny = abs(mantissa) < 1e-290  # A subnormal float has no exponent to read.
    reals(slots[0])[place] = mantissa * 2.0**128 if is_tiny else mantissa
    reals(slots[1])[place] = exponent - 128 if is_tiny else exponent
