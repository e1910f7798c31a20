"""A knowledge graph as flat arrays.

Relation r has two *labels*: 2r leads from head to tail and 2r + 1 back, so `label ^ 1` is the inverse.
A *group* is the neighbours of one entity under one label.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.errors import data_error, limit_error, suggest
from pecten.rules.files.triples import Triples, captions_in, read_triples
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, prefetch
from pecten.runtime.structures.ragged import ranges, run_starts, starts_of
from pecten.runtime.threads import in_threads

MAX_TRIPLES = 1_000_000_000
_MOST_LABELS_KEPT = 4096  # Their overlaps take 64 MB.


class Edges(NamedTuple):
    """The graph as kernels see it. From Python the columns are int32 arrays, and after `pointed` pointers."""

    entities: int
    labels: int
    shift: int
    width: int
    buckets: Pointer  # [entity * width + (label >> shift)]: the first group that could have the label.
    group_labels: Pointer
    group_starts: Pointer  # Group g is targets[group_starts[g]:group_starts[g + 1]], in order.
    targets: Pointer
    subject_starts: Pointer  # By label, into `subjects`: the entities that have an edge with that label.
    subjects: Pointer


class Links(NamedTuple):
    """What only mining needs. An entity's edges lie in the same range here as in `Edges.targets`."""

    neighbours: Pointer  # Sorted within each entity, to find the labels that join two entities.
    labels: Pointer
    mirrors: Pointer  # For each edge of `Edges.targets`, the group that holds its inverse.
    owners: Pointer  # The entity of each group.


@inline
def pointed(g: Edges) -> Edges:
    """The same edges with pointers for arrays, which kernels index faster."""
    return Edges(
        g.entities,
        g.labels,
        g.shift,
        g.width,
        i32_pointer(g.buckets),
        i32_pointer(g.group_labels),
        i32_pointer(g.group_starts),
        i32_pointer(g.targets),
        i32_pointer(g.subject_starts),
        i32_pointer(g.subjects),
    )


@inline
def groups_of(g: Edges, entity: int) -> tuple[int, int]:
    """The range of an entity's groups."""
    return g.buckets[entity * g.width], g.buckets[(entity + 1) * g.width]


@inline
def edges_of(g: Edges, entity: int) -> tuple[int, int]:
    """The range of `targets` that holds all of an entity's edges."""
    return g.group_starts[g.buckets[entity * g.width]], g.group_starts[g.buckets[(entity + 1) * g.width]]


@inline
def group_of(g: Edges, entity: int, label: int) -> int:
    """The group's number, or -1."""
    bucket = entity * g.width + (label >> g.shift)
    group, stop = g.buckets[bucket] + 0, g.buckets[bucket + 1]
    while group < stop:
        if g.group_labels[group] == label:
            return group
        group += 1
    return -1


@inline
def step(g: Edges, entity: int, label: int) -> tuple[int, int]:
    """The range of `targets` that `label` leads to from `entity`."""
    group = group_of(g, entity, label)
    if group < 0:
        return 0, 0
    return g.group_starts[group] + 0, g.group_starts[group + 1] + 0


@inline
def lower_bound(values: Pointer, start: int, stop: int, value: int) -> int:
    """The first place in the sorted `values[start:stop]` that is not below `value`."""
    size = stop - start
    while size > 0:
        half = size >> 1
        below = values[start + half] < value
        start += (half + 1) * below
        size = size - half - 1 if below else half
    return start


@inline
def holds(g: Edges, entity: int, label: int, target: int) -> bool:
    """Whether the graph has this edge."""
    start, stop = step(g, entity, label)
    place = lower_bound(g.targets, start, stop, target)
    return place < stop and g.targets[place] == target


