"""A product of tables whose entries are a circuit's slots. A network's queries are sums of one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import ranges

SlotTable = tuple[list[int], Array]  # Some variables, and an array of slots with an axis for each.


class TableStack(NamedTuple):
    """Tables of one shape."""

    numbers: Array
    scopes: Array  # [tables, axes]
    entries: Array  # [tables, *shape]


class TableProduct(NamedTuple):
    """Variable v has `sizes[v]` states, and table t is over `scopes[scope_starts[t]:scope_starts[t + 1]]`.

    The tables' `entries` lie end to end, each in row-major order.
    """

    sizes: Array
    scope_starts: Array
    scopes: Array
    entries: Array
    originals: Array  # The network's number for each variable.

    @classmethod
    def of(cls, sizes: Array, tables: Iterable[SlotTable], observed: Mapping[int, int]) -> "TableProduct":
        """Without the variables that no table has, and with each `observed` one fixed at its state."""
        scopes, scope_starts, entries = [], [0], [np.zeros(0, np.int32)]
        for scope, table in tables:
            if not observed.keys().isdisjoint(scope):
                table = table[tuple([observed.get(variable, slice(None)) for variable in scope])]
                scope = [variable for variable in scope if variable not in observed]
            scopes += scope
            scope_starts.append(len(scopes))
            entries.append(table.ravel())
        present, members = np.unique(np.array(scopes, np.int32), return_inverse=True)
        starts = np.array(scope_starts, np.int32)
        return cls(sizes[present], starts, members.astype(np.int32), np.concatenate(entries), present)

    def stacks(self) -> Iterator[TableStack]:
        """The tables by shape, so that NumPy can work on many at once."""
        axes, starts = self.sizes[self.scopes].tolist(), self.scope_starts.tolist()
        by_shape: dict[tuple[int, ...], list[int]] = {}
        for number in range(len(starts) - 1):
            by_shape.setdefault(tuple(axes[starts[number] : starts[number + 1]]), []).append(number)
        lengths = np.zeros(len(starts) - 1, np.int64)
        for shape, members in by_shape.items():
            lengths[members] = np.prod(shape)
        ends = np.cumsum(lengths)
        for shape, members in by_shape.items():
            numbers = np.array(members)
            scopes = self.scopes[self.scope_starts[numbers, None] + np.arange(len(shape))]
            entries = self.entries[ranges(ends[numbers] - lengths[numbers], ends[numbers])]
            yield TableStack(numbers, scopes, entries.reshape(len(numbers), *shape))


def cubes(tables: Array, wanted: Array) -> tuple[Array, Array]:
    """Merge the `wanted` entries of a stack of tables into disjoint *cubes*: equal entries along some free axes.

    Returns the index of each cube's first entry, as [cubes, 1 + axes], and which of its axes are not free.
    """
    is_cube, free_axes = wanted.copy(), np.zeros(tables.shape, np.int64)
    for axis in reversed(range(1, tables.ndim)):
        values, alive, free = (np.moveaxis(each, axis, 0) for each in (tables, is_cube, free_axes))
        merges = (alive & (values == values[0]) & (free == free[0])).all(0)
        alive[1:] &= ~merges
        free[0] |= merges.astype(np.int64) << (axis - 1)
    return np.argwhere(is_cube), (free_axes[is_cube][:, None] >> np.arange(tables.ndim - 1) & 1) == 0
