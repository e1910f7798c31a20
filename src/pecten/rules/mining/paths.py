"""Counting path rules. A body's pairs are found once, and credited to every relation that joins them."""

from dataclasses import dataclass

import numpy as np

from pecten.rules.graph import (
    Edges,
    KnowledgeGraph,
    Links,
    fetch_groups,
    fetch_links,
    group_of,
    links_between,
    pointed,
    step,
)
from pecten.rules.grounding import (
    MAX_LENGTH,
    NONE,
    STEPS,
    UNLIMITED,
    Scratch,
    count_walks,
    hide,
    load_chain,
    reach,
    scratch_in,
    scratch_memory,
)
from pecten.rules.settings import MiningSettings
from pecten.rules.table import (
    ANSWERED,
    ASKED,
    BODY,
    CONSTANT,
    CORRECT,
    END,
    HEAD,
    PREDICTED,
    ROW_WIDTH,
    RuleTable,
    reversed_chains,
)
from pecten.rules.walks import between, first_draw
from pecten.runtime.jit import Array, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, i32_pointer_at, stack_address, words
from pecten.runtime.structures.slots import mixed

_STRIDE = 2_147_483_659  # A prime above any count of entities, so its multiples visit each once.
_REPEATS_TO_STOP = 12
_TOGETHER = 64


@routine
def _all_pairs(
    g: Edges, w: Scratch, chain: Pointer, length: int, identity: bool, effort: int, pairs: Array, side: int
) -> int:
    """List every pair, with the chain's start in column `side`. Returns -1 as soon as that looks too costly."""
    first, count = g.subject_starts[chain[0]], g.subject_starts[chain[0] + 1] - g.subject_starts[chain[0]]
    before, found, place = w.state[STEPS], 0, 0
    stride = _STRIDE % max(count, 1)
    for i in range(count):
        spent = w.state[STEPS] - before
        if spent > effort >> 4 and spent * count > 2 * effort * i:
            return -1
        place += stride - count * (place + stride >= count)
        start = g.subjects[first + place] + 0
        ends = reach(g, w, start, chain, length, identity, int64(NONE), effort - spent, w.spare)
        if ends < 0:
            return -1
        for j in range(ends):
            pairs[found + j, side], pairs[found + j, 1 - side] = start, w.spare[j]
        found += ends
    return found


@routine
def _walk_together(edges: Edges, chain: Pointer, length: int, identity: bool, draw: int, walks: Array) -> None:
    """Column i of `walks[length + 2, _TOGETHER]` gets a random walk's entities, and last the steps that it took.

    A walk that fails ends in NONE. Walks advance side by side, so that their reads of the graph overlap.
    """
    g, rows, live = pointed(edges), i32_pointer(walks), i32_pointer_at(stack_address(_TOGETHER), 2 * _TOGETHER)
    first, stop, count = g.subject_starts[chain[0]], g.subject_starts[chain[0] + 1], _TOGETHER
    for i in range(_TOGETHER):
        rows[i] = live[_TOGETHER + i] = g.subjects[between(draw + 16 * i, first, stop)]
        live[i], rows[length * _TOGETHER + i] = i, NONE
    for depth in range(length):
        fetch_groups(edges, live, int64(_TOGETHER), _TOGETHER + count, chain[depth] + 0)
        before, count = count, 0
        for j in range(before):
            i, (low, high) = live[j], step(g, live[_TOGETHER + j], chain[depth])
            rows[(length + 1) * _TOGETHER + i] = depth + 1
            live[count], live[_TOGETHER + count] = i, between(draw + 16 * i + 1 + depth, low, high)
            count += low < high
        before, count = count, 0
        for j in range(before):
            i, entity, is_new = live[j], g.targets[live[_TOGETHER + j]], True
            for earlier in range(depth + 1 if identity else 0):
                is_new &= rows[earlier * _TOGETHER + i] != entity
            rows[(depth + 1) * _TOGETHER + i] = entity if is_new else NONE
            live[count], live[_TOGETHER + count] = i, entity
            count += is_new


@routine
def _sample_pairs(
    edges: Edges, w: Scratch, chain: Pointer, length: int, identity: bool, effort: int, pairs: Array, side: int,
    found: int, draw: int, slots: Array, walks: Array,
) -> int:  # fmt: skip
    """Add distinct pairs from random walks whose starts are uniform over entities, so that hubs weigh little."""
    enough, repeats, steps, tries, mask = found + effort // 40, 0, 0, 0, len(slots) - 1
    for slot in range(len(slots)):
        slots[slot] = NONE
    while found < enough and steps < effort >> 2 and repeats < _REPEATS_TO_STOP:
        walk, tries = tries % _TOGETHER, tries + 1
        if walk == 0:
            _walk_together(edges, chain, length, identity, draw + 16 * tries, walks)
        start, entity, steps = walks[0, walk] + 0, walks[length, walk] + 0, steps + walks[length + 1, walk]
        if entity >= 0:
            key = start * edges.entities + entity
            slot = mixed(0, key) >> 32 & mask
            while slots[slot] != NONE and slots[slot] != key:
                slot = (slot + 1) & mask
            repeats = repeats + 1 if slots[slot] == key else 0
            if repeats == 0:
                slots[slot], pairs[found, side], pairs[found, 1 - side] = key, start, entity
                found += 1
    w.state[STEPS] += 3 * steps
    return found


