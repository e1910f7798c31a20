"""Programs that are long or deep. Their speed is measured by benchmarks/language.py."""

import pytest

from tests.programs import errors_of, printed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rel e(1, 1) rel r(x0, x50) = " + ", ".join(f"e(x{i}, x{i + 1})" for i in range(50)), "r: {(1, 1)}"),
        ("rel a(1) rel b(2) rel r(x) = " + " and ".join(["(a(x) or b(x))"] * 20), "r: {(1), (2)}"),
        (f"rel a(1) rel r({' + '.join(['x'] * 5000)}) = a(x)", "r: {(5000)}"),
        (f"rel a(1) rel r({'(1 + ' * 900}x{')' * 900}) = a(x)", "r: {(901)}"),
        ("rel a(7) rel r(x) = a(x), (" + " or ".join(f"x == {i}" for i in range(500)) + ")", "r: {(7)}"),
        (f"type L = N() | C(L) const X = {'C(' * 900}N(){')' * 900} rel r = count(e: case e is C(_))", "r: {(900)}"),
    ],
    ids=["chain", "disjunctions", "sum", "parentheses", "branches", "term"],
)
def test_large_program(text, expected):
    assert printed(text + " query r") == [expected]


def test_nesting_past_the_limit_is_a_located_error():
    (error,) = errors_of(f"type L = N() | C(L) const X = {'C(' * 50_000}N(){')' * 50_000}")
    assert (error.code, error.span.line) == ("too-deep", 1)


def test_a_very_long_name_is_not_searched_for_typos():
    name = "ab" * 100_000
    assert printed(f"rel a(1, 2) rel r(x) = a(x, {name}) query r") == ["r: {(1)}"]


def test_a_long_chain_of_imports_is_a_located_error(tmp_path):
    for number in range(150):
        (tmp_path / f"{number}.scl").write_text(f'import "{number + 1}.scl"')
    (error,) = errors_of(f'import "{(tmp_path / "0.scl").as_posix()}"')
    assert (error.code, error.span.line) == ("too-deep", 1)
