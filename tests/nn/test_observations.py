import copy
import itertools
import math
import pickle

import numpy as np
import pytest
import torch

import pecten
from pecten.errors import CompileError, DataError, PectenError, PectenWarning

NAN = math.nan
PROGRAM = """
type rain(), hose(i32), die(i32)
const TWO = 2
rel wet() = rain() or hose(_)
rel lucky(x) = die(x), (rain() or x == 0)
rel sign(-1) = hose(0), not rain()
"""
DIE = pecten.InputMapping(range(3), disjunctive=True)
HOLDS = {
    "rain()": lambda rain, hoses, die: rain,
    "wet()": lambda rain, hoses, die: rain or any(hoses),
    "hose(1)": lambda rain, hoses, die: hoses[1],
    "hose(_)": lambda rain, hoses, die: any(hoses),
    "sign(-1)": lambda rain, hoses, die: hoses[0] and not rain,
    "die(TWO)": lambda rain, hoses, die: die == 2,
    **{f"lucky({x})": lambda rain, hoses, die, x=x: die == x and (rain or x == 0) for x in range(4)},
}
ASKED = ["rain()", "lucky(0)", "lucky(1)", "lucky(2)"]


def lawn(**options):
    return pecten.Module(
        program=PROGRAM,
        input_mappings={"rain": (), "hose": range(2), "die": DIE},
        output_mappings={"rain": (), "lucky": range(3)},
        observation_mappings={"wet": (), "hose": range(2), "lucky": DIE},
        **options,
    )


def chances(samples, seed=0):
    torch.manual_seed(seed)
    given = {"rain": torch.rand(samples), "hose": torch.rand(samples, 2), "die": torch.rand(samples, 3) / 3}
    return {name: (0.1 + 0.6 * each).double().requires_grad_() for name, each in given.items()}


def enumerated(inputs, likelihoods):
    """The log-likelihoods and the posteriors. Each sample has a function from a world to its likelihood."""
    totals = []
    for sample, likelihood in enumerate(likelihoods):
        rain, hose, die = (inputs[name][sample] for name in ("rain", "hose", "die"))
        sums = 0
        for rains, first, second, face in itertools.product([0, 1], [0, 1], [0, 1], range(4)):
            weight = math.prod(p if holds else 1 - p for p, holds in zip([rain, *hose], [rains, first, second]))
            weight = weight * (die[face] if face < 3 else 1 - die.sum())
            world = (rains, (first, second), face if face < 3 else None)
            sums = sums + weight * likelihood(world) * torch.tensor([1, *(HOLDS[atom](*world) for atom in ASKED)])
        totals.append(sums)
    totals = torch.stack(totals)
    return totals[:, 0].log(), totals[:, 1:] / totals[:, :1]


def all_of(atoms):
    return lambda world: all(
        bool(HOLDS[atom.removeprefix("not ")](*world)) != atom.startswith("not ") for atom in atoms
    )


def possible_lists(samples, seed):
    random, lists = np.random.default_rng(seed), []
    for _ in range(samples):
        world = random.integers(2), random.integers(2, size=2), random.integers(3)
        lists.append(["not " * (not holds(*world)) + atom for atom, holds in HOLDS.items() if random.random() < 0.25])
    return lists


def check(layer, inputs, observations, likelihoods, given=None, wrt=(), tolerance=1e-9):
    """Values and gradients equal those of enumeration."""
    given, wrt = given or inputs, [*inputs.values(), *wrt]
    found = layer(observations=observations, **given)
    ours = layer.log_likelihood(observations, **given), torch.cat([found["rain"][:, None], found["lucky"]], dim=1)
    for value, expected in zip(ours, enumerated(inputs, likelihoods)):
        seeds = torch.rand_like(expected)
        torch.testing.assert_close(value, expected, atol=tolerance, rtol=0)
        gradients = [torch.autograd.grad(each, wrt, seeds, retain_graph=True) for each in (value, expected)]
        torch.testing.assert_close(*gradients, atol=5 * tolerance, rtol=5 * tolerance)


@pytest.mark.parametrize("options", [{}, {"provenance": "diffexact"}, {"backend": "torch"}], ids=str)
def test_lists_of_atoms(options):
    layer = lawn(**options)
    for seed, samples in enumerate([1, 2, 12, 5]):  # Each batch brings atoms that the earlier ones lacked.
        lists = possible_lists(samples, seed)
        check(layer, chances(samples, seed), lists, list(map(all_of, lists)))
        assert layer.method == "exact"


