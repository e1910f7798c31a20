"""Provenances that keep the k best proofs of each tuple and count them exactly."""

from dataclasses import dataclass, replace
from operator import ge

import numpy as np

from pecten.counting.circuit.choices import ROUNDING
from pecten.errors import limit_error
from pecten.graph.cycles import uses_within_cycles
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.provenance.base import FIXED, Draws, Evaluation, Evaluator, Provenance
from pecten.provenance.proofs.choice import SHORT_LIST, SHORT_LIST_WORDS
from pecten.provenance.proofs.complements import with_lazy_negation
from pecten.provenance.proofs.count import count_many, counting_words, pull_back
from pecten.provenance.proofs.goals import NO_AIM, aimed
from pecten.provenance.proofs.search import SCRATCH_NODES, search
from pecten.provenance.proofs.splitting import by_roots_if_alone
from pecten.provenance.proofs.store import CODE, NODE_WORDS, PROOF_WORDS, positioned
from pecten.runtime.jit import Array
from pecten.runtime.memory import available_memory
from pecten.runtime.pointers import address_of
from pecten.runtime.threads import in_threads, split, thread_count

EVERY_PROOF = 1 << 40
WORTH_THREADS = 120_000  # Derivations times samples times k: about a millisecond.
WORTH_SPLITTING = 150_000  # Derivations times k.
WORTH_WATCHING = 3_000_000
REUSED_BYTES = 128 << 20

# Touching fresh memory costs more than a small search does, so workspaces are handed on from call to call.
_idle_memory: list[tuple[Array, ...]] = []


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
            return evaluator._search(
                weights, samples, self.seed, False, np.empty(shape), np.empty(shape, np.bool_), stop
            )[1]

        return _listed(in_threads(find, [range(len(weights))], "Finding proofs"), *shape)