@inline
def links_between(g: Edges, neighbours: Pointer, first: int, second: int) -> tuple[int, int, int]:
    """A range of `Links.labels`, and the bit that turns each into a label from `first` to `second`."""
    start, stop = edges_of(g, first)
    other_start, other_stop = edges_of(g, second)
    flip = 0
    if other_stop - other_start < stop - start:
        start, stop, second, flip = other_start, other_stop, first, 1
    low = high = lower_bound(neighbours, start + 0, stop + 0, second)
    while high < stop and neighbours[high] == second:
        high += 1
    return low, high, flip


@inline
def _fetch(column: Array, place: int) -> None:
    prefetch(int64(column.ctypes.data) + 4 * place)


@routine
def fetch_groups(edges: Edges, entities: Pointer, first: int, stop: int, label: int) -> None:
    """Start to load what `step` reads for each of `entities[first:stop]`.

    In a large graph each read misses the cache and needs the one before it. In stages, many entities wait at once.
    """
    buckets, offset = i32_pointer(edges.buckets), label >> edges.shift
    for i in range(first, stop):
        _fetch(edges.buckets, entities[i] * edges.width + offset)
    for i in range(first, stop):
        group = buckets[entities[i] * edges.width + offset]
        _fetch(edges.group_labels, group)
        _fetch(edges.group_starts, group)


@routine
def fetch_links(edges: Edges, links: Links, entities: Pointer, first: int, stop: int) -> None:
    """Likewise for `links_between`."""
    g = pointed(edges)
    fetch_groups(edges, entities, first, stop, int64(0))
    for i in range(first, stop):
        _fetch(links.neighbours, edges_of(g, entities[i])[0])


@lean_kernel
def _find_mirrors(edges: Edges, mirrors: Array) -> None:
    g = pointed(edges)
    for group in range(len(edges.group_labels)):
        for edge in range(g.group_starts[group], g.group_starts[group + 1]):
            mirrors[edge] = group_of(g, g.targets[edge], g.group_labels[group] ^ 1)


@lean_kernel
def _count_labels(edges: Edges, entities: Array, counts: Array) -> None:
    g = pointed(edges)
    for entity in entities:
        first, stop = groups_of(g, entity)
        for group in range(first, stop):
            counts[g.group_labels[group]] += 1


def distinct(keys: Array) -> Array:
    """The different keys, sorted."""
    ordered = np.sort(keys)
    return ordered[run_starts(ordered)]


def among(ordered: Array, keys: Array) -> Array:
    """Whether each key is in a sorted array, which is not empty."""
    return ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys


def _interruptibly(call: Callable[[], pa.Array]) -> pa.Array:
    """Arrow releases the GIL, so with the call on another thread this one can answer Ctrl-C."""
    return in_threads(lambda *_: call(), [None], "Numbering the names")[0]


def relation_number(relations: Sequence[str], name: object) -> int:
    """The relation's place, or an error that suggests a name."""
    if str(name) not in relations:
        hint = suggest(str(name), relations, "give a relation of the training triples")
        raise data_error("unknown-relation", f"unknown relation `{name}`", hint)
    return relations.index(str(name))


def numbers_of(names: pa.Array, vocabulary: pa.Array, missing: int = -1) -> Array:
    """Each name's place in `vocabulary`, or `missing`."""
    return _interruptibly(lambda: pc.index_in(names, vocabulary)).fill_null(missing).to_numpy().astype(np.int64)


