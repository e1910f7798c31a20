"""Weighted alternatives in a head, and observations in a program's text."""

import itertools
import pickle

import numpy as np
import pytest
import torch

import pecten
from pecten.provenance.registry import PROVENANCES
from tests.context.helpers import context, near, rows, same, tags

CHAIN = """
    rel {0.9::at(t + 1, "dry"); 0.1::at(t + 1, "wet")} = at(t, "dry"), t < 2
    rel {0.3::at(t + 1, "dry"); 0.7::at(t + 1, "wet")} = at(t, "wet"), t < 2"""
START = 'rel at = {0.5::(0, "dry"); 0.5::(0, "wet")}'


@pytest.mark.parametrize("provenance", ["exact", "auto", "probproofs", "addmultprob", "diffexact"])
def test_a_markov_chain(provenance):
    assert tags(context(START + CHAIN, provenance), "at")[2, "dry"] == pytest.approx(0.66)


@pytest.mark.parametrize("provenance", PROVENANCES)
def test_alternatives_without_a_body_mean_what_an_exclusive_set_does(provenance):
    uses = "\nrel both() = a(1), a(2)\nrel some() = a(_)"
    first, second = ("2", "3") if provenance == "natural" else ("0.25", "0.5")
    drawn = context(f"rel {{{first}::a(1); {second}::a(2)}}" + uses, provenance)
    stated = context(f"rel a = {{{first}::1; {second}::2}}" + uses, provenance)
    for name in ("a", "both", "some"):
        if provenance in ("why", "how", "lineage", "realtropicalproofs"):  # Their tags name the inputs.
            assert len(rows(drawn, name)) == len(rows(stated, name))
        else:
            assert rows(drawn, name) == rows(stated, name)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("{0.5::a(); 0.25::b()} = n(1)", 0),
        ("{0.5::a(); 0.25::b()} = n(_)", 0.25),
        ("{0.5::a(); 0.25::b()} = n(1) or n(2)", 0.25),
        ("{0.5::a(); 0.25::b()} = x in 0..2, not n(x + 5)", 0.25),
        ("{0.5::a(), 0.25::b()} = n(1)", 0.125),
        ("{0.5::a(), b()} = n(1)", 0.5),
        ("{w::a(); 1 - w::b()} = n(x), w == (x as f64) / 4", 0.5),
        ("{$log((x - 1) as f64) + 0.5::a(); 0.5::b()} = n(x)", 0),
    ],
)
def test_each_derivation_has_a_draw_of_its_own(rule, expected):
    ctx = context(f"rel n = {{1, 2}}\nrel {rule}\nrel both() = a(), b()", "exact")
    assert tags(ctx, "both").get((), 0) == pytest.approx(expected)


def test_a_weight_may_name_the_group_of_an_aggregate():
    program = "rel n = {(0.25, 1), (0.25, 2), (0.5, 1)}\nrel {w::a(c); 0.5::b(c)} = c := count(x: n(w, x))"
    assert tags(context(program, "exact"), "a") == near({(1,): 0.5, (2,): 0.25})


@pytest.mark.parametrize("provenance", ["exact", "minmaxprob"])
@pytest.mark.parametrize(
    ("weights", "message"), [(("w", "0.5"), "sum to 1.25 with w = 0.75"), (("w", "-w"), "probability is -0.25")]
)
def test_weights_must_be_probabilities_even_if_one_head_is_not_needed(provenance, weights, message):
    with pytest.raises(pecten.DataError, match=message):
        context("rel n = {{0.25, 0.75}}\nrel {{{}::a(); {}::b()}} = n(w)\nquery a".format(*weights), provenance).run()


def test_an_alternative_without_a_weight_is_refused():
    with pytest.raises(pecten.CompileError, match="has no weight"):
        context("rel {0.5::a(); b()}")


def test_a_long_chain_agrees_with_the_powers_of_its_matrix():
    matrix = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    ctx = context("type step(i32, f64, f64, f64)\nrel at(0, 0)", "exact")
    ctx.add_facts("step", [(state, *row) for state, row in enumerate(matrix)])
    ctx.add_rule("{a::at(t + 1, 0); b::at(t + 1, 1); c::at(t + 1, 2)} = at(t, s), t < 12, step(s, a, b, c)")
    found = tags(ctx, "at")
    assert [found[12, state] for state in range(3)] == pytest.approx(np.linalg.matrix_power(matrix, 12)[0])


@pytest.mark.parametrize("as_lists", [False, True])
def test_a_layer_conditions_each_sample_and_has_gradients(as_lists):
    program = f'type at(i32, String)\n{CHAIN}\nrel dry() = at(0, "dry")\nobserve at(2, "dry")'
    states = [(0, "dry"), (0, "wet")]
    layer = pecten.Module(
        program=program, input_mappings={"at": pecten.Map(states, disjunctive=True)}, output_mappings={"dry": ()}
    )
    start = torch.tensor([[0.5, 0.25], [0.25, 0.5]], dtype=torch.float64, requires_grad=True)
    if as_lists:
        found = layer(at=[list(zip(row, states)) for row in start], disjunctions={"at": [[[0, 1]]] * 2})
    else:
        found = layer(at=start)
    joint = start * torch.tensor([0.84, 0.48], dtype=torch.float64)
    expected = joint[:, 0] / joint.sum(1)
    same(found, expected)
    same(torch.autograd.grad(found.sum(), start)[0], torch.autograd.grad(expected.sum(), start)[0])


