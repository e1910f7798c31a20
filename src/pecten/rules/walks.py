"""Random walks that find the rules worth counting."""

from dataclasses import dataclass

import numpy as np

from pecten.rules.graph import Edges, KnowledgeGraph, Links, edges_of, groups_of, links_between, pointed, step
from pecten.rules.grounding import NONE
from pecten.runtime.jit import Array, inline, lean_kernel
from pecten.runtime.pointers import i32_pointer
from pecten.runtime.structures.slots import home, mixed

# A walk is a row: the label and second entity of a triple, the walk's last entity, then its chain.
LABEL, TARGET, LAST, CHAIN = range(4)


@inline
def between(draw: int, start: int, stop: int) -> int:
    """A uniform choice from `range(start, stop)`, decided by the counter `draw`."""
    return start + ((home(mixed(0, draw), 32) * (stop - start)) >> 32)


@lean_kernel
def _sample_walks(
    edges: Edges,
    links: Links,
    heads: Array,
    walkable: Array,
    closed: bool,
    draw: int,
    tries: int,
    path: Array,
    out: Array,
) -> int:
    """Walk from the first entity of random triples without repeating an entity. Returns the rows written.

    A closed walk ends at the triple's second entity. It grows from both ends, and needs an edge where they meet.
    """
    g, neighbours, length, found = pointed(edges), i32_pointer(links.neighbours), out.shape[1] - CHAIN, 0
    for attempt in range(tries):
        draw += 64
        if attempt & 3 and len(heads) == g.labels:
            edge = between(draw, 0, len(edges.targets))
            label, target = g.group_labels[links.mirrors[edge]] ^ 1, g.targets[edge]
        else:  # Each relation gets the same share of these tries, so that rare ones have rules too.
            label = heads[between(draw, 0, len(heads))] + 0
            first, stop = g.subject_starts[label ^ 1], g.subject_starts[(label ^ 1) + 1]
            if first == stop:
                continue
            target = g.subjects[between(draw + 1, first, stop)]
        low, high = step(g, target, label ^ 1)
        for i in range(length + 2):
            path[i] = NONE
        path[0], path[length if closed else length + 1] = g.targets[between(draw + 2, low, high)], target
        gap, alive = between(draw + 3, 0, length) if closed else length, path[0] != target
        for i in range(length - closed):
            if not alive:
                break
            here, there = (i, i + 1) if i < gap else (length - i + gap, length - i + gap - 1)
            first, stop = edges_of(g, path[here])
            if attempt & 4:  # Choosing a label first finds the edges that a hub's many others would hide.
                first, stop = groups_of(g, path[here])
                group = between(draw + 4 + 2 * i, first, stop)
                first, stop = g.group_starts[group], g.group_starts[group + 1]
            edge = between(draw + 5 + 2 * i, first, stop)
            back = g.group_labels[links.mirrors[edge]]
            alive = walkable[back]
            for j in range(length + 2):
                alive &= path[j] != g.targets[edge]
            path[there], out[found, CHAIN + min(here, there)] = g.targets[edge], back ^ (here < there)
        if alive and closed:
            low, high, flip = links_between(g, neighbours, path[gap] + 0, path[gap + 1] + 0)
            if low == high:
                continue
            out[found, CHAIN + gap] = joining = links.labels[between(draw + 63, low, high)] ^ flip
            alive = walkable[joining] and (length > 1 or joining != label)
        if alive:
            out[found, LABEL], out[found, TARGET], out[found, LAST] = label, target, path[length]
            found += 1
    return found


@dataclass(frozen=True)
class Walks:
    """A task: the walks of one length that `tries` attempts find, as rows."""

    length: int
    closed: bool
    tries: int
    seed: tuple[int, ...]
    heads: Array  # The labels whose triples are explained.
    walkable: Array  # For each label, whether a body may use it.

    def run(self, graph: KnowledgeGraph) -> Array:
        """The walks that succeeded."""
        out, path = np.empty((self.tries, CHAIN + self.length), np.int32), np.empty(self.length + 2, np.int32)
        draw = first_draw(*self.seed, self.length, self.closed)
        found = _sample_walks(
            graph.edges, graph.links, self.heads, self.walkable, self.closed, draw, self.tries, path, out
        )
        return out[:found].copy()


def first_draw(*seed: int) -> int:
    """Where the counter of random draws starts, for a seed of several numbers."""
    return int(np.random.SeedSequence(list(map(int, seed))).generate_state(1, np.uint64)[0] >> 2)
