import json
import zipfile
from pathlib import Path

import pytest

from pecten import DataError, PectenWarning, rules
from tests.rules.oracle import ACADEMIC, family, random_triples

SAMPLE = Path(__file__).parent / "data" / "version-1.rules"
FITTED_SAMPLE = SAMPLE.with_name("version-1-fitted.rules")  # Of `family(couples=30)`, and calibrated.


@pytest.mark.parametrize("name", ["rules.txt", "rules.txt.gz"])
def test_anyburl_round_trip_with_awkward_names(tmp_path, name):
    names = {"e0": "Paris,_Texas", "e1": "Mercury_(planet)", "e2": "f(a,b)", "e3": "x", "r0": "born/in"}
    triples = [tuple(names.get(each, each) for each in triple) for triple in random_triples(1)]
    mined = rules.mine(triples, work=1, acyclic_length=2)
    rules.export(mined, tmp_path / name)
    assert {rule.kind for rule in mined} == {"path", "constant", "dangling", "zero", "reflexive"}
    assert list(rules.load(tmp_path / name)) == list(mined)


def test_names_with_blanks_and_comment_lines_are_read():
    (rule,) = rules.parse_rules("# Learned in 10 s\n5\t2\t0.4\tborn in(X,Paris, Texas) <= likes(X,Mercury (planet))")
    assert (rule.head, rule.body) == (("born in", "X", "Paris, Texas"), (("likes", "X", "Mercury (planet)"),))


@pytest.mark.parametrize("name", ["rules.txt", "rules.scl", "rules.json"])
def test_an_export_says_that_it_lacks_the_fitted_model(tmp_path, name):
    with pytest.warns(PectenWarning, match="without their fitted model"):
        rules.export(FITTED_SAMPLE, tmp_path / name)


def test_a_selection_keeps_all_that_was_fitted(tmp_path):
    train = family(couples=30)[0]
    rules.export(rules.load(FITTED_SAMPLE).best(), tmp_path / "copy", "store")
    assert rules.predict(tmp_path / "copy", train, "child3_0") == rules.predict(FITTED_SAMPLE, train, "child3_0")


@pytest.mark.parametrize(
    ("entity", "relation"),
    [("X", "r"), ("a,B", "r"), ("a\tb", "r"), ("c", "r(1)"), ("New York", "r"), ("c", "born in")],
)
def test_names_that_anyburl_cannot_hold(tmp_path, entity, relation):
    mined = rules.mine([(f"e{i}", relation, entity) for i in range(3)], work=1)
    with pytest.raises(DataError, match="cannot hold the name"):
        rules.export(mined, tmp_path / "rules.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    [
        "h(X,Y) <= p(X,Y)",
        "2\t1\tabout .5\th(X,Y) <= p(X,Y)",
        "2\t3\t1.5\th(X,Y) <= p(X,Y)",
        "2\t1\t.5\th(X,Y) <= p(X,A)",
        "2\t1\t.5\th(X,Y) <= p(A,B)",
    ],
)
def test_a_malformed_rule_is_named(line):
    with pytest.raises(DataError, match="line 2"):
        rules.parse_rules(f"5\t2\t0.4\tkin(X,oak) <= \n{line}")


def test_the_sample_store_still_loads():
    loaded = rules.load(SAMPLE)
    assert "affiliated(X,Y) <= advises(X,A), affiliated(A,Y)" in set(map(str, loaded))
    assert rules.predict(loaded, ACADEMIC / "train.tsv", "erin", "affiliated")[0].tail == "cmu"


def test_a_fitted_store_of_version_1_gives_the_scores_that_it_gave(tmp_path):
    train, valid, test = family(couples=30)
    rules.load(FITTED_SAMPLE).save(tmp_path / "version-2")
    for store in (FITTED_SAMPLE, tmp_path / "version-2"):
        found = rules.predict(store, train, "child3_0", top=4)
        assert [each.tail for each in found] == ["child3_1", "mum24", "town6", "town1"]
        assert [each.score for each in found] == pytest.approx([1, 0.810458, 0.456781, 0.405436], abs=1e-5)
        assert rules.evaluate(store, train, valid, test).mrr == pytest.approx(0.97076982)


def test_damaged_and_newer_stores(tmp_path):
    content = SAMPLE.read_bytes()
    for damaged in (content[:-30], content[:90] + bytes([content[90] ^ 1]) + content[91:]):
        (tmp_path / "rules").write_bytes(damaged)
        with pytest.raises(DataError, match="not a whole rule store"):
            rules.load(tmp_path / "rules")
    with zipfile.ZipFile(tmp_path / "rules", "w") as archive:
        archive.writestr("rules.json", json.dumps({"format": "pecten-rules", "version": 3}))
    with pytest.raises(DataError, match="version 3"):
        rules.load(tmp_path / "rules")
