"""When proofs are linked, and the memory for that."""

import numpy as np

from pecten.errors import limit_error
from pecten.graph.cycles import uses_within_cycles
from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, STORED
from pecten.provenance.proofs.choice import SHORT_LIST
from pecten.provenance.proofs.count import counting_words
from pecten.provenance.proofs.goals import NODES_A_ROOT
from pecten.provenance.proofs.linked import store as ls
from pecten.provenance.proofs.linked.kernels import Counted, Cycles, LinkedMemory, Literals, count_roots, find_proofs
from pecten.provenance.proofs.linked.repeats import repeatable_groups
from pecten.provenance.proofs.set_search import Asked
from pecten.provenance.proofs.store import PROOF_WORDS
from pecten.runtime.jit import Array
from pecten.runtime.memory import available_memory
from pecten.runtime.pointers import empty_words
from pecten.runtime.structures import buckets

LEAST_FOR_ONE = 20_000  # The size from which an acyclic graph is searched in this way, if k is 1.
LEAST_ON_CYCLES = 300_000  # The same for the nodes of a cyclic one times k.
LARGE_CYCLE = 5000
MOST_SET_WORDS, ALL_SET_WORDS = 32, 1 << 25  # For one proof, and for all together.
OUTPUT_WORDS = 1 << 20


def is_better_linked(graph: Graph, k: int) -> bool:
    """Whether linked proofs can serve this graph, and beat those of `proofs.search`."""
    if graph.is_cyclic:
        has_many_roots = len(graph.roots) * NODES_A_ROOT > len(graph.kinds)
        is_worth_it = has_many_roots and k <= SHORT_LIST and len(graph.kinds) * k >= LEAST_ON_CYCLES
    else:
        is_worth_it = k == 1 and graph.size >= LEAST_FOR_ONE
    return is_worth_it and can_be_linked(graph)


def can_be_linked(graph: Graph) -> bool:
    """Whether the graph negates only inputs that exclude no other."""
    negated = graph.kinds[graph.left[graph.starts[:-1][graph.kinds == NOT]]]
    if (negated < 0).any() or (graph.kinds == STORED).any():
        return False
    return bool((np.bincount(graph.groups)[graph.groups[negated]] == 1).all())


class LinkedSearch:
    """For one graph and k."""

    def __init__(self, graph: Graph, k: int) -> None:
        self._graph, self._k = graph, k
        use_starts, uses = uses_within_cycles(graph)
        self._cycles = Cycles(use_starts, uses, LARGE_CYCLE)
        self._room = 1.0  # It grows whenever some memory turns out to be too small.
        # Touching fresh memory costs as much as a search for one proof, so a layer keeps it from step to step.
        self._idle_memory: list[LinkedMemory] = []
        self._literals, self._leaves = _leaves(graph, k)

    def __call__(self, asked: Asked, values: Array, kept: Array, stop: Array) -> tuple[Array, Array]:
        """As `SetSearch`."""
        weights, samples, _, exports_all, gradient = asked
        graph, variables = self._graph, weights.shape[1]
        try:
            memory = self._idle_memory.pop()
        except IndexError:
            memory = self._memory()
        one_root = PROOF_WORDS + SHORT_LIST * (variables + PROOF_WORDS)
        partials, exported = (
            np.empty(OUTPUT_WORDS + 3 * one_root, np.int64),
            np.empty(OUTPUT_WORDS + one_root, np.int64),
        )
        scratch = np.empty(counting_words(variables), np.int64)
        scratch[:variables] = -1
        rooms = (partials, exported, np.empty(one_root, np.int64), scratch)
        all_partials, all_exports = [partials[:0]], [exported[:0]]
        for sample in samples:
            while not find_proofs(graph, self._cycles, self._literals, memory, weights[sample], self._k, stop):
                del memory
                self._room *= 3
                memory = self._memory()
            out = Counted(values[sample], kept[sample], *rooms, sample * len(graph.roots), exports_all, gradient)
            root = 0
            while root < len(graph.roots) and not stop[0]:
                root, *used = count_roots(graph.roots, self._literals, memory, weights[sample], out, root)
                all_partials.append(partials[: used[0]].copy())
                all_exports.append(exported[: used[1]].copy())
        if not stop[0]:
            self._idle_memory.append(memory)
        return np.concatenate(all_partials), np.concatenate(all_exports)

    def _memory(self) -> LinkedMemory:
        """Most of it is never written, and so costs nothing."""
        graph, k, leaves = self._graph, self._k, self._leaves
        nodes, size = len(graph.kinds), leaves.shape[1]
        proofs = min(len(leaves) + int(self._room * k * nodes), (1 << 31) - 1)
        candidates = int(self._room * k * min(len(graph.left), 1 << 19)) + 64
        waiting = int(self._room * 2 * k * len(graph.left)) if graph.is_cyclic else 0
        if self._room > 1 and 8 * size * proofs + 32 * candidates + 4 * waiting > available_memory():
            raise limit_error("too-many-proofs", "the proofs do not fit in memory", "use a smaller `k`")
        state, records = np.zeros(ls.STATE_SIZE, np.int64), empty_words(proofs * size).reshape(proofs, size)
        state[ls.LIMIT], state[ls.HEAP_LIMIT], records[: len(leaves)] = proofs, candidates, leaves
        ends, blocks = buckets.queue_memory(waiting)
        return LinkedMemory(
            state,
            records,
            firsts=np.empty(nodes, np.int32),
            counts=np.empty(nodes, np.int32),
            least=np.empty(nodes, np.int64),
            chosen=np.zeros(len(graph.groups), np.int64),
            stack=np.empty(proofs + 2, np.int32),
            listed=np.empty(2 * len(leaves), np.int64),
            heap=np.empty(4 * candidates, np.int64),
            ends=ends,
            blocks=blocks,
        )


