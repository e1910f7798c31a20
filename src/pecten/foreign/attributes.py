"""Users' Python functions as `@attributes`, which run while a program is compiled."""

from collections.abc import Iterator
from typing import Any

from pecten.errors import DataError
from pecten.foreign.ast import AstItem
from pecten.foreign.callbacks import Callback, ForeignFunction, ForeignPredicate, decorated
from pecten.foreign.signatures import Function, Predicate
from pecten.syntax import nodes as n


class ForeignAttributeProcessor(Callback):
    """`func(item, *args, **kwargs)` runs for each item that is marked `@name(…)`.

    A foreign function or predicate that it returns takes the item's place, None keeps the item, and a list does
    several of these.
    """

    kind = "attribute"

    def __init__(self, func: Any, name: Any = None) -> None:
        if isinstance(func, str):  # scallopy takes the name first.
            func, name = name, func
        super().__init__(func, name)

    def process(self, item: n.Item, attribute: n.Attribute) -> list[n.Item | Function | Predicate]:
        """Whatever takes the place of `item`."""
        try:
            outcomes = list(_flattened(self.func(AstItem(item), *attribute.args, **attribute.keywords)))
        except DataError as error:  # The compiler gives other errors the attribute's place.
            raise ValueError(str(error)) from error
        return outcomes or [item]


def _flattened(outcome: Any) -> Iterator[n.Item | Function | Predicate]:
    if isinstance(outcome, list | tuple):
        for each in outcome:
            yield from _flattened(each)
    elif isinstance(outcome, ForeignFunction | ForeignPredicate):
        yield outcome.member
    elif isinstance(outcome, AstItem):
        yield outcome.node
    elif outcome is not None:
        raise TypeError(f"it returned {repr(outcome)[:60]}, not a foreign function or predicate, a list or None")


def foreign_attribute(*args: Any, **options: Any) -> Any:
    """Make `func(item, *args, **kwargs)` into `@name(…)`, as `@foreign_attribute` or `@foreign_attribute(name)`."""
    return decorated(ForeignAttributeProcessor, args, options)
