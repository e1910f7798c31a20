"""Which conditions are worth trying for a relation, and which pairs of its sample meet them."""

import numpy as np

from pecten.rules import conditions as cond
from pecten.rules.conditions import ON_PAIR, ON_X, ON_Y, condition, holds_on_end
from pecten.rules.graph import Edges, KnowledgeGraph, Links, links_between, pointed
from pecten.rules.grounding import NONE, scratch_in, scratch_memory
from pecten.rules.refining.pairs import UNKNOWN, PairSample, PairTable
from pecten.rules.table import distinct_rows, padded
from pecten.rules.walks import CHAIN, Walks
from pecten.runtime.jit import Array, int64, lean_kernel
from pecten.runtime.pointers import i32_pointer
from pecten.runtime.structures.ragged import ranges

_WALKS = 4096
_FREQUENT_CHAINS = {2: 8, 3: 4}  # By length.
_ATOMS = 16
_END_CONDITIONS = 24  # On each end.
_PATH_COUNTS = (1, 2, 3, 4, 5, 7, 10, 20)
_EDGE_COUNTS = (1, 2, 3, 4, 5, 10)
_LARGEST_DEGREE = 500  # The edges of larger hubs propose no conditions.
_FEWEST_ROWS = 8


def frequent_chains(graph: KnowledgeGraph, label: int, walkable: Array, max_length: int, seed: int) -> Array:
    """The chains that most often join the ends of the label's triples, however much else they join."""
    found = [np.empty((0, cond.MAX_PATH), np.int32)]
    for length, count in _FREQUENT_CHAINS.items():
        if length <= max_length:
            walks = Walks(length, True, _WALKS, (seed, label), np.array([label], np.int32), walkable).run(graph)
            chains, frequencies = distinct_rows(walks[:, CHAIN:])
            found.append(padded(chains[np.argsort(-frequencies, kind="stable")[:count]], cond.MAX_PATH))
    return np.concatenate(found)


def fitting_atoms(graph: KnowledgeGraph, label: int, walkable: Array) -> Array:
    """Single labels between the same kinds of entity as `label`. One that never joins a true pair is worth negating."""
    overlaps = np.minimum(graph.overlaps(label), graph.overlaps(label ^ 1)[np.arange(graph.labels) ^ 1]) * walkable
    overlaps[label] = 0
    best = np.argsort(-overlaps, kind="stable")[: min(_ATOMS, np.count_nonzero(overlaps))]
    return padded(best.astype(np.int32)[:, None], cond.MAX_PATH)


def path_conditions(pairs: PairTable, chains: Array) -> tuple[Array, Array]:
    """The conditions "at least n paths along this chain" that tell some pairs apart, and the pairs that meet each."""
    histograms = np.zeros((len(chains), UNKNOWN + 1), np.int64)
    _count_values(pairs.paths, histograms)
    at_least = histograms[:, ::-1].cumsum(1)[:, ::-1][:, [0, *_PATH_COUNTS]]
    is_useful = (at_least[:, 1:] >= _FEWEST_ROWS) & (at_least[:, 1:] < at_least[:, :-1])
    is_useful[histograms[:, UNKNOWN] > len(pairs.xs) // 100] = False
    columns, steps = np.nonzero(is_useful)
    leasts = np.array(_PATH_COUNTS, np.uint8)[steps]
    rows = [condition(ON_PAIR, chains[column], least) for column, least in zip(columns, leasts)]
    return np.array(rows, np.int32).reshape(-1, cond.WIDTH), pairs.paths.take(columns, 1) >= leasts


@lean_kernel
def _count_values(matrix: Array, histograms: Array) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            histograms[column, matrix[row, column]] += 1


def end_conditions(
    graph: KnowledgeGraph, label: int, walkable: Array, sample: PairSample, surprises: Array
) -> list[tuple[Array, Array]]:
    """For X and for Y: the conditions that go with `surprises`, and the pairs that meet each.

    A pair's surprise is its truth less what its parents' confidences led one to expect.
    """
    blocks = []
    for on, others in ((ON_X, sample.pairs.ys), (ON_Y, sample.pairs.xs)):
        entities, places = sample.ends[on]
        rows = _telling_conditions(graph, label, walkable, on, entities, np.bincount(places, surprises))
        by_entity, is_met = (np.empty((len(each), len(rows)), bool) for each in (entities, places))
        _test_ends(
            graph.edges, graph.links, rows, entities, places, others, scratch_memory(graph, 1), by_entity, is_met
        )
        blocks.append((rows, is_met))
    return blocks


def _telling_conditions(
    graph: KnowledgeGraph, label: int, walkable: Array, on: int, entities: Array, surprises: Array
) -> Array:
    g, is_small = graph.edges, graph.degrees[entities] <= _LARGEST_DEGREE
    entities, surprises = entities[is_small], surprises[is_small]
    first, stop = g.buckets[entities * np.int64(g.width)], g.buckets[(entities + np.int64(1)) * g.width]
    groups, by_group = ranges(first, stop), surprises.repeat(stop - first)
    labels, sizes = g.group_labels[groups], graph.group_sizes[groups]
    # With a constant, the head's own relation would let a fact prove itself.
    is_usable = walkable[labels] & (labels >> 1 != label >> 1)
    starts = g.group_starts[groups[is_usable]]
    mirrors = graph.links.mirrors[ranges(starts, starts + sizes[is_usable])]
    strengths = _strengths(mirrors, by_group[is_usable].repeat(sizes[is_usable]))
    scored = [
        (strengths[group], condition(on, [g.group_labels[group] ^ 1], end=graph.owners[group]))
        for group in _strongest(strengths)
    ]
    for least in _EDGE_COUNTS:
        is_met = walkable[labels] & (sizes >= least)
        strengths = _strengths(labels[is_met], by_group[is_met]) / (1 + least / 10)
        scored += [(strengths[each], condition(on, [each], least)) for each in _strongest(strengths)]
    scored.sort(key=lambda each: -each[0])
    return np.array([row for _, row in scored[:_END_CONDITIONS]], np.int32).reshape(-1, cond.WIDTH)


def _strengths(features: Array, surprises: Array) -> Array:
    """For each feature, how consistently its entities surprise in one direction: a squared t-statistic."""
    return np.bincount(features, surprises) ** 2 / (np.bincount(features, surprises**2) + 1)


def _strongest(strengths: Array) -> list[int]:
    worthwhile = np.flatnonzero(strengths > 1)
    return list(worthwhile[np.argsort(-strengths[worthwhile], kind="stable")[:_END_CONDITIONS]].tolist())


@lean_kernel
def _test_ends(
    edges: Edges, links: Links, conditions: Array, entities: Array, places: Array, others: Array, memory: Array,
    by_entity: Array, out: Array,
) -> None:  # fmt: skip
    """Pair i is of `entities[places[i]]` and `others[i]`. The other end matters only if an edge joins the two."""
    g, w, neighbours = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(links.neighbours)
    for place in range(len(entities)):
        for row in range(len(conditions)):
            by_entity[place, row] = holds_on_end(g, w, conditions, row, entities[place] + 0, int64(NONE))
    for i in range(len(places)):
        entity, other = entities[places[i]] + 0, others[i] + 0
        for row in range(len(conditions)):
            out[i, row] = by_entity[places[i], row]
        low, high, _ = links_between(g, neighbours, entity, other)
        for row in range(len(conditions) if low < high else 0):
            out[i, row] = out[i, row] and holds_on_end(g, w, conditions, row, entity, other)
