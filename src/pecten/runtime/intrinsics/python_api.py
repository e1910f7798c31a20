"""Functions of CPython's stable interface, for kernels that read or make very many small objects.

An object is its `id`. A kernel holds the interpreter's lock, from `enter` to `leave`, while it calls any other.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_C_TYPES = {"p": cgutils.voidptr_t, "q": ir.IntType(64), "i": ir.IntType(32), "d": ir.DoubleType(), "v": ir.VoidType()}


def _to_c(builder: Any, value: Any, letter: str) -> Any:
    if letter == "p":
        return builder.inttoptr(value, _C_TYPES["p"])
    if letter == "i":
        return builder.trunc(value, _C_TYPES["i"])
    return value


def _from_c(builder: Any, value: Any, letter: str) -> Any:
    word = _C_TYPES["q"]
    if letter == "p":
        return builder.ptrtoint(value, word)
    if letter == "i":
        return builder.sext(value, word)
    return word(0) if letter == "v" else value


def _declared(name: str, result: str, parameters: str = "") -> Any:
    """Each letter is a C type, as in `struct`. Kernels pass the arguments as words, or as floats for `d`."""
    given = [types.float64 if letter == "d" else types.int64 for letter in parameters]

    @intrinsic
    def call(_: Any, *arguments: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(_C_TYPES[result], [_C_TYPES[letter] for letter in parameters])
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            words = cgutils.unpack_tuple(builder, args[0])
            values = [_to_c(builder, word, letter) for word, letter in zip(words, parameters)]
            return _from_c(builder, builder.call(function, values), result)

        return (types.float64 if result == "d" else types.int64)(types.StarArgTuple.from_types(given)), build

    return call


enter = _declared("PyGILState_Ensure", "i")
leave = _declared("PyGILState_Release", "v", "i")
clear_error = _declared("PyErr_Clear", "v")
has_error = _declared("PyErr_Occurred", "p")
hold = _declared("Py_IncRef", "v", "p")
untrack = _declared("PyObject_GC_UnTrack", "v", "p")

list_size = _declared("PyList_Size", "q", "p")
list_item = _declared("PyList_GetItem", "p", "pq")
set_list_item = _declared("PyList_SetItem", "i", "pqp")
new_tuple = _declared("PyTuple_New", "p", "q")
tuple_size = _declared("PyTuple_Size", "q", "p")
tuple_item = _declared("PyTuple_GetItem", "p", "pq")
set_tuple_item = _declared("PyTuple_SetItem", "i", "pqp")

as_integer = _declared("PyLong_AsLongLong", "q", "p")
as_float = _declared("PyFloat_AsDouble", "d", "p")
as_utf8 = _declared("PyUnicode_AsUTF8AndSize", "p", "pp")
new_integer = _declared("PyLong_FromLongLong", "p", "q")
new_unsigned = _declared("PyLong_FromUnsignedLongLong", "p", "q")
new_float = _declared("PyFloat_FromDouble", "p", "d")
new_text = _declared("PyUnicode_DecodeUTF8", "p", "pqp")


@intrinsic
def type_of(_: Any, instance: Any) -> Any:
    """The `id` of an object's type."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = context.get_python_api(builder).get_type(builder.inttoptr(args[0], cgutils.voidptr_t))
        return builder.ptrtoint(found, _C_TYPES["q"])

    return types.int64(types.int64), build
