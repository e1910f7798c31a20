"""Raw memory for kernels.

A pointer is one machine word and is indexed without Numba's wrap-around test, which makes the join and
proof kernels several times faster than array arguments do. Python must own every array that is pointed at:
Numba frees an array of its own after the last use that it can see.
With NUMBA_BOUNDSCHECK=1 each pointer is an array of its stated length instead, and every access is checked.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pecten.runtime.jit import Array, inline, int64, lean_kernel

Pointer: TypeAlias = Any
_HUGE_PAGE_WORDS = 1 << 18


def _viewer(dtype: Any) -> Callable[[int, int], Pointer]:
    @intrinsic
    def cast(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(dtype)(types.int64), build

    if numba.config.BOUNDSCHECK:
        return inline(lambda address, length: numba.carray(cast(address), length))
    return inline(lambda address, length: cast(address))


words_at = _viewer(types.int64)
i32_pointer_at = _viewer(types.int32)
bytes_at = _viewer(types.uint8)
_reals_at = _viewer(types.float64)


@inline
def words(array: Array) -> Pointer:
    """A contiguous int64 array, flattened."""
    return words_at(int64(array.ctypes.data), array.size)


@inline
def i32_pointer(array: Array) -> Pointer:
    """A contiguous int32 array, flattened."""
    return i32_pointer_at(int64(array.ctypes.data), array.size)


@inline
def reals(array: Array) -> Pointer:
    """A contiguous float64 array, flattened."""
    return _reals_at(int64(array.ctypes.data), array.size)


@lean_kernel
def address_of(array: Array) -> int:
    """`array.ctypes.data`, in a quarter of the time."""
    return array.ctypes.data


def record_reader(record: Any) -> Callable[[Pointer, int], tuple[Any, int]]:
    """For a named tuple of words: an operation from words and a place to the record there, and the place after it."""
    size = len(record._fields)

    @intrinsic
    def read(_: Any, memory: Any, place: Any) -> Any:
        kind = types.NamedUniTuple(types.int64, size, record)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            start, end = args[0], builder.add(args[1], args[1].type(size))
            if isinstance(memory, types.Array):  # Bounds are being checked.
                array = context.make_array(memory)(context, builder, start)
                cgutils.do_boundscheck(context, builder, builder.sub(end, end.type(1)), array.nitems)
                start = array.data
            fields = [builder.load(builder.gep(start, [builder.add(args[1], end.type(i))])) for i in range(size)]
            return context.make_tuple(builder, signature.return_type, [context.make_tuple(builder, kind, fields), end])

        return types.Tuple((kind, types.int64))(memory, types.int64), build

    return read


def _reinterpret(source: Any, target: Any, llvm_type: Any) -> Any:
    @intrinsic
    def cast(_: Any, value: Any) -> Any:
        return target(source), lambda context, builder, signature, args: builder.bitcast(args[0], llvm_type)

    return cast


real_of = _reinterpret(types.int64, types.float64, ir.DoubleType())
word_of = _reinterpret(types.float64, types.int64, ir.IntType(64))


def aligned_words(count: int) -> Array:
    """Uninitialised int64s that start a cache line, so that no vector lies across two."""
    room = np.empty(count + 8, np.int64)
    first = -address_of(room) % 64 // 8
    return room[first : first + count]


def empty_words(count: int) -> Array:
    """Uninitialised int64s. Many start on a huge page, which Linux then maps in a tenth of the time of small ones."""
    if count < _HUGE_PAGE_WORDS // 4:
        return np.empty(count, np.int64)
    room = np.empty((-(-count // _HUGE_PAGE_WORDS) + 1) * _HUGE_PAGE_WORDS, np.int64)  # NumPy asks for them from 4 MB.
    first = -address_of(room) // 8 % _HUGE_PAGE_WORDS
    return room[first : first + count]


@intrinsic
def word_in(_: Any, address: Any) -> Any:
    """The eight bytes at any address."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.int64(types.int64), build


@intrinsic
def stack_address(_: Any, count: Any) -> Any:
    """The address of a constant `count` of words, which last until the calling routine returns."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.IntType(64), args[0].constant)
        return builder.ptrtoint(room, ir.IntType(64))

    return types.int64(count), build


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The place of an integer's lowest set bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return word(word), build


@intrinsic
def call_at(_: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel with a tuple of words. The caller is compiled without it, so it costs nothing until needed."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word] * len(arguments)).as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), build


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to load the cache line at a byte address."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(types.int64), build


@intrinsic
def is_set(_: Any, flag: Any) -> Any:
    """Whether another thread has set `flag[0]` of an int64 array. The load is never hoisted out of a loop."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        value = builder.load_atomic(data, "monotonic", 8, typ=ir.IntType(64))
        return builder.icmp_signed("!=", value, value.type(0))

    return types.boolean(flag), build
