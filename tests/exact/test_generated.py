"""Generated programs, against the world enumerator."""

import itertools
import random
from collections import defaultdict
from functools import cache

import pytest

import pecten
from tests.exact.helpers import atom_text, context, tags
from tests.oracles import worlds
from tests.oracles.programs import random_program
from tests.oracles.running import assert_same, seeds

BUDGETS = [0, 10, 40, 200, 20_000, 100_000]


@cache
def cases():
    found = []
    for seed in seeds(90):
        program = random_program(seed + 5 * 10**7, uncertain=6, coins=seed % 3 == 0)
        try:
            every = [world for world in worlds.worlds(program, most=130) if world[0] > 1e-13]
        except worlds.TooManyWorlds:
            continue
        found.append((program, program.text(shuffle=random.Random(seed)), every))
    return found


def posterior(program, every, observed=()):
    fitting = [(p, held) for p, held in every if all((row in held[name]) == holds for name, row, holds in observed)]
    total, result = sum(p for p, _ in fitting), {name: defaultdict(float) for name in program.arities}
    for p, held in fitting:
        for name, rows in held.items():
            for row in rows:
                result[name][row] += p / total
    return result, total


def observations(program, every, seed):
    rng, prior = random.Random(seed), posterior(program, every)[0]
    open_atoms = [(name, row) for name in prior for row, p in sorted(prior[name].items()) if p < 0.999]
    observed = [(*atom, rng.random() < 0.6) for atom in rng.sample(open_atoms, min(len(open_atoms), 3))]
    return observed, ["not " * (not holds) + atom_text(name, row) for name, row, holds in observed]


def test_exact_equals_the_possible_worlds():
    uncertain = 0
    for program, text, every in cases():
        ctx, expected = context(text), posterior(program, every)[0]
        assert_same({name: tags(ctx, name) for name in program.arities}, expected, text)
        uncertain += sum(0.001 < p < 0.999 for name in program.derived for p in expected[name].values())
    assert uncertain > len(cases())


def test_posteriors_equal_the_possible_worlds():
    impossible = 0
    for seed, (program, text, every) in enumerate(cases()):
        observed, texts = observations(program, every, seed)
        ctx, (expected, total) = context(text, observe=texts), posterior(program, every, observed)
        if total == 0:
            impossible += 1
            with pytest.raises(pecten.PectenError, match="probability 0"):
                ctx.relation(program.derived[0])
            continue
        assert_same({name: tags(ctx, name) for name in program.arities}, expected, f"{text}\ngiven {texts}")
        assert ctx.evidence_probability() == pytest.approx(total)
    assert 0 < impossible < len(cases()) / 2


@pytest.mark.filterwarnings("ignore::pecten.PectenWarning")
def test_the_most_probable_world_is_the_enumerators():
    for seed, (program, text, every) in enumerate(cases()):
        observed, texts = observations(program, every, seed)
        fitting = [(p, held) for p, held in every if all((row in held[n]) == holds for n, row, holds in observed)]
        # The enumerator tosses a rule's coin only where the body holds, so its worlds are coarser.
        if not fitting or any(rule.probability for layer in program.layers for rule in layer):
            continue
        world, best = context(text, observe=texts).most_probable_world(), max(p for p, _ in fitting)
        assert world.probability == pytest.approx(best / sum(p for p, _ in fitting)), text
        relations = {name: set(world.relation(name)) for name in program.arities}
        assert any(p == pytest.approx(best) and relations == held for p, held in fitting), text


@pytest.mark.parametrize("with_evidence", [False, True])
def test_bounds_hold_at_every_budget_and_close(with_evidence):
    wide = 0
    for seed, (program, text, every) in enumerate(cases()):
        observed, texts = observations(program, every, seed) if with_evidence else ((), ())
        expected, total = posterior(program, every, observed)
        if not total:
            continue
        name = max(program.derived, key=lambda name: sum(0.001 < p < 0.999 for p in expected[name].values()))
        found = [tags(context(text, "bounds", budget, texts), name) for budget in BUDGETS]
        for bounds in found:
            for row in bounds.keys() | expected[name].keys():
                lower, upper = bounds.get(row, (0, 0))
                assert lower - 1e-12 <= expected[name].get(row, 0) <= upper + 1e-12, f"{row} of {name}:\n{text}{texts}"
                wide += upper - lower > 1e-6
        for looser, tighter in itertools.pairwise(found):
            for row, (lower, upper) in tighter.items():
                assert looser[row][0] - 1e-12 <= lower <= upper <= looser[row][1] + 1e-12, text
        assert all(lower == upper for lower, upper in found[-1].values())
    assert wide > len(cases()) / 2


@pytest.mark.filterwarnings("ignore::pecten.PectenWarning")
def test_every_proof_is_a_real_one_and_every_miss_is_reported():
    proofs = misses = 0
    for seed, (program, text, every) in enumerate(cases()):
        ctx, expected, rng = context(text), posterior(program, every)[0], random.Random(seed)
        name = rng.choice(program.derived)
        rows = [*sorted(expected[name])[-1:], tuple(rng.randrange(4) for _ in range(program.arities[name]))]
        for row in rows:
            explanation, probability = ctx.explain(atom_text(name, row)), expected[name].get(row, 0)
            assert explanation.probability == pytest.approx(probability, abs=1e-9), text
            assert explanation.proofs or not probability, text
            for proof in explanation.proofs:
                assert proof.root.text == atom_text(name, row)
                assert proof.probability <= probability + 1e-9, text
                # Some world holds the whole tree.
                atoms = {line.step.text for line in proof.lines() if line.step.kind in ("rule", "fact")}
                held = ({atom_text(n, each) for n in world for each in world[n]} for _, world in every)
                assert proof.probability < 1e-12 or any(atoms <= each for each in held), f"{text}\n{explanation}"
                proofs += 1
            misses += explanation.failure is not None
            assert explanation.to_text() and explanation.to_svg() and explanation.to_json()
    assert proofs > len(cases()) / 2 and misses > len(cases()) / 4
