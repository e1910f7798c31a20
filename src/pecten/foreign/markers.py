"""The language's types as Python objects, for declarations and annotations."""

import builtins
from typing import TypeVar

from pecten.errors import data_error

i8, i16, i32, i64, i128, isize = map(TypeVar, ("i8", "i16", "i32", "i64", "i128", "isize"))
u8, u16, u32, u64, u128, usize = map(TypeVar, ("u8", "u16", "u32", "u64", "u128", "usize"))
f32, f64, bool, char, String, Symbol = map(TypeVar, ("f32", "f64", "bool", "char", "String", "Symbol"))
DateTime, Duration, Entity, Tensor = map(TypeVar, ("DateTime", "Duration", "Entity", "Tensor"))
Any, Number, Integer, Float = map(TypeVar, ("Any", "Number", "Integer", "Float"))
SignedInteger, UnsignedInteger = map(TypeVar, ("SignedInteger", "UnsignedInteger"))

_PYTHON_TYPES = {int: "i32", float: "f32", str: "String", builtins.bool: "bool"}


def type_name(marker: object) -> str:
    """The name in the language of `int`, `float`, `str`, `bool`, a tensor class, a marker or a name."""
    if isinstance(marker, str):
        return marker
    if isinstance(marker, TypeVar) or (isinstance(marker, type) and marker.__name__ == "Tensor"):
        return marker.__name__
    if isinstance(marker, type) and marker in _PYTHON_TYPES:
        return _PYTHON_TYPES[marker]
    raise data_error("unknown-type", f"{marker!r} is not a type", 'use int, float, str, bool or a name such as "usize"')
