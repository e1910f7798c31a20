"""A cheap guess at which queries of a label have a likely new answer, for all entities at once.

A graph has a query for every entity and label, and nearly all of them are idle. `complete` asks the most promising
first, and calibration draws them most often.
"""

import numpy as np

from pecten.rules.graph import Edges, holds, pointed
from pecten.rules.grounding import NONE, SELF, STEPS, Scratch, chain_buffers, load_chain, satisfying, scratch_in
from pecten.rules.ranking.features import type_rates
from pecten.rules.ranking.firing import BODY, CONSTANT, END, SIDE, RulePlan, propose
from pecten.rules.ranking.ranker import Ranker
from pecten.runtime.jit import Array, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer

_STEPS_PER_START = 5000
_LARGE_GRAPH = 500_000  # Edges.
_TYPE_SHARE = 0.02  # What an entity of just the right type promises if no rule was seen to fire.


@routine
def _proposes_news(
    g: Edges, w: Scratch, plan: RulePlan, use: int, x: int, chain: Pointer, limit: int, out: Pointer
) -> bool:
    """Whether a use proposes a new answer, or may, since it is too costly to tell."""
    found = propose(g, w, plan, use, x, chain, limit, out)
    for i in range(found):
        if not holds(g, x, plan.label, out[i] + 0):
            return True
    return found < 0


@lean_kernel
def _screen(
    edges: Edges, plan: RulePlan, budget: int, memory: Array, buffer: Array, members: Array, best: Array
) -> None:
    """Write for each entity the best use that proposes something new. Paths and other rules each get `budget` steps."""
    g, w, chain, out = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(buffer), i32_pointer(members)
    for_paths, for_constants = budget, budget
    for use in range(len(plan.uses)):
        constant, is_backward, before = plan.uses[use, CONSTANT] + 0, plan.uses[use, SIDE] == 1, w.state[STEPS]
        if (for_paths if constant == NONE else for_constants) <= 0:
            continue
        length = load_chain(chain, plan.chains, plan.uses[use, BODY], is_backward and constant == NONE)
        if constant == NONE:
            first, stop = g.subject_starts[chain[0]], g.subject_starts[chain[0] + 1]
            for i in range(first, stop):
                x = g.subjects[i] + 0
                if w.state[STEPS] - before > for_paths:
                    break
                if best[x] == NONE and _proposes_news(g, w, plan, use, x, chain, int64(_STEPS_PER_START), out):
                    best[x] = use
            for_paths -= w.state[STEPS] - before + stop - first
            continue
        if is_backward:
            if best[constant] == NONE and _proposes_news(g, w, plan, use, constant, chain, for_constants, out):
                best[constant] = use
        elif length:
            end = plan.uses[use, END] + 0
            for i in range(satisfying(g, w, chain, length, plan.identity, constant, end, for_constants, out)):
                x = out[i] + 0
                if best[x] == NONE and not holds(g, x, plan.label, x if constant == SELF else constant):
                    best[x] = use
        for_constants -= w.state[STEPS] - before


def promise_of(ranker: Ranker, label: int, effort: float) -> Array:
    """For each entity, from 0 to about 1: the confidence of the best rule that was seen to propose a new answer.

    `effort` is the number of steps for each triple of the relation; fewer in a large graph. Strong rules go first.
    """
    graph, uses = ranker.graph, ranker.uses(label)
    effort = effort * min(1, _LARGE_GRAPH / len(graph.edges.targets))
    best, budget = np.full(graph.size, NONE, np.int32), int(effort * (graph.label_sizes[label] + 500))
    _screen(graph.edges, uses.plan, budget, *chain_buffers(graph, uses.plan.chains.shape[1]), best)
    promise = np.append(uses.confidences[0], 0)[best]
    rates = type_rates(graph, label)[graph.edges.group_labels]
    promise += _TYPE_SHARE * np.bincount(graph.owners, rates, graph.size) / np.maximum(graph.label_counts, 1)
    promise[graph.subjects(label)] *= uses.plan.second_values[0]
    return promise
