import typing
import warnings
from typing import Optional, Tuple  # noqa: UP035

import numpy as np
import pytest
import torch

import pecten
from pecten import Facts, foreign_function, foreign_predicate
from tests.context.helpers import context, near, rows, same, tags

# Annotations are written as scallopy's users write them.
# ruff: noqa: UP006, UP045


def test_int_and_float_take_any_width():
    @foreign_function
    def scaled(n: int, x: float) -> pecten.f64:
        return n * x

    program = "type a(u8, f32), b(i64, f64)\nrel a(2, 0.5)\nrel b(3, 1.5)\nrel out($scaled(n, x)) = a(n, x)\n"
    assert rows(context(program + "rel out($scaled(n, x)) = b(n, x)", callbacks=[scaled]), "out") == [(1.0,), (4.5,)]


def test_annotations_may_be_text_optional_or_given_to_the_decorator():
    @foreign_function
    def padded(text: "String", width: "Optional[pecten.usize]" = None) -> "str | None":  # noqa: F821
        return text.rjust(width or 0) or None

    joined = foreign_function(
        lambda *parts: "+".join(map(str, parts)), name="joined", var_arg_type=typing.Any, ret_type="String"
    )
    program = 'rel out = {"x"}\nrel out($padded("a", 2))\nrel out($padded(""))\nrel out($joined(1, "b", true))'
    assert rows(context(program, callbacks=[padded, joined]), "out") == [(" a",), ("1+b+True",), ("x",)]


def test_a_generic_ties_the_result_to_its_arguments():
    T = pecten.Generic(pecten.Integer)

    @foreign_function
    def doubled(n: T, more: T | None = None) -> T:
        return 2 * n + (more or 0)

    ctx = context("type n(u8)\nrel n = {3}\nrel out($doubled(x), $doubled(x, x)) = n(x)", callbacks=[doubled])
    assert rows(ctx, "out") == [(6, 9)] and [str(kind) for kind in ctx.relation("out").types] == ["u8", "u8"]
    with pytest.raises(pecten.CompileError, match="integer"):
        ctx.add_rule('bad($doubled("a"))')


def test_bad_signatures_name_the_function_and_the_remedy():
    def vague(n: int) -> int: ...
    def bare(n) -> str: ...
    def silent(n: int): ...
    def free(n: int) -> pecten.Generic(): ...
    def odd(n: list) -> str: ...

    for function, message in [(vague, "pecten.i32"), (bare, "`n`"), (silent, "return type"), (free, "generic")]:
        with pytest.raises(pecten.DataError, match=f"(?s){function.__name__}.*{message}"):
            foreign_function(function)
    with pytest.raises(pecten.DataError, match="not a type"):
        foreign_function(odd)
    with pytest.raises(pecten.DataError, match="Facts"):
        foreign_predicate(silent)
    with pytest.raises(pecten.DataError, match=r"@pecten\.foreign_function"):
        pecten.Context().register_foreign_function(vague)


@pytest.mark.parametrize("suppress", [False, True])
def test_an_exception_drops_the_derivation_and_is_reported(suppress):
    @foreign_function(suppress_warning=suppress)
    def lookup(key: str) -> pecten.i32:
        return {"a": 1}[key]

    ctx = context('rel key = {"a", "b"}\nrel out($lookup(k)) = key(k)', callbacks=[lookup])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert rows(ctx, "out") == [(1,)]
    assert [("lookup" in str(each.message), "KeyError('b')" in str(each.message)) for each in caught] == (
        [] if suppress else [(True, True)]
    )


def test_a_result_of_the_wrong_type_is_reported():
    @foreign_function
    def half(n: int) -> pecten.i32:
        return n / 2

    @foreign_predicate
    def names() -> Facts[None, str]:
        yield from [("a",), (3,)]

    with pytest.warns(pecten.PectenWarning, match=r"`half`.*1\.5"):
        assert rows(context("rel out($half(3))", callbacks=[half]), "out") == []
    with pytest.warns(pecten.PectenWarning, match="`names`.*3"):
        assert rows(context("rel out(s) = names(s)", callbacks=[names]), "out") == [("a",)]


