"""RDF files, and labels."""

import gzip
import sys

import pytest

from pecten import DataError, rules
from tests.rules.oracle import rows_of

EX = "http://example.org/"
TURTLE = """\
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:q1 rdfs:label "Anne"@fr, "Ann Lee"@en-GB ; :p1 :q3 ; :p2 :q3 .  # A comment.
:q2 rdfs:label "Bo" ; :p1 :q4 ; :age 7 ; :knows [ a :Person ] .
:q3 rdfs:label "Paris" .  :q4 rdfs:label "Paris" .  :p1 rdfs:label "works in" .
"""
RULE = f"9 9 1 {EX}p2(X,Y) <= {EX}p1(X,Y)"


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "g.ttl").write_text(TURTLE)
    return tmp_path / "g.ttl"


def test_turtle_gives_iris_literals_and_blank_nodes_but_no_labels(graph):
    assert sorted(tuple(name.removeprefix(EX) for name in row) for row in rows_of(graph)) == [
        ("_:anonymous0", "http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "Person"),
        ("q1", "p1", "q3"),
        ("q1", "p2", "q3"),
        ("q2", "age", '"7"^^<http://www.w3.org/2001/XMLSchema#integer>'),
        ("q2", "knows", "_:anonymous0"),
        ("q2", "p1", "q4"),
    ]


def test_n_triples_as_people_save_them(tmp_path):
    text = f'\ufeff# Made by hand\r\n<{EX}a> <{EX}p> "caf\\u00E9 au lait"@fr .\r\n\r\n_:b1\t<{EX}p>\t<{EX}a>.\r\n'
    (tmp_path / "g.NT.gz").write_bytes(gzip.compress(text.encode()))
    assert rows_of(tmp_path / "g.NT.gz") == [(f"{EX}a", f"{EX}p", '"café au lait"@fr'), ("_:b1", f"{EX}p", f"{EX}a")]


def test_bad_rdf_names_the_line_and_a_missing_parser_names_the_extra(graph, monkeypatch):
    graph.write_text(TURTLE + ":q1 :p1 .\n")
    with pytest.raises(DataError, match=r"g\.ttl.*line 6"):
        rules.read_triples(graph)
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(DataError, match=r"pecten\[rdf\]"):
        rules.read_triples(graph)


def test_labels_are_shown_and_may_be_given_for_names(graph):
    given = rules.parse_rules(RULE)
    assert rules.predict(given, graph, "Bo", "p2")[0][:3] == (f"{EX}q2", f"{EX}p2", f"{EX}q4")
    text = str(rules.explain(given, rules.read_triples(graph), "q2", f"<{EX}p2>", "Paris [q4]"))
    assert "p2(X,Y) <= works in(X,Y)" in text and "because works in(Bo,Paris [q4])" in text
    (record,) = rules.complete(given, graph).records()
    assert (record["head"], record["head_label"], record["rule"]) == (f"{EX}q2", "Bo", "p2(X,Y) <= works in(X,Y)")
    assert rules.Predictor(given, graph).label(f"{EX}q1") == "Ann Lee"
    with pytest.raises(DataError, match="label of 2 names"):
        rules.predict(given, graph, tail="Paris")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.tsv", "Q1\tAnn Lee\nQ2\tLee, Bo\n"),
        ("labels.tsv", "Label\tID\nAnn Lee\tQ1\nLee, Bo\tQ2\n"),
        ("labels.tsv", "name\tkind\tid\nAnn Lee\tperson\tQ1\nLee, Bo\tperson\tQ2\n"),
        ("labels.csv", '\ufeffid,label,description\r\nQ1,Ann Lee,a person\r\nQ2,"Lee, Bo",\r\nQ3,,\r\n'),
    ],
)
def test_labels_from_a_table_stay_with_the_rules(tmp_path, name, text):
    (tmp_path / name).write_text(text, newline="")
    train = [("Q1", "p", "Q2"), ("Q3", "p", "Q2")]
    rules.mine(train, work=1, labels=tmp_path / name).save(tmp_path / "store")
    predictor = rules.Predictor(tmp_path / "store", train, labels={"p": "knows"})
    assert list(map(predictor.label, ["Q1", "Q2", "Q3", "p"])) == ["Ann Lee", "Lee, Bo", "Q3", "knows"]
