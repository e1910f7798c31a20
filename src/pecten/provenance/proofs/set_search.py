"""The memory for `search`, in which each proof has its own sets of literals."""

from operator import ge
from typing import NamedTuple

from pecten.errors import limit_error
from pecten.graph.cycles import uses_within_cycles
from pecten.graph.graph import Graph
from pecten.provenance.proofs.choice import SHORT_LIST, SHORT_LIST_WORDS
from pecten.provenance.proofs.count import counting_words
from pecten.provenance.proofs.goals import NO_AIM, aimed
from pecten.provenance.proofs.search import SCRATCH_NODES, SearchLayout, SearchRequest, SearchWorkspace, search
from pecten.provenance.proofs.store import NODE_WORDS, PROOF_WORDS, positioned
from pecten.runtime.jit import Array
from pecten.runtime.memory import available_memory
from pecten.runtime.pointers import aligned_words

REUSED_BYTES = 128 << 20

# Touching fresh memory costs more than a small search does, so workspaces are handed on from call to call.
_idle_memory: list[SearchWorkspace] = []


class Asked(NamedTuple):
    """The samples to search, and what to give for them."""

    weights: Array
    samples: range
    seed: int
    exports_all: bool  # Whether every root's proofs are wanted, and not only those that are hard to count.
    gradient: bool


class SetSearch:
    """For one graph and k."""

    def __init__(self, graph: Graph, k: int, draws: bool) -> None:
        positions, position_of, grouped = positioned(graph.kinds, graph.groups, graph.free)
        graph, aim = aimed(graph, positions, position_of) if k <= SHORT_LIST and not draws else (graph, NO_AIM)
        use_starts, uses = uses_within_cycles(graph)
        self._layout, self._k = SearchLayout(graph, use_starts, uses, aim, positions, position_of, grouped), k
        proofs = min(k, 16)
        self._room = [  # First guesses, in words, in the order of the bits of FULL.
            PROOF_WORDS * (proofs * len(graph.kinds) + 256),
            8 * proofs * len(graph.kinds) + 4096,
            SHORT_LIST_WORDS + 4 * proofs * min(len(graph.left), 1 << 20) + 4096,
            16 * proofs * len(graph.roots),
        ]

    def __call__(self, asked: Asked, values: Array, kept: Array, stop: Array) -> tuple[Array, Array]:
        """Fill the samples' rows of `values` and `kept`, and return the partial derivatives and the exports."""
        weights, samples, seed, exports_all, gradient = asked
        while True:
            proof_room, sizes = self._sizes(len(samples))
            memory = _workspace(sizes)
            request = SearchRequest(
                weights, samples.start, samples.stop, self._k, seed, exports_all, gradient, proof_room
            )
            partials, exported = search(self._layout, request, memory, values, kept, stop)
            if partials >= 0:
                result = memory.partials[:partials].copy(), memory.exports[:exported].copy()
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
        used, nodes = len(self._layout.positions), len(self._layout.graph.kinds) + SCRATCH_NODES
        output = 6 * used + output * samples
        working = (NODE_WORDS * nodes, nodes + 1, 2 * used, counting_words(len(self._layout.position_of)))
        return proofs, (proofs + lists + 2 * used, heap, *working, output, output)


def _workspace(sizes: tuple[int, ...]) -> SearchWorkspace:
    try:
        idle = _idle_memory.pop()
    except IndexError:
        return SearchWorkspace(*map(aligned_words, sizes))
    if all(map(ge, map(len, idle), sizes)):
        return idle
    return SearchWorkspace(*[part if len(part) >= size else aligned_words(size) for part, size in zip(idle, sizes)])
