"""Truncation: which proofs are kept, and that those are counted exactly."""

import itertools
import math
import random

import numpy as np
import pytest
import torch

import pecten
from pecten.provenance.proofs import top_k
from tests.oracles.running import results, seeds


def chance_of_any(proofs, weights, groups):
    """By enumeration. A proof is a dictionary from a fact to whether it holds."""
    total = 0.0
    for world in itertools.product(*([None, *members] for members in groups)):
        if any(all((fact in world) == holds for fact, holds in proof.items()) for proof in proofs):
            shares = (
                1 - sum(weights[i] for i in members) if fact is None else weights[fact]
                for fact, members in zip(world, groups)
            )
            total += math.prod(shares)
    return total


@pytest.mark.parametrize("k", [1, 2, 3, 5, 7, 40])
def test_one_rule_keeps_its_k_best_unabsorbed_proofs(k):
    for seed in seeds(30):
        rng = random.Random(seed)
        groups = [[0, 1, 2], [3, 4], [5], [6], [7], [8]]
        weights = [rng.uniform(0.05, 1 / len(members)) for members in groups for _ in members]
        proofs = []
        for _ in range(rng.randint(1, 12)):
            facts = [rng.choice(members) for members in rng.sample(groups, rng.randint(1, 4))]
            proofs.append({fact: fact < 5 or rng.random() < 0.6 for fact in facts})
        kept = []
        for proof in sorted(
            proofs, key=lambda p: -math.prod(weights[f] if holds else 1 - weights[f] for f, holds in p.items())
        ):
            if len(kept) < k and not any(other.items() <= proof.items() for other in kept):
                kept.append(proof)
        sets = "\n".join(f"rel f = {{{'; '.join(f'{weights[i]}::{i}' for i in members)}}}" for members in groups)
        bodies = (
            " and ".join(f"{'' if holds else 'not '}f({fact})" for fact, holds in proof.items()) for proof in proofs
        )
        found = results(f"{sets}\nrel q() = {' or '.join(bodies)}", ["q"], "topkproofs", k=k)
        assert found["q"][()] == pytest.approx(chance_of_any(kept, weights, groups), abs=1e-12)


@pytest.mark.parametrize("k", [1, 3, 6])
def test_reachability_keeps_the_same_proofs_whatever_the_order_of_rules(k):
    rules = [
        "rel p(a, b) = e(a, b)",
        "rel p(a, b) = e(b, a)",
        "rel p(a, c) = p(a, b), e(b, c)",
        "rel p(a, c) = e(c, b), p(a, b)",
    ]
    edges = ", ".join(f"0.5::({a}, {b})" for a in range(16) for b in (a + 1, a + 4) if b < 16 and (b - a == 4 or b % 4))
    first, second = (
        results("\n".join([f"rel e = {{{edges}}}", *order]), ["p"], "topkproofs", k=k) for order in (rules, rules[::-1])
    )
    assert first == second


@pytest.mark.parametrize("provenance", ["addmultprob", "nandmultprob", "maxmultprob", "minmaxprob", "topkproofs"])
def test_a_count_of_200_uncertain_facts_stays_polynomial(provenance):
    ctx = pecten.Context(provenance=provenance)
    ctx.add_program("type item(i32)\nrel n = count(i: item(i))")
    ctx.add_facts("item", [(0.5, (i,)) for i in range(200)])
    ctx.set_limits(derivations=2 * 201**2)
    ctx.run()
    found = {n: p for p, (n,) in ctx.relation("n")}
    assert sorted(found) == list(range(201))
    expected = {"addmultprob": math.comb(200, 1) * 0.5**200, "nandmultprob": 200 * 0.5**200, "maxmultprob": 0.5**200}
    expected |= {"minmaxprob": 0.5, "topkproofs": 3 * 0.5**200}
    assert found[1] == pytest.approx(expected[provenance], rel=0.01 if "nand" not in provenance else 0.5, abs=0)


@pytest.mark.parametrize("provenance", ["difftopkproofs", "diffaddmultprob", "diffminmaxprob"])
def test_threads_change_no_result(provenance, monkeypatch):
    layer = pecten.Module(
        program="type e(i32, i32)\nrel p(a, c) = e(a, c) or p(a, b) and e(b, c)",
        provenance=provenance,
        input_mappings={"e": {0: range(4), 1: range(4)}},
        output_relation="p",
        output_mapping=list(np.ndindex(4, 4)),
    )
    x = torch.rand(37, 4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()
    lists = [list(zip(row.flatten(), np.ndindex(4, 4))) for row in x]
    outcomes = []
    for threshold in (10**18, 0):
        monkeypatch.setattr(top_k, "WORTH_THREADS", threshold)
        monkeypatch.setattr(top_k, "WORTH_SPLITTING", threshold)
        monkeypatch.setattr("pecten.provenance.semiring.semiring.WORTH_THREADS", threshold)
        for given in (x, lists):
            y = layer(e=given)
            outcomes.append((y, *torch.autograd.grad(y.square().sum(), x, retain_graph=True)))
    for outcome in outcomes[1:]:
        torch.testing.assert_close(outcome, outcomes[0])