def test_estimates():
    layer, lists = lawn(provenance="diffestimate"), [["wet()", "not lucky(0)"], [], ["hose(_)"]]
    layer.ctx.set_accuracy(0.005)
    check(layer.eval(), chances(3), lists, list(map(all_of, lists)), tolerance=0.03)
    assert layer.intervals.shape == (3, 2)


@pytest.mark.parametrize("convert", [torch.tensor, np.array, list])
def test_tensors_with_gaps_and_class_indices(convert):
    given = {"wet": [1, -1, 0, NAN], "hose": [[0, NAN], [1, 1], [-1, 0], [NAN, -100]], "lucky": [2, -1, 0, -1]}
    lists = [["wet()", "not hose(0)", "lucky(2)"], ["hose(0)", "hose(1)"], ["not wet()", "not hose(1)", "lucky(0)"], []]
    holds = {**HOLDS, "hose(0)": lambda rain, hoses, die: hoses[0]}

    def fits(atoms):
        return lambda world: all(bool(holds[a.removeprefix("not ")](*world)) != a.startswith("not ") for a in atoms)

    check(lawn(), chances(4), {name: convert(each) for name, each in given.items()}, list(map(fits, lists)))


def test_likelihoods_have_gradients_too():
    wet = torch.tensor([0.9, 0.2], dtype=torch.float64, requires_grad=True)
    lucky = torch.tensor([[0.5, 1, 0], [NAN] * 3], dtype=torch.float64, requires_grad=True)

    def likelihood(sample):
        def of(world):
            of_lucky = sum(lucky[0, x] * bool(HOLDS[f"lucky({x})"](*world)) for x in range(3)) if sample == 0 else 1
            return (wet[sample] if HOLDS["wet()"](*world) else 1 - wet[sample]) * of_lucky

        return of

    check(lawn(), chances(2), {"wet": wet, "lucky": lucky}, [likelihood(0), likelihood(1)], wrt=[wet, lucky])


def test_facts_that_differ_by_sample():
    inputs, lists = chances(6), possible_lists(6, 3)
    given = inputs | {"hose": [[(p, (x,)) for x, p in enumerate(row)] for row in inputs["hose"]]}
    check(lawn(), inputs, lists, list(map(all_of, lists)), given)


def test_the_graph_is_made_once_for_all_patterns():
    layer = lawn()
    for seed in range(4):
        layer.log_likelihood({"hose": torch.randint(-1, 2, (5, 2))}, **chances(5, seed))
        layer.log_likelihood([[f"hose({seed % 2})"], [f"not  hose( {seed % 2} )"]], **chances(2, seed))
    assert (layer.counts.groundings, layer.counts.runs) == (2, 0)


def test_a_group_along_the_first_axis():
    mapping = pecten.InputMapping({0: range(3), 1: ["a", "b"]}, disjunctive_dim=0)
    layer = pecten.Module(
        program="type face(i32, String)", input_mappings={"face": mapping}, observation_mappings={"face": mapping}
    )
    face = torch.tensor([[0.1, 0.2], [0.3, 0.4], [0.6, 0.4]])
    one_hot = torch.tensor([[[0, 1], [0, 0], [1, 0]], [[-1, 0], [-1, 1], [-1, 0]]])
    for observations in (
        {"face": [[2, 0], [None, 1]]},
        {"face": one_hot},
        [['face(2, "a")', 'face(0, "b")'], ['face(1, "b")']],
    ):
        torch.testing.assert_close(layer.log_likelihood(observations, face=face).exp(), torch.tensor([0.12, 0.4]))


def test_stored_tags_and_stored_observations():
    chance = torch.tensor([0.2, 0.5], dtype=torch.float64, requires_grad=True)
    ctx = pecten.ScallopContext("diffexact")
    ctx.add_program("type rain(), hose()  rel wet() = rain()")
    ctx.add_facts("rain", [(chance[0], ())])
    ctx.add_rule("hose() = not rain()", tag=chance[1])
    layer = ctx.forward_function("rain", (), observation_mappings={"hose": ()})
    found = layer.log_likelihood({"hose": torch.tensor([True, False])})
    expected = torch.stack([(1 - chance[0]) * chance[1], 1 - (1 - chance[0]) * chance[1]]).log()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), chance) for each in (found, expected)))
    ctx.observe("not wet()")
    assert layer.log_likelihood([["hose()"], []]).exp().tolist() == pytest.approx([0.5, 1])


