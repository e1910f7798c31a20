"""What people write out of habit from other languages gets its translation."""

import pytest

from tests.programs import errors_of, warnings_of

NUMBERS = "rel a = {1} rel c(x) :- a(x), "
FAMILY = 'rel parent = {("ann", "bo"), ("cy", "di")} '


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (NUMBERS + "!a(x + 1)", "`not a(…)`"),
        (NUMBERS + "\\+ a(x + 1)", "`not`"),
        *((NUMBERS + test, "`!=`") for test in ("x \\= 2", "x \\== 2", "x =\\= 2", "x + 1 =\\= 2", "x <> 2")),
        *((NUMBERS + test, "`==`") for test in ("y is x + 1", "y = x + 1", "x =:= 2", "x + 1 =:= 2")),
        *((NUMBERS + test, "`<=`") for test in ("x =< 2", "x + 1 =< 2")),
        (NUMBERS + "x mod 2 == 0", "`%`"),
        (NUMBERS + "!.", "no cut"),
        (NUMBERS + "n = count : { a(_) }", ":= count"),
        (NUMBERS + "n = sum y : { a(y) }", ":= count"),
        (".decl edge(a: number)", "`type edge("),
        (".input edge", "@file"),
        (".output edge", "`query"),
        ("type edge(number)", "`i32`"),
        ("type edge(symbol)", "`String`"),
        *((text, "`rain()`") for text in ("rel 0.3::rain rel a(1)", "rel rain", "rel {rain; b()}", "observe rain")),
        *((f"rel rain() rel wet() = {body}", "`rain()`") for body in ("rain", "not rain")),
        ("rel wet :- rain()", "`wet() = …`"),
        ("rel wet :- rain(1)", "parentheses"),
        ("0.3::rain.", "`rel`"),
        ("rel 0.3::a(); 0.7::b()", "braces"),
        ("rel a() query(a).", "`query wet`"),
        ("rel a() evidence(a, true).", "`observe"),
        ("?- a(X).", "`query"),
        ("rel a([H|T]) :- b(H, T)", "type List"),
        (FAMILY + "rel c(X) :- parent(X, Y), Y != bo", '"bo"'),
        (FAMILY + "rel likes(X, wine) :- parent(X, _)", '"wine"'),
        (FAMILY + "rel n(x, sum(y)) = parent(x, y)", ":= sum"),
        ("rel o(1) rel d(m) = m := min(c: o(c)) rel o(c + 1) = d(c)", "tropical"),
        ("rel o(1) rel d(m) = m := max(c: o(c)) rel o(c + 1) = d(c)", "maxmultprob"),
    ],
)
def test_an_error_has_the_translation(text, advice):
    assert advice in errors_of(text)[0].hint


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (FAMILY + "rel child(X) :- parent(ann, X)", '"ann"'),
        (FAMILY + "rel child(x) = parent(ann, x)", '"ann"'),
        (FAMILY + "rel pair(X, Y) = parent(ann, X), parent(ann, Y)", '"ann"'),
        (FAMILY + "rel c(X) :- parent(X, _), not parent(X, bo)", '"bo"'),
        (FAMILY + "query parent(ann, X)", '"ann"'),
        ("type parent(String, String) rel child(X) :- parent(ann, X)", '"ann"'),
        ("rel a(x) = between(1, 5, x)", "1..=5"),
    ],
)
def test_a_legal_habit_gets_a_warning(text, advice):
    [warning] = warnings_of(text)
    assert advice in warning.hint


@pytest.mark.parametrize(
    "text",
    [
        FAMILY + "rel child(x) = parent(who, x)",
        FAMILY + "rel both(kid, X) = parent(X, y), parent(y, kid)",
        FAMILY + "rel older(ann) = parent(ann, _)",
        FAMILY + "rel n(c) = c := count(ann: parent(ann, _))",
        'rel e = {("a", "b")} rel from(a) = e(a, b)',
        "rel e = {(1, 2)} rel from(X) = e(X, other)",
    ],
)
def test_an_ordinary_variable_gets_none(text):
    assert warnings_of(text) == []
