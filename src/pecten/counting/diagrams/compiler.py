"""Finds variable orders under which a network's roots compile, within a budget of work.

The attempts form a sequence that does not depend on the budget, which only cuts it short. So a result repeats,
and whatever a budget finishes, a larger one does too. Each attempt takes the roots that are still unfinished.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from pecten.counting.diagrams import orders
from pecten.counting.diagrams.builder import BYTES_PER_NODE, Allowance, Built, build
from pecten.counting.diagrams.network import TRUE, Cones, Network, cones
from pecten.counting.diagrams.regions import with_linear_regions
from pecten.counting.diagrams.store import FAILED
from pecten.runtime.jit import Array
from pecten.runtime.memory import available_memory
from pecten.runtime.threads import in_threads

VARIABLE, HIGH, LOW, OTHERWISE = range(4)
LINEAR_WORK = 16  # What every attempt allows for each node and term, on top of its limit.
TRIAL_LIMITS = (1 << 16, 1 << 19)
FIRST_FULL_LIMIT = 1 << 26
BRIEF_WORK = 1 << 21
UNCHECKED_ROOM = 1 << 21
MOST_ROOM = 1 << 30


@dataclass(eq=False)
class Diagrams:
    nodes: Array  # int32 rows of (VARIABLE, HIGH, LOW, OTHERWISE), children first; rows 0 and 1 are the constants.
    roots: Array  # Negative for the roots that were not finished.
    work: int = 0
    out_of_memory: bool = False

    @property
    def finished(self) -> Array:
        return self.roots >= 0


class _Attempt(NamedTuple):
    limit: int
    sweeps: bool
    separate: bool  # Whether each root has an order of its own, and shares nothing.
    in_regions: bool = False


def compile_network(network: Network, budget: int) -> Diagrams:
    result = Diagrams(np.zeros((2, 4), np.int32), np.where(network.roots > TRUE, FAILED, network.roots))
    progress: dict[bool, float] = {}
    regions = cache(lambda: with_linear_regions(network))
    for number, attempt in enumerate(_attempts(bool(network.cycle_ends.any()), progress)):
        waiting = np.flatnonzero(result.roots < 0)
        if not len(waiting) or result.work >= budget or result.out_of_memory:
            break
        source = regions() if attempt.in_regions else network
        if source is None:
            continue
        roots, places = source.roots[waiting], np.arange(len(waiting))
        if attempt.separate:
            roots, places = np.unique(roots, return_inverse=True)
            if len(roots) == 1:
                continue
        part = cones(source, roots, attempt.separate, attempt.separate * min(8 * attempt.limit, 1 << 23))
        limits = attempt.limit + LINEAR_WORK * part.sizes
        total = min(budget - result.work, int(limits.sum()))
        built = _run(part, attempt, Allowance(limits, total, number == 0, attempt.in_regions))
        found = np.append(built.roots, FAILED)[np.minimum(places, len(built.roots))]
        result.roots[waiting] = _append(result, built.nodes, found)
        cut_short = total < limits.sum() and total - built.work < limits.max()
        result.work += built.work + int(part.sizes.sum()) * (number > 0)
        result.out_of_memory = built.full
        if not attempt.separate and not attempt.in_regions:
            progress[attempt.sweeps] = built.progress
        if cut_short:
            break
    return result


def _attempts(cyclic: bool, progress: dict[bool, float]) -> Iterator[_Attempt]:
    """Short trials of every way, and then long runs of the order that got furthest."""
    for limit in TRIAL_LIMITS:
        yield from (_Attempt(limit, cyclic, False), _Attempt(limit, not cyclic, False))
        yield from (_Attempt(limit, True, False, in_regions=True), _Attempt(limit, cyclic, True))
        yield _Attempt(limit, not cyclic, True)
    sweeps = cyclic or bool(progress[True] > progress[False])
    for step in count():
        limit = FIRST_FULL_LIMIT << 3 * min(step, 4)
        yield _Attempt(limit // 8, True, False, in_regions=True)
        yield from (_Attempt(limit, sweeps, False), _Attempt(limit, sweeps, True), _Attempt(limit, not sweeps, False))


def _run(part: Cones, attempt: _Attempt, allowed: Allowance) -> Built:
    size, total = int(part.sizes.sum()), allowed.total

    def work(_: None, stop: Array) -> Built:
        tries = 2 if allowed.patient else max(2, min(attempt.limit // (8 * size), 256))
        order = orders.sweep(part, tries, stop) if attempt.sweeps else orders.depth_first(part)
        room = min(total, attempt.limit + 4 * size)
        while True:
            most = room if room <= UNCHECKED_ROOM else min(available_memory() // (2 * BYTES_PER_NODE), MOST_ROOM)
            built = build(part, order, allowed, min(room, most), stop)
            if not built.full or room > most:
                return built
            room = 8 * room + 16

    return in_threads(work, [None], "Compiling", brief=total + size < BRIEF_WORK)[0]


def _append(result: Diagrams, nodes: Array, roots: Array) -> Array:
    """Add nodes to the result, and return the new numbers of `roots`."""
    shift = len(result.nodes) - 2
    if not shift:
        result.nodes = nodes
        return roots
    children = nodes[2:, HIGH:]
    children[children > TRUE] += shift
    result.nodes = np.concatenate([result.nodes, nodes[2:]])
    return np.where(roots > TRUE, roots + shift, roots)
