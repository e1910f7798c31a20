"""The nodes whose probability follows from their children's by sums and products, and their circuit."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.circuit.choices import ChoiceCircuit, Leaves
from pecten.graph.exclusion import Families, families
from pecten.graph.graph import Graph
from pecten.graph.independence import independence
from pecten.graph.nodes import FALSE, NOT, TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, words

# How well a literal's probability is known. One that is 1 less its opposite has lost its small digits.
UNKNOWN, SUBTRACTED, KNOWN = range(3)
# How a node's terms add up.
TANGLED, INDEPENDENT, EXCLUSIVE, MEMBERS = range(4)  # The last are single members of one group.
NODES, EDGES, FIRST_NODE = range(3)


class Structure:
    """What the shape of a graph proves. Without `subtracts`, its circuits have no negative weight.

    If it `assumes_independence` wherever it has not proved exclusion, it solves every node, but only approximately.
    """

    def __init__(self, graph: Graph, subtracts: bool = True, assumes_independence: bool = False) -> None:
        self.graph, self.terms = graph, Terms.of(graph)
        within, between = independence(graph, self.terms)
        gates = self.terms.needed & (self.terms.groups < 0) & ~self.terms.opaque
        are_independent, has_negation = bool((between | ~gates).all()), (graph.kinds == NOT).any()
        if are_independent:
            exclusive = between
        elif has_negation or np.bincount(graph.groups).max(initial=0) > 1:
            exclusive = self.families.exclusive
        else:
            exclusive = gates & (np.diff(graph.starts) <= 1)  # Nothing excludes anything else.
        # A negation does not count, since 1 less a probability would lose small digits.
        self.is_all_independent = are_independent and not has_negation
        # Factoring may untangle these.
        self.tangled = gates & ~((exclusive & (np.diff(graph.starts) > 1)) | (between & within))
        if assumes_independence:
            within, between = gates, between | ~exclusive
        self._sums, self._known = _classify(self.terms, within, between, exclusive, subtracts, assumes_independence)

    @cached_property
    def families(self) -> Families:
        return families(self.terms)

    def solves(self, nodes: Array, negation_too: bool = False) -> Array:
        literals = self.terms.literals[nodes]
        solved = self._known[literals] == KNOWN
        return solved & (self._known[literals ^ 1] == KNOWN) if negation_too else solved

    def circuit(self, literals: Array) -> ChoiceCircuit:
        """Each of the `literals` must be solved."""
        terms = self.terms
        wanted, branched, room = _wanted(terms, self._sums, self._known, literals, np.bincount(self.graph.groups))
        leaves = Leaves.of(self.graph, np.ascontiguousarray(wanted[1::2]), branched)
        starts, left, right = np.empty(room + 1, np.int32), np.empty(2 * room, np.int32), np.empty(2 * room, np.int32)
        counters = np.array([0, 0, FIRST_LEAF + leaves.count])
        slots = _emit(terms, self._sums, self._known, wanted, leaves, (counters, starts, left, right))
        nodes, edges = counters[NODES], counters[EDGES]
        circuit = Circuit(leaves.count, starts[: nodes + 1], left[:edges], right[:edges], slots[literals])
        return ChoiceCircuit(circuit, leaves.rests)


@kernel
def _classify(
    terms: Terms, within: Array, between: Array, exclusive: Array, subtracts: bool, is_rough: bool
) -> tuple[Array, Array]:
    size = len(terms.groups)
    sums, known = np.zeros(size, np.int8), np.zeros(2 * size, np.int8)
    known[: 2 * TRUE + 2] = KNOWN
    for node in range(TRUE + 1, size):
        if terms.groups[node] >= 0 and not terms.opaque[node]:
            known[2 * node] = known[2 * node + 1] = KNOWN
        if not within[node] or not (between[node] or exclusive[node]):
            continue
        first, end = terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]
        own = opposite = int64(KNOWN)
        are_members = end - first == terms.starts[node + 1] - terms.starts[node]
        for at in range(first, end):
            literal = terms.factors[at]
            own, opposite = min(own, known[literal]), min(opposite, known[literal ^ 1])
            are_members &= (
                not literal & 1 and 0 <= terms.groups[literal >> 1] == terms.groups[terms.factors[first] >> 1]
            )
        is_one_term = terms.starts[node + 1] - terms.starts[node] == 1
        sums[node] = INDEPENDENT if between[node] else MEMBERS if are_members else EXCLUSIVE
        if (own == KNOWN or is_rough) and (sums[node] != INDEPENDENT or is_one_term or opposite != UNKNOWN):
            is_direct = sums[node] == MEMBERS or (sums[node] == INDEPENDENT and (opposite == KNOWN or is_rough))
            known[2 * node], known[2 * node + 1] = KNOWN, KNOWN if is_direct else SUBTRACTED if subtracts else UNKNOWN
    return sums, known


@kernel
def _wanted(terms: Terms, sums: Array, known: Array, roots: Array, group_sizes: Array) -> tuple[Array, Array, int]:
    """The literals that the roots need, the inputs whose whole groups they need, and the most nodes that takes."""
    wanted, branched, room = np.zeros(len(known), np.bool_), np.zeros(len(sums), np.bool_), 1
    for root in roots:
        wanted[root] = True
    for node in range(len(sums) - 1, TRUE, -1):
        if terms.groups[node] >= 0 or not (wanted[2 * node] or wanted[2 * node + 1]):
            continue
        first, end = terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]
        negates = wanted[2 * node + 1] and known[2 * node + 1] == KNOWN
        wanted[2 * node] |= not negates
        has_choice = negates or terms.starts[node + 1] - terms.starts[node] > 1
        for at in range(first, end):
            wanted[terms.factors[at]] = True
            wanted[terms.factors[at] ^ 1] |= sums[node] == INDEPENDENT and has_choice
        room += (end - first) * (wanted[2 * node] + negates) + 3
        if negates and sums[node] == MEMBERS:
            branched[terms.factors[first] >> 1] = True
            room += group_sizes[terms.groups[terms.factors[first] >> 1]]
    return wanted, branched, room


class _Writer(NamedTuple):
    counters: Pointer
    starts: Pointer
    left: Pointer
    right: Pointer


@inline
def _add_edge(writer: _Writer, one: int, other: int) -> None:
    edge = writer.counters[EDGES]
    writer.left[edge], writer.right[edge] = one, other
    writer.counters[EDGES] += (one != FALSE) & (other != FALSE)


@inline
def _close(writer: _Writer) -> int:
    """The slot for the sum of the edges since the last node."""
    counters, first = writer.counters, writer.starts[writer.counters[NODES]]
    if counters[EDGES] == first:
        return FALSE
    if counters[EDGES] == first + 1 and (writer.left[first] == TRUE or writer.right[first] == TRUE):
        counters[EDGES] = first
        return int64(max(writer.left[first], writer.right[first]))
    counters[NODES] += 1
    writer.starts[counters[NODES]] = counters[EDGES]
    return counters[FIRST_NODE] + counters[NODES] - 1


@routine
def _if_any(writer: _Writer, terms: Terms, slots: Pointer, node: int, then: int, otherwise: int) -> int:
    """The weight of `then` where one of a node's independent terms holds, plus that of `otherwise` where none does."""
    firsts, factors = i32_pointer(terms.firsts), i32_pointer(terms.factors)
    for term in range(terms.starts[node], terms.starts[node + 1]):
        inner = then
        for at in range(firsts[term], firsts[term + 1]):
            _add_edge(writer, int64(slots[factors[at]]), inner)
            _add_edge(writer, int64(slots[factors[at] ^ 1]), otherwise)
            inner = _close(writer)
        otherwise = inner
    return otherwise