def _leaves(graph: Graph, k: int) -> tuple[Literals, Array]:
    """The literals, and the first proofs of a store but for their costs."""
    variables = np.lexsort((graph.free, graph.groups))
    of_variable = np.empty(len(variables), np.int32)
    of_variable[variables] = 2 * np.arange(len(variables))
    codes = np.repeat(graph.groups[variables] << 32 | graph.free[variables].astype(np.int64) << 31 | variables << 1, 2)
    codes[1::2] += 1
    groups = codes >> 32

    met = graph.kinds[graph.kinds >= 0]
    negated = graph.kinds[graph.left[graph.starts[:-1][graph.kinds == NOT]]]
    ranks, count = _ranks_as_met(graph.groups, met)
    # Absorption looks at every group, so only a search for one proof can leave some out.
    is_one_pass = k == 1 and not graph.is_cyclic
    repeats = repeatable_groups(graph, ranks, count) if is_one_pass else np.ones(count, np.bool_)
    used = np.union1d(of_variable[met], of_variable[negated] + 1)
    tracked = used[repeats[ranks[groups[used]]]]
    group_bits = (np.cumsum(repeats) - 1)[ranks[groups[tracked]]]

    most_words = max(2, min(MOST_SET_WORDS, ALL_SET_WORDS // (k * len(graph.kinds))))
    group_words, literal_words = -(-int(repeats.sum()) // 64), -(-len(tracked) // 64)
    if group_words + literal_words > most_words:
        group_words, literal_words = min(group_words, most_words, 8), 0
    leaves = np.zeros((ls.FIRST_LEAF + len(codes), ls.HEAD_WORDS + group_words + literal_words), np.int64)
    fields = leaves.view(np.int32)[ls.FIRST_LEAF :]
    fields[:, ls.LENGTH] = 1
    fields[:, ls.HASH] = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, len(codes))
    sets = leaves[ls.FIRST_LEAF :, ls.HEAD_WORDS :]
    if group_words:
        sets[tracked, group_bits // 64 % group_words] = 1 << group_bits % 64
    if literal_words:
        literal_bits = np.arange(len(tracked))
        sets[tracked, group_words + literal_bits // 64] = 1 << literal_bits % 64
    of_bit = tracked.astype(np.int32)
    return Literals(codes, groups.astype(np.int32), of_variable, of_bit, group_words, literal_words), leaves


def _ranks_as_met(groups: Array, met: Array) -> tuple[Array, int]:
    """A rank for each variable's group, and their number. Those of one sample or one region lie close together."""
    present, firsts = np.unique(groups[met], return_index=True)
    ranks = np.zeros(len(groups), np.int32)
    ranks[present[np.argsort(firsts)]] = np.arange(len(present))
    return ranks[groups], len(present)
