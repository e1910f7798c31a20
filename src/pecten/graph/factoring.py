"""Factoring the terms of a node, so that a formula in which each input could stand once is written that way.

`c·o1·l1 + c·o1·l2 + c·o2·l3` becomes `c·(o1·(l1 + l2) + o2·l3)`. This finds the safe plan of a hierarchical query,
whichever order the joins took. It holds only where tags are events.
"""

from typing import NamedTuple

import numpy as np

from pecten.graph.arrange import rebuilt
from pecten.graph.graph import Graph
from pecten.graph.nodes import OR, PRODUCT, TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.pointers import i32_pointer
from pecten.runtime.structures.unions import leader_of, unite

END = -1  # Of a list of terms.
NODES, ROWS, STAMP, HEIGHT = range(4)


class _Work(NamedTuple):
    counters: Array
    kinds: Array
    rows: Array  # The new derivations.
    nodes_of: Array  # For each literal, a node that stands for it.
    firsts: Array
    lengths: Array  # How many factors each term still has.
    factors: Array
    links: Array  # For each term, the next one of its list.
    stack: Array  # Rows of (a node, the list of its terms).
    stamps: Array  # By literal.
    notes: Array  # By literal: a count, or the first term that had it.
    leaders: Array  # By term.
    keys: Array  # For each node, the first node of its group.


def factored(graph: Graph, tangled: Array) -> Graph:
    """With the `tangled` nodes factored, where that changes anything."""
    terms, size = Terms.of(graph, through_tuples=True), len(graph.kinds)
    room, count = len(terms.factors) + 2 * len(graph.left), len(graph.left)
    nodes_of = np.zeros(2 * size, np.int32)
    nodes_of[terms.literals] = np.arange(size)
    kinds = np.empty(size + room, np.int32)
    kinds[:size] = graph.kinds
    work = _Work(
        np.array([size, 0, 0, 0]),
        kinds,
        np.empty((room + count, 3), np.int32),
        nodes_of,
        terms.firsts,
        np.diff(terms.firsts),
        terms.factors,
        np.empty(count, np.int32),
        np.empty((count + 1, 2), np.int32),
        np.zeros(2 * size, np.int32),
        np.zeros(2 * size, np.int32),
        np.empty(count, np.int32),
        np.empty(size, np.int32),
    )
    if not _factor(graph, terms, tangled, work):
        return graph
    return rebuilt(graph, kinds[: work.counters[NODES]], work.rows[: work.counters[ROWS]], graph.roots)


@inline
def _new_node(work: _Work, kind: int) -> int:
    work.kinds[work.counters[NODES]] = kind
    work.counters[NODES] += 1
    return work.counters[NODES] - 1


@inline
def _derive(work: _Work, head: int, left: int, right: int) -> None:
    row = work.counters[ROWS]
    work.rows[row, 0], work.rows[row, 1], work.rows[row, 2] = head, left, right
    work.counters[ROWS] += 1


@inline
def _push(work: _Work, node: int, head: int) -> None:
    work.stack[work.counters[HEIGHT], 0], work.stack[work.counters[HEIGHT], 1] = node, head
    work.counters[HEIGHT] += 1


@inline
def _next_stamp(work: _Work) -> int:
    work.counters[STAMP] += 1
    return work.counters[STAMP]


@routine
def _derive_product(work: _Work, head: int, begin: int, end: int, other: int) -> None:
    """Derive `head` from `factors[begin:end]` and the node `other`."""
    for at in range(begin, end - 1):
        node = int64(work.nodes_of[work.factors[at]])
        if other != TRUE:
            product = _new_node(work, int64(PRODUCT))
            _derive(work, product, node, other)
            node = product
        other = node
    _derive(work, head, int64(work.nodes_of[work.factors[end - 1]]) if end > begin else int64(TRUE), other)


@routine
def _take_out_common(work: _Work, node: int, head: int) -> bool:
    """If all the terms of a list have some literals, derive `node` from those and from a new node for the rest."""
    stamp, count, term = _next_stamp(work), 0, head
    while term != END:
        for at in range(work.firsts[term], work.firsts[term] + work.lengths[term]):
            literal = work.factors[at]
            work.notes[literal] = work.notes[literal] + 1 if work.stamps[literal] == stamp else 1
            work.stamps[literal] = stamp
        count, term = count + 1, int64(work.links[term])
    common, absorbs, term = 0, False, head
    while term != END:  # The common literals move behind the others.
        first, kept = work.firsts[term], 0
        for at in range(first, first + work.lengths[term]):
            literal = work.factors[at]
            if work.notes[literal] < count:
                work.factors[at], work.factors[first + kept] = work.factors[first + kept], literal
                kept += 1
        common, work.lengths[term] = work.lengths[term] - kept, kept
        if not common:
            return False
        absorbs, term = absorbs or not kept, int64(work.links[term])
    rest, begin = int64(TRUE), int64(work.firsts[head] + work.lengths[head])
    if not absorbs:
        rest = _new_node(work, int64(OR))
        _push(work, rest, head)
    _derive_product(work, node, begin, begin + common, rest)
    return True


