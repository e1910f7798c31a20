"""Compiles a graph by variable elimination along a tree, which suits Bayesian networks. Its price is known ahead."""

from typing import NamedTuple

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE
from pecten.counting.elimination import buckets
from pecten.counting.elimination.ordering import best_elimination, graph_of_cliques
from pecten.counting.graphs.problem import Draft, Problem
from pecten.counting.graphs.tables import Tables, tables_of
from pecten.counting.graphs.variables import EXCLUDED, Variables
from pecten.graph.arrange import rebuilt
from pecten.graph.exclusion import families
from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, OR, PRODUCT
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import ranges, spread

MOST_CHAINED = 500_000  # Derivations. So many would have to form a very thin graph to be worth ordering.
MOST_ORDERING_TICKS, TICKS_A_TABLE = 20_000_000, 20_000


class Scopes(NamedTuple):
    """Variable v has `sizes[v]` values, and table t is over `scopes[scope_starts[t]:scope_starts[t + 1]]`."""

    sizes: Array
    scope_starts: Array
    scopes: Array


class Elimination:
    """`entries` is what compiling will cost, and is infinite if the graph has no tables."""

    def __init__(self, graph: Graph, complete: Array | None, ticks_per_entry: float) -> None:
        """The roots are as for a `Problem`."""
        self.entries, self.has_tables = np.inf, False
        for _ in range(3):
            self.problem = problem = Problem.of(graph, complete)
            terms, found = problem.terms, families(problem.terms)
            too_large = terms.needed & (terms.groups < 0) & ~found.exclusive
            if not too_large.any():
                self._variables = variables = Variables.of(terms, found, problem.required, problem.queries)
                tables = tables_of(terms, variables, problem.leaves, problem.first_node)
                too_large = tables.oversized[variables.leaders] & terms.needed
                if not too_large.any():
                    self._plan(_with_indicators(tables, variables, problem), ticks_per_entry)
                    return
            if np.diff(graph.starts)[too_large].sum() > MOST_CHAINED:
                return
            graph = _chained(graph, np.flatnonzero(too_large & (np.diff(graph.starts) > 1)))

    def _plan(self, tables: Tables, ticks_per_entry: float) -> None:
        present, scopes = np.unique(tables.scopes, return_inverse=True)
        self._present = present
        self.tables, self.network = tables, Scopes(tables.sizes[present], tables.scope_starts, scopes.astype(np.int32))
        cliques, late = graph_of_cliques(len(present), *self.network[1:]), np.zeros(len(present), np.bool_)
        bits = np.log2(self.network.sizes)
        ticks = min(MOST_ORDERING_TICKS, TICKS_A_TABLE * len(tables.scope_starts))
        found = best_elimination(cliques, bits, late, ticks_per_entry, ticks, Budget())
        self.order, self._steps = found.order, buckets.BucketPlan(*self.network, found)
        self.entries, self.has_tables = self._steps.entries, True

    @property
    def is_possible(self) -> bool:
        """False if the evidence requires a constant to be what it is not."""
        return not (self.problem.required[2 * FALSE] or self.problem.required[2 * TRUE + 1])

    def members(self, variables: Array) -> Array:
        """For each value of some of the network's `variables` in turn: its node, or FALSE for none of them."""
        own, sizes = self._variables, self.network.sizes
        starts, nodes = np.cumsum(sizes) - sizes, np.full(sizes.sum(), FALSE, np.int32)
        (valued,) = ((own.values != EXCLUDED) & np.isin(own.leaders, self._present)).nonzero()
        nodes[starts[self._present.searchsorted(own.leaders[valued])] + own.values[valued]] = valued
        return nodes[ranges(starts[variables], starts[variables] + sizes[variables])]

    def draft(self) -> Draft:
        """Its one root is the weight of the evidence, with the indicators."""
        tables = self.tables
        own = Draft.of(self._steps.circuit(tables.entries, tables.slots - FIRST_LEAF, Budget(), ""))
        return Draft(np.concatenate([tables.rows, own.rows]), own.slots, own.roots * self.is_possible)


def _with_indicators(tables: Tables, variables: Variables, problem: Problem) -> Tables:
    """With a table for each query, which has its indicator at the values where the query holds."""
    nodes, negated = problem.queries >> 1, (problem.queries & 1).astype(np.bool_)
    owners = variables.leaders[nodes]
    sizes = np.where(nodes > TRUE, tables.sizes[owners], 1)
    queries, values = spread(sizes)
    holds = (np.where(nodes > TRUE, variables.values[nodes], nodes - TRUE)[queries] == values) != negated[queries]
    return tables._replace(
        scope_starts=np.concatenate([tables.scope_starts, len(tables.scopes) + np.cumsum(sizes > 1)], dtype=np.int32),
        scopes=np.append(tables.scopes, owners[sizes > 1]),
        entries=np.concatenate(
            [tables.entries, np.where(holds, problem.first_indicator + queries, TRUE)], dtype=np.int32
        ),
    )


def _chained(graph: Graph, nodes: Array) -> Graph:
    """Rewrite each of `nodes` from `a or b or c` to `(a or (not a and b)) or (not … and c)`.

    Each link then has few parents, and terms that exclude each other.
    """
    size, rows = len(graph.kinds), graph.derivations
    is_chained = np.zeros(size, np.bool_)
    is_chained[nodes] = True
    own = rows[is_chained[rows[:, 0]]]
    products, links, negations = (size + part * len(own) + np.arange(len(own)) for part in range(3))
    is_first = np.append(True, own[1:, 0] != own[:-1, 0])[: len(own)]
    links = np.where(np.roll(is_first, -1), own[:, 0], links)
    before, later, true = np.roll(links, 1), ~is_first, np.full(len(own), TRUE)
    added = [
        np.stack([products, own[:, 1], own[:, 2]], axis=1),
        np.stack([links, products, np.where(is_first, TRUE, negations)], axis=1),
        np.stack([links, before, true], axis=1)[later],
        np.stack([negations, before, true], axis=1)[later],
    ]
    kinds = np.concatenate([graph.kinds, np.repeat([PRODUCT, OR, NOT], len(own))], dtype=np.int32)
    return rebuilt(graph, kinds, np.concatenate([rows[~is_chained[rows[:, 0]]], *added], dtype=np.int32), graph.roots)
