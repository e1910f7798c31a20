import gzip
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from pecten import DataError, PectenWarning, rules
from tests.programs import evaluated

ROWS = [("007", "r", "NA"), ("é", "s", "007")]


def rows_of(source):
    return [tuple(row.values()) for row in rules.read_triples(source).to_pylist()]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.txt"):
        data = text if isinstance(text, bytes) else text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff\r\n007\tr\tNA \r\n\t\t\r\n \r\né\ts\t007\r\n"),
        ("a.csv", 'head,relation,tail\n007,r,"NA"\n,,\né, s, 007\n'),
        ("a.csv", ";Subject;Object;Predicate\n0;007;NA;r\n1;é;007;s\n"),
        ("a.csv", "A graph\n\nhead,rel,tail\n007,r,NA\nhead,rel,tail\né,s,007\n"),
        ("a.csv", ":START_ID(Spy),:END_ID,:TYPE\n007,NA,r\né,007,s\n"),
        ("a.csv", "~id,~from,~to,~label\n1,007,NA,r\n2,é,007,s\n"),
        ("a.tsv", "?o\t?p\t?s\nNA\tr\t007\n007\ts\té\n"),
        ("a.sif", "source\tmetaedge\ttarget\n007\tr\tNA\né\ts\t007\n"),
        ("a.txt", "007\tr\tNA .\r\né\ts\t007 .\r\n"),
        ("a.txt", "007\tr\tNA\t.\né\ts\t007\t."),
        ("a.txt", "007 r NA .\né s 007 .\n"),
    ],
)
def test_text_as_people_save_it(saved, name, text):
    assert rows_of(saved(text, name)) == ROWS


@pytest.mark.parametrize("name", ["a.txt", "a.tsv", "a.csv.gz"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(f"007{mark}r{mark}NA\né{mark}s{mark}007", ROWS) for mark in ("\t", ",", ";", "|", " ", ", ", " | ", "  ")],
        ("007,r,NA,\né,s,007,\n", ROWS),
        ('"007"\t"r"\t"NA"\n"é"\t"s"\t"007"\n', ROWS),
        ('"Weird_Al"_Y\tr\t"b"\n', [('"Weird_Al"_Y', "r", '"b"')]),
        ('a\tr\t"say ""hi"""\nb\tr\t"c\td"\n', [("a", "r", 'say "hi"'), ("b", "r", "c\td")]),
        ("a b,r,c d\n", [("a b", "r", "c d")]),
        ('a r "New York"\n', [("a", "r", "New York")]),
    ],
)
def test_facts_and_triples_read_a_file_alike(saved, name, text, expected):
    path = saved(text, name)
    assert rows_of(path) == expected
    assert list(evaluated(f'@file("{path}") type t(String, String, String)').relation("t")) == expected


@pytest.mark.parametrize(
    "rows",
    [
        [("e1", "r", "e2"), ("e2", "r", "e3")],
        [("s", "likes", "t")],
        [("a", "name", '"Bob"')],
        [("it rains .", "so", "it is wet .")],
        [("a", "is", "Acme Inc.")],
    ],
)
def test_names_that_look_like_something_else(saved, rows):
    assert rows_of(saved("".join("\t".join(row) + "\n" for row in rows))) == rows


def test_tables(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["h", "r", "t"])
    frame[["t", "h", "r"]].to_parquet(tmp_path / "a.parquet")
    frame.set_axis(["x", "y", "z"], axis=1).set_index("x").to_parquet(tmp_path / "indexed")
    frame.to_parquet(tmp_path / "folder", partition_cols=["r"])
    sources = [frame, frame.set_index("t"), frame.astype("category"), pl.DataFrame(ROWS, orient="row"), np.array(ROWS)]
    sources += [frame.to_dict("list"), frame[["t", "r", "h"]].to_dict("records"), np.array(ROWS, object)]
    sources += [[namedtuple("Edge", "tail head relation")(t, h, r) for h, r, t in ROWS], np.char.encode(ROWS)]
    for source in (*sources, *tmp_path.iterdir()):
        assert rows_of(source) == ROWS


def test_numbers_are_the_same_names_from_every_source(saved):
    numbers = [[0, 1, 12345678]]
    sources = [numbers, np.array(numbers), np.array(numbers, float), pl.DataFrame(np.array(numbers, float))]
    sources += [torch.tensor(numbers), list(torch.tensor(numbers)), [tuple(torch.tensor(numbers)[0])]]
    for source in (*sources, saved("who,how,whom\n0,1,12345678\n")):
        assert rows_of(source) == [("0", "1", "12345678")]


@pytest.mark.parametrize("missing", [None, "", np.nan, pd.NA, np.ma.masked])
def test_a_missing_name(missing):
    with pytest.raises(DataError, match="row 2 has no tail"):
        rules.read_triples([ROWS[0], ("a", "b", missing)])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ma.masked_equal([[1, 2, -1]], -1), "row 1 has no tail"),
        (pd.DataFrame({"h": ["a"], "r": ["b"], "t": ["c"], "probability": [0.0]}), "`probability`"),
        (np.zeros((2, 4), int), "expected 3 columns"),
        ([{"a", "b", "c"}], "row 1"),
        (7, "cannot read triples"),
    ],
)
def test_what_is_no_table_of_triples(source, message):
    with pytest.raises(DataError, match=message):
        rules.read_triples(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\tr\tb\n\nc\tr\n", "line 3, column 3: the row has 2 cells instead of 3"),
        (b"a\tr\tb\tx\n", "line 1, column 4: the row has 4 cells"),
        (b"a\tr\tb\nc\t\td\n", "line 2: the relation is empty"),
        (b'a,r,b\nc,r,"d\ne,r,f\n', "line 2: a quote does not end"),
        (b"a\tr\tb\n\xe9\tr\td\n", "line 2, column 1: this is not UTF-8"),
        (b"head,relation,tail,label\na,r,b,0\n", "a column `label` besides"),
        (b"source,target,weight\na,b,1\n", "by name it is column 3"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(DataError, match=message):
        rules.read_triples(saved(content, "a.tsv"))


def test_a_further_column_can_be_declared_unused(saved):
    assert len(rules.read_triples(saved("head,relation,tail,score\na,r,b,0.5\n"), unused=["score"])) == 1


def test_an_unknown_heading_is_doubted(saved):
    with pytest.warns(PectenWarning, match="who, how, whom"):
        rules.read_triples(saved("who,how,whom\n" + "".join(f"a{i},r,b\n" for i in range(200))))
