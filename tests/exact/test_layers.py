"""Exact inference under PyTorch."""

import math
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch

import pecten
from tests.exact import problems

SUM = "type a(i32), b(i32)\nrel s(x + y) = a(x) and b(y)\nrel big() = s(v) and v > 1\nrel first(x) = a(x)"


def adder(output="s", size=5, provenance="diffexact", retain_k=None, **options):
    mappings = {name: pecten.InputMapping(range(3), disjunctive=True, retain_k=retain_k) for name in "ab"}
    outputs = {"output_relation": output, "output_mapping": size and range(size)}
    return pecten.Module(program=SUM, provenance=provenance, input_mappings=mappings, **outputs, **options)


def shares(*shape):
    """Distributions that leave something for "none", so that finite differences stay valid."""
    logits = torch.randn(*shape[:-1], shape[-1] + 1, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    return logits.softmax(-1)[..., :-1].clone().requires_grad_()


def as_lists(x):
    return [[(row[i], (i,)) for i in range(len(row))] for row in x]


def test_two_relations_have_separate_groups():
    x = torch.tensor([[0.2, 0.3, 0.5]], dtype=torch.float64)
    assert adder()(a=x, b=x)[0].tolist() == pytest.approx([0.04, 0.12, 0.29, 0.3, 0.25], abs=1e-9)


@pytest.mark.parametrize("log_prob", [False, True])
@pytest.mark.parametrize("observed", [[], ["big()"], ["big()", "not s(4)"]])
def test_posteriors_and_their_gradients_by_both_routes(observed, log_prob):
    layer, x = adder("first", 3, log_prob=log_prob), shares(2, 4, 3)
    for atom in observed:
        layer.ctx.observe(atom)

    def mapped(x):
        return layer(a=x[0], b=x[1])

    def listed(x):
        return layer(a=as_lists(x[0]), b=as_lists(x[1]), disjunctions={name: [[[0, 1, 2]]] * 4 for name in "ab"})

    totals = torch.arange(3)[:, None] + torch.arange(3)
    joint = x[0][:, :, None] * x[1][:, None, :] * (totals > 1) * (totals < 6 - len(observed))
    expected = joint.sum(2) / joint.sum((1, 2))[:, None] if observed else x[0]
    for route in (mapped, listed):
        torch.testing.assert_close(route(x), expected.log() if log_prob else expected)
        assert torch.autograd.gradcheck(route, [x])


def test_impossible_evidence_names_the_sample():
    layer, x = adder(), torch.tensor([[0.5, 0.5, 0.0], [1.0, 0.0, 0.0]])
    layer.ctx.observe("big()")
    with pytest.raises(pecten.PectenError, match=r"`big\(\)` has probability 0 in sample 1"):
        layer(a=x, b=x)


def test_a_probability_of_zero_has_a_gradient():
    a, b = torch.tensor([[1.0, 0.0, 0.0]], requires_grad=True), torch.tensor([[0.2, 0.3, 0.5]])
    adder()(a=a, b=b)[0, 4].backward()
    assert a.grad.tolist() == [[0, 0, 0.5]]


def test_pruned_facts_are_false_and_have_no_gradient():
    x = torch.tensor([[0.1, 0.3, 0.6]], dtype=torch.float64, requires_grad=True)
    columns, values = adder(size=None, retain_k=2)(a=x, b=x)
    assert columns == [(2,), (3,), (4,)] and values[0].tolist() == pytest.approx([0.09, 0.36, 0.36])
    values.sum().backward()
    assert x.grad[0].tolist() == pytest.approx([0, 1.8, 1.8])


@pytest.mark.parametrize(("count", "observed"), [(60, False), (400, False), (400, True)])
def test_logarithms_and_evidence_beyond_underflow(count, observed):
    program = f"type link(i32)\nrel upto(0)\nrel upto(i + 1) = upto(i) and link(i)\nrel end() = upto({count})"
    program += f"\nrel nearly() = upto({count - 1})"
    mappings = {"input_mappings": {"link": range(count)}, "output_mapping": ()}
    layer = pecten.Module(program=program, output_relation="end", log_prob=not observed, **mappings)
    if observed:
        layer.ctx.observe("nearly()")
    x = torch.full((1, count), 0.1, dtype=torch.float64, requires_grad=True)
    value = layer(link=x)
    value.backward()
    assert value.item() == pytest.approx(0.1 if observed else count * math.log(0.1), abs=1e-9)
    assert x.grad[0].tolist() == pytest.approx([0] * (count - 1) + [1] if observed else [10] * count, abs=1e-9)


def test_fifteen_digits_with_carries():
    mapping = pecten.InputMapping({0: range(15), 1: range(10)}, disjunctive_dim=1)
    cells = [(place, digit) for place in range(15) for digit in range(10)]
    layer = pecten.Module(
        program=problems.CARRIES,
        provenance="diffexact",
        input_mappings={"left": mapping, "right": mapping},
        output_relation="total",
        output_mapping=cells,
    )
    left, right = torch.randn(2, 3, 15, 10, dtype=torch.float64).softmax(-1)
    found, carry = layer(left=left, right=right).reshape(3, 15, 10), torch.tensor([[1.0, 0.0]] * 3, dtype=torch.float64)
    sums = (torch.arange(10)[:, None, None] + torch.arange(10)[:, None] + torch.arange(2)).flatten()
    for place in range(15):
        joint = torch.einsum("bx,by,bc->bxyc", left[:, place], right[:, place], carry).flatten(1)
        column = torch.zeros(3, 20, dtype=torch.float64).index_add(1, sums, joint).reshape(3, 2, 10)
        torch.testing.assert_close(found[:, place], column.sum(1))
        carry = column.sum(2)


@pytest.mark.parametrize("route", [lambda x: x, as_lists])
def test_diffauto_falls_back_once_and_says_so(route):
    x = shares(2, 3).detach()
    options = {"program": "rel clash() = a(x), b(y), x + y == 2 or x == y", "output_mappings": {"clash": ()}}
    layer = pecten.Module(input_mappings={"a": range(3), "b": range(3)}, **options)
    expected = layer(a=route(x), b=route(x))
    assert layer.method == "exact"
    layer.ctx.set_budget(0)
    with pytest.warns(pecten.PectenWarning, match="estimate"):
        layer(a=route(x), b=route(x))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        torch.testing.assert_close(layer(a=route(x), b=route(x)), expected, atol=0.04, rtol=0)
    assert layer.method == "estimate"


def test_the_learning_example_recovers_its_probabilities():
    script = Path(__file__).parents[2] / "examples" / "learn_probabilities" / "learn.py"
    lines = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout.splitlines()
    rows = [line.split()[-2:] for line in lines[1:]]
    assert len(rows) == 8 and all(abs(float(true) - float(learnt)) < 0.05 for true, learnt in rows)
