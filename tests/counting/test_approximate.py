from random import Random

import pytest

from pecten.counting import Formula
from pecten.errors import DataError, LimitError
from tests.counting.brute_force import random_weights, signed


def rows_of(random, variables, count):
    return [signed(random, random.sample(range(1, variables + 1), 3)) for _ in range(count)]


def misses(make, seeds, epsilon, delta):
    wrong = 0
    for seed in range(seeds):
        formula = make(Random(seed), seed)
        estimate, truth = formula.approximate(epsilon, delta, seed), float(formula.count())
        assert estimate.tolerance == (epsilon, delta)
        wrong += abs(float(estimate) - truth) > epsilon * truth
    return wrong


def test_sampling_keeps_its_promise():
    def make(random, seed):
        weights = random_weights(random, 20, (1, 2, 9, 30)) if seed % 2 else None
        return Formula.dnf(rows_of(random, 20, 12), 22, weights, range(1, 17) if seed % 3 == 0 else None)

    assert misses(make, 200, 0.05, 0.1) <= 20


def test_hashing_keeps_its_promise():
    def make(random, seed):
        weights = random_weights(random, 4, (0, 1, 2, 9, 30)) if seed % 2 else None
        return Formula.cnf(rows_of(random, 20, 25), 22, weights, range(1, 17) if seed % 3 == 0 else None)

    assert misses(make, 30, 0.8, 0.2) <= 6


def test_small_and_empty_counts_come_out_exactly():
    assert Formula.cnf([[1, 2]], 50).approximate().value == 3 << 48
    assert not Formula.cnf([[1], [-1]]).approximate().satisfiable
    assert Formula.dnf([[1, -1]]).approximate().value == 0
    assert Formula.dnf([[1]], weights={1: "1e-400"}).approximate().log10 == pytest.approx(-400)


def test_hashing_answers_ctrl_c(ctrl_c):
    formula = Formula.cnf(rows_of(Random(0), 400, 800))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c(1.0)
        formula.approximate(seconds=30)


def test_refusals():
    with pytest.raises(DataError, match="negative weights"):
        Formula.dnf([[1]], weights={1: -1}).approximate()
    with pytest.raises(DataError, match="between 0 and 1"):
        Formula.cnf([[1]]).approximate(delta=0)
    with pytest.raises(LimitError, match="time budget"):
        Formula.cnf(rows_of(Random(0), 400, 800)).approximate(seconds=0.5)
