"""What a compiler is asked, and the draft of a circuit that it answers with."""

from typing import NamedTuple

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, TRUE, Circuit
from pecten.counting.circuit.choices import Leaves
from pecten.graph.arrange import NO_NODES, Adjacency, arranged
from pecten.graph.graph import Graph
from pecten.graph.nodes import SUM
from pecten.graph.terms import Terms, needed_by, required_literals
from pecten.runtime.jit import Array


class Problem(NamedTuple):
    """Weigh the worlds in which all the `required` literals hold, and with them each of the `queries`.

    Each query has an *indicator*, a leaf after the others, by which every world where it holds is multiplied. The
    derivative of the total by an indicator is then the weight of the worlds with that query.
    """

    graph: Graph
    terms: Terms
    required: Array  # A mask of literals.
    queries: Array  # Literals.
    leaves: Leaves

    @classmethod
    def of(cls, graph: Graph, complete: Array | None, through_tuples: bool = False) -> "Problem":
        """The graph has no opaque node. Its last root is the condition, and the others are the queries."""
        terms = Terms.of(graph, through_tuples)
        literals = terms.literals[graph.roots]
        required, queries = required_literals(terms, int(literals[-1])), literals[:-1]
        terms = terms._replace(needed=needed_by(terms, required, queries))
        leaves = Leaves.of(graph, terms.negated, terms.needed, complete)
        return cls(graph, terms, required, queries, leaves)

    @property
    def first_indicator(self) -> int:
        return FIRST_LEAF + self.leaves.count

    @property
    def first_node(self) -> int:
        return self.first_indicator + len(self.queries)


class Draft(NamedTuple):
    """A circuit as rows of (node, left, right) in any order. Its slots are below `slots`."""

    rows: Array
    slots: int
    roots: Array

    @classmethod
    def of(cls, circuit: Circuit) -> "Draft":
        heads = np.repeat(
            np.arange(circuit.slots - circuit.nodes, circuit.slots, dtype=np.int32), np.diff(circuit.starts)
        )
        return cls(np.stack([heads, circuit.left, circuit.right], axis=1), circuit.slots, circuit.roots)

    def finished(self, leaves: int) -> Circuit:
        """Without the nodes that are zero, that only copy another, or that no root needs."""
        kinds = np.full(self.slots, SUM, np.int32)
        kinds[FIRST_LEAF : FIRST_LEAF + leaves] = np.arange(leaves)
        # With the leaves as the first roots, they keep their slots.
        roots = np.concatenate([np.arange(FIRST_LEAF, FIRST_LEAF + leaves), self.roots])
        _, starts, left, right, _, roots = arranged(NO_NODES, Adjacency.of(kinds, self.rows), roots)
        return Circuit(leaves, starts[FIRST_LEAF + leaves :].copy(), left.copy(), right.copy(), roots[leaves:])


def rows_of(heads: Array | int, left: Array | int, right: Array | int = TRUE) -> Array:
    return np.stack(np.broadcast_arrays(heads, left, right), axis=-1, dtype=np.int32).reshape(-1, 3)
