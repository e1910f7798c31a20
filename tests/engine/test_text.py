"""The machine's string functions, judged by Python's."""

import random

import pytest

import pecten
from tests.engine.thresholds import as_if_large
from tests.oracles.running import seeds

PIECES = ["", "a", "b", "Z", "ab", "{}", "{", "}", " ", "\t", "\0", "é", "É", "\u2003", "€", "𝄞", "\udc80", "abababab"]


def ascii_case(text, change):
    return "".join(change(c) if c.isascii() else c for c in text)


def filled(template, *values):
    pieces = template.split("{}")
    return "".join(f"{a}{b}" for a, b in zip(pieces, [*values, ""])) if len(pieces) == len(values) + 1 else None


MEANINGS = {
    "x + y": lambda x, y, z, i, j: x + y,
    "$string_concat(x, y, z)": lambda x, y, z, i, j: x + y + z,
    "$string_concat()": lambda x, y, z, i, j: "",
    "x < y": lambda x, y, z, i, j: x < y,
    "x >= y": lambda x, y, z, i, j: x >= y,
    "$string_length(x)": lambda x, y, z, i, j: len(x),
    "$string_char_at(x, i)": lambda x, y, z, i, j: x[i] if i < len(x) else None,
    "$string_char_at(x, i) as String": lambda x, y, z, i, j: x[i] if i < len(x) else None,
    "$substring(x, i)": lambda x, y, z, i, j: x[i:] if i <= len(x) else None,
    "$substring(x, i, j)": lambda x, y, z, i, j: x[i:j] if i <= j <= len(x) else None,
    "$string_index_of(x, y)": lambda x, y, z, i, j: x.index(y) if y in x else None,
    "$string_replace(x, y, z)": lambda x, y, z, i, j: x.replace(y, z),
    "$string_upper(x)": lambda x, y, z, i, j: ascii_case(x, str.upper),
    "$string_lower(x)": lambda x, y, z, i, j: ascii_case(x, str.lower),
    "$string_trim(x)": lambda x, y, z, i, j: x.strip(),
    "$format(x)": lambda x, y, z, i, j: filled(x),
    "$format(x, j, y)": lambda x, y, z, i, j: filled(x, j, y),
    '$format("{}:{}", i < j, 0.5)': lambda x, y, z, i, j: f"{str(i < j).lower()}:0.5",
    "if i < 2 then $substring(x, i) else y": lambda x, y, z, i, j: y if i >= 2 else x[i:] if i <= len(x) else None,
}


@pytest.mark.parametrize("seed", seeds(3))
def test_each_function_agrees_with_python(seed):
    rng = random.Random(seed)

    def text(most):
        return "".join(rng.choices(PIECES, k=rng.randint(0, most)))

    rows = [(n, text(9), text(2), text(2), rng.randrange(6), rng.choice([0, 1, 3, 5, 2**64 - 1])) for n in range(700)]
    ctx = pecten.Context()
    ctx.add_program("type given(i32, String, String, String, usize, usize)")
    for number, expression in enumerate(MEANINGS):
        ctx.add_rule(f"r{number}(n, {expression}) = given(n, x, y, z, i, j)")
    ctx.add_facts("given", rows)
    ctx.run()
    for number, (expression, meaning) in enumerate(MEANINGS.items()):
        expected = [(n, value) for n, *values in rows if (value := meaning(*values)) is not None]
        assert expected and list(ctx.relation(f"r{number}")) == expected, expression


def test_every_blank_is_trimmed_and_every_code_point_survives():
    points = [chr(i) for i in [*range(0x3100), 0xFFFF, 0x10000, 0x10FFFF]]
    ctx = pecten.Context()
    ctx.add_program('type c(char)\nrel r(x, $string_trim($format("{}.{}", x, x))) = c(x)')
    ctx.add_facts("c", [(c,) for c in points])
    ctx.run()
    assert list(ctx.relation("r")) == [(c, f"{c}.{c}".strip()) for c in points]


@pytest.mark.parametrize(("kind", "values"), [("i64", [-(2**63), -10, 0, 9, 2**63 - 1]), ("u64", [0, 10, 2**64 - 1])])
def test_integers_are_written_in_full(kind, values):
    ctx = pecten.Context()
    ctx.add_program(f"type n({kind})\nrel r(x, x as String) = n(x)")
    ctx.add_facts("n", [(value,) for value in values])
    ctx.run()
    assert list(ctx.relation("r")) == [(value, str(value)) for value in values]


@pytest.mark.parametrize("seed", seeds(4))
def test_texts_sort_by_code_point(seed):
    rng = random.Random(seed)
    stems = ["", "https://example.org/a/long/common/start/", "\0" * 7, "abababa"]
    texts = [rng.choice(stems) + "".join(rng.choices(PIECES, k=rng.randint(0, 5))) for _ in range(1500)]
    ctx = pecten.Context()
    ctx.add_program("type r(String)")
    ctx.add_facts("r", [(text,) for text in texts])
    ctx.run()
    expected = [(text,) for text in sorted(set(texts))]
    assert list(ctx.relation("r")) == expected
    with as_if_large():
        assert list(ctx.relation("r")) == expected