def _sorted_names(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    chunks = [chunk for column in columns for chunk in column.chunks]
    return _interruptibly(lambda: pc.unique(pa.chunked_array(chunks, pa.large_string())).sort())


class KnowledgeGraph:
    """The training triples, indexed. Entities are numbered in the order of their names.

    Triples in `others` add only their names. `relations` come first in the numbering, in the order given.
    """

    def __init__(self, train: Triples, others: Sequence[pa.Table] = (), relations: Sequence[str] = ()) -> None:
        table = read_triples(train)
        if not len(table):
            raise data_error("no-triples", "there are no training triples", "give a file with one triple on each line")
        tables = [table, *others]
        self.entities = _sorted_names(each[name] for each in tables for name in ("head", "tail"))
        found = _sorted_names(each["relation"] for each in tables).to_pylist()
        self.relations: list[str] = list(dict.fromkeys([*relations, *found]))
        self.captions = {name: caption for each in tables[::-1] for name, caption in captions_in(each).items()}
        self.size, self.labels = len(self.entities), 2 * len(self.relations)
        if len(table) > MAX_TRIPLES or (self.size + 2) ** 2 * (self.labels + 1) >= 1 << 63:
            raise limit_error(
                "too-large", "the graph has too many triples, or entities and relations", "use a part of it"
            )
        self.edges = self._index(distinct(self.keys(self.numbered(table))))
        self._overlaps: dict[int, Array] = {}

    def numbered(self, table: pa.Table) -> Array:
        """Rows of (head, label, tail)."""
        ends = numbers_of(
            pa.chunked_array(table["head"].chunks + table["tail"].chunks, pa.large_string()), self.entities
        )
        labels = 2 * numbers_of(table["relation"], pa.array(self.relations, pa.large_string()))
        return np.stack([ends[: len(table)], labels, ends[len(table) :]], 1)

    def keys(self, triples: Array) -> Array:
        """One number for each triple, then one for each inverse. They sort by entity, label and target."""
        heads, labels, tails = triples.T
        return np.concatenate([self.key(heads, labels, tails), self.key(tails, labels ^ 1, heads)])

    def key(self, entities: Array, labels: Array | int, targets: Array | int) -> Array:
        """One number for each edge."""
        return (entities.astype(np.int64) * self.labels + labels) * self.size + targets

    def _index(self, keys: Array) -> Edges:
        groups, targets = np.divmod(keys, self.size)
        firsts = run_starts(groups)
        owners, labels = np.divmod(groups[firsts], self.labels)
        shift = 0
        while (width := ((self.labels - 1) >> shift) + 1) * self.size > min(8 * len(firsts), 1 << 26) and width > 1:
            shift += 1
        return Edges(
            self.size,
            self.labels,
            shift,
            width,
            starts_of(owners * width + (labels >> shift), self.size * width),
            labels.astype(np.int32),
            np.append(firsts, len(keys)).astype(np.int32),
            targets.astype(np.int32),
            starts_of(labels, self.labels),
            (np.sort(labels * self.size + owners) % self.size).astype(np.int32),
        )

    @cached_property
    def owners(self) -> Array:
        """The entity of each group."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.label_counts)

    @cached_property
    def group_sizes(self) -> Array:
        """The number of edges in each group."""
        return np.diff(self.edges.group_starts)

    @cached_property
    def degrees(self) -> Array:
        """The number of each entity's edges, in both directions."""
        return np.diff(self.edges.group_starts[self.edges.buckets[:: self.edges.width]])

    @cached_property
    def label_counts(self) -> Array:
        """For each entity, the number of labels that it has."""
        return np.diff(self.edges.buckets[:: self.edges.width])

    @cached_property
    def label_sizes(self) -> Array:
        """The number of edges with each label."""
        return np.bincount(self.edges.group_labels, self.group_sizes, self.labels)

    @cached_property
    def mean_fan_outs(self) -> Array:
        """For each label, the mean number of values that its subjects have."""
        return self.label_sizes / np.maximum(np.diff(self.edges.subject_starts), 1)

    @cached_property
    def second_value_rates(self) -> Array:
        """For each label, the share of its subjects that have several values, by Jeffreys's prior."""
        several = np.bincount(self.edges.group_labels[self.group_sizes > 1], minlength=self.labels)
        return (several + 0.5) / (np.diff(self.edges.subject_starts) + 1)

    def directed_edges(self) -> tuple[Array, Array, Array]:
        """The entity, label and target of each triple and each inverse, in that order of sorting."""
        sizes = self.group_sizes
        return np.repeat(self.owners, sizes), np.repeat(self.edges.group_labels, sizes), self.edges.targets

    @cached_property
    def edge_keys(self) -> Array:
        """The `key` of each triple and each inverse, sorted."""
        return self.key(*self.directed_edges())

    def edges_with(self, label: int) -> tuple[Array, Array]:
        """The entity and target of each edge with `label`, in order."""
        groups = np.flatnonzero(self.edges.group_labels == label)
        starts = self.edges.group_starts
        return self.owners[groups].repeat(self.group_sizes[groups]), self.edges.targets[
            ranges(starts[groups], starts[groups + 1])
        ]

    def neighbours(self, entity: int, label: int) -> list[int]:
        """The entities that `label` leads to from `entity`."""
        g = self.edges
        first, stop = g.buckets[entity * g.width], g.buckets[(entity + 1) * g.width]
        low, high = first + np.searchsorted(g.group_labels[first:stop], [label, label + 1])
        return list(g.targets[g.group_starts[low] : g.group_starts[high]].tolist())

    def fan_out(self, label: int) -> Array:
        """For each entity, its number of edges with `label`."""
        chosen, counts = self.edges.group_labels == label, np.zeros(self.size, np.int32)
        counts[self.owners[chosen]] = self.group_sizes[chosen]
        return counts

    def frequent_targets(self, label: int, count: int) -> Array:
        """The `count` entities that most edges with `label` lead to, the most frequent first."""
        targets = self.subjects(label ^ 1)
        return targets[np.argsort(-self.fan_out(label ^ 1)[targets], kind="stable")[:count]]

    def subjects(self, label: int) -> Array:
        """The entities that have an edge with `label`."""
        return self.edges.subjects[self.edges.subject_starts[label] : self.edges.subject_starts[label + 1]]

    def overlaps(self, label: int) -> Array:
        """For each label, how many of the subjects of `label` have it too."""
        if label not in self._overlaps:
            counts = np.zeros(self.labels, np.int32)
            _count_labels(self.edges, self.subjects(label), counts)
            if self.labels <= _MOST_LABELS_KEPT:
                self._overlaps[label] = counts
            return counts
        return self._overlaps[label]

    @cached_property
    def links(self) -> Links:
        """The further indexes that mining needs."""
        entities, labels, targets = self.directed_edges()
        keys = (entities.astype(np.int64) * self.size + targets) * self.labels + labels
        keys.sort()
        pairs, labels = np.divmod(keys, self.labels)
        mirrors = np.empty(len(targets), np.int32)
        _find_mirrors(self.edges, mirrors)
        return Links((pairs % self.size).astype(np.int32), labels.astype(np.int32), mirrors, self.owners)

    def fingerprint(self) -> int:
        """A checksum of the edges and the relations' names."""
        arrays = (self.edges.buckets, self.edges.group_labels, self.edges.group_starts, self.edges.targets)
        return zlib.crc32(repr([self.relations, *map(zlib.crc32, arrays)]).encode())

    def entity(self, name: object) -> int:
        """An entity's number, or an error that suggests a name."""
        number: int = pc.index(self.entities, str(name)).as_py()
        if number < 0:
            close = self.entities.filter(pc.starts_with(self.entities, str(name)[:1], ignore_case=True))[:20_000]
            hint = suggest(str(name), close.to_pylist(), "give a name from the training triples")
            raise data_error("unknown-entity", f"unknown entity `{name}`", hint)
        return number

    def label(self, relation: object) -> int:
        """The label that leads from a relation's head to its tail."""
        return 2 * relation_number(self.relations, relation)

    def label_mask(self, relations: Iterable[str]) -> Array:
        """Whether each label belongs to one of `relations`."""
        mask = np.zeros(self.labels, bool)
        for relation in [relations] if isinstance(relations, str) else relations:
            mask[self.label(relation) : self.label(relation) + 2] = True
        return mask