def test_ctrl_c_in_a_callback_stops_the_run():
    @foreign_function
    def interrupted(n: int) -> pecten.i32:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        context("rel out($interrupted(1))", callbacks=[interrupted]).run()


def test_a_function_may_replace_a_built_in_one_but_not_a_registered_one():
    mine = foreign_function(lambda x: 7, name="abs", arg_types=[int], ret_type=pecten.i32)
    ctx = context("rel out($abs(-1))", callbacks=[mine, mine])
    assert rows(ctx, "out") == [(7,)]
    with pytest.raises(pecten.DataError, match="already registered"):
        ctx.register_foreign_function(foreign_function(abs, arg_types=[int], ret_type=pecten.i32))


def test_every_type_crosses_the_boundary():
    seen = []

    @foreign_predicate
    def echo(
        a: pecten.char, b: pecten.Symbol, c: pecten.DateTime, d: pecten.Duration, e: bool, f: pecten.i128
    ) -> Facts[None, Tuple[pecten.char, pecten.Symbol, pecten.DateTime, pecten.Duration, bool, pecten.i128]]:
        seen.append((a, b, c, d, e, f))
        yield a, b, c, d, e, f

    given = f'\'x\', s"y", t"2020-01-02", d"3 days", true, {2**100}'
    ctx = context(f"rel out(a, b, c, d, e, f) = echo({given}, a, b, c, d, e, f)", callbacks=[echo])
    assert rows(ctx, "out") == seen and seen[0][:3] == ("x", "y", "2020-01-02 00:00:00 UTC")


@pytest.mark.parametrize("nothing", [Tuple, tuple, (), Tuple[()], None])
def test_a_predicate_without_free_columns_is_a_test(nothing):
    @foreign_predicate
    def even(n: int) -> Facts[None, nothing]:
        if n % 2 == 0:
            yield ()

    ctx = context("rel n = {1, 2}\nrel yes(x) = n(x), even(x)\nrel no(x) = n(x), not even(x)", callbacks=[even])
    assert (rows(ctx, "yes"), rows(ctx, "no")) == ([(2,)], [(1,)])


def test_bad_rows_are_dropped_and_an_exception_drops_its_whole_call():
    @foreign_predicate
    def pairs(n: int) -> Facts[float, Tuple[int, int]]:
        yield np.float32(0.5), (n, n)
        yield 0.5, (n,)
        if n == 2:
            raise OSError("no luck")

    ctx = context("rel n = {1, 2}\nrel out(a, b) = n(x), pairs(x, a, b)", "topkproofs", [pairs])
    with pytest.warns(pecten.PectenWarning) as caught:
        assert tags(ctx, "out") == {(1, 1): 0.5}
    assert all(any(part in str(each.message) for each in caught) for part in ("(0.5, (1,))", "no luck"))


def test_a_predicates_tag_is_checked_like_any_other():
    @foreign_predicate
    def sure() -> Facts[float, Tuple]:
        yield 1.5, ()

    with pytest.raises(pecten.DataError, match=r"`sure`.*1\.5"):
        context("rel out() = sure()", "minmaxprob", [sure]).run()


def test_integer_tags_are_costs():
    @foreign_predicate(tag_type=pecten.natural)
    def step(n: int) -> Facts[None, int]:
        yield from [(2, (n + 1,)), (3, (n + 2,))] * (n < 3)

    ctx = context("rel at(0)\nrel at(m) = at(n), step(n, m)", "tropical", [step])
    assert tags(ctx, "at") == {(0,): 0, (1,): 2, (2,): 3, (3,): 5, (4,): 6}


def test_type_parameters_choose_among_predicates_of_one_name():
    def parser(kind, convert):
        return foreign_predicate(
            lambda text: [(convert(text),)], "parse", type_params=[kind], input_arg_types=[str], output_arg_types=[kind]
        )

    T = pecten.Generic(pecten.Number)

    @foreign_predicate(type_params=[T])
    def around(x: T) -> Facts[None, T]:
        yield from [(x - 1,), (x + 1,)]

    program = 'rel out(a, b) = parse<i32>("2", x), parse<f64>("2.5", y), around<i32>(x, a), around<f64>(y, b), a > x'
    ctx = context(program, callbacks=[parser(pecten.i32, int), parser(pecten.f64, float), around])
    assert rows(ctx, "out") == [(3, 1.5), (3, 3.5)]


