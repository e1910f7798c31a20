"""A graph read as a Boolean formula: each node is the OR of terms, and each term the AND of any number of literals.

Node v has the literals 2v, that it holds, and 2v + 1, that it does not. So NOT nodes and partial products vanish.
"""

from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import NOT, PRODUCT, STORED, TRUE
from pecten.runtime.jit import Array, kernel
from pecten.runtime.pointers import i32_pointer

LONGEST_INLINED = 16  # The literals of a partial product that is written out in the terms that use it.
LONGEST_TUPLE = 4  # Those of a tuple whose one derivation is a product of inputs.


class Terms(NamedTuple):
    """Node v has the terms `starts[v]:starts[v + 1]`, and term t has `factors[firsts[t]:firsts[t + 1]]`."""

    starts: Array
    firsts: Array
    factors: Array
    literals: Array  # The literal that stands for each node.
    groups: Array  # For each node, its exclusive group if it is an input, and else -1.
    opaque: Array  # The nodes that are no plain gates or random inputs: cycles, STORED nodes and free choices.
    needed: Array  # The nodes that the roots still need.

    @classmethod
    def of(cls, graph: Graph, through_tuples: bool = False) -> "Terms":
        """With `through_tuples`, a tuple that is only a short product of inputs is written out as well."""
        return cls(graph.starts, *_flatten(graph, through_tuples))

    @property
    def negated(self) -> Array:
        """The nodes whose negations occur."""
        marks = np.zeros(len(self.groups), np.bool_)
        marks[self.literals[self.literals & 1 == 1] >> 1] = True
        return marks


@kernel
def _flatten(graph: Graph, through_tuples: bool) -> tuple[Array, ...]:
    kinds, starts, left, right = gate_pointers(graph)
    size = len(graph.kinds)
    literals, groups = np.empty(size, np.int32), np.empty(size, np.int32)
    opaque, needed = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    lengths, inlined = np.ones(size, np.int32), np.zeros(size, np.bool_)  # What a node adds to a term that uses it.
    of_inputs = np.zeros(size, np.bool_)
    lengths[TRUE], inlined[TRUE], of_inputs[TRUE] = 0, True, True
    total = cycle_end = 0
    for node in range(size):
        kind, first = kinds[node], starts[node]
        cycle_end = max(cycle_end, graph.cycle_ends[node])
        literals[node] = literals[left[first]] ^ 1 if kind == NOT else 2 * node
        groups[node] = graph.groups[kind] if kind >= 0 else -1
        opaque[node] = node < cycle_end or kind == STORED or (kind >= 0 and graph.free[kind])
        of_inputs[node] |= groups[literals[node] >> 1] >= 0
        for d in range(first, starts[node + 1]):
            total += lengths[left[d]] + lengths[right[d]]
        if starts[node + 1] == first + 1 and kind != NOT and not opaque[node]:
            length, plain = (
                lengths[left[first]] + lengths[right[first]],
                of_inputs[left[first]] and of_inputs[right[first]],
            )
            if length <= (LONGEST_INLINED if kind == PRODUCT else LONGEST_TUPLE if through_tuples and plain else 0):
                lengths[node], inlined[node], of_inputs[node] = length, True, plain
    first_array, factor_array = np.empty(len(graph.left) + 1, np.int32), np.empty(total, np.int32)
    firsts, factors, used = i32_pointer(first_array), i32_pointer(factor_array), 0
    for d in range(len(graph.left)):
        firsts[d] = used
        for child in (left[d], right[d]):
            if not inlined[child]:
                factors[used] = literals[child]
                used += 1
            elif child != TRUE:
                for at in range(lengths[child]):
                    factors[used + at] = factors[firsts[starts[child]] + at]
                used += lengths[child]
    firsts[len(graph.left)] = used
    for root in graph.roots:
        needed[literals[root] >> 1] = True
    for node in range(size - 1, TRUE, -1):
        if needed[node] or opaque[node]:
            needed[node] = True
            for at in range(firsts[starts[node]], firsts[starts[node + 1]]):
                needed[factors[at] >> 1] = True
    needed[: TRUE + 1] = False
    return first_array, factor_array, literals, groups, opaque, needed


@kernel
def required_literals(terms: Terms, condition: int) -> Array:
    """A mask of literals whose conjunction is the literal `condition`, split into as many as its shape allows."""
    required, split = np.zeros(2 * len(terms.groups), np.bool_), np.zeros(2 * len(terms.groups), np.bool_)
    required[condition] = True
    for node in range(len(terms.groups) - 1, TRUE, -1):
        first, end = terms.starts[node], terms.starts[node + 1]
        if required[2 * node] and end == first + 1:
            split[2 * node] = True
            for at in range(terms.firsts[first], terms.firsts[end]):
                required[terms.factors[at]] = True
        if required[2 * node + 1] and end > first:
            split[2 * node + 1] = True
            for term in range(first, end):
                if terms.firsts[term + 1] == terms.firsts[term] + 1:
                    required[terms.factors[terms.firsts[term]] ^ 1] = True
                else:
                    split[2 * node + 1] = False
    for literal in range(len(required)):
        required[literal] &= not split[literal]
    required[2 * TRUE] = required[1] = False  # These two always hold.
    return required


@kernel
def needed_by(terms: Terms, required: Array, queries: Array) -> Array:
    """The nodes under the `required` literals and the literals `queries`, in a graph without cycles."""
    needed = np.zeros(len(terms.groups), np.bool_)
    for query in queries:
        needed[query >> 1] = True
    for node in range(len(needed) - 1, TRUE, -1):
        needed[node] |= required[2 * node] or required[2 * node + 1]
        if needed[node]:
            for at in range(terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]):
                needed[terms.factors[at] >> 1] = True
    needed[: TRUE + 1] = False
    return needed
