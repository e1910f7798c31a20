"""What the machine leaves to Python: interned values, foreign code and new inputs.

A function runs once for each distinct argument in a run, whichever rules call it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.engine.assembler import HostCall
from pecten.engine.database import Database
from pecten.engine.facts import bad_tag
from pecten.engine.table import Table, stacked
from pecten.foreign.operators import host_operator
from pecten.foreign.signatures import Predicate
from pecten.provenance.base import within
from pecten.runtime.jit import Array, working_clock
from pecten.values import types as t
from pecten.values.python import from_python, to_python

_FAILURES = (ValueError, ArithmeticError, RuntimeError)
_OVERFLOWED = object()
_VALUE_BYTES = 250  # A Python object, its place in the pool, and its entry in the pool's dictionary.


class _Memo:
    def __init__(self, arity: int, charge: Callable[[int], None]) -> None:
        self.arguments = Table(arity, charge=charge)
        self.results: Array = np.empty((2, 0), np.int64)  # A word, and whether there is one.

    def store(self, first: int, words: Array, succeeded: Array) -> None:
        if len(self.arguments) > self.results.shape[1]:
            larger = np.zeros((2, self.arguments.capacity), np.int64)
            larger[:, :first] = self.results[:, :first]
            self.results = larger
        self.results[1, first : len(self.arguments)] = succeeded
        self.results[0, first : len(self.arguments)][succeeded] = words


class Host:
    def __init__(self, database: Database) -> None:
        self.database, self.types = database, database.plan.types
        self._memos: dict[object, _Memo] = {}
        self._answers: dict[tuple[Any, ...], list[tuple[Any, tuple[int, ...]]]] = {}

    def serve(self, call: HostCall, registers: Array, rows: int, alive_at: int, store: Table | None) -> None:
        alive, literal = registers[alive_at : alive_at + rows], call.step.literal
        columns = [registers[at : at + rows] for at in call.inputs]
        active = np.flatnonzero(alive & columns.pop() if isinstance(literal, ir.Compute) else alive)
        given = stacked(columns if len(active) == rows else [column[active] for column in columns], len(active))
        out = registers[call.out : call.out + rows]
        if isinstance(literal, ir.Compute):
            out[:] = 0
            out[active], alive[active] = self._compute(literal, call.clause, given)
        elif isinstance(literal, ir.Choice):
            out[active] = self._choose(literal, given)
        elif store is not None:
            assert isinstance(literal, ir.Call)
            self._fill(literal, given, store)
        elif isinstance(literal, ir.Coin):
            out[active] = self._inputs(given[0].view(np.float64), None, "the rule", literal)
        else:
            out[active] = self._tag_inputs([self.database.pool.values[word] for word in given[0].tolist()], literal)

    def _memo(self, key: object, arity: int) -> _Memo:
        if key not in self._memos:
            self._memos[key] = _Memo(arity, self.database.budget.charge)
        return self._memos[key]

    def _compute(self, step: ir.Compute, clause: ir.Clause, given: Array) -> Array:
        database, pool = self.database, self.database.pool
        kinds, result = tuple([self.types[arg] for arg in step.args]), self.types[step.out]
        memo = self._memo((step.operator, kinds, result), len(kinds))
        first = len(memo.arguments)
        places = memo.arguments.add(given)
        fresh, count = memo.arguments.columns[:, first:], len(memo.arguments) - first
        if count and step.operator.startswith("new "):
            terms = list(zip([step.operator[4:]] * count, *fresh.tolist()))
            memo.store(first, np.array(list(map(pool.intern, terms))), np.ones(count, np.bool_))
        elif count:
            function = database.plan.symbols.library.functions[step.operator[1:]] if step.operator[0] == "$" else None
            call = function.call if function else host_operator(step.operator, kinds, result)
            assert call is not None
            external, started = bool(function and function.external), working_clock()
            values = [
                to_python(pool, column, kind) if external else pool.decode(column, kind)
                for column, kind in zip(fresh, kinds)
            ]
            results = _mapped(call, values, count)
            if external:
                database.budget.excuse(working_clock() - started)
            if external or result is t.ENTITY:
                check = partial(self._checked, kind=result, reject=function.reject if function else None)
                results = _mapped(check, [results], count)
            memo.store(first, *self._encoded(results, result, step, clause))
        database.budget.charge(_VALUE_BYTES * count)
        outcome = memo.results[:, places]
        if not step.quiet and (dropped := len(places) - int(outcome[1].sum())):
            database.failures[step.span] += dropped
        return outcome

    def _checked(self, value: Any, kind: t.Type, reject: Callable[[str], None] | None, may_fail: bool = True) -> Any:
        """The engine's form of a result, or None. `reject` hears why a result does not fit its type."""
        if may_fail and (value is None or value is _OVERFLOWED):
            return None
        try:
            return from_python(value, kind, self.database.entities)
        except ValueError as error:
            if reject:
                reject(str(error))
            return None

    def _encoded(self, results: list[Any], kind: t.Type, step: ir.Compute, clause: ir.Clause) -> tuple[Array, Array]:
        if kind is t.I128 or kind is t.U128:
            results = [
                _OVERFLOWED if isinstance(each, int) and not kind.low <= each <= kind.high else each for each in results
            ]
        succeeded = np.ones(len(results), np.bool_)
        if not {type(None), object}.isdisjoint(map(type, results)):
            if kind.bit & t.INTEGER and not step.quiet and _OVERFLOWED in results:
                self.database.report_overflow(kind, clause.head.relation, step.span, clause.span)
            succeeded[:] = [each is not None and each is not _OVERFLOWED for each in results]
            results = [each for each, fine in zip(results, succeeded.tolist()) if fine]
        if kind.bit & t.TEXT:
            self.database.budget.charge(sum(map(len, results)))
        return self.database.pool.encode(results, kind), succeeded

    def _fill(self, call: ir.Call, given: Array, store: Table) -> None:
        """Add to `store` the answers for the inputs that it has not seen. A tag becomes a column, or the row's node."""
        asked = self._memo(store, len(given)).arguments
        first = len(asked)
        asked.add(given)
        kinds, rows, tags = tuple([self.types[term] for term in call.terms]), [], []
        for inputs in map(tuple, asked.columns[:, first:].T.tolist()):
            key = (call.predicate, kinds, inputs)
            answers = self._answers[key] if key in self._answers else self._ask(call.predicate, kinds, inputs)
            if call.predicate.external:
                self._answers[key] = answers
            rows += [inputs + outputs for _, outputs in answers]
            tags += [tag for tag, _ in answers]
        if rows:
            columns = np.array(rows, np.int64).reshape(len(rows), len(kinds)).T
            if store.arity > len(kinds):
                columns = np.vstack([columns, self.database.pool.hold(tags)])
            self.database.add_derived(store, columns, self._tag_inputs(tags, call) if store.tagged else 1)
        store.publish()

    def _ask(
        self, predicate: Predicate, kinds: tuple[t.Type, ...], inputs: tuple[int, ...]
    ) -> list[tuple[Any, tuple[int, ...]]]:
        database, pool = self.database, self.database.pool
        if ir.is_internal(predicate.name):
            return [(None, row) for row in database.entities.subterms(inputs)[predicate.name.split()[1]]]
        read = to_python if predicate.external else type(pool).decode
        values = [read(pool, np.array([word]), kind)[0] for word, kind in zip(inputs, kinds)]
        outputs, started, answers = kinds[len(inputs) :], working_clock(), []
        try:
            for row in predicate.call(kinds, *values) if predicate.typed else predicate.call(*values):
                tag, row = row if predicate.tagged else (None, row)
                database.budget.charge(_VALUE_BYTES)
                if predicate.external:
                    row = [self._checked(*pair, predicate.reject, may_fail=False) for pair in zip(row, outputs)]
                if len(row) == len(outputs) and not any(value is None for value in row):
                    words = (
                        pool.hold([v]).item() if kind is t.TENSOR else pool.word(v, kind)
                        for v, kind in zip(row, outputs)
                    )
                    answers.append((tag, tuple(words)))
        except _FAILURES:
            answers = []
        if predicate.external:
            database.budget.excuse(working_clock() - started)
        return answers

    def _tag_inputs(self, tags: list[Any], call: ir.Call) -> Array:
        objects = [None if isinstance(tag, int | float | None) else tag for tag in tags]
        if self.database.provenance.takes_objects:
            return self._inputs(np.ones(len(tags)), tags, f"`{call.predicate.name}`", call)
        one = self.database.provenance.one
        weights = [one if tag is None else tag if held is None else tag.item() for tag, held in zip(tags, objects)]
        return self._inputs(np.array(weights, np.float64), objects, f"`{call.predicate.name}`", call)

    def _inputs(self, weights: Array, objects: list[Any] | None, source: str, literal: ir.Coin | ir.Call) -> Array:
        provenance = self.database.provenance
        if provenance.takes_tags and not provenance.takes_objects:
            fine = within(weights, provenance.lowest, provenance.highest)
            if not fine.all():
                raise bad_tag(f"a tag from {source}", weights[fine.argmin()], provenance, literal.span)
            weights = weights.clip(provenance.lowest, provenance.highest)
        return self.database.new_inputs(weights, source, literal.span, objects=objects)

    def _choose(self, choice: ir.Choice, keys: Array) -> Array:
        memo = self._memo(choice.site, len(keys))
        first = len(memo.arguments)
        places = memo.arguments.add(keys)
        count = len(memo.arguments) - first
        groups = np.repeat(np.arange(count), choice.count)
        nodes = self.database.new_inputs(np.ones(len(groups)), "a choice", choice.span, groups=groups, free=True)
        memo.store(first, nodes[:: choice.count], np.ones(count, np.bool_))
        return memo.results[0, places] + choice.index


def _mapped(call: Callable[..., Any], columns: Sequence[list[Any]], count: int) -> list[Any]:
    """`call` on each row, with None for a failure. No row is tried twice."""
    results: list[Any] = []
    pending = map(call, *columns) if columns else starmap(call, [()])
    while len(results) < count:
        try:
            results.extend(pending)
        except OverflowError:
            results.append(_OVERFLOWED)
        except _FAILURES:
            results.append(None)
    return results
