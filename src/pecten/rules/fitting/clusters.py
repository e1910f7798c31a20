"""Clusters of rules that predict the same facts, as in SAFRAN. Similarity is Jaccard's, estimated by MinHash."""

from dataclasses import dataclass

import numpy as np

from pecten.rules.graph import Edges, pointed
from pecten.rules.grounding import NONE, SELF, chain_buffers, load_chain, reach, satisfying, scratch_in
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.table import BODY, CONSTANT, END, HEAD
from pecten.runtime.jit import Array, int64, lean_kernel
from pecten.runtime.pointers import i32_pointer
from pecten.runtime.structures.slots import home, mixed
from pecten.runtime.structures.unions import unite

THRESHOLDS = (0.1, 0.3, 0.5, 0.8)
_BINS, _EMPTY = 32, (1 << 31) - 1
_STARTS, _STEPS = 48, 20_000


@lean_kernel
def _sign(
    edges: Edges, rows: Array, chains: Array, starts: Array, identity: bool, memory: Array, buffer: Array,
    members: Array, signatures: Array,
) -> None:  # fmt: skip
    """The least hash, in each bin, of each rule's predictions. Path rules are followed from `starts` only."""
    g, w, chain, out = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(buffer), i32_pointer(members)
    for rule in range(len(rows)):
        constant, length = rows[rule, CONSTANT] + 0, load_chain(chain, chains, rows[rule, BODY], False)
        for start in range(len(starts) if constant == NONE else min(1, length)):
            if constant == NONE:
                other, side = starts[start] + 0, 1
                found = reach(g, w, other, chain, length, identity, constant, int64(_STEPS // 8), out)
            else:
                other, side = constant, rows[rule, HEAD] & 1
                found = satisfying(g, w, chain, length, identity, constant, rows[rule, END] + 0, int64(_STEPS), out)
            for i in range(found):
                fixed = out[i] if other == SELF else other
                value = home(mixed(0, fixed * g.entities + out[i] if side else out[i] * g.entities + fixed), 36)
                signatures[rule, value % _BINS] = min(signatures[rule, value % _BINS], value // _BINS)


@lean_kernel
def _join(signatures: Array, order: Array, column: int, thresholds: Array, parents: Array) -> None:
    """Compare each rule with the few before it in `order` that share its hash in `column`."""
    for i in range(1, len(order)):
        for j in range(max(0, i - 3), i):
            first, second, shared, either = order[i], order[j], 0, 0
            if signatures[first, column] != signatures[second, column] or signatures[first, column] == _EMPTY:
                continue
            for k in range(_BINS):
                filled = signatures[first, k] != _EMPTY or signatures[second, k] != _EMPTY
                shared, either = shared + (filled and signatures[first, k] == signatures[second, k]), either + filled
            for level in range(len(thresholds)):
                if shared >= thresholds[level] * either:
                    unite(parents[level], first, second)


@dataclass(frozen=True)
class ClusterRules:
    """A task: for the rules of one relation, a row of cluster numbers for each of THRESHOLDS."""

    label: int

    def run(self, ranker: Ranker) -> Array:
        """Join rules whose signatures agree in enough bins."""
        graph, table = ranker.graph, ranker.table[ranker.rules_of(self.label)]
        subjects = graph.subjects(self.label)
        starts = subjects[:: len(subjects) // _STARTS + 1].copy()
        signatures = np.full((len(table), _BINS), _EMPTY, np.int32)
        buffers = chain_buffers(graph, table.chains.shape[1])
        _sign(graph.edges, table.rows, table.chains, starts, ranker.rules.object_identity, *buffers, signatures)
        parents = np.tile(np.arange(len(table)), (len(THRESHOLDS), 1))
        for column in range(_BINS):
            order = np.argsort(signatures[:, column].astype(np.int64) << 32 | signatures[:, column - 1], kind="stable")
            _join(signatures, order, column, np.array(THRESHOLDS), parents)
        while not np.array_equal(parents, roots := np.take_along_axis(parents, parents, 1)):
            parents = roots
        return parents
