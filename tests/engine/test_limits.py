import time
from contextlib import nullcontext

import pytest

import pecten

ENDLESS = "type n(i64)\nrel n(0)\nrel n(x + 1) = n(x)"


@pytest.mark.parametrize(
    ("program", "limits", "message"),
    [
        (ENDLESS, {"growth_bytes": 2**22}, "`n` is still growing after"),
        ('rel text("a")\nrel text(s + s) = text(s)', {"growth_bytes": 2**22}, "`text` is still growing after"),
        (
            'rel day(t"2000-01-01")\nrel day(t + d"1s") = day(t)',
            {"growth_seconds": 0.1},
            "`day` is still growing after 0.1",
        ),
    ],
)
def test_an_endless_program_stops_and_names_its_relation(program, limits, message):
    ctx = pecten.Context()
    ctx.add_program(program)
    ctx.set_limits(**limits)
    with pytest.raises(pecten.LimitError, match=f"{message}(?s:.*)set_limits"):
        ctx.run()


def test_recursion_that_creates_no_values_has_no_growth_limit():
    ctx = pecten.Context()
    ctx.add_program("rel e(i, i + 1) = i in 0..600\nrel p(a, c) = e(a, c) or p(a, b) and e(b, c)")
    ctx.set_limits(growth_bytes=1, growth_seconds=0)
    ctx.run()
    assert len(ctx.relation("p")) == 600 * 601 // 2


@pytest.mark.parametrize(
    ("rules", "ends"),
    [
        ("n(i + 1, x * 3 % 7) = n(i, x), i < 100", True),
        ("n(2 + i, x + 1) = n(i, x), last(z), z >= i", True),
        ("n(i - 1, x + 1) = n(i, x), i > -100", True),
        ("n(i, x + 1) = n(i - 1, x), i in 0..100", True),
        ("n(i + 1, x + 1) = n(i, x), i < 9 rel n(i + 2, x) = n(i, x), i < 20", True),
        ("n(i + 1, x) = n(i, x), i > -100", False),
        ("n(i - 1, x) = n(i, x), i < 100", False),
        ("n(i, x) = n(i + 1, x), i < 100", False),
        ("n(i + 0, x + 1) = n(i, x), i < 100", False),
        ("n(i + 1, x + 1) = n(i, x), i <= x", False),
        ("n(i + 1, x) = n(i, x), i < 1000000000000", False),
        ("n(i + 1, x) = n(i, x), i < 5 or x == 1", False),
        ("n(i + 1, x + y) = n(i, x), n(_, y), i < 5", False),
        ("n(i + 1, x + 1) = n(i, x), i < 5 rel n(i - 1, x + 1) = n(i, x), i > 0", False),
    ],
)
def test_only_a_recursion_that_counts_to_a_bound_is_spared_the_growth_limits(rules, ends):
    ctx = pecten.Context()
    ctx.add_program(f"type n(i64, i64)\nrel n(0, 1)\nrel last(100)\nrel {rules}")
    ctx.set_limits(growth_seconds=0)
    with nullcontext() if ends else pytest.raises(pecten.LimitError, match="still growing"):
        ctx.run()
        assert len(ctx.relation("n")) > 20


def test_a_run_that_outgrows_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("pecten.engine.limits.available_memory", lambda: 10**8)
    ctx = pecten.Context()
    ctx.add_program("rel big(i) = i in 0..100000000")
    with pytest.raises(pecten.LimitError, match="`big` does not fit in the memory"):
        ctx.run()


def test_the_context_is_usable_after_ctrl_c(ctrl_c):
    ctx = pecten.Context()
    ctx.add_program("type big(i64)\nrel big(i) = i in 0..40000000000, i % 7 == 7\nrel small(1)")
    ctrl_c(0.3)
    with pytest.raises(KeyboardInterrupt):
        ctx.run()
    ctx.add_item("query small")
    ctx.run()
    assert list(ctx.relation("small")) == [(1,)]


def test_tuples_that_were_parked_wake_when_they_gain_a_proof():
    """`at(99, 1)` is impossible until a walk of 70 rounds gives it a second derivation."""
    ctx = pecten.Context(provenance="topkproofs")
    ctx.add_program("""
        rel coin = {0.25::0; 0.75::1}
        rel at(0, 0) = coin(0)
        rel at(0, n + 1) = at(0, n), n < 70
        rel at(99, n) = at(0, n), coin(1), n < 40
        rel at(99, 1) = at(0, 70)
        rel at(p, n + 1) = at(p, n), p == 99, coin(1)
        rel at(100, n) = at(99, n)
    """)
    ctx.run()
    assert [(p, row) for p, row in ctx.relation("at") if row[0]] == [(0.25, (99, 1)), (0.25, (100, 1))]


def test_a_tagged_recursion_stops_before_it_evaluates_more_than_it_may():
    ctx = pecten.Context(provenance="topkproofs")
    ctx.add_program("type n(i64)\nrel 0.9::n(1)\nrel d = {0.5::0, 0.5::1}\nrel n(2 * x + y) = n(x), d(y)")
    ctx.set_limits(growth_bytes=2**28)
    with pytest.raises(pecten.LimitError, match="`n` is still growing"):
        ctx.run()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_warning_that_raises_does_so_in_every_run(earlier_run):
    ctx = pecten.Context()
    ctx.add_program("type n(i32)\nrel square(x * x) = n(x)")
    if earlier_run:
        ctx.run()
    ctx.add_facts("n", [100_000])
    for _ in range(2):
        with pytest.raises(pecten.PectenWarning, match="overflowed"):
            ctx.run()


def test_time_in_a_users_predicate_is_not_charged():
    @pecten.foreign_predicate
    def slowly(n: pecten.i32) -> pecten.Facts[None, tuple[pecten.i32]]:
        time.sleep(0.6)
        row = [0]
        for row[0] in range(n + 1, 3):
            yield row

    ctx = pecten.Context()
    ctx.register_foreign_predicate(slowly)
    ctx.add_program("rel n(0)\nrel n(y) = n(0), slowly(0, y)")
    ctx.set_limits(growth_seconds=0.5)
    ctx.run()
    assert list(ctx.relation("n")) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("limits", [{"growth_seconds": "9"}, {"growth_bytes": float("nan")}, {"derivations": 2**31}])
def test_a_limit_that_cannot_be_kept_is_refused(limits):
    with pytest.raises(pecten.DataError, match=min(limits)):
        pecten.Context().set_limits(**limits)
