"""Checks what is proved of a graph, node by node: against the inputs beneath each, and against sampled worlds.

A set of groups or of worlds is the bits of an integer.
"""

import operator
from functools import reduce

import numpy as np

from pecten.graph.exclusion import families
from pecten.graph.factoring import factored
from pecten.graph.independence import independence
from pecten.graph.modules import find_modules
from pecten.graph.nodes import NOT, STORED, TRUE
from pecten.graph.terms import Terms
from tests.soak.judge import Fault
from tests.soak.medium.weights import random_weights, random_worlds

WORLDS_A_STYLE = 256


def sampled_inputs(random, graph):
    """For each variable, the worlds that have it; and all the worlds."""
    styles = [random_weights(random, graph.groups, style) for style in ("plain", "complete", "faint", "strong")]
    holds = np.hstack([random_worlds(random, graph.groups, weights, WORLDS_A_STYLE) for weights in styles])
    return as_sets(holds), (1 << holds.shape[1]) - 1


def as_sets(holds):
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(holds, axis=1, bitorder="little")]


def worlds_of_nodes(graph, inputs, every):
    """The worlds in which each node holds. A STORED node is taken to."""
    kinds, starts, left, right, cycle_ends = (each.tolist() for each in graph[:5])
    holds, first = [0, every] + [0] * (len(kinds) - 2), TRUE + 1
    while first < len(kinds):
        end, changed = max(first + 1, cycle_ends[first]), True
        while changed:
            changed = False
            for node in range(first, end):
                before = holds[node]
                for derivation in range(starts[node], starts[node + 1]):
                    holds[node] |= holds[left[derivation]] & holds[right[derivation]]
                changed |= bool(cycle_ends[first]) and holds[node] != before
        if kinds[first] >= 0:
            holds[first] = inputs[kinds[first]]
        elif kinds[first] == NOT:
            holds[first] ^= every
        elif kinds[first] == STORED:
            holds[first] = every
        first = end
    return holds


def _groups_beneath(graph):
    kinds, starts, left, right, cycle_ends, _, groups = (each.tolist() for each in graph[:7])
    beneath, first = [0, 0], TRUE + 1
    while first < len(kinds):
        end = max(first + 1, cycle_ends[first])
        children = left[starts[first] : starts[end]] + right[starts[first] : starts[end]]
        own = 1 << groups[kinds[first]] if kinds[first] >= 0 else _union(beneath[c] for c in children if c < first)
        beneath += [own] * (end - first)
        first = end
    return beneath


def _union(sets):
    return reduce(operator.or_, sets, 0)


def _are_disjoint(sets):
    return sum(each.bit_count() for each in sets) == _union(sets).bit_count()


def check_proofs(graph, random, counts):
    """Raises a `Fault` for a wrong proof, and adds the right ones to `counts`."""
    inputs, every = sampled_inputs(random, graph)
    holds, beneath, terms = worlds_of_nodes(graph, inputs, every), _groups_beneath(graph), Terms.of(graph)
    within, between = (each.tolist() for each in independence(graph, terms))
    leaders, exclusive, _ = (each.tolist() for each in families(terms))
    starts, firsts, factors = terms.starts.tolist(), terms.firsts.tolist(), terms.factors.tolist()
    gates, taken = terms.needed & (terms.groups < 0) & ~terms.opaque, {}
    for node in np.flatnonzero(gates).tolist():
        own = [factors[firsts[term] : firsts[term + 1]] for term in range(starts[node], starts[node + 1])]
        supports = [[beneath[literal >> 1] for literal in term] for term in own]
        worlds = [reduce(operator.and_, (holds[each >> 1] ^ every * (each & 1) for each in t), every) for t in own]
        if _union(worlds) != holds[node]:
            raise Fault("wrong terms", f"at node {node}")
        if within[node] and not all(map(_are_disjoint, supports)):
            raise Fault("wrong proof of independence", f"within a term of node {node}")
        if between[node] and not _are_disjoint([_union(each) for each in supports]):
            raise Fault("wrong proof of independence", f"between the terms of node {node}")
        if (exclusive[node] and not _are_disjoint(worlds)) or taken.get(leaders[node], 0) & holds[node]:
            raise Fault("wrong proof of exclusion", f"at node {node}")
        taken[leaders[node]] = taken.get(leaders[node], 0) | holds[node]
        counts["proved: independent terms"] += between[node] and len(own) > 1
        counts["proved: exclusive terms"] += exclusive[node] and len(own) > 1
    _check_modules(graph, terms, beneath, counts)
    other = factored(graph, gates & (random.random(len(gates)) < random.choice([0.5, 1])))
    after = worlds_of_nodes(other, inputs, every)
    if [holds[root] for root in graph.roots] != [after[root] for root in other.roots]:
        raise Fault("wrong factoring", "a root holds in other worlds")


def _check_modules(graph, terms, beneath, counts):
    """What the roots reach without passing a module shares no group with one."""
    is_above_opaque = terms.opaque.tolist()
    for head, left, right in graph.derivations.tolist():
        is_above_opaque[head] |= is_above_opaque[left] or is_above_opaque[right]
    modules = set(find_modules(graph, terms.needed & (graph.kinds < 0) & ~np.array(is_above_opaque)).tolist())
    starts, left, right = graph.starts.tolist(), graph.left.tolist(), graph.right.tolist()
    reached, waiting = set(graph.roots.tolist()), list(set(graph.roots.tolist()))
    while waiting:
        node = waiting.pop()
        own = slice(starts[node], starts[node + 1])
        new = set() if node in modules else {*left[own], *right[own]} - reached
        reached |= new
        waiting += new
    outside = _union(beneath[node] for node in reached if graph.kinds[node] >= 0)
    if not _are_disjoint([outside, *(beneath[node] for node in modules)]):
        raise Fault("wrong module", f"one of {sorted(modules)[:20]} shares an input")
    counts["proved: modules"] += len(modules)
