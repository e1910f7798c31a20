import json
import subprocess
import sys
from pathlib import Path

import pytest

from pecten.cli import main
from tests.rules.oracle import family

SPLITS = "--train train.tsv --valid valid.tsv"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, triples in zip(("train", "valid", "test"), family(couples=30)):
        Path(f"{name}.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))

    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    run("rules mine train.tsv --work 5 --out rules")
    return run


def test_mine_fit_and_eval(run):
    figures = json.loads(run(f"rules eval rules {SPLITS} --test test.tsv --format json --by-relation"))
    assert 0.7 < figures["hits@1"] <= figures["mrr"] <= figures["hits@10"] >= figures["hits@3"]
    assert "mother" in figures["by_relation"]
    assert "Calibration error" in run(f"rules fit rules {SPLITS} --out fitted --plot plot.svg")
    assert "Calibration error" in run(f"rules eval fitted {SPLITS} --test test.tsv --rankings rankings.txt")
    assert "(all)" in run(f"rules eval rankings.txt --from-rankings {SPLITS} --test test.tsv")


def test_predict_explain_show_and_export(run):
    head, relation, tail = next(triple for triple in family(couples=30)[2] if triple[1] == "father")
    found = json.loads(run(f"rules predict rules --train train.tsv --head {head} --relation {relation} --format json"))
    assert found[0]["tail"] == tail
    assert "because " in run(f"rules explain rules {head} {relation} {tail} --train train.tsv")
    assert json.loads(run(f"rules explain rules {head} {relation} {tail} --train train.tsv --format json"))["rank"] == 1
    assert "sibling(X,Y) <= " in run("rules show rules --relation sibling")
    assert len(json.loads(run("rules show rules --top 3 --format json"))) == 3
    run("rules export rules --top 5 --train train.tsv --out rules.scl")
    assert "predicted_tail" in run("run rules.scl")


def test_the_jobs_on_one_file_with_labels(run):
    Path("labels.tsv").write_text("father\thas father\n")
    run("rules fit rules --train train.tsv --out rules")
    run("rules complete rules --train train.tsv --top 30 --labels labels.tsv --out new.tsv")
    header, *rows = (line.split("\t") for line in Path("new.tsv").read_text().splitlines())
    assert header[:5] == ["head", "relation", "tail", "score", "rule"] and len(rows) == 30
    assert any(row[1] == "father" and row[4].startswith("has father(X,Y) <= ") for row in rows)
    scored = [line.split("\t") for line in run("rules score rules new.tsv --train train.tsv").splitlines()[1:]]
    assert [row[:4] for row in scored] == [row[:4] for row in rows]
    assert len(run("rules audit rules --train train.tsv --top 4").splitlines()) == 5
    assert "has father" in run("rules show rules --relation father --labels labels.tsv")
    figures = run("rules eval rules --train train.tsv --by-relation --labels labels.tsv")
    assert all(row in figures for row in ("has father", "(tails)", "(heads)", "(by frequency alone)", "held out"))
    for job in ("complete rules", "audit rules", "score rules new.tsv"):
        for out in ("train.tsv", "rules", "labels.tsv"):
            assert "also an input" in run(f"rules {job} --train train.tsv --labels labels.tsv --out {out}", status=1)


def test_rnnlogic(run):
    line = f"rules rnnlogic {SPLITS} --test test.tsv --rules 5 --max-length 2 --rounds 0 --out chains --weights w.json"
    assert json.loads(run(f"{line} --format json")).keys() >= {"mrr", "baseline", "rnnlogic"}
    assert "<=" in json.loads(Path("w.json").read_text())[0]["rule"] and "<=" in run("rules show chains")


def test_inputs_are_never_overwritten(run):
    assert "also an input" in run("rules mine train.tsv --out ./train.tsv", status=1)
    assert "cannot write" in run("rules mine train.tsv --out nowhere/rules", status=1)


def test_names_that_the_output_cannot_hold_are_refused_before_mining(run, monkeypatch):
    monkeypatch.setattr("pecten.rules.mine", None)
    Path("blanks.tsv").write_text("ann\tin\tNew York\nbob\tin\tNew York\n")
    assert "New York" in run("rules mine blanks.tsv --out rules.txt", status=1)


def test_importing_needs_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, pecten.rules.rnnlogic; assert 'torch' not in sys.modules"], check=True
    )