@routine
def _split(work: _Work, node: int, head: int) -> bool:
    """Derive `node` from the sets of terms that share nothing. Returns whether that made a set of its own."""
    stamp, leaders, term = _next_stamp(work), i32_pointer(work.leaders), head
    while term != END:
        leaders[term] = term
        for at in range(work.firsts[term], work.firsts[term] + work.lengths[term]):
            key = work.keys[work.factors[at] >> 1]
            if work.stamps[key] == stamp:
                unite(leaders, term, int64(work.notes[key]))
            work.stamps[key], work.notes[key] = stamp, term
        term = int64(work.links[term])
    sets, others, term = int64(END), int64(END), head
    while term != END:
        following = int64(work.links[term])
        if leader_of(leaders, term) == term:
            work.links[term], sets = sets, term
        else:
            work.links[term], others = others, term
        term = following
    is_one_set, bottom = work.links[sets] == END, work.counters[HEIGHT]
    while sets != END:
        _push(work, node, sets)
        following, work.links[sets] = int64(work.links[sets]), END
        sets = following
    while others != END:
        following, leader = int64(work.links[others]), leader_of(leaders, others)
        work.links[others], work.links[leader] = work.links[leader], others
        others = following
    top, work.counters[HEIGHT] = work.counters[HEIGHT], bottom
    for place in range(bottom, top):
        term = int64(work.stack[place, 1])
        if is_one_set or work.links[term] == END:
            while term != END:
                begin = int64(work.firsts[term])
                _derive_product(work, node, begin, begin + work.lengths[term], int64(TRUE))
                term = int64(work.links[term])
        else:
            part = _new_node(work, int64(OR))
            _derive(work, node, part, int64(TRUE))
            _push(work, part, term)
    return work.counters[HEIGHT] > bottom


@kernel
def _factor(graph: Graph, terms: Terms, tangled: Array, work: _Work) -> bool:
    """Write every derivation of the new graph, and return whether it differs."""
    size, starts = len(graph.kinds), graph.starts
    uses, absorbed, pending = np.zeros(size, np.int32), np.zeros(size, np.bool_), np.empty(size, np.int32)
    group_leaders = np.zeros(len(graph.groups), np.int32)
    for node in range(size):
        work.keys[node] = node
        if terms.groups[node] >= 0:
            if not group_leaders[terms.groups[node]]:
                group_leaders[terms.groups[node]] = node
            work.keys[node] = group_leaders[terms.groups[node]]
    for d in range(len(graph.left)):
        uses[graph.left[d]] += 1
        uses[graph.right[d]] += 1
    for root in graph.roots:
        uses[root] += 1
    differs = False
    for node in range(size - 1, TRUE, -1):
        nodes, rows, changes = work.counters[NODES], work.counters[ROWS], False
        if tangled[node] and terms.needed[node] and not absorbed[node]:
            # A term that is one gate, which nothing else uses, is replaced by that gate's own terms.
            pending[0], waiting, head = node, 1, int64(END)
            while waiting:
                waiting -= 1
                gate = pending[waiting]
                for term in range(starts[gate], starts[gate + 1]):
                    child = graph.left[term]
                    is_sum = starts[child + 1] - starts[child] > 1 and not terms.opaque[child]
                    if graph.right[term] == TRUE and is_sum and uses[child] == 1:
                        absorbed[child], pending[waiting] = True, child
                        waiting += 1
                        continue
                    stamp, first, kept = _next_stamp(work), work.firsts[term], 0
                    for at in range(first, first + work.lengths[term]):
                        if work.stamps[work.factors[at]] != stamp:
                            work.stamps[work.factors[at]], work.factors[first + kept] = stamp, work.factors[at]
                            kept += 1
                    changes |= kept < work.lengths[term]
                    work.lengths[term], work.links[term], head = kept, head, term
            _push(work, node, head)
            while work.counters[HEIGHT]:
                work.counters[HEIGHT] -= 1
                gate, head = int64(work.stack[work.counters[HEIGHT], 0]), int64(work.stack[work.counters[HEIGHT], 1])
                if work.links[head] != END and _take_out_common(work, gate, head):
                    changes = True
                else:
                    changes |= _split(work, gate, head)
        differs |= changes
        if not changes:
            work.counters[NODES], work.counters[ROWS] = nodes, rows
            for d in range(starts[node], starts[node + 1]):
                _derive(work, node, int64(graph.left[d]), int64(graph.right[d]))
    return differs
