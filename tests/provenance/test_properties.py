"""Generated programs with tags, against the world enumerator, the naive evaluator and finite differences."""

import random

import pytest
import torch

import pecten
from tests.oracles import naive, worlds
from tests.oracles.programs import random_program
from tests.oracles.running import assert_same, results, seeds

ALL = 1000


@pytest.mark.parametrize("provenance", ["topkproofs", "topbottomkclauses", "samplekproofs"])
def test_a_large_k_equals_the_possible_worlds(provenance):
    uncertain = 0
    for seed in seeds(60):
        program = random_program(seed + len(provenance) * 10**6, uncertain=5, coins=seed % 3 == 0)
        try:
            expected = worlds.probabilities(program, most=150)
        except worlds.TooManyWorlds:
            continue
        text = program.text(shuffle=random.Random(seed))
        assert_same(results(text, program.arities, provenance, k=ALL), expected, text)
        uncertain += sum(0.001 < p < 0.999 for name in program.derived for p in expected[name].values())
    assert uncertain > len(seeds(60))


@pytest.mark.parametrize("k", [1, 2, 3, 8])
def test_without_negation_a_small_k_is_a_lower_bound(k):
    for seed in seeds(25):
        program = random_program(seed + k * 10**6, uncertain=6, negation=False, aggregates=False)
        exact = results(program.text(), program.derived, "topkproofs", k=ALL)
        for name, rows in results(program.text(), program.derived, "topkproofs", k=k).items():
            assert all(0 < p <= exact[name][row] + 1e-12 for row, p in rows.items()), program.text()


@pytest.mark.parametrize(
    ("provenance", "algebra"),
    [("minmaxprob", naive.MIN_MAX), ("maxmultprob", naive.MAX_MULT), ("addmultprob", naive.ADD_MULT)],
)
def test_one_number_semirings_equal_the_naive_evaluator(provenance, algebra):
    for seed in seeds(120):
        program = random_program(seed, uncertain=8, groups=False, coins=True, recursion=algebra is not naive.ADD_MULT)
        expected = naive.evaluate(
            program, algebra, lambda _, fact: fact.probability or 1, lambda _, probability: probability
        )
        text = program.text(shuffle=random.Random(seed))
        assert_same(results(text, program.arities, provenance), expected, text)


def test_add_mult_on_cycles_does_not_depend_on_the_order_of_rules():
    for seed in seeds(100):
        program = random_program(seed, uncertain=20, groups=False, aggregates=False)
        text = program.text(shuffle=random.Random(seed))
        assert_same(
            results(text, program.derived, "addmultprob"), results(program.text(), program.derived, "addmultprob"), text
        )


def _layers(program, provenance, k):
    """The uncertain facts as a tensor, and the program as functions of it: by input mappings and by fact lists."""
    tagged = [fact for fact in program.facts if fact.probability is not None and fact.group is None]
    program.facts = [fact for fact in program.facts if fact not in tagged]
    places = {name: [i for i, fact in enumerate(tagged) if fact.relation == name] for name in program.inputs}
    places = {name: own for name, own in places.items() if own}
    mappings = {name: [tagged[i].row for i in own] for name, own in places.items()}
    outputs = {name: None for name in [*program.derived, program.inputs[0]]}
    layer = pecten.Module(
        program=program.text(), provenance=provenance, k=k, input_mappings=mappings, output_mappings=outputs
    )

    def joined(found):
        return torch.cat([values for _, values in found.values()], dim=1)

    def mapped(x):
        return joined(layer(**{name: x[:, own] for name, own in places.items()}))

    def listed(x):
        return joined(
            layer(**{name: [[(row[i], tagged[i].row) for i in own] for row in x] for name, own in places.items()})
        )

    return len(tagged), mapped, listed


@pytest.mark.parametrize(
    ("provenance", "k"),
    [
        *((f"diff{name}prob", 3) for name in ("minmax", "maxmult", "addmult", "nandmult", "nandmin")),
        *(("difftopkproofs", k) for k in (2, ALL)),
        ("difftopbottomkclauses", 2),
        ("diffsamplekproofs", ALL),
    ],
)
def test_gradients_equal_finite_differences_by_both_routes(provenance, k):
    # A clamped sum keeps the gradient of the unclamped one, so add-mult gets small weights and no complements.
    clamps, checked = provenance == "diffaddmultprob", 0
    shape = {"uncertain": 30, "groups": False, "negation": False, "aggregates": False} if clamps else {"uncertain": 7}
    for seed in seeds(15):
        program = random_program(seed + k * 10**6, **shape)
        count, mapped, listed = _layers(program, provenance, k)
        if not count:
            continue
        x = torch.rand(3, count, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)) * 0.9 + 0.05
        x = (x / 8 if clamps else x).requires_grad_()
        values = mapped(x)
        if clamps and (values == 1).any():
            continue
        assert torch.autograd.gradcheck(mapped, [x], fast_mode=True), program.text()
        assert torch.autograd.gradcheck(listed, [x], fast_mode=True), program.text()
        if k != 2:
            torch.testing.assert_close(listed(x), values, msg=program.text())
        torch.testing.assert_close(mapped(x[1:2]).sum(), values[1].sum(), msg=program.text())
        checked += 1
    assert checked > len(seeds(15)) / 2
