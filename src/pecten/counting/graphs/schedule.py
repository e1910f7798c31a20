"""The order in which the sweep takes a problem's terms: each as soon as the inputs beneath it have had their turn."""

from typing import NamedTuple

import numpy as np

from pecten.counting.graphs.problem import Problem
from pecten.graph.nodes import TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, kernel
from pecten.runtime.structures.ragged import starts_of

# What an event does if all its literals hold. A positive number is a node that it derives, and MARK - q marks query q.
REJECT, ACCEPT, MARK = -1, -2, -3


class Events(NamedTuple):
    """Event e tests `steps[firsts[e]:firsts[e + 1]]`: first the gates that must hold, and the inputs last."""

    firsts: Array
    steps: Array
    effects: Array
    next_untriggered: Array  # From each event on, the first that needs no gate to hold.
    trigger_starts: (
        Array  # Gate v is the first step of the events `triggered[trigger_starts[v]:trigger_starts[v + 1]]`.
    )
    triggered: Array
    last_steps: Array  # For each node, the last step that reads it. Those of the groups follow, by their first nodes.

    @classmethod
    def of(cls, problem: Problem, ranks: Array) -> "Events":
        """`ranks` orders the groups of inputs."""
        terms = problem.terms
        is_one_goal = bool(not len(problem.queries) and problem.required.sum() == 1)
        keys, sources, effects = _unordered(terms, problem.required, problem.queries, ranks, is_one_goal)
        order = np.argsort(keys, kind="stable")
        firsts, steps, triggers, last_steps = _laid_out(terms, sources[order], problem.leaves.leader, ranks)
        numbers = np.where(triggers > 0, len(order), np.arange(len(order)))
        next_untriggered = np.minimum.accumulate(np.append(numbers, len(order))[::-1])[::-1].astype(np.int32)
        triggered = np.argsort(triggers, kind="stable").astype(np.int32)
        trigger_starts = starts_of(triggers, len(terms.groups))
        return cls(firsts, steps, effects[order], next_untriggered, trigger_starts, triggered, last_steps)


@kernel
def _unordered(terms: Terms, required: Array, queries: Array, ranks: Array, is_one_goal: bool) -> tuple[Array, ...]:
    """For each event: its place in time, its term or else the complement of its one literal, and its effect."""
    size = len(terms.groups)
    room = len(terms.firsts) + 2 * size + len(queries)
    keys, sources, effects = np.empty(room, np.int64), np.empty(room, np.int32), np.empty(room, np.int32)
    stages, count = np.zeros(size, np.int64), 0
    for node in range(size):
        if node > TRUE and not terms.needed[node]:
            continue
        is_gate, effect = node > TRUE and terms.groups[node] < 0, node
        if terms.groups[node] >= 0:
            stages[node] = ranks[terms.groups[node]]
        if required[2 * node + 1]:
            effect = REJECT
        elif required[2 * node] and is_one_goal:
            effect = ACCEPT
        for term in range(terms.starts[node], terms.starts[node + 1]):
            stage = 0
            for at in range(terms.firsts[term], terms.firsts[term + 1]):
                stage = max(stage, stages[terms.factors[at] >> 1])
            keys[count], sources[count], effects[count] = stage << 32 | node, term, effect
            stages[node], count = max(stages[node], stage), count + 1
        for literal in range(2 * node, 2 * node + 2):
            if required[literal] and not (is_gate and literal & 1):
                keys[count], sources[count], effects[count] = stages[node] << 32 | node, ~(literal ^ 1), REJECT
                count += 1
    for query in range(len(queries)):
        node = queries[query] >> 1
        keys[count], sources[count], effects[count] = stages[node] << 32 | node, ~queries[query], MARK - query
        count += 1
    return keys[:count], sources[:count], effects[:count]


@kernel
def _laid_out(terms: Terms, sources: Array, leaders: Array, ranks: Array) -> tuple[Array, Array, Array, Array]:
    size, count = len(terms.groups), len(sources)
    firsts, triggers = np.zeros(count + 1, np.int32), np.zeros(count, np.int32)
    steps, turns = np.empty(len(terms.factors) + count, np.int32), np.empty(len(terms.factors) + count, np.int64)
    last_steps, used = np.full(2 * size, -1, np.int32), 0
    for event in range(count):
        source = sources[event]
        begin, end = (terms.firsts[source], terms.firsts[source + 1]) if source >= 0 else (0, 1)
        for at in range(begin, end):  # An insertion sort.
            literal = terms.factors[at] if source >= 0 else ~source
            group, place = terms.groups[literal >> 1], used
            turn = ranks[group] + 1 if group >= 0 else 0 if literal & 1 else -literal
            while place > firsts[event] and turns[place - 1] > turn:
                steps[place], turns[place], place = steps[place - 1], turns[place - 1], place - 1
            steps[place], turns[place], used = literal, turn, used + 1
        firsts[event + 1] = used
        if end > begin and turns[firsts[event]] < -2 * TRUE:
            triggers[event] = steps[firsts[event]] >> 1
        for step in range(firsts[event], used):
            last_steps[steps[step] >> 1] = last_steps[size + leaders[steps[step] >> 1]] = step
    return firsts, steps[:used], triggers, last_steps
