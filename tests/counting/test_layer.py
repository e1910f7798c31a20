import runpy
from pathlib import Path

import pytest
import torch

from pecten.counting import Formula
from pecten.nn.circuit import CircuitLayer

FORMULA = Formula.cnf([[1, 2], [-1, 3], [-2, -3, 4]], variables=5)


@pytest.mark.parametrize("log", [False, True])
def test_gradients_match_finite_differences(log):
    torch.manual_seed(0)
    p, q = (torch.rand(2, 3, 5, dtype=torch.float64).mul(0.8).add(0.1).requires_grad_() for _ in range(2))
    layer, over_logits = CircuitLayer(FORMULA, log), CircuitLayer(FORMULA, log, logits=True)
    assert torch.autograd.gradcheck(layer, (p,))
    assert torch.autograd.gradcheck(layer, (p, q))
    assert torch.autograd.gradcheck(over_logits, (p,))
    torch.testing.assert_close(over_logits(p), layer(p.sigmoid()))


def test_a_count_of_zero_has_a_gradient():
    p = torch.zeros(2, requires_grad=True)
    value = CircuitLayer(Formula.cnf([[1, 2]]))(p)
    value.backward()
    assert (value.item(), value.dtype, p.grad.tolist()) == (0, torch.float32, [1, 1])


def test_extreme_logits():
    logits = torch.tensor([[-2000.0, -2000.0]], requires_grad=True)
    value = CircuitLayer(Formula.cnf([[1], [2]]), log=True, logits=True)(logits)
    value.sum().backward()
    assert (value.item(), logits.grad.tolist()) == (-4000, [[1, 1]])


def test_the_semantic_loss_example_learns_valid_rankings():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/semantic_loss/rankings.py"))
    assert example["train"](1.0, steps=300)["valid"] > example["train"](0.0, steps=300)["valid"] + 0.2
