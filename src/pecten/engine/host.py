"""What the machine leaves to Python: interned values, foreign code and new inputs.

A function runs once for each distinct argument in a run, whichever rules call it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, starmap
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.facts import bad_tag
from pecten.engine.plan.assembler import HostCall
from pecten.engine.storage.table import Table, stacked
from pecten.foreign.operators import host_operator
from pecten.foreign.signatures import Predicate
from pecten.provenance.base import within
from pecten.runtime.jit import Array, working_clock
from pecten.values import types as t
from pecten.values.python import column_of, from_python, to_python

_FAILURES = (ValueError, ArithmeticError, RuntimeError)
_ANSWERS_AT_ONCE = 1024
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
        self._answers: dict[tuple[Any, ...], list[Any]] = {}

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
        database, predicate, fresh = self.database, call.predicate, asked.columns[:, first:]
        kinds, rows, counts = tuple([self.types[term] for term in call.terms]), list[Any](), list[int]()
        outputs, started = kinds[len(given) :], working_clock()
        found: Iterable[list[Any]]
        if ir.is_internal(predicate.name):
            found = (database.entities.subterms(roots)[predicate.name.split()[1]] for roots in fresh.T.tolist())
            outputs = (t.I64,) * len(outputs)  # They are words already.
        else:
            read = to_python if predicate.external else type(database.pool).decode
            arguments = _rows([read(database.pool, *pair) for pair in zip(fresh, kinds)], fresh.shape[1])
            found = map(partial(self._ask, predicate, kinds), _rows(fresh.tolist(), fresh.shape[1]), arguments)
        for answers in found:
            rows += answers
            counts.append(len(answers))
        if predicate.external:
            database.budget.excuse(working_clock() - started)
        if rows:
            tags, rows = (column_of(rows, 0), column_of(rows, 1)) if predicate.tagged else ([None] * len(rows), rows)
            words = [
                database.pool.encode(column_of(rows, place), t.I64 if kind is t.TENSOR else kind)
                for place, kind in enumerate(outputs)
            ]
            words += [database.pool.hold(tags)] if store.arity > len(kinds) else []
            columns = stacked([*fresh.repeat(counts, axis=1), *words], len(rows))
            database.add_derived(store, columns, self._tag_inputs(tags, call) if store.tagged else 1)
        store.publish()

    def _ask(self, predicate: Predicate, kinds: tuple[t.Type, ...], words: Any, values: Any) -> list[Any]:
        """The rows of outputs, or (tag, row) pairs. A user's predicate is asked once, whichever rules call it."""
        key, answers = (predicate, kinds, words), list[Any]()
        if predicate.external and key in self._answers:
            return self._answers[key]
        try:
            pending = iter(predicate.call(kinds, *values) if predicate.typed else predicate.call(*values))
            while some := list(islice(pending, _ANSWERS_AT_ONCE)):
                self.database.budget.charge(_VALUE_BYTES * len(some))
                answers += self._fitting(some, predicate, kinds[len(words) :]) if predicate.external else some
        except _FAILURES:
            answers = []
        if predicate.external:
            self._answers[key] = answers
        return answers

    def _fitting(self, answers: list[Any], predicate: Predicate, kinds: tuple[t.Type, ...]) -> Iterator[Any]:
        """Those of a user's answers whose values fit their types. A tensor gets its word, to have one in all rules."""
        for answer in answers:
            row = []
            for value, kind in zip(answer[1] if predicate.tagged else answer, kinds):
                if (value := self._checked(value, kind, predicate.reject, False)) is not None:
                    row.append(self.database.pool.hold([value]).item() if kind is t.TENSOR else value)
            if len(row) == len(kinds):
                yield (answer[0], row) if predicate.tagged else row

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


def _rows(columns: list[list[Any]], count: int) -> Iterable[tuple[Any, ...]]:
    return zip(*columns) if columns else [()] * count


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
