"""The parser of long runs of facts is judged by the ordinary parser."""

import random

import pytest

import pecten
from pecten.errors import Source
from pecten.syntax import parser
from tests.programs import errors_of, printed

CELLS = [
    ["1", "-2", "007", "30"],
    ["1.5", "2", "-0.25e-1"],
    ['"a"', '"b, (c)"', r'"say \"1\""', '""', '"// no"', '"}"', '"rel a(1) "'],
    ["true", "false"],
    ["'x'", "'\"'", "','"],
    ['s"y"', 's"\\"'],
]
GAPS = ["", " ", "\n", " // (9, 9),\n"]
INTERRUPTIONS = ["rel h(1) = g(_)", "@hidden", "rel h(1) and g(2)", "/* c */", "rel g(1 + 1)", "const K = 3"]


def random_program(seed):
    choose, parts = random.Random(seed).choice, []
    shapes = {name: [choose(CELLS) for _ in range(choose([1, 2, 3]))] for name in "abc"}

    def row(name):
        return f"({choose([',', ', ']).join(map(choose, shapes[name]))})"

    def tag():
        return choose(["", "", "0.5::", "1 :: "])

    for _ in range(6):
        name = choose("abc")
        if choose([True, False]):
            rows = [
                choose(GAPS) + tag() + row(name)[slice(1, -1) if len(shapes[name]) == 1 else slice(None)]
                for _ in range(12)
            ]
            parts.append(f"rel {name} = {{{','.join(rows)}{choose(['', ',', ', '])}}}")
        else:
            parts += [f"rel {tag()}{each}{row(each)}{choose(GAPS)}" for each in [name] * 9 + [choose("abc"), name]]
        parts.append(choose(INTERRUPTIONS).replace("K", f"K{len(parts)}") if choose(range(3)) == 0 else "")
    return "\n".join([*parts, "rel last(1)"])


@pytest.mark.parametrize("seed", range(30))
def test_both_parsers_give_the_same_facts(seed, monkeypatch):
    text, results = random_program(seed), []
    for least in (0, 10**9):
        monkeypatch.setattr(parser, "BULK_CHARACTERS", least)
        ctx = pecten.Context()
        ctx.add_program(text)
        facts = ctx.knowledge.program.symbols.facts
        results.append((printed(text), [(each.tags, each.ordinals, [s.line for s in each.spans]) for each in facts]))
    assert results[0] == results[1]


def test_a_long_run_is_one_item():
    assert len(parser.parse(Source("", "rel a(1)\n" * 1000))) == 2


@pytest.mark.parametrize(
    ("bad", "code"),
    [('a("x")', "type-conflict"), ("a(1, 2)", "arity"), ("a(3000000000)", "literal-range"), ("if(1)", "syntax")],
)
def test_a_fault_inside_a_run_is_located(bad, code):
    (error,) = errors_of("rel a(1)\n" * 500 + f"rel {bad}\n" + "rel a(2)\n" * 500)
    assert (error.code, error.span.line) == (code, 501 + (code == "syntax"))
