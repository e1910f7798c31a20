import bz2
import gzip
import lzma
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from random import Random

import numpy as np
import pytest

import pecten
from pecten.counting import Formula, load, load_evidence
from pecten.errors import DataError, PectenWarning
from tests.counting.brute_force import models, random_rows, random_show, random_weights, total

SAMPLE = Path(__file__).with_name("version-1.circuit")
DIALECTS = ["plain", "competition", "2020 weights", "2020 projection", "cachet", "minic2d", "ind", "hint", "dnf"]
BIF = """variable a { type discrete [ 2 ] { y, n }; }
variable b { type discrete [ 2 ] { y, n }; }
probability ( a ) { table 0.3, 0.7; }
probability ( b | a ) {
  (y) 0.9, 0.1;
  (n) 0.2, 0.8;
}
"""


def wide_bif(parents, states):
    names, size = [f"v{number}" for number in range(parents + 1)], len(states.split())
    declarations = "".join(f"variable {name} {{ type discrete [ {size} ] {{ {states} }}; }}\n" for name in names)
    return f"{declarations}probability ( {', '.join(names)} ) {{ default 1; }}"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "file", **options)

    return read


def written(dialect, random, variables, rows):
    """A file's text, and the weights and projection that it means."""
    kind, lines, weights, show = "cnf", [], random_weights(random, variables), None
    names = range(1, variables + 1)
    listed = random.sample(names, random.randint(1, variables))
    if dialect in ("competition", "dnf"):
        kind, show = "dnf" if dialect == "dnf" else "cnf", random_show(random, variables)
        lines = [f"c p weight {x} {random.choice([w, float(w), f'{float(w):e}'])} 0" for x, w in weights.items()]
        if -1 not in weights:
            lines.append("c p weight -1 0.25 0")
            weights |= {1: Fraction(3, 4), -1: Fraction(1, 4)}
        if show is not None:
            lines += [f"c p show {' '.join(map(str, part))} 0" for part in (show[:2], show[2:])]
    elif dialect == "2020 weights":
        weights = {x: w for x, w in weights.items() if random.random() < 0.8}
        kind, lines = "wcnf", [f"w {x} {float(w)}{random.choice(['', ' 0'])}" for x, w in weights.items()]
    elif dialect == "cachet":
        given = {v: random.choice([-1, 0, Fraction(3, 10), 1]) for v in listed}
        lines = [f"w\t{v}\t{float(p):g} " for v, p in given.items()]
        chances = {v: given.get(v, Fraction(1, 2)) for v in names if given.get(v) != -1}
        weights = chances | {-v: 1 - p for v, p in chances.items()}
    elif dialect == "minic2d":
        lines = ["c weights " + " ".join(str(float(weights.get(sign * v, 1))) for v in names for sign in (1, -1))]
    else:
        weights, show = None, listed if dialect in ("2020 projection", "ind") else None
        if dialect != "plain":
            kind, opening = ("pcnf", "vp") if dialect == "2020 projection" else ("cnf", "c ind")
            lines = [f"{opening} {' '.join(map(str, listed))} 0"]
    lines += [" ".join(map(str, [*row, 0])) for row in rows]
    random.shuffle(lines)
    return "\n".join(["c a comment", f"p {kind} {variables} {len(rows)}", *lines, ""]), weights, show


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_equals_enumeration(dialect, read):
    for seed in range(40):
        random = Random(seed)
        variables = random.randint(1, 9)
        rows = random_rows(random, variables) + [[]] * (seed == 7)
        text, weights, show = written(dialect, random, variables, rows)
        count = read(text, projection="show" if dialect == "hint" else "auto").count()
        expected = total(models(rows, variables, dialect == "dnf", show), weights)
        assert float(count) == pytest.approx(expected, rel=1e-10, abs=0), text


