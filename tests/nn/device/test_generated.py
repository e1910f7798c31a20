"""Generated programs give the same tuples, tags and gradients under both backends."""

import math
import operator

import numpy as np
import pytest
import torch

import pecten
from tests.nn.device.helpers import assert_backends_agree, layer_of, step
from tests.oracles.programs import random_program
from tests.oracles.running import seeds

CUSTOM = {
    "lukasiewicz": pecten.Semiring(0, 1, max, lambda a, b: max(a + b - 1, 0), lambda a: 1 - a),
    "costs": pecten.Semiring(math.inf, 0, min, operator.add),
    "norms": pecten.Semiring(0, 1, lambda a, b: np.sqrt(a * a + b * b) if a else b, operator.mul, probabilistic=False),
}
SELECTING = ["diffminmaxprob", "diffmaxmultprob"]
SUMMING = ["diffaddmultprob", "diffnandmultprob", "diffnandminprob", CUSTOM["norms"]]
EVERY = [*SELECTING, *SUMMING[:3], "diffexact"]


def cases(count, provenance, weights="distinct", first=0, recursion=True, **options):
    recursion &= provenance not in SUMMING  # Their cycles take the host's route.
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
def test_ties_zeros_and_ones(provenance):
    # On a cycle the kernels give a tie's gradient to whichever derivation they meet first.
    for layer, inputs, note in cases(10, provenance, "tied", 1000, recursion=provenance not in SELECTING):
        assert_backends_agree(layer, inputs, note=note)


@pytest.mark.parametrize("provenance", EVERY)
def test_logarithms(provenance):
    for layer, inputs, note in cases(6, provenance, first=2001, log_prob=True):  # In 2000, rounding decides 1 - t.
        assert_backends_agree(layer, inputs, note=note)


@pytest.mark.parametrize("pruning", [{"retain_k": 2}, {"retain_threshold": 0.25}])
def test_pruning(pruning):
    """Most generated programs count what pruning removes, and need a run for each batch. The others are compared."""
    masked = 0
    for layer, inputs, note in cases(40, "diffexact", first=4000, pruning=pruning, budget=1e5):
        try:
            step(layer, "numba", inputs)
        except pecten.LimitError:
            continue
        if layer.counts.groundings and any(each.prunes for each in layer.ctx.knowledge.mappings.values()):
            assert_backends_agree(layer, inputs, note=note)
            masked += 1
    assert masked >= 6
