"""The answers of foreign predicates.

Answers are arrays of [columns, rows]. After the predicate's own columns, a tagged one has the word at which the pool
holds the row's tag, and an exclusive one has the row's node.
"""

from collections.abc import Callable, Iterable
from itertools import chain, compress, islice
from typing import Any, TypeAlias

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.host.crossing import FAILURES, VALUE_BYTES, fitting_words, on_tensors, rows_of, users_results
from pecten.engine.host.memo import ArgumentMemo
from pecten.engine.host.tags import exclusive_facts, independent_inputs
from pecten.engine.storage.table import Table, stacked
from pecten.foreign.calls.caller import ROWS_AT_ONCE
from pecten.foreign.signatures import Predicate
from pecten.graph.recording import TRUE
from pecten.runtime.jit import Array
from pecten.runtime.structures.growth import resized
from pecten.runtime.structures.ragged import ranges
from pecten.values import types as t
from pecten.values.python import column_of

Kinds: TypeAlias = tuple[t.Type, ...]


class PredicateCalls:
    """The `ir.Call` steps of one run. A user's predicate is asked once for each input, whichever rules call it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._asked: dict[Table, ArgumentMemo] = {}
        self._kept: dict[tuple[Predicate, Kinds], _KeptAnswers] = {}

    def fill(self, call: ir.Call, given: Array, store: Table) -> None:
        """Add to `store` the answers for the inputs that it has not seen. A tag becomes a column, or the row's node."""
        database, predicate = self.database, call.predicate
        if store not in self._asked:
            self._asked[store] = ArgumentMemo(len(given), database.budget.charge)
        _, inputs = self._asked[store].add(given)
        kinds = tuple([database.plan.types[term] for term in call.terms])
        if predicate.external:
            answers = self._users_answers(call, kinds, inputs)
        else:
            answers = self._builtin_answers(call, kinds, inputs)
        for place, term in enumerate(call.terms):
            if (first := call.terms.index(term)) < place:  # A negated call relies on this test of a repeated variable.
                answers = answers.compress(answers[first] == answers[place], axis=1)
        nodes: Any = TRUE
        if store.tagged:
            nodes = answers[-1] if predicate.exclusive else independent_inputs(database, call, answers[-1])
        if answers.shape[1]:
            database.add_derived(store, answers[: store.arity], nodes)
        store.publish()

    def _builtin_answers(self, call: ir.Call, kinds: Kinds, inputs: Array) -> Array:
        predicate, pool, outputs = call.predicate, self.database.pool, kinds[len(inputs) :]
        if ir.is_internal(predicate.name):
            constructor = predicate.name.split()[1]
            by_input = [self.database.entities.subterms(roots)[constructor] for roots in inputs.T.tolist()]
            outputs = (t.I64,) * len(outputs)  # They are words already.
        else:
            by_input = self._computed(call, kinds, inputs)
        owners, rows, tags = self._flattened(predicate, by_input)
        words = [pool.encode(column_of(rows, place), kind) for place, kind in enumerate(outputs)]
        if predicate.tagged:
            words.append(pool.hold(tags))
        return stacked([*inputs[:, owners], *words], len(rows))

    def _computed(self, call: ir.Call, kinds: Kinds, inputs: Array) -> list[Any]:
        answer = call.predicate.call
        assert answer is not None
        values = [self.database.pool.decode(words, kind) for words, kind in zip(inputs, kinds)]
        calls = rows_of(values, inputs.shape[1])
        if t.TENSOR in kinds:
            with on_tensors(call.span):
                return [self._listed(answer(*arguments)) for arguments in calls]
        leading = (kinds,) if call.predicate.typed else ()
        by_input = []
        for arguments in calls:
            try:
                by_input.append(self._listed(answer(*leading, *arguments)))
            except FAILURES:
                by_input.append([])
        return by_input

    def _listed(self, answers: Iterable[Any]) -> list[Any]:
        """A range may be too long for the memory, so it is read in pieces."""
        if isinstance(answers, list):
            return answers
        found: list[Any] = []
        pending = iter(answers)
        while piece := list(islice(pending, ROWS_AT_ONCE)):
            if found:
                self.database.budget.charge(VALUE_BYTES * len(piece))
            found += piece
        return found

    def _flattened(self, predicate: Predicate, by_input: list[Any]) -> tuple[Array, list[Any], list[Any]]:
        """For each answer, the number of its input, its row and, if the predicate is tagged, its tag."""
        owners = np.arange(len(by_input)).repeat(list(map(len, by_input)))
        answers = list(chain.from_iterable(by_input))
        self.database.budget.charge(VALUE_BYTES * len(answers))
        if predicate.tagged:
            return owners, column_of(answers, 1), column_of(answers, 0)
        return owners, answers, []

    def _users_answers(self, call: ir.Call, kinds: Kinds, inputs: Array) -> Array:
        key = (call.predicate, kinds)
        if key not in self._kept:
            width = len(kinds) + call.predicate.tagged
            self._kept[key] = _KeptAnswers(len(inputs), width, self.database.budget.charge)
        kept = self._kept[key]
        places, new = kept.inputs.add(inputs)
        if new.shape[1]:
            kept.extend(*self._ask(call, kinds, new))
        return kept.of(places)

    def _ask(self, call: ir.Call, kinds: Kinds, inputs: Array) -> tuple[Array, Array]:
        """Those of a user's answers whose values fit their types, and how many each input has."""
        database, predicate = self.database, call.predicate
        assert predicate.caller is not None
        results = users_results(database, predicate.caller, inputs, kinds[: len(inputs)])
        owners, rows, tags = self._flattened(predicate, [answers or () for answers in results])
        words, fine = list(inputs[:, owners]), np.ones(len(rows), np.bool_)
        for place, kind in enumerate(kinds[len(inputs) :]):
            column, fits = fitting_words(database, column_of(rows, place), kind, predicate.caller)
            words.append(column)
            fine &= fits
        owners, tags = owners[fine], list(compress(tags, fine.tolist()))
        answers = stacked([column[fine] for column in words], len(owners))
        if predicate.exclusive:
            answers = np.vstack([answers, exclusive_facts(database, call, answers, tags, owners)])
        elif predicate.tagged:
            answers = np.vstack([answers, database.pool.hold(tags)])
        return answers, np.bincount(owners, minlength=inputs.shape[1])


class _KeptAnswers:
    """The answers for row i of `inputs` are the rows from `_starts[i]` to `_starts[i + 1]`."""

    def __init__(self, arity: int, width: int, charge: Callable[[int], None]) -> None:
        self.inputs = ArgumentMemo(arity, charge)
        self._starts: Array = np.zeros(1, np.int64)
        self._rows: Array = np.empty((0, width), np.int64)
        self._answered = 0

    def extend(self, answers: Array, counts: Array) -> None:
        first, answered = self._starts[self._answered], self._answered + len(counts)
        end = first + answers.shape[1]
        if answered >= len(self._starts):
            self._starts = resized(self._starts, self._answered + 1, 2 * answered + 1)
        if end > len(self._rows):
            self._rows = resized(self._rows, first, 2 * end)
        self._starts[self._answered + 1 : answered + 1] = first + counts.cumsum()
        self._rows[first:end] = answers.T
        self._answered = answered

    def of(self, places: Array) -> Array:
        return np.ascontiguousarray(self._rows[ranges(self._starts[places], self._starts[places + 1])].T)
