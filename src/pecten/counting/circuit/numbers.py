"""The three kinds of number that a sweep of a circuit can carry, behind one set of operations.

An array of slots decides the kind: float64[slots] holds one sample, float64[slots, LANES] holds several
that travel as one vector, and complex128[slots] holds one sample of wide numbers.
"""

import math
from typing import Any

from numba import types
from numba.extending import overload

from pecten.counting.circuit.wide import STEP, ZERO_STEPS
from pecten.runtime.intrinsics import lanes
from pecten.runtime.jit import Array, inline, uint64
from pecten.runtime.pointers import reals

LANES = 8
WIDE_ZERO = complex(0.0, ZERO_STEPS)
_LARGEST = 1e305
_UP, _DOWN = 2.0**STEP, 2.0**-STEP
_LARGE, _SMALL = 2.0 ** (STEP // 2), 2.0 ** -(STEP // 2)


def load(slots: Array, slot: int) -> Any:
    """A slot's number, in kernels."""


@overload(load, strict=False, jit_options=lanes.INLINE)
def _load(slots: Any, slot: Any) -> Any:
    if slots.ndim == 2:
        return lambda slots, slot: lanes.load(reals(slots), slot, LANES)
    return lambda slots, slot: slots[uint64(slot)]


def store(slots: Array, slot: int, value: Any) -> None:
    """Set a slot's number, in kernels."""


@overload(store, strict=False, jit_options=lanes.INLINE)
def _store(slots: Any, slot: Any, value: Any) -> Any:
    def single(slots: Any, slot: Any, value: Any) -> None:
        slots[uint64(slot)] = value

    return single if slots.ndim == 1 else lambda slots, slot, value: lanes.store(reals(slots), slot, value)


@inline
def _normalised(mantissa: float, steps: float) -> complex:
    if abs(mantissa) >= _LARGE:
        return complex(mantissa * _DOWN, steps + 1)
    if abs(mantissa) < _SMALL:
        return complex(mantissa * _UP, steps - 1) if mantissa != 0 else WIDE_ZERO
    return complex(mantissa, steps)


@inline
def widened(number: float) -> complex:
    once = _normalised(number, 0.0)
    return _normalised(once.real, once.imag)


@inline
def narrowed(number: complex) -> float:
    """The nearest float, but small enough that the difference of two is a number."""
    if number.imag == 0:
        return number.real
    return min(max(math.ldexp(number.real, STEP * int(min(max(number.imag, -4), 4))), -_LARGEST), _LARGEST)


@inline
def wide_product(first: complex, second: complex) -> complex:
    return _normalised(first.real * second.real, first.imag + second.imag)


@inline
def wide_sum(first: complex, second: complex) -> complex:
    if first.imag == second.imag:
        return _normalised(first.real + second.real, first.imag)
    if first.imag < second.imag:
        first, second = second, first
    return _normalised(first.real + second.real * _DOWN, first.imag) if first.imag == second.imag + 1 else first


@inline
def wide_above(first: complex, second: complex) -> bool:
    """Whether `first > second`, where neither is negative."""
    return first.real > second.real if first.imag == second.imag else first.imag > second.imag


def add_product(total: Any, first: Any, second: Any) -> Any:
    """`total + first * second`, in kernels."""


@overload(add_product, strict=False, jit_options=lanes.INLINE)
def _add_product(total: Any, first: Any, second: Any) -> Any:
    if total == types.complex128:
        return lambda total, first, second: wide_sum(total, wide_product(first, second))
    return lambda total, first, second: total + first * second