def test_copies_and_empty_batches():
    layer, inputs, observations = lawn(), chances(2), {"lucky": [0, 1]}
    expected = layer.log_likelihood(observations, **inputs)
    for other in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        torch.testing.assert_close(other.log_likelihood(observations, **inputs), expected)
    assert layer.log_likelihood([[], []], **inputs).tolist() == [0, 0]
    assert layer.log_likelihood([], **chances(0)).shape == layer.log_likelihood({"wet": []}, **chances(0)).shape == (0,)


@pytest.mark.parametrize("provenance", ["diffauto", "diffestimate"])
@pytest.mark.parametrize(
    ("observations", "named"),
    [
        ([["wet()"], ["lucky(0)", "not wet()", "not sign(-1)", "hose(_)"]], r"`hose\(_\)`, `not wet\(\)` together"),
        ([[], ["lucky(7)"]], r"the observation `lucky\(7\)` has"),
        ([[], ["wet()", "not wet()"]], r"`wet\(\)`, `not wet\(\)` together"),
        ({"lucky": [1, 1], "wet": [1, 0], "hose": [[0, 0], [-1, 0]]}, r"`not wet\(\)`, `lucky\(1\)` together"),
    ],
)
def test_impossible_observations_are_named(provenance, observations, named):
    layer, inputs = lawn(provenance=provenance), chances(2)
    with pytest.raises(DataError, match=f"{named}.* probability 0 in sample 1"):
        layer(observations=observations, **inputs)
    with pytest.warns(PectenWarning, match=f"{named}.* in sample 1, so its log-likelihood is -inf"):
        found = layer.log_likelihood(observations, **inputs)
    assert found[0] > found[1] == -math.inf
    found[0].backward()
    assert all(each.grad.isfinite().all() for each in inputs.values())


@pytest.mark.parametrize(
    ("observations", "cause"),
    [
        (["wet()", "rain()"], "neither a list of lists"),
        ([["wet()"]], "`observations` has 1"),
        ([[1], []], "is not an atom"),
        ([["wte()"], []], "did you mean `wet`"),
        ([["hose(1, 2)"], []], "hose"),
        ([['hose("a")'], []], "String"),
        ([["hose(x)"], []], "`x` is not a constant"),
        ([["hose(1 + 1)"], []], "only constants"),
        ({}, "names no relation"),
        ({"rain": [1, 0]}, "no observation mapping"),
        ({"wet": [1, 2]}, "sample 1, have the value 2"),
        ({"wet": [-0.3, 1]}, "sample 0, have the value -0.3"),
        ({"wet": ["yes", "no"]}, "not an array of numbers"),
        ({"lucky": [0, 3]}, "index below 3"),
        ({"lucky": [[1, NAN, NAN], [0, 1, 0]]}, "sample 0, lack part of a group"),
        ({"hose": [0, 1]}, r"not \(batch, 2\)"),
        ({"wet": [1, 0], "lucky": [0]}, "`wet` has 2, `lucky` has 1"),
    ],
)
def test_bad_observations(observations, cause):
    with pytest.raises((DataError, CompileError), match=cause):
        lawn()(observations=observations, **chances(2))


def test_constants_of_every_type():
    facts = ['s"x"', '"y"', "1.5", "'a'", "true", 't"2020-01-01"', 'd"3h"', "GREEN", "TERM", "18446744073709551615"]
    program = "type Colour = RED | GREEN  type Term = Leaf(i32)  const TERM = Leaf(1)  type r9(u64)\n"
    program += "".join(f"rel 0.5::r{number}({value})\n" for number, value in enumerate(facts))
    atoms = [f"r{number}({value})" for number, value in enumerate(facts)]
    layer = pecten.Module(program=program)
    assert layer.log_likelihood([atoms, atoms[:2]]).exp().tolist() == pytest.approx([2**-10, 0.25])
    for atom in atoms:
        with pytest.raises(DataError, match=f"`{atom[:3]}.*`, `not {atom[:3]}".replace("(", r"\(")):
            layer(observations=[[atom, f"not {atom}"]], output_relations="r0")


