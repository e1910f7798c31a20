"""Modules: gates whose inputs nothing else in the graph depends on. To the rest, each is one variable."""

import numpy as np

from pecten.graph.arrange import restricted
from pecten.graph.graph import Graph
from pecten.graph.nodes import TRUE
from pecten.runtime.jit import Array, kernel


def find_modules(graph: Graph, eligible: Array) -> Array:
    """The outermost `eligible` modules. It finds all of them if the nodes are in depth-first order."""
    return np.flatnonzero(_are_modules(graph, eligible))


@kernel
def _are_modules(graph: Graph, eligible: Array) -> Array:
    """A gate is a module if every node from its lowest input up to it is used only within that span."""
    size = len(graph.kinds)
    lowest, last_user = np.arange(size).astype(np.int32), np.zeros(size, np.int32)
    for node in range(size):
        for d in range(graph.starts[node], graph.starts[node + 1]):
            last_user[graph.left[d]] = last_user[graph.right[d]] = node
    for root in graph.roots:
        last_user[root] = size
    first_member, last_of_group = np.zeros(len(graph.groups), np.int32), np.zeros(len(graph.groups), np.int32)
    for node in range(size - 1, TRUE, -1):
        if graph.kinds[node] >= 0:
            group = graph.groups[graph.kinds[node]]
            first_member[group], last_of_group[group] = node, max(last_of_group[group], last_user[node])
    is_module, escaping, height = np.zeros(size, np.bool_), np.empty(size, np.int32), 0
    for node in range(TRUE + 1, size):
        if graph.kinds[node] >= 0:
            group = graph.groups[graph.kinds[node]]
            lowest[node], last_user[node] = first_member[group], last_of_group[group]
        for d in range(graph.starts[node], graph.starts[node + 1]):
            for child in (graph.left[d], graph.right[d]):
                if child > TRUE:
                    lowest[node] = min(lowest[node], lowest[child])
        while height and last_user[escaping[height - 1]] <= node:
            height -= 1
        is_module[node] = eligible[node] and (not height or escaping[height - 1] < lowest[node])
        escaping[height], height = node, height + 1
    inside = size
    for node in range(size - 1, TRUE, -1):
        if node >= inside:
            is_module[node] = False
        elif is_module[node]:
            inside = lowest[node]
    return is_module


def with_variables_for(graph: Graph, modules: Array) -> Graph:
    """The graph in which each of `modules` is a new variable, numbered after the others."""
    first, kinds, counts = len(graph.groups), graph.kinds.copy(), np.diff(graph.starts)
    kinds[modules] = first + np.arange(len(modules))
    kept = (kinds < 0).repeat(counts)
    counts[modules] = 0
    starts = np.concatenate([[0], counts.cumsum()], dtype=np.int32)
    groups, free = np.append(graph.groups, kinds[modules]), np.append(graph.free, np.zeros(len(modules), np.bool_))
    cut = Graph(kinds, starts, graph.left[kept], graph.right[kept], graph.cycle_ends, graph.roots, groups, free)
    return restricted(cut, graph.roots)
