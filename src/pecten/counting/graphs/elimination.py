"""Compiles a graph by variable elimination along a tree, which suits Bayesian networks. Its price is known ahead."""

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE
from pecten.counting.elimination import buckets
from pecten.counting.elimination.ordering import best_elimination, graph_of_cliques
from pecten.counting.graphs.problem import Draft, Problem
from pecten.counting.graphs.tables import Tables, tables_of
from pecten.counting.graphs.variables import Variables
from pecten.graph.arrange import rebuilt
from pecten.graph.exclusion import families
from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, OR, PRODUCT
from pecten.runtime.jit import Array
from pecten.runtime.ragged import spread

MOST_CHAINED = 500_000  # Derivations. So many would have to form a very thin graph to be worth ordering.
MOST_ORDERING_TICKS = 20_000_000


class Elimination:
    """`entries` is what compiling will cost, and is infinite if the graph has no tables."""

    def __init__(self, graph: Graph, complete: Array | None, ticks_per_entry: float) -> None:
        """The roots are as for a `Problem`."""
        self.entries = np.inf
        for _ in range(3):
            self.problem = problem = Problem.of(graph, complete)
            terms, found = problem.terms, families(problem.terms)
            too_large = terms.needed & (terms.groups < 0) & ~found.exclusive
            if not too_large.any():
                variables = Variables.of(terms, found, problem.required, problem.queries)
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
        sizes, scopes = tables.sizes[present], scopes.astype(np.int32)
        cliques, late = graph_of_cliques(len(sizes), tables.scope_starts, scopes), np.zeros(len(sizes), np.bool_)
        order = best_elimination(cliques, np.log2(sizes), late, ticks_per_entry, MOST_ORDERING_TICKS, Budget())
        self._tables, self._steps = tables, buckets.BucketPlan(sizes, tables.scope_starts, scopes, order)
        self.entries = self._steps.entries

    def draft(self) -> Draft:
        """Its one root is the weight of the evidence, with the indicators."""
        tables, required = self._tables, self.problem.required
        own = Draft.of(self._steps.circuit(tables.entries, tables.slots - FIRST_LEAF, Budget(), ""))
        is_impossible = required[2 * FALSE] or required[2 * TRUE + 1]
        return Draft(np.concatenate([tables.rows, own.rows]), own.slots, own.roots * (not is_impossible))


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