class ProofEvaluator:
    def __init__(self, provenance: TopK, graph: Graph) -> None:
        self.provenance = provenance
        self.graph, self.negated = with_lazy_negation(graph) if provenance.clauses else (graph, None)
        graph = self.graph
        positions, position_of, grouped = positioned(graph.kinds, graph.groups, graph.free)
        self._used, self._counting_words = len(positions), counting_words(len(position_of))
        self._work = (len(graph.left) * (1 + 3 * graph.is_cyclic) + 4 * len(graph.roots)) * provenance.k
        fills_roots = provenance.k <= SHORT_LIST and not provenance.seed
        graph, aim = aimed(graph, positions, position_of) if fills_roots else (graph, NO_AIM)
        self._structure = (
            graph.kinds,
            graph.starts,
            graph.left,
            graph.right,
            graph.cycle_ends,
            graph.roots,
            *uses_within_cycles(graph),
            *aim,
            positions,
            position_of,
            grouped,
        )
        proofs = min(provenance.k, 16)
        self._room = [  # First guesses, in words, in the order of the bits of FULL.
            PROOF_WORDS * (proofs * len(graph.kinds) + 256),
            8 * proofs * len(graph.kinds) + 4096,
            SHORT_LIST_WORDS + 4 * proofs * min(len(graph.left), 1 << 20) + 4096,
            16 * proofs * len(graph.roots),
        ]

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        shape = (len(weights), len(self.graph.roots))
        values, kept = np.empty(shape), np.empty(shape, np.bool_)
        work = self._work * len(weights)
        parts = split(len(weights), thread_count()) if work > WORTH_THREADS else [range(len(weights))]
        seed = self.provenance.seed
        if seed and not draws.repeats:
            seed = draws.seed % (1 << 62) + 1
        in_logs = log and self.negated is None

        def run(samples: range, stop: Array) -> tuple[list[Array], Array]:
            partials, exported = self._search(weights, samples, seed, gradient, values, kept, stop)
            if in_logs:
                partials.view(np.float64)[2::3] /= values.ravel()[partials[::3]]
                with np.errstate(divide="ignore"):
                    np.log(values[samples.start : samples.stop], out=values[samples.start : samples.stop])
            counted = [self._count(exported, weights, in_logs, values, stop)] if len(exported) else []
            return [partials, *counted], exported

        found = in_threads(run, parts, "Finding proofs", brief=work < WORTH_WATCHING and self.provenance.k <= 16)
        slopes = None
        if self.negated is not None:
            values[self.negated & (values > 1 - ROUNDING)] = 1  # Or what is impossible would keep a tiny weight.
            kept = np.where(self.negated, ~(kept & (values == 1)) | gradient, kept)
            values, slopes = np.where(self.negated, 1 - values, values), np.where(self.negated, -1.0, 1.0)
            if log:
                with np.errstate(divide="ignore"):
                    values, slopes = np.log(values), np.where(values > 0, slopes / values, 0)

        def backward(seeds: Array) -> Array:
            gradients = np.zeros(weights.shape)
            for pieces, _ in found:
                for partials in pieces:
                    pull_back(partials, seeds if slopes is None else seeds * slopes, gradients)
            return gradients

        proofs = _listed([exported for _, exported in found], *shape) if self.provenance.gives_proofs else None
        return Evaluation(values, kept, backward if gradient else None, proofs=proofs)

    def _search(
        self, weights: Array, samples: range, seed: int, gradient: bool, values: Array, kept: Array, stop: Array
    ) -> tuple[Array, Array]:
        provenance = self.provenance
        while True:
            proof_room, sizes = self._sizes(len(samples))
            memory = _workspace(sizes)
            settings = (samples.start, samples.stop, provenance.k, seed, provenance.gives_proofs, gradient)
            partials, exported = search(*self._structure, weights, *settings, memory, proof_room, values, kept, stop)
            if partials >= 0:
                result = memory[-2][:partials].copy(), memory[-1][:exported].copy()
                if 8 * sum(map(len, memory)) < REUSED_BYTES:
                    _idle_memory.append(memory)
                return result
            del memory
            self._grow(-partials, available_memory() * len(samples) // len(weights) // 8)

    def _grow(self, full_parts: int, free_words: int) -> None:
        """Enlarge the parts whose bits are set: fourfold, or as far as the memory allows."""
        full = [part for part in range(len(self._room)) if full_parts >> part & 1]
        factor = min(4, free_words / sum(self._room[part] for part in full))
        if factor < 1.25:
            raise limit_error("too-many-proofs", "the proofs do not fit in memory", "use a smaller `k`")
        self._room = [int(room * factor) // 8 * 8 if part in full else room for part, room in enumerate(self._room)]

    def _sizes(self, samples: int) -> tuple[int, tuple[int, ...]]:
        """The words of the store that are for proofs, and the words of each part of a workspace."""
        proofs, lists, heap, output = self._room
        used, nodes = self._used, len(self.graph.kinds) + SCRATCH_NODES
        output = 6 * used + output * samples
        working = (NODE_WORDS * nodes, nodes + 1, 2 * used, self._counting_words)
        return proofs, (proofs + lists + 2 * used, heap, *working, output, output)

    def _count(self, exported: Array, weights: Array, log: bool, values: Array, stop: Array) -> Array:
        partials = np.empty(3 * len(exported), np.int64)
        written = count_many(exported, weights, values.shape[1], log, values, partials, stop)
        if written < 0:
            raise limit_error("too-many-proofs", "the kept proofs are too many to count exactly", "use a smaller `k`")
        return partials[:written]


def _workspace(sizes: tuple[int, ...]) -> tuple[Array, ...]:
    try:
        idle = _idle_memory.pop()
    except IndexError:
        return tuple(map(_aligned, sizes))
    if all(map(ge, map(len, idle), sizes)):
        return idle
    return tuple([part if len(part) >= size else _aligned(size) for part, size in zip(idle, sizes)])


def _aligned(size: int) -> Array:
    """Words that start a cache line, so that no set of a proof lies across two."""
    words = np.empty(size + 8, np.int64)
    return words[-address_of(words) % 64 // 8 :][:size]


def _listed(exports: list[Array], samples: int, roots: int) -> list[list[list[list[tuple[bool, int]]]]]:
    listed: list[list[list[list[tuple[bool, int]]]]] = [[[] for _ in range(roots)] for _ in range(samples)]
    stream = iter(np.concatenate(exports).tolist())
    for slot in stream:
        for _ in range(next(stream)):
            literals = [next(stream) for _ in range(next(stream))]
            listed[slot // roots][slot % roots].append([(not each & 1, (each & CODE) >> 1) for each in literals])
    return listed
