"""Proofs that parts of a formula share no group of inputs, in time linear in the graph.

The groups are ranked in a few orders, and each node keeps the least and the greatest rank beneath it. Two nodes whose
ranges do not meet in one of the orders are independent. Small nodes are also compared input by input.
"""

from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.nodes import TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, words
from pecten.runtime.structures.heaps import LOW_HALF, sort_descending

# The deepest group first, which follows time in a chain; as a depth-first search meets them, which keeps the
# subtrees of a tree apart; and as the user gave them.
BY_DEPTH, AS_MET, AS_GIVEN, ORDERS = range(4)
RANGE_WORDS = 2 * ORDERS
FREE_WALK = 16  # The nodes that may be visited for each literal that is compared, without drawing on the allowance.
ALLOWANCE = 8  # For each node and literal of the graph.
HUGE = 1 << 30


class Independence(NamedTuple):
    within: Array  # The nodes in each of whose terms the literals are independent.
    between: Array  # The nodes whose terms are independent of each other.


@kernel
def group_ranks(terms: Terms, variables: int) -> Array:
    """int32[ORDERS, variables]: a distinct rank for each group, at its first variable."""
    size = len(terms.groups)
    depths, deepest = np.zeros(size, np.int32), np.zeros(variables, np.int32)
    for node in range(size - 1, TRUE, -1):
        if terms.needed[node]:
            for at in range(terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]):
                child = terms.factors[at] >> 1
                if child != node:  # A node that reads itself would get deeper than the graph is large.
                    depths[child] = max(depths[child], depths[node] + 1)
    ranks, met, count = np.zeros((ORDERS, variables), np.int32), np.empty(variables, np.int32), 0
    for node in range(size):
        group = terms.groups[node]
        if group >= 0:
            if not ranks[AS_MET, group]:
                met[count] = group
                count += 1
                ranks[AS_MET, group], ranks[AS_GIVEN, group] = count, group + 1
            deepest[group] = max(deepest[group], depths[node])
    deeper = np.zeros(size + 1, np.int32)  # A counting sort.
    for group in met[:count]:
        deeper[deepest[group]] += 1
    placed = 0
    for depth in range(size, -1, -1):
        deeper[depth], placed = placed, placed + deeper[depth]
    for group in met[:count]:
        deeper[deepest[group]] += 1
        ranks[BY_DEPTH, group] = deeper[deepest[group]]
    return ranks


def independence(graph: Graph, terms: Terms) -> Independence:
    size, variables = len(graph.kinds), len(graph.groups)
    ranges, weights = np.empty((size, RANGE_WORDS), np.int32), np.empty(size, np.int32)
    owners, stack = np.zeros(variables, np.int64), np.empty(len(terms.factors) + 1, np.int32)
    keys = np.empty(len(graph.left) + 1, np.int64)
    return Independence(*_prove(terms, group_ranks(terms, variables), ranges, weights, owners, stack, keys))


@inline
def _are_apart(ranges: Pointer, one: int, other: int) -> bool:
    apart, a, b = False, RANGE_WORDS * one, RANGE_WORDS * other
    for low in range(0, RANGE_WORDS, 2):
        apart |= (ranges[a + low + 1] < ranges[b + low]) | (ranges[b + low + 1] < ranges[a + low])
    return apart


@routine
def _claims(terms: Terms, owners: Pointer, stack: Pointer, begin: int, end: int, owner: int, first_owner: int) -> bool:
    """Give `owner` every group beneath `factors[begin:end]`. False if another owner from `first_owner` on has one."""
    groups, factors = i32_pointer(terms.groups), i32_pointer(terms.factors)
    starts, firsts, height = i32_pointer(terms.starts), i32_pointer(terms.firsts), 0
    while True:
        for at in range(begin, end):
            node = factors[at] >> 1
            if groups[node] < 0:
                stack[height] = node
                height += 1
            elif first_owner <= owners[groups[node]] < owner:
                return False
            else:
                owners[groups[node]] = owner
        if not height:
            return True
        height -= 1
        begin, end = int64(firsts[starts[stack[height]]]), int64(firsts[starts[stack[height] + 1]])


