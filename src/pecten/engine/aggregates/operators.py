"""Each aggregate, written once for every provenance: as values, and as gates of the derivation graph."""

from collections.abc import Callable

import numpy as np

from pecten.compiler import ir
from pecten.compiler.effects import reads_tags
from pecten.engine.aggregates import folds
from pecten.engine.aggregates.groups import Groups
from pecten.engine.database import Database
from pecten.engine.storage.table import distinct, stacked
from pecten.graph.nodes import OR, TRUE
from pecten.provenance.arrays import pulled
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.pool import float_words

_MAKE_INPUTS = {"normalize", "softmax", "disjunct"}


def result_is_tagged(aggregation: ir.Aggregation, database: Database) -> bool:
    tables, provenance = database.tables, database.provenance
    if aggregation.operator in _MAKE_INPUTS and (provenance.probabilistic or provenance.exclusive):
        return True
    from_domain = aggregation.domain is not None and tables[aggregation.domain].tagged
    return from_domain or (tables[aggregation.rows].tagged and not aggregation.bang)


def aggregate(database: Database, aggregation: ir.Aggregation) -> None:
    groups = Groups(database, aggregation, reads_tags(aggregation))
    if aggregation.bang:
        groups.rows.nodes = None
    _OPERATORS[aggregation.operator](groups)


def _extreme(groups: Groups) -> None:
    """A row wins if it holds and no strictly better row does."""
    operator, args = groups.aggregation.operator, groups.aggregation.args
    if groups.rows.nodes is None:
        for column in range(len(groups.kinds) - args):
            key, best = groups.binder_keys(operator.endswith("max"))[column], np.full(groups.count, t.I64.high)
            np.minimum.at(best, groups.rows.group, key)
            groups.rows = groups.rows[key == best[groups.rows.group]]
        rows, nodes = groups.rows, groups.rows.tags
    else:
        rows = groups.sort(groups.binder_keys(operator.endswith("max")))
        _, ties = distinct(stacked([rows.group, *rows.columns[args:]], len(rows)))
        first_tied = np.searchsorted(ties, ties)
        none_so_far = groups.running_product(groups.negations())
        none_better = np.where(groups.positions()[first_tied] > 0, none_so_far[first_tied - 1], TRUE)
        nodes = groups.database.recording.gates(OR, none_better, rows.tags)
    groups.emit(rows.group, rows.columns[:args] if operator.startswith("arg") else rows.columns, nodes)


def _quantifier(groups: Groups) -> None:
    """The rows of `forall` are its counterexamples."""
    found, everyone, occupied = (
        int(groups.aggregation.operator == "exists"),
        np.arange(groups.count),
        groups.sizes() > 0,
    )
    if groups.rows.nodes is None:
        groups.emit(everyone, [np.where(occupied, found, 1 - found)], even_if_empty=True)
        return
    groups.sort()
    none = groups.product(groups.negations())
    groups.emit(everyone[occupied], [np.full(occupied.sum(), found)], groups.any_row()[occupied])
    groups.emit(everyone, [np.full(groups.count, 1 - found)], none, even_if_empty=True)


def _by_weight(groups: Groups, descending: bool) -> list[Array]:
    assert groups.rows.weights is not None
    key = groups.database.pool.sort_keys(float_words(groups.rows.weights, t.F64), t.F64)
    return [~key if descending else key]


def _numbered(groups: Groups) -> None:
    operator, descending = groups.aggregation.operator, not groups.aggregation.options.get("ascending")
    keys = (
        []
        if operator == "enumerate"
        else _by_weight(groups, descending)
        if operator == "rank"
        else groups.binder_keys(descending)
    )
    rows = groups.sort(keys)
    shown = rows.columns[: groups.aggregation.args] if operator == "argsort" else rows.columns
    groups.emit(rows.group, [groups.positions(), *shown], rows.tags)


