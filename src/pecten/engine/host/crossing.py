"""How values and errors cross between the engine and Python code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any

import numpy as np

from pecten.engine.database import Database
from pecten.errors import PectenError, Span, data_error
from pecten.foreign.calls.caller import Caller
from pecten.runtime.jit import Array, processor_clock
from pecten.values import types as t
from pecten.values.python import BadValue, column_words, from_python, to_python

VALUE_BYTES = 250  # A Python object, its place in the pool, and its entry in the pool's dictionary.
FAILURES = (ValueError, ArithmeticError)  # How a built-in says that it has no result for these numbers or texts.


def rows_of(columns: Sequence[list[Any]], count: int) -> list[tuple[Any, ...]]:
    """The `count` rows of some columns, even if there are no columns."""
    return list(zip(*columns)) if columns else [()] * count


def users_results(database: Database, caller: Caller, arguments: Array, kinds: Sequence[t.Type]) -> list[Any]:
    """What a user's callback gives for each row of `arguments[columns, rows]`."""
    values = [to_python(database.pool, words, kind) for words, kind in zip(arguments, kinds)]
    budget, started = database.budget, processor_clock()
    results = caller.results(rows_of(values, arguments.shape[1]), kinds, lambda rows: budget.charge(VALUE_BYTES * rows))
    budget.excuse(processor_clock() - started)
    return results


def fitting_words(database: Database, values: list[Any], kind: t.Type, caller: Caller | None) -> tuple[Array, Array]:
    """A word for each value, and whether it fits its type. `caller` hears why one does not."""
    fits = np.ones(len(values), np.bool_)
    try:
        words = column_words(values, kind, database.entities)
    except BadValue:
        checked = []
        for place, value in enumerate(values):
            try:
                checked.append(from_python(value, kind, database.entities))
            except ValueError as error:
                fits[place] = False
                if caller:
                    caller.reject(str(error))
        words = np.zeros(len(values), np.int64)
        words[fits] = database.pool.encode(checked, kind)
    if kind.bit & t.TEXT:
        database.budget.charge(sum(map(len, compress(values, fits))))
    return words, fits


@contextmanager
def on_tensors(span: Span) -> Iterator[None]:
    """No operation on tensors may fail in the language's sense, so each error stops the run and names its place."""
    try:
        yield
    except (MemoryError, PectenError):
        raise
    except Exception as error:
        hint = "check the shapes, dtypes and devices of these tensors"
        if "is a view" in str(error):  # PyTorch cannot follow the views of `unbind` through an optimiser's step.
            hint = "take the rows of a parameter by index, as `table[i]`, and not by iterating over it"
        raise data_error("tensor-operation", f"this operation on tensors failed: {error}", hint, span) from error