@routine
def _holds_without_itself(g: Edges, w: Scratch, chain: Pointer, length: int, x: int, label: int, y: int) -> bool:
    """Without object identity a body could prove a triple from that very triple."""
    uses = False
    for i in range(length):
        uses |= chain[i] >> 1 == label >> 1
    if not uses:
        return True
    hide(w, x, label, y)
    found = count_walks(g, w, x, chain, length, int64(UNLIMITED), w.spare)
    hide(w, x, label, int64(NONE))
    while found > 0 and w.spare[found - 1] != y:
        found -= 1
    return found > 0


@lean_kernel
def _count_bodies(
    edges: Edges, links: Links, chains: Array, body: int, wanted: Array, identity: bool, effort: int, support: int,
    confidence: float, draw: int, memory: Array, buffer: Array, pairs: Array, slots: Array, walks: Array, tally: Array,
    out: Array,
) -> tuple[int, int, int]:  # fmt: skip
    """Write rules for the chains from `body` on, while `out` has room. Returns (next body, rules, steps so far).

    A rule with an inverse label as its head is still to be turned round.
    """
    g, w, chain, rules = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(buffer), 0
    neighbours, correct = i32_pointer(links.neighbours), words(tally)
    while body < len(chains) and rules + g.labels <= len(out):
        length = load_chain(chain, chains, body, False)
        head, tail = chain[0], chain[length - 1] ^ 1
        side = int64(
            g.subject_starts[tail + 1] - g.subject_starts[tail] < g.subject_starts[head + 1] - g.subject_starts[head]
        )
        load_chain(chain, chains, body, side == 1)
        forward = total = _all_pairs(g, w, chain, length, identity, effort, pairs, side)
        backward = 0  # Pairs before `forward` speak for the first argument, and those from `backward` for the second.
        if total < 0:
            total = int64(0)
            for side in range(2):
                load_chain(chain, chains, body, side == 1)
                forward = backward = total
                seed = mixed(draw, 2 * body + side) >> 2
                total = _sample_pairs(edges, w, chain, length, identity, effort, pairs, side, total, seed, slots, walks)
        load_chain(chain, chains, body, False)
        first_rule = rules
        for i in range(total):
            if i % _TOGETHER == 0:
                fetch_links(edges, links, i32_pointer(pairs), 2 * i, 2 * min(total, i + _TOGETHER))
            x, y = pairs[i, 0] + 0, pairs[i, 1] + 0
            low, high, flip = links_between(g, neighbours, x, y)
            for link in range(low, high):
                label = links.labels[link] ^ flip
                if identity or _holds_without_itself(g, w, chain, length, x, label, y):
                    if correct[3 * label] == 0:
                        out[rules, HEAD] = label
                        rules += 1
                    correct[3 * label] += 1
                    correct[3 * label + 1] += i < forward
                    correct[3 * label + 2] += i >= backward
        w.state[STEPS] += 8 * total
        candidates, rules = rules, first_rule
        for candidate in range(first_rule, candidates):
            label = out[candidate, HEAD] + 0
            hits = correct[3 * label]
            if wanted[label] and hits >= support and hits >= confidence * total and (length > 1 or chain[0] != label):
                out[rules, HEAD], out[rules, BODY], out[rules, CONSTANT], out[rules, END] = label, body, NONE, NONE
                out[rules, PREDICTED], out[rules, CORRECT] = total, hits
                for side in range(2):
                    asked = 0
                    for i in range(backward * side, total if side else forward):
                        asked += group_of(g, pairs[i, side], label ^ side) >= 0
                    out[rules, ASKED + side], out[rules, ANSWERED + side] = asked, correct[3 * label + 1 + side]
                w.state[STEPS] += total
                rules += 1
            correct[3 * label] = correct[3 * label + 1] = correct[3 * label + 2] = 0
        body += 1
    return body, rules, w.state[STEPS]


@dataclass(frozen=True)
class CountPaths:
    """A task: the path rules that have one of `chains`, or its reverse, as their body; and the steps taken."""

    chains: Array
    wanted: Array  # For each label, whether it may be a head.
    settings: MiningSettings
    seed: tuple[int, ...]

    def run(self, graph: KnowledgeGraph) -> tuple[RuleTable, int]:
        """Count each chain's pairs once, for all heads."""
        s, chains = self.settings, self.chains
        options = (s.object_identity, s.effort, s.min_support, float(s.min_confidence), first_draw(*self.seed))
        buffers = (
            scratch_memory(graph, chains.shape[1]),
            np.empty(MAX_LENGTH, np.int32),
            np.empty((s.effort, 2), np.int32),
            np.empty(1 << (s.effort // 20).bit_length(), np.int64),
            np.empty((MAX_LENGTH + 2, _TOGETHER), np.int32),
            np.zeros(3 * graph.labels, np.int64),
        )
        out, parts, body, steps = np.zeros((graph.labels + 4096, ROW_WIDTH), np.int32), list[Array](), 0, 0
        while not parts or body < len(chains):
            body, rules, steps = _count_bodies(
                graph.edges, graph.links, chains, body, self.wanted, *options, *buffers, out
            )
            parts.append(out[:rules].copy())
        rows, mirrored = np.concatenate(parts), reversed_chains(chains)
        is_own_reverse = (chains == mirrored).all(1)
        rows = rows[~(is_own_reverse[rows[:, BODY]] & (rows[:, HEAD] & 1 == 1))]  # It would give each rule twice.
        turned = rows[:, HEAD] & 1 == 1
        rows[turned, HEAD] ^= 1
        rows[turned, BODY] += len(chains)
        rows[turned, ASKED : ANSWERED + 2] = rows[turned][:, [ASKED + 1, ASKED, ANSWERED + 1, ANSWERED]]
        return RuleTable.of_chains(rows, np.concatenate([chains, mirrored])), steps
