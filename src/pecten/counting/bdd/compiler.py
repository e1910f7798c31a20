"""Finds variable orders under which a graph's roots compile, within a budget of work.

The attempts form a sequence that does not depend on the budget, which only cuts it short. So a result repeats,
and whatever a budget finishes, a larger one does too. Each attempt takes the roots that are still unfinished.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from pecten.counting.bdd import orders
from pecten.counting.bdd.builder import BYTES_PER_NODE, Built, WorkLimits, build
from pecten.counting.bdd.linear import SUMMED, Sums
from pecten.counting.bdd.regions import with_linear_regions
from pecten.counting.bdd.store import FAILED
from pecten.graph.cones import EVERYTHING, Cones, cones
from pecten.graph.graph import Graph
from pecten.graph.nodes import TRUE
from pecten.runtime.jit import Array
from pecten.runtime.memory import available_memory
from pecten.runtime.threads import in_threads

VARIABLE, HIGH, LOW, OTHERWISE = range(4)
DEPTH_FIRST, SWEEP, SELECTORS_FIRST = range(3)
LINEAR_WORK = 16  # What every attempt allows for each node and term, on top of its limit.
TRIAL_LIMITS = (1 << 16, 1 << 19)
FIRST_FULL_LIMIT = 1 << 26
HOPEFUL_BITS = 20  # By so much, the estimate of a cycle's states may pass the budget and yet be wrong.
SHORT_BUDGET = 1 << 20
SMALL_PART = 1 << 11  # Nodes and terms.
MOST_COPIED = 1 << 22
BRIEF_WORK = 1 << 21
UNCHECKED_ROOM = 1 << 21
MOST_ROOM = SUMMED // 4


@dataclass(eq=False)
class Diagrams:
    nodes: Array  # int32 rows of (VARIABLE, HIGH, LOW, OTHERWISE), children first; rows 0 and 1 are the constants.
    roots: Array  # Negative for the roots that were not finished.
    sums: Sums = field(default_factory=Sums)  # What the roots from SUMMED on stand for.
    work: int = 0
    out_of_memory: bool = False

    @property
    def finished(self) -> Array:
        return self.roots >= 0


class _Attempt(NamedTuple):
    limit: int
    order: int
    separate: bool = False  # Whether each root has an order of its own, and shares nothing.
    in_regions: bool = False
    linear_only: bool = False


def compile_diagrams(graph: Graph, budget: int, patient: bool = True) -> Diagrams:
    """Unless it is `patient`, a cycle gets a long run only from the frontier method, which gives up early."""
    return _Attempts(graph, budget, patient).run()


def small_diagrams(graph: Graph, labels: Array, budget: int, spare: int, most: int | None = None) -> Diagrams | None:
    """One short attempt at each small part, where each run of roots with equal `labels` has a copy of its own.

    The parts share some `spare` work, beside their own. None if there is no small part, or if the copies would have
    more than `most` derivations.
    """
    parts = cones(graph, graph.roots, labels, EVERYTHING if most is None else most)
    each = SMALL_PART + spare // max(1, len(parts.sizes))
    limits = np.where(parts.sizes <= SMALL_PART, np.minimum(each + LINEAR_WORK * parts.sizes, budget), 0)
    if len(parts.graph.roots) < len(graph.roots) or not limits.any():
        return None
    attempt = _Attempt(SMALL_PART, SWEEP if graph.is_cyclic else DEPTH_FIRST)
    built = _run(parts, attempt, WorkLimits(limits, int(limits.sum()) + len(limits)))
    return Diagrams(built.nodes, built.roots, built.sums, built.work)


class _Attempts:
    def __init__(self, graph: Graph, budget: int, patient: bool) -> None:
        self.graph, self.budget, self.patient = graph, budget, patient
        self.result = Diagrams(np.zeros((2, 4), np.int32), np.where(graph.roots > TRUE, FAILED, graph.roots))
        self.cyclic, self.first, self.spent = bool(graph.cycle_ends.any()), True, budget <= 0
        self.progress: dict[int, float] = {}  # How far the last shared attempt got under each order.

    @cached_property
    def regions(self) -> Graph | None:
        return with_linear_regions(self.graph)

    def run(self) -> Diagrams:
        for number, attempt in enumerate(self._attempts()):
            if number == 1 and self.cyclic and not self.patient and self._is_far_too_wide():
                self.budget = min(self.budget, SHORT_BUDGET + LINEAR_WORK * self.graph.size)
            # Roots are separated a few at a time, and more while that works.
            terms = min(attempt.limit // 2, MOST_COPIED) * attempt.separate
            while not self.spent and not self.result.finished.all() and self._try(attempt, terms) and terms:
                terms = min(2 * terms, MOST_COPIED)
            if self.spent or self.result.finished.all():
                break
        return self.result

    def _is_far_too_wide(self) -> bool:
        if self.budget <= SHORT_BUDGET:
            return False
        states = orders.estimated_states(cones(self.graph, self.graph.roots))
        variables = int(np.count_nonzero(self.graph.kinds >= 0))
        return min(math.log2(max(states, 1)), variables) > math.log2(self.budget) + HOPEFUL_BITS

    def _attempts(self) -> Iterator[_Attempt]:
        """Short trials of every way, and then long runs of the order that got furthest."""
        likely = (SWEEP, DEPTH_FIRST) if self.cyclic else (DEPTH_FIRST, SWEEP)
        every = (*likely, SELECTORS_FIRST)
        for limit in TRIAL_LIMITS:
            yield from (_Attempt(limit, order) for order in every)
            yield _Attempt(8 * limit, SWEEP, in_regions=True)  # If this fails, it tends to do so early.
            best, *others = every if self.cyclic else sorted(every, key=lambda order: -self.progress[order])
            if limit == TRIAL_LIMITS[-1] and np.count_nonzero(~self.result.finished) > 8:
                yield _Attempt(8 * limit, best)  # So many roots would cost more than this one by one.
            yield from (_Attempt(limit, order, separate=True) for order in dict.fromkeys((best, *likely)))
        if self.cyclic and not self.patient:
            yield _Attempt(FIRST_FULL_LIMIT, SWEEP, linear_only=True)
            yield _Attempt(FIRST_FULL_LIMIT, SWEEP, in_regions=True)
            return
        for step in count():
            limit = FIRST_FULL_LIMIT << 3 * min(step, 4)
            yield from (_Attempt(limit, best), _Attempt(limit, SWEEP, in_regions=True))
            yield from (_Attempt(limit, best, separate=True), *(_Attempt(limit, order) for order in others))

    def _try(self, attempt: _Attempt, most_terms: int) -> bool:
        """Returns whether most of the roots that it took were finished."""
        result, source = self.result, self.regions if attempt.in_regions else self.graph
        if source is None:
            return False
        waiting = np.flatnonzero(~result.finished)
        roots, places = source.roots[waiting], np.arange(len(waiting))
        if attempt.separate:
            roots, places = np.unique(roots, return_inverse=True)
            if len(source.roots) == 1:
                return False
        part = cones(source, roots, roots, most_terms) if attempt.separate else cones(source, roots)
        limits = attempt.limit + LINEAR_WORK * part.sizes
        total = min(self.budget - result.work, int(limits.sum()))
        built = _run(part, attempt, WorkLimits(limits, total, self.first, attempt.in_regions or attempt.linear_only))
        _append(result, built)
        result.roots[waiting] = np.append(built.roots, FAILED)[np.minimum(places, len(built.roots))]
        result.work += built.work + (0 if self.first else int(part.sizes.sum()))
        result.out_of_memory, self.first = built.full, False
        cut_short = total < limits.sum() and total - built.work < limits.max()
        self.spent = cut_short or built.full or result.work >= self.budget
        if not attempt.separate and not attempt.in_regions:
            self.progress[attempt.order] = float(built.progress)
        return 2 * int(np.count_nonzero(built.roots >= 0)) > len(built.roots)


def _run(part: Cones, attempt: _Attempt, allowed: WorkLimits) -> Built:
    size, total = int(part.sizes.sum()), allowed.total

    def work(_: None, stop: Array) -> Built:
        tries = 2 if allowed.patient else max(2, min(attempt.limit // (8 * size), 256))
        if attempt.order == SWEEP:
            order = orders.sweep(part, tries, stop)
        else:
            order = (orders.depth_first if attempt.order == DEPTH_FIRST else orders.selectors_first)(part)
        room = min(total, attempt.limit + 4 * size)
        while True:
            most = room if room <= UNCHECKED_ROOM else min(available_memory() // (2 * BYTES_PER_NODE), MOST_ROOM)
            built = build(part, order, allowed, min(room, most), stop)
            if not built.full or room > most:
                return built
            room = 8 * room + 16

    return in_threads(work, [None], "Compiling", brief=total + size < BRIEF_WORK)[0]


def _append(result: Diagrams, built: Built) -> None:
    """Add the nodes and sums to the result, and give `built.roots` their new numbers."""
    shift = len(result.nodes) - 2

    def move(diagrams: Array) -> None:
        diagrams[diagrams > TRUE] += shift

    if shift:
        move(built.nodes[:, HIGH:])
        built.sums.renaming(built.roots, move)
    result.nodes = np.concatenate([result.nodes, built.nodes[2:]]) if shift else built.nodes
    built.roots[built.roots >= SUMMED] += result.sums.add(built.sums.rows, built.sums.count)
