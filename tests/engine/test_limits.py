import time
from contextlib import nullcontext
from itertools import count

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
def test_a_recursion_that_counts_to_a_bound_is_spared_the_growth_limits(rules, ends):
    ctx = pecten.Context()
    ctx.add_program(f"type n(i64, i64)\nrel n(0, 1)\nrel last(100)\nrel {rules}")
    ctx.set_limits(growth_seconds=0)
    with nullcontext() if ends else pytest.raises(pecten.LimitError, match="still growing"):
        ctx.run()
        assert len(ctx.relation("n")) > 20


WALKS = "rel r(0, 0) rel r(b, d + w) = r(a, d), e(a, b, w)"
DAG = "type e(i32, i32, i64) rel e(a, b, (a * b % 7 + 1) as i64) = a in 0..40, b in 0..40, a < b, b < a + 4 "
CYCLIC = DAG + "rel e(39, 20, 1) "


@pytest.mark.parametrize("provenance", ["unit", "minmaxprob"])
@pytest.mark.parametrize(
    ("program", "ends"),
    [
        (DAG + WALKS, True),
        (CYCLIC + WALKS, False),
        (DAG + "rel e(50, 50, 1) " + WALKS, True),  # Nothing reaches the cycle.
        (CYCLIC + WALKS + ", d + w < 500", True),
        (CYCLIC + "rel e(30, 30, -1) " + WALKS + ", d + w < 500", False),
        (CYCLIC + "rel r(0, 500) rel r(b, d - w) = r(a, d), e(a, b, w), d > 0", True),
        (CYCLIC + "rel r(0, 0) rel r(b, (d + w) % 97) = r(a, d), e(a, b, w)", True),
        (CYCLIC + "rel r(0, 0) rel r(b, $min(d + w, 99)) = r(a, d), e(a, b, w)", True),
        (CYCLIC + "rel r(0, 0, 0, 50) rel r(b, d + w, k + 1, n) = r(a, d, k, n), e(a, b, w), k < n", True),
        (DAG + "rel r(a, b, w) = e(a, b, w) rel r(a, c, x + y) = r(a, b, x), r(b, c, y), c < 25", True),
        (CYCLIC + "rel r(a, b, w) = e(a, b, w) rel r(a, c, x + y) = r(a, b, x), r(b, c, y), a >= 20", False),
        (DAG + 'rel r(27, "") rel r(b, $format("{} {}", s, b)) = r(a, s), e(a, b, _)', True),
        (DAG + "rel r(0, 0) rel s(a, d + 1) = r(a, d) rel r(b, d) = s(a, d), e(a, b, _)", True),
        (DAG + "rel r(0, 0) rel s(a, d + 1) = r(a, d) rel r(a, d) = s(a, d)", False),
        (DAG + "type P = End() | At(i32, P) rel r(28, new End()) rel r(b, new At(b, p)) = r(a, p), e(a, b, _)", True),
        ("type r(bound n: i32, v: i64) rel r(0, 0) rel r(n, v + 2) = n > 0, r(n - 1, v) rel o(v) = r(300, v)", True),
    ],
)
def test_a_recursion_is_stopped_as_endless_only_if_it_could_be(program, ends, provenance):
    ctx = pecten.Context(provenance)
    ctx.add_program(program.replace("rel e(a", "rel 0.5::e(a"))
    ctx.set_limits(growth_seconds=0, growth_bytes=0)
    with nullcontext() if ends else pytest.raises(pecten.LimitError, match="still growing"):
        ctx.run()
        assert len(ctx.relation("r")) > 250


def test_time_that_passes_without_work_is_not_charged(monkeypatch):
    monkeypatch.setattr(time, "monotonic", count(step=100).__next__)
    ctx = pecten.Context()
    ctx.add_program("rel n(0) rel n(x + 1) = n(x), x != 3000")
    ctx.run()
    assert len(ctx.relation("n")) == 3001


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
        until = time.thread_time() + 0.15
        while time.thread_time() < until:
            pass
        row = [0]
        for row[0] in range(n + 1, 3):
            yield row

    ctx = pecten.Context()
    ctx.register_foreign_predicate(slowly)
    ctx.add_program("rel n(0)\nrel n(y) = n(0), slowly(0, y)")
    ctx.set_limits(growth_seconds=0.1)
    ctx.run()
    assert list(ctx.relation("n")) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("limits", [{"growth_seconds": "9"}, {"growth_bytes": float("nan")}, {"derivations": 2**31}])
def test_a_limit_that_cannot_be_kept_is_refused(limits):
    with pytest.raises(pecten.DataError, match=min(limits)):
        pecten.Context().set_limits(**limits)
