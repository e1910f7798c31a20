"""Proofs that at most one of some terms holds, in time linear in the graph.

A *family* is a set of nodes of which at most one holds. The members of an exclusive group are one, and so are a
chain's states at one time. Terms exclude each other if a decision tree tells them apart: all have a literal of one
family, or one sign or the other of one node, and those that agree on it are told apart in turn. If that holds for all
the terms of several nodes, those nodes are a new family.
"""

from typing import NamedTuple

import numpy as np

from pecten.graph.nodes import TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer
from pecten.runtime.structures.slots import mixed
from pecten.runtime.structures.unions import leader_of, unite

END = -1  # Of a list of terms.
NO_KEY = -1
LONGEST_RUN = 32  # A run takes quadratic time.
# The ways to guess which nodes of one level form a family, from the widest guess on. A *draw* is an input that only
# one term reads, such as an entry of a table of probabilities.
SHARING_ANYTHING, SHARING_INPUTS, SHARING_DRAWS, READING_THE_SAME, GUESSES = range(5)


class Families(NamedTuple):
    leaders: Array  # The first node of each node's family. A node that is in none leads itself.
    exclusive: Array  # The nodes whose own terms exclude each other.
    levels: Array  # The members of a family have one level, and all that they read has a lower one.


class Lists(NamedTuple):
    """Scratch space for linked lists of terms."""

    links: Array  # For each term, the next one of its list.
    chosen: Array  # For each term, its literal of the latest key.
    buckets: Array  # For each literal, the list of the terms that have it, or END.
    stack: Array  # The lists that are still to be told apart.

    @classmethod
    def over(cls, terms: Terms) -> "Lists":
        links, chosen, stack = (np.empty(len(terms.firsts), np.int32) for _ in range(3))
        return cls(links, chosen, np.full(2 * len(terms.groups), END, np.int32), stack)


def families(terms: Terms) -> Families:
    return Families(*_find_families(terms, Lists.over(terms), _draws(terms), int(terms.groups.max()) + 1))


@kernel
def _draws(terms: Terms) -> Array:
    readers = np.zeros(len(terms.groups), np.int32)
    for node in range(len(readers)):
        if terms.needed[node]:
            for at in range(terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]):
                readers[terms.factors[at] >> 1] += 1
    return (readers == 1) & (terms.groups >= 0)


@routine
def common_key(terms: Terms, leaders: Array, lists: Lists, head: int, usable: Array) -> int:
    """Find a key that tells some terms of a list apart, and write each term's literal of it to `chosen`.

    The key 2f stands for the members of the family f, and 2v + 1 for the two signs of node v. It is `usable`.
    """
    firsts, factors, family = i32_pointer(terms.firsts), i32_pointer(terms.factors), i32_pointer(leaders)
    links, chosen = i32_pointer(lists.links), i32_pointer(lists.chosen)
    for candidate in range(2 * firsts[head], 2 * firsts[head + 1]):
        own, by_sign = factors[candidate >> 1], candidate & 1
        if not usable[own >> 1] or (own & 1 and not by_sign):
            continue
        term, differs = head, False
        while term != END:
            found = -1
            for at in range(firsts[term], firsts[term + 1]):
                literal = factors[at]
                if (
                    literal >> 1 == own >> 1
                    if by_sign
                    else not literal & 1 and family[literal >> 1] == family[own >> 1]
                ):
                    found = literal
            if found < 0:
                break
            chosen[term], differs, term = found, differs or (term != head and found != chosen[head]), links[term]
        if term == END and differs:
            return own | 1 if by_sign else 2 * family[own >> 1]
    return NO_KEY


@routine
def partition(lists: Lists, head: int, height: int) -> int:
    """Stack one list for each `chosen` literal among the terms of a list, and return the stack's new height."""
    links, chosen, buckets = i32_pointer(lists.links), i32_pointer(lists.chosen), i32_pointer(lists.buckets)
    bottom, term = height, head
    while term != END:
        literal, following = chosen[term], int64(links[term])
        if buckets[literal] == END:
            lists.stack[height] = literal
            height += 1
        links[term], buckets[literal] = buckets[literal], term
        term = following
    for place in range(bottom, height):
        literal = lists.stack[place]
        lists.stack[place], buckets[literal] = buckets[literal], END
    return height


@routine
def _exclude_each_other(terms: Terms, leaders: Array, lists: Lists, node: int, next_node: Array) -> bool:
    """For all the terms of a list of nodes."""
    head = END
    while node != END:
        for term in range(terms.starts[node], terms.starts[node + 1]):
            lists.links[term], head = head, term
        node = int64(next_node[node])
    lists.stack[0], height = head, int64(head != END)
    while height:
        height -= 1
        head = int64(lists.stack[height])
        if lists.links[head] != END:
            if common_key(terms, leaders, lists, head, terms.needed) == NO_KEY:
                return False
            height = partition(lists, head, height)
    return True


