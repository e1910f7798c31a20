"""The probability of a DNF to within a factor 1 ± ε, by Karp and Luby's sampler.

It stops by the rule of Dagum, Karp, Luby and Ross, "An optimal algorithm for Monte Carlo estimation" (2000).
"""

import math
from typing import Any

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit.wide import Wide
from pecten.errors import data_error
from pecten.runtime.jit import Array, kernel
from pecten.runtime.progress import Progress

STEPS_PER_CALL = 5_000_000


def check_tolerance(epsilon: float, delta: float) -> None:
    if not (0 < epsilon < 1 and 0 < delta < 1):
        message = f"epsilon and delta must lie strictly between 0 and 1, not {epsilon} and {delta}"
        raise data_error(
            "bad-tolerance", message, "epsilon is the relative error, and delta the chance of exceeding it"
        )


def karp_luby(
    term_starts: Array,
    literals: Array,
    choice_starts: Array,
    probabilities: Array | Wide,
    epsilon: float,
    delta: float,
    seed: int | np.random.Generator | None = None,
    budget: Budget | None = None,
) -> Wide:
    """Estimate the probability that some term holds; it is within 1 ± `epsilon` with probability 1 - `delta`.

    Choices are independent. Choice c takes at most one of the outcomes `choice_starts[c]:choice_starts[c + 1]`,
    each with its entry in `probabilities`; a Boolean variable is a choice with one outcome. Term t is the
    conjunction of `literals[term_starts[t]:term_starts[t + 1]]`, each an outcome `o` or its negation `~o`.
    Terms may repeat or contradict themselves.
    """
    check_tolerance(epsilon, delta)
    budget, random = (budget or Budget()).started(), np.random.default_rng(seed)
    term_starts, literals, choice_starts = (
        np.ascontiguousarray(array, np.int64) for array in (term_starts, literals, choice_starts)
    )
    chances = Wide.of(probabilities)
    choice_of = np.repeat(np.arange(len(choice_starts) - 1), np.diff(choice_starts))
    formula = (term_starts, literals, choice_starts, choice_of, chances.floats())
    logs = _term_logs(*formula, chances.log())
    order = np.argsort(-logs, kind="stable")[: np.count_nonzero(logs > -np.inf)]  # Likely terms end a trial soonest.
    if not len(order):
        return Wide.of(0.0)
    running = np.cumsum(np.exp(logs[order] - logs[order[0]]))
    share = 1.0
    if len(order) > 1:
        goal = 1 + (1 + epsilon) * 4 * (math.e - 2) * math.log(2 / delta) / epsilon**2
        hits = trials = 0
        with Progress("Sampling", total=goal) as progress:
            while hits < goal:
                budget.check_time("sampling", "allow a larger epsilon")
                more_hits, more_trials = _trials(*formula, order, running, math.ceil(goal) - hits, random)
                hits, trials = hits + more_hits, trials + more_trials
                progress.update(hits)
        share = goal / trials
    # The truth is at least the likeliest term's probability and at most 1, so clamping only helps.
    return Wide.of_logs(min(0.0, logs[order[0]] + math.log(max(1.0, running[-1] * share))))


@kernel
def _term_logs(
    starts: Array, literals: Array, choice_starts: Array, choice_of: Array, chances: Array, log_chances: Array
) -> Array:
    logs = np.zeros(len(starts) - 1)
    choices = len(choice_starts) - 1
    taken, left = np.full(choices, -1), np.ones(choices)
    barred = np.zeros(len(chances), np.bool_)
    for term in range(len(logs)):
        own = literals[starts[term] : starts[term + 1]]
        for literal in own:
            if literal >= 0:
                if taken[choice_of[literal]] != -1 and taken[choice_of[literal]] != literal:
                    logs[term] = -np.inf
                taken[choice_of[literal]] = literal
            elif not barred[~literal]:
                barred[~literal] = True
                left[choice_of[~literal]] -= chances[~literal]
        for literal in own:
            choice = choice_of[max(literal, ~literal)]
            outcome = taken[choice]
            if outcome >= 0:
                logs[term] += -np.inf if barred[outcome] else log_chances[outcome]
            else:
                logs[term] += math.log(left[choice]) if left[choice] > 0 else -np.inf
            taken[choice], left[choice] = -1, 1.0
        for literal in own:
            barred[max(literal, ~literal)] = False
    return logs


@kernel
def _trials(
    starts: Array,
    literals: Array,
    choice_starts: Array,
    choice_of: Array,
    chances: Array,
    order: Array,
    running: Array,
    wanted: int,
    random: Any,
) -> tuple[int, int]:
    """Draw a term and a world in which it holds; it is a hit if no earlier term holds. Return (hits, trials)."""
    choices = len(choice_starts) - 1
    taken, drawn_in, barred_in = np.zeros(choices, np.int64), np.zeros(choices, np.int64), np.zeros_like(choice_of)
    room, room_in = np.ones(choices), np.zeros(choices, np.int64)
    hits = trial = steps = 0
    while hits < wanted and steps < STEPS_PER_CALL:
        trial += 1
        rank = min(np.searchsorted(running, random.random() * running[-1], side="right"), len(order) - 1)
        for at in range(starts[order[rank]], starts[order[rank] + 1]):
            literal = literals[at]
            if literal >= 0:
                taken[choice_of[literal]], drawn_in[choice_of[literal]] = literal, trial
            elif barred_in[~literal] != trial:
                choice = choice_of[~literal]
                room[choice] = (room[choice] if room_in[choice] == trial else 1.0) - chances[~literal]
                barred_in[~literal] = room_in[choice] = trial
        steps += 8 + starts[order[rank] + 1] - starts[order[rank]]
        holds = False
        for earlier in range(rank):
            holds = True
            for at in range(starts[order[earlier]], starts[order[earlier] + 1]):
                steps += 1
                literal = literals[at]
                outcome = max(literal, ~literal)
                choice = choice_of[outcome]
                if drawn_in[choice] != trial:
                    point = random.random() * (room[choice] if room_in[choice] == trial else 1.0)
                    taken[choice], drawn_in[choice] = -1, trial
                    for other in range(choice_starts[choice], choice_starts[choice + 1]):
                        if barred_in[other] != trial:
                            point -= chances[other]
                            if point < 0:
                                taken[choice] = other
                                break
                if (taken[choice] == outcome) != (literal >= 0):
                    holds = False
                    break
            if holds:
                break
        hits += not holds
    return hits, trial
