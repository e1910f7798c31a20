"""Variable elimination that writes a circuit instead of numbers. Zeros and ones in the tables cost nothing."""

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.counting.elimination.ordering import EliminationOrder
from pecten.runtime.jit import Array, kernel
from pecten.runtime.progress import Progress

ENTRIES_PER_CALL = 20_000_000
MOST_ENTRIES = 2**31 - 2**27
BYTES_PER_ENTRY = 20
NO_VARIABLE = -1


class BucketPlan:
    """How to sum a product of tables over all their variables, in a given order. `entries` is what it will cost.

    Variable v has `sizes[v]` values, and table t is over `scopes[scope_starts[t]:scope_starts[t + 1]]`.
    """

    def __init__(self, sizes: Array, scope_starts: Array, scopes: Array, elimination: EliminationOrder) -> None:
        self.entries = 2.0 ** min(elimination.cost, 1000)
        if self.entries <= MOST_ENTRIES:
            bags, rest = np.diff(elimination.starts), len(sizes) + 1 - len(elimination.starts)
            width = max(int(bags.max(initial=0)) + 1, rest)
            self._steps, *tables, self._work = _plan(sizes, scope_starts, scopes, elimination.order, width)
            self._tables, self.entries = (sizes, *tables), int(self._work[-1])

    def circuit(self, entries: Array, leaves: int, budget: Budget, remedy: str) -> Circuit:
        """The sum, where the tables' `entries` are slots in row-major order, end to end."""
        steps, work = self._steps, self._work
        tables = np.empty(self._tables[-1][-1], np.int32)
        tables[: len(entries)], tables[len(entries)] = entries, TRUE
        starts, left, right = (np.empty(work[-1] + 1, np.int32) for _ in range(3))
        starts[0] = nodes = done = 0
        with Progress("Eliminating variables", total=work[-1]) as progress:
            while done < len(steps):
                end = max(done + 1, int(np.searchsorted(work, work[done] + ENTRIES_PER_CALL)) - 1)
                nodes = _emit(steps[done:end], *self._tables, tables, starts, left, right, FIRST_LEAF + leaves, nodes)
                done = end
                budget.check_time("eliminating variables", remedy)
                progress.update(work[done])
        return Circuit(leaves, starts[: nodes + 1], left[: starts[nodes]], right[: starts[nodes]], tables[-1:].copy())


@kernel
def _plan(sizes: Array, given_starts: Array, given: Array, order: Array, width: int) -> tuple:
    """Steps (result, first, second, variable summed or NO_VARIABLE), every table's scope and place, and the work.

    After the given tables comes the constant 1, then each step's result. The last table is the answer.
    """
    variables, inputs = len(sizes), len(given_starts) - 1
    most = 2 * (inputs + variables) + 2
    starts, scopes = np.zeros(most + 1, np.int64), np.empty(len(given) + most * width, np.int32)
    places, work, steps = np.zeros(most + 1, np.int64), np.zeros(most + 1, np.int64), np.zeros((most, 4), np.int64)
    rank, seen_in = np.zeros(variables, np.int64), np.full(variables, -1, np.int64)
    heads, links = np.full(variables + 1, -1, np.int64), np.zeros(most, np.int64)
    for step in range(variables):
        rank[order[step]] = step
    for at in range(len(given)):
        scopes[at] = given[at]

    def file(table: int, into_bucket: bool) -> None:
        """Note a table's size, and put it in the bucket of its first variable, behind the smaller tables there."""
        bucket, size = variables, 1
        for at in range(starts[table], starts[table + 1]):
            bucket, size = min(bucket, rank[scopes[at]]), size * sizes[scopes[at]]
        places[table + 1] = places[table] + size
        if into_bucket:
            before, after = -1, heads[bucket]
            while after >= 0 and places[after + 1] - places[after] < size:
                before, after = after, links[after]
            links[table] = after
            if before < 0:
                heads[bucket] = table
            else:
                links[before] = table

    for table in range(inputs + 1):
        starts[table + 1] = given_starts[min(table + 1, inputs)]
        file(table, True)
    count = 0
    for bucket in range(variables + 1):
        product, table = inputs, heads[bucket]
        if table >= 0 and links[table] >= 0:
            product, table = table, links[table]
        while table >= 0:
            result, last = inputs + 1 + count, links[table] < 0
            summed = order[bucket] if last and bucket < variables else NO_VARIABLE
            top = starts[result]
            for part in (table, product):
                for at in range(starts[part], starts[part + 1]):
                    if scopes[at] != summed and seen_in[scopes[at]] != result:
                        seen_in[scopes[at]], scopes[top] = result, scopes[at]
                        top += 1
            starts[result + 1] = top
            file(result, summed != NO_VARIABLE)
            steps[count, 0], steps[count, 1], steps[count, 2], steps[count, 3] = result, product, table, summed
            terms = 1 if summed == NO_VARIABLE else sizes[summed]
            work[count + 1] = work[count] + terms * (places[result + 1] - places[result])
            count, product, table = count + 1, result, links[table]
    return steps[:count], starts, scopes, places[: inputs + count + 2], work[: count + 1]


@kernel
def _emit(
    steps: Array,
    sizes: Array,
    starts: Array,
    scopes: Array,
    places: Array,
    tables: Array,
    node_starts: Array,
    left: Array,
    right: Array,
    first_node: int,
    nodes: int,
) -> int:
    """Fill each step's table with slots, and return the new number of nodes."""
    strides, digits = np.zeros((len(sizes) + 1, 2), np.int64), np.zeros(len(sizes), np.int64)
    for step in range(len(steps)):
        result, summed = steps[step, 0], steps[step, 3]
        for side in range(2):
            table, stride = steps[step, 1 + side], 1
            for at in range(starts[table + 1] - 1, starts[table] - 1, -1):
                strides[scopes[at], side], stride = stride, stride * sizes[scopes[at]]
        one, other = places[steps[step, 1]], places[steps[step, 2]]
        terms, one_step, other_step = (
            1 if summed == NO_VARIABLE else sizes[summed],
            strides[summed, 0],
            strides[summed, 1],
        )
        for entry in range(places[result], places[result + 1]):
            begin = top = node_starts[nodes]
            for term in range(terms):
                first, second = tables[one + term * one_step], tables[other + term * other_step]
                left[top], right[top] = min(first, second), max(first, second)
                top += min(first, second) != FALSE
            if top == begin:
                tables[entry] = FALSE
            elif top == begin + 1 and left[begin] == TRUE:
                tables[entry] = right[begin]
            else:
                tables[entry], node_starts[nodes + 1] = first_node + nodes, top
                nodes += 1
            for at in range(starts[result + 1] - 1, starts[result] - 1, -1):
                variable = scopes[at]
                digits[variable] += 1
                one, other = one + strides[variable, 0], other + strides[variable, 1]
                if digits[variable] < sizes[variable]:
                    break
                digits[variable] = 0
                one, other = (
                    one - sizes[variable] * strides[variable, 0],
                    other - sizes[variable] * strides[variable, 1],
                )
        for side in range(2):
            for at in range(starts[steps[step, 1 + side]], starts[steps[step, 1 + side] + 1]):
                strides[scopes[at], side] = 0
    return nodes
