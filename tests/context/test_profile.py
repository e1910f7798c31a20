"""A profile counts what each rule did."""

from contextlib import nullcontext

import pytest

import pecten
from pecten.cli import main
from tests.engine.thresholds import as_if_large

PROGRAM = """rel edge(i, (i + 1) % 50) = i in 0..50
rel path(a, b) = edge(a, b)
rel path(a, c) = path(a, b), edge(b, c)
rel size = count(a, b: path(a, b))"""


@pytest.mark.parametrize("large", [False, True])
def test_each_rule_has_its_tuples_and_derivations(large):
    ctx = pecten.Context()
    ctx.add_program(PROGRAM)
    ctx.run()
    with as_if_large() if large else nullcontext():
        profile = ctx.profile()
    counts = {rule.text: (rule.tuples, rule.derivations) for rule in profile.rules}
    assert counts["rel path(a, b) = edge(a, b)"] == (50, 50)
    assert counts["rel path(a, c) = path(a, b), edge(b, c)"] == (2450, 2500)
    assert profile.rules == sorted(profile.rules, key=lambda rule: -rule.seconds)
    assert profile.relations[0][:2] == ("path", 2500) and profile.relations[0].bytes >= 8 * 2500
    assert list(ctx.relation("size")) == [(2500,)]
    ctx.add_facts("edge", [(0, 50)])
    ctx.run()
    assert list(ctx.relation("size")) == [(2550,)]


def test_the_command_prints_it_beside_the_result(tmp_path, capsys):
    (tmp_path / "p.scl").write_text(PROGRAM.replace("rel edge", "rel 0.5::edge").replace("count", "count!"))
    assert not main(["run", str(tmp_path / "p.scl"), "--profile", "-q", "size", "-p", "minmaxprob", "--no-plugin"])
    out, err = capsys.readouterr()
    assert out == "size: {1::(2500)}\n"
    assert "p.scl:3:1  rel path(a, c)" in err and "Tags took" in err
