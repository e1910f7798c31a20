"""Provenances that keep the k best proofs of each tuple and count them exactly."""

from dataclasses import dataclass, replace

import numpy as np

from pecten.counting.circuit.choices import ROUNDING
from pecten.errors import limit_error
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.provenance.base import FIXED, Draws, Evaluation, Evaluator, Provenance
from pecten.provenance.proofs.complements import with_lazy_negation
from pecten.provenance.proofs.count import count_many, pull_back
from pecten.provenance.proofs.linked.search import LinkedSearch, is_better_linked
from pecten.provenance.proofs.set_search import Asked, SetSearch
from pecten.provenance.proofs.splitting import by_roots_if_alone
from pecten.provenance.proofs.store import CODE
from pecten.runtime.jit import Array
from pecten.runtime.threads import in_threads, split, thread_count

EVERY_PROOF = 1 << 40
WORTH_THREADS = 120_000  # Derivations times samples times k: about a millisecond.
WORTH_SPLITTING = 150_000  # Derivations times k.
WORTH_WATCHING = 3_000_000


@dataclass(frozen=True, kw_only=True)
class TopK(Provenance):
    k: int
    seed: int = 0  # If not 0, proofs are drawn by score and not taken in order.
    clauses: bool = False  # Keep a negated formula as it is, for as long as possible.

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        return by_roots_if_alone(graph, lambda part: ProofEvaluator(self, part), WORTH_SPLITTING // self.k)

    def proofs(self, graph: Graph, weights: Array) -> list[list[list[list[tuple[bool, int]]]]]:
        """By sample and root, the kept proofs as lists of (positive, variable). They are not counted."""
        evaluator = ProofEvaluator(replace(self, gives_proofs=True, clauses=False), graph)
        shape = (len(weights), len(graph.roots))

        def find(samples: range, stop: Array) -> Array:
            asked = Asked(weights, samples, self.seed, exports_all=True, gradient=False)
            return evaluator.search(asked, np.empty(shape), np.empty(shape, np.bool_), stop)[1]

        return _listed(in_threads(find, [range(len(weights))], "Finding proofs"), *shape)


class ProofEvaluator:
    def __init__(self, provenance: TopK, graph: Graph) -> None:
        self.provenance = provenance
        self.graph, self.negated = with_lazy_negation(graph) if provenance.clauses else (graph, None)
        graph = self.graph
        self._work = (len(graph.left) * (1 + 3 * graph.is_cyclic) + 4 * len(graph.roots)) * provenance.k
        is_linked = not provenance.seed and is_better_linked(graph, provenance.k)
        self.search = (
            LinkedSearch(graph, provenance.k) if is_linked else SetSearch(graph, provenance.k, bool(provenance.seed))
        )

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        shape = (len(weights), len(self.graph.roots))
        values, kept = np.empty(shape), np.empty(shape, np.bool_)
        work = self._work * len(weights)
        parts = split(len(weights), thread_count()) if work > WORTH_THREADS else [range(len(weights))]
        seed = self.provenance.seed
        if seed and not draws.repeats:
            seed = draws.seed % (1 << 62) + 1
        exports_all = self.provenance.gives_proofs
        in_logs = log and self.negated is None

        def run(samples: range, stop: Array) -> tuple[list[Array], Array]:
            partials, exported = self.search(Asked(weights, samples, seed, exports_all, gradient), values, kept, stop)
            if in_logs:
                partials.view(np.float64)[2::3] /= values.ravel()[partials[::3]]
                with np.errstate(divide="ignore"):
                    np.log(values[samples.start : samples.stop], out=values[samples.start : samples.stop])
            counted = [self._count(exported, weights, in_logs, values, stop)] if len(exported) else []
            return [partials, *counted], exported

        found = in_threads(run, parts, "Finding proofs", brief=work < WORTH_WATCHING and self.provenance.k <= 16)
        by_value = None
        if self.negated is not None:
            values[self.negated & (values > 1 - ROUNDING)] = 1  # Or what is impossible would keep a tiny weight.
            kept = np.where(self.negated, ~(kept & (values == 1)) | gradient, kept)
            values, by_value = np.where(self.negated, 1 - values, values), np.where(self.negated, -1.0, 1.0)
            if log:
                with np.errstate(divide="ignore"):
                    values, by_value = np.log(values), np.where(values > 0, by_value / values, 0)

        def backward(seeds: Array) -> Array:
            gradients = np.zeros(weights.shape)
            for pieces, _ in found:
                for partials in pieces:
                    pull_back(partials, seeds if by_value is None else seeds * by_value, gradients)
            return gradients

        proofs = _listed([exported for _, exported in found], *shape) if self.provenance.gives_proofs else None
        return Evaluation(values, kept, backward if gradient else None, proofs=proofs)

    def _count(self, exported: Array, weights: Array, log: bool, values: Array, stop: Array) -> Array:
        partials = np.empty(3 * len(exported), np.int64)
        written = count_many(exported, weights, values.shape[1], log, values, partials, stop)
        if written < 0:
            raise limit_error("too-many-proofs", "the kept proofs are too many to count exactly", "use a smaller `k`")
        return partials[:written]


def _listed(exports: list[Array], samples: int, roots: int) -> list[list[list[list[tuple[bool, int]]]]]:
    listed: list[list[list[list[tuple[bool, int]]]]] = [[[] for _ in range(roots)] for _ in range(samples)]
    stream = iter(np.concatenate(exports).tolist())
    for slot in stream:
        for _ in range(next(stream)):
            literals = [next(stream) for _ in range(next(stream))]
            listed[slot // roots][slot % roots].append([(not each & 1, (each & CODE) >> 1) for each in literals])
    return listed
