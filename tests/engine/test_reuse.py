"""Clones of one context hand certain relations on to each other. Each must still get its own result."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import pecten
from tests.oracles import naive
from tests.oracles.programs import random_program
from tests.oracles.running import seeds

TAXONOMY = """
    type is_a(String, String), seen(i32, String)
    rel above(k, p + "s") = is_a(k, p)
    rel named(o, p) = seen(o, k), above(k, p)
"""


def extended(base, **facts):
    ctx = base.clone()
    for name, rows in facts.items():
        ctx.add_facts(name, rows)
    ctx.run()
    return ctx


def taxonomy(provenance="unit"):
    base = pecten.Context(provenance=provenance)
    base.add_program(TAXONOMY)
    base.add_facts("is_a", [("cat", "pet"), ("oak", "tree")])
    return base


def test_any_order_of_cloning_adding_and_running_gives_fresh_results():
    shared = 0
    for seed in seeds(80):
        program, rng = random_program(seed, facts=12), random.Random(seed)
        facts, program.facts = program.facts, []
        base = pecten.Context()
        base.add_program(program.text())
        contexts = [(base, [])]
        for _ in range(8):
            ctx, known = rng.choice(contexts)
            if rng.random() < 0.6:
                ctx, known = ctx.clone(), known.copy()
                contexts.append((ctx, known))
            name = rng.choice(program.inputs)
            new = [fact for fact in facts if fact.relation == name and rng.random() < 0.6]
            known += new
            ctx.add_facts(name, [fact.row for fact in new])
            ctx.run()
            shared += any(table.shared and len(table) for table in ctx.database.tables.values())
        for ctx, program.facts in contexts[1:]:
            expected = naive.evaluate(program)
            assert {name: list(ctx.relation(name)) for name in expected} == {
                name: sorted(rows) for name, rows in expected.items()
            }, seed
    assert shared > len(seeds(80))


def test_new_text_and_tags_meet_the_text_that_an_earlier_run_made():
    base = taxonomy("minmaxprob")
    first = extended(base, seen=[(0.5, (1, "cat"))])
    second = extended(base, seen=[(0.1, (2, "elk")), (0.25, (3, "oak"))])
    assert "above" in second.database.reused
    assert list(first.relation("named")) == [(0.5, (1, "pets"))]
    assert list(second.relation("named")) == [(0.25, (3, "trees"))]
    assert [row for _, row in second.relation("seen")] == [(2, "elk"), (3, "oak")]


def test_a_changed_base_is_computed_once_more_and_then_kept():
    base = taxonomy()
    base.add_program("type other(i32)")
    extended(base, seen=[(1, "cat")])
    base.add_facts("is_a", [("elk", "deer")])
    runs = [extended(base, seen=[(number, "elk")]) for number in range(4)]
    assert [list(ctx.relation("named")) for ctx in runs] == [[(number, "deers")] for number in range(4)]
    assert ["above" in ctx.database.reused for ctx in runs] == [False, False, True, True]


def test_each_run_reports_an_overflow():
    base = pecten.Context()
    base.add_program("type n(i32)\nrel big(x * x) = x == 100000")
    for number in range(2):
        with pytest.warns(pecten.PectenWarning, match="overflowed"):
            extended(base, n=[(number,)])


def test_clones_run_side_by_side_in_threads():
    base = taxonomy()
    base.add_facts("is_a", [(f"kind {i}", f"family {i // 7}") for i in range(20_000)])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: list(extended(base, seen=[(i, f"kind {i}")]).relation("named")), range(40)))
    assert found == [[(i, f"family {i // 7}s")] for i in range(40)]


def test_a_shared_table_is_not_held_to_the_limits_of_the_run_that_made_it():
    base = pecten.Context()
    base.add_program("type e(i32, i32), q(i32)\nrel n(b) = q(a), e(a, b)\nrel n(x + 1) = n(x), x * x < 9")
    base.add_facts("e", [(i, i % 3) for i in range(100_000)])
    first = extended(base)
    first.database.budget.limits = replace(first.database.budget.limits, growth_bytes=0)
    first.database.tables["e"].index((1,))
    assert list(extended(base, q=[(2,)]).relation("n")) == [(2,), (3,)]


def test_the_values_of_a_clone_go_with_it():
    base = taxonomy()
    for number in range(5):
        assert not list(extended(base, seen=[(1, f"stray {number}")]).relation("named"))
    assert len(base.knowledge.pool.texts) == 4
