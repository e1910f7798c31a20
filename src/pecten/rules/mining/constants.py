"""Counting rules with a constant in the head, exactly.

A *feature* is a body of at most one atom, and so a set of entities. Features are numbered: first p(X,d) for each
group, then p(X,X) for each label, then p(X,A) for each label, then the empty body. One pass over the entities
that satisfy a head counts its support under every feature.
"""

from dataclasses import dataclass

import numpy as np

from pecten.rules.graph import Edges, KnowledgeGraph, Links, edges_of, group_of, groups_of, holds, pointed, step
from pecten.rules.grounding import NONE, SELF, STEPS, chain_buffers, load_chain, satisfying, scratch_in
from pecten.rules.settings import MiningSettings
from pecten.rules.table import ANSWERED, ASKED, BODY, CONSTANT, CORRECT, END, HEAD, PREDICTED, ROW_WIDTH, RuleTable
from pecten.rules.walks import CHAIN, LABEL, LAST, TARGET
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer
from pecten.runtime.structures.heaps import BestItems, keep_best

MOST_RULES_PER_HEAD = 200
HUB_DEGREE = 10_000
_MOST_PROBES = 2048
_DANGLING_HANDICAP = 10  # Such rules say little, so they need ten times the confidence and lose ties for room.


@dataclass(frozen=True)
class Heads:
    """Every head h(X,c) with enough entities, the largest first."""

    rows: Array  # int32[heads, 4]: label, constant, and the range of `members` that satisfy it.
    loops: Array  # The entities with p(X,X), by label; a range for SELF points here, and any other into `targets`.
    loop_starts: Array
    free_sizes: Array  # For each label, the entities that satisfy p(X,A).
    costs: Array  # The steps up to and including each head.

    @staticmethod
    def of(graph: KnowledgeGraph, wanted: Array, settings: MiningSettings) -> "Heads":
        """The heads whose labels are `wanted`."""
        g, (entities, labels, targets) = graph.edges, graph.directed_edges()
        looped = np.flatnonzero(entities == targets)
        looped = looped[np.argsort(labels[looped], kind="stable")]
        loop_starts = np.searchsorted(labels[looped], np.arange(graph.labels + 1)).astype(np.int32)
        free_sizes = np.diff(g.subject_starts)
        if settings.object_identity:
            alone = graph.group_sizes[graph.links.mirrors[looped]] == 1
            free_sizes -= np.bincount(labels[looped][alone] ^ 1, minlength=graph.labels).astype(np.int32)
        forward = np.arange(0, graph.labels, 2, dtype=np.int32)
        weights = np.minimum(graph.degrees, HUB_DEGREE).astype(np.int64) + 20
        chosen = np.flatnonzero(graph.group_sizes >= settings.min_support)
        ranges = (g.group_starts[chosen], g.group_starts[chosen + 1])
        rows = np.concatenate([
            np.stack([g.group_labels[chosen] ^ 1, graph.owners[chosen], *ranges], 1),
            np.stack([forward, np.full_like(forward, SELF), loop_starts[forward], loop_starts[forward + 1]], 1),
        ])  # fmt: skip
        sizes = rows[:, 3] - rows[:, 2]
        costs = np.concatenate(
            [np.add.reduceat(weights[targets], g.group_starts[:-1])[chosen], 100 * sizes[len(chosen) :]]
        )
        kept = np.flatnonzero(wanted[rows[:, 0]] & (sizes >= settings.min_support))
        # Heads of one relation and a like size stay together, because they share their PCA denominators.
        order = kept[
            np.argsort(rows[kept, 0] - (np.log2(sizes[kept]).astype(np.int64) >> 1) * graph.labels, kind="stable")
        ]
        return Heads(rows[order], entities[looped], loop_starts, free_sizes, np.cumsum(costs[order]))


@inline
def _count(support: Pointer, touched: Pointer, size: int, feature: int) -> int:
    touched[size] = feature
    support[feature] += 1
    return size + (support[feature] == 1)


@routine
def _count_features(
    g: Edges, links: Links, members: Pointer, first: int, stop: int, constant: int, identity: bool,
    support: Pointer, touched: Pointer,
) -> tuple[int, int]:  # fmt: skip
    """Add each member's features to `support`. Returns how many features were touched, and the steps.

    A hub is asked about the features that other members have, rather than made to list its own.
    """
    mirrors, loops, size, steps = i32_pointer(links.mirrors), len(links.owners), int64(0), 0
    for hubs in range(2):
        for i in range(first, stop):
            x = members[i] + 0
            low, high = edges_of(g, x)
            if (high - low > HUB_DEGREE) != (hubs == 1) or (identity and x == constant):
                continue
            probe = hubs == 1 and 16 * size < high - low
            steps += 16 * size if probe else high - low
            for j in range(size if probe else 0):
                feature = touched[j]
                if feature < loops and not (identity and links.owners[feature] == x):
                    support[feature] += holds(g, x, g.group_labels[feature] ^ 1, links.owners[feature] + 0)
            low, high = groups_of(g, x)
            for group in range(low, high):
                label, start, end = g.group_labels[group] + 0, g.group_starts[group], g.group_starts[group + 1]
                is_free, is_loop = not identity or end - start > 2, probe and holds(g, x, label, x)
                for edge in range(start, start if probe and end - start > 2 else end):
                    target = g.targets[edge]
                    is_loop |= target == x
                    is_free |= target != x and target != constant
                    if not probe and not (identity and target == x):
                        size = _count(support, touched, size, mirrors[edge] + 0)
                if is_loop and label & 1 == 0:
                    size = _count(support, touched, size, loops + label)
                if is_free:
                    size = _count(support, touched, size, loops + g.labels + label)
    return size, steps


