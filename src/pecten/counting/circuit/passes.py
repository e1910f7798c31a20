"""The kernels that run over a circuit. `circuit.py` describes the arrays; each sweep is O(edges)."""

import math
from typing import Any

import numpy as np

from pecten.counting.circuit.numbers import (
    WIDE_ZERO,
    add_product,
    load,
    narrowed,
    store,
    wide_above,
    wide_product,
    wide_sum,
    widened,
)
from pecten.counting.circuit.wide import STEP
from pecten.runtime.jit import Array, inline, kernel, lean_kernel
from pecten.runtime.pointers import i32_pointer, is_set

FALSE, TRUE, FIRST_LEAF = 0, 1, 2
_LOG_STEP = STEP * math.log(2)


@inline
def _up(starts: Array, left: Array, right: Array, values: Array) -> None:
    ends, lefts, rights = i32_pointer(starts), i32_pointer(left), i32_pointer(right)
    nodes = len(starts) - 1
    first, zero = len(values) - nodes, load(values, FALSE)
    for node in range(nodes):
        total = zero
        for edge in range(ends[node], ends[node + 1]):
            total = add_product(total, load(values, lefts[edge]), load(values, rights[edge]))
        store(values, first + node, total)


@inline
def _down(starts: Array, left: Array, right: Array, values: Array, adjoints: Array) -> None:
    """Push each node's adjoint to its children, and leave it zero for the next sample."""
    ends, lefts, rights = i32_pointer(starts), i32_pointer(left), i32_pointer(right)
    nodes = len(starts) - 1
    first, zero = len(values) - nodes, load(values, FALSE)
    for node in range(nodes - 1, -1, -1):
        adjoint = load(adjoints, first + node)
        store(adjoints, first + node, zero)
        for edge in range(ends[node], ends[node + 1]):
            one, other = lefts[edge], rights[edge]
            store(adjoints, one, add_product(load(adjoints, one), adjoint, load(values, other)))
            store(adjoints, other, add_product(load(adjoints, other), adjoint, load(values, one)))


@lean_kernel
def sweep(
    starts: Array,
    left: Array,
    right: Array,
    roots: Array,
    weights: Array,
    fixed: Array,
    seeds: Array,
    results: Array,
    gradient: Array,
    values: Array,
    adjoints: Array,
    zero: Any,
    begin: int,
    end: int,
    stop: Array,
) -> None:
    """Fill columns `begin:end` of `results` [roots, batch] and, if `adjoints` has room, of `gradient` [leaves, batch].

    `fixed` holds the last leaves' weights, which every sample shares.
    `values` and `adjoints` are scratch space with a row for each slot, of any kind that `numbers.py` knows.
    """
    lanes = values.size // len(values)
    flat_values, flat_adjoints = values.flat, adjoints.flat
    for lane in range(lanes):
        flat_values[FALSE * lanes + lane] = zero
        flat_values[TRUE * lanes + lane] = 1
        for leaf in range(len(fixed)):
            flat_values[(FIRST_LEAF + len(weights) + leaf) * lanes + lane] = fixed[leaf]
    for slot in range(len(adjoints)):
        store(adjoints, slot, load(values, FALSE))
    for column in range(begin, end, lanes):
        if is_set(stop):
            return
        used = min(lanes, end - column)
        for leaf in range(len(weights)):
            for lane in range(lanes):
                flat_values[(FIRST_LEAF + leaf) * lanes + lane] = weights[leaf, column + lane] if lane < used else zero
        _up(starts, left, right, values)
        for root in range(len(roots)):
            for lane in range(used):
                results[root, column + lane] = flat_values[roots[root] * lanes + lane]
        if len(adjoints):
            for root in range(len(roots)):
                for lane in range(used):
                    at = roots[root] * lanes + lane
                    flat_adjoints[at] = add_product(flat_adjoints[at], seeds[root, column + lane], flat_values[lanes])
            _down(starts, left, right, values, adjoints)
            for leaf in range(len(weights)):
                for lane in range(used):
                    gradient[leaf, column + lane] = flat_adjoints[(FIRST_LEAF + leaf) * lanes + lane]
                store(adjoints, FIRST_LEAF + leaf, load(values, FALSE))


