"""The derivation graph while it grows."""

from collections.abc import Container, Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pecten.graph.arrange import NO_NODES, Adjacency, arranged, rebuilt
from pecten.graph.graph import Graph
from pecten.graph.inputs import Inputs, UsedInputs
from pecten.graph.nodes import OR, TRUE
from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of
from pecten.runtime.structures.growth import GrowingArray

# The fields of the header through which kernels append.
KINDS, NODE_COUNT, NODE_ROOM, DERIVATIONS, DERIVATION_COUNT, DERIVATION_ROOM = range(6)


class Segment(NamedTuple):
    """The nodes that one stratum added to a recording, and their derivations."""

    first: int
    end: int
    first_derivation: int
    end_derivation: int


class Recording:
    """Nodes and derivations are only ever added."""

    def __init__(self, earlier: "Recording | None" = None, strata: Container[int] = ()) -> None:
        """It goes on from the `strata` of an `earlier` recording, which it shares and never copies."""
        self.inputs: Inputs = earlier.inputs.of_strata(strata) if earlier else Inputs()
        self._earlier: Adjacency = earlier._finished if earlier else NO_NODES
        self._first = len(self._earlier.kinds)
        self.header = np.array([0, self._first, self._first, 0, 0, 0], np.int64)
        self._kinds, self._derivations = GrowingArray(np.int32), GrowingArray(np.int32, 3)
        self._segment_starts = [(self._first, 0)]
        self.nodes(0 if earlier else 2)

    @property
    def kinds(self) -> Array:
        """Those of the nodes that this recording added."""
        return self._kinds.rows[: self.header[NODE_COUNT] - self._first]

    @property
    def derivations(self) -> Array:
        """The rows of (head, left, right) that this recording added."""
        return self._derivations.rows[: self.header[DERIVATION_COUNT]]

    @property
    def bytes(self) -> int:
        return self._kinds.rows.nbytes + self._derivations.rows.nbytes

    @property
    def is_whole(self) -> bool:
        """Whether it goes on from no earlier recording."""
        return not self._first

    @property
    def segments(self) -> list[Segment]:
        """Those of the strata that recorded something, in order."""
        starts = [*self._segment_starts, (self.header.item(NODE_COUNT), self.header.item(DERIVATION_COUNT))]
        return [Segment(one[0], other[0], one[1], other[1]) for one, other in pairwise(starts) if one != other]

    def begin_stratum(self, place: int) -> None:
        """What is added from now on belongs to the stratum with this place, and derives no earlier node."""
        self.inputs.stratum = place
        self._segment_starts.append((self.header.item(NODE_COUNT), self.header.item(DERIVATION_COUNT)))

    @cached_property
    def _finished(self) -> Adjacency:
        return self._earlier.followed_by(Adjacency.of(self.kinds, self.derivations, self._first))

    def graph(self, roots: Array, also: Iterable[Array | slice] = ()) -> tuple[Graph, UsedInputs]:
        """The graph under `roots`. Its variables are those that the roots need, and those in `also`."""
        kinds, *structure = arranged(self._earlier, Adjacency.of(self.kinds, self.derivations, self._first), roots)
        (leaves,) = (kinds >= 0).nonzero()
        variables, needed = kinds[leaves], np.zeros(len(self.inputs), np.bool_)
        for each in (variables, *also):
            needed[each] = True
        used = self.inputs.select(needed)
        kinds[leaves] = used.places_of(variables)
        return Graph(kinds, *structure, used.groups, used.free), used  # type: ignore[call-arg]

    def reserve(self, more: int) -> None:
        """Make room for `more` nodes and as many derivations."""
        header = self.header
        _, nodes, node_room, _, derivations, derivation_room = header.tolist()
        if nodes + more > node_room or not header[KINDS]:
            own = nodes - self._first
            self._kinds.resize(own, max(1024, 2 * own + more))
            # Kernels index it by a node's number, and write only the new nodes.
            header[KINDS] = address_of(self._kinds.rows) - self._kinds.rows.itemsize * self._first
            header[NODE_ROOM] = self._first + len(self._kinds.rows)
        if derivations + more > derivation_room:
            self._derivations.resize(derivations, max(1024, 2 * derivations + more))
            header[DERIVATIONS] = address_of(self._derivations.rows[0])
            header[DERIVATION_ROOM] = len(self._derivations.rows)

    def nodes(self, count: int, kind: int | Array = OR) -> Array:
        self.reserve(count)
        first = int(self.header[NODE_COUNT])
        self._kinds.rows[first - self._first : first - self._first + count] = kind
        self.header[NODE_COUNT] = first + count
        return np.arange(first, first + count)

    def derive(self, heads: Array, left: Array | int, right: Array | int = TRUE) -> None:
        self.reserve(len(heads))
        first = int(self.header[DERIVATION_COUNT])
        rows = self._derivations.rows[first : first + len(heads)]
        rows[:, 0], rows[:, 1], rows[:, 2] = heads, left, right
        self.header[DERIVATION_COUNT] = first + len(heads)

    def gates(self, kind: int, left: Array, right: Array | int = TRUE) -> Array:
        """One new node of `kind` over each pair."""
        heads = self.nodes(len(left), kind)
        self.derive(heads, left, right)
        return heads

    def conjunctions(self, nodes: Array, keys: Array) -> Array:
        """For each distinct one of the sorted `keys`, the ⊗ of its `nodes`. A balanced tree copies proofs few times."""
        places = np.arange(len(keys)) - np.searchsorted(keys, keys)
        while places.any():
            odd, even, nodes = np.flatnonzero(places % 2), places % 2 == 0, nodes.copy()
            nodes[odd - 1] = self.gates(OR, nodes[odd - 1], nodes[odd])
            nodes, places = nodes[even], places[even] // 2
        return nodes


class Extension(Recording):
    """A finished graph with more gates on top."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph = graph
        self.nodes(len(graph.kinds) - TRUE - 1, graph.kinds[TRUE + 1 :])
        self.derive(graph.heads, graph.left, graph.right)

    def under(self, *roots: Array) -> Graph:
        return rebuilt(self._graph, self.kinds, self.derivations, np.concatenate(roots))