@routine
def _terms_lie_apart(terms: Terms, ranges: Pointer, keys: Pointer, node: int) -> bool:
    """Whether the ranges of a node's terms are disjoint in some order."""
    first, count = terms.starts[node], int64(terms.starts[node + 1] - terms.starts[node])
    for low in range(0, RANGE_WORDS, 2):
        room = int64(ranges[RANGE_WORDS * node + low + 1] - ranges[RANGE_WORDS * node + low] + 1)
        for i in range(count):
            least, most = HUGE, 0
            for at in range(terms.firsts[first + i], terms.firsts[first + i + 1]):
                child = RANGE_WORDS * (terms.factors[at] >> 1) + low
                least, most = min(least, ranges[child]), max(most, ranges[child + 1])
            keys[i], room = least << 32 | most, room - max(most - least + 1, 0)
            if room < 0:
                break
        if room >= 0:
            sort_descending(keys, count)
            apart = True
            for i in range(1, count):
                apart &= keys[i] & LOW_HALF < keys[i - 1] >> 32
            if apart:
                return True
    return False


@kernel
def _prove(
    terms: Terms, ranks: Array, range_array: Array, weights: Array, owner_array: Array, stack_array: Array, keys: Array
) -> tuple[Array, Array]:
    """`weights` gets each node's size as a tree, which is what a walk through it costs."""
    size, starts, firsts = len(terms.groups), i32_pointer(terms.starts), i32_pointer(terms.firsts)
    factors, ranges = i32_pointer(terms.factors), i32_pointer(range_array)
    owners, stack = words(owner_array), i32_pointer(stack_array)
    within, between = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    allowance, owner = ALLOWANCE * (size + len(terms.factors)), 1
    for node in range(size):
        own, group = RANGE_WORDS * node, terms.groups[node]
        for order in range(ORDERS):
            least, most = (ranks[order, group], ranks[order, group]) if group >= 0 else (HUGE, 0)
            # An opaque node is taken to depend on everything.
            ranges[own + 2 * order], ranges[own + 2 * order + 1] = (0, HUGE) if terms.opaque[node] else (least, most)
        weights[node] = HUGE if terms.opaque[node] else 1
        if group >= 0 or terms.opaque[node] or not terms.needed[node]:
            continue
        first, end, weight, decomposes = starts[node], starts[node + 1], 1, True
        for term in range(first, end):
            begin, stop, apart, term_weight = firsts[term], firsts[term + 1], True, 0
            for at in range(begin, stop):
                child = factors[at] >> 1
                term_weight += weights[child]
                for low in range(0, RANGE_WORDS, 2):
                    ranges[own + low] = min(ranges[own + low], ranges[RANGE_WORDS * child + low])
                    ranges[own + low + 1] = max(ranges[own + low + 1], ranges[RANGE_WORDS * child + low + 1])
                for earlier in range(begin, at):
                    apart &= _are_apart(ranges, int64(child), int64(factors[earlier] >> 1))
            weight += term_weight
            if decomposes and not apart:
                cost = max(0, term_weight - FREE_WALK * (stop - begin))
                decomposes, first_owner = cost <= allowance, owner + 1
                allowance -= cost * decomposes
                for at in range(begin, stop):
                    owner += 1
                    decomposes = decomposes and _claims(terms, owners, stack, at, at + 1, owner, first_owner)
        weights[node], within[node] = min(weight, HUGE), decomposes
        cost = max(0, weight - FREE_WALK * (firsts[end] - firsts[first]))
        if end - first <= 1 or (cost and _terms_lie_apart(terms, ranges, words(keys), node)):
            between[node] = True
        elif cost <= allowance // 2:
            allowance, first_owner, between[node] = allowance - cost, owner + 1, True
            for term in range(first, end):
                owner += 1
                if not _claims(terms, owners, stack, int64(firsts[term]), int64(firsts[term + 1]), owner, first_owner):
                    between[node] = False
                    break
    return within, between
