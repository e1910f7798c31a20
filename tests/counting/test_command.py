import json
from decimal import Decimal
from pathlib import Path

import pytest

from pecten.cli import main
from tests.counting.test_formats import BIF

CNF = "p cnf 3 2\n1 2 0\n-1 3 0\n"


@pytest.fixture
def count(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def count(text, *options, status=0):
        Path("input").write_text(text)
        assert main(["count", "input", *options]) == status
        printed = capsys.readouterr()
        assert not (status and printed.out)
        return printed.err if status else json.loads(printed.out) if "json" in options else printed.out.splitlines()

    return count


def test_the_competitions_lines(count):
    assert count(CNF) == [
        "s SATISFIABLE",
        "c s type mc",
        "c s log10-estimate 0.6020599913279624",
        "c s exact arb int 4",
    ]
    assert count(CNF + "c p weight 1 1/4 0\n")[3] == "c s exact double prec-sci 2.000000000000000e+00"
    assert count("p cnf 1 1\n0\n")[::3] == ["s UNSATISFIABLE", "c s exact arb int 0"]
    assert count(CNF, "--approximate")[3:] == ["c s approx arb int 4", "c o approximate: epsilon 0.8 delta 0.05"]


def test_json(count):
    assert count(CNF + "c ind 1 0\n", "--format", "json")["value"] == "2"
    assert count("p cnf 1 1\n0\n", "--format", "json")["log10"] is None
    answer = count(CNF, "--format", "json", "--marginals", "--evidence", "1=true", "--best", "--samples", "2")
    assert (answer["value"], answer["marginals"]) == ("2", {"1": 1, "2": 0.5, "3": 1})
    assert all(model[::2] == [1, 3] for model in [answer["best"]["model"], *answer["samples"]])
    tiny = count("p cnf 1 1\nc p weight 1 1e-400 0\n1 0\n", "--format=json")[0]
    assert json.loads(tiny, parse_float=Decimal)["value"] == Decimal("1e-400")


def test_a_network(count):
    answer = count(BIF, "--format", "json", "--evidence", "b=y", "--marginals", "--best")
    assert answer["value"] == pytest.approx(0.41)
    assert answer["marginals"]["a"] == pytest.approx({"y": 27 / 41, "n": 14 / 41})
    assert answer["best"]["model"] == {"a": "y", "b": "y"}


def test_likelihoods_and_sets_of_states(count):
    assert count(BIF, "--format", "json", "--evidence", "b=y,n")["value"] == pytest.approx(1)
    assert count(BIF, "--format", "json", "--evidence", "b=y:2, n:.5")["value"] == pytest.approx(0.82 + 0.295)


def test_a_network_s_estimates_have_intervals(count):
    options = ("--evidence", "b=y", "--approximate", "--marginals", "--delta", "0.001")
    answer, lines = count(BIF, *options, "--format", "json"), count(BIF, *options)
    lower, upper = answer["log10_interval"]
    assert 0.39 < 10**lower <= 0.41 <= 10**upper < 0.43
    assert (answer["exact"], answer["delta"]) == (False, 0.001)
    lower, upper = answer["intervals"]["a"]["y"]
    assert 0.63 < lower <= min(27 / 41, answer["marginals"]["a"]["y"]) <= upper < 0.69
    assert lines[3].startswith("c s approx double") and lines[4].startswith("c o approximate: interval 0.4")
    assert lines[-1] == "c o interval b y=[1,1] n=[0,0]"


def test_a_saved_network_keeps_its_evidence_and_takes_more(count, capsys):
    count(BIF, "--evidence", "b=y:2", "--save", "out")
    assert main(["count", "out", "--evidence", "a=y", "--format", "json", "--best"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["value"], answer["best"]["model"]) == (pytest.approx(0.54), {"a": "y", "b": "y"})


def test_a_saved_circuit_is_counted_again(count):
    count(CNF, "--save", "out.nnf")
    assert count(Path("out.nnf").read_text())[3] == "c s exact arb int 4"


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CNF[:-3], [], "input:3:"),
        (CNF, ["--save", "input"], "also an input"),
        (CNF, ["--epsilon", "0.1"], "add --approximate"),
        (CNF, ["--evidence", "9=true"], "not a literal"),
        (BIF, ["--evidence", "b"], "VARIABLE=STATE"),
        (BIF, ["--evidence", "b=y", "--evidence", "b=n"], "both"),
        (BIF, ["--evidence", "b=y:much"], "likelihood `much`"),
        (BIF, ["--evidence", "b=y:1,y:2"], "two likelihoods"),
        (BIF, ["--save", "out.nnf"], "does not end in `.nnf`"),
        (BIF, ["--approximate", "--best"], "no models"),
        (BIF, ["--approximate", "--epsilon", "0"], "epsilon"),
        (CNF, ["--approximate", "--marginals"], "only a count"),
    ],
)
def test_errors(count, text, options, cause):
    assert cause in count(text, *options, status=1)