@routine
def _sum_of_terms(writer: _Writer, terms: Terms, slots: Pointer, node: int, counts: Array, pairs: Array) -> int:
    """For exclusive terms. What they all have is multiplied once. `counts` is zero for every literal, and stays so."""
    firsts, factors = i32_pointer(terms.firsts), i32_pointer(terms.factors)
    first, end = terms.starts[node], terms.starts[node + 1]
    for at in range(firsts[first], firsts[end]):
        counts[factors[at]] += 1
    for term in range(first, end):
        one = other = int64(TRUE)
        for at in range(firsts[term], firsts[term + 1]):
            if counts[factors[at]] < end - first:
                if other != TRUE:
                    _add_edge(writer, one, other)
                    other = _close(writer)
                    one = int64(TRUE)
                one, other = int64(slots[factors[at]]), one if other == TRUE else other
        pairs[term - first, 0], pairs[term - first, 1] = one, other
    for term in range(end - first):
        _add_edge(writer, int64(pairs[term, 0]), int64(pairs[term, 1]))
    total = _close(writer)
    for at in range(firsts[first], firsts[first + 1]):
        if counts[factors[at]] == end - first:
            _add_edge(writer, total, int64(slots[factors[at]]))
            total = _close(writer)
    for at in range(firsts[first], firsts[end]):
        counts[factors[at]] = 0
    return total


@routine
def _other_members(writer: _Writer, terms: Terms, leaves: Leaves, node: int, counts: Array) -> int:
    """The negation of a node whose terms are members of one group."""
    first, end = terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]
    for at in range(first, end):
        counts[terms.factors[at]] = 1
    member = int64(leaves.leader[terms.factors[first] >> 1])
    _add_edge(writer, int64(leaves.none[member]), int64(TRUE))
    while member:
        if not counts[2 * member]:
            _add_edge(writer, int64(leaves.holds[member]), int64(TRUE))
        counts[2 * member], member = 0, int64(leaves.next_member[member])
    return _close(writer)


@kernel
def _emit(terms: Terms, sums: Array, known: Array, wanted: Array, leaves: Leaves, out: tuple[Array, ...]) -> Array:
    """Write the circuit to `out`, and return the slot of each wanted literal."""
    writer = _Writer(words(out[0]), i32_pointer(out[1]), i32_pointer(out[2]), i32_pointer(out[3]))
    slot_array, counts = np.zeros(len(known), np.int32), np.zeros(len(known), np.int32)
    slots, pairs = i32_pointer(slot_array), np.empty((len(terms.firsts), 2), np.int32)
    writer.starts[0], slots[2 * FALSE + 1], slots[2 * TRUE] = 0, TRUE, TRUE
    for node in range(TRUE + 1, len(sums)):
        if terms.groups[node] >= 0:
            slots[2 * node], slots[2 * node + 1] = leaves.holds[node], leaves.fails[node]
            continue
        if wanted[2 * node] and sums[node] == INDEPENDENT:
            slots[2 * node] = _if_any(writer, terms, slots, node, int64(TRUE), int64(FALSE))
        elif wanted[2 * node]:
            slots[2 * node] = _sum_of_terms(writer, terms, slots, node, counts, pairs)
        if not wanted[2 * node + 1]:
            continue
        if known[2 * node + 1] == SUBTRACTED:
            _add_edge(writer, int64(TRUE), int64(TRUE))
            _add_edge(writer, leaves.minus_one, int64(slots[2 * node]))
            slots[2 * node + 1] = _close(writer)
        elif sums[node] == MEMBERS:
            slots[2 * node + 1] = _other_members(writer, terms, leaves, node, counts)
        else:
            slots[2 * node + 1] = _if_any(writer, terms, slots, node, int64(FALSE), int64(TRUE))
    return slot_array
