"""Generated programs without tags, against the naive evaluator."""

import random
from contextlib import nullcontext

import pytest

import pecten
from tests.engine.thresholds import as_if_large
from tests.oracles import naive
from tests.oracles.programs import random_program
from tests.oracles.running import assert_same, results, seeds


@pytest.mark.parametrize("large", [False, True])
def test_tuples_equal_the_naive_fixpoint_in_any_order(large):
    tuples = 0
    for seed in seeds(150):
        program = random_program(seed + large * 10**6, facts=12)
        expected = naive.evaluate(program)
        for text in (program.text(), program.text(shuffle=random.Random(seed))):
            with as_if_large() if large else nullcontext():
                assert_same(results(text, program.arities), expected, text)
        tuples += sum(len(expected[name]) for name in program.derived)
    assert tuples > 2 * len(seeds(150))


def test_demand_keeps_the_answers_of_a_query():
    compared = 0
    for seed in seeds(300):
        program, rng = random_program(seed, facts=10), random.Random(seed)
        *others, last = program.derived
        text = program.text() + f"\nquery {last}"
        for name in others:
            pattern = "".join(rng.choices("bf", k=program.arities[name]))
            text = text.replace(f"type {name}(", f'@demand("{pattern}") type {name}(')
        ctx = pecten.Context()
        ctx.add_program(text)
        try:
            ctx.run()
        except pecten.CompileError as error:
            assert error.diagnostics[0].code == "demands-nothing"
            continue
        assert list(ctx.relation(last)) == sorted(naive.evaluate(program)[last]), text
        compared += bool(ctx.knowledge.program.symbols.demands)
    assert compared > len(seeds(300)) / 10


def test_a_batch_equals_its_samples_one_by_one():
    for seed in seeds(60):
        program, rng = random_program(seed, facts=10), random.Random(seed)
        varying, facts = program.inputs[0], program.facts
        samples = [
            [fact for fact in facts if fact.relation == varying and rng.random() < share] for share in (0.7, 0, 1)
        ]
        program.facts = shared = [fact for fact in facts if fact.relation != varying or rng.random() < 0.2]
        ctx = pecten.Context()
        ctx.add_program(program.text())
        found = ctx.run_batch({varying: [[fact.row for fact in sample] for sample in samples]}, [program.derived] * 3)
        for sample, relations in zip(samples, found):
            program.facts = shared + sample
            expected = naive.evaluate(program)
            assert [list(each) for each in relations] == [sorted(expected[name]) for name in program.derived], (
                program.text()
            )
