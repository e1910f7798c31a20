"""`estimate` and `diffestimate` as users call them, beside `exact`."""

import json
import math
import warnings

import numpy as np
import pytest
import torch

import pecten
from pecten.cli import main
from tests.exact import problems
from tests.exact.helpers import context

pytestmark = pytest.mark.filterwarnings("ignore::pecten.PectenWarning")

REACH = "type edge(i32, i32)  rel reach(0)  rel reach(b) = reach(a), (edge(a, b) or edge(b, a))\n"
COLOURING = """type colour(i32, i32), edge(i32, i32)
rel clash(a, b) = edge(a, b), colour(a, c), colour(b, c)
rel goal() = not clash(_, _)"""


def reaching(provenance, size=5, rule="reach({})", **options):
    program, edges = REACH + "rel goal() = " + rule.format(size * size - 1), problems.grid_edges(size)
    layer = pecten.Module(
        program=program, provenance=provenance, input_mappings={"edge": edges}, output_mappings={"goal": ()}, **options
    )
    layer.ctx.set_budget(0 if provenance == "diffestimate" else None)
    return layer


def colouring(provenance, outputs=None):
    layer = pecten.Module(
        program=COLOURING,
        provenance=provenance,
        facts={"edge": problems.grid_edges(6)},
        non_probabilistic=["edge"],
        input_mappings={"colour": pecten.Map({0: range(36), 1: range(3)}, disjunctive_dim=1)},
        output_mappings=outputs or {"goal": ()},
        log_prob=outputs is None,
    )
    layer.ctx.set_budget(0 if provenance == "diffestimate" else None)
    return layer


