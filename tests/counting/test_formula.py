import math
import operator
from collections import Counter
from decimal import Decimal
from random import Random

import numpy as np
import pytest

from pecten.counting import Formula
from pecten.counting.cnf import compiler, long_clauses, simplify
from pecten.errors import DataError, LimitError
from tests.counting.brute_force import models, random_rows, random_show, random_weights, signed, total, weight_of


def hard_formula(variables=300):
    random = Random(0)
    return Formula.cnf([signed(random, random.sample(range(1, variables + 1), 3)) for _ in range(2 * variables)])


@pytest.mark.parametrize("is_dnf", [False, True])
def test_counts_equal_enumeration(is_dnf):
    for seed in range(600):
        random = Random(seed)
        variables = random.randint(1, 13)
        rows, show = random_rows(random, variables), random_show(random, variables)
        weights = random_weights(random, variables) if seed % 2 and variables < 11 else None
        found = models(rows, variables, is_dnf, show)
        formula = (Formula.dnf if is_dnf else Formula.cnf)(rows, variables, weights, show)
        for count in (formula.count(), formula.compile().count()):
            assert count.satisfiable == bool(found), seed
            if weights is None:
                assert count.value == len(found), seed
            else:
                assert float(count) == pytest.approx(total(found, weights), rel=1e-10, abs=0), seed


def test_counts_do_not_depend_on_where_the_work_is_cut_short(monkeypatch):
    monkeypatch.setattr(compiler, "TICKS_PER_CALL", 40)
    for seed in range(800):
        random = Random(seed)
        monkeypatch.setattr(simplify, "first_effort", lambda _, random=random: random.choice((1, 1, 30, 300, 3000)))
        variables = random.randint(4, 13)
        rows, show = random_rows(random, variables), random_show(random, variables)
        assert Formula.cnf(rows, variables, show=show).count().value == len(models(rows, variables, False, show)), seed


def test_long_clauses_count_the_same_as_trees_of_gates(monkeypatch):
    monkeypatch.setattr(long_clauses, "LONGEST", 2)
    monkeypatch.setattr(long_clauses, "FAN_IN", 2)
    for seed in range(200):
        random = Random(seed)
        rows = random_rows(random, 9) + [signed(random, random.sample(range(1, 10), size)) for size in (9, 5)]
        show, weights = random_show(random, 9), random_weights(random, 9)
        found = models(rows, 9, False, show)
        assert Formula.cnf(rows, 9, show=show).count().value == len(found), seed
        formula = Formula.cnf(rows, 9, weights, show)
        for count in (formula.count(), formula.compile().count()):
            assert float(count) == pytest.approx(total(found, weights), rel=1e-10, abs=0), seed


def test_a_long_clause_has_a_circuit_of_linear_size():
    compiled = Formula.cnf([range(1, 10_001)]).compile()
    assert compiled.count().value == 2**10_000 - 1 and compiled.circuit.edges < 200_000


def test_tables_count_as_the_search_does(monkeypatch):
    monkeypatch.setattr(compiler, "SEARCH_TICKS_PER_ENTRY", 1e-30)
    monkeypatch.setattr(compiler, "FEWEST_SEARCH_TICKS", -1)
    for seed in range(300):
        random = Random(seed)
        variables = random.randint(3, 10)
        rows, show = random_rows(random, variables), random_show(random, variables)
        weights = random_weights(random, variables) if seed % 2 else None
        expected, formula = (
            total(models(rows, variables, False, show), weights),
            Formula.cnf(rows, variables, weights, show),
        )
        assert [float(formula.count()), float(formula.compile().count())] == pytest.approx([expected] * 2), seed


def test_formulas_that_need_many_conflicts_match_a_sat_solver():
    from pycryptosat import Solver

    for seed in range(12):
        random = Random(seed)
        variables = random.choice((70, 130, 170))
        rows = [signed(random, random.sample(range(1, variables + 1), 3)) for _ in range(int(4.1 * variables))]
        show = random.sample(range(1, variables + 1), 9)
        solver, expected = Solver(), 0
        solver.add_clauses(rows)
        while (found := solver.solve())[0]:
            solver.add_clause([-v if found[1][v] else v for v in show])
            expected += 1
        assert Formula.cnf(rows, variables, show=show).count().value == expected, seed


def test_dropping_defined_variables_keeps_the_count_of_larger_formulas():
    for seed in range(60):
        random = Random(seed)
        variables = random.randint(18, 34)
        formula = Formula.cnf(random_rows(random, variables), variables)
        compiled, literal = formula.compile(), random.randint(1, variables)
        assert formula.count().value == compiled.count().value, seed
        assert formula.condition([literal]).count().value == compiled.condition([literal]).count().value, seed


