"""Users' Python functions as `@attributes`, which run while a program is compiled."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from pecten.errors import DataError
from pecten.foreign.ast import Item
from pecten.foreign.callbacks import Callback, ForeignFunction, ForeignPredicate
from pecten.foreign.signatures import Function, Predicate
from pecten.syntax import nodes as n


class ForeignAttributeProcessor(Callback):
    """`func(item, *args, **kwargs)` runs for each item that is marked `@name(…)`.

    A foreign function or predicate that it returns takes the item's place, None keeps the item, and a list does
    several of these.
    """

    kind = "attribute"

    def __init__(self, func: Callable[..., Any], name: str | None = None) -> None:
        super().__init__(func, name)

    def process(self, item: n.Item, attribute: n.Attribute) -> list[n.Item | Function | Predicate]:
        try:
            outcomes = list(_flattened(self.func(Item(item), *attribute.args, **attribute.keywords)))
        except DataError as error:  # The compiler gives other errors the attribute's place.
            raise ValueError(str(error)) from error
        return outcomes or [item]


def _flattened(outcome: Any) -> Iterator[n.Item | Function | Predicate]:
    if isinstance(outcome, list | tuple):
        for each in outcome:
            yield from _flattened(each)
    elif isinstance(outcome, ForeignFunction | ForeignPredicate):
        yield outcome.member
    elif isinstance(outcome, Item):
        yield outcome.node
    elif outcome is not None:
        raise TypeError(f"it returned {repr(outcome)[:60]}, not a foreign function or predicate, a list or None")


def foreign_attribute(func: Callable[..., Any] | None = None, name: str | None = None) -> Any:
    """Decorator, bare or with a `name`."""
    if func is None:
        return functools.partial(ForeignAttributeProcessor, name=name)
    return ForeignAttributeProcessor(func, name)
