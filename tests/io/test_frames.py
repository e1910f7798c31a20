import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pecten
from tests.programs import errors_of, evaluated

TYPES = "type r(n: u8, s: String, x: f32, ok: bool, at: DateTime, gap: Duration)"
COLUMNS = {
    "s": ["b", "a"],
    "n": [2, 1],
    "x": [0.5, 0.1],
    "ok": [True, False],
    "at": [dt.datetime(2020, 1, 2), dt.datetime(1969, 1, 1, 3)],
    "gap": [dt.timedelta(days=1), dt.timedelta(seconds=-1.5)],
}
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def loaded(types, facts, provenance="unit", **options):
    ctx = pecten.Context(provenance)
    ctx.add_program(types)
    ctx.add_facts("r", facts, **options)
    ctx.run()
    return ctx.relation("r")


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_gives_what_its_tuples_give(frame):
    tuples = list(zip(*(COLUMNS[name] for name in ("n", "s", "x", "ok", "at", "gap"))))
    assert list(loaded(TYPES, frame(COLUMNS))) == list(loaded(TYPES, tuples))


@pytest.mark.parametrize("method", ["to_pandas", "to_polars", "to_arrow"])
def test_a_relation_reads_back_with_its_tags(method):
    relation = loaded(TYPES, pa.table({**COLUMNS, "probability": [0.25, 0.5]}), "minmaxprob")
    assert relation.tags == [0.5, 0.25]
    assert list(loaded(TYPES, getattr(relation, method)(), "minmaxprob")) == list(relation)


def test_categories_and_series():
    for facts in (pd.Series(["b", "a", "b"], dtype="category"), pl.Series(["b", "a"], dtype=pl.Categorical)):
        assert list(loaded("type r(Symbol)", facts)) == [("a",), ("b",)]


def test_arrays():
    relation = loaded("type r(i32, i32)", np.array([[3, 4], [1, 2]]))
    assert relation.to_numpy().tolist() == [[1, 2], [3, 4]] and relation.to_numpy().dtype == np.int32
    tagged = loaded("type r(i32)", np.array([[0.5, 1], [0.25, 2]]), "minmaxprob")
    assert tagged.to_numpy().tolist() == [[0.5, 1], [0.25, 2]]
    assert loaded("type r(i64, f64)", [(2**60 + 1, 0.5)]).to_numpy().tolist() == [[2**60 + 1, 0.5]]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("values", [[1, None], [1, 300], [1.0, 1.5], [1, -1]])
def test_a_bad_value_names_its_row_and_column(frame, values):
    with pytest.raises(pecten.DataError, match="`r`, row 1, column `n`"):
        loaded("type r(u8)", frame({"n": values}))


def test_a_wrong_width_is_refused():
    with pytest.raises(pecten.DataError, match="expected 1 column, but the table has 2"):
        loaded("type r(u8)", np.ones((3, 2)))


def test_a_damaged_parquet_file_is_refused(tmp_path):
    (tmp_path / "t.parquet").write_text("1,2")
    assert "Parquet" in errors_of(f'@file("{tmp_path.as_posix()}/t.parquet") type r(i32)')[0].hint


def test_html_keeps_text_as_text_and_shows_the_first_rows():
    page = evaluated('rel r(i, "<b>") = i in 0..1000').relation("r")._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "and 950 more" in page


@pytest.mark.parametrize(
    "facts",
    [
        np.ma.masked_equal([1, -999], -999),
        np.ma.masked_equal([[1], [-999]], -999),
        np.ma.masked_array(np.array([1, 2], object), [False, True]),
        np.ma.masked_array(np.array([(1,), (2,)], [("n", int)]), [(False,), (True,)]),
        list(np.ma.masked_equal([1, -999], -999)),
    ],
)
def test_a_masked_value_is_missing(facts):
    with pytest.raises(pecten.DataError, match=r"(row|fact) 1, .*(masked|None)"):
        loaded("type r(i32)", facts)


@pytest.mark.parametrize(
    ("kind", "facts", "expected"),
    [
        ("i32", np.ma.masked_equal([1, 2], 3), [1, 2]),
        ("i32", np.array([1, 2], ">i4"), [1, 2]),
        ("i32", pd.Series([0, 2], dtype="Sparse[int]"), [0, 2]),
        ("i32", pl.LazyFrame({"n": [1]}), [1]),
        ("i32", pc.run_end_encode(pa.array([1, 1, 2])), [1, 2]),
        ("i128", pl.DataFrame({"n": [2**100]}, {"n": pl.Int128}), [2**100]),
        ("f32", pa.array(np.array([0.5], np.float16)), [0.5]),
        ("String", pl.Series(["b"], dtype=pl.Enum(["a", "b"])), ["b"]),
        ("String", np.array(["a"], np.dtypes.StringDType()), ["a"]),
        ("Duration", np.array([1], "m8[Y]"), ["R12MO P0D"]),
        ("Duration", [pd.Timedelta(nanoseconds=5)], ["PT0.000000005S"]),
        ("DateTime", np.array(["2020-03"], "M8[M]"), ["2020-03-01 00:00:00 UTC"]),
        ("DateTime", [pd.Timestamp("1960-01-01 00:00:00.000000007")], ["1960-01-01 00:00:00.000000007 UTC"]),
        (
            "DateTime",
            pd.DataFrame({"d": ["03/04/2024", "25/04/2024"]}),
            [f"2024-04-{n:02} 00:00:00 UTC" for n in (3, 25)],
        ),
    ],
)
def test_unusual_columns(kind, facts, expected):
    assert [value for (value,) in loaded(f"type r({kind})", facts)] == expected


@pytest.mark.parametrize(
    ("kind", "facts"),
    [
        ("i64", pd.Series(pd.period_range("2020", periods=1, freq="D"))),
        ("i64", pd.Series(pd.interval_range(0, 1))),
        ("i64", np.array([2.0**53 + 2])),
        ("i32", np.array([1j])),
        ("i32", np.array(1)),
        ("i32", pl.Series([object()])),
        ("i32", pa.array([[1]])),
        ("i32", pa.array([None])),
        ("i32", pd.Series(["a", 1], dtype="category")),
        ("f32", np.array([1e39])),
        ("f32", [1e39]),
        ("f32", [(1e39,)] * 300),
        ("String", pa.array([b"a"])),
        ("DateTime", [pd.NaT]),
        ("DateTime", np.array([2**62], "M8[D]")),
        ("DateTime", pa.array([dt.time(1)])),
        ("DateTime", np.array(["03/04/2024"])),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(kind, facts):
    with pytest.raises(pecten.DataError, match="`r`"):
        loaded(f"type r({kind})", facts)
