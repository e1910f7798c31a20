import math
import pickle
from collections import Counter

import pytest

import pecten
from pecten.cli import main
from tests.exact import problems
from tests.exact.helpers import context, tags

LAWN = "rel 0.1::rain()\nrel 0.3::hose()\nrel wet() = rain() or hose()\n"
DIE = "rel die = {0.1::1; 0.2::2; 0.7::3}\n"


@pytest.mark.parametrize("provenance", ["exact", "auto", "diffexact", "diffauto"])
def test_observing_gives_posteriors(provenance):
    ctx = context(LAWN, provenance, observe=["wet()"])
    assert float(tags(ctx, "rain")[()]) == pytest.approx(0.1 / 0.37)
    ctx.observe("hose()", holds=False)
    ctx.run()
    assert float(tags(ctx, "rain")[()]) == pytest.approx(1)
    ctx.clear_observations()
    ctx.run()
    assert float(tags(ctx, "rain")[()]) == pytest.approx(0.1)


def test_observations_reach_relations_that_no_query_needs():
    assert tags(context(LAWN + "query rain", observe=["wet()"]), "rain")[()] == pytest.approx(0.1 / 0.37)


def test_observations_survive_cloning_and_pickling():
    ctx = context(LAWN, observe=["not  wet()"], budget=1000)
    for other in (ctx.clone("auto"), pickle.loads(pickle.dumps(ctx))):
        other.run()
        assert tags(other, "rain") == {(): 0} and other.knowledge.options.effort.budget == 1000


@pytest.mark.parametrize(("count", "log10"), [(13, -13), (400, -400)])
@pytest.mark.parametrize("provenance", ["exact", "bounds"])
def test_only_evidence_of_probability_zero_is_impossible(count, log10, provenance):
    text = problems.facts("link", [(i,) for i in range(count)], 0.1) + LAWN
    text += f"rel upto(0) = wet()\nrel upto(i + 1) = upto(i) and link(i)\nrel end() = upto({count})"
    ctx = context(text, provenance, observe=["end()"])
    assert tags(ctx, "rain")[()] == pytest.approx(0.1 / 0.37 if provenance == "exact" else (0.1 / 0.37,) * 2, abs=1e-9)
    assert ctx.evidence_probability(log=True) == pytest.approx(log10 * math.log(10) + math.log(0.37))


@pytest.mark.parametrize(
    ("observed", "named"),
    [
        (["die(1)", "rain()", "hose()", "not wet()"], r"observations `(rain|hose)\(\)`, `not wet\(\)` together have"),
        (["wet()", "die(4)"], r"observation `die\(4\)` has"),
        (["rain()", "not die(_)"], r"observation `not die\(_\)` has"),
        (["die(1)", "wet()", "die(2)"], r"observations `die\(1\)`, `die\(2\)` together"),
        (["never()"], r"observation `never\(\)` has"),
    ],
)
@pytest.mark.parametrize("provenance", ["exact", "bounds"])
def test_impossible_evidence_names_only_the_culprits(observed, named, provenance):
    ctx = context(LAWN + DIE + "rel 0.0::never()", provenance, observe=observed)
    for ask in (lambda: ctx.relation("rain"), ctx.most_probable_world, lambda: ctx.explain("wet()")):
        with pytest.raises(pecten.PectenError, match=named):
            ask()


@pytest.mark.parametrize(
    ("atom", "message"),
    [
        ("wett()", "did you mean `wet`"),
        ("die(one)", "not a constant"),
        ("die(1, 2)", "1 column"),
        ("die(1.5)", "i32"),
        ("wet() and rain()", "end of the atom"),
        (("die", 1), "give it as text"),
    ],
)
def test_a_bad_observation_is_refused_and_changes_nothing(atom, message):
    ctx = context(LAWN + DIE)
    with pytest.raises(pecten.PectenError, match=message):
        ctx.observe(atom)
    ctx.run()
    assert tags(ctx, "rain") == {(): 0.1}


def test_other_provenances_refuse_evidence():
    with pytest.raises(pecten.PectenError, match="`addmultprob` cannot condition"):
        context(LAWN, "addmultprob", observe=["wet()"])
    ctx = context(LAWN, observe=["wet()"]).clone("topkproofs")
    with pytest.raises(pecten.PectenError, match="`topkproofs` cannot condition"):
        ctx.run()


@pytest.mark.parametrize("budget", [-1, float("nan"), "many"])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(pecten.PectenError, match="number of steps"):
        context(LAWN, budget=budget)


def test_each_sample_of_a_batch_has_its_own_evidence():
    ctx = context("type rain(), hose()\nrel 0.5::wind()\nrel wet() = rain() or hose()\nrel storm() = rain() and wind()")
    ctx.observe("wet()")
    batch = {"rain": [[(0.1, ())], [(0.5, ())]], "hose": [[(0.3, ())], []]}
    found = [next(iter(each))[0] for each in ctx.run_batch(batch, "storm")]
    assert found == pytest.approx([0.05 / 0.37, 0.5])


def test_the_most_probable_world():
    world = context(LAWN + DIE, observe=["wet()", "not die(3)"]).most_probable_world()
    assert world.facts == ["hose()", "die(2)"] and world.relation("wet") == [()] and world.relation("rain") == []
    assert world.probability == pytest.approx(0.27 / 0.37 * 2 / 3)


def test_samples_follow_the_posterior():
    ctx = context(LAWN + DIE + "rel other = {0.3::1; 0.4::2}", observe=["wet()", "not die(3)"])
    worlds = ctx.sample_worlds(20_000)
    counts = Counter(tuple(world.facts) for world in worlds)
    expected = {tuple(world.facts): world.probability for world in worlds[:2000]}
    assert len(counts) == 3 * 2 * 3 and sum(expected.values()) == pytest.approx(1)
    assert {facts: count / len(worlds) for facts, count in counts.items()} == pytest.approx(expected, abs=0.01)
    assert all(world.relation("wet") for world in worlds)
    assert [each.facts for each in ctx.sample_worlds(20, seed=1)] == [
        each.facts for each in ctx.sample_worlds(20, seed=1)
    ]


def test_the_command_line_observes(tmp_path, capsys):
    (tmp_path / "lawn.scl").write_text(LAWN + "query rain")
    assert main(["run", str(tmp_path / "lawn.scl"), "--observe", "wet()"]) == 0
    assert "0.27027" in capsys.readouterr().out
