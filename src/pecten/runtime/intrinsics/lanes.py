"""Several floats or words side by side as one value of a kernel, on which each operation is a vector instruction.

A loop over a fixed number of lanes would not do: LLVM unrolls it, and Numba leaves the pieces scalar.
A comparison gives 1 or 0 in each lane. Widths and operations must be constants of the kernel.
"""

import json
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pecten.runtime.jit import ROUTINE_OPTIONS

Expression: TypeAlias = Any  # A float, the name of an argument, or (operator, *operands).
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "&": "and_", "|": "or_", "^": "xor", "~": "not_"}
_ARITHMETIC |= {"add": "add", "<<": "shl", ">>": "lshr"}  # On words.
INLINE = {"forceinline": True, **ROUTINE_OPTIONS}


class _Lanes(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"lanes({element}, {width})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.element].get_value_type(), kind.width))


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
    if name in ("max", "min"):
        return builder.select(builder.fcmp_ordered(">" if name == "max" else "<", *operands), *operands)
    if name in ("exponent", "2^"):
        return _on_exponent_bits(builder, name, *operands)
    signature = types.float64(*[types.float64] * len(operands))
    function, result = context.get_function(getattr(math, "pow" if name == "**" else name), signature), kind(None)
    for lane in map(ir.IntType(32), range(kind.count)):
        value = function(builder, [builder.extract_element(each, lane) for each in operands])
        result = builder.insert_element(result, value, lane)
    return result


def _on_exponent_bits(builder: Any, name: str, floats: Any) -> Any:
    """`exponent` is the whole part of log2 |x|, and `2^` takes a whole number up to 1023. Both pair 0 with -1023.

    Adding 2^52 to a small whole number puts it into a float's low bits, so no conversion is needed.
    """
    count = floats.type.count
    words, biased = ir.VectorType(ir.IntType(64), count), floats.type([2.0**52 + 1023] * count)
    if name == "2^":
        field = builder.bitcast(builder.fadd(floats, biased), words)
        return builder.bitcast(builder.shl(field, words([52] * count)), floats.type)
    field = builder.and_(builder.lshr(builder.bitcast(floats, words), words([52] * count)), words([2047] * count))
    return builder.fsub(builder.bitcast(builder.or_(field, words([1075 << 52] * count)), floats.type), biased)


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

    @overload(function, strict=False, jit_options=INLINE)
    def on_lanes(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(text, a, b)) if isinstance(a, _Lanes) and a == b else None


for _name, _symbol in {"add": "+", "mul": "*", "lt": "<", "ne": "!=", "and_": "&", "or_": "|", "xor": "^"}.items():
    _overload(getattr(operator, _name), _symbol)

_INVERSE = operation(("~", "a"))
WHERE = operation(("if", "a", "b", "c"))


@overload(operator.invert, strict=False, jit_options=INLINE)
def _invert(a: Any) -> Any:
    return (lambda a: apply(_INVERSE, a)) if isinstance(a, _Lanes) else None


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, width: Any) -> Any:
    """`width` lanes that all hold one value."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, index = context.get_value_type(signature.return_type), ir.IntType(32)
        first = builder.insert_element(kind(None), args[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, kind.count)(None))

    value = types.unliteral(value)
    return (_Lanes(value, width.literal_value)(value, width), build) if isinstance(width, types.Literal) else None


@intrinsic
def any_of(_: Any, lanes: Any) -> Any:
    """Whether some lane is not 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_unordered if lanes.element == types.float64 else builder.icmp_unsigned
        bits = builder.bitcast(compare("!=", args[0], args[0].type(None)), ir.IntType(lanes.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes), build


@intrinsic
def bit_count(_: Any, lanes: Any) -> Any:
    """The bits that are set in all the lanes of words."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, suffix = args[0].type, f"v{lanes.width}i64"
        count = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), f"llvm.ctpop.{suffix}")
        total = ir.FunctionType(kind.element, [kind])
        add = cgutils.get_or_insert_function(builder.module, total, f"llvm.vector.reduce.add.{suffix}")
        return builder.call(add, [builder.call(count, args)])

    return types.int64(lanes), build


def _address(context: Any, builder: Any, kind: Any, memory: Any, row: Any, lanes: _Lanes) -> Any:
    start = builder.mul(row, row.type(lanes.width))
    if isinstance(kind, types.Array):  # Bounds are being checked.
        array = context.make_array(kind)(context, builder, memory)
        for place in (start, builder.add(start, row.type(lanes.width - 1))):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
        memory = array.data
    return builder.bitcast(builder.gep(memory, [start]), context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, memory: Any, row: Any, width: Any) -> Any:
    """Row number `row` of the matrix behind a pointer from `reals` or `words`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, memory, args[0], args[1], signature.return_type), align=8)

    if not isinstance(width, types.Literal):
        return None
    return _Lanes(memory.dtype, width.literal_value)(memory, types.int64, width), build


@intrinsic
def store(_: Any, memory: Any, row: Any, lanes: Any) -> Any:
    """Write the row that `load` would read."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, memory, args[0], args[1], lanes), align=8)
        return context.get_dummy_value()

    return types.void(memory, types.int64, lanes), build
