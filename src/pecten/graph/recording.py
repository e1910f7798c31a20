"""The derivation graph while it grows.

A node is an input, or the ⊕ of its derivations. A derivation is the ⊗ of exactly two nodes: a longer one goes
through PRODUCT nodes, and a shorter one is filled up with TRUE.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pecten.errors import Span
from pecten.runtime.growth import resized
from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of

FALSE, TRUE = 0, 1

# A node's kind is the number of its input variable, or one of these.
OR = -1  # A tuple.
SUM = -2  # A partial sum within one rule, which is never clamped.
PRODUCT = -3  # A partial product within one derivation.
NOT = -4  # The negation of its one derivation's left node.
STORED = -5  # TRUE unless the provenance discards its one derivation's left node, and then FALSE.

# The fields of the header through which kernels append.
KINDS, NODE_COUNT, NODE_ROOM, DERIVATIONS, DERIVATION_COUNT, DERIVATION_ROOM = range(6)


class Label(NamedTuple):
    """Where an input came from."""

    text: str
    span: Span | None = None
    ordinal: int | None = None  # Its place among the facts of the program text.


class Inputs:
    """The variables of a graph. `groups[v]` is the first variable of the exclusive group of v, or v itself.

    A `free` variable belongs to a group that only forbids holding two members together.
    """

    def __init__(self) -> None:
        self.weights: Array = np.empty(0)
        self.groups: Array = np.empty(0, np.int64)
        self.free: Array = np.empty(0, np.bool_)
        self.objects: dict[int, Any] = {}  # Tensors and custom tags, as they were given.
        self._spare = (self.weights, self.groups, self.free)
        self._firsts: list[int] = []
        self._labels: list[Callable[[int], Label]] = []

    def __len__(self) -> int:
        return len(self.weights)

    def add(
        self,
        weights: Array,
        label: Callable[[int], Label],
        groups: Array | None = None,
        free: Array | bool = False,
        objects: Sequence[Any] | None = None,
    ) -> Array:
        """Number new variables. Equal `groups` are exclusive, and a negative one is no group."""
        first, end = len(self), len(self) + len(weights)
        if end > len(self._spare[0]):
            self._spare = tuple(resized(each, first, 2 * end) for each in self._spare)  # type: ignore[assignment]
        self.weights, self.groups, self.free = (each[:end] for each in self._spare)
        variables = np.arange(first, end)
        self.weights[first:], self.groups[first:], self.free[first:] = weights, variables, free
        if groups is not None and (groups[1:] >= groups[:-1]).all():
            self.groups[first:] = np.where(groups < 0, variables, first + groups.searchsorted(groups))
        elif groups is not None:
            _, leaders, places = np.unique(groups, return_index=True, return_inverse=True)
            self.groups[first:] = np.where(groups < 0, variables, first + leaders[places])
        if objects is not None:
            self.objects.update((first + i, tag) for i, tag in enumerate(objects) if tag is not None)
        self._firsts.append(first)
        self._labels.append(label)
        return variables

    def label(self, variable: int) -> Label:
        block = bisect_right(self._firsts, variable) - 1
        return self._labels[block](variable - self._firsts[block])


class Recording:
    def __init__(self) -> None:
        self.inputs = Inputs()
        self.header = np.zeros(6, np.int64)
        self._kinds: Array = np.empty(0, np.int32)
        self._derivations: Array = np.empty((0, 3), np.int32)
        self.nodes(2)

    @property
    def kinds(self) -> Array:
        return self._kinds[: self.header[NODE_COUNT]]

    @property
    def derivations(self) -> Array:
        """Rows of (head, left, right)."""
        return self._derivations[: self.header[DERIVATION_COUNT]]

    @property
    def bytes(self) -> int:
        return self._kinds.nbytes + self._derivations.nbytes

    def reserve(self, more: int) -> None:
        """Make room for `more` nodes and as many derivations."""
        header = self.header
        _, nodes, node_room, _, derivations, derivation_room = header.tolist()
        if nodes + more > node_room:
            self._kinds = resized(self._kinds, nodes, max(1024, 2 * nodes + more))
            header[KINDS], header[NODE_ROOM] = address_of(self._kinds), len(self._kinds)
        if derivations + more > derivation_room:
            self._derivations = resized(self._derivations, derivations, max(1024, 2 * derivations + more))
            header[DERIVATIONS], header[DERIVATION_ROOM] = address_of(self._derivations[0]), len(self._derivations)

    def nodes(self, count: int, kind: int | Array = OR) -> Array:
        self.reserve(count)
        first = int(self.header[NODE_COUNT])
        self._kinds[first : first + count] = kind
        self.header[NODE_COUNT] = first + count
        return np.arange(first, first + count)

    def derive(self, heads: Array, left: Array | int, right: Array | int = TRUE) -> None:
        self.reserve(len(heads))
        first = int(self.header[DERIVATION_COUNT])
        rows = self._derivations[first : first + len(heads)]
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