@routine
def _only_through(g: Edges, constant: int, label: int, head: int) -> tuple[int, int]:
    """How many entities p(X,A) loses once X and A must differ from `constant`; and those with a `head` fact."""
    first, stop = step(g, constant, label)
    lost = 1 if stop - first > 1 or (first < stop and g.targets[first] != constant) else 0
    asked = lost * (group_of(g, constant, head) >= 0)
    first, stop = step(g, constant, label ^ 1)
    for edge in range(first, stop):
        x = g.targets[edge] + 0
        low, high = step(g, x, label)
        if x != constant and (
            high - low == 1 or (high - low == 2 and (g.targets[low] == x or g.targets[low + 1] == x))
        ):
            lost += 1
            asked += group_of(g, x, head) >= 0
    return lost, asked


@routine
def _count_asked(g: Edges, members: Pointer, first: int, stop: int, head: int) -> int:
    """How many of the members have some `head` fact; an estimate if they are very many."""
    stride, asked, probes = (stop - first) // _MOST_PROBES + 1, 0, 0
    for i in range(first, stop, stride):
        asked += group_of(g, members[i], head) >= 0
        probes += 1
    return asked * (stop - first) // max(probes, 1)


@lean_kernel
def _count_heads(
    edges: Edges, links: Links, heads: Array, loops: Array, loop_starts: Array, free_sizes: Array, walkable: Array,
    kinds: tuple[bool, bool, bool], identity: bool, least: int, confidence: float,
    counters: Array, touched_array: Array, memo: Array, best: BestItems, out: Array,
) -> tuple[int, int]:  # fmt: skip
    """Write the best rules of each head to `out`, with a label as BODY or `labels` for none. Returns (rules, steps)."""
    g, support, touched, rules, steps = pointed(edges), i32_pointer(counters), i32_pointer(touched_array), int64(0), 0
    grounded, acyclic, zero = kinds
    first_loop, first_free = len(links.owners), len(links.owners) + g.labels
    for h in range(len(heads)):
        head, constant, first, stop = heads[h, 0] + 0, heads[h, 1] + 0, heads[h, 2] + 0, heads[h, 3] + 0
        members = i32_pointer(loops) if constant == SELF else g.targets
        size, spent = _count_features(g, links, members, first, stop, constant, identity, support, touched)
        steps += spent + 2 * size
        room, kept, excludes = min(MOST_RULES_PER_HEAD, 4 * (stop - first) + 8), int64(0), identity and constant >= 0
        for i in range(size):
            feature = touched[i] + 0
            if support[feature] < least:
                continue
            if feature < first_loop:
                label, total = g.group_labels[feature] ^ 1, g.group_starts[feature + 1] - g.group_starts[feature]
                allowed = acyclic if links.owners[feature] != constant else grounded and label != head
            elif feature < first_free:
                label, total = (
                    feature - first_loop,
                    loop_starts[feature - first_loop + 1] - loop_starts[feature - first_loop],
                )
                allowed = acyclic and not (constant == SELF and label == head)
            else:
                label, total = feature - first_free, _DANGLING_HANDICAP * free_sizes[feature - first_free]
                allowed = acyclic and (identity or (label != head and (constant != SELF or label != head ^ 1)))
            if allowed and walkable[label] and support[feature] >= confidence * total:
                kept = keep_best(best, kept, room, support[feature] / (total + 5), feature)
        for i in range(kept):
            feature, lost, lost_asked = best.items[i] + 0, 0, 0
            if feature < first_loop:
                label, end, members = g.group_labels[feature] ^ 1, links.owners[feature] + 0, g.targets
                low, high = g.group_starts[feature] + 0, g.group_starts[feature + 1] + 0
                for other in (end, constant):
                    if identity and other >= 0 and not (lost and end == constant) and holds(g, other, label, end):
                        lost, lost_asked = lost + 1, lost_asked + (group_of(g, other, head) >= 0)
            elif feature < first_free:
                label, end, members = feature - first_loop, SELF, i32_pointer(loops)
                low, high = loop_starts[label] + 0, loop_starts[label + 1] + 0
                if excludes and holds(g, constant, label, constant):
                    lost, lost_asked = 1, 0 + (group_of(g, constant, head) >= 0)
            else:
                label, end, members = feature - first_free, NONE, g.subjects
                low, high = g.subject_starts[label] + 0, g.subject_starts[label + 1] + 0
                if excludes:
                    lost, lost_asked = _only_through(g, constant, label, head)
                lost += high - low - free_sizes[label]
                for j in range(loop_starts[label], loop_starts[label + 1] if identity else 0):
                    start, after = step(g, loops[j], label)
                    lost_asked += after - start == 1 and group_of(g, loops[j], head) >= 0
            if memo[feature, 0] != head + 1:
                memo[feature, 0], memo[feature, 1] = head + 1, _count_asked(g, members, low, high, head)
                steps += min(high - low, _MOST_PROBES)
            asked = min(max(memo[feature, 1] - lost_asked, support[feature]), high - low - lost)
            _write(out, rules, head, label, constant, end, high - low - lost, support[feature] + 0, asked)
            rules += 1
        for i in range(size):
            support[touched[i]] = 0
        if zero and constant >= 0:
            correct = stop - first - (identity and holds(g, constant, head, constant))
            total = (
                g.subject_starts[head + 1] - g.subject_starts[head] - (identity and group_of(g, constant, head) >= 0)
            )
            if correct >= least and correct >= confidence * total:
                _write(out, rules, head, g.labels, constant, NONE + 0, total + 0, correct, total + 0)
                rules += 1
        steps += 20 * kept
    return rules, steps