@pytest.mark.parametrize("is_dnf", [False, True])
def test_questions_to_a_circuit(is_dnf):
    for seed in range(80):
        random = Random(seed)
        variables = random.randint(2, 8)
        rows, show = random_rows(random, variables), random_show(random, variables)
        weights = random_weights(random, variables, (1, 2, 3, 7, 25))
        found = models(rows, variables, is_dnf, show)
        compiled = (Formula.dnf if is_dnf else Formula.cnf)(rows, variables, weights, show).compile()
        assert compiled.evaluate(lambda x: {(x,)}, operator.or_, joined, set(), {()}) == found
        if not found:
            with pytest.raises(DataError, match="the count is 0"):
                compiled.marginals()
            continue
        whole = total(found, weights)
        for variable in show if show is not None else range(1, variables + 1):
            part = total([model for model in found if variable in model], weights)
            assert compiled.marginals()[variable - 1] == pytest.approx(part / whole)
            assert float(compiled.condition([variable]).count()) == pytest.approx(part)
        model, weight = compiled.best()
        assert tuple(model) in found
        assert float(weight) == pytest.approx(max(weight_of(other, weights) for other in found))
        assert weight_of(model, weights) == pytest.approx(float(weight))
        assert set(map(tuple, compiled.sample(20, seed).tolist())) <= found


def joined(first, second):
    return {tuple(sorted(a + b, key=abs)) for a in first for b in second}


def test_samples_follow_the_weights():
    samples = Formula.cnf([[1, 2]], weights={1: 0.2, 2: 0.5}).compile().sample(30_000, seed=1)
    shares = {model: n / 30_000 for model, n in Counter(map(tuple, samples.tolist())).items()}
    assert shares == pytest.approx({(1, 2): 1 / 6, (1, -2): 1 / 6, (-1, 2): 4 / 6}, abs=0.01)


def test_batches_and_gradients():
    compiled = Formula.cnf([[1, 2]], variables=3).compile()
    p = np.random.default_rng(0).random((4, 5, 3))
    np.testing.assert_allclose(compiled.counts(p), 1 - (1 - p[..., 0]) * (1 - p[..., 1]))
    np.testing.assert_allclose(compiled.marginals(p)[..., 0], p[..., 0] / compiled.counts(p))
    assert compiled.counts([1, 1, 1], [1, 1, 1]) == 6
    by_true, by_false = compiled.gradient([0, 2, 1], [3, 5, 1])
    assert (by_true.tolist(), by_false.tolist()) == ([14, 6, 6], [4, 0, 6])
    assert Formula.cnf([[1], [2]]).compile().counts([1e-200, 1e-200], log=True) == pytest.approx(-400 * math.log(10))


def test_large_and_small_values():
    pairs = [[2 * i + 1, 2 * i + 2] for i in range(20_000)]
    count = Formula.cnf(pairs, variables=100_000).count()
    assert count.value == 3**20_000 << 60_000
    assert str(count).endswith(f"{count.value % 10**30:030}")
    tiny = Formula.cnf([[1], [2]], weights={1: "1e-400", 2: "3e-500"}).count()
    assert abs(tiny.value / Decimal("3e-900") - 1) < 1e-14
    assert Formula.dnf([[1], [2]], weights={1: 1e-30, 2: 1e-30}).count().log10 == pytest.approx(math.log10(2e-30))
    assert Formula.cnf([[1, 2]], weights={1: 0.1, -1: 0.3, 2: -0.1, -2: 0.4}).count().value == 0


def test_long_chains_and_long_clauses():
    assert Formula.cnf([[-v, v + 1] for v in range(1, 20_000)]).count().value == 20_001
    assert Formula.cnf([range(1, 3001)]).count().value == 2**3000 - 1


def chain(k):
    weights = {v: 0.8 if v <= k else 0.7 for v in range(1, 2 * k + 1)}
    return Formula.dnf([[i, k + i] for i in range(1, k + 1)], weights=weights).compile()


def test_the_chain_family_grows_linearly():
    assert float(chain(10).count()) == pytest.approx(0.999728026391, abs=1e-12)
    assert chain(1000).circuit.edges < 11 * chain(100).circuit.edges


def test_budgets_and_ctrl_c(ctrl_c):
    with pytest.raises(LimitError, match=r"time budget of 0\.2 s"):
        hard_formula().count(seconds=0.2)
    with pytest.raises(LimitError, match="memory budget of 2 MB"):
        hard_formula().count(megabytes=2)
    formula = hard_formula()
    for delay in (0.05, 0.1, 0.2, 0.4):  # These land in different kernels.
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(delay)
            formula.count(seconds=30)


@pytest.mark.parametrize(
    "arguments",
    [
        ([[1, 0]],),
        ([[4]], 3),
        ([[1.5]],),
        ([[1]], 10**9),
        ([[1]], 1, {1: math.nan}),
        ([[1]], 1, {2: 0.5}),
        ([[1]], 1, [1]),
    ],
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(DataError):
        Formula.cnf(*arguments)


@pytest.mark.parametrize("literal", [2**63, -(2**63), 2**64 - 1])
def test_a_literal_does_not_wrap_around(literal):
    with pytest.raises(DataError, match="not a literal"):
        Formula.cnf([[literal]], 3)
