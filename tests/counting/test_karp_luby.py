import itertools
import math

import numpy as np
import pytest

from pecten.counting.approximate.karp_luby import karp_luby

CHOICE_STARTS = np.array([0, 1, 2, 5, 7, 8, 11])


def estimate(terms, chances, *settings, choice_starts=CHOICE_STARTS):
    starts = np.cumsum([0, *map(len, terms)])
    return karp_luby(starts, np.array([x for term in terms for x in term]), choice_starts, chances, *settings)


def enumerated(terms, chances):
    options = [
        [(o, chances[o]) for o in range(a, b)] + [(None, 1 - chances[a:b].sum())]
        for a, b in itertools.pairwise(CHOICE_STARTS)
    ]
    total = 0.0
    for world in itertools.product(*options):
        taken = {outcome for outcome, _ in world}
        if any(all(x in taken if x >= 0 else ~x not in taken for x in term) for term in terms):
            total += math.prod(chance for _, chance in world)
    return total


def test_estimates_with_exclusive_choices_keep_their_promise():
    random = np.random.default_rng(0)
    misses = 0
    for seed in range(200):
        chances = random.uniform(0, 0.33, 11)
        terms = [random.integers(-11, 11, random.integers(2, 6)).tolist() for _ in range(random.integers(1, 9))]
        truth = enumerated(terms, chances)
        misses += abs(estimate(terms, chances, 0.03, 0.05, seed).floats() - truth) > 0.03 * truth
    assert misses <= 10


def test_edge_cases_are_exact():
    chances = np.full(11, 0.25)
    assert estimate([], chances, 0.1, 0.1).floats() == 0
    assert estimate([[2, 3], [0, ~0]], chances, 0.1, 0.1).floats() == 0
    assert estimate([[], [0]], chances, 0.1, 0.1).floats() == 1


def test_a_probability_below_the_range_of_floats():
    terms = [list(range(100)), list(range(100, 200))]
    value = estimate(terms, np.full(200, 1e-4), 0.05, 0.01, 0, choice_starts=np.arange(201))
    assert value.log() == pytest.approx(math.log(2) + 100 * math.log(1e-4), abs=0.05)
