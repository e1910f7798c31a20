"""Inputs that all samples share are held once. Copying them for each sample is the oracle."""

import math

import pytest
import torch

import pecten
from pecten.batch import grounder
from pecten.batch.common import CommonGrounded
from pecten.counting.circuit import circuit
from pecten.errors import DataError

PROGRAM = """
type move(i32, i32, i32), emit(i32, i32), noise(i32), bias()
rel at = {0.3::(0, 0); 0.6::(0, 1)}
rel at(t + 1, b) = at(t, a), move(t, a, b), emit(t, b)
rel lost(t) = at(t, s), not noise(s)
rel ended() = at(STEPS, _), (bias() or noise(0))
rel apart() = bias()
"""


def chain(steps, **options):
    rows = pecten.InputMapping({0: range(steps), 1: range(2), 2: range(2)}, disjunctive_dim=2)
    bias = torch.tensor(0.4, dtype=torch.float64, requires_grad=True)
    layer = pecten.Module(
        program=PROGRAM.replace("STEPS", str(steps)),
        input_mappings={"noise": range(2), "move": rows, "emit": {0: range(steps), 1: range(2)}},
        output_mappings={"lost": range(2), "ended": (), "apart": ()},
        **options,
    )
    layer.ctx.add_facts("bias", [(bias, ())])
    return layer, bias


def results(layer, bias, inputs, observations):
    """The values, a gradient, and a second derivative."""
    torch.manual_seed(1)
    values = torch.cat([each.flatten() for each in layer(observations=observations, **inputs).values()])
    wrt, seeds = [bias, *inputs.values()], torch.rand_like(values)
    gradients = torch.autograd.grad(values, wrt, seeds, create_graph=True)
    return values, gradients, torch.autograd.grad(gradients[2].sum(), wrt)


@pytest.mark.parametrize(
    ("steps", "scale", "log", "observed"),
    [(3, 1, False, False), (3, 1, True, True), (3, 1, False, True), (20, 1e-20, True, False), (20, 1e-20, False, True)],
)
@pytest.mark.parametrize("threaded", [False, True])
def test_results_equal_those_with_copies(steps, scale, log, observed, threaded, monkeypatch):
    monkeypatch.setattr(circuit, "THREADED_WORK", 0 if threaded else 10**9)
    torch.manual_seed(0)
    inputs = {"emit": scale * torch.rand(19, steps, 2), "move": torch.rand(steps, 2, 2) / 2, "noise": torch.rand(19, 2)}
    inputs = {name: (0.1 * (name == "move") + 0.8 * each).double().requires_grad_() for name, each in inputs.items()}
    observations = [["ended()"], ["not lost(1)", "ended()"], []] * 6 + [[]]
    found = []
    for few_copies in (10**9, 0):
        monkeypatch.setattr(grounder, "FEW_COPIES", few_copies)
        layer, bias = chain(steps, log_prob=log)
        found.append(results(layer, bias, inputs, observations if observed else None)[: 3 if scale == 1 else 2])
    [(kept, _)] = layer._grounders.values()
    assert isinstance(vars(kept)["_without_copies"], CommonGrounded)
    torch.testing.assert_close(*found, rtol=1e-6, atol=1e-6)


def test_a_lone_output_that_underflows_has_its_logarithm_and_a_gradient_by_a_common_input(monkeypatch):
    monkeypatch.setattr(grounder, "FEW_COPIES", 0)
    layer = pecten.Module(
        program="rel all() = a(0), a(1), b()",
        input_mappings={"a": range(2), "b": ()},
        output_mappings={"all": ()},
        log_prob=True,
    )
    common = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    found = layer(a=torch.full((3, 2), 1e-200, dtype=torch.float64), b=common)
    found.sum().backward()
    assert found.tolist() == pytest.approx([math.log(0.5) - 400 * math.log(10)] * 3)
    assert common.grad.item() == pytest.approx(6)


def test_faults_name_their_sample(monkeypatch):
    monkeypatch.setattr(grounder, "FEW_COPIES", 0)
    layer, _ = chain(2)
    inputs = {"emit": torch.ones(3, 2, 2), "move": torch.full((2, 2, 2), 0.5), "noise": torch.zeros(3, 2)}
    inputs["emit"][2] = 0
    with pytest.raises(DataError, match=r"`ended\(\)` has probability 0 in sample 2"):
        layer(observations=[["ended()"]] * 3, **inputs)
    layer.ctx.observe("at(1, _)")
    with pytest.raises(DataError, match=r"`at\(1, _\)` has probability 0 in sample 2"):
        layer(**inputs)
    inputs["noise"][1, 0] = 2
    with pytest.raises(DataError, match="`noise`, sample 1"):
        layer(**inputs)
