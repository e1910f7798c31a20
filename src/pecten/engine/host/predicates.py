"""The answers of foreign predicates, and the inputs that their tags become."""

from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice
from typing import Any, TypeAlias

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock, bad_tag, check_tags, without_lone_groups
from pecten.engine.host.crossing import FAILURES, VALUE_BYTES, fitted, on_tensors, rows_of, users_results
from pecten.engine.host.draws import checked_weights
from pecten.engine.host.memo import ArgumentMemo
from pecten.engine.storage.table import Table, stacked
from pecten.errors import data_error
from pecten.foreign.calls.caller import ROWS_AT_ONCE
from pecten.foreign.signatures import Predicate
from pecten.graph.recording import TRUE
from pecten.provenance.base import Tracking
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.python import column_of

Kinds: TypeAlias = tuple[t.Type, ...]
Question: TypeAlias = tuple[Predicate, Kinds, tuple[int, ...]]  # With the types of its columns and its inputs' words.


class PredicateCalls:
    """The `ir.Call` steps of one run. A user's predicate is asked once for each input, whichever rules call it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._asked: dict[Table, ArgumentMemo] = {}
        self._answers: dict[Question, list[Any]] = {}
        self._fact_nodes: dict[Question, Array] = {}  # For an exclusive predicate, the node of each answer.

    def fill(self, call: ir.Call, given: Array, store: Table) -> None:
        """Add to `store` the answers for the inputs that it has not seen. A tag becomes a column, or the row's node."""
        if store not in self._asked:
            self._asked[store] = ArgumentMemo(len(given), self.database.budget.charge)
        _, inputs = self._asked[store].add(given)
        predicate = call.predicate
        kinds = tuple([self.database.plan.types[term] for term in call.terms])
        if ir.is_internal(predicate.name):
            constructor = predicate.name.split()[1]
            answers = [self.database.entities.subterms(roots)[constructor] for roots in inputs.T.tolist()]
        elif predicate.external:
            answers = self._users_answers(predicate, kinds, inputs)
        else:
            answers = self._builtin_answers(call, kinds, inputs)
        if any(answers):
            self._add_answers(call, kinds, inputs, answers, store)
        store.publish()

    def held_tag_inputs(self, call: ir.Call, words: Array) -> Array:
        """A new input for each of the tags that `fill` has put in a column."""
        return self._tag_inputs(call, [self.database.pool.values[word] for word in words.tolist()])

    def _builtin_answers(self, call: ir.Call, kinds: Kinds, inputs: Array) -> list[list[Any]]:
        predicate = call.predicate
        answer = predicate.call
        assert answer is not None
        values = [self.database.pool.decode(words, kind) for words, kind in zip(inputs, kinds)]
        calls = rows_of(values, inputs.shape[1])
        if t.TENSOR in kinds:
            with on_tensors(call.span):
                return [self._listed(answer(*arguments)) for arguments in calls]
        leading = (kinds,) if predicate.typed else ()
        answers = []
        for arguments in calls:
            try:
                answers.append(self._listed(answer(*leading, *arguments)))
            except FAILURES:
                answers.append([])
        return answers

    def _listed(self, answers: Iterable[Any]) -> list[Any]:
        found: list[Any] = []
        pending = iter(answers)
        while piece := list(islice(pending, ROWS_AT_ONCE)):
            self.database.budget.charge(VALUE_BYTES * len(piece))
            found += piece
        return found

    def _users_answers(self, predicate: Predicate, kinds: Kinds, inputs: Array) -> list[list[Any]]:
        assert predicate.caller is not None
        questions = _questions(predicate, kinds, inputs)
        new = [place for place, question in enumerate(questions) if question not in self._answers]
        results = users_results(self.database, predicate.caller, inputs[:, new], kinds[: len(inputs)])
        for place, answers in zip(new, results):
            self._answers[questions[place]] = list(self._fitting(answers or [], predicate, kinds[len(inputs) :]))
        return [self._answers[question] for question in questions]

    def _fitting(self, answers: list[Any], predicate: Predicate, kinds: Kinds) -> Iterator[Any]:
        """Those of a user's answers whose values fit their types. A tensor gets its word, to have one in all rules."""
        for answer in answers:
            row = []
            for given, kind in zip(answer[1] if predicate.tagged else answer, kinds):
                value = fitted(self.database, given, kind, predicate.caller)
                if value is not None:
                    row.append(self.database.pool.hold([value]).item() if kind is t.TENSOR else value)
            if len(row) == len(kinds):
                yield (answer[0], row) if predicate.tagged else row

    def _add_answers(self, call: ir.Call, kinds: Kinds, inputs: Array, answers: list[list[Any]], store: Table) -> None:
        predicate, pool = call.predicate, self.database.pool
        counts = list(map(len, answers))
        rows, tags = list(chain.from_iterable(answers)), []
        if predicate.tagged:
            tags, rows = column_of(rows, 0), column_of(rows, 1)
        words = list(inputs.repeat(counts, axis=1))
        for place, kind in enumerate(kinds[len(inputs) :]):
            is_word = kind is t.TENSOR or ir.is_internal(predicate.name)
            words.append(pool.encode(column_of(rows, place), t.I64 if is_word else kind))
        if store.arity > len(kinds):
            words.append(pool.hold(tags))
        columns = stacked(words, len(rows))

        nodes: Any = TRUE
        if store.tagged and predicate.exclusive:
            nodes = self._exclusive_facts(call, kinds, _questions(predicate, kinds, inputs), counts, columns, tags)
        elif store.tagged:
            nodes = self._tag_inputs(call, tags)
        for place, term in enumerate(call.terms):
            if (first := call.terms.index(term)) < place:
                agreeing = columns[first] == columns[place]
                columns = stacked(list(columns[:, agreeing]), int(agreeing.sum()))
                nodes = nodes[agreeing] if store.tagged else nodes
        self.database.add_derived(store, columns, nodes)

    def _weights(self, call: ir.Call, tags: list[Any]) -> tuple[Array, list[Any]]:
        """Each tag as a number, with NaN for none, and as an object if it is a tensor or the provenance's own."""
        if self.database.provenance.takes_objects:
            return np.array([np.nan if tag is None else 1.0 for tag in tags]), tags
        weights = np.array([np.nan if tag is None else _number(tag, call) for tag in tags], np.float64)
        if np.isnan(weights).sum() > sum(tag is None for tag in tags):
            raise bad_tag(f"a tag from `{call.predicate.name}`", np.nan, self.database.provenance, call.span)
        return weights, [tag if hasattr(tag, "requires_grad") else None for tag in tags]

    def _tag_inputs(self, call: ir.Call, tags: list[Any]) -> Array:
        """The node of a new, independent input for each tag, or TRUE where the tag is None."""
        database, source = self.database, f"`{call.predicate.name}`"
        weights, objects = self._weights(call, tags)
        nodes = np.full(len(tags), TRUE)
        uncertain = ~np.isnan(weights) | (database.provenance.tracking is Tracking.FACTS)
        weights[np.isnan(weights)] = 1.0
        weights = checked_weights(weights[uncertain], database.provenance, source, call.span)
        nodes[uncertain] = database.new_inputs(weights, source, call.span, objects=list(compress(objects, uncertain)))
        return nodes

    def _exclusive_facts(
        self, call: ir.Call, kinds: Kinds, questions: list[Question], counts: list[int], columns: Array, tags: list[Any]
    ) -> Array:
        """The node of each answer. A question's answers become facts once, so that all rules see the same outcome."""
        is_new = [question not in self._fact_nodes for question in questions]
        if any(is_new):
            rows = np.flatnonzero(np.repeat(is_new, counts))
            owners = np.repeat(np.arange(len(questions)), counts)[rows]
            block = self._block(call, kinds, columns[:, rows], [tags[row] for row in rows.tolist()], owners)
            nodes = self.database.leaves(block, self.database.uncertain(block))
            pieces = np.split(nodes, np.cumsum(np.multiply(counts, is_new)))
            self._fact_nodes.update((each, piece) for each, piece, new in zip(questions, pieces, is_new) if new)
        return np.concatenate([self._fact_nodes[question] for question in questions])

    def _block(self, call: ir.Call, kinds: Kinds, columns: Array, tags: list[Any], owners: Array) -> FactBlock:
        """Facts with (weight, group) as their `tags`. A group's number has a meaning only for the fact's owner."""
        name, provenance = call.predicate.name, self.database.provenance
        weights, objects = self._weights(call, column_of(tags, 0))
        numbers: dict[tuple[int, int], int] = {}
        groups = [
            -1 if group is None else numbers.setdefault((owner, group), len(numbers))
            for owner, group in zip(owners.tolist(), column_of(tags, 1))
        ]
        learnt = np.array([each is not None for each in objects])
        block = FactBlock(
            name,
            kinds,
            columns,
            weights=weights,
            groups=without_lone_groups(np.array(groups, np.int64)),
            objects=objects,
            varying=learnt if learnt.any() and not provenance.takes_objects else None,
            spans=[call.span] * len(tags),
        )
        check_tags(block, provenance, lambda _: f"a row from `{name}`")
        return block


def _questions(predicate: Predicate, kinds: Kinds, inputs: Array) -> list[Question]:
    return [(predicate, kinds, words) for words in rows_of(inputs.tolist(), inputs.shape[1])]


def _number(tag: Any, call: ir.Call) -> float:
    if isinstance(tag, tuple) and len(tag) == 2 and tag[1] is None:  # scallopy's way to say "in no group".
        tag = tag[0]
    try:
        return float(tag.item() if hasattr(tag, "item") else tag + 0)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        hint = "a tag is a number, a tensor with one element, or None"
        if isinstance(tag, tuple):
            hint = "for tags of the form `(probability, group)`, pass `tag_type=pecten.exclusive_prob`"
        message = f"cannot use {repr(tag)[:60]} from `{call.predicate.name}` as a tag"
        raise data_error("bad-tag", message, hint, call.span) from None