def _top(groups: Groups) -> None:
    rows = groups.sort(_by_weight(groups, descending=True))
    rows = rows[groups.positions() < min(groups.aggregation.options.get("k", 1), len(rows))]
    groups.emit(rows.group, rows.columns, rows.tags)


def _sample(groups: Groups) -> None:
    rows, sizes = groups.sort(), groups.sizes()
    k = min(groups.aggregation.options["k"], len(rows))
    assert rows.weights is not None
    chosen, starts, drawing = sizes[rows.group] <= k, groups.starts(), np.repeat(np.flatnonzero(sizes > k), k)
    if len(drawing):
        totals = np.bincount(rows.group, rows.weights)[rows.group]
        by_weight = (totals > 0) & (groups.aggregation.operator == "categorical")
        shares = np.where(by_weight, rows.weights, 1) / np.where(by_weight, totals, sizes[rows.group])
        edges = np.concatenate([[0], np.cumsum(shares)])
        points = edges[starts[drawing]] + groups.database.random.random(len(drawing))
        chosen[(np.searchsorted(edges, points, "right") - 1).clip(starts[drawing], starts[drawing + 1] - 1)] = True
    rows = rows[chosen]
    groups.emit(rows.group, rows.columns, rows.tags)


def _rescaled(groups: Groups) -> None:
    """New exclusive inputs, whose gradients go back to the tags that they were computed from."""
    database, rows, softmax = groups.database, groups.sort(), groups.aggregation.operator == "softmax"
    if not database.provenance.probabilistic:
        groups.emit(rows.group, rows.columns, rows.tags)
        return
    assert rows.weights is not None
    scores = np.exp(rows.weights) if softmax else rows.weights
    totals = np.bincount(rows.group, scores)[rows.group]
    totals = np.where(totals > 0, totals, np.inf)
    shares, first = scores / totals, len(database.recording.inputs)
    if database.provenance.differentiable and rows.nodes is not None:
        before = database.prepare(rows.nodes, given_evidence=False)
        evaluation = before.evaluator(before.inputs.weights[None], True, draws=database.draws)

        def pullback(gradients: Array) -> None:
            own = gradients[first : first + len(shares)]
            centred = own - np.bincount(rows.group, own * shares)[rows.group]
            seeds = centred * (shares if softmax else 1 / totals)
            gradients[before.inputs.variables] += pulled(evaluation, seeds[None])[0]

        database.pullbacks.append(pullback)
    aggregation = groups.aggregation
    groups.emit(
        rows.group,
        rows.columns,
        database.new_inputs(shares, f"`{aggregation.operator}`", aggregation.span, groups=rows.group),
    )


def _disjunct(groups: Groups) -> None:
    database, rows = groups.database, groups.sort()
    nodes = rows.tags
    if database.provenance.exclusive:
        _, sets = distinct(stacked([rows.group, *rows.columns[: groups.aggregation.args]], len(rows)))
        choices = database.new_inputs(np.ones(len(rows)), "`disjunct`", groups.aggregation.span, groups=sets, free=True)
        nodes = database.recording.gates(OR, choices, nodes)
    groups.emit(rows.group, rows.columns, nodes)


_OPERATORS: dict[str, Callable[[Groups], None]] = {
    "count": folds.count,
    "sum": folds.total,
    "prod": folds.product,
    "avg": folds.average,
    "string_join": folds.string_join,
    **dict.fromkeys(("weighted_sum", "weighted_avg"), folds.weighted),
    **dict.fromkeys(("min", "max", "argmin", "argmax"), _extreme),
    **dict.fromkeys(("exists", "forall"), _quantifier),
    **dict.fromkeys(("enumerate", "sort", "argsort", "rank"), _numbered),
    **dict.fromkeys(("top", "unique"), _top),
    **dict.fromkeys(("uniform", "categorical"), _sample),
    **dict.fromkeys(("normalize", "softmax"), _rescaled),
    "disjunct": _disjunct,
}
