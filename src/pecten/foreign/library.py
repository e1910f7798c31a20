"""The foreign names that a program can use."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from pecten.foreign.functions import FUNCTIONS
from pecten.foreign.predicates import PREDICATES
from pecten.foreign.signatures import Function, Predicate
from pecten.syntax import nodes as n

# Given an item and one of its attributes, a processor returns whatever takes the item's place.
Processor: TypeAlias = Callable[[n.Item, n.Attribute], Iterable[n.Item | Function | Predicate]]


@dataclass(frozen=True, slots=True)
class Library:
    functions: Mapping[str, Function]
    predicates: Mapping[str, Predicate]
    attributes: Mapping[str, Processor] = field(default_factory=dict)

    def including(self, member: Function | Predicate) -> "Library":
        if isinstance(member, Function):
            return replace(self, functions={**self.functions, member.name: member})
        return replace(self, predicates={**self.predicates, member.name: member})

    def including_attribute(self, name: str, processor: Processor) -> "Library":
        return replace(self, attributes={**self.attributes, name: processor})

    def predicate(self, name: str, has_type_args: bool = False) -> Predicate | None:
        """The type arguments are part of the name: a plain `range` is the user's own relation."""
        found = self.predicates.get(name)
        return found if found and (has_type_args or not found.type_parameters) else None


STANDARD = Library({each.name: each for each in FUNCTIONS}, {each.name: each for each in PREDICATES})
