"""From a graph's queries to circuits: by structure where that suffices, and otherwise part by part.

Each connected part of each sample is compiled apart, with its own budget, so that how it fares depends on it alone.
"""

import hashlib
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pecten.counting.bdd.compiler import small_diagrams
from pecten.counting.bdd.export import to_circuit
from pecten.counting.circuit.choices import ROUNDING, ChoiceCircuit
from pecten.counting.graphs.choice import FIRST_TRIAL, Allowance
from pecten.counting.graphs.parts import compiled_parts
from pecten.counting.graphs.structure import Structure
from pecten.graph.cones import cones
from pecten.graph.factoring import factored
from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, OR, STORED, TRUE
from pecten.graph.recording import Extension
from pecten.graph.simplification import simplified, with_true_stored
from pecten.provenance.base import EXACT, FIXED, Draws, Evaluation, Evaluator
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import Posterior, Queries
from pecten.provenance.exact.pieces import Piece
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

LARGE_GRAPH = 100_000  # From here on, it pays not to write a circuit, which has several times the graph's size.
MANY_ANSWERS = 8
MOST_OVERLAP = 3  # Answers are compiled apart at once if their copies are at most so many times the graph.
WASTED_BUDGETS = 3  # After failures of so much work, a sample's remaining parts, which are larger, are given up.
KEPT_EDGES = 30_000_000  # About 300 MB of circuits.

Circuits = list[tuple[Evaluator, Array]]  # Each with the queries that it answers.


