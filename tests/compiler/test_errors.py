"""Every kind of compile error: its code, the text under its caret, and a next step."""

import pytest

import pecten
from tests.programs import errors_of, printed, warnings_of

ADT = "type T = A() | B(i32, T) "
ERRORS = [
    ("syntax", ".", "rel a(1)."),
    ("syntax", "a", "a(x) :- b(x)"),
    ("syntax", "input", "input a(i32)"),
    ("syntax", "<", "rel a(x) = b(x), 0 < x < 5"),
    ("syntax", "e", "rel a(1e)"),
    ("syntax", ".", "rel a(5.)"),
    ("syntax", "x10", "rel a(0x10)"),
    ("syntax", "_y", "rel a(x) = b(x, _y)"),
    ("syntax", "type", "rel a(type) = b(1)"),
    ("syntax", "i32", "rel i32(1)"),
    ("syntax", ";", "rel a = {1, 2; 3}"),
    ("syntax", "+", "rel a = {1 + 1}"),
    ("syntax", "+", "rel a(i) = b(n), i in 0..n + 1"),
    ("syntax", "if", "rel a(1 + if true then 1 else 2)"),
    ("syntax", "1", "rel a(x) = x = 1"),
    ("syntax", "implies", "rel a() = b() implies c() implies d()"),
    ("incomplete", "", "rel a(x) = b(x),"),
    ("incomplete", '"abc', 'rel a("abc'),
    ("incomplete", "/* b", "rel a(1) /* b"),
    ("bad-char", "'ab'", "rel a('ab')"),
    ("bad-char", "''", "rel a('')"),
    ("bad-literal", 't"2022-02-30"', 'rel a(t"2022-02-30")'),
    ("bad-literal", 'd"3 fortnights"', 'rel a(d"3 fortnights")'),
    ("literal-range", "300", "type a(u8) rel a = {1, 300}"),
    ("literal-range", "3000000000", "rel a(3000000000)"),
    ("literal-range", "9" * 23, f"rel a({'9' * 23})"),
    ("literal-range", "9" * 50, f"type a(u128) rel a({'9' * 50})"),
    ("literal-range", "256", "type a(u8) rel b(x + 256) = a(x)"),
    ("literal-range", "K", "const K = 300 type a(u8) rel a(K)"),
    ("literal-range", "300", "const K: u8 = 300"),
    ("unknown-type", "int", "type a(int)"),
    ("unknown-type", "Foo", "rel a(1 as Foo)"),
    ("unknown-type", "Foo", "type T = A(Foo) | B()"),
    ("unknown-type", "A", "type A = A"),
    ("declared-twice", "A", "type A = i32 type A = u8"),
    ("declared-twice", "a", "type a(i32) type a(i32)"),
    ("declared-twice", "K", "const K = 1 type E = K | L"),
    ("declared-twice", "A", ADT + "type U = A() | C()"),
    ("bad-enum", "2", "type E = A = 2 | B = 2"),
    ("bad-enum", "-1", "type E = A = -1 | B"),
    ("not-constant", "1 + 1", "const K = 1 + 1"),
    ("not-constant", "L", "const K = L, L = 1"),
    ("not-constant", "x", "rel a = {x}"),
    ("type-conflict", "1.5", "const K: i32 = 1.5"),
    ("unbound", "a(x)", "rel a(x)"),
    ("arity", "3", "rel a = {(1, 2), 3}"),
    ("arity", "a(x, y)", "rel a(1) rel b(x) = a(x, y)"),
    ("arity", "a(_, _)", "rel a(1) query a(_, _)"),
    ("type-conflict", '"x"', 'rel a = {1, "x"}'),
    ("type-conflict", "-1", "type a(u8) rel a(-1)"),
    ("type-conflict", 's"x" == "x"', 'rel a() = s"x" == "x"'),
    ("type-conflict", 's"a" < s"b"', 'rel a() = s"a" < s"b"'),
    ("type-conflict", '"a" - "b"', 'rel a("a" - "b")'),
    ("type-conflict", 't"2020-01-01" + t"2020-01-01"', 'rel a(t"2020-01-01" + t"2020-01-01")'),
    ("type-conflict", 'd"1s" * 1.5', 'rel a(d"1s" * 1.5)'),
    ("type-conflict", "x", "type a(u8) rel b(-x) = a(x)"),
    ("type-conflict", '"b"', 'rel a(if true then 1 else "b")'),
    ("type-conflict", "x + 1", "rel a(1) rel b(x) = a(x), x + 1"),
    ("type-conflict", "1.5", "rel a(x) = x in 0..1.5"),
    ("type-conflict", "x", 'rel a(1) rel s("a") rel b() = a(x) or s(x)'),
    ("type-conflict", "c", "rel a('c') rel c::b() = a(c)"),
    ("bad-tag", "'c'", "rel 'c'::a()"),
    ("bad-cast", "true as i32", "rel a(true as i32)"),
    ("bad-cast", "65 as char", "rel a(65 as char)"),
    ("bad-cast", '"a" as Symbol', 'rel a("a" as Symbol)'),
    ("bad-cast", "x as bool", "rel a(1) rel b() = a(x), x as bool"),
    ("bad-cast", "x as f32", "rel a(true) rel x as f32::b() = a(x)"),
    ("bad-cast", "x as bool", "rel a(1) rel b(x as bool) = a(x) rel c(1) query c"),
    ("unbound", "b(x, y)", "rel a(1) rel b(x, y) = a(x) or a(y)"),
    ("unbound", "p", "rel a(1) rel p::b(x) = a(x)"),
    ("unbound", "y > x", "rel a(1) rel b(x) = a(x), y > x"),
    ("unbound", "b(x)", "rel a(1) rel b(x) = not a(x)"),
    ("unbound", "x * 2", "rel a(1) rel b(x) = a(x * 2)"),
    ("unbound", "-x", "rel a(1) rel b(x) = a(-x)"),
    ("unbound", "x + y", "rel a(1) rel b(x) = a(x + y)"),
    ("unbound", "x + x", "rel a(1) rel b(x) = a(x + x)"),
    ("unbound", 'x + "b"', 'rel a("ab") rel b(x) = a(x + "b")'),
    ("unbound", "string_chars(s, _, c)", "rel b(c) = string_chars(s, _, c)"),
    ("unbound", "range<i32>(_, 3, i)", "rel b(i) = range<i32>(_, 3, i)"),
    ("unbound", "count(y: a(x))", "rel a(1) rel b = count(y: a(x))"),
    ("unbound", "sum[k](x: a(x))", "rel a(1) rel b = sum[k](x: a(x))"),
    ("unbound", "b(k, s)", "rel a(1, 1) rel b(k, s) = s := sum[k](x: a(k, x))"),
    ("unbound", "b(k, n)", "rel a(1, 1) rel b(k, n) = n := count(x: a(k, x) where g: a(g, _))"),
    ("unbound", "x > y", "rel a(1) rel b(y, n) = a(y), n := count(x: a(x), x > y)"),
    ("misplaced-wildcard", "_", "rel a(1) rel b(_) = a(_)"),
    ("misplaced-wildcard", "_", "rel a(1) rel b() = a(_ + 1)"),
    ("misplaced-wildcard", "_", "rel a(1) rel b() = a(x), x == _"),
    ("misplaced-wildcard", "_", ADT + "rel b(new B(_, new A()))"),
    ("unknown-function", "$abz(1)", "rel a($abz(1))"),
    ("unknown-function", "$f(1)", "type $f(i32) -> i32 rel a($f(1))"),
    ("arity", "$abs(1, 2)", "rel a($abs(1, 2))"),
    ("arity", '$substring("a")', 'rel a($substring("a"))'),
    ("type-conflict", "2.0", "rel a($pow(2.0, 2))"),
    ("foreign-predicate", 'string_chars("a", 0, 1)', 'rel string_chars("a", 0, 1)'),
    ("foreign-predicate", "range<i32>(a, a, a)", "rel range<i32>(a, a, a) = b(a)"),
    ("foreign-predicate", "string_index", "type string_index(String, usize)"),
    ("foreign-predicate", "string_index", "query string_index"),
    ("foreign-predicate", "f32", "rel a(x) = range<f32>(0, 1, x)"),
    ("foreign-predicate", "string_index", "extern type string_index(String, i32)"),
    ("foreign-predicate", "nope", "extern type nope(i32)"),
    ("arity", "range<i32>(0, x)", "rel a(x) = range<i32>(0, x)"),
    ("unknown-aggregate", "cuont", "rel a = cuont(x: b(x))"),
    ("bad-aggregate", "3", "rel a = count<3>(x: b(x))"),
    ("bad-aggregate", "2", "rel a = top<1, 2>(x: b(x))"),
    ("bad-aggregate", "K", "const K = 1 rel a = top<K>(x: b(x))"),
    ("bad-aggregate", "uniform", "rel a = uniform(x: b(x))"),
    ("bad-aggregate", "sum", "rel a = sum(x, y: b(x, y))"),
    ("bad-aggregate", "count", "rel a = count(b(x))"),
    ("bad-aggregate", "count", "rel a = count[y](x: b(x, y))"),
    ("bad-aggregate", "argmax", "rel a = argmax(x: b(x))"),
    ("bad-aggregate", "top", "rel a = top!<1>(x: b(x))"),
    ("bad-aggregate", "forall", "rel a = forall(x: b(x))"),
    ("bad-aggregate", "K", "const K = 1 rel a = count(K: b(K))"),
    ("arity", "m := max[y](x: b(x, y))", "rel a(m) = m := max[y](x: b(x, y))"),
    ("type-conflict", "x", 'rel b("a") rel a = sum(x: b(x))'),
    ("type-conflict", "x", "type b(i32) rel a = weighted_sum(x: b(x))"),
    ("type-conflict", "n", "type a(i32) rel a(n) = n := count(x: b(x))"),
    ("unknown-constructor", "C()", ADT + "const X = C()"),
    ("unknown-constructor", "new C()", ADT + "rel a(new C())"),
    ("arity", "B(1)", ADT + "const X = B(1)"),
    ("arity", "B(x)", ADT + "rel a(x) = case e is B(x)"),
    ("type-conflict", '"a"', ADT + 'const X = B("a", A())'),
    ("type-conflict", "2", ADT + "rel a(new B(1, 2))"),
    ("demands-nothing", "sq(x, x)", '@demand("bf") rel sq(x, x * x) = x >= 0 rel r(x) = sq(x, x)'),
    ("not-stratified", "a(x)", "rel n(1) rel a(x) = n(x), not a(x)"),
    ("not-stratified", "exists(y: a(y))", "rel a(1) rel a(2) = exists(y: a(y))"),
    ("not-stratified", "a(x)", "rel n(1) rel a(x) = n(x), (a(x) implies n(x))"),
    ("not-stratified", "f(x - 1)", "type f(bound i32) rel f(x) = x > 0, not f(x - 1) query f(3)"),
    (
        "not-stratified",
        "boxed(x)",
        "type B = Box(i32) rel m(new Box(x)) = x in 0..2, not boxed(x) rel boxed(x) = case e is Box(x)",
    ),
    ("unknown-attribute", "@hiden", "@hiden rel a(1)"),
    ("bad-attribute", '@demand("b")', '@demand("b") type a(i32, i32)'),
    ("bad-attribute", '@demand("bx")', '@demand("bx") type a(i32, i32)'),
    ("bad-attribute", "@demand", "@demand type a(i32)"),
    ("bad-attribute", '@demand("fb")', '@demand("fb") type a(bound i32, i32)'),
    ("bad-attribute", '@demand("b")', '@demand("b") rel {a(x); b(x)} = c(x)'),
    ("bad-attribute", "a(x)", "type a(bound i32) rel {a(x); b(x)} = c(x)"),
    ("bad-attribute", "@goal", "@goal type a(i32)"),
    ("bad-attribute", "@goal", "@goal type a() @goal type b()"),
    ("bad-attribute", '@scheduler("x")', '@scheduler("x") type a(i32)'),
    ("bad-attribute", '@scheduler("beam", beam_size = "3")', '@scheduler("beam", beam_size = "3") type a(i32)'),
    ("bad-attribute", '@storage("sorted")', '@storage("sorted") type a(i32) @storage("sorted") rel a(1)'),
    ("bad-attribute", '@file("a.pdf")', 'rel a(1) @file("a.pdf") query a'),
    ("bad-attribute", '@file("a.csv", heder = true)', '@file("a.csv", heder = true) type a(i32)'),
    ("bad-attribute", '@file("a.csv", deliminator = ";;")', '@file("a.csv", deliminator = ";;") type a(i32)'),
    ("unknown-relation", "b", "rel a(1) query b"),
    ("unknown-relation", "b(1)", "rel a(1) query b(1)"),
    ("cannot-read", 'import "absent.scl"', 'import "absent.scl"'),
]


