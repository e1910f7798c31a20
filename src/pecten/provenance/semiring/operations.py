"""A semiring as kernels take it, and the value and the gradient of one node, over `lanes` samples side by side."""

from functools import cache
from typing import Any, NamedTuple

from pecten.runtime.intrinsics.lanes import apply, filled, load, operation, store
from pecten.runtime.jit import Array, Kernel, inline
from pecten.runtime.pointers import Pointer

Gates = tuple[Pointer, Pointer, Pointer, Pointer]  # As `gate_pointers` gives them.


class Operations(NamedTuple):
    """A semiring's constants, and its operations and their derivatives as `lanes.apply` takes them."""

    zero: float
    one: float
    ceiling: float
    probabilistic: bool  # Then tags lie in [0, 1], and a negative weight stands for an absent input.
    selective: bool  # Whether ⊕ always gives one of its operands.
    add: str
    add_by_a: str
    add_by_b: str
    mult: str
    mult_by_a: str
    mult_by_b: str
    negate: str
    negate_by_a: str

    @property
    def is_plain_sum(self) -> bool:
        """Whether ⊕ is +."""
        return self.add_by_a == self.add_by_b == operation(1.0)


class Cycle(NamedTuple):
    """The nodes from `first` to `end`, which depend on each other, and the memory for working on them."""

    first: int
    end: int
    gates: Gates
    tags: Pointer
    winners: Pointer  # Where ⊕ selects: the derivation behind each node's tag.
    notes: Pointer  # Otherwise: NOTES rows for each member, and one more.
    stop: Array


NOTES = 5
SETTLED, CLAMPED, UNSETTLED = 0, 1, 2  # How the work on a cycle ended. They are bits, for several cycles.


@cache
def summing(operations: Operations, lanes: int) -> Kernel:
    """The routine that gives the ⊕ of a node's derivations, of which it must have at least one."""
    add, mult = operations.add, operations.mult

    @inline
    def total_of(gates: Gates, tags: Pointer, node: int) -> Any:
        _, starts, left, right = gates
        first = starts[node]
        total = apply(mult, load(tags, left[first], lanes), load(tags, right[first], lanes))
        for d in range(first + 1, starts[node + 1]):
            total = apply(add, total, apply(mult, load(tags, left[d], lanes), load(tags, right[d], lanes)))
        return total

    return total_of


@cache
def spreading(operations: Operations, lanes: int) -> Kernel:
    """The routine that adds the `flow` through a node to the adjoints of its children."""
    add, add_by_a, add_by_b = operations.add, operations.add_by_a, operations.add_by_b
    mult, mult_by_a, mult_by_b = operations.mult, operations.mult_by_a, operations.mult_by_b
    needs_partial_sums = not operations.is_plain_sum

    @inline
    def spread(gates: Gates, tags: Pointer, adjoints: Pointer, partial_sums: Pointer, node: int, flow: Any) -> None:
        _, starts, left, right = gates
        first, end = starts[node], starts[node + 1]
        if needs_partial_sums:
            total = filled(0.0, lanes)
            for d in range(first, end - 1):
                term = apply(mult, load(tags, left[d], lanes), load(tags, right[d], lanes))
                total = apply(add, total, term) if d > first else term
                store(partial_sums, d - first, total)
        for d in range(end - 1, first - 1, -1):
            x, y = load(tags, left[d], lanes), load(tags, right[d], lanes)
            share = flow
            if needs_partial_sums and d > first:
                earlier, term = load(partial_sums, d - first - 1, lanes), apply(mult, x, y)
                share = flow * apply(add_by_b, earlier, term)
                flow = flow * apply(add_by_a, earlier, term)
            store(adjoints, left[d], load(adjoints, left[d], lanes) + share * apply(mult_by_a, x, y))
            store(adjoints, right[d], load(adjoints, right[d], lanes) + share * apply(mult_by_b, x, y))

    return spread
