"""The tags that users' predicates yield."""

from fractions import Fraction

import numpy as np
import pytest
import torch

import pecten
from tests.context.helpers import context, near, rows, same, tags

WITH_GROUPS = ["exact", "auto", "topkproofs", "topbottomkclauses", "difftopkproofs", "diffexact"]


def predicate(answers, tag_type, name="face"):
    """`face(die, side)`, with the same answers for every die."""
    return pecten.foreign_predicate(lambda die: answers, name, None, [int], [int], tag_type)


LOADED = predicate([((0.25, 0), (1,)), ((0.5, 0), (2,)), ((0.5, None), (3,))], pecten.exclusive_prob)
USES = """
    rel low() = face(0, s), s < 3
    rel one() = face(0, 1)
    rel two() = face(0, 2)
    rel both() = one(), two()
    rel twice() = face(0, 2), face(0, 2)
    rel neither() = not face(0, 1), not face(0, 2)
    rel never() = face(0, 1), not face(0, 1)
    rel apart() = face(0, 1), face(0, 3)
    rel pair() = face(0, 1), face(1, 2)
    rel dice = {0, 1, 2}
    rel several() = dice(_), face(0, 2)"""


@pytest.mark.parametrize("provenance", WITH_GROUPS)
def test_exclusive_rows_are_one_outcome_for_all_rules_and_each_call_has_its_own(provenance):
    ctx = context(USES, provenance, [LOADED])
    expected = {"low": 0.75, "both": 0, "twice": 0.5, "neither": 0.25, "never": 0, "apart": 0.125, "pair": 0.125}
    assert {name: tags(ctx, name).get((), 0) for name in [*expected, "several"]} == near(expected | {"several": 0.5})


@pytest.mark.parametrize(("provenance", "expected"), [("addmultprob", 0.75), ("minmaxprob", 0.5), ("tropical", 0.25)])
def test_a_provenance_without_groups_reads_the_weights(provenance, expected):
    assert tags(context("rel low() = face(0, s), s < 3", provenance, [LOADED]), "low") == near({(): expected})


@pytest.mark.parametrize(("provenance", "certain"), [("exact", 1), ("topkproofs", 1), ("tropical", 0)])
def test_an_exclusion_is_a_group_and_not_a_weight(provenance, certain):
    face = predicate([(0, (1,)), (0, (2,)), (7, (3,))], pecten.exclusion)
    found = tags(context("rel pair(a, b) = face(0, a), face(0, b), a < b", provenance, [face]), "pair")
    assert found == {(1, 3): certain, (2, 3): certain} | ({(1, 2): 0} if provenance == "tropical" else {})


def test_exclusive_tensors_keep_their_gradient_in_a_batch():
    logits = torch.tensor([0.0, 1.0, 2.0], requires_grad=True)

    @pecten.foreign_predicate(tag_type=pecten.exclusive_diff_prob)
    def face(die: int) -> pecten.Facts[float, int]:
        return [((p, 0), (side,)) for side, p in enumerate((die * logits).softmax(0))]

    ctx = context("type die(i32)\nrel low() = die(d), face(d, s), s < 2", "diffexact", [face])
    found = ctx.forward_function("low", ())(die=[[(None, (1,))], [(None, (2,))]])
    expected = torch.stack([(die * logits).softmax(0)[:2].sum() for die in (1, 2)])
    same(found, expected)
    same(torch.autograd.grad(found.sum(), logits)[0], torch.autograd.grad(expected.sum(), logits)[0])


def test_numbers_of_any_class_are_tags():
    given = [Fraction(1, 4), np.array(0.25), np.float16(0.25), (0.25, None), torch.tensor([0.25]), None, True]
    face = predicate([(tag, (side,)) for side, tag in enumerate(given)], float)
    assert list(tags(context("rel out(s) = face(0, s)", "exact", [face]), "out").values()) == [0.25] * 5 + [1, 1]


def test_a_custom_provenance_gets_the_tags_as_they_are():
    class Words(pecten.Provenance):
        def zero(self):
            return "0"

        def one(self):
            return ""

        def add(self, a, b):
            return f"{a}+{b}"

        def mult(self, a, b):
            return a + b

    face = predicate([("ace", (1,)), (None, (2,))], str)
    assert tags(context("rel out(s) = face(0, s)", Words(), [face]), "out") == {(1,): "ace", (2,): ""}


@pytest.mark.parametrize(
    ("answers", "tag_type", "message"),
    [
        ([("likely", (1,))], float, "'likely' from `face`"),
        ([(torch.ones(2), (1,))], torch.Tensor, "one element"),
        ([(float("nan"), (1,))], float, "NaN"),
        ([((0.5, 0), (1,))], float, "exclusive_prob"),
        ([(0.5, (1,))], pecten.exclusive_prob, r"\(probability, group\)"),
        ([(0.5, (1,))], pecten.exclusion, "whole number"),
        ([((0.5, 0), (1,)), ((0.75, 0), (2,))], pecten.exclusive_prob, "sum to 1.25"),
        ([(0.5, (1,))], None, "declares no tags"),
        ([(1,)], float, "declares tags"),
    ],
)
def test_a_tag_that_cannot_be_read_is_an_error(answers, tag_type, message):
    with pytest.raises(pecten.DataError, match=message):
        context("rel out(s) = face(0, s)", "exact", [predicate(answers, tag_type)]).run()


def test_exclusive_tags_need_a_column_for_the_alternatives():
    with pytest.raises(pecten.DataError, match="free column"):
        pecten.foreign_predicate(lambda: [], "sure", None, [], [], pecten.exclusion)


def test_a_negated_predicate_with_a_probability_lets_demand_through():
    program = """
        type double(bound x: i32, y: i32)
        rel double(x, 2 * x) = x > 0
        rel n = {3}
        rel out(y) = n(x), not face(x, 2), double(x, y)"""
    assert tags(context(program, "exact", [predicate([(0.25, (2,))], float)]), "out") == {(6,): 0.75}


def test_a_negated_call_that_repeats_a_variable_sees_the_same_rows():
    calls = []

    @pecten.foreign_predicate(tag_type=pecten.exclusive_prob)
    def throw() -> pecten.Facts[float, tuple[int, int]]:
        calls.append(None)
        yield from [((0.25, 0), (1, 1)), ((0.75, 0), (1, 2))]

    ctx = context("rel out(b) = throw(1, b), not throw(x, x)", "exact", [throw])
    assert (tags(ctx, "out"), len(calls)) == ({(2,): 0.75}, 1)


@pytest.mark.parametrize(
    ("tag_type", "expected"), [(float, True), (pecten.exclusion, True), (int, False), (None, False)]
)
def test_a_predicates_probabilities_count_for_the_default_provenance(tag_type, expected):
    ctx = context("rel out() = not face(0, 1)", None, [predicate([], tag_type)])
    assert rows(ctx, "out") == ([(1, ())] if expected else [()])
