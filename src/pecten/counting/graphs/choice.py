"""The choice of a compiler for one connected part of a graph.

Elimination has a price that is known ahead. The sweep and decision diagrams may be far cheaper or far dearer, so they
get trials of growing length, but never more than that price. The search comes last. No trial depends on the budget,
which only cuts the sequence short, so a result repeats.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.counting.bdd.compiler import LINEAR_WORK, compile_diagrams
from pecten.counting.bdd.export import to_circuit
from pecten.counting.circuit import TRUE
from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.graphs.elimination import Elimination
from pecten.counting.graphs.marginals import with_marginals
from pecten.counting.graphs.problem import Draft, Problem
from pecten.counting.graphs.sweep import sweep
from pecten.graph.arrange import restricted
from pecten.graph.graph import Graph
from pecten.graph.independence import ORDERS, group_ranks
from pecten.graph.nodes import OR, STORED
from pecten.graph.prefixes import with_shared_prefixes
from pecten.graph.recording import Extension
from pecten.runtime.jit import Array
from pecten.runtime.memory import available_memory
from pecten.runtime.threads import in_threads

FIRST_TRIAL = 1 << 15
TRIAL_GROWTH = 8
SHORT_TRIALS = 2  # After these, a compiler goes on only if it has a chance.
ENTRIES_A_STEP = 2  # Of elimination's tables.
STEPS_A_SEARCH_STEP = 3
BYTES_A_STEP = 100  # What the sweep and elimination may need before the circuit is finished.
PLAUSIBLE_BITS = 40  # Beyond this width, diagrams and the search seldom finish.
MANY_INPUTS = 8  # So many queries that are inputs are read off the derivatives by the leaves.
SMALL_CIRCUIT = 1 << 15


class Allowance(NamedTuple):
    """How hard to try."""

    budget: int  # Steps of compilation.
    most_edges: float = np.inf  # A larger circuit is of no use.
    reused: bool = False  # Whether the circuit will be evaluated many times, so that a smaller one is worth a search.
    patient: bool = False  # Whether to spend the whole budget even where there is little hope.
    subtracts: bool = True  # Whether the circuit may have a negative weight.


class Outcome(NamedTuple):
    """The circuit's roots are each query together with the condition, and last the condition."""

    choices: ChoiceCircuit | None
    finished: Array  # Which queries it has. The others are FALSE.
    work: int


def joint_graph(graph: Graph) -> Graph:
    """From the roots [queries…, condition] to [each query and the condition…, condition]."""
    if graph.roots[-1] == TRUE:
        return graph
    extension = Extension(graph)
    return extension.under(extension.gates(OR, graph.roots[:-1], int(graph.roots[-1])), graph.roots[-1:])


def compile_part(graph: Graph, complete: Array | None, allowed: Allowance) -> Outcome:
    """The graph's last root is the condition, and the others are the queries."""
    return _CompilerChoice(graph if graph.is_cyclic else with_shared_prefixes(graph), complete, allowed).best()