class CircuitCache:
    """The circuits of the parts that were met last, by a digest of their shape. Failures are remembered too."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[Circuits, int, int]] = OrderedDict()
        self._edges, self._lock = 0, threading.Lock()
        self.compilations = 0

    def get(self, key: bytes) -> tuple[Circuits, int] | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][:2]

    def put(self, key: bytes, circuits: Circuits, work: int, edges: int) -> None:
        with self._lock:
            self.compilations += 1
            if key not in self._entries:
                self._entries[key], self._edges = (circuits, work, edges), self._edges + edges
            while self._edges > KEPT_EDGES and len(self._entries) > 1:
                self._edges -= self._entries.popitem(last=False)[1][2]


class Compiled(NamedTuple):
    pieces: list[Piece]
    unfinished: Array  # The numbers of the queries that no piece has.
    queries: Queries  # The same queries, in a simpler graph.


def compile_queries(
    queries: Queries,
    allowance: Callable[[int], Allowance],
    known_weights: Array | None = None,
    cache: CircuitCache | None = None,
    independent: Callable[[Graph], Evaluator] | None = None,
) -> Compiled:
    """`allowance` is for a part of some size. With `known_weights`, the circuits need be right only for those.

    `independent` evaluates a graph as if nothing in it shared a fact.
    """
    return _Compilation(queries, allowance, known_weights, cache or CircuitCache()).run(independent)


class _Compilation:
    """The roots of its graph are the queries; and under evidence, their conditions and then both together."""

    def __init__(
        self, queries: Queries, allowance: Callable[[int], Allowance], known_weights: Array | None, cache: CircuitCache
    ) -> None:
        self.allowance, self.known_weights, self.cache = allowance, known_weights, cache
        self.count, self.has_evidence = queries.count, queries.has_evidence
        self.samples = np.zeros(self.count, np.int64) if queries.samples is None else queries.samples
        self.graph = simplified(queries.graph)
        if self.has_evidence:
            extension = Extension(self.graph)
            self.graph = extension.under(self.graph.roots, extension.gates(OR, *self.graph.roots.reshape(2, -1)))
        self.pieces: list[Piece] = []
        self.waiting = np.arange(self.count)

    def run(self, independent: Callable[[Graph], Evaluator] | None) -> Compiled:
        self._by_structure(independent)
        if len(self.waiting) > MANY_ANSWERS and not self.graph.is_cyclic:
            self._by_structure_apart()
        if len(self.waiting) > MANY_ANSWERS:
            self._by_small_diagrams(self.waiting, MOST_OVERLAP * self.graph.size)
        if len(self.waiting):
            self._by_small_diagrams(self.samples[self.waiting])
        if len(self.waiting):
            self._part_by_part()
        roots = self.graph.roots[: self.count * (2 if self.has_evidence else 1)]
        return Compiled(
            self.pieces, self.waiting, Queries(self.graph.with_roots(roots), self.has_evidence, self.samples)
        )

    def _needed(self, queries: Array) -> Array:
        """[1 or 2, queries]: the nodes whose probabilities give these queries' answers."""
        if not self.has_evidence:
            return self.graph.roots[queries][None]
        _, conditions, joints = self.graph.roots.reshape(3, -1)[:, queries]
        return np.stack([joints, np.where((joints == FALSE) & (conditions != FALSE), TRUE, conditions)])

    def _add(self, choices: ChoiceCircuit, finished: Array, variables: Array | None = None) -> None:
        """For a circuit of what `_needed` gives for the `finished` ones among the waiting queries."""
        evaluator: Evaluator = Posterior(CircuitEvaluator(choices)) if self.has_evidence else CircuitEvaluator(choices)
        self.pieces.append(
            Piece(evaluator, self.waiting[finished][None], None if variables is None else variables[None])
        )
        self.waiting = self.waiting[~finished]

    def _by_structure(self, independent: Callable[[Graph], Evaluator] | None) -> None:
        subtracts = self.allowance(0).subtracts
        structure = Structure(self.graph, subtracts)
        solved: Any = structure.solves(self._needed(self.waiting)).all(0)
        for simplify in (_without_stored, _factored):
            if not solved.all() and (simpler := simplify(structure)) is not self.graph:
                self.graph, structure = simpler, Structure(simpler, subtracts)
                solved = structure.solves(self._needed(self.waiting)).all(0)
        is_large = self.graph.size > LARGE_GRAPH and not self.has_evidence
        if independent and is_large and solved.all() and structure.is_all_independent:
            self.pieces.append(Piece(_AsExact(independent(self.graph), self.graph.roots != FALSE), self.waiting[None]))
            self.waiting = self.waiting[:0]
        elif solved.any() or not self.count:
            self._add(structure.circuit(structure.terms.literals[self._needed(self.waiting[solved]).ravel()]), solved)

    def _by_structure_apart(self) -> None:
        """No one order of the inputs may suit all the answers that share them. So each answer gets its own copies."""
        nodes = self._needed(self.waiting)
        copies = cones(self.graph, nodes.T.ravel(), self.waiting.repeat(len(nodes)), MOST_OVERLAP * self.graph.size)
        if len(copies.graph.roots) < nodes.size:
            return
        graph, variables = copies.without_sharing()
        if np.bincount(variables).max(initial=0) < 2:
            return
        structure, roots = Structure(graph, self.allowance(0).subtracts), graph.roots.reshape(-1, len(nodes)).T
        solved: Any = structure.solves(roots).all(0)
        if solved.any():
            self._add(structure.circuit(structure.terms.literals[roots[:, solved].ravel()]), solved, variables)

    def _by_small_diagrams(self, labels: Array, most: int | None = None) -> None:
        """All the small parts in one go, where each set of queries with equal `labels` has a copy of its own."""
        order = np.argsort(labels, kind="stable")
        nodes = self._needed(self.waiting[order])
        own_labels = labels[order].repeat(len(nodes))
        allowed = self.allowance(0)
        # To choose a compiler costs as much as a first trial, which pays only for a circuit that will be kept.
        spare = 0 if allowed.reused else FIRST_TRIAL
        diagrams = small_diagrams(self.graph.with_roots(nodes.T.ravel()), own_labels, allowed.budget, spare, most)
        if diagrams is None:
            return
        roots = np.empty_like(nodes)
        roots[:, order] = diagrams.roots.reshape(-1, len(nodes)).T
        finished: Any = (roots >= 0).all(0)
        if finished.any():
            diagrams.roots = roots[:, finished].ravel()
            self._add(to_circuit(diagrams, len(self.graph.groups)), finished)

    def _part_by_part(self) -> None:
        waiting, width = (
            self.waiting[np.argsort(self.samples[self.waiting], kind="stable")],
            3 if self.has_evidence else 1,
        )
        roots = self.graph.roots.reshape(width, -1)[:, waiting].T
        by_sample = cones(self.graph, roots.ravel(), self.samples[waiting].repeat(width))
        roots = by_sample.graph.roots.reshape(-1, width)
        parts = by_sample.parts[roots[:, -1]]
        order = np.lexsort((parts, by_sample.sizes[parts]))
        waiting, parts, roots = waiting[order], parts[order], roots[order, :2]
        apart = cones(by_sample.graph, roots.ravel(), parts.repeat(roots.shape[1]))
        ends = [*(np.flatnonzero(np.diff(parts)) + 1).tolist(), len(parts)]
        copies: defaultdict[Evaluator, list[tuple[Array, Array]]] = defaultdict(list)
        wasted: defaultdict[int, int] = defaultdict(int)
        finished = np.zeros(self.count, np.bool_)
        with Progress("Compiling", total=len(ends)) as progress:
            for number, (first, end) in enumerate(zip([0, *ends], ends)):
                graph, variables = apart.alone(number, slice(first * roots.shape[1], end * roots.shape[1]))
                own, condition = (graph.roots[::2], graph.roots[1]) if self.has_evidence else (graph.roots, TRUE)
                allowed, sample = self.allowance(graph.size), int(self.samples[waiting[first]])
                if wasted[sample] > (0 if allowed.patient else WASTED_BUDGETS * allowed.budget):
                    continue
                circuits, work = self._circuits(graph.with_roots(np.append(own, condition)), variables, allowed)
                for evaluator, queries in circuits:
                    copies[evaluator].append((waiting[first + queries], variables))
                    finished[waiting[first + queries]] = True
                if not finished[waiting[first:end]].all():
                    wasted[sample] += work
                progress.update(number)
        for evaluator, each in copies.items():
            self.pieces.append(Piece(evaluator, *map(np.stack, zip(*each))))
        self.waiting = self.waiting[~finished[self.waiting]]

    def _circuits(self, graph: Graph, variables: Array, allowed: Allowance) -> tuple[Circuits, int]:
        complete = None if self.known_weights is None else _complete_groups(graph, self.known_weights[variables])
        digest = hashlib.sha256(repr((allowed, self.has_evidence, *map(len, graph))).encode())
        for array in graph if complete is None else (*graph, complete):
            digest.update(array.data)
        if known := self.cache.get(digest.digest()):
            return known
        found, work = compiled_parts(graph, complete, allowed)
        circuits: Circuits = [(self._evaluator(choices), queries) for choices, queries in found]
        self.cache.put(digest.digest(), circuits, work, 100 + sum(choices.circuit.edges for choices, _ in found))
        return circuits, work

    def _evaluator(self, choices: ChoiceCircuit) -> Evaluator:
        """For a circuit whose last root is the condition."""
        joints, condition = choices.circuit.roots[:-1], choices.circuit.roots[-1:]
        roots = np.append(joints, condition.repeat(len(joints))) if self.has_evidence else joints
        evaluator = CircuitEvaluator(choices.with_roots(roots))
        return Posterior(evaluator) if self.has_evidence else evaluator


@dataclass(frozen=True)
class _AsExact:
    evaluator: Evaluator
    possible: Array

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        found = self.evaluator(weights, gradient, log, draws)
        return replace(found, kept=found.kept & self.possible, method=EXACT)


def _complete_groups(graph: Graph, weights: Array) -> Array:
    """The variables whose groups always have a member that holds."""
    totals, sizes = np.bincount(graph.groups, weights.clip(0)), np.bincount(graph.groups)
    return ((np.abs(totals - 1) < ROUNDING) & (sizes > 1))[graph.groups]


def _factored(structure: Structure) -> Graph:
    return factored(structure.graph, structure.tangled) if structure.tangled.any() else structure.graph


def _without_stored(structure: Structure) -> Graph:
    """In a simplified graph, a node that structure solves holds in some world, so a STORED node above it is true."""
    graph = structure.graph
    (stored,) = (graph.kinds == STORED).nonzero()
    return with_true_stored(graph, stored[structure.solves(graph.left[graph.starts[stored]])])
