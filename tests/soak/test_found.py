"""The right values for faults that the soak found."""

from unittest import mock

import pytest

import pecten
from pecten.compiler.rewriting import demand
from tests.exact.helpers import context, tags


def test_a_disjunctive_head_adds_no_cost():
    ctx = context("rel e = {0.5::1} rel {a(x); b(x)} = e(x)", "realtropical")
    assert tags(ctx, "a") == tags(ctx, "b") == {(1,): 0.5}


@pytest.mark.parametrize(("kind", "end"), [("i64", 2**62), ("i128", 2**100)])
def test_a_long_range_tests_a_member_that_an_atom_binds(kind, end):
    text = (
        f"type span({kind}, {kind}) rel span(2, {end}) rel at(t) = t in 0..10 rel hit(t) = span(a, b), at(t), t in a..b"
    )
    assert list(context(text, "unit").relation("hit")) == [(t,) for t in range(2, 10)]


@pytest.mark.parametrize("other", ["x in a..4", "x in a..=3", "a <= x, x < 4", "range<i64>(a, 4, x)"])
def test_a_long_range_is_counted_only_as_far_as_other_bounds_allow(other):
    text = f"""type e(i64, i64) rel e = {{(2, {2**62}), (0, 1), (9, 9)}}
    rel r(a, x) = e(a, b), x in -{2**62}..b, {other}"""
    assert list(context(text, "unit").relation("r")) == [(0, 0), (2, 2), (2, 3)]


def test_a_discarded_premise_makes_no_group():
    text = "rel p = {0.0::(1, 2), 0.5::(3, 2)} rel q(2) rel r(k, b) = b := forall!(x: p(k, x) implies q(x))"
    assert tags(context(text, "maxmultprob"), "r") == {(3, True): 1}


@pytest.mark.parametrize("provenance", ["maxmultprob", "exact"])
def test_an_arg_without_possible_rows_is_left_out_of_a_join(provenance):
    text = """rel sign = {0.5::(0, "a"), 0.5::(1, "b")} rel gone = {1, 0.5::1, 0.5::2}
    rel word = string_join<"", all>[i](s: sign(i, s) and not gone(i))"""
    assert tags(context(text, provenance), "word") == {("a",): 0.5}


@pytest.mark.parametrize("provenance", ["addmultprob", "nandmultprob"])
def test_another_sample_does_not_change_how_a_cycle_is_cut(provenance):
    ctx = pecten.Context(provenance)
    ctx.add_program("""rel e = {(0, 2), (2, 0)} rel shut = {(1, 0)}
    rel p(a, c) = e(a, c) or (e(a, b) and p(b, c) and not shut(_, b))
    rel q(a, c) = p(a, c) or (q(a, b) and q(b, c))""")
    first, _ = ctx.run_batch({"shut": [[], [(0.5, (1, 0))]]}, "q")
    assert list(first) == [(1, (a, b)) for a in (0, 2) for b in (0, 2)]


def test_a_rounding_error_does_not_keep_an_impossible_row():
    text = """rel a = {0.41025::0} rel b = {0.380014::0, 0.784809::1}
    rel r = normalize(x: a(x) and b(x) and not b(_))"""
    assert tags(context(text, "topbottomkclauses", k=100), "r") == {}


def test_discarding_ends_a_recursion_before_its_strings_are_huge():
    text = """rel n = {0.9::0, 2} rel r(1, "ab")
    rel r(m, if k >= 2 then s else s + s) = r(k, s), m := max(x: n(x))"""
    assert tags(context(text, "minmaxprob"), "r") == {(1, "ab"): 1, (2, "abab"): 1}


def test_infinities_are_not_within_any_distance():
    text = """rel n = {3.0e38, -3.0e38, 1.0} rel r(x) = n(x), float_eq<f32>(x * x, x * x)
    rel r(x) = n(x), float_eq<f32>(x, -x)"""
    assert list(context(text, "unit").relation("r")) == [(1.0,)]


def test_a_long_rule_does_not_solve_for_what_a_later_disjunction_binds():
    many = " and ".join(["(e(a, b) or e(b, a))"] * 5)
    text = f"""rel e = {{("xy", "y"), ("x", "z")}}
    rel r(x) = e(a, b) and (a == x + b or a == b + x) and {many} and (e(x, _) or e(_, x))"""
    assert list(context(text, "unit").relation("r")) == [("x",)]


def test_the_search_for_demand_grows_in_step_with_the_program():
    def clauses_read(count):
        rules = [f"rel p{i}(a, c) = e(a, c) or (p{i}(a, b), e(b, c))  rel out(c) = p{i}(0, c)" for i in range(count)]
        with mock.patch.object(demand, "uses_in", wraps=demand.uses_in) as spy:
            context("\n".join(["rel e(a, a + 1) = a in 0..1000  query out", *rules]), "unit").compile()
        return spy.call_count

    assert 0 < clauses_read(20) < 3 * clauses_read(10)


def test_each_of_several_heads_has_its_own_normalized_facts():
    text = "rel e = {0.1::1, 0.3::2} rel {0.75::r(x), 0.25::r(x)} = x := normalize(y: e(y))"
    assert tags(context(text), "r")[1,] == pytest.approx(1 - (1 - 0.75 * 0.25) * (1 - 0.25 * 0.25))
