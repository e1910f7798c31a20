"""What the compiler and the engine need to know of a function or a predicate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from pecten.values.types import Type


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    """A type that is one of `mask`, and the same wherever it occurs within one call."""

    mask: int


# A plain mask allows another of its types at each occurrence.
Parameter: TypeAlias = Type | Variable | int


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """`$name`. `call` fails by returning None, or by raising ValueError or ArithmeticError.

    Functions on numbers and text run in the engine's kernels; their `call` serves only 128-bit integers.
    """

    name: str
    parameters: tuple[Parameter, ...]
    result: Type | Variable
    call: Callable[..., Any] | None
    optional: tuple[Parameter, ...] = ()
    variadic: Parameter | None = None
    external: bool = False  # `call` is a user's: it sees values as Python does, and its results are checked.
    reject: Callable[[str], None] | None = None  # Is told why a result failed that check.


@dataclass(frozen=True, slots=True, eq=False)
class Predicate:
    """`name<type_parameters>(inputs, outputs)`. `call` yields rows of outputs, or (tag, row) if `tagged`."""

    name: str
    inputs: tuple[Type | Variable, ...]
    outputs: tuple[Type | Variable, ...]
    call: Callable[..., Iterable[Any]]
    type_parameters: tuple[Variable, ...] = ()
    tagged: bool = False
    typed: bool = False  # `call` takes the types of its arguments first.
    external: bool = False
    reject: Callable[[str], None] | None = None
