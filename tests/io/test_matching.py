"""Every source of a table gives the same facts."""

import datetime as dt
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import pecten
from pecten.cli import main
from tests.programs import errors_of, evaluated

FAMILY = "type r(parent: String, first_child: String)"
PAIR = [(1.0, ("mum", "kid"))]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_file(name, write, options=""):
    def read(frame, types):
        write(frame, name)
        return list(evaluated(f'@file("{name}"{options}) {types}', "exact").relation("r"))

    return read


def from_python(convert):
    def read(frame, types):
        ctx = pecten.Context("exact")
        ctx.add_program(types)
        ctx.add_facts("r", convert(frame))
        ctx.run()
        return list(ctx.relation("r"))

    return read


def as_folder(frame, name):
    Path(name).mkdir()
    Path(name, "_SUCCESS").touch()
    frame.to_parquet(Path(name, "part-0.snappy.parquet"))


SOURCES = {
    "csv": from_file("t.csv", pd.DataFrame.to_csv, ", header=true"),
    "tsv": from_file("t.tsv.gz", lambda frame, name: frame.to_csv(name, sep="\t"), ", header=true"),
    "parquet": from_file("t.parquet", pd.DataFrame.to_parquet),
    "folder": from_file("t.parquet", as_folder),
    "pandas": from_python(lambda frame: frame),
    "arrow": from_python(pa.Table.from_pandas),
}


def table(**columns):
    return pd.DataFrame({name: value if isinstance(value, list) else [value] for name, value in columns.items()})


@pytest.mark.parametrize("read", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize(
    ("frame", "types", "expected"),
    [
        (pd.DataFrame({"First Child": ["kid"], "PARENT": ["mum"]}), FAMILY, PAIR),
        (table(note="x", first_child="kid", parent="mum"), FAMILY, PAIR),
        (table(id=1, first_child="kid", parent="mum"), FAMILY, PAIR),
        (table(year=2020, first_child="kid", parent="mum"), FAMILY, PAIR),
        (table(parent="mum", first_child="kid", tag="urgent"), FAMILY, PAIR),
        (table(parent="mum", son="kid"), FAMILY, PAIR),
        (table(parent="mum", first_child="kid").set_index("parent"), FAMILY, PAIR),
        (table(first_child="kid", Probability=0.5, parent="mum"), FAMILY, [(0.5, ("mum", "kid"))]),
        (table(parent="mum", first_child="kid", prob=0.5), FAMILY, [(0.5, ("mum", "kid"))]),
        (table(x=1, y=2, probability=0.5), "type r(i32, i32)", [(0.5, (1, 2))]),
        (table(probability=0.5, n=1), "type r(probability: f32, n: i32)", [(1.0, (0.5, 1))]),
        (table(x=[5, 1], y=[50, 10]).set_index("x"), "type r(i32, i32)", [(1.0, (1, 10)), (1.0, (5, 50))]),
        (table(y=[10, 20]).rename_axis("x"), "type r(i32, i32)", [(1.0, (0, 10)), (1.0, (1, 20))]),
        (table(x=[7, 8, 9, 5], y=[1, 2, 3, 4]).iloc[[3, 0, 1]][1:2], "type r(i32, i32)", [(1.0, (7, 1))]),
    ],
)
def test_columns_are_matched_alike(read, frame, types, expected):
    assert read(frame, types) == expected


@pytest.mark.parametrize("read", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table(first_child="kid", mother="mum"), "by name it is column 2"),
        (table(a="x", b="y", c="z"), "expected 2 columns"),
        (table(Parent="x", PARENT="y", first_child="z"), "several columns called `parent`"),
        (table(probability=1.5, parent="x", first_child="y"), "probability is 1.5"),
    ],
)
def test_what_is_in_doubt_is_refused_alike(read, frame, message):
    with pytest.raises(pecten.DataError, match=message):
        read(frame, FAMILY)


def test_tags_without_their_name_need_an_option_in_a_file():
    frame = table(weight=0.5, parent="mum", first_child="kid")
    assert SOURCES["pandas"](frame, FAMILY) == [(0.5, ("mum", "kid"))]
    with pytest.raises(pecten.DataError, match="has_probability=true"):
        SOURCES["parquet"](frame, FAMILY)
    for option, tag in (("true", 0.5), ("false", 1.0)):
        read = from_file("t.csv", pd.DataFrame.to_csv, f", header=true, has_probability={option}")
        assert read(frame, FAMILY) == [(tag, ("mum", "kid"))]


def test_bounds_do_not_read_back_as_certain():
    with pytest.raises(pecten.DataError, match="bounds"):
        SOURCES["pandas"](table(lower=0.1, upper=0.2, parent="mum", first_child="kid"), FAMILY)


@pytest.mark.parametrize("source", ["parquet", "folder"])
def test_a_column_of_probabilities_chooses_the_provenance(source, capsys):
    SOURCES[source](table(n=1, probability=0.5), "type r(i32)")
    Path("p.scl").write_text('@file("t.parquet") type r(i32)')
    assert main(["run", "p.scl"]) == 0
    assert capsys.readouterr().out == "r: {0.5::(1)}\n"


def test_a_partitioned_folder_goes_by_name():
    table(code=["007", "a b"], n=[1, 2]).to_parquet("t", partition_cols=["code"])
    assert list(evaluated('@file("t/") type r(code: String, n: i32)').relation("r")) == [("007", 1), ("a b", 2)]
    assert "no order" in errors_of('@file("t/") type r(String, i32)')[0].message


def test_far_dates_in_the_timestamps_of_spark():
    days = [dt.datetime(1, 1, 1), dt.datetime(9999, 12, 31)]
    parquet.write_table(pa.table({"d": days}), "t.parquet", use_deprecated_int96_timestamps=True)
    found = evaluated('@file("t.parquet") type r(DateTime)').relation("r")
    assert [day[:10] for (day,) in found] == ["0001-01-01", "9999-12-31"]


@pytest.mark.parametrize(("first", "expected"), [(12.5, [(1,)]), (False, [(1,)]), (0, [(1,)]), (0.5, [(0.5, (1,))])])
def test_without_a_provenance_only_probabilities_in_an_extra_first_column_are_tags(first, expected):
    ctx = pecten.Context()
    ctx.add_program("type r(n: i32)")
    ctx.add_facts("r", table(first=first, n=1))
    ctx.run()
    assert list(ctx.relation("r")) == expected
