import io
import json
from pathlib import Path

import pytest

from pecten.cli import main

GRAPH = "@hidden rel edge = {(1, 2), (2, 3)} rel path(a, c) = edge(a, c) or path(a, b) and edge(b, c)"
PATH = "path: {(1, 2), (1, 3), (2, 3)}\n"
WET = "rel 0.5::rain() rel 0.5::hose() rel wet() = rain() or hose() query rain"
COUNTING = "rel n(0) rel n(x + 1) = n(x)"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, status=0, command="run"):
        Path("p.scl").write_bytes(text.encode())
        assert main([command, *options, "p.scl"]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (GRAPH, "", PATH),
        ("\ufeff// a\r" + GRAPH, "--scheduler a-star --beam-size 2 --wmc-with-disjunctions --seed 1", PATH),
        (GRAPH + " query path", "--output-all", "edge: {(1, 2), (2, 3)}\n" + PATH),
        (GRAPH + " rel other(1)", "-q path", PATH),
        (GRAPH, "-q edge", ""),
        ("type empty(i32) rel flag() rel Z('é', \"a\\n\")", "", "Z: {('é', \"a\\n\")}\nempty: {}\nflag: {()}\n"),
        ("rel seen = {0.5::1, 2}", "", "seen: {0.5::(1), 1::(2)}\n"),
        ("rel seen = {0.5::1, 2}", "-p unit", "seen: {(1), (2)}\n"),
        ("rel a()", "-p bool", "a: {true::()}\n"),
        ("rel a = {1, 2} rel b() = a(_) query b", "-p proofs", "b: {{{0}, {1}}::()}\n"),
        ("rel a = {0.5::1, 0.25::2} rel b() = a(_) query b", "-p topkproofs -k 1", "b: {0.5::()}\n"),
        (COUNTING, "--iter-limit 1", "n: {(0), (1), (2)}\n"),
        ('@cmd_arg("-n", default=1) type n(i32)', "-n 7", "n: {(7)}\n"),
        ('type r(name: String, f32) rel r("=a,b", 0.1)', "--format csv", 'name,column_1\n"\'=a,b",0.1\n'),
        ("rel a(1) rel b(2, 3)", "--format csv", "a,1\nb,2,3\n"),
    ],
)
def test_output(run, text, options, expected):
    assert run(text, *options.split()).out == expected


def test_json(run):
    found = json.loads(run('rel 0.5::r("a\\"", 1.0 / 0.0, true) rel flag() type none(i32)', "--format", "json").out)
    assert found["r"]["rows"] == [[0.5, 'a"', "inf", True]] and found["r"]["columns"][0] == "probability"
    assert (found["flag"]["rows"], found["none"]["rows"]) == ([[1]], [])


def test_a_large_output_is_whole(run, monkeypatch):
    monkeypatch.setattr("pecten.values.rows.CHUNK_ROWS", 64)
    expected = ", ".join(f"({i}, {i % 7})" for i in range(-5, 1000))
    assert run("rel r(i, (i + 7) % 7) = i in -5..1000").out == f"r: {{{expected}}}\n"


def test_observations(run):
    assert float(run(WET, "--observe", "wet()").out[7:-6]) == pytest.approx(2 / 3)
    assert float(run(WET, "--observe", "wet()", "--observe", "not hose()").out[7:-6]) == pytest.approx(1)


LAWN = 'rel cause = {0.125::"rain", 0.25::"hose"} rel wet() = cause(_) observe wet() query cause'


def test_an_observation_in_the_file(run):
    assert run("rel a = {0.25::1; 0.25::2; 0.5::3} observe not a(3)").out == "a: {0.5::(1), 0.5::(2), 0::(3)}\n"
    assert "cannot condition" in run(LAWN, "-p", "unit", status=1).err


def test_the_best_world(run):
    assert run(LAWN, "--best").out == '// the most probable world, with probability 0.636364\ncause: {("hose")}\n'
    assert run(LAWN, "--best", "--observe", 'not cause("hose")', "--format", "csv").out == "world,column_0\nbest,rain\n"
    assert "e-603\n" in run("rel 0.5::a(i) = i in 0..2000", "--best").out
    assert "no worlds" in run("rel a(1)", "--best", "-p", "tropical", status=1).err


def test_sampled_worlds_follow_the_posterior_and_the_seed(run):
    text = run(LAWN, "--best", "--samples", "400", "--format", "json").out
    found = json.loads(text)
    causes = [world["relations"]["cause"]["rows"] for world in found["samples"]]
    assert found["best"]["probability"] == pytest.approx(7 / 11) and len(causes) == 400 and all(causes)
    assert causes.count([["hose"]]) / 400 == pytest.approx(7 / 11, abs=0.08)
    drawn = [run(LAWN, "--samples", "30", "--seed", seed, "--format", "csv").out for seed in "112"]
    assert drawn[0] == drawn[1] != drawn[2] and drawn[0].count("world") == 1


def test_the_goal_ends_a_recursion(run):
    assert run(COUNTING + " @goal rel done() = n(5) query done", "--stop-at-goal").out == "done: {()}\n"


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("rel a(x)", "", 1, "p.scl:1:5"),
        (GRAPH, "-q egde", 1, "did you mean `edge`?"),
        (GRAPH, "--iter-limt 3", 1, "did you mean `--iter-limit`?"),
        (WET, "--evidence wet=true", 1, "--observe"),
        (GRAPH, "-p topk", 1, "unknown provenance"),
        (COUNTING, "--growth-seconds 0.05", 1, "`n` is still growing"),
        (COUNTING + ", x < 100", "--iter-limit 5", 0, "before the fixpoint"),
        ("rel n = {0, 1} rel r(10 / x) = n(x)", "--report-failures", 0, "1 time"),
        ("rel a(1) rel b() = not b() query a", "--do-not-remove-unused-relations", 1, "through `not`"),
        ('rel 0.5::a(1) @file("a.csv") query a', "", 0, "without their probabilities"),
        ('rel a(1) @file("no/a.csv") query a', "", 1, "cannot write"),
        ('@py_eval type $f(String) -> i32 rel a($f("1"))', "", 1, "--allow-py-eval"),
    ],
)
def test_standard_error(run, text, options, status, message):
    said = run(text, *options.split(), status=status).err
    assert message in said and ("[Error]" if status else "[Warning]") in said


@pytest.mark.parametrize("form", ["front", "back", "ram", "runtime", "tag"])
def test_debug_forms(run, form):
    assert "rain" in run(WET, f"--debug-{form}").out.removesuffix("rain: {0.5::()}\n")


@pytest.mark.parametrize("command", ["run p.scl --format table", "explain p.scl b()"])
def test_output_is_utf8_on_a_windows_pipe(run, monkeypatch, command):
    Path("p.scl").write_bytes('rel 0.5::a("東京") rel b() = a(_)'.encode())
    monkeypatch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n"))
    assert main(command.split()) == 0
    assert "東京".encode() in pipe.buffer.getvalue() and b"\r" not in pipe.buffer.getvalue()


def test_check_compiles_only(run):
    assert run(COUNTING + ' @file("absent.csv") type t(i32)', command="check").out == ""
    assert "through `not`" in run("rel b() = not b()", command="check", status=1).err
