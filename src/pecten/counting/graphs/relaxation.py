"""A network that is too wide for elimination, made narrow by giving some tables their own *copies* of variables.

The tables of a bucket are shared among mini-buckets of limited size, and all but one get a copy of the bucket's
variable. A *link* ties each copy to its original with two messages: a prior for the copy, and a likelihood for the
original. Both are leaves of the circuit. This is Choi and Darwiche's "relax and compensate".
"""

from typing import NamedTuple

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.elimination.buckets import BucketPlan
from pecten.counting.elimination.ordering import EliminationOrder
from pecten.counting.graphs.elimination import Elimination
from pecten.counting.graphs.problem import Draft
from pecten.runtime.jit import Array, inline, int64, kernel
from pecten.runtime.pointers import i32_pointer
from pecten.runtime.structures.growth import at_least
from pecten.runtime.structures.unions import leader_of, unite

END = -1
LIMIT_STEP = 3


class Relaxation(NamedTuple):
    """The circuit's leaves are the problem's, its indicators, the priors and the likelihoods."""

    circuit: Circuit
    starts: Array  # Link k has the entries `starts[k]:starts[k + 1]` among the priors, and among the likelihoods.
    nodes: Array  # For each entry, the node of the problem's graph that its value stands for, or FALSE for none.


def relaxed(elimination: Elimination, most_entries: int) -> Relaxation:
    """With the largest mini-buckets for which the circuit has about `most_entries` edges, or else the smallest."""
    network, tables, first_node = elimination.network, elimination.tables, elimination.problem.first_node
    limit = most_entries
    while True:
        scopes, variables, order, width, entries = _mini_buckets(*network, elimination.order, limit)
        if entries <= most_entries or limit <= 1:
            break
        limit //= LIMIT_STEP
    # A variable's first table is its own. The name that it has there is the original.
    sizes, originals = network.sizes[variables], scopes[np.unique(network.scopes, return_index=True)[1]][variables]
    (copies,) = (originals != np.arange(len(originals))).nonzero()
    starts, messages = np.append(0, np.cumsum(sizes[copies])), 2 * int(sizes[copies].sum())
    ends = np.concatenate([copies, originals[copies]], dtype=np.int32)
    scope_starts = np.append(network.scope_starts, len(scopes) + 1 + np.arange(len(ends))).astype(np.int32)
    plan = BucketPlan(sizes, scope_starts, np.append(scopes, ends), EliminationOrder.of_width(order, width))

    def shifted(slots: Array) -> Array:
        return np.where(slots >= first_node, slots + messages, slots)

    entries = np.concatenate([shifted(tables.entries), first_node + np.arange(messages)], dtype=np.int32)
    own = Draft.of(plan.circuit(entries, tables.slots + messages - FIRST_LEAF, Budget(), ""))
    draft = Draft(np.concatenate([shifted(tables.rows), own.rows]), own.slots, own.roots * elimination.is_possible)
    return Relaxation(
        draft.finished(first_node + messages - FIRST_LEAF), starts, elimination.members(variables[copies])
    )


@inline
def _file(heads: Array, links: Array, ranks: Array, variables: Array, table: int) -> None:
    """Put a table with these `variables` in the bucket of the first to be eliminated."""
    bucket = len(ranks)
    for variable in variables:
        bucket = min(bucket, ranks[variable])
    links[table], heads[bucket] = heads[bucket], table


@kernel
def _mini_buckets(
    sizes: Array, scope_starts: Array, scopes: Array, order: Array, limit: int
) -> tuple[Array, Array, Array, int, float]:
    """Returns the scopes with new names, the variable of each, their order, the most in one scope, and the work.

    A table lists *places* in `scopes`. Places that have met in a mini-bucket are one variable from then on.
    """
    count, given = len(sizes), len(scope_starts) - 1
    most = given + len(scopes) + 1
    starts, links, heads = np.zeros(most + 1, np.int64), np.empty(most, np.int64), np.full(count + 1, END, np.int64)
    place_array, pool = np.arange(len(scopes)).astype(np.int32), np.arange(len(scopes)).astype(np.int32)
    ranks, holders, held_by = np.empty(count, np.int64), np.empty(count, np.int32), np.full(count, END, np.int64)
    names, variables, new_order = np.empty_like(scopes), np.arange(count + len(scopes)), np.empty(most, np.int32)
    places, tables, named, done, width, work = i32_pointer(place_array), given, count, 0, 0, 0.0
    ranks[order], starts[: given + 1] = np.arange(count), scope_starts
    for table in range(given):
        _file(heads, links, ranks, scopes[starts[table] : starts[table + 1]], table)
    for bucket in range(count):
        variable, is_first = order[bucket], True
        while heads[bucket] != END:
            table, heads[bucket] = heads[bucket], END
            top, size, passed = starts[tables], 1.0, 0
            while table != END and passed < 64:  # Looking on for ever would take quadratic time in a large bucket.
                following, growth, own_size = links[table], 1.0, 1.0
                for place in pool[starts[table] : starts[table + 1]]:
                    growth *= sizes[scopes[place]] if held_by[scopes[place]] != tables else 1
                    own_size *= sizes[scopes[place]]
                if size * growth <= max(limit, size, own_size):
                    pool = at_least(pool, top, top + starts[table + 1] - starts[table])
                    for at in range(starts[table], starts[table + 1]):
                        member = scopes[pool[at]]
                        if held_by[member] == tables:
                            unite(places, int64(holders[member]), int64(pool[at]))
                        else:
                            held_by[member], holders[member], pool[top] = tables, pool[at], pool[at]
                            top += member != variable
                    size *= growth
                    work += size
                else:
                    links[table], heads[bucket], passed = heads[bucket], table, passed + 1
                table = following
            if table != END:  # Those that were passed over go in front of the rest.
                last = heads[bucket]
                while links[last] != END:
                    last = links[last]
                links[last] = table
            name = variable if is_first else named
            names[leader_of(places, int64(holders[variable]))], variables[name], new_order[done] = name, variable, name
            named, done, is_first = named + (not is_first), done + 1, False
            starts[tables + 1], width = top, max(width, top - starts[tables] + 1)
            _file(heads, links, ranks, scopes[pool[starts[tables] : top]], tables)
            tables += 1
    for place in range(len(scopes)):
        names[place] = names[leader_of(places, place)]
    place_array[:1] = 0  # Numba would free it after the last use that it can see.
    return names, variables[:named], new_order[:done], width, work
