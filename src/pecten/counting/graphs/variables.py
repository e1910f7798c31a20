"""A problem read as a Bayesian network: which variables it has, and which values the evidence leaves them.

A variable is a family, named by its first node. Its values are its members, and last that none of them holds. A group
of inputs that only one variable reads is *private*: it is summed away within that variable's table.
"""

from typing import NamedTuple

import numpy as np

from pecten.graph.exclusion import Families
from pecten.graph.nodes import TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, kernel

EXCLUDED = -1
_SEVERAL = -1


class Variables(NamedTuple):
    order: Array  # Parents before children.
    leaders: Array  # The variable of each node.
    next_member: Array  # The next needed node of the same variable, or 0.
    private: Array  # For each node.
    values: Array  # The value for which each node stands, or EXCLUDED.
    members: Array  # For each variable: how many members are values.
    may_be_none: Array

    @classmethod
    def of(cls, terms: Terms, found: Families, required: Array, queries: Array) -> "Variables":
        (needed,) = terms.needed.nonzero()
        first_needed = np.zeros(len(terms.groups), np.int32)
        first_needed[found.leaders[needed[::-1]]] = needed[::-1]
        leaders = first_needed[found.leaders]
        order = needed[leaders[needed] == needed]
        order = order[np.argsort(found.levels[order], kind="stable")].astype(np.int32)
        next_member, private = _members(terms, leaders, required, queries)
        order = order[~private[order]]
        return cls(order, leaders, next_member, private, *_values(terms, order, leaders, next_member, required))


@kernel
def _members(terms: Terms, leaders: Array, required: Array, queries: Array) -> tuple[Array, Array]:
    size = len(leaders)
    next_member, latest = np.zeros(size, np.int32), np.zeros(size, np.int32)
    readers, last_terms = np.zeros(size, np.int32), np.full(size, -1, np.int32)
    for query in queries:
        readers[leaders[query >> 1]] = _SEVERAL
    for node in range(TRUE + 1, size):
        if not terms.needed[node]:
            continue
        if latest[leaders[node]]:
            next_member[latest[leaders[node]]] = node
        latest[leaders[node]] = node
        if required[2 * node] or required[2 * node + 1]:
            readers[leaders[node]] = _SEVERAL
        for term in range(terms.starts[node], terms.starts[node + 1]):
            for at in range(terms.firsts[term], terms.firsts[term + 1]):
                read = leaders[terms.factors[at] >> 1]
                is_own = (not readers[read] or readers[read] == leaders[node]) and last_terms[read] != term
                readers[read], last_terms[read] = leaders[node] if is_own else _SEVERAL, term
    private = np.zeros(size, np.bool_)
    for node in range(TRUE + 1, size):
        private[node] = terms.needed[node] and terms.groups[node] >= 0 and readers[leaders[node]] != _SEVERAL
    return next_member, private


@kernel
def _values(terms: Terms, order: Array, leaders: Array, next_member: Array, required: Array) -> tuple[Array, ...]:
    """If some member of a variable must hold, then so must one of each parent that all its terms need."""
    size = len(leaders)
    values, members = np.full(size, EXCLUDED, np.int32), np.zeros(size, np.int32)
    may_be_none, counts, counted = np.ones(size, np.bool_), np.zeros(size, np.int32), np.full(size, -1, np.int32)
    for variable in order[::-1]:
        node, demanded = variable, 0
        while node:
            demanded, node = demanded + required[2 * node], next_member[node]
        may_be_none[variable] &= not demanded
        node, term_count, first_term = variable, 0, -1
        while node:
            if demanded == required[2 * node] and not required[2 * node + 1]:
                values[node] = members[variable]
                members[variable] += 1
                for term in range(terms.starts[node], terms.starts[node + 1] * (not may_be_none[variable])):
                    first_term, term_count = term if first_term < 0 else first_term, term_count + 1
                    for at in range(terms.firsts[term], terms.firsts[term + 1]):
                        parent = leaders[terms.factors[at] >> 1]
                        if term == first_term:
                            counts[parent] = 0 if counted[parent] != term else counts[parent]
                        if not terms.factors[at] & 1 and counted[parent] != term:
                            counts[parent], counted[parent] = counts[parent] + 1, term
            node = next_member[node]
        if first_term >= 0:
            for at in range(terms.firsts[first_term], terms.firsts[first_term + 1]):
                parent = leaders[terms.factors[at] >> 1]
                may_be_none[parent] &= terms.factors[at] & 1 or counts[parent] < term_count
    return values, members, may_be_none
