"""Generated programs give the same tuples, tags and gradients under both backends."""

import math
import operator

import numpy as np
import pytest
import torch

import pecten
from pecten.nn.device import proofs
from tests.nn.device.helpers import TookHostRoute, assert_backends_agree, layer_of
from tests.oracles.programs import random_program
from tests.oracles.running import seeds

CUSTOM = {
    "lukasiewicz": pecten.Semiring(0, 1, max, lambda a, b: max(a + b - 1, 0), lambda a: 1 - a),
    "costs": pecten.Semiring(math.inf, 0, min, operator.add),
    "norms": pecten.Semiring(0, 1, lambda a, b: np.sqrt(a * a + b * b) if a else b, operator.mul, probabilistic=False),
}
SELECTING = ["diffminmaxprob", "diffmaxmultprob"]
OTHERS = ["diffaddmultprob", "diffnandmultprob", "diffnandminprob", "diffexact", "difftopkproofs"]
EVERY = [*SELECTING, *OTHERS, "difftopbottomkclauses"]


def cases(count, provenance, weights="distinct", first=0, recursion=True, **options):
    for seed in (first + number for number in seeds(count)):
        program = random_program(seed, uncertain=9, facts=8, coins=seed % 3 == 0, recursion=recursion)
        layer, chances = layer_of(program, provenance, k=1 + seed % 4, **options)
        random, inputs = torch.Generator().manual_seed(seed), {}
        for name, usual in chances.items():
            batch = usual * (0.2 + 0.8 * torch.rand(3, len(usual), dtype=torch.float64, generator=random))
            if weights == "tied":
                quarters = torch.randint(5, batch.shape, generator=random).double()
                if name.endswith("1"):
                    quarters *= quarters.cumsum(1) <= 4
                batch = quarters / 4
            inputs[name] = batch
        yield layer, inputs, f"seed {seed}\n{program.text()}"


@pytest.mark.parametrize("provenance", [*EVERY, *CUSTOM])
def test_tensors(provenance):
    for layer, inputs, note in cases(10, CUSTOM.get(provenance, provenance)):
        assert_backends_agree(layer, inputs, note=note)


@pytest.mark.parametrize("provenance", EVERY)
def test_ties_zeros_and_ones(provenance, monkeypatch):
    overtaken, check = [], proofs._Cycles._beats_a_part
    monkeypatch.setattr(
        proofs._Cycles, "_beats_a_part", lambda *given: overtaken.append(check(*given)) or overtaken[-1]
    )
    # On a cycle the kernels give a tie's gradient to whichever derivation they meet first.
    for layer, inputs, note in cases(10, provenance, "tied", 1000, recursion=provenance not in SELECTING):
        overtaken.clear()
        try:
            assert_backends_agree(layer, inputs, note=note)
        except TookHostRoute:
            assert any(overtaken), note


@pytest.mark.parametrize("provenance", EVERY)
def test_logarithms(provenance):
    for layer, inputs, note in cases(6, provenance, first=2000, log_prob=True):
        assert_backends_agree(layer, inputs, note=note)


@pytest.mark.parametrize("provenance", ["diffmaxmultprob", "diffaddmultprob", "diffexact", "difftopkproofs"])
def test_fact_lists(provenance):
    for layer, inputs, note in cases(6, provenance, first=3000):
        assert_backends_agree(layer, inputs, listed=True, note=note)


@pytest.mark.parametrize("provenance", ["diffexact", "difftopkproofs"])
@pytest.mark.parametrize("pruning", [{"retain_k": 2}, {"retain_threshold": 0.25}])
def test_pruning(provenance, pruning):
    for layer, inputs, note in cases(6, provenance, first=4000, pruning=pruning):
        assert_backends_agree(layer, inputs, falls_back=True, note=note)