def test_a_failed_call_leaves_no_atoms_behind():
    program = (
        "rel 0.5::a()  type twice(bound n: i32, m: i32)  rel twice(n, 2 * n) = a()  rel n(0) = a()  rel n(x + 1) = n(x)"
    )
    layer = pecten.Module(program=program)
    layer.ctx.set_limits(derivations=1000)
    for atom, cause in [("twice(_, 6)", "not bound"), ("twice(99999999999, 1)", "i32"), ("n(3)", "derivations")]:
        with pytest.raises(PectenError, match=cause):
            layer.log_likelihood([[atom]])
        assert layer.log_likelihood([["twice(3, 6)"]]).exp().item() == pytest.approx(0.5)


def test_a_provenance_that_cannot_condition():
    with pytest.raises(DataError, match="cannot condition"):
        lawn(provenance="difftopkproofs").log_likelihood([[], []], **chances(2))


def test_a_relation_may_have_the_keyword_s_name():
    layer = pecten.Module(
        program="rel seen() = observations()", input_mappings={"observations": ()}, output_mappings={"seen": ()}
    )
    assert layer(observations=torch.tensor([0.25])).tolist() == [0.25]


def test_jax():
    jax = pytest.importorskip("jax")
    options = {"input_mappings": {"rain": (), "hose": range(2), "die": DIE}, "output_mappings": {"rain": ()}}
    layer = pecten.JaxModule(program=PROGRAM, observation_mappings={"wet": (), "lucky": DIE}, **options)
    layer = pickle.loads(pickle.dumps(layer))
    inputs, observations = chances(3), {"wet": np.array([1, NAN, 0.25]), "lucky": np.array([1, 0, -1])}
    arrays = {name: jax.numpy.asarray(each.detach().numpy()) for name, each in inputs.items()}
    expected = lawn().log_likelihood(observations, **inputs).sum()
    total = jax.jit(jax.value_and_grad(lambda given, seen: layer.log_likelihood(seen, **given).sum()))
    value, gradients = total(arrays, observations)
    np.testing.assert_allclose(value, expected.item(), rtol=1e-5)
    for name, gradient in zip(inputs, torch.autograd.grad(expected, list(inputs.values()))):
        np.testing.assert_allclose(gradients[name], gradient, atol=1e-4)
    np.testing.assert_allclose(layer(observations=[["not wet()"], ["lucky(1)"], []], **arrays)[:2], [0, 1], atol=1e-6)
    with pytest.raises(DataError, match=r"`lucky\(5\)` has probability 0 in sample 2"):
        layer(observations=[[], [], ["lucky(5)"]], **arrays)


@pytest.mark.parametrize("provenance", ["diffauto", "diffexact"])
@pytest.mark.filterwarnings("ignore::pecten.PectenWarning")
def test_a_sample_of_atoms_depends_neither_on_its_batch_nor_on_earlier_calls(provenance):
    count = 40
    layer = pecten.Module(
        program="type coin(i32)  rel both(a, b) = coin(a), coin(b), a < b  rel first() = coin(0)",
        provenance=provenance,
        input_mappings={"coin": range(count)},
        output_mappings={"first": ()},
        budget=3000,
    ).eval()
    coins, few = torch.full((count,), 0.125, dtype=torch.float64, requires_grad=True), ["not both(0, 1)"]
    pairs = np.sort(np.random.default_rng(0).permuted(np.tile(np.arange(count), (150, 1)), axis=1)[:, :2])
    singles = [[f"not both({a}, {b})"] for a, b in pairs]
    assert layer.log_likelihood(singles, coin=coins).exp().tolist() == pytest.approx([63 / 64] * len(singles))
    assert layer.method == "exact" and layer.counts.runs == 1
    if provenance == "diffauto":
        found = layer(observations=[few, [atom for [atom] in singles]], coin=coins)
        assert layer.method == "estimate" and layer.intervals[0].tolist() == pytest.approx([1 / 9] * 2)
    found = layer(observations=[few], coin=coins)
    assert layer.method == "exact" and found.item() == pytest.approx(1 / 9)
    assert torch.autograd.grad(found, coins)[0][0].item() == pytest.approx(7 / 8 / (63 / 64) ** 2)
    with pytest.raises(DataError, match=r"`not coin\(0\)`, `first\(\)` together have probability 0 in sample 1"):
        layer(observations=[few, [*few, "first()", "not coin(0)"]], coin=coins)
