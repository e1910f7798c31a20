"""The language's types as Python objects, for declarations and annotations."""

import builtins
import typing
from typing import ForwardRef, TypeVar

from pecten.errors import data_error, suggest
from pecten.values import types as t

i8, i16, i32, i64, i128, isize = map(TypeVar, ("i8", "i16", "i32", "i64", "i128", "isize"))
u8, u16, u32, u64, u128, usize = map(TypeVar, ("u8", "u16", "u32", "u64", "u128", "usize"))
f32, f64, bool, char, String, Symbol = map(TypeVar, ("f32", "f64", "bool", "char", "String", "Symbol"))
DateTime, Duration, Entity, Tensor = map(TypeVar, ("DateTime", "Duration", "Entity", "Tensor"))
Any, Number, Integer, Float = map(TypeVar, ("Any", "Number", "Integer", "Float"))
SignedInteger, UnsignedInteger = map(TypeVar, ("SignedInteger", "UnsignedInteger"))

# Kinds of tag, for a foreign predicate's `tag_type`.
none, natural, prob, exclusion, boolean = "none", "natural", "prob", "exclusion", "bool"
exclusive_prob, diff_prob, exclusive_diff_prob = "exclusive-prob", "diff-prob", "exclusive-diff-prob"
TAG_KINDS = (natural, prob, exclusion, boolean, exclusive_prob, diff_prob, exclusive_diff_prob)
EXCLUSIVE_TAG_KINDS = (exclusion, exclusive_prob, exclusive_diff_prob)

FAMILIES = {
    "Any": t.ANY,
    "Number": t.NUMBER,
    "Integer": t.INTEGER,
    "SignedInteger": t.SIGNED,
    "UnsignedInteger": t.UNSIGNED,
    "Float": t.FLOAT,
}
PYTHON_TYPES = {int: "i32", float: "f32", str: "String", builtins.bool: "bool"}
_PYTHON_NAMES = {kind.__name__: name for kind, name in PYTHON_TYPES.items()}


class NamedType:
    """A type that knows its name in the language."""

    def name(self) -> str:
        """That name, such as "usize"."""
        raise NotImplementedError


class GenericTypeParameter:
    """`T = Generic(Number)`: any one type of the family, and the same wherever `T` occurs within a call."""

    def __init__(self, type_family: object = Any) -> None:
        self.type_family = {int: "Integer", float: "Float"}.get(type_family) or type_name(type_family)  # type: ignore[call-overload]
        if self.type_family not in FAMILIES:
            message = f"`{self.type_family}` is not a family of types"
            raise data_error("unknown-type", message, f"use one of {', '.join(FAMILIES)}")

    def __or__(self, other: object) -> object:
        return typing.Union[self, other]  # noqa: UP007

    def __repr__(self) -> str:
        return f"Generic({self.type_family})"


def type_name(marker: object) -> str:
    """The name in the language of `int`, `float`, `str`, `bool`, a tensor class, a marker, a type node or a name."""
    if isinstance(marker, ForwardRef):
        marker = marker.__forward_arg__
    if isinstance(marker, str):
        return _PYTHON_NAMES.get(marker, marker)
    if marker is any:
        return "Any"
    if isinstance(marker, NamedType):
        return marker.name()
    if isinstance(marker, TypeVar) or (isinstance(marker, type) and marker.__name__ in ("Tensor", "Any")):
        return marker.__name__
    if isinstance(marker, type) and marker in PYTHON_TYPES:
        return PYTHON_TYPES[marker]
    raise data_error("unknown-type", f"{marker!r} is not a type", 'use int, float, str, bool or a name such as "usize"')


def builtin_type(marker: object) -> t.Type:
    """The type that `type_name` names. Raises a DataError if it is not a built-in one."""
    name = type_name(marker)
    if name not in t.BUILTIN_TYPES:
        hint = suggest(name, t.BUILTIN_TYPES, "an enum is `usize`, and an algebraic type is `Entity`")
        raise data_error("unknown-type", f"`{name}` is not one of the built-in types", hint)
    return t.BUILTIN_TYPES[name]
