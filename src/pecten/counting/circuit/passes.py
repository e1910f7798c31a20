"""The kernels that run over a circuit. `circuit.py` describes the arrays; each sweep is O(edges)."""

import math
from typing import Any, NamedTuple

import numpy as np

from pecten.counting.circuit.numbers import ZERO_EXPONENT, add_product, inverse, load, narrowed, normalised, put, store
from pecten.runtime.jit import Array, inline, int64, kernel, lean_kernel
from pecten.runtime.pointers import i32_pointer, is_set, reals

FALSE, TRUE, FIRST_LEAF = 0, 1, 2


class WideMatrix(NamedTuple):
    """The numbers `mantissas * 2 ** exponents`. If `exponents` has no rows, they are plain floats."""

    mantissas: Array
    exponents: Array


@inline
def _up(starts: Array, left: Array, right: Array, first: int, values: Any) -> None:
    """The nodes have the slots from `first` on."""
    ends, lefts, rights = i32_pointer(starts), i32_pointer(left), i32_pointer(right)
    zero = load(values, int64(FALSE))
    for node in range(len(starts) - 1):
        total = zero
        for edge in range(ends[node], ends[node + 1]):
            total = add_product(total, load(values, int64(lefts[edge])), load(values, int64(rights[edge])))
        store(values, first + node, normalised(total))


@inline
def _down(starts: Array, left: Array, right: Array, first: int, values: Any, adjoints: Any) -> None:
    """Push each node's adjoint to its children, and leave it zero for the next sample."""
    ends, lefts, rights = i32_pointer(starts), i32_pointer(left), i32_pointer(right)
    zero = load(values, int64(FALSE))
    for node in range(len(starts) - 2, -1, -1):
        adjoint = normalised(load(adjoints, first + node))
        store(adjoints, first + node, zero)
        for edge in range(ends[node], ends[node + 1]):
            one, other = int64(lefts[edge]), int64(rights[edge])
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
    begin: int,
    end: int,
    stop: Array,
) -> None:
    """Fill columns `begin:end` of `results` [roots, batch] and, if `adjoints` has room, of `gradient` [leaves, batch].

    `fixed` holds the last leaves' weights, which every sample shares.
    `values` and `adjoints` are scratch space with a row for each slot, and one or LANES columns.
    """
    lanes, first = values.size // len(values), len(values) - len(starts) + 1
    flat_values, flat_adjoints = values.flat, adjoints.flat
    for lane in range(lanes):
        flat_values[FALSE * lanes + lane] = 0
        flat_values[TRUE * lanes + lane] = 1
        for leaf in range(len(fixed)):
            flat_values[(FIRST_LEAF + len(weights) + leaf) * lanes + lane] = fixed[leaf]
    for slot in range(len(adjoints)):
        store(adjoints, slot, load(values, int64(FALSE)))
    for column in range(begin, end, lanes):
        if is_set(stop):
            return
        used = min(lanes, end - column)
        for leaf in range(len(weights)):
            for lane in range(lanes):
                flat_values[(FIRST_LEAF + leaf) * lanes + lane] = weights[leaf, column + lane] if lane < used else 0
        _up(starts, left, right, first, values)
        for root in range(len(roots)):
            for lane in range(used):
                results[root, column + lane] = flat_values[roots[root] * lanes + lane]
        if len(adjoints):
            for root in range(len(roots)):
                for lane in range(used):
                    flat_adjoints[roots[root] * lanes + lane] += seeds[root, column + lane]
            _down(starts, left, right, first, values, adjoints)
            for leaf in range(len(weights)):
                for lane in range(used):
                    gradient[leaf, column + lane] = flat_adjoints[(FIRST_LEAF + leaf) * lanes + lane]
                store(adjoints, FIRST_LEAF + leaf, load(values, int64(FALSE)))


@inline
def _read(matrix: WideMatrix, row: int, column: int, used: int, slots: tuple[Array, Array], slot: int) -> None:
    """Fill a slot from `used` columns of a matrix, and its other lanes with 0."""
    lanes = slots[0].size // len(slots[0])
    for lane in range(lanes):
        mantissa = matrix.mantissas[row, column + lane] if lane < used else 0.0
        exponent = matrix.exponents[row, column + lane] if lane < used and len(matrix.exponents) else 0
        put(slots, slot * lanes + lane, mantissa, float(exponent))
    store(slots, slot, normalised(load(slots, slot)))