def logits(*shape, shift=0.0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 0.7 + shift


def compared(make, name, x, activation):
    """The two provenances' values, the least cosine of their gradients, and the estimating layer."""
    values, gradients = [], []
    for provenance in ("diffexact", "diffestimate"):
        layer, leaf = make(provenance).eval(), x.clone().requires_grad_()
        values.append(found := layer(**{name: activation(leaf)}))
        mixture = torch.linspace(1, 2, found[0].numel(), dtype=torch.float64).sin()
        gradients.append(torch.autograd.grad((found.reshape(len(x), -1) @ mixture).sum(), leaf)[0].flatten(1))
    assert layer.method == "estimate"
    lower, upper = layer.intervals.unbind(-1)
    assert ((lower <= values[0] + 1e-9) & (values[0] <= upper + 1e-9)).double().mean() > 0.97
    return *(each.detach() for each in values), torch.cosine_similarity(*gradients, eps=1e-300).min(), layer


def test_a_common_answer():
    exact, found, cosine, layer = compared(reaching, "edge", logits(4, 40, shift=0.5), torch.sigmoid)
    assert (found - exact).abs().max() < 0.02 and cosine > 0.95
    assert layer.intervals.shape == (4, 2) and layer.intervals.diff().max() <= 0.041


@pytest.mark.parametrize(("rule", "shift"), [("reach({})", -3.0), ("not reach({})", 3.0)])
def test_a_rare_answer_about_a_cycle(rule, shift):
    def make(provenance):
        return reaching(provenance, rule=rule, log_prob=True)

    exact, found, cosine, _ = compared(make, "edge", logits(3, 40, shift=shift), torch.sigmoid)
    assert exact.max() < -4 and (found / exact - 1).abs().max() < 0.1 and cosine > 0.9


def test_a_rare_answer_about_a_large_cycle_is_not_planned_for_each_sample(monkeypatch):
    """The weights are as sure as a trained network's, so a cut that did not follow them would lose the best paths."""
    monkeypatch.setattr("pecten.provenance.estimate.intervals.WORK_WITH_GRADIENTS", 10)
    monkeypatch.delattr("pecten.provenance.estimate.rare.Elimination")
    x = 12 * logits(24, 84, shift=-0.2)
    is_rare = reaching("diffexact", 7)(edge=x.sigmoid()) < 1e-4
    exact, found, cosine, _ = compared(lambda name: reaching(name, 7), "edge", x[is_rare], torch.sigmoid)
    assert len(exact) > 8 and (found / exact).log().abs().mean() < 0.5 and cosine > 0.7


@pytest.mark.parametrize("work", [10, 320])
def test_a_constraint_that_is_almost_never_met(work, monkeypatch):
    monkeypatch.setattr("pecten.provenance.estimate.intervals.WORK_WITH_GRADIENTS", work)
    exact, found, cosine, _ = compared(colouring, "colour", 3 * logits(3, 36, 3), lambda x: x.softmax(-1))
    assert exact.max() < -15 and (found / exact - 1).abs().max() < 0.1 and cosine > 0.85


def test_posteriors_under_rare_evidence():
    def make(provenance):
        layer = colouring(provenance, {"colour": [(node, 0) for node in range(6)]})
        layer.ctx.observe("goal()")
        return layer

    exact, found, cosine, _ = compared(make, "colour", logits(2, 36, 3), lambda x: x.softmax(-1))
    assert (found - exact).abs().max() < 0.05 and cosine > 0.95


@pytest.mark.parametrize("seen", [["reach(12)"], ["reach(24)", "not reach(7)", "not edge(0, 1)"]])
def test_posteriors_in_a_context(seen):
    text = problems.grid(5)
    exact, found = (context(text, name, budget, seen) for name, budget in (("exact", None), ("estimate", 0)))
    expected = dict(zip(exact.relation("reach").tuples(), exact.relation("reach").tags))
    relation = found.relation("reach")
    for (tag, row), (lower, upper) in zip(relation, relation.intervals):
        assert lower - 1e-3 <= expected.get(row, 0) <= upper + 1e-3 and lower <= tag <= upper < lower + 0.05


def test_impossible_evidence_is_named():
    with pytest.raises(pecten.DataError, match=r"`goal\(\)`.* probability 0"):
        context(problems.grid(4), "estimate", 0, ["goal()", "not edge(0, 1)", "not edge(0, 4)"]).relation("reach")


def test_draws_are_fresh_in_training_and_repeat_otherwise():
    layer, x = reaching("diffestimate"), logits(3, 40).sigmoid()
    with torch.random.fork_rng():
        torch.manual_seed(1)
        first, second = layer(edge=x), layer(edge=x)
        torch.manual_seed(1)
        assert torch.equal(layer(edge=x), first) and not torch.equal(first, second)
    fixed = layer.eval()(edge=x)
    assert torch.equal(layer(edge=x), fixed) and torch.equal(layer(edge=x[2:]), fixed[2:])
    layer.ctx.set_seed(5)
    assert not torch.equal(layer(edge=x), fixed)


def test_the_accuracy_sets_the_width_of_the_intervals():
    ctx = context(problems.grid(6), "estimate", 0)
    for epsilon in (0.03, 0.003):
        ctx.set_accuracy(epsilon)
        [(lower, upper)] = ctx.relation("goal").intervals
        assert lower < problems.GRID[6] < upper and epsilon < upper - lower <= 2.05 * epsilon


def test_only_the_answers_that_need_it_are_estimated():
    text = problems.grid(12) + "rel answer(0) = goal()  rel answer(1) = edge(0, 1), edge(1, 2)"
    ctx = context(text, "auto", 1e5)
    widths = np.ptp(ctx.relation("answer").intervals, axis=1)
    assert widths[0] > 0 == widths[1] and (ctx.relation("answer").method, ctx.relation("edge").method) == (
        "estimate",
        "exact",
    )


def test_a_sample_of_lists_depends_neither_on_its_batch_nor_on_earlier_calls():
    layer = pecten.Module(program=REACH + "type end(i32)  rel goal() = reach(v), end(v)", output_mappings={"goal": ()})

    def ask(*sizes):
        edges = [(torch.full((2 * n * (n - 1),), 0.5), problems.grid_edges(n)) for n in sizes]
        return layer.eval()(edge=edges, end=[[(n * n - 1,)] for n in sizes]).tolist()

    small, large = ask(4)[0], ask(13)[0]
    assert ask(13, 4, 13) == [large, small, large] and layer.method == "estimate"
    assert ask(4) == [small] and layer.method == "exact"


def test_a_layer_says_once_that_rows_look_exclusive():
    def said(mapping, x):
        layer = pecten.Module(program="rel some() = d(_)", input_mappings={"d": mapping}, output_mappings={"some": ()})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            layer(d=x), layer(d=x)
        return sum("disjunctive_dim=0" in str(each.message) for each in caught)

    x = logits(2, 3)
    assert said(range(3), x.softmax(-1)) == 1
    assert said(range(3), x.sigmoid()) == said(pecten.Map(range(3), disjunctive=True), x.softmax(-1)) == 0


def test_the_command_line_prints_the_interval(tmp_path, capsys):
    (tmp_path / "grid.scl").write_text(problems.grid(6), encoding="utf-8")
    command = ["run", str(tmp_path / "grid.scl"), "--query", "goal", "--budget", "0"]
    assert main([*command, "--format", "json"]) == 0
    found = json.loads(capsys.readouterr().out)["goal"]
    [[tag, lower, upper]] = found["rows"]
    assert found["columns"] == ["probability", "lower", "upper"] and lower < problems.GRID[6] < upper
    assert main([*command, "--format", "scallop"]) == 0
    assert capsys.readouterr().out == f"goal: {{{tag}::()}}\n// intervals of goal: {{[{lower:.4g}, {upper:.4g}]::()}}\n"
    assert math.isclose(tag, problems.GRID[6], abs_tol=0.01)
