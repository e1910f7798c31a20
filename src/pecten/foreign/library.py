"""The foreign names that a program can use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from pecten.foreign.builtin.functions import FUNCTIONS
from pecten.foreign.builtin.predicates import PREDICATES
from pecten.foreign.signatures import Function, Predicate
from pecten.syntax import nodes as n
from pecten.values import types as t

# Given an item and one of its attributes, a processor returns whatever takes the item's place.
Processor: TypeAlias = Callable[[n.Item, n.Attribute], Iterable[n.Item | Function | Predicate]]


@dataclass(frozen=True, slots=True)
class Library:
    """The functions, predicates and attributes by name. Adding to it gives a new one."""

    functions: Mapping[str, Function]
    predicates: Mapping[str, Predicate]
    attributes: Mapping[str, Processor] = field(default_factory=dict)
    # Users' predicates without generics, by name and type arguments.
    overloads: Mapping[tuple[str, tuple[t.Type, ...]], Predicate] = field(default_factory=dict)

    def including(self, member: Function | Predicate) -> "Library":
        """The library with this function or predicate too."""
        if isinstance(member, Function):
            return replace(self, functions={**self.functions, member.name: member})
        if (key := _overload_key(member)) is None:
            return replace(self, predicates={**self.predicates, member.name: member})
        return replace(
            self, predicates={member.name: member, **self.predicates}, overloads={**self.overloads, key: member}
        )

    def clashes_with(self, member: Function | Predicate) -> bool:
        """Whether it would replace another of the user's. It may replace a built-in one."""
        present: Function | Predicate | None
        if isinstance(member, Function):
            present = self.functions.get(member.name)
        else:
            key = _overload_key(member)
            present = self.predicates.get(member.name) if key is None else self.overloads.get(key)
        return present is not None and present is not member and present.external

    def including_attribute(self, name: str, processor: Processor) -> "Library":
        """The library with `@name` too."""
        return replace(self, attributes={**self.attributes, name: processor})

    def predicate(self, name: str, has_type_args: bool = False) -> Predicate | None:
        """The type arguments are part of the name: a plain `range` is the user's own relation."""
        found = self.predicates.get(name)
        if has_type_args:
            return found
        if (name, ()) in self.overloads:
            return self.overloads[name, ()]
        return found if found and not found.type_parameters else None

    def instance(self, name: str, type_args: Sequence[t.Type]) -> Predicate | None:
        """The predicate that `name<type_args>` means, where several share the name."""
        return self.overloads.get((name, tuple(type_args))) or self.predicate(name, bool(type_args))


def _overload_key(predicate: Predicate) -> tuple[str, tuple[t.Type, ...]] | None:
    masks = [variable.mask for variable in predicate.type_parameters]
    if any(mask.bit_count() > 1 for mask in masks):
        return None
    return predicate.name, tuple(map(t.default_of, masks))


STANDARD = Library({each.name: each for each in FUNCTIONS}, {each.name: each for each in PREDICATES})
