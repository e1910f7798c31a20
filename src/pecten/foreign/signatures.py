"""What the compiler and the engine need to know of a function or a predicate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from pecten.foreign.calls.caller import Caller
from pecten.values.types import Type


@dataclass(frozen=True, slots=True, eq=False)
class TypeVariable:
    """A type that is one of `mask`, and the same wherever it occurs within one call."""

    mask: int


# A plain mask allows another of its types at each occurrence.
Parameter: TypeAlias = Type | TypeVariable | int


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """`$name`. A built-in one has a `call`, and a user's has a `caller`.

    `call` fails by returning None, or by raising ValueError or ArithmeticError. Functions on numbers and text run in
    the engine's kernels; their `call` serves only 128-bit integers.
    """

    name: str
    parameters: tuple[Parameter, ...]
    result: Type | TypeVariable
    call: Callable[..., Any] | None
    optional: tuple[Parameter, ...] = ()
    variadic: Parameter | None = None
    caller: Caller | None = None

    @property
    def external(self) -> bool:
        """Whether it is a user's, which sees values as Python does, and whose results are checked."""
        return self.caller is not None

    @property
    def pure(self) -> bool:
        """Whether its result depends on its arguments alone."""
        return self.caller is None or self.caller.pure


@dataclass(frozen=True, slots=True, eq=False)
class Predicate:
    """`name<type_parameters>(inputs, outputs)`. A built-in one has a `call`, and a user's has a `caller`.

    Either gives rows of outputs, or (tag, row) if the predicate is `tagged`.
    """

    name: str
    inputs: tuple[Type | TypeVariable, ...]
    outputs: tuple[Type | TypeVariable, ...]
    call: Callable[..., Iterable[Any]] | None
    type_parameters: tuple[TypeVariable, ...] = ()
    tagged: bool = False
    typed: bool = False  # `call` takes the types of its arguments first.
    exclusive: bool = False  # Each tag is (weight, group), and each row is one fact for all the rules that use it.
    counts: bool = False  # Its tags are whole numbers, so they are not meant as probabilities.
    caller: Caller | None = None

    @property
    def external(self) -> bool:
        """Whether it is a user's, which sees values as Python does, and whose rows are checked."""
        return self.caller is not None

    @property
    def pure(self) -> bool:
        """Whether its rows depend on its arguments alone."""
        return self.caller is None or self.caller.pure