def test_a_predicate_comes_before_the_text_that_uses_it():
    @foreign_predicate
    def late(n: int) -> Facts[None, Tuple]:
        yield ()

    with pytest.raises(pecten.DataError, match="before adding the text"):
        context("rel out() = late(1)").register_foreign_predicate(late)


def test_callbacks_make_entities_from_text():
    @foreign_predicate
    def parsed(text: str) -> Facts[float, pecten.Entity]:
        yield 0.75, ("Add(Num(1), Num(2))",)
        yield 0.25, ("Num(12)",)

    program = """
        type Expr = Num(i32) | Add(Expr, Expr)
        rel value(e, n) = case e is Num(n)
        rel value(e, a + b) = case e is Add(l, r), value(l, a), value(r, b)
        rel out(v) = parsed("1+2", e), value(e, v)"""
    assert tags(context(program, "minmaxprob", [parsed]), "out") == {(3,): 0.75, (12,): 0.25}


def test_a_network_inside_a_predicate_is_trained():
    weight = torch.zeros(2, requires_grad=True)

    @foreign_predicate
    def colour(n: int) -> Facts[torch.Tensor, str]:
        yield from zip(weight.softmax(0), [("red",), ("blue",)])

    ctx = context('rel out() = colour(0, "red")', "difftopkproofs", [colour])
    optimiser = torch.optim.SGD([weight], lr=2.0)
    for _ in range(10):
        optimiser.zero_grad()
        [(p, _)] = rows(ctx, "out")
        (-p.log()).backward()
        optimiser.step()
    assert 0.9 < p.item() < weight.softmax(0)[0].item()


def test_tensor_values_through_functions_operators_and_soft_equality():
    @foreign_function
    def squashed(x: torch.Tensor) -> torch.Tensor:
        return x.tanh()

    program = """
        type vec(i32, Tensor)
        rel mixed($squashed(a * 2.0 - b)) = vec(0, a), vec(1, b)
        rel alike() = vec(0, a), vec(1, b), soft_eq<Tensor>(a, b)
        rel twins(n) = n := count(v: vec(_, v))"""
    u, v = torch.tensor([1.0, 0.0], requires_grad=True), torch.tensor([1.0, 1.0], requires_grad=True)
    ctx = context(program, "diffaddmultprob", [squashed])
    ctx.add_facts("vec", [(None, (0, u)), (None, (1, v)), (None, (2, v.clone()))])
    [(_, (mixed,))], [(alike, _)] = rows(ctx, "mixed"), rows(ctx, "alike")
    same(mixed, (2 * u - v).tanh())
    expected = (torch.cosine_similarity(u, v, dim=0) + 1) / 2
    same(alike, expected)
    same(torch.autograd.grad(alike, u)[0], torch.autograd.grad(expected, u)[0])
    assert tags(ctx, "twins") == near({(3,): 1.0})


def test_no_stdlib_leaves_out_the_tensor_predicates():
    ctx = context("type vec(Tensor)\nrel near() = soft_eq<f32>(1.0, 1.0)", no_stdlib=True)
    rule = "alike() = vec(a), soft_neq<Tensor>(a, a)"
    with pytest.raises(pecten.CompileError, match="Tensor"):
        ctx.add_rule(rule)
    ctx.load_stdlib()
    ctx.add_rule(rule)
    assert rows(ctx, "near") == [()]


def test_a_predicate_describes_itself_and_can_be_called():
    @foreign_predicate("twice", input_arg_types=[str], output_arg_types=[str, int], tag_type=None)
    def doubled(text):
        yield text * 2, 2

    assert (doubled.name, doubled.arity(), doubled.num_bounded(), doubled.pattern()) == ("twice", 3, 1, "bff")
    assert doubled.all_argument_types() == ["String", "String", "i32"] and not doubled.does_output_tag()
    assert doubled("a") == [(None, ("aa", 2))]
