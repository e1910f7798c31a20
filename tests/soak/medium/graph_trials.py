"""A medium-sized graph that no program need give, through the proofs, each compiler and the relaxation."""

from collections import Counter

import numpy as np

from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.graphs.choice import Allowance
from pecten.counting.graphs.elimination import Elimination
from pecten.counting.graphs.relaxation import relaxed
from pecten.graph.arrange import restricted
from pecten.graph.nodes import FALSE, TRUE
from pecten.provenance.base import ABSENT, Effort
from pecten.provenance.estimate.intervals import Accuracy
from pecten.provenance.estimate.rough_bounds import RoughBounds
from pecten.provenance.estimate.sampling import WorldSampler
from pecten.provenance.exact.compilation import compile_queries
from pecten.provenance.exact.evidence import Queries
from pecten.provenance.exact.pieces import joined
from tests.exact.rungs import RUNGS
from tests.soak.judge import Fault
from tests.soak.medium.graphs import medium_graph
from tests.soak.medium.proofs import as_sets, check_proofs, worlds_of_nodes
from tests.soak.medium.ways import BUDGET, PLAINEST, Way
from tests.soak.medium.weights import STYLES, random_weights, random_worlds

SURE = Accuracy.of(Effort(epsilon=0.03, delta=1e-10), differentiable=False)
WORLDS = 4


