"""Samples that have the shapes of earlier ones are not grounded again, and get what a fresh layer gives them."""

import copy
import random
import warnings

import pytest
import torch

import pecten
from pecten.engine.prefix import Prefix
from tests.nn.device.helpers import layer_of
from tests.oracles.programs import random_program
from tests.oracles.running import seeds


@pytest.fixture
def runs(monkeypatch):
    """The number of samples of each relational run."""
    sizes, finished = [], Prefix.finished
    monkeypatch.setattr(Prefix, "finished", lambda *args: sizes.append(args[-1]) or finished(*args))
    return sizes


def outcome(layer, given, leaves):
    with warnings.catch_warnings(action="ignore", category=pecten.PectenWarning):
        results = layer(**given)
    values = torch.hstack(list(results.values())) if isinstance(results, dict) else results
    seeds = torch.rand(values.shape, generator=torch.Generator().manual_seed(0)).to(values)
    return values, torch.autograd.grad(values, leaves, seeds, materialize_grads=True, retain_graph=True), layer.method


def grounds_again(layer, given, leaves, runs, note=""):
    """Check a call against that of a copy, which has kept nothing."""
    expected = outcome(copy.deepcopy(layer), given, leaves)
    runs.clear()
    found = outcome(layer, given, leaves)
    torch.testing.assert_close(found[:2], expected[:2], msg=lambda text: f"{text}\n{note}")
    assert found[2] == expected[2]
    return bool(runs)


@pytest.mark.parametrize("provenance", ["diffaddmultprob", "diffminmaxprob", "difftopkproofs", "diffexact"])
def test_generated_programs(provenance, runs):
    for seed in seeds(8):
        program, rng = random_program(seed, uncertain=9, facts=8, coins=seed % 3 == 0), random.Random(seed)
        layer, chances = layer_of(program, provenance, log_prob=seed % 4 == 1)
        mappings, torch_rng = layer.ctx.knowledge.mappings, torch.Generator().manual_seed(seed)
        columns = {
            name: [(i, j, 0, 0)[: program.arities[name]] for i in range(3) for j in range(3)]
            for name in program.derived
        }
        subsets = [
            {name: [i for i in range(len(each)) if rng.random() < 0.8] for name, each in chances.items()} for _ in "ab"
        ]
        again = []
        for order in ([0, 1], [1, 0, 1], [1, 1, 0, 0]):
            leaves = {
                name: (usual * torch.rand(len(order), len(usual), generator=torch_rng).add(1) / 2).requires_grad_()
                for name, usual in chances.items()
            }
            given = {"output_mappings": columns, "disjunctions": {}, **leaves}
            for name in sorted(leaves)[seed % 2 * (len(leaves) > 1) :]:
                given[name] = [
                    [(row[i], mappings[name].tuples[i]) for i in subsets[s][name]]
                    for row, s in zip(leaves[name], order)
                ]
                if mappings[name].disjunctive:
                    given["disjunctions"][name] = [[range(len(facts))] for facts in given[name]]
            again.append(grounds_again(layer, given, list(leaves.values()), runs, program.text()))
        assert again == [True, True, False]


RULES = {
    "compared": ("rel out(0) = knows(a, b), knows(b, c), a != c", False),
    "a constant": ('rel out(0) = knows(a, b), knows(b, c), a != c\nrel out(1) = knows("eve", _)', True),
    "a stored fact": ('rel famous("eve")\nrel out(0) = knows(a, b), famous(a)', True),
    "ordered": ("rel out(0) = knows(a, b), a < b", True),
    "measured": ("rel out($string_length(a) as i32) = knows(a, _)", True),
    "aggregated": ("rel first(b) = b := min(b: knows(_, b))\nrel out(0) = first(b), knows(b, _)", True),
}


@pytest.mark.parametrize(("rules", "matters"), RULES.values(), ids=RULES)
def test_names_are_no_part_of_a_shape_unless_the_program_can_tell_them_apart(rules, matters, runs):
    layer = pecten.Module(
        program=f"type knows(String, String)\n{rules}",
        provenance="diffaddmultprob",
        output_relation="out",
        output_mapping=range(4),
    )
    x = torch.tensor([0.3, 0.6], requires_grad=True)

    def call(a, b, c):
        return grounds_again(layer, {"knows": [(x, [(a, b), (b, c)])] * 2}, [x], runs)

    assert [call("al", "bo", "cy") for _ in range(3)] == [True, True, False]
    assert call("eve", "cy", "al") == matters
    assert call("al", "bo", "al")


def test_numbers_certainty_groups_and_a_shared_table_are_told_apart_or_read_afresh(runs):
    layer = pecten.Module(
        program="type a(i32), table(i32)\nrel out(x) = a(x), table(x), not a(x + 1)\nrel out(2) = a(0), a(1)",
        provenance="difftopkproofs",
        input_mappings={"table": range(2)},
        output_relation="out",
        output_mapping=[0, 1, 2, 0],
    )
    cases = [((0.2, 0.3), []), ((0.4, 0.1), []), ((None, 0.3), []), ((0.2, 0.3), [[0, 1]]), ((1.0, None), [[0, 1]])]
    again = []
    for _ in range(3):
        table = torch.rand(2, dtype=torch.float64, requires_grad=True)
        lists, groups = [list(zip(tags, range(2))) for tags, _ in cases], [each for _, each in cases]
        given = {"a": lists, "table": table, "disjunctions": {"a": groups}}
        again.append(grounds_again(layer, given, [table], runs))
    assert again == [True, True, False]
    assert torch.autograd.gradgradcheck(lambda table: layer(**given | {"table": table}), table * 0.5 + 0.1)


def test_a_recursion_that_only_discarding_ends_is_run_for_each_batch(runs):
    layer = pecten.Module(
        program="type hop(i32, i32)\nrel at(0, 0)\nrel at(b, n + 1) = at(a, n), hop(a, b)\nrel out(n) = at(_, n)",
        provenance="difftopkproofs",
        output_relation="out",
        output_mapping=range(3),
    )
    x = torch.tensor([0.5, 0.4], requires_grad=True)
    given = {"hop": [(x, [(0, 1), (1, 0)])], "disjunctions": {"hop": [[[0, 1]]]}}
    assert all(grounds_again(layer, given, [x], runs) for _ in range(4))


def test_drawn_proofs_are_the_same_in_every_call(runs):
    layer = pecten.Module(
        program="type a(i32)\nrel out() = a(_)", provenance="diffsamplekproofs", k=2, output_mappings={"out": ()}
    )
    x = torch.rand(6, 8, generator=torch.Generator().manual_seed(0)).requires_grad_()
    assert all(grounds_again(layer, {"a": [(row, list(range(8))) for row in x]}, [x], runs) for _ in range(3))