def test_files_as_people_save_them(read):
    text = "c café\np cnf 3 2\n1 2 0\n-1 3 0\n"
    variants = [pack(text.encode()) for pack in (gzip.compress, bz2.compress, lzma.compress)]
    variants += [text.replace("\n", ending) for ending in ("\r\n", "\r", " \n\n  ")]
    variants += [text.encode("utf-8-sig"), text.encode("cp1252"), text.strip(), text + "%\n0\n"]
    variants += ["p cnf 3 2\n1\n2 0 -1 3 0 c why\n", "p cnf 3 2\n" + text]
    variants += [text.replace(" ", "\xa0") + "\u3000\n"]
    assert [read(variant).count().value for variant in variants] == [4] * len(variants)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p cnf 4 1\nc ind 1 0\nc ind 2\n1 2 0\n", 3),
        ("p cnf 4 1\nc ind variables are not listed\nc MUST MULTIPLY BY 1 0\n1 2 0\n", 12),
        ("c t mc\np cnf 4 1\nc ind 1 2 0\n1 2 0\n", 12),
        ("c t pmc\np cnf 4 1\nc ind 1 2 0\n1 2 0\n", 3),
        ("p cnf 4 1\nc ind 1 2 0\nc p show 1 0\n1 2 0\n", 2),
        ("c t pmc\np cnf 3 1 2\nc p show 1 2\n1 2 0\n", 3),
    ],
)
def test_the_file_decides_the_projection(read, text, expected):
    assert read(text).count().value == expected


def test_a_projection_on_nothing_asks_for_satisfiability(read):
    with pytest.warns(PectenWarning, match="no variables are shown"):
        assert read("c t pmc\np cnf 3 1\n1 2 0\n").count().value == 1


def test_bif_as_tools_write_it(read):
    text = """network n {}/* café */
    variable age group{//2 values
      type discrete[2]{(0, 18]// young
      ,(18, 99]/* old */};/**/property p = a//b;}
    variable site { type discrete [ 2 ] { http://a, b }; };
    variable c { type discrete [ 2 ] { y, n }; }
    probability ( age group ) { table// first
      0.25,/* second */0.75; }
    probability ( site ) { table 1, 0; }
    probability ( c | age group, site )//rows
    { ( (0, 18], http://a ) 1, 0;// one
      default 0, 1; }"""
    found = read(text.encode("cp1252")).posteriors()
    assert found["age group"] == {"(0, 18]": 0.25, "(18, 99]": 0.75}
    assert (found["site"]["http://a"], found["c"]["y"]) == (1, 0.25)
    with pytest.raises(DataError, match="line 1: this is not UTF-8"):
        read(BIF.replace("y", "é", 2).replace("tépe", "type").encode("cp1252"))


UAI_WRITERS = {
    "the format": "BAYES\n3\n3 2 2\n3\n1 0 # a\n1 1 # b\n3 0 1 2 # c\n3 .5 .3 .2\n2 .4 .6\n12 {}\n",
    "pyAgrum": "BAYES\n3\n3 2 2 \n3\n1 0   # a\n1 1   # b\n3 0 1 2   # c\n\n3\n .5 .3 .2\n2\n .4 .6\n12\n {}\n",
    "pgmpy": "BAYES\n3\n3 2 2\n3\n1 0\n1 1\n3 0 1 2\n\n3\n0.5 0.3 0.2\n2\n0.4 0.6\n12\n{}",
    "pyAgrum's Markov": "MARKOV\n3 # nbr Nodes\n3 2 2 \n1 # nbr Factors \n3 0 1 2 \n\n12 # {{0, 2, 1}}\n {}\n",
}


@pytest.mark.parametrize(("writer", "axes"), list(zip(UAI_WRITERS, [(0, 1, 2), (1, 0, 2), (2, 1, 0), (1, 2, 0)])))
def test_uai_tables_in_each_writers_order(read, writer, axes):
    table = np.random.default_rng(0).dirichlet([1, 1], (3, 2))
    network = read(UAI_WRITERS[writer].format(" ".join(map(str, table.transpose(axes).ravel()))))
    assert network.factors[-1][1] == pytest.approx(table)


def test_a_uai_file_that_could_be_in_either_order_is_refused(read):
    text = "BAYES\n2\n3 3\n2\n1 0\n2 0 1\n\n3\n1.0 0.0 0.0\n9\n0.0 1.0 0.0 0.0 0.0 1.0 1.0 0.0 0.0"
    with pytest.raises(DataError, match="BIF"):
        read(text)
    assert read(text + "\n").posteriors()["1"]["1"] == 1