@pytest.mark.parametrize(("code", "marked", "program"), ERRORS, ids=[program[:70] for *_, program in ERRORS])
def test_one_error_with_a_place_and_a_next_step(code, marked, program):
    errors = errors_of(program)
    assert [(error.code, error.span.text) for error in errors] == [(code, marked)]
    assert errors[0].hint
    assert "#" not in errors[0].message


@pytest.mark.parametrize(
    ("program", "lines"),
    [
        ("rel a(1\nrel b(1)\nrel c(1).", [2, 3]),
        ('rel a = {1, "x"}\nrel b(y) = a(x)\nrel c($nope())', [1, 2, 3]),
        ("type a(int)\nrel b(y) = a(x)\ntype c(Foo)\nrel c(1)", [1, 2, 3]),
        ("rel a(true as i32)\nrel b(y) = a(x)\nrel c(3000000000)", [1, 2, 3]),
        ("rel a(1)\nquery b\nquery c", [2, 3]),
        ("rel a() = not a()\nrel b() = not b()", [1, 2]),
    ],
)
def test_several_causes_in_one_run(program, lines):
    assert [error.span.line for error in errors_of(program)] == lines


def test_a_type_error_shows_where_each_type_came_from():
    (error,) = errors_of("type w(f32)\nrel r(n * x) = w(x),\n  n := count(y: w(y))")
    assert {(note.split()[0], span.line) for note, span in error.notes} == {("`f32`", 1), ("`usize`", 3)}
    assert " as " in error.hint


