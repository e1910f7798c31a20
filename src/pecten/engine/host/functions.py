"""Operators and functions that run in Python. Each runs once for each distinct argument, whichever rules call it."""

from collections.abc import Callable
from itertools import compress, starmap
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.host.crossing import FAILURES, VALUE_BYTES, fitting_words, on_tensors, users_results
from pecten.engine.host.memo import ArgumentMemo
from pecten.foreign.builtin.operators import host_operator
from pecten.foreign.calls.caller import Caller
from pecten.runtime.jit import Array
from pecten.values import types as t

_OVERFLOWED = object()


class FunctionCalls:
    """The `ir.Compute` steps of one run that the machine cannot do itself."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._memos: dict[object, ArgumentMemo] = {}

    def compute(self, step: ir.Compute, clause: ir.Clause, given: Array) -> Array:
        """For each row of `given[arguments, rows]`, the result's word and whether there is one, as [2, rows]."""
        database, types = self.database, self.database.plan.types
        kinds, result = tuple([types[arg] for arg in step.args]), types[step.out]
        key = (step.operator, kinds, result)
        if key not in self._memos:
            self._memos[key] = ArgumentMemo(len(kinds), database.budget.charge)
        memo = self._memos[key]
        places, fresh = memo.add(given)
        count = fresh.shape[1]
        if count and step.operator.startswith("new "):
            terms = zip([step.operator.removeprefix("new ")] * count, *fresh.tolist())
            memo.store(np.array(list(map(database.pool.intern, terms))), np.ones(count, np.bool_))
        elif count:
            memo.store(*self._results(step, clause, fresh, kinds, result))
        database.budget.charge(VALUE_BYTES * count)
        outcome = memo.results[:, places]
        if not step.quiet and (dropped := len(places) - int(outcome[1].sum())):
            database.failures[step.span] += dropped
        return outcome

    def _results(
        self, step: ir.Compute, clause: ir.Clause, arguments: Array, kinds: tuple[t.Type, ...], result: t.Type
    ) -> tuple[Array, Array]:
        """The words of the results that there are, and which rows have one."""
        database = self.database
        if step.operator.startswith("$"):
            function = database.plan.symbols.library.functions[step.operator[1:]]
            if function.caller:
                return self._checked(
                    users_results(database, function.caller, arguments, kinds), result, function.caller
                )
            call = function.call
            assert call is not None
        else:
            call = host_operator(step.operator, kinds, result)
        columns = [database.pool.decode(words, kind) for words, kind in zip(arguments, kinds)]
        if t.TENSOR in kinds:
            with on_tensors(step.span):
                results = list(map(call, *columns))
        else:
            results = _attempted(call, columns, arguments.shape[1])
        if result is t.ENTITY:  # They are still text.
            return self._checked(results, result, None)
        return self._encoded(results, result, step, clause)

    def _checked(self, results: list[Any], kind: t.Type, caller: Caller | None) -> tuple[Array, Array]:
        """The same for results that may be None, or of any type."""
        succeeded = np.array([result is not None for result in results], np.bool_)
        words, fits = fitting_words(self.database, list(compress(results, succeeded.tolist())), kind, caller)
        succeeded[succeeded] = fits
        return words[fits], succeeded

    def _encoded(self, results: list[Any], kind: t.Type, step: ir.Compute, clause: ir.Clause) -> tuple[Array, Array]:
        """The same for results that are None, _OVERFLOWED or of the type `kind`."""
        if kind is t.I128 or kind is t.U128:
            results = [
                _OVERFLOWED if isinstance(each, int) and not kind.low <= each <= kind.high else each for each in results
            ]
        succeeded = np.ones(len(results), np.bool_)
        if not {type(None), type(_OVERFLOWED)}.isdisjoint(map(type, results)):
            if kind.bit & t.INTEGER and not step.quiet and _OVERFLOWED in results:
                self.database.report_overflow(kind, clause.head.relation, step.span, clause.span)
            succeeded[:] = [each is not None and each is not _OVERFLOWED for each in results]
            results = [each for each, fine in zip(results, succeeded.tolist()) if fine]
        if kind.bit & t.TEXT:
            self.database.budget.charge(sum(map(len, results)))
        return self.database.pool.encode(results, kind), succeeded


def _attempted(call: Callable[..., Any], columns: list[list[Any]], count: int) -> list[Any]:
    """`call` on each row, with None for a failure. No row is tried twice."""
    results: list[Any] = []
    pending = map(call, *columns) if columns else starmap(call, [()])
    while len(results) < count:
        try:
            results.extend(pending)
        except OverflowError:
            results.append(_OVERFLOWED)
        except FAILURES:
            results.append(None)
    return results
