"""Words that several threads change at once. Each operation takes a pointer to int64s or int32s, and an index."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pecten.runtime.jit import inline
from pecten.runtime.pointers import Pointer


def _on_word(operate: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, pointer: Any, index: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(pointer, types.Array):
                array = context.make_array(pointer)(context, builder, args[0])
                word = cgutils.get_item_pointer(context, builder, pointer, array, [args[1]], boundscheck=True)
            else:
                word = builder.gep(args[0], [args[1]])
            kind = ir.IntType(pointer.dtype.bitwidth)
            if kind.width == 64:
                return operate(builder, word, args[2])
            return builder.sext(operate(builder, word, builder.trunc(args[2], kind)), ir.IntType(64))

        return types.int64(pointer, types.int64, types.int64), build

    return operation


def _store(builder: Any, word: Any, value: Any) -> Any:
    builder.store_atomic(value, word, "release", value.type.width // 8)
    return value


def _claim(builder: Any, word: Any, value: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(word, value.type(0), value, "acq_rel", "acquire"), 0)


_load = _on_word(lambda builder, word, like: builder.load_atomic(word, "acquire", like.type.width // 8, typ=like.type))
store = _on_word(_store)  # Whoever loads the word then sees all that was written before it.
fetch_add = _on_word(lambda builder, word, value: builder.atomic_rmw("add", word, value, "monotonic"))
claim = _on_word(_claim)  # Writes the value if the word is 0, and returns what the word was.


@inline
def load(pointer: Pointer, index: int) -> int:
    """The word, and with it all that was written before it was stored."""
    return _load(pointer, index, 0)


@inline
def lock(pointer: Pointer, index: int) -> None:
    """A spin lock, for a few microseconds of work."""
    while load(pointer, index) or claim(pointer, index, 1):
        pass


@inline
def unlock(pointer: Pointer, index: int) -> None:
    """Release what `lock` took."""
    store(pointer, index, 0)