@inline
def _write(slots: tuple[Array, Array], slot: int, matrix: WideMatrix, row: int, column: int, used: int) -> None:
    """Copy a slot into `used` columns of a matrix. If that takes plain floats, the slot is spoilt."""
    first, number = slot * (slots[0].size // len(slots[0])), normalised(load(slots, slot))
    store(slots, slot, number if len(matrix.exponents) else (narrowed(number), number[1]))
    for lane in range(used):
        matrix.mantissas[row, column + lane] = reals(slots[0])[first + lane]
        if len(matrix.exponents):
            matrix.exponents[row, column + lane] = reals(slots[1])[first + lane]


@lean_kernel
def wide_sweep(
    circuit: tuple[Array, ...],
    weights: WideMatrix,
    fixed: Array,
    seeds: WideMatrix,
    of_logarithms: bool,
    results: WideMatrix,
    gradient: WideMatrix,
    values: tuple[Array, Array],
    adjoints: tuple[Array, Array],
    begin: int,
    end: int,
    stop: Array,
) -> None:
    """As `sweep`, in wide numbers. With `of_logarithms`, the gradient is that of the roots' logarithms.

    At the end, the mantissas of the fixed leaves' adjoints are their gradients as plain floats.
    """
    starts, left, right, roots = circuit
    lanes, first = values[0].size // len(values[0]), len(values[0]) - len(starts) + 1
    leaves, has_gradient = len(weights.mantissas), len(adjoints[0]) > 0
    for lane in range(lanes):
        put(values, FALSE * lanes + lane, 0.0, ZERO_EXPONENT)
        put(values, TRUE * lanes + lane, 1.0, 0.0)
    zero, one = load(values, int64(FALSE)), load(values, int64(TRUE))
    for slot in range(FIRST_LEAF + leaves, first):
        for lane in range(lanes):
            put(values, slot * lanes + lane, fixed[slot - FIRST_LEAF - leaves], 0.0)
        store(values, slot, normalised(load(values, slot)))
    for slot in range(len(adjoints[0])):
        store(adjoints, slot, zero)
    for column in range(begin, end, lanes):
        if is_set(stop):
            return
        used = min(lanes, end - column)
        for leaf in range(leaves):
            _read(weights, leaf, column, used, values, FIRST_LEAF + leaf)
        _up(starts, left, right, first, values)
        for root in range(len(roots)):
            slot = int64(roots[root])
            _write(values, slot, results, root, column, used)
            if has_gradient:
                _read(seeds, root, column, used, adjoints, int64(FALSE))  # Nobody needs that slot's own adjoint.
                factor = inverse(load(values, slot)) if of_logarithms else one
                store(adjoints, slot, add_product(load(adjoints, slot), load(adjoints, int64(FALSE)), factor))
        if has_gradient:
            _down(starts, left, right, first, values, adjoints)
            for leaf in range(leaves):
                _write(adjoints, FIRST_LEAF + leaf, gradient, leaf, column, used)
                store(adjoints, FIRST_LEAF + leaf, zero)
    if has_gradient:
        for slot in range(FIRST_LEAF + leaves, first):
            store(adjoints[0], slot, narrowed(normalised(load(adjoints, slot))))


@inline
def _shares(starts: Array, left: Array, right: Array, values: WideMatrix, best: bool, shares: Array) -> None:
    """Fill in the nodes' values, and each edge's share of its node's. If `best`, the heaviest edge takes all."""
    mantissas, exponents = values
    first = len(mantissas) - len(starts) + 1
    for node in range(len(starts) - 1):
        edges, highest, total, heaviest = range(starts[node], starts[node + 1]), -(1 << 60), 0.0, starts[node]
        for edge in edges:
            shares[edge] = mantissas[left[edge]] * mantissas[right[edge]]
            if shares[edge]:
                highest = max(highest, exponents[left[edge]] + exponents[right[edge]])
        for edge in edges:
            lower = exponents[left[edge]] + exponents[right[edge]] - highest
            shares[edge] = math.ldexp(shares[edge], min(max(lower, -2000), 0))
            heaviest = edge if shares[edge] > shares[heaviest] else heaviest
            total = shares[heaviest] if best else total + shares[edge]
        for edge in edges:
            is_counted = total > 0 and (edge == heaviest or not best)
            shares[edge] = shares[edge] / total if is_counted else 0.0
        mantissas[first + node], excess = math.frexp(total)
        exponents[first + node] = highest + excess if total else 0


@kernel
def choose(
    starts: Array, left: Array, right: Array, root: int, values: WideMatrix, best: bool, chosen: Array, random: Any
) -> None:
    """Mark the leaves of one product of `root` in each row of `chosen` [draws, leaves].

    It is the heaviest product if `best`, else one drawn in proportion to its weight. `values` is a vector with a place
    for each slot. The caller fills those of the constants and the leaves, none negative, and this fills the nodes'.
    """
    slots, shares = len(values.mantissas), np.empty(len(left))
    first = slots - len(starts) + 1
    _shares(starts, left, right, values, best, shares)
    if values.mantissas[root] == 0:
        return
    seen, stack = np.zeros(slots, np.int32), np.empty(slots, np.int32)
    for draw in range(len(chosen)):
        stack[0], height = root, 1
        while height:
            height -= 1
            slot = stack[height]
            if slot < first:
                if slot >= FIRST_LEAF:
                    chosen[draw, slot - FIRST_LEAF] = True
                continue
            goal, taken = 0.5 if best else random.random(), 0
            for edge in range(starts[slot - first], starts[slot - first + 1]):
                if shares[edge]:
                    goal, taken = goal - shares[edge], edge
                    if goal <= 0:
                        break
            for child in (left[taken], right[taken]):
                if seen[child] <= draw:
                    seen[child], stack[height] = draw + 1, child
                    height += 1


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
