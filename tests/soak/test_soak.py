"""A share of `make soak`."""

from tests.oracles import algebras, naive, worlds
from tests.oracles.programs import random_program
from tests.oracles.running import assert_same, seeds
from tests.soak.medium import search as medium
from tests.soak.search import search


def test_generated_programs_show_no_fault():
    counts, reports = search(seeds(1500))
    assert not reports, "\n".join(reports[:3])
    programs = counts["programs"]
    assert counts["programs that derive nothing"] < programs / 8
    assert counts["derived tuples with a tag other than 1"] > 2 * programs
    assert sum(count for name, count in counts.items() if name.startswith("replaced")) < programs / 10


def test_the_ways_of_exact_inference_agree_beyond_the_oracles_reach():
    counts, reports = medium.search(seeds(4), scale=0.05)
    assert not reports, "\n".join(reports[:3])
    assert counts["gradients compared"]


def test_sets_of_worlds_equal_the_worlds_one_by_one():
    for seed in seeds(25):
        program, algebra = random_program(seed, uncertain=5), algebras.WorldSets()
        relations = naive.evaluate(program, algebra)
        found = {name: {row: algebra.weight(tag) for row, tag in rows.items()} for name, rows in relations.items()}
        assert_same(found, worlds.probabilities(program), program.text())


def test_a_fault_is_reported_with_its_seed_and_a_small_program(monkeypatch):
    monkeypatch.setattr("pecten.compiler.lowering.expressions._MIRRORED", {">": "<=", ">=": "<"})
    seed, report = next((seed, reports[0]) for seed in range(500) if (reports := search([seed])[1]))
    assert report.startswith(f"Seed {seed}:") and (" >" in report or " <" in report)
    [whole] = search([seed], shrink=False)[1]
    assert 0 < report.count("\nrel ") < whole.count("\nrel ")
