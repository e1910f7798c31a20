"""Several floats side by side as one value of a kernel, on which each operation is a vector instruction.

A loop over a fixed number of lanes would not do: LLVM unrolls it, and Numba leaves the pieces scalar.
A comparison gives 1 or 0 in each lane. Widths and operations must be constants of the kernel.
"""

import json
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pecten.provenance.tracing import Expression

_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"lanes({width})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def operation(expression: Expression) -> str:
    """An expression in `a`, `b` and `c`, in the form that `apply` takes."""
    return json.dumps(expression)


def _emit(context: Any, builder: Any, expression: Expression, arguments: dict[str, Any]) -> Any:
    kind = arguments["a"].type
    if not isinstance(expression, list):
        return arguments[expression] if isinstance(expression, str) else kind([expression] * kind.count)
    name, operands = expression[0], [_emit(context, builder, each, arguments) for each in expression[1:]]
    if name == "if":
        return builder.select(builder.fcmp_unordered("!=", operands[0], kind(None)), *operands[1:])
    if name in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[name])(*operands)
    if name in ("<", "<=", ">", ">=", "==", "!="):
        compare = builder.fcmp_unordered if name == "!=" else builder.fcmp_ordered
        return builder.select(compare(name, *operands), kind([1.0] * kind.count), kind(None))
    signature = types.float64(*[types.float64] * len(operands))
    function, result = context.get_function(getattr(math, "pow" if name == "**" else name), signature), kind(None)
    for lane in map(ir.IntType(32), range(kind.count)):
        value = function(builder, [builder.extract_element(each, lane) for each in operands])
        result = builder.insert_element(result, value, lane)
    return result


@intrinsic(prefer_literal=True)
def apply(_: Any, text: Any, *operands: Any) -> Any:
    """The value of an `operation`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = dict(zip("abc", cgutils.unpack_tuple(builder, args[1])))
        return _emit(context, builder, json.loads(text.literal_value), arguments)

    given = types.StarArgTuple.from_types(operands)
    return (operands[0](text, given), build) if isinstance(text, types.StringLiteral) else None


def _overload(function: Callable[..., Any], symbol: str) -> None:
    text = operation((symbol, "a", "b"))

    @overload(function, strict=False, jit_options={"forceinline": True, "_nrt": False})
    def on_lanes(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(text, a, b)) if isinstance(a, _Lanes) and a == b else None


for _pair in ((operator.add, "+"), (operator.mul, "*"), (operator.lt, "<"), (operator.ne, "!=")):
    _overload(*_pair)

WHERE = operation(("if", "a", "b", "c"))


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, index = context.get_value_type(signature.return_type), ir.IntType(32)
        first = builder.insert_element(kind(None), args[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, kind.count)(None))

    return (_Lanes(width.literal_value)(types.float64, width), build) if isinstance(width, types.Literal) else None


@intrinsic
def any_of(_: Any, lanes: Any) -> Any:
    """Whether some lane is not 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", args[0], args[0].type(None)), ir.IntType(lanes.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes), build


def _address(context: Any, builder: Any, kind: Any, floats: Any, row: Any, lanes: _Lanes) -> Any:
    start = builder.mul(row, row.type(lanes.width))
    if isinstance(kind, types.Array):  # Bounds are being checked.
        array = context.make_array(kind)(context, builder, floats)
        for place in (start, builder.add(start, row.type(lanes.width - 1))):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
        floats = array.data
    return builder.bitcast(builder.gep(floats, [start]), context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, floats: Any, row: Any, width: Any) -> Any:
    """Row number `row` of the matrix behind a pointer from `reals`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, floats, args[0], args[1], signature.return_type), align=8)

    return (
        (_Lanes(width.literal_value)(floats, types.int64, width), build) if isinstance(width, types.Literal) else None
    )


@intrinsic
def store(_: Any, floats: Any, row: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, floats, args[0], args[1], lanes), align=8)
        return context.get_dummy_value()

    return types.void(floats, types.int64, lanes), build
