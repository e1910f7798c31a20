"""A sample's shape: its facts without their weights, and without the names that the program does not know."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.engine.facts import FactBlock, exclusion_only
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array, lean_kernel
from pecten.values import types as t
from pecten.values.pool import Pool

_NO_GROUPS = np.empty(0, np.int64)


def only_compares_text(plan: Plan) -> bool:
    """Whether other strings in the place of those that a program does not mention would give the same graph."""
    for stratum in plan.strata:
        folded = plan.kinds[stratum.aggregation.rows][stratum.aggregation.keys :] if stratum.aggregation else ()
        if any(kind.bit & t.TEXT for kind in folded):  # Its rows are taken in order of value.
            return False
        for literal in (literal for clause in stratum.clauses for literal in clause.body):
            inner = literal.atom if isinstance(literal, ir.Not) else literal
            computes = isinstance(inner, ir.Compute) and inner.operator not in ("==", "!=")
            if (computes or isinstance(inner, ir.Call)) and any(
                plan.types[v].bit & t.TEXT for v in ir.variables(inner)
            ):
                return False
    return True


def is_weighed(block: FactBlock, provenance: Provenance) -> Array:
    """The facts whose weights are no part of the shape."""
    if block.weights is None:
        return np.zeros(len(block), np.bool_)
    doubtful = (block.weights == block.weights) & (block.weights != provenance.one)
    return doubtful if block.varying is None else doubtful | block.varying


def shape_keys(
    blocks: Sequence[FactBlock], starts: Array, provenance: Provenance, pool: Pool, known: int, anonymous: bool
) -> list[Any]:
    """A key for each sample. Its facts in a block are `starts[sample : sample + 2, block]`.

    Texts from word `known` on are numbered as they first occur, and unless `anonymous` are added to the key.
    """
    widths = np.array([len(block.kinds) + 2 for block in blocks], np.int64)
    bounds = starts @ widths + len(blocks) * np.arange(len(starts))
    words, is_new, ends = np.empty(bounds[-1], np.int64), np.zeros(bounds[-1], np.bool_), bounds[:-1].copy()
    for block, own_starts in zip(blocks, starts.T.copy()):
        traits = is_weighed(block, provenance).astype(np.int64)
        traits += 0 if block.groups is None else 2 * exclusion_only(block)
        least_new = np.array([known if kind.bit & t.TEXT else -1 for kind in block.kinds], np.int64)
        groups = _NO_GROUPS if block.groups is None else block.groups
        _write(np.ascontiguousarray(block.columns), least_new, traits, groups, own_starts, words, is_new, ends)
    texts = words[is_new]
    if len(texts):
        _number(words, is_new, bounds, known, np.full((texts.max() + 1 - known, 2), -1))
    data = words.tobytes()
    keys = [data[first:end] for first, end in pairwise((8 * bounds).tolist())]
    if anonymous or not len(texts):
        return keys
    names, places = pool.decode(texts, t.STRING), np.append(0, is_new.cumsum())[bounds].tolist()
    return [(key, *names[first:end]) for key, (first, end) in zip(keys, pairwise(places))]


@lean_kernel
def _write(
    columns: Array,
    least_new: Array,
    traits: Array,
    groups: Array,
    starts: Array,
    words: Array,
    is_new: Array,
    ends: Array,
) -> None:
    """Append to each sample's words the number of its facts in one block, and then the facts."""
    for sample in range(len(ends)):
        at, first_group = ends[sample] + 1, -1
        words[at - 1] = starts[sample + 1] - starts[sample]
        for fact in range(starts[sample], starts[sample + 1]):
            group = groups[fact] if len(groups) else -1
            first_group = group if first_group < 0 else first_group
            words[at], words[at + 1] = traits[fact] + 4 * (group >= 0), group - first_group if group >= 0 else 0
            for column in range(len(columns)):
                words[at + 2 + column] = columns[column, fact]
                is_new[at + 2 + column] = 0 <= least_new[column] <= columns[column, fact]
            at += 2 + len(columns)
        ends[sample] = at


@lean_kernel
def _number(words: Array, is_new: Array, bounds: Array, known: int, latest: Array) -> None:
    """`latest` has, for each new text, the last sample that had it and its number there."""
    for sample in range(len(bounds) - 1):
        count = known
        for at in range(bounds[sample], bounds[sample + 1]):
            if is_new[at]:
                text = words[at] - known
                if latest[text, 0] != sample:
                    latest[text, 0], latest[text, 1] = sample, count
                    count += 1
                words[at] = latest[text, 1]