class _CompilerChoice:
    def __init__(self, graph: Graph, complete: Array | None, allowed: Allowance) -> None:
        self.graph, self.complete, self.allowed = graph, complete, allowed
        self.work = 0
        self._best = Outcome(None, np.zeros(len(graph.roots) - 1, np.bool_), 0)
        self._progress: dict[int, list[tuple[int, float]]] = {order: [(0, 0.0)] for order in range(ORDERS)}
        queries, condition = graph.roots[:-1], graph.roots[-1]
        # One query without evidence is cheapest as the condition itself.
        self._is_lone = len(queries) == 1 and condition == TRUE
        is_input = graph.kinds[queries] >= 0
        self._by_leaves = is_input & (is_input.sum() > MANY_INPUTS and condition != TRUE)

    @property
    def _left(self) -> int:
        return self.allowed.budget - self.work

    def best(self) -> Outcome:
        graph = self.graph
        if graph.is_cyclic or (graph.kinds == STORED).any() or graph.free[graph.kinds[graph.kinds >= 0]].any():
            self._by_diagrams(self.allowed.budget)
        elif self.allowed.budget > 0:
            self._try_all()
        return self._best._replace(work=self.work)

    def _try_all(self) -> None:
        price = self._elimination.entries / ENTRIES_A_STEP
        is_affordable = price <= min(self.allowed.budget, self._most_in_memory(price))
        is_plausible = self.allowed.patient or price < 2**PLAUSIBLE_BITS
        if not (is_affordable and price <= LINEAR_WORK * self.graph.size + FIRST_TRIAL // TRIAL_GROWTH):
            for number, limit in enumerate(self._limits(price if is_affordable else np.inf)):
                self._by_sweep(limit, is_short=number < SHORT_TRIALS)
                if not self._is_good_enough() and (number < SHORT_TRIALS or is_plausible):
                    self._by_diagrams(min(limit, self._left))
                if self._best.finished.all():
                    return
        if is_affordable:
            self._by_elimination()
        elif is_plausible and self.allowed.budget >= FIRST_TRIAL * TRIAL_GROWTH**SHORT_TRIALS:
            self._by_search(self.allowed.budget // 2)

    def _limits(self, price: float) -> Iterator[int]:
        limit = FIRST_TRIAL + LINEAR_WORK * self.graph.size
        while self._left > 0:
            yield int(min(limit, price))
            if limit >= price or limit >= self.allowed.budget:
                return
            limit *= TRIAL_GROWTH

    def _most_in_memory(self, steps: float) -> float:
        return steps if steps < 1 << 20 else available_memory() // BYTES_A_STEP

    def _is_good_enough(self) -> bool:
        if not self._best.finished.all():
            return False
        assert self._best.choices is not None
        return not self.allowed.reused or self._best.choices.circuit.edges <= SMALL_CIRCUIT + 4 * self.graph.size

    @cached_property
    def _asked(self) -> Graph:
        """With the roots of a `Problem`."""
        roots = self.graph.roots
        if self._is_lone:
            return self.graph.with_roots(roots[:1])
        return self.graph.with_roots(np.append(roots[:-1][~self._by_leaves], roots[-1]))

    @cached_property
    def _elimination(self) -> Elimination:
        return Elimination(self._asked, self.complete, ticks_per_entry=20.0 if self.allowed.reused else 4.0)

    @cached_property
    def _swept_problem(self) -> tuple[Problem, Array]:
        problem = Problem.of(self._asked, self.complete, through_tuples=True)
        return problem, group_ranks(problem.terms, len(self.graph.groups))

    def _by_sweep(self, limit: int, is_short: bool) -> None:
        problem, ranks = self._swept_problem
        furthest = sorted(self._progress, key=lambda order: -self._progress[order][-1][1])
        for order in furthest if len(self._progress[0]) == 1 else furthest[:1]:
            allowed = int(min(limit, self._left, self._most_in_memory(limit)))
            if allowed <= 0 or not (is_short or self.allowed.patient or self._may_finish(order)):
                return

            def run(own: Array, stop: Array, allowed: int = allowed) -> tuple[Draft | None, int, float]:
                return sweep(problem, own, allowed, stop)

            draft, work, progress = in_threads(run, [ranks[order]], "Compiling", brief=allowed < 1 << 21)[0]
            self.work += work
            self._progress[order].append((work, progress))
            if draft is not None and problem.required.any():
                self._offer_total(problem, draft)
            elif draft is not None:
                roots = np.append(draft.roots, TRUE) if len(problem.queries) else np.full(len(self.graph.roots), TRUE)
                self._offer(
                    ChoiceCircuit(draft._replace(roots=roots).finished(problem.leaves.count), problem.leaves.rests)
                )
            if draft is not None:
                return

    def _may_finish(self, order: int) -> bool:
        """Whether the sweep would end within twice what is left, if it went on at its latest pace."""
        (work, progress), (more_work, further) = self._progress[order][-2:]
        return (1 - further) * (more_work - work) <= 2 * self._left * (further - progress)

    def _by_elimination(self) -> None:
        self.work += int(self._elimination.entries / ENTRIES_A_STEP)
        self._offer_total(self._elimination.problem, self._elimination.draft())

    def _by_search(self, budget: int) -> None:
        from pecten.counting.graphs.search import search  # It takes long to import, and is seldom needed.

        self.work += budget
        if draft := search(self._elimination.problem, budget // STEPS_A_SEARCH_STEP):
            self._offer_total(self._elimination.problem, draft)

    def _by_diagrams(self, budget: int) -> None:
        if budget <= 0:
            return
        joint = joint_graph(self.graph)
        diagrams = compile_diagrams(joint, budget, self.allowed.patient)
        self.work += diagrams.work
        finished = diagrams.finished[:-1] & diagrams.finished[-1]
        if finished.any():
            self._offer(to_circuit(diagrams, len(joint.groups)), finished)

    def _offer_total(self, problem: Problem, draft: Draft) -> None:
        """For a draft whose root is the weight of the problem's condition."""
        leaves, queries = problem.leaves, self.graph.roots[:-1]
        if self._is_lone:
            draft = draft._replace(roots=np.append(draft.roots, TRUE))
        else:
            total = draft.finished(leaves.count + len(problem.queries))
            draft = with_marginals(problem, total, self.graph.kinds[queries[self._by_leaves]])
            places = np.argsort(np.argsort(self._by_leaves, kind="stable"))
            draft = draft._replace(roots=np.append(draft.roots[places], draft.roots[-1]))
        self._offer(ChoiceCircuit(draft.finished(leaves.count), leaves.rests))

    def _offer(self, choices: ChoiceCircuit, finished: Array | None = None) -> None:
        """Keep the circuit with the most queries, and of those the smallest."""
        finished, best = np.ones_like(self._best.finished) if finished is None else finished, self._best
        if best.choices is None or (finished.sum(), -choices.circuit.edges) > (
            best.finished.sum(),
            -best.choices.circuit.edges,
        ):
            self._best = Outcome(choices, finished, 0)


def alone(graph: Graph, query: int) -> Graph:
    """With one of the queries, and the condition."""
    return restricted(graph, graph.roots[[query, -1]])