@lean_kernel
def log_sweep(
    circuit: tuple[Array, ...],
    weights: Array,
    seeds: Array,
    results: Array,
    gradient: Array,
    values: Array,
    adjoints: Array,
    begin: int,
    end: int,
    stop: Array,
) -> None:
    """As `sweep`, for the logarithms of the roots. Only `values` and `adjoints` hold wide numbers."""
    starts, left, right, roots = circuit
    values[FALSE], values[TRUE], adjoints[:] = WIDE_ZERO, 1, WIDE_ZERO
    for column in range(begin, end):
        if is_set(stop):
            return
        for leaf in range(len(weights)):
            values[FIRST_LEAF + leaf] = widened(weights[leaf, column])
        _up(starts, left, right, values)
        for root in range(len(roots)):
            value = values[roots[root]]
            results[root, column] = math.log(value.real) + value.imag * _LOG_STEP if value.real > 0 else -math.inf
            if len(adjoints) and value.real > 0:
                inverse = complex(1 / value.real, -value.imag)
                adjoints[roots[root]] = add_product(adjoints[roots[root]], widened(seeds[root, column]), inverse)
        if len(adjoints):
            _down(starts, left, right, values, adjoints)
            for leaf in range(len(weights)):
                gradient[leaf, column], adjoints[FIRST_LEAF + leaf] = narrowed(adjoints[FIRST_LEAF + leaf]), WIDE_ZERO


@kernel
def choose(
    starts: Array, left: Array, right: Array, root: int, weights: Array, best: bool, chosen: Array, random: Any
) -> complex:
    """Mark the leaves of one product of `root` in each row of `chosen` [draws, leaves], and return the root's value.

    It is the heaviest product if `best`, else one drawn in proportion to its weight. weights: wide, not negative.
    """
    first = FIRST_LEAF + len(weights)
    values = np.empty(first + len(starts) - 1, np.complex128)
    values[FALSE], values[TRUE] = WIDE_ZERO, 1
    for leaf in range(len(weights)):
        values[FIRST_LEAF + leaf] = weights[leaf]
    for node in range(len(starts) - 1):
        total = WIDE_ZERO
        for edge in range(starts[node], starts[node + 1]):
            term = wide_product(values[left[edge]], values[right[edge]])
            if not best:
                total = wide_sum(total, term)
            elif wide_above(term, total):
                total = term
        values[first + node] = total
    if values[root].real == 0:
        return WIDE_ZERO
    seen, stack = np.zeros(len(values), np.int32), np.empty(len(values), np.int32)
    for draw in range(len(chosen)):
        stack[0], height = root, 1
        while height:
            height -= 1
            slot = stack[height]
            if slot < first:
                if slot >= FIRST_LEAF:
                    chosen[draw, slot - FIRST_LEAF] = True
                continue
            goal = values[slot] if best else wide_product(values[slot], complex(random.random(), 0))
            total, taken = WIDE_ZERO, 0
            for edge in range(starts[slot - first], starts[slot - first + 1]):
                term = wide_product(values[left[edge]], values[right[edge]])
                if term.real != 0:
                    total, taken = term if best else wide_sum(total, term), edge
                    if not wide_above(goal, total):
                        break
            for child in (left[taken], right[taken]):
                if seen[child] <= draw:
                    seen[child], stack[height] = draw + 1, child
                    height += 1
    return values[root]


@lean_kernel
def prune(starts: Array, left: Array, right: Array, roots: Array, renamed: Array) -> int:
    """Drop, in place, the nodes that no root reaches, and return how many are left. renamed: zeros, one a slot."""
    nodes = len(starts) - 1
    first = len(renamed) - nodes
    for root in roots:
        renamed[root] = 1
    for node in range(nodes - 1, -1, -1):
        if renamed[first + node]:
            for edge in range(starts[node], starts[node + 1]):
                renamed[left[edge]] = renamed[right[edge]] = 1
    for slot in range(first):
        renamed[slot] = slot
    kept = edges = begin = 0
    for node in range(nodes):
        end = starts[node + 1]
        if renamed[first + node]:
            for edge in range(begin, end):
                left[edges], right[edges] = renamed[left[edge]], renamed[right[edge]]
                edges += 1
            renamed[first + node] = first + kept
            kept += 1
            starts[kept] = edges
        begin = end
    for at in range(len(roots)):
        roots[at] = renamed[roots[at]]
    return kept