class GraphTrial:
    """The rows of its weights are one of each style, one with pruned inputs, and some worlds."""

    def __init__(self, seed, most_gates):
        self.random = random = np.random.default_rng(seed)
        (self.family, self.graph), self.counts, self.latest = medium_graph(random, most_gates), Counter(), ""
        groups = self.graph.groups
        rows = [random_weights(random, groups, style) for style in STYLES]
        pruned = np.where(random.random(len(groups)) < 0.2, ABSENT, rows[0])
        self.worlds = random_worlds(random, groups, rows[1], WORLDS)
        self.weights = np.vstack([*rows, pruned, self.worlds.T])
        self.holds = worlds_of_nodes(self.graph, as_sets(self.worlds), (1 << WORLDS) - 1)
        self.seeds = random.normal(size=(len(self.weights), len(self.graph.roots)))

    def run(self):
        graph = self.graph
        self.counts["derivations"] += len(graph.left)
        check_proofs(graph, self.random, self.counts)
        exact = self._compare_ways(Queries(graph), self.weights)
        is_known = ~np.isnan(exact[0])
        truths = np.array([[self.holds[root] >> world & 1 for root in graph.roots] for world in range(WORLDS)])
        if not np.allclose(exact[-WORLDS:, is_known], truths[:, is_known], atol=1e-10):
            raise Fault("wrong probability", "for weights of 0 and 1")
        self._check_bounds(exact, is_known)
        self._check_evidence(exact)
        if not graph.is_cyclic and is_known[0]:
            self._check_relaxation(exact[:, 0])

    def _compare_ways(self, queries, weights):
        """[rows, queries], with NaN where no way finishes."""
        exact, gradients = np.full((len(weights), queries.count), np.nan), {}
        for way in (Way(), PLAINEST, *(Way.random(self.random, rung) for rung in RUNGS)):
            self.latest = f"{way}, with evidence: {queries.has_evidence}"
            allowed = Allowance(BUDGET, reused=self.random.random() < 0.3, subtracts=self.random.random() < 0.8)
            with way.taken() as finished:
                pieces, unfinished, _ = compile_queries(queries, lambda _, allowed=allowed: allowed)
            self.counts[f"parts compiled by: {way.rung}"] += sum(finished)
            found = joined(pieces, queries.count)(weights, gradient=True)
            values = found.values.copy()
            values[:, unfinished] = np.nan
            if (np.abs(values - exact) > 1e-9).any():
                row, query = np.argwhere(np.abs(values - exact) > 1e-9)[0]
                raise Fault("wrong probability", f"{values[row, query]}, and elsewhere {exact[row, query]}")
            self.counts["probabilities compared"] += int(np.isfinite(values - exact).sum())
            exact = np.where(np.isnan(exact), values, exact)
            gradient = found.backward(self.seeds[: len(weights), : queries.count].copy())
            other = gradients.setdefault(tuple(sorted(unfinished)), gradient)
            if not np.abs(gradient - other).max() <= 1e-7 * (1 + np.abs(other).max()):
                raise Fault("wrong gradient", f"it differs by {np.abs(gradient - other).max()}")
            self.counts["gradients compared"] += other is not gradient
        return exact

    def _check_bounds(self, exact, is_known):
        self.latest, rows = "the sampler and the rough bounds", len(self.weights)
        seeds = self.random.integers(1 << 62, size=rows)
        tally = WorldSampler(self.graph).tally(self.weights, seeds, np.full(rows, SURE.worlds))
        sampled, rough = SURE.interval(tally.hits, tally.worlds[:, None]), RoughBounds(self.graph)
        for name, ends in (("interval", sampled), ("bound", np.array([rough(row) for row in self.weights]))):
            is_outside = (exact < ends[..., 0] - 1e-9) | (exact > ends[..., 1] + 1e-9)
            if is_outside.any():
                raise Fault(f"wrong {name}", f"{exact[is_outside][0]} is not within {ends[is_outside][0]}")
        self.counts["probabilities within sampled bounds"] += rows * int(is_known.sum())

    def _check_evidence(self, exact):
        """The last root is the condition."""
        (rows,) = (exact[:, -1] > 1e-6).nonzero()
        roots = self.graph.roots
        if len(rows) and len(roots) > 1 and roots[-1] > TRUE:
            asked = self.graph.with_roots(np.append(roots[:-1], np.full(len(roots) - 1, roots[-1])))
            posteriors = self._compare_ways(Queries(asked, has_evidence=True), self.weights[rows])
            joints = posteriors * exact[rows, -1:]
            if ((joints > exact[rows, :-1] + 1e-9) | (joints < exact[rows, :-1] + exact[rows, -1:] - 1 - 1e-9)).any():
                raise Fault("wrong probability", "a posterior contradicts the priors")

    def _check_relaxation(self, exact):
        """With messages of 1, copies only add worlds. With those that pick one world's values, they add none."""
        self.latest = "the relaxation"
        elimination = Elimination(restricted(self.graph, self.graph.roots[:1]), None, 1.0)
        if not elimination.has_tables:
            return
        circuit, starts, nodes = relaxed(elimination, int(self.random.choice([1, 3_000, 100_000])))
        problem = elimination.problem
        own = ChoiceCircuit(circuit, problem.leaves.rests).leaves(self.weights)
        messages = np.ones((len(nodes), len(self.weights)))
        holds = worlds_of_nodes(problem.graph, as_sets(self.worlds), (1 << WORLDS) - 1)
        picked = np.array([[holds[node] >> world & 1 for world in range(WORLDS)] for node in nodes])
        if len(nodes):
            none = 1 - np.add.reduceat(picked, starts[:-1]).repeat(np.diff(starts), axis=0)
            messages[:, -WORLDS:] = np.where((nodes == FALSE)[:, None], none, picked)
        totals = circuit.logs(np.vstack([own, messages, messages]), None)[0][0]
        found = np.exp(totals.clip(max=1.0))
        is_equal = np.arange(len(found)) >= (len(found) - WORLDS if len(nodes) else 0)
        if (found < exact - 1e-9).any() or not np.allclose(found[is_equal], exact[is_equal], atol=1e-9):
            raise Fault("wrong relaxation", f"{found} for {exact}")
        self.counts["copies in relaxations"] += len(starts) - 1

    def __str__(self):
        return f"// {self.latest}\n// a graph of the family {self.family} with {len(self.graph.left):,} derivations"
