"""On a cycle, a provenance whose ⊕ adds up counts every derivation."""

import math
import warnings

import numpy as np
import pytest
import torch

import pecten
from tests.programs import evaluated, printed

WALKS = "type s(i32), e(i32, i32)  rel at(a) = s(a)  rel at(b) = at(a), e(a, b)"
PAIRS = "type s(i32), e(i32, i32)  rel at(a) = s(a)  rel at(c) = at(a), at(b), e(a, c), e(b, c)"
SIZE = 4


def layer(program, provenance, size=SIZE, **options):
    mappings = {"s": range(size), "e": {0: range(size), 1: range(size)}}
    return pecten.Module(
        program=program, provenance=provenance, input_mappings=mappings, output_mappings={"at": range(size)}, **options
    )


def iterated(program, provenance, s, e):
    """Rounds of the rules from zero, as PyTorch can differentiate them."""
    times = torch.minimum if "min" in provenance else torch.mul
    at = torch.zeros_like(s)
    for _ in range(150):
        terms = times(at[:, :, None], e)
        if program == PAIRS:
            terms = times(terms[:, :, None], terms[:, None]).flatten(1, 2)
        at = (s + terms.sum(1)).clamp(max=1) if "add" in provenance else 1 - (1 - s) * (1 - terms).prod(1)
    return at


@pytest.mark.filterwarnings("ignore:the sum over a cycle")
@pytest.mark.parametrize("provenance", ["diffaddmultprob", "diffnandmultprob", "diffnandminprob"])
@pytest.mark.parametrize("program", [WALKS, PAIRS], ids=["linear", "quadratic"])
@pytest.mark.parametrize("scale", [0.3, 0.9])
def test_values_and_gradients_are_those_of_the_least_fixpoint(provenance, program, scale):
    torch.manual_seed(0)
    s = (0.2 * torch.rand(3, SIZE, dtype=torch.float64)).requires_grad_()
    e = (scale * torch.rand(3, SIZE, SIZE, dtype=torch.float64) ** 2).requires_grad_()
    mixture = torch.randn(3, SIZE, dtype=torch.float64)
    found, expected = layer(program, provenance)(s=s, e=e), iterated(program, provenance, s, e)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad((each * mixture).sum(), (s, e)) for each in (found, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-8])
def test_a_slow_series_is_summed_with_its_gradient(gap):
    s = torch.tensor([[gap / 2, 0]] * 2, dtype=torch.float64, requires_grad=True)
    e = torch.tensor([[[0, 1 - gap], [1, 0]]] * 2, dtype=torch.float64)
    with warnings.catch_warnings(action="error"):
        found = layer(WALKS, "diffaddmultprob", 2)(s=s, e=e)[0, 0]
    assert found.item() == pytest.approx(0.5, rel=1e-4)
    assert torch.autograd.grad(found, s)[0][0].tolist() == pytest.approx([1 / gap] * 2, rel=1e-4)


@pytest.mark.parametrize("probability", [0.3, 1e-6, 1e-30])
def test_a_sum_that_diverges_ends_at_the_clamp_and_says_so(probability):
    program = f"rel {probability:.30f}::r(0, 1)  rel r(a, b) = r(b, a)"
    with pytest.warns(pecten.PectenWarning, match="grows past 1"):
        assert [tag for tag, _ in evaluated(program, "addmultprob").relation("r")] == [1, 1]
    with warnings.catch_warnings(action="error"):
        assert [tag for tag, _ in evaluated(program, "nandmultprob").relation("r")] == pytest.approx([1, 1], abs=1e-6)


def test_a_branching_process_dies_out_at_its_least_root():
    for stops, expected in ((0.2, 0.25), (0.49, 49 / 51), (0.5, 1)):
        program = f"rel {stops}::dies()  rel {1 - stops}::dies() = dies(), dies()"
        [(tag, _)] = evaluated(program, "addmultprob").relation("dies")
        assert tag == pytest.approx(expected, abs=1e-6)


def test_a_long_fair_walk_is_solved():
    ctx = evaluated(
        "rel 0.001::at(50)  rel 0.5::at(y) = at(x), (y == x + 1 or y == x - 1), y > 0, y < 100", "addmultprob"
    )
    assert [tag for tag, _ in ctx.relation("at")] == pytest.approx([0.001 * min(i, 100 - i) for i in range(1, 100)])


def test_logarithms_do_not_underflow_on_a_cycle():
    s, e = torch.tensor([[1e-200, 0]] * 2, dtype=torch.float64), torch.zeros(2, 2, 2, dtype=torch.float64)
    e[:, 0, 1], e[:, 1, 1], e[:, 1, 0] = 1e-200, 0.5, 0.1
    found = layer(WALKS, "diffaddmultprob", 2, log_prob=True)(s=s, e=e)
    assert found[0, 1].item() == pytest.approx(-400 * math.log(10) + math.log(2))


def test_an_infinite_gradient_is_cut_off():
    s = torch.zeros(2, 2, dtype=torch.float64, requires_grad=True)
    found = layer(WALKS, "diffaddmultprob", 2)(s=s, e=torch.ones(2, 2, 2, dtype=torch.float64))
    assert not found.any()
    assert torch.autograd.grad(found.sum(), s)[0].float().isfinite().all()


@pytest.mark.filterwarnings("ignore:a cycle gives")
def test_counts_are_endless_only_where_a_cycle_holds():
    program = """type e(i32, i32)  rel e = {(0, 1), (1, 2), (2, 1), (2, 3), (0, 4), (4, 5), (5, 4), (0, 5)}
        rel shut = {(5, 4)}  rel at(0)  rel at(b) = at(a), e(a, b), not shut(a, b)  query at"""
    assert printed(program, "natural") == ["at: {1::(0), inf::(1), inf::(2), inf::(3), 1::(4), 2::(5)}"]
    assert "inf::(3)" in printed(program, "how")[0]


def test_least_costs_have_gradients():
    costs = torch.full((2, SIZE, SIZE), 9.0)
    costs[:, 0, 1], costs[:, 1, 2] = 4, 1
    starts = torch.tensor([[0.0, np.inf, np.inf, np.inf]] * 2)
    least = layer(WALKS, "difftropical")(s=starts, e=costs.requires_grad_())
    assert least[0].tolist() == [0, 4, 5, 9]
    assert torch.autograd.grad(least[0, 2], costs)[0].nonzero().tolist() == [[0, 0, 1], [0, 1, 2]]
