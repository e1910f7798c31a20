"""Each rung of exact inference on whole programs, against the world enumerator."""

import numpy as np
import pytest
import torch

import pecten
from pecten.graph.prefixes import with_shared_prefixes
from tests.exact.helpers import context, tags
from tests.exact.rungs import RUNGS, only
from tests.exact.test_generated import cases, observations, posterior
from tests.oracles.running import assert_same
from tests.soak.medium.ways import Way


def test_every_state_of_a_long_hidden_markov_model_is_exact():
    rng, steps, states = np.random.default_rng(0), 200, range(3)
    first, moves, signs = (rng.dirichlet([3] * 3, size) for size in (None, 3, 3))
    seen = rng.integers(3, size=steps)

    def choice(name, key, chances):
        return f"rel {name} = {{{'; '.join(f'{p:.17f}::({key}, {i})' for i, p in enumerate(chances))}}}"

    lines = [choice("state", 0, first), "rel state(t + 1, b) = state(t, a), move(t, a, b)"]
    lines += [choice("move", f"{t}, {a}", moves[a]) for t in range(steps - 1) for a in states]
    lines += [choice("sign", f"{t}, {a}", signs[a]) for t in range(steps) for a in states]
    lines += ["rel seen(t, s) = state(t, a), sign(t, a, s)"]
    ctx = context("\n".join(lines), "auto", 2e6, [f"seen({t}, {each})" for t, each in enumerate(seen)])
    forward, backward = [first * signs[:, seen[0]]], [np.ones(3)]
    for t in range(1, steps):
        forward.append(forward[-1] @ moves * signs[:, seen[t]])
        backward.insert(0, moves @ (signs[:, seen[-t]] * backward[0]))
    expected = np.multiply(forward, backward) / forward[-1].sum()
    found = ctx.relation("state")
    assert found.method == "exact" and found.tags == pytest.approx(expected.ravel().tolist(), abs=1e-9)


def test_counts_that_share_their_facts_need_no_compilation():
    rng, size = np.random.default_rng(0), 40
    links = rng.uniform(0, 0.5, (size, size)) * (rng.random((size, size)) < 0.5)
    layer = pecten.Module(
        program="rel busy(x) = n := count(y: link(x, y), on(y)), n >= 3",
        provenance="diffexact",
        budget=0,
        facts={"link": [(links[pair], pair) for pair in zip(*(axis.tolist() for axis in links.nonzero()))]},
        input_mappings={"on": rng.permutation(size).tolist()},
        output_mappings={"busy": range(size)},
    )
    on = torch.tensor(rng.random((2, size)), requires_grad=True)
    columns = [y for (y,) in layer.ctx.knowledge.mappings["on"].tuples]
    few = torch.eye(3, dtype=on.dtype)[0].expand(2, size, 3)  # The chances of 0, 1 and 2 so far.
    for chance in (torch.tensor(links[:, columns]) * on[:, None]).unbind(2):
        few = few * (1 - chance[..., None]) + torch.nn.functional.pad(few[..., :2], (1, 0)) * chance[..., None]
    found, expected = layer(on=on), 1 - few.sum(2)
    assert torch.allclose(found, expected)
    assert torch.allclose(*(torch.autograd.grad(each.square().sum(), on)[0] for each in (found, expected)))


@pytest.mark.parametrize("clash", ["a == b", "a > b", "a + b == 6", "(a - b) % 3 == 0"])
@pytest.mark.parametrize("rung", RUNGS)
def test_a_constraint_over_all_pairs_equals_enumeration(rung, clash, monkeypatch):
    rewritten, size, values = [], 6, 6

    def noting(graph):
        rewritten.append((shared := with_shared_prefixes(graph)) is not graph)
        return shared

    monkeypatch.setattr("pecten.counting.graphs.choice.with_shared_prefixes", noting)
    monkeypatch.setattr("pecten.graph.prefixes.LEAST_SAVING", 1)
    chances = np.random.default_rng(0).dirichlet([2] * values, size)
    lines = [
        f"rel at = {{{'; '.join(f'{p:.17f}::({i}, {v})' for v, p in enumerate(row))}}}" for i, row in enumerate(chances)
    ]
    lines += [f"rel clash() = at(i, a), at(j, b), i < j, {clash}", "rel goal() = not clash()", "query goal"]
    worlds = np.indices([values] * size).reshape(size, -1)
    clashes = [eval(clash, {"a": worlds[i], "b": worlds[j]}) for j in range(size) for i in range(j)]
    expected = chances[np.arange(size)[:, None], worlds].prod(0)[~np.any(clashes, axis=0)].sum()
    with only(rung):
        found = tags(context("\n".join(lines)), "goal")
    assert any(rewritten) and found.get((), 0.0) == pytest.approx(expected, rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("rung", RUNGS)
def test_a_rung_equals_the_possible_worlds(rung):
    with only(rung) as finished:
        for seed, (program, text, every) in enumerate(cases()[:40]):
            observed, texts = observations(program, every, seed) if seed % 2 else ((), ())
            expected, total = posterior(program, every, observed)
            ctx = context(text, observe=texts)
            for name in program.derived if total else ():
                assert_same({name: tags(ctx, name)}, expected, f"{text}\ngiven {texts}")
    assert sum(finished) > 10


@pytest.mark.parametrize("rung", RUNGS)
def test_a_rung_names_impossible_evidence(rung):
    text = "rel die = {0.1::1; 0.2::2; 0.7::3; 0.0::4} rel 0.5::rain()"
    with only(rung):
        assert context(text, observe=["not die(3)"]).relation("die").tags == pytest.approx([1 / 3, 2 / 3, 0, 0])
        with pytest.raises(pecten.PectenError, match=r"observation `not die\(_\)` has"):
            context(text, observe=["rain()", "not die(_)"]).relation("rain")


@pytest.mark.parametrize("rung", RUNGS)
def test_an_answer_that_is_compiled_alone_may_read_only_part_of_a_group(rung):
    text = """rel die = {0.5::(0, 1); 0.25::(0, 2); 0.25::(0, 3)}  rel die = {0.5::(1, 1); 0.25::(1, 2); 0.25::(1, 3)}
    rel r(1) = (die(0, 1) and not die(1, 1)) or (die(1, 1) and not die(0, 1))
    rel r(2) = die(0, a), die(1, b), a + b > 3"""
    with Way(rung, proves=False, answer_by_answer=True).taken():
        assert tags(context(text), "r") == pytest.approx({(1,): 0.5, (2,): 0.5})


@pytest.mark.parametrize("rung", RUNGS)
def test_posteriors_of_inputs_where_the_evidence_would_be_far_likelier_without_any_member(rung):
    steps = 80
    layer = pecten.Module(
        program="rel at(0)  rel at(t + 1) = at(t), move(t, _)  rel bad() = at(t), move(t, m), not fits(t, m)",
        provenance="diffexact",
        input_mappings={
            "move": pecten.Map({0: range(steps), 1: range(2)}, disjunctive_dim=1),
            "fits": {0: range(steps), 1: range(2)},
        },
        output_mappings={"move": [(t, 0) for t in range(steps)]},
    )
    layer.ctx.observe("not bad()")
    moves, fits = (torch.tensor(each).double().expand(1, steps, 2) for each in ([0.5, 0.5], [0.125, 0.375]))
    with only(rung):
        assert layer(move=moves, fits=fits)[0].tolist() == pytest.approx([0.25] * steps)