@inline
def _write(
    out: Array, rule: int, head: int, body: int, constant: int, end: int, predicted: int, correct: int, asked: int
) -> None:
    out[rule, HEAD], out[rule, BODY], out[rule, CONSTANT], out[rule, END] = head, body, constant, end
    out[rule, PREDICTED], out[rule, ASKED], out[rule, ASKED + 1] = predicted, asked, predicted
    out[rule, CORRECT] = out[rule, ANSWERED] = out[rule, ANSWERED + 1] = correct


@dataclass(frozen=True)
class CountHeads:
    """A task: the best rules with at most one atom for each of `heads.rows`; and the steps taken."""

    heads: Heads
    walkable: Array
    settings: MiningSettings

    def run(self, graph: KnowledgeGraph) -> tuple[RuleTable, int]:
        """One pass over each head's entities."""
        s, heads, features = self.settings, self.heads, len(graph.owners) + 2 * graph.labels + 1
        room = np.minimum(MOST_RULES_PER_HEAD, 4 * (heads.rows[:, 3] - heads.rows[:, 2]) + 8) + 1
        out = np.zeros((room.sum(), ROW_WIDTH), np.int32)
        rules, steps = _count_heads(
            graph.edges, graph.links, heads.rows, heads.loops, heads.loop_starts, heads.free_sizes, self.walkable,
            (s.grounded_length > 0, s.acyclic_length > 0, s.zero_rules), s.object_identity, s.min_support,
            float(s.min_confidence), np.zeros(features, np.int32), np.empty(features, np.int32),
            np.zeros((features, 2), np.int32), BestItems.empty(MOST_RULES_PER_HEAD), out,
        )  # fmt: skip
        chains = np.append(np.arange(graph.labels), NONE).astype(np.int32)[:, None]
        return RuleTable.of_chains(out[:rules].copy(), chains), steps


@lean_kernel
def _count_each(
    edges: Edges, walks: Array, chains: Array, identity: bool, effort: int, memory: Array, buffer: Array,
    members: Array, out: Array,
) -> int:  # fmt: skip
    g, w, chain = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(buffer)
    for rule in range(len(walks)):
        head, constant, end = walks[rule, LABEL] + 0, walks[rule, TARGET] + 0, walks[rule, LAST] + 0
        length = load_chain(chain, chains, rule, False)
        if length:
            found = satisfying(g, w, chain, length, identity, constant, end, effort, i32_pointer(members))
        else:  # A rule without a body is counted on the entities that have its relation.
            found = 0
            for i in range(g.subject_starts[head], g.subject_starts[head + 1]):
                members[found] = g.subjects[i]
                found += not (identity and g.subjects[i] == constant)
        correct = asked = 0
        for i in range(found):
            correct += holds(g, members[i] + 0, head, members[i] + 0 if constant == SELF else constant)
            asked += group_of(g, members[i], head) >= 0
        _write(out, rule, head, rule, constant, end, found, correct, asked)
    return w.state[STEPS]


@dataclass(frozen=True)
class CountLongRules:
    """A task: rules with a constant, each given as a walk. One that takes over `max_steps` to count is left out."""

    walks: Array
    settings: MiningSettings
    max_steps: int

    def run(self, graph: KnowledgeGraph) -> tuple[RuleTable, int]:
        """Ground each rule by itself."""
        s, chains = self.settings, np.ascontiguousarray(self.walks[:, CHAIN:])
        out = np.zeros((len(chains), ROW_WIDTH), np.int32)
        buffers = chain_buffers(graph, chains.shape[1])
        steps = _count_each(graph.edges, self.walks, chains, s.object_identity, self.max_steps, *buffers, out)
        kept = (out[:, CORRECT] >= s.min_support) & (out[:, CORRECT] >= s.min_confidence * out[:, PREDICTED])
        return RuleTable.of_chains(out[kept], chains), steps
