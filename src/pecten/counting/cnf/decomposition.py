"""Which variables to split on first: those near the centre of a tree decomposition."""

from typing import NamedTuple

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.cnf.clauses import HIDDEN, Clauses, image_of_order
from pecten.counting.elimination.ordering import EliminationOrder, Neighbours, best_elimination, graph_of_cliques
from pecten.runtime.jit import Array, kernel
from pecten.runtime.structures.ragged import spread

# A longer clause becomes a chain of overlapping cliques, so that the graph stays linear in the formula.
LONGEST_CLIQUE = 64


class Decomposition(NamedTuple):
    """The variables that occur, depth first so that a component's lie close together, and their depths."""

    order: Array
    depths: Array
    width: int
    elimination: EliminationOrder  # Of the variables that occur, numbered in rising order.


def decompose(clauses: Clauses, roles: Array, most_ticks: int, budget: Budget) -> Decomposition:
    used = np.flatnonzero(clauses.occurring())
    variables, starts, literals = clauses.renamed(image_of_order(used, clauses.variables), len(used))
    roles = roles[used]
    members = literals >> 1
    if np.diff(starts).max(initial=0) > LONGEST_CLIQUE:
        clause_of, within = spread(np.diff(starts))
        is_long = np.diff(starts)[clause_of] > LONGEST_CLIQUE
        copies = 1 + (is_long & (within > 0) & (within % 4 == 0))
        ends = np.cumsum(copies)
        starts = np.append(ends[(within == 0) | (copies == 2)] - 1, ends[-1]).astype(np.int32)
        members = np.repeat(members, copies)
    graph = Neighbours(*graph_of_cliques(variables, starts, members))
    late = (roles != HIDDEN) & (roles == HIDDEN).any()
    found = best_elimination(graph, np.ones(variables), late, 2.0, most_ticks, budget)
    width = max(int(np.diff(found.starts).max(initial=0)), variables + 1 - len(found.starts))
    walk, depths = _from_the_centre(found.order, found.starts, found.bags, width)
    return Decomposition(used[walk], depths[walk], width, found)


@kernel
def _from_the_centre(order: Array, starts: Array, bags: Array, width: int) -> tuple[Array, Array]:
    """Walk each tree of bags from its centroid. A part that is long for its width is halved again."""
    variables, steps = len(order), len(starts) - 1
    step_of = np.zeros(variables, np.int32)
    for step in range(variables):
        step_of[order[step]] = min(step, steps)
    # Node `steps` holds the vertices that were never eliminated. Arcs 2n and 2n + 1 join node n and its parent.
    heads, links = np.full(steps + 1, -1, np.int32), np.zeros(2 * steps, np.int32)
    targets = np.zeros(2 * steps, np.int32)
    for step in range(steps):
        parent = steps
        for at in range(starts[step], starts[step + 1]):
            parent = min(parent, step_of[bags[at]])
        if starts[step + 1] > starts[step]:
            targets[2 * step], links[2 * step], heads[step] = parent, heads[step], 2 * step
            targets[2 * step + 1], links[2 * step + 1], heads[parent] = step, heads[parent], 2 * step + 1
    done, queue = np.zeros(steps + 1, np.int32), np.zeros(steps + 1, np.int32)
    above, sizes = np.zeros(steps + 1, np.int32), np.zeros(steps + 1, np.int32)
    stack = np.zeros((steps + 1, 4), np.int32)
    walk, depths, placed = np.zeros(variables, np.int32), np.full(variables, -1, np.int32), 0
    long_part = 64 << min(width, 24)
    for tree in range(steps, -1, -1):
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = tree, 0, 0, True
        height = 1 - done[tree]
        while height:
            height -= 1
            node, depth, last_size, may_be_long = stack[height, 0], stack[height, 1], stack[height, 2], stack[height, 3]
            if may_be_long:
                queue[0], above[node], head, tail = node, -1, 0, 1
                while head < tail:
                    here, arc = queue[head], heads[queue[head]]
                    head, sizes[here] = head + 1, 1
                    while arc >= 0:
                        if not done[targets[arc]] and targets[arc] != above[here]:
                            queue[tail], above[targets[arc]] = targets[arc], here
                            tail += 1
                        arc = links[arc]
                may_be_long = tail > long_part
                if (may_be_long or last_size == 0) and (node != steps or steps == variables):
                    for at in range(tail - 1, -1, -1):
                        node = queue[at]
                        if 2 * sizes[node] > tail:
                            break
                        sizes[above[node]] += sizes[node]
            done[node] = True
            size = starts[node + 1] - starts[node] + 1 if node < steps else variables - steps
            first = placed
            for at in range(size):
                variable = order[node + at] if node == steps or at == 0 else bags[starts[node] + at - 1]
                if depths[variable] < 0:
                    depths[variable], walk[placed] = 0, variable
                    placed += 1
            # A bag that only adds to the last one separates nothing, and so is no deeper.
            deeper = size - (placed - first) < last_size
            if placed > first:
                depth += deeper
            for at in range(first, placed):
                depths[walk[at]] = depth
            arc = heads[node]
            while arc >= 0:
                if not done[targets[arc]]:
                    stack[height, 0], stack[height, 1], stack[height, 3] = targets[arc], depth, may_be_long
                    stack[height, 2] = size if placed > first else max(size, last_size)
                    height += 1
                arc = links[arc]
    return walk, depths
