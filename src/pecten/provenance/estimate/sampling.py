"""Plain sampling of worlds: how often each root holds, and how that changes with each input."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pecten.graph.cycles import uses_within_cycles
from pecten.graph.graph import Graph
from pecten.provenance.estimate import bits
from pecten.provenance.estimate.bits import BLOCK, PIVOTS, SCORES, WORLDS
from pecten.runtime.jit import Array
from pecten.runtime.threads import in_threads, split, thread_count

# In nodes and derivations times blocks.
WORTH_THREADS = 200_000
WORTH_WATCHING = 20_000_000
CYCLE_COST, INPUT_COST = 5, 30
COEFFICIENT_STEPS = 1 << 10  # A root's share of a score is rounded to so many steps of the largest.
FEWEST_WITHOUT_MEMBER = 30  # With fewer worlds in which no member holds, a group's gradient is relative to its mean.


class Tally(NamedTuple):
    weights: Array
    seeds: Array  # For each row.
    worlds: Array  # For each row.
    hits: Array  # [rows, roots]


class WorldSampler:
    """A row's worlds follow from its seed alone, however many threads draw them."""

    def __init__(self, graph: Graph) -> None:
        (inputs,) = (graph.kinds >= 0).nonzero()
        members = inputs[np.argsort(graph.groups[graph.kinds[inputs]], kind="stable")]
        self.graph, self._sampled = graph, bits.Sampled(graph, *uses_within_cycles(graph), members)
        self.block_cost = graph.size * (CYCLE_COST if graph.is_cyclic else 1) + INPUT_COST * len(members)
        self._has_groups = bool((graph.groups != np.arange(len(graph.groups))).any())

    def tally(self, weights: Array, seeds: Array, worlds: Array) -> Tally:
        """`worlds` are multiples of `BLOCK`."""
        weights = np.ascontiguousarray(weights)

        def count(room: bits.Room, tasks: Array, out: Array, stop: Array) -> None:
            bits.count_hits(self._sampled, room, weights, tasks, out, stop)

        return Tally(weights, seeds, worlds, self._summed(count, seeds, worlds, (len(self.graph.roots),), False))

    def _summed(
        self,
        count: Callable[[bits.Room, Array, Array, Array], None],
        seeds: Array,
        worlds: Array,
        shape: tuple[int, ...],
        reverses: bool,
    ) -> Array:
        """For each row, the sum of what `count` finds in all its blocks."""
        rows, blocks, nodes = len(seeds), worlds // BLOCK, len(self.graph.kinds)
        work = self.block_cost * int(blocks.sum())
        threads = thread_count() if work > WORTH_THREADS else 1
        shares = max(1, threads // max(rows, 1))  # Of each row.
        owners, own = np.divmod(np.arange(rows * shares), shares)
        ends = blocks[owners] * (own + 1) // shares
        tasks = np.stack([owners, seeds[owners], blocks[owners] * own // shares, ends], axis=1)
        out = np.zeros((len(tasks), *shape), np.int64)

        def run(part: range, stop: Array) -> None:
            vectors = (np.empty((size, bits.WORDS), np.int64) for size in (nodes, nodes * reverses, bits.PLANES))
            room = bits.Room(next(vectors), next(vectors), np.zeros(2 * nodes + 1, np.int32), next(vectors))
            count(room, tasks[part.start : part.stop], out[part.start : part.stop], stop)

        in_threads(run, split(len(tasks), threads), "Sampling worlds", brief=work < WORTH_WATCHING)
        return out if shares == 1 else out.reshape(rows, shares, *shape).sum(1)

    def gradient(self, tally: Tally, seeds: Array) -> Array:
        """Of the roots' probabilities weighted by `seeds`, from the same worlds as the tally.

        For each input it is the mean score of the worlds with the input, less that of those without it. That is
        unbiased, and noisy where inputs are many. If one root has a seed, the worlds in which an input is pivotal
        give a second estimate with little noise, which misses what an input does along two paths at once. The result
        leans on the second as far as the noise of the first can explain their difference.
        """
        largest = np.abs(seeds).max(1, initial=0.0, keepdims=True)
        if not np.isfinite(largest).all():
            return np.full(tally.weights.shape, np.nan)
        active = (seeds != 0).sum(1)
        unit = np.where(largest > 0, largest, 1.0) / np.where(active > 1, COEFFICIENT_STEPS, 1)[:, None]
        coefficients, places = np.rint(seeds / unit).astype(np.int64), np.abs(seeds).argmax(1)
        lone_roots = np.where(active == 1, self.graph.roots[places], 0).astype(np.int64)

        def count(room: bits.Room, tasks: Array, out: Array, stop: Array) -> None:
            bits.count_together(self._sampled, room, tally.weights, tasks, coefficients, lone_roots, out, stop)

        shape = (len(self.graph.groups) + 1, bits.SUMS)
        sums = self._summed(count, tally.seeds, tally.worlds * (active > 0), shape, bool(lone_roots.any())).astype(
            float
        )
        own, whole = sums[:, :-1], sums[:, -1:]
        differences, spreads = self._differences(own, whole)
        if lone_roots.any():
            rows = np.arange(len(seeds))
            share = ((tally.hits[rows, places] + 0.5) / (tally.worlds + 1))[:, None]
            pivots = (
                own[..., PIVOTS]
                / np.maximum(whole[..., WORLDS] - own[..., WORLDS], 1)
                * coefficients[rows, places, None]
            )
            blended = _blended(differences, pivots, share * (1 - share) * spreads)
            differences = np.where(lone_roots[:, None] > 0, blended, differences)
        return differences * unit

    def _differences(self, own: Array, whole: Array) -> tuple[Array, Array]:
        """Those of the mean scores, and their variances for a score of variance 1; infinite where nothing was seen."""
        groups = self.graph.groups
        without = whole - (_group_totals(own, groups) if self._has_groups else own)
        is_lone = np.bincount(groups)[groups] == 1
        without = np.where(((without[..., WORLDS] >= FEWEST_WITHOUT_MEMBER) | is_lone)[..., None], without, whole)
        seen = (own[..., WORLDS] > 0) & (without[..., WORLDS] > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            differences = own[..., SCORES] / own[..., WORLDS] - without[..., SCORES] / without[..., WORLDS]
            return np.where(seen, differences, 0.0), np.where(
                seen, 1 / own[..., WORLDS] + 1 / without[..., WORLDS], np.inf
            )


def _blended(unbiased: Array, steady: Array, variances: Array) -> Array:
    """James and Stein's shrinkage of `unbiased` towards `steady`, row by row."""
    seen = np.isfinite(variances) & (variances > 0)
    squares = np.where(seen, (unbiased - steady) ** 2 / np.where(seen, variances, 1), 0.0)
    excess = squares.sum(1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)
    return steady + seen * (1 - 1 / np.maximum(excess, 1)) * (unbiased - steady)


def _group_totals(values: Array, groups: Array) -> Array:
    """For `values` as [rows, variables, ...]: in each variable's place, the sum over its group."""
    totals = np.zeros_like(values)
    np.add.at(totals.swapaxes(0, 1), groups, values.swapaxes(0, 1))
    return totals[:, groups]
