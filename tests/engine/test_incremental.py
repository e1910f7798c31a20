import random
from contextlib import nullcontext

import pytest

import pecten
from pecten.context.runs import Runner
from pecten.engine.run import Engine
from pecten.provenance.registry import provenance_named
from tests.engine.thresholds import as_if_large
from tests.oracles import naive
from tests.oracles.programs import random_program
from tests.oracles.running import seeds


def started(ctx):
    knowledge, unit = ctx.knowledge, provenance_named("unit")
    plan, pool = knowledge.plan(), knowledge.pool.fork()
    run = Engine(plan, unit, knowledge.options).start(knowledge.facts(plan, unit, pool), pool)
    run.finish()
    return run


def stored(run, name):
    return sorted(map(tuple, run.tables[name].rows.tolist()))


@pytest.fixture(params=[nullcontext, as_if_large])
def at_each_size(request):
    with request.param():
        yield


def test_facts_added_in_steps_give_the_fresh_result(at_each_size):
    for seed in seeds(150):
        program, rng = random_program(seed, facts=10), random.Random(seed)
        later = rng.sample(program.facts, len(program.facts) // 2)
        program.facts = [fact for fact in program.facts if fact not in later]
        ctx = pecten.Context()
        ctx.add_program(program.text())
        run = started(ctx)
        for step in (later[::3], later[1::3], later[2::3]):
            before = ctx.knowledge
            for fact in step:
                ctx.add_facts(fact.relation, [fact.row])
            assert Runner(run.engine).update(run, before, ctx.knowledge)
            program.facts += step
            expected = naive.evaluate(program)
            assert {name: stored(run, name) for name in expected} == {
                name: sorted(rows) for name, rows in expected.items()
            }


def test_a_failed_update_leaves_the_earlier_result():
    ctx = pecten.Context()
    ctx.add_program("type n(i64), step(i64)\nrel n(0)\nrel n(x + s) = n(x), step(s)")
    ctx.set_limits(growth_bytes=2**22)
    run, before = started(ctx), ctx.knowledge
    ctx.add_facts("step", [1])
    with pytest.raises(pecten.LimitError):
        Runner(run.engine).update(run, before, ctx.knowledge)
    assert (stored(run, "n"), stored(run, "step")) == ([(0,)], [])


def test_new_text_does_not_collide_with_text_that_the_run_made():
    ctx = pecten.Context()
    ctx.add_program('type word(String)\nrel word("a")\nrel loud(w + "!") = word(w)')
    ctx.run()
    twin = ctx.clone()
    for word in ("b", "a!"):
        ctx.add_facts("word", [word])
        ctx.run()
    assert list(ctx.relation("loud")) == [("a!",), ("a!!",), ("b!",)]
    assert list(twin.relation("loud")) == [("a!",)]
