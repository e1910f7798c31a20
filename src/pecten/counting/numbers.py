"""The three kinds of number that a sweep of a circuit can carry, behind one set of operations.

An array of slots decides the kind: float64[slots] holds one sample, float64[slots, LANES] holds several
that travel as one vector, and complex128[slots] holds one sample of wide numbers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from pecten.counting.wide import STEP, ZERO_STEPS
from pecten.runtime.jit import inline

LANES = 8
WIDE_ZERO = complex(0.0, ZERO_STEPS)
_UP, _DOWN = 2.0**STEP, 2.0**-STEP
_LARGE, _SMALL = 2.0 ** (STEP // 2), 2.0 ** -(STEP // 2)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="pecten.lanes")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), LANES))


def _kind(slots: Any) -> Any:
    return _Vector() if slots.ndim == 2 else slots.dtype


def _address(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    kind = context.get_value_type(_kind(signature.args[0]))
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    slot = context.cast(builder, args[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [slot], inbounds=True), kind


@intrinsic
def load(_: Any, slots: Any, slot: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, kind = _address(context, builder, signature, args)
        return builder.load(address, align=8, typ=kind)

    return _kind(slots)(slots, slot), build


@intrinsic
def store(_: Any, slots: Any, slot: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args)[0], align=8)
        return context.get_dummy_value()

    return types.void(slots, slot, _kind(slots)), build


@intrinsic
def _plain_add_product(_: Any, total: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(args[1], args[2]))

    return total(total, first, second), build


@inline
def _normalised(mantissa: float, steps: float) -> complex:
    if abs(mantissa) >= _LARGE:
        return complex(mantissa * _DOWN, steps + 1)
    if abs(mantissa) < _SMALL:
        return complex(mantissa * _UP, steps - 1) if mantissa != 0 else WIDE_ZERO
    return complex(mantissa, steps)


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


@overload(add_product, jit_options={"_nrt": False, "forceinline": True})
def _add_product(total: Any, first: Any, second: Any) -> Any:
    def wide(total: Any, first: Any, second: Any) -> Any:
        return wide_sum(total, wide_product(first, second))

    def plain(total: Any, first: Any, second: Any) -> Any:
        return _plain_add_product(total, first, second)

    return wide if total == types.complex128 else plain
