"""Aggregates that accumulate: `count`, `sum`, `prod`, the averages and `string_join`.

Over uncertain rows each is a dynamic programme. A state is a group and the values of its accumulators after
some of its rows; each row leads on from a state in two ways, with its tag or with the negation of its tag.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pecten.engine.aggregates.groups import Groups, Rows
from pecten.engine.storage.table import distinct, stacked
from pecten.foreign.builtin.operators import truncated_quotient
from pecten.graph.nodes import NOT, TRUE
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import spread
from pecten.values import types as t
from pecten.values.pool import float_words, numbers_of

MAX_STATES = 1 << 22
_BEYOND_ANY_TYPE = 1 << 130


def _held_product(a: int, b: int) -> int:
    """Past every type's range the exact size no longer matters, so the product stays short."""
    return max(-_BEYOND_ANY_TYPE, min(a * b, _BEYOND_ANY_TYPE))


class _Accumulator(NamedTuple):
    combine: Any  # A ufunc.
    initial: Any
    terms: Array


def _numbers(groups: Groups, multiplied: bool = False) -> Array:
    """The binder's values in a NumPy type that cannot overflow, or that rounds as the language does."""
    column, kind = groups.rows.columns[-1], groups.kinds[-1]
    if kind.bit & t.FLOAT:
        return column.view(np.float64).astype(np.float32 if kind is t.F32 else np.float64)
    if not kind.interned and not multiplied and np.abs(numbers_of(column, kind).astype(np.float64)).sum() < 2**62:
        return column
    return np.array(groups.database.pool.decode(column, kind), object)


def _sum(terms: Array) -> _Accumulator:
    return _Accumulator(np.add, 0, terms)


def _ones(groups: Groups) -> Array:
    return np.ones(len(groups.rows), np.int64)


def count(groups: Groups) -> None:
    if groups.rows.nodes is None:
        _emit(groups, np.arange(groups.count), [groups.sizes()], TRUE, lambda total: total)
    else:
        _order(groups)
        _fold(groups, [_sum(_ones(groups))], lambda total: total)


def total(groups: Groups) -> None:
    _order(groups)
    _fold(groups, [_sum(_numbers(groups))], lambda total: total)


def product(groups: Groups) -> None:
    _order(groups)
    terms = _numbers(groups, multiplied=True)
    combine = np.frompyfunc(_held_product, 2, 1) if terms.dtype == object else np.multiply
    _fold(groups, [_Accumulator(combine, 1, terms)], lambda total: total)


def average(groups: Groups) -> None:
    def finish(total: Array, rows: Array) -> Array:
        if total.dtype.kind == "f":
            return total / rows.astype(total.dtype)
        quotients = [truncated_quotient(a, b) if b else None for a, b in zip(total.tolist(), rows.tolist())]
        return np.array(quotients, object)

    _order(groups)
    _fold(groups, [_sum(_numbers(groups)), _sum(_ones(groups))], finish)


def weighted(groups: Groups) -> None:
    weights = groups.sort().weights
    assert weights is not None
    values = _numbers(groups)
    weights = weights.astype(values.dtype)
    if groups.aggregation.operator == "weighted_sum":
        _fold(groups, [_sum(values * weights)], lambda total: total)
    else:
        _fold(groups, [_sum(values * weights), _sum(weights)], np.divide)


def string_join(groups: Groups) -> None:
    rows, separator = groups.sort(), groups.aggregation.options["sep"]
    texts = [separator + text for text in groups.database.pool.decode(rows.columns[-1], t.STRING)]
    strip = np.frompyfunc(lambda text: text[len(separator) :], 1, 1)
    accumulators = [_Accumulator(np.add, "", np.array(texts, object))]
    if groups.aggregation.options["all"]:
        args = rows.columns[:-1] if groups.aggregation.args else rows.columns
        _, slots = distinct(stacked([rows.group, *args], len(rows)))
        _emit(groups, *_programme(groups, rows, accumulators, _initial(groups, accumulators), slots), strip)
    elif rows.nodes is None:
        starts = groups.starts().tolist()
        joined = ["".join(texts[start:end]) for start, end in pairwise(starts)]
        _emit(groups, np.arange(groups.count), [np.array(joined, object)], TRUE, strip)
    else:
        _fold(groups, accumulators, strip)


def _order(groups: Groups) -> None:
    """Sorting is skipped for certain integers, whose result does not depend on it."""
    if groups.rows.nodes is not None or groups.kinds[-1].bit & t.FLOAT:
        groups.sort()


