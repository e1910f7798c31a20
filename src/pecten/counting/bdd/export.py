"""Diagrams as circuits over probabilities.

The circuit is not smooth: a group that a branch skips contributes its total, which is 1.
"""

import numpy as np

from pecten.counting.bdd.compiler import HIGH, LOW, OTHERWISE, VARIABLE, Diagrams
from pecten.counting.bdd.linear import ONE, SUMMED
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.runtime.jit import Array, int64, kernel


def to_circuit(diagrams: Diagrams, variables: int) -> ChoiceCircuit:
    """An unfinished root becomes FALSE. This uses `diagrams` up."""
    roots = np.maximum(diagrams.roots, FALSE).astype(np.int32)
    rests, rest_of = _rests(diagrams.nodes, variables)
    leaves = variables + len(rests) + 1
    sums, summed = diagrams.sums, roots >= SUMMED
    starts, left, right = sums.renaming(roots, lambda named: _chains(diagrams.nodes, rest_of, variables, leaves, named))
    if sums.count:
        first = FIRST_LEAF + leaves + len(starts) - 1
        heads, earlier, slots = sums.rows[np.argsort(sums.rows[:, 0], kind="stable")].T
        starts = np.append(starts, len(left) + np.cumsum(np.bincount(heads))).astype(np.int32)
        left, right = np.append(left, np.where(earlier == ONE, TRUE, first + earlier)), np.append(right, slots)
        roots[summed] += first - SUMMED
    return ChoiceCircuit(Circuit(leaves, starts, left, right, roots), rests)


@kernel
def _rests(nodes: Array, variables: int) -> tuple[Array, Array]:
    """The distinct rests, and for each node that needs one, the rest of the members on its chain."""
    chained = 0
    for node in range(2, len(nodes)):
        chained += nodes[node, LOW] != nodes[node, OTHERWISE] and nodes[node, OTHERWISE] != FALSE
    rests, rest_of = np.zeros((min(variables + chained, len(nodes)), 2), np.int32), np.zeros(len(nodes), np.int32)
    table, count = np.zeros(variables + 2 * chained, np.int32), 0
    for node in range(2, len(nodes)):
        variable, low = nodes[node, VARIABLE], nodes[node, LOW]
        if nodes[node, OTHERWISE] == FALSE:
            continue
        earlier, place = -1, int64(variable)
        if low != nodes[node, OTHERWISE]:
            earlier = rest_of[low]
            place = variables + (variable * 40503 + earlier * 2654435761) % (2 * chained)
            while table[place] and (rests[table[place] - 1, 0] != variable or rests[table[place] - 1, 1] != earlier):
                place = place + 1 if place + 1 < len(table) else variables
        if not table[place]:
            rests[count, 0], rests[count, 1], table[place] = variable, earlier, count + 1
            count += 1
        rest_of[node] = table[place] - 1
    return rests[:count], rest_of


@kernel
def _chains(nodes: Array, rest_of: Array, variables: int, leaves: int, roots: Array) -> tuple[Array, Array, Array]:
    """A chain becomes one sum, except that a tail which is used elsewhere too gets a sum of its own."""
    size = len(nodes)
    as_whole, as_tail = np.zeros(size, np.int32), np.zeros(size, np.int32)
    for root in roots:
        as_whole[root] = 1
    for node in range(2, size):
        as_whole[nodes[node, HIGH]] = as_whole[nodes[node, OTHERWISE]] = 1
        as_tail[nodes[node, LOW]] += nodes[node, LOW] != nodes[node, OTHERWISE]
    wholes, tails = np.zeros(size, np.int32), np.zeros(size, np.int32)
    starts, left, right = np.zeros(2 * size, np.int32), np.empty(4 * size, np.int32), np.empty(4 * size, np.int32)
    wholes[TRUE], count, edges = TRUE, 0, 0
    for node in range(2, size):
        if not as_whole[node] and as_tail[node] == 1:
            continue
        link, otherwise = int64(node), nodes[node, OTHERWISE]
        if nodes[node, HIGH] == TRUE and nodes[node, LOW] == FALSE:
            wholes[node] = tails[node] = FIRST_LEAF + nodes[node, VARIABLE]
            continue
        while link != otherwise:
            if tails[link]:
                left[edges], right[edges] = tails[link], TRUE
                edges += 1
                break
            left[edges], right[edges] = FIRST_LEAF + nodes[link, VARIABLE], wholes[nodes[link, HIGH]]
            edges += nodes[link, HIGH] != FALSE
            link = nodes[link, LOW]
        if as_tail[node]:
            wholes[node] = tails[node] = FIRST_LEAF + leaves + count
            count += 1
            starts[count] = edges
            if otherwise == FALSE or not as_whole[node]:
                continue
            left[edges], right[edges] = tails[node], TRUE
            edges += 1
        if otherwise != FALSE:
            left[edges], right[edges] = FIRST_LEAF + variables + rest_of[node], wholes[otherwise]
            edges += 1
        wholes[node] = FIRST_LEAF + leaves + count
        count += 1
        starts[count] = edges
    for r in range(len(roots)):
        roots[r] = wholes[roots[r]]
    return starts[: count + 1], left[:edges], right[:edges]