@routine
def _split_into_runs(terms: Terms, leaders: Array, lists: Lists, node: int, next_node: Array, exclusive: Array) -> None:
    """Make families of neighbours in a list. Two functions of the same variables tend to come one after the other."""
    first, previous, length = node, node, 0
    while node != END:
        following, next_node[node], next_node[previous] = int64(next_node[node]), END, END if length == 0 else node
        if 0 < length < LONGEST_RUN and _exclude_each_other(terms, leaders, lists, first, next_node):
            leaders[node], exclusive[node], exclusive[first], length = first, True, True, length + 1
        else:
            first, length = node, 1
        previous, node = node, following


@inline
def _meet(guesses: Pointer, readers: Array, stamps: Array, key: int, stamp: int, node: int) -> None:
    """Guess that a node belongs with the others that met the same key."""
    if stamps[key] == stamp:
        unite(guesses, node, int64(readers[key]))
    stamps[key], readers[key] = stamp, node


@kernel
def _by_level(terms: Terms) -> tuple[Array, Array, Array]:
    """Each node's level, the first gate of each level, and the next gate after each."""
    size = len(terms.groups)
    levels, heads, following = np.zeros(size, np.int32), np.full(size + 1, END, np.int32), np.empty(size, np.int32)
    for node in range(TRUE + 1, size):
        if terms.needed[node] and terms.groups[node] < 0 and not terms.opaque[node]:
            levels[node] = 1
            for at in range(terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]):
                levels[node] = max(levels[node], levels[terms.factors[at] >> 1] + 1)
    for node in range(size - 1, TRUE, -1):
        following[node], heads[levels[node]] = heads[levels[node]], node
    return levels, heads, following


@kernel
def _find_families(terms: Terms, lists: Lists, draws: Array, group_count: int) -> tuple[Array, Array, Array]:
    size = len(terms.groups)
    leaders, exclusive = np.arange(size).astype(np.int32), np.zeros(size, np.bool_)
    group_leaders = np.zeros(group_count, np.int32)
    for node in range(size - 1, TRUE, -1):
        if terms.groups[node] >= 0:
            group_leaders[terms.groups[node]] = node
    for node in range(size):
        if terms.groups[node] >= 0 and not terms.opaque[node]:
            leaders[node] = group_leaders[terms.groups[node]]
    levels, heads, following = _by_level(terms)
    guess_array, next_node, waiting = leaders.copy(), np.empty(size, np.int32), np.empty(size, np.int32)
    readers, stamps, stamp = np.zeros(size, np.int32), np.zeros(size, np.int32), 0
    guesses, level = i32_pointer(guess_array), 1
    while heads[level] != END:
        count, node = 0, int64(heads[level])
        while node != END:
            waiting[count], count, node = node, count + 1, int64(following[node])
        for guess in range(GUESSES):
            stamp += 1
            for node in waiting[:count]:
                guesses[node], next_node[node] = node, END
            for node in waiting[: count * (count > 1)]:
                first, signature = terms.starts[node], 0
                end = first + 1 if guess == READING_THE_SAME else terms.starts[node + 1]
                for at in range(terms.firsts[first], terms.firsts[end]):
                    family = int64(leaders[terms.factors[at] >> 1])
                    is_input, is_draw = terms.groups[family] >= 0, draws[terms.factors[at] >> 1]
                    if guess < READING_THE_SAME and (True, is_input, is_draw)[guess]:
                        _meet(guesses, readers, stamps, family, stamp, int64(node))
                    elif not is_draw:
                        signature += mixed(0, family)
                if guess == READING_THE_SAME:
                    _meet(guesses, readers, stamps, signature % size, stamp, int64(node))
            for i in range(count - 1, -1, -1):
                node, leader = waiting[i], leader_of(guesses, int64(waiting[i]))
                if node != leader:
                    next_node[node], next_node[leader] = next_node[leader], node
            left = 0
            for node in waiting[:count]:
                leader = leader_of(guesses, int64(node))
                if node == leader and next_node[node] != END:
                    exclusive[node] = _exclude_each_other(terms, leaders, lists, leader, next_node)
                if exclusive[leader]:
                    leaders[node], exclusive[node] = leader, True
                else:
                    waiting[left], left = node, left + 1
            count = left
        for node in waiting[:count]:
            if guesses[node] == node:
                _split_into_runs(terms, leaders, lists, int64(node), next_node, exclusive)
        for node in waiting[:count]:
            next_node[node] = END
            exclusive[node] = exclusive[node] or _exclude_each_other(terms, leaders, lists, int64(node), next_node)
        level += 1
    guess_array[0] = 0  # Numba would free it after the last use that it can see.
    return leaders, exclusive, levels