def _fold(groups: Groups, accumulators: list[_Accumulator], finish: Callable[..., Array]) -> None:
    rows, totals = groups.rows, _initial(groups, accumulators)
    # Certain rows need no states of their own, if it does not matter that they are taken first.
    commutes = all(terms.dtype == np.int64 for _, _, terms in accumulators)
    certain: Any = slice(None) if rows.nodes is None else (rows.nodes == TRUE) & commutes
    with np.errstate(all="ignore"):
        for (combine, _, terms), values in zip(accumulators, totals):
            combine.at(values, rows.group[certain], terms[certain])
        if rows.nodes is None:
            _emit(groups, np.arange(groups.count), totals, TRUE, finish)
            return
        rest = [each._replace(terms=each.terms[~certain]) for each in accumulators]
        _emit(groups, *_programme(groups, rows[~certain], rest, totals, None), finish)


def _initial(groups: Groups, accumulators: list[_Accumulator]) -> list[Array]:
    return [np.full(groups.count, initial, terms.dtype) for _, initial, terms in accumulators]


def _programme(
    groups: Groups, rows: Rows, accumulators: list[_Accumulator], initial: list[Array], slots: Array | None
) -> tuple[Array, list[Array], Array | int]:
    """The final states of all groups: (group, accumulators, node). All groups advance by one slot at a time.

    A world takes or leaves each of the sorted `rows`; or, if `slots` numbers runs of them, takes one of each run.
    """
    database, negations = groups.database, None
    if slots is None:
        assert rows.nodes is not None
        slots, negations = np.arange(len(rows)), database.recording.gates(NOT, rows.nodes)
    slot_starts = np.concatenate([[0], np.cumsum(np.bincount(slots))]).astype(np.int64)
    slot_counts = np.bincount(rows.group[slot_starts[:-1]], minlength=groups.count)
    first_slots = np.cumsum(slot_counts) - slot_counts
    states = [np.arange(groups.count), np.full(groups.count, TRUE), *initial]
    finished, made = [], 0
    for level in range(slot_counts.max(initial=0)):
        going = slot_counts[states[0]] > level
        if not going.all():
            finished.append([column[~going] for column in states])
            states = [column[going] for column in states]
        slot = first_slots[states[0]] + level
        widths = slot_starts[slot + 1] - slot_starts[slot]
        made += int(widths.sum())
        if made > MAX_STATES:
            hint = "aggregate fewer uncertain rows, round their values, or use `!` to ignore their tags"
            raise database.budget.error(f"has more than {MAX_STATES:,} partial results over its possible worlds", hint)
        source, ranks = spread(widths)
        row = slot_starts[slot][source] + ranks
        values = [combine(state[source], terms[row]) for (combine, _, terms), state in zip(accumulators, states[2:])]
        tags = None if rows.nodes is None else rows.nodes[row]
        if negations is not None and tags is not None:
            skips = tags != TRUE
            values = [np.concatenate([taken, state[skips]]) for taken, state in zip(values, states[2:])]
            source, tags = np.concatenate([source, source[skips]]), np.concatenate([tags, negations[row[skips]]])
        group = states[0][source]
        merged, places = distinct(stacked([group, *map(_identities, values)], len(group)))
        examples, nodes = np.empty(merged.shape[1], np.int64), np.full(merged.shape[1], TRUE)
        examples[places] = np.arange(len(places))
        if tags is not None:
            nodes = database.recording.nodes(len(examples))
            database.recording.derive(nodes[places], states[1][source], tags)
        states = [group[examples], nodes, *(each[examples] for each in values)]
    group, nodes, *values = (np.concatenate(columns) for columns in zip(*finished, states))
    return group, values, nodes


def _identities(values: Array) -> Array:
    if values.dtype == object:
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()], np.int64)
    return float_words(values, t.F64) if values.dtype.kind == "f" else values


def _emit(groups: Groups, group: Array, totals: list[Array], nodes: Array | int, finish: Callable[..., Array]) -> None:
    database, aggregation = groups.database, groups.aggregation
    kind, values = database.plan.kinds[aggregation.result][-1], finish(*totals)
    fine = (values == values) & (values != None)  # noqa: E711
    if kind.bit & t.INTEGER:
        checked = np.where(fine, values, 0)
        fits = (checked >= kind.low) & (checked <= kind.high)
        if not fits.all():
            database.report_overflow(kind, aggregation.result, aggregation.span, aggregation.span)
        fine &= fits
    column = database.pool.encode(values[fine].tolist(), kind)
    groups.emit(group[fine], [column], nodes if isinstance(nodes, int) else nodes[fine], even_if_empty=True)
