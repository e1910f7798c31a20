"""From the annotations of a user's callback, or the types given to its decorator, to a signature's types."""

import types
import typing
from collections.abc import Sequence
from typing import Any

from pecten.foreign.markers import FAMILIES, GenericTypeParameter, builtin_type, type_name
from pecten.foreign.signatures import Parameter, TypeVariable
from pecten.values import types as t

_PYTHON_FAMILIES = {int: "Integer", float: "Float"}


def without_optional(annotation: Any) -> Any:
    """`T` for `Optional[T]` and for `T | None`."""
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return annotation
    others = [each for each in typing.get_args(annotation) if each is not type(None)]
    return others[0] if len(others) == 1 else annotation


def free_columns(annotation: Any) -> Sequence[Any]:
    """The types in the second part of `Facts[Tag, …]`."""
    if isinstance(annotation, tuple | list):
        return annotation
    if annotation is tuple or typing.get_origin(annotation) is tuple:
        return typing.get_args(annotation)
    return () if annotation is None else (annotation,)


def column_type(given: Any) -> str | GenericTypeParameter:
    """A predicate's type in the form that pickles hold: its name, or a generic."""
    return given if isinstance(given, GenericTypeParameter) else type_name(given)


def parameter_type(given: Any) -> str | GenericTypeParameter:
    """The same for a function, where `int` and `float` stand for any width."""
    if given is int or given is float:
        return _PYTHON_FAMILIES[given]
    return column_type(given)


class TypeReader:
    """Reads the types of one signature. Each generic becomes one variable."""

    def __init__(self) -> None:
        self.variables: dict[GenericTypeParameter, TypeVariable] = {}

    def exact(self, given: Any) -> t.Type | TypeVariable:
        """One type, or a variable for one."""
        if isinstance(given, GenericTypeParameter):
            return self.variables.setdefault(given, TypeVariable(FAMILIES[given.type_family]))
        return builtin_type(given)

    def loose(self, given: Any) -> Parameter:
        """The same, or the mask of a family."""
        return FAMILIES[given] if given in FAMILIES else self.exact(given)