def test_a_cycle_shows_its_rules():
    text = str(errors_of("rel n(1)\nrel a(x) = n(x), not b(x)\nrel b(x) = c(x)\nrel c(x) = a(x)")[0])
    assert all(rule in text for rule in ("rel a(x) = n(x), not b(x)", "rel b(x) = c(x)", "rel c(x) = a(x)"))


@pytest.mark.parametrize(
    ("program", "word"), [("rel cap(3) rel r(i) = cap(c), i < c", "range"), ("rel r(x) = n(x), 0 < x < 5", "`and`")]
)
def test_the_next_step_names_the_construct(program, word):
    (error,) = errors_of(program)
    assert word in error.hint


EDGE = "rel edge = {(1, 2), (2, 3)} "


@pytest.mark.parametrize(
    ("program", "code", "word"),
    [
        (EDGE + "rel r(a) = egde(a, b)", "undefined", "`edge`"),
        (EDGE + "rel path(a, b) = edge(a, b) rel paht(a, c) = path(a, b), edge(b, c)", "near-miss", "`path`"),
        (EDGE + "rel r(a, c) = edge(a, mid), edge(mdi, c)", "near-miss", "`mdi`"),
        (EDGE + "rel r(n) = edge(p, _), n := count(f: edge(p, f))", "aggregate-shadow", "where p"),
        (EDGE + "rel r(p) = edge(p, _), forall(f: edge(_, f) implies edge(p, f))", "aggregate-shadow", "where p"),
        ("type f(bound i32) rel f(1) query f", "demands-nothing", "bound"),
        ("type T = Leaf() rel r(e) = case e is Laef()", "unknown-constructor", "`Leaf`"),
        ("type $f(i32) -> i32", "ignored", "register"),
        ("rel n(2000000000) rel r(x + x, x * x) = n(x)", "overflow", "`i64`"),
        ("rel n = {2000000000, 2000000001} rel r = sum(x: n(x))", "overflow", "`i64`"),
    ],
)
def test_one_warning(program, code, word):
    (warning,) = warnings_of(program)
    assert (warning.code, word in warning.hint, warning.span is not None) == (code, True, True)


def test_a_sound_program_has_no_warning():
    assert not warnings_of(
        EDGE + "rel digit1(x) and digit2(x) = edge(x, unused) rel n(x, k) = k := count(y: edge(x, y))"
    )


def test_failures_drop_only_their_tuple():
    program = (
        'rel n = {0, 5} rel r(10 / x, 10 % x) = n(x) rel s($substring("héllo", 0, 2)) rel s($substring("a", 0, 2))'
    )
    assert printed(program)[1:] == ["r: {(2, 0)}", 's: {("hé")}']


def test_a_later_call_that_narrows_a_type_checks_the_earlier_literals():
    ctx = pecten.Context()
    ctx.add_program("rel n = {300} rel r(x + 1) = n(x)")
    ctx.add_program("rel other(1)")
    with pytest.raises(pecten.CompileError, match="300 does not fit `u8`"):
        ctx.add_program("type n(u8)")