@pytest.mark.parametrize("seed", range(5))
def test_the_likeliest_world_of_a_hidden_chain_is_its_likeliest_path(seed):
    rng = np.random.default_rng(seed)
    moves, shows = rng.dirichlet([0.7, 0.7], 2), rng.dirichlet([0.7, 0.7, 0.7], 2)
    seen = rng.integers(2, size=5)
    ctx = context("type move(i32, f64, f64), show(i32, f64, f64)\nrel at(0, 0)", "exact")
    ctx.add_facts("move", [(state, *row) for state, row in enumerate(moves)])
    ctx.add_facts("show", [(state, *row[:2]) for state, row in enumerate(shows)])
    ctx.add_rule("{a::at(t + 1, 0); b::at(t + 1, 1)} = at(t, s), t < 4, move(s, a, b)")
    ctx.add_rule("{a::sign(t, 0); b::sign(t, 1)} = at(t, s), show(s, a, b)")
    ctx.add_program("observe " + ", ".join(f"sign({t}, {sign})" for t, sign in enumerate(seen)))
    paths = [(0, *rest) for rest in itertools.product(range(2), repeat=4)]
    joint = {path: moves[path[:-1], path[1:]].prod() * shows[path, seen].prod() for path in paths}
    best = ctx.most_probable_world()
    assert tuple(state for _, state in best.relation("at")) == max(joint, key=joint.get)
    for world in [best, *ctx.sample_worlds(5)]:
        path = tuple(state for _, state in world.relation("at"))
        assert world.probability == pytest.approx(joint[path] / sum(joint.values()))
        assert len(world.facts) == 4 + 5


def test_an_explanation_marks_what_is_exclusive():
    program = """
        rel go = {0.5::"bus"; 0.25::"tram"}
        rel sky = {0.5::"sun"; 0.5::"rain"}
        rel 0.5::awake()
        rel {0.5::late(); 0.25::early()} = go(_), sky("sun"), awake()
        rel there() = late() or early()"""
    explanation = context(program, "exact").explain("there()", 4)
    groups = {each.fact: each.group for each in explanation.influences}
    assert groups['go("bus")'] == groups['go("tram")'] != groups['sky("sun")'] and groups["awake()"] is None
    assert groups["the draw of late()"] in [each.group for each in explanation.influences if "early" in each.fact]
    steps = [line.step for proof in explanation.proofs for line in proof.lines() if line.step.kind == "fact"]
    assert len(steps) == 12 and all(step.group == groups[step.text] for step in steps)
    assert "[fact, exclusive group " in explanation.to_text() and "exclusive group" in explanation.to_svg()


def test_an_explanation_names_the_draws():
    explanation = context(START + CHAIN, "exact").explain('at(1, "wet")')
    assert [proof.probability for proof in explanation.proofs] == pytest.approx([0.35, 0.05])
    assert "0.7::alternative 2 of 2 is drawn" in explanation.to_text()
    assert 'the draw of at(t + 1, "wet") with t = 0' in [each.fact for each in explanation.influences]


LAWN = "rel 0.1::rain()  rel 0.3::hose()  rel wet() = rain() or hose()\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LAWN + "observe wet()", 0.1 / 0.37),
        ("observe wet()\n" + LAWN, 0.1 / 0.37),
        (LAWN + "type other(i32), observe wet() observe ~hose()", 1),
        (LAWN + "observe wet(), not hose()", 1),
        (LAWN + "rel observe(1) rel 0.5::seen(observe) = observe(observe), wet() observe seen(_)", 0.1 / 0.37),
    ],
)
def test_observations_in_the_text(text, expected):
    ctx = context(text, "exact")
    for each in (ctx, ctx.clone("auto"), pickle.loads(pickle.dumps(ctx))):
        assert tags(each, "rain") == near({(): expected})
    ctx.clear_observations()
    assert tags(pickle.loads(pickle.dumps(ctx)), "rain") == near({(): 0.1})


@pytest.mark.parametrize(
    ("atom", "message"), [("wt()", "did you mean `wet`"), ("wet(x)", "not a constant"), ("wet(1)", "0 columns")]
)
def test_a_bad_observation_names_its_line_and_changes_nothing(atom, message):
    ctx = context(LAWN, "exact")
    with pytest.raises(pecten.CompileError, match=message) as caught:
        ctx.add_program(f"observe rain()\nobserve {atom}")
    assert "<program>:2" in str(caught.value) and tags(ctx, "rain") == near({(): 0.1})


@pytest.mark.parametrize("provenance", ["unit", "topkproofs"])
def test_an_observation_is_never_ignored(provenance):
    with pytest.raises(pecten.DataError, match="cannot condition"):
        context(LAWN + "observe wet()", provenance).run()


def test_an_observation_selects_the_default_provenance():
    assert tags(context(LAWN + "observe wet()", None), "rain") == near({(): 0.1 / 0.37})
    with pytest.raises(pecten.PectenError, match="a\\(2\\)"):
        rows(context("rel a(1) observe a(2)", None), "a")