def test_the_headers_of_cachets_encoders(read):
    grid = "p cnf 4 4\nw 1 0.3\nw 2 -1\n-1 2 0\n1 -2 0\n2 0\n"
    assert float(read(grid).count()) == pytest.approx(0.3)
    assert float(read(grid.replace("4 4", "4 2")).count()) == pytest.approx(0.3)
    with pytest.raises(DataError, match="promises 4 clauses"):
        read(grid.removesuffix("2 0\n"))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "empty"),
        ("1 2 0\n", 1, "no header"),
        ("p cnf 1000000000 1\n1 0\n", 1, "limit is 20,000,000"),
        ("p cnf 2 2\n1 2 0\n", 2, "promises 2 clauses"),
        ("p cnf 2 1\n1 2 0\n-1 2 0\n", 3, "promises 1 clause"),
        ("p cnf 2 1\n1 2", 2, "no closing 0"),
        ("p cnf 2 1\n1 3 0\n", 2, "beyond the 2"),
        ("p cnf 2 1\n1 2x 0\n", 2, "found `2x`"),
        ("p cnf 2 1\nx 1 2 0\n", 2, "parity"),
        ("p wcnf 2 1 10\n10 1 2 0\n", 1, "MaxSAT"),
        ("p cnf 2 1\n1 0\nc p weight 1 0,5 0\n", 3, "not a weight"),
        ("p cnf 2 1\n1 0\nc p weight 1 0.5", 3, "ends inside a weight"),
        ("p cnf 2 1\n1 0\nc p weight 3 0.5 0\n", 3, "no variable 3"),
        ("p cnf 2 1\n1 0\n% weights\nc p weight 1 0.5 0\n", 3, "cannot begin with `%`"),
        ("p cnf 19999999 1\nw 1 0.5\n1 0\n", 1, "never mentioned"),
        ("p cnf 1_0 0\n", 1, "whole number"),
        ("MARKOV 1 9999999 0", 1, "never mentioned"),
        (wide_bif(33, "x"), 35, "may have 32 variables"),
        (wide_bif(30, "x, y"), 32, "100,000,000 entries"),
        ("p cnf 2 1\n1 0\nc p show 1", 3, "must end with 0"),
        ("p cnf 3 1 2\n1 0\nc p show 1 0\n", 3, "2 shown variables"),
        ("p cnf 2 1\n1 0\nc MUST MULTIPLY BY 2**5\n", 3, "factor"),
        ("p cnf 2 1\nw 1 0.5\nw 1 0.6\n1 0\n", 3, "already has"),
        ("p cnf 1 0\n".encode("utf-16"), 1, "not UTF-8"),
        (BIF[:-3], 6, "ends inside a block"),
        (BIF[: BIF.index("probability ( b")], 2, "has no table"),
        (BIF.replace("(n)", "(m)"), 6, "not a state"),
        (BIF.replace("  (n) 0.2, 0.8;\n", ""), 4, r"no row \(n\)"),
        (BIF.replace("0.8", "0.5"), 6, "sum to 0.7"),
        (BIF.replace("a ) { table 0.3, 0.7", "a | b ) { default 0.3, 0.7"), 1, "cycle"),
        ("BAYES\n1\n2\n1\n1 0\n2\n0.5", 7, "ends before"),
        ("BAYES\n1\n2\n1\n1 0\n2\n0.5 x\n", 7, "found `x`"),
        ("MARKOV\n1000000000\n", 2, "number of variables"),
        ("nnf 3 2 2\nL 1\nL 2\n", 3, "promises 3 nodes"),
        ("nnf 3 2 2\nL 1\nL -1\nA 2 0 1\n", 4, "share variable 1"),
        ("nnf 5 4 3\nL 1\nL 2\nO 0 2 0 1\nL 3\nA 2 2 3\n", 4, "share a model"),
        ("nnf 2 2 2\nL 1\nA 2 0 1\n", 3, "come before"),
        ("o 1 0\nt 2 0\n1 2 -1", 3, "incomplete"),
        ("o 1 0\nt 2 0\n", 1, "no children"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(read, text, line, cause):
    with pytest.raises(DataError, match=cause) as caught:
        read(text)
    assert caught.value.diagnostics[0].span.line == line


@pytest.mark.parametrize("line", ["c p weight {} 0.25 0", "w {} 0.25"])
@pytest.mark.parametrize("signs", [[1, -1], [1]])
def test_a_file_that_is_cut_among_its_closing_weights_is_refused(read, line, signs):
    lines = [line.format(sign * variable) + "\n" for variable in range(1, 44) for sign in signs]
    whole = "p wcnf 43 1\n1 2 0\n" + "".join(lines)
    assert read(whole).count().value > 0
    for end in range(len(whole) - len("".join(lines[-3:])), len(whole) - 1):
        with pytest.raises(DataError):
            read(whole[:end])
    fewer = whole.removesuffix("".join(lines[-len(signs) :]))
    assert len(read(fewer + "c The last variable has no weight.\n").weights) == 84
    assert len(read(f"c p show {' '.join(map(str, range(1, 43)))} 0\n{fewer}").weights) == 84


def test_a_circuit_may_leave_many_variables_free(read):
    assert read("nnf 1 0 300000\nL 7\n").count().value == 2**299_999


def test_a_cut_archive_is_refused(read):
    with pytest.raises(DataError, match="truncated or damaged"):
        read(gzip.compress(b"p cnf 1 1\n1 0\n")[:-9])


def test_foreign_circuits_are_smoothed(read):
    c2d = read("nnf 5 4 3\nL 1\nL -1\nL 2\nA 2 1 2\nO 1 2 0 3\n")
    d4 = read("o 1 0\nt 2 0\n1 2 1 0\n1 2 -1 2 0\n", variables=3)
    for circuit in (c2d, d4):
        assert circuit.count().value == 6
        assert circuit.marginals() == pytest.approx([2 / 3, 2 / 3, 1 / 2])
    with pytest.warns(PectenWarning, match="does not state its variables"):
        assert read("f 1 0\n").count().value == 0


def test_circuits_survive_both_formats(tmp_path):
    for seed in range(40):
        random = Random(seed)
        rows, show, weights = random_rows(random, 8), random_show(random, 8), random_weights(random, 8)
        compiled = (Formula.dnf if seed % 2 else Formula.cnf)(rows, 8, weights, show).compile()
        compiled.save(tmp_path / "whole")
        with pytest.warns(PectenWarning, match="no weights") if weights else nullcontext():
            compiled.save(tmp_path / "c2d.nnf")
        assert load(tmp_path / "whole").count() == compiled.count()
        assert load(tmp_path / "c2d.nnf").count().value == len(models(rows, 8, seed % 2 == 1, show))


def test_the_stored_sample_and_damage_to_it(read, tmp_path):
    assert float(load(SAMPLE).count()) == pytest.approx(0.44)
    with pytest.raises(DataError, match="damaged"):
        read(SAMPLE.read_bytes()[:-100])
    with np.load(SAMPLE) as archive:
        fields = dict(archive)
    for change, cause in [({"pecten_circuit_version": 3}, "version 3"), ({"left": fields["left"] + 99}, "damaged")]:
        np.savez(tmp_path / "changed.npz", **fields | change)
        with pytest.raises(DataError, match=cause):
            load(tmp_path / "changed.npz")


def test_evidence_files(tmp_path):
    for text in ("2 0 1 3 0\n", "1\n2 0 1 3 0\n"):
        (tmp_path / "evidence").write_text(text)
        assert load_evidence(tmp_path / "evidence") == {"0": "1", "3": "0"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('% Hugin\nnet\n{\n}\nnode rain { states = ("yes" "no"); }', "NET.*pyAgrum"),
        ('<?xml version="1.0"?>\n<!-- BIF -->\n<BIF VERSION="0.3"><NETWORK/></BIF>', "XMLBIF.*pyAgrum"),
        ('<?xml version="1.0"?>\n<smile version="1.0"></smile>', "XDSL.*pyAgrum"),
        ("c ids of sdd nodes start at 0\nc\nsdd 1\nL 0 0 1\n", "SDD.*CNF"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_a_way_to_convert_it(text, named, tmp_path):
    (tmp_path / "model").write_text(text)
    with pytest.raises(pecten.DataError, match=f"(?s){named}"):
        pecten.counting.load(tmp_path / "model")
