from pathlib import Path

import pytest

import pecten
from pecten.cli import main
from tests.programs import errors_of, evaluated

TYPES = "type r(id: i32, name: String, weight: f64, ok: bool)"
CLEAN = 'id,name,weight,ok\n1,"eel, smoked",2.5,true\n1200,café,1000.5,false\n'
ROWS = [(1, "eel, smoked", 2.5, True), (1200, "café", 1000.5, False)]
SEMICOLONS = "id;name;weight;ok\n1;eel, smoked;2,5;TRUE\n1200;café;1.000,5;FALSE\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def program(text, types=TYPES, options=", header=true"):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return f'@file("t.csv"{options}) {types}'


def rows(*args, **options):
    return list(evaluated(program(*args, **options)).relation("r"))


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "upper case": CLEAN.replace("true", "TRUE").replace("false", "False").replace("id,", "ID,"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n,\n  \n"),
    "title": "Catch of the day\n\n" + CLEAN,
    "padded title": "Catch,2024,,\n,,,\n" + CLEAN,
    "semicolons": SEMICOLONS,
    "title and semicolons": "Catch, by weight\n" + SEMICOLONS,
    "stated separator": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "unused columns": CLEAN.replace("\n", ",,\n"),
    "thousands": CLEAN.replace("1200", '"1,200"').replace("1000.5", '"1,000.5"'),
    "whole floats": CLEAN.replace("1200", "1200.0"),
    "padded numbers": CLEAN.replace("1200", " 1200 "),
    "a blank after each comma": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "lined up": 'id  | name          | weight | ok\n1   | "eel, smoked" | 2.5    | true \n1200| café | 1000.5 | false',
    "blanks": 'id name weight ok\n1  "eel, smoked" 2.5 true \n 1200 café 1000.5 false\n',
    "an index": ',id,name,weight,ok\n0,1,"eel, smoked",2.5,true\n1,1200,café,1000.5,false\n',
    "hexadecimal": CLEAN.replace("1200", "0x4B0"),
}


@pytest.mark.parametrize("options", [", header=true", ', fields=["id", "name", "weight", "ok"]'])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(text, options):
    assert rows(text, options=options) == ROWS


@pytest.mark.parametrize(
    ("text", "place", "remedy"),
    [
        (CLEAN.encode("cp1252"), "line 3, column 2", "UTF-8"),
        (CLEAN.encode("utf-16"), "line 1, column 1", "UTF-8"),
        (
            (CLEAN.replace("é", "e") + "1,a,1,true\n" * 99 + "2,é,1,true\n").encode("cp1252"),
            "line 103, column 2",
            "UTF-8",
        ),
        (CLEAN + "3,cod\n", "line 4, column 3", "complete"),
        (CLEAN + "3,cod,1,true,extra\n", "line 4, column 5", "quote"),
        (CLEAN + '\n,,,\n3,"two\nlines",1,true\n4,cod,heavy,true\n', "line 8, column 3", "f64"),
        (CLEAN + "3,cod,,true\n", "line 4, column 3", "f64"),
        (CLEAN + "3,cod,NaN,true\n", "line 4, column 3", "f64"),
        (CLEAN + "3000000000,cod,1,true\n", "line 4, column 1", "i32"),
        (CLEAN + "0xFFFFFFFFFFFFFFFF,cod,1,true\n", "line 4, column 1", "i32"),
        (CLEAN + "3,cod,1e999,true\n", "line 4, column 3", "f64"),
        (CLEAN + '3,"cod" roe,1,true\n', "line 4", "quote"),
        (CLEAN + "3,café ,1,true\n", "line 4, column 2", "blanks"),
        (CLEAN + "1.5,cod,1,true\n", "line 4, column 1", "i32"),
        (CLEAN + "3, cod, 1, true\n", "line 4, column 2", "blanks"),
        ("id;name;weight;ok\n1;a;1,234;true\n", "line 2, column 3", "decimal point"),
        ("Catch\n1,cod,2.5,true\n", "line 2, column 1", "header"),
    ],
)
def test_a_fault_is_located(text, place, remedy):
    (error,) = errors_of(program(text))
    assert f"t.csv, {place}" in error.message and remedy in error.hint


def test_an_open_quote_swallows_no_rows():
    assert "line 1" in errors_of(program('1,"a\n2,b\n', "type r(i32, String)", ""))[0].message


def test_an_unannounced_header_suggests_the_option():
    assert "header=true" in errors_of(program(CLEAN.replace("id,", "number,"), options=""))[0].hint


@pytest.mark.parametrize("text", ["a,b\n1,2", "b,a\n2,1", "note,B,a\nx,2,1", "x,y\n1,2"])
def test_a_header_with_the_declared_names_decides_the_order(text):
    assert rows(text, "type r(a: i32, b: i32)") == [(1, 2)]


def test_a_title_above_columns_of_text():
    for title in ("Ferries\n", "Ferries,\n,\n"):
        assert rows(title + "from,to\na,b\n", "type r(String, String)") == [("a", "b")]
    assert "header or data" in errors_of(program("from,\na,b\n", "type r(String, String)"))[0].message


def test_a_first_row_of_the_declared_names_is_a_header_unless_the_options_deny_it():
    assert rows("B,a\ny,1\n", "type r(a: i32, b: String)", "") == [(1, "y")]
    assert rows("a,b\nx,y\n", "type r(a: String, b: String)", "") == [("x", "y")]
    assert rows("a,b\nx,y\n", "type r(a: String, b: String)", ", header=false") == [("a", "b"), ("x", "y")]
    assert rows("a,c\nx,y\n", "type r(a: String, b: String)", "") == [("a", "c"), ("x", "y")]


def test_cells_beyond_the_header_are_refused():
    assert "line 2" in errors_of(program("a,b\n1,2,5\n", "type r(a: i32, b: i32)"))[0].message


@pytest.mark.parametrize("text", ["", "\n", "id,name,weight,ok", "id,name,weight,ok\n,,,\n"])
def test_a_file_without_rows(text):
    assert rows(text) == []


@pytest.mark.parametrize(
    "text", ["2024-03-04\n2024-03-25", "3/4/2024\n3/25/2024", "04.03.2024\n25.03.2024", '4-Mar-24\n"March 25, 2024"']
)
def test_spellings_of_dates(text):
    assert rows(text, "type r(DateTime)", "") == [("2024-03-04 00:00:00 UTC",), ("2024-03-25 00:00:00 UTC",)]


def test_an_ambiguous_date_needs_an_option():
    assert "day_first" in errors_of(program("03/04/2024", "type r(DateTime)", ""))[0].hint
    assert rows("03/04/2024", "type r(DateTime)", ", day_first=true") == [("2024-04-03 00:00:00 UTC",)]
    assert "line 1" in errors_of(program("Jan-24", "type r(DateTime)", ""))[0].message


@pytest.mark.parametrize("text", ["06:30", "Jan 5 10:00"])
def test_no_date_is_completed_from_today(text):
    assert "line 1" in errors_of(program(text, "type r(DateTime)", ""))[0].message


def test_far_dates():
    assert rows("9999-12-31\n0001-01-01", "type r(DateTime)", "") == [
        ("0001-01-01 00:00:00 UTC",),
        ("9999-12-31 00:00:00 UTC",),
    ]


@pytest.mark.parametrize(
    ("text", "types", "expected"),
    [
        ("ann, tom\ntom, lea\n", "String, String", [("ann", "tom"), ("tom", "lea")]),
        ("a, b\nc,d\n", "String, String", [("a", " b"), ("c", "d")]),
        ('a," b"\nb," a"\n', "String, String", [("a", " b"), ("b", " a")]),
        ("a;1,5\nb;2,5\n", "String, f32", [("a", 1.5), ("b", 2.5)]),
        ("1,2;3\n", "i32, String", [(1, "2;3")]),
        ("Doe, J;Rome\n", "String, String", [("Doe, J", "Rome")]),
        ("a,b\tc\n", "String, String", [("a", "b\tc")]),
        ("a b;c\n", "String", [("a b;c",)]),
    ],
)
def test_where_cells_begin_and_end(text, types, expected):
    assert rows(text, f"type r({types})", "") == expected


def test_blanks_do_not_split_a_row_that_has_too_few_commas():
    assert "2 cells instead of 3" in errors_of(program("a b c,d\n", "type r(String, String, String)", ""))[0].message


def test_data_that_spells_the_declared_names_is_not_lost():
    types = "type r(a: String, b: String)"
    assert rows("from,to\na,b\nb,c\n", types) == [("a", "b"), ("b", "c")]
    assert "header=false" in errors_of(program("a,b\nb,c\n", types, ""))[0].hint
    assert rows("0.5,a,b\n", types, ", has_probability=true") == [("a", "b")]


def test_probabilities_do_not_stand_in_for_a_missing_column():
    types = "type r(parent: String, child: String)"
    for text in ("probability,child\n0.5,kid\n", "child,probability\nkid,0.5\n", "parent,prob\nmum,0.5\n"):
        assert errors_of(program(text, types, ""))[0].code == "bad-table"
    assert "too few columns" in errors_of(program("probability,child\n0.5,kid\n", types, ""))[0].message


def test_souffle_facts_have_no_quotes_and_no_header():
    text = 'a\tb\n"x"\t-y \n'
    Path("in.facts").write_text(text)
    Path("p.scl").write_text('@file("in.facts") type r(a: String, b: String) @file("out.facts") query r')
    assert main(["run", "p.scl"]) == 0
    assert sorted(Path("out.facts").read_text().splitlines()) == sorted(text.splitlines())


@pytest.mark.parametrize("types", ["a: i32, b: String", "i32, String", "probability: i32, b: String"])
def test_printed_results_read_back_with_their_tags_and_without_options(types, capsys):
    Path("p.scl").write_text(f'type r({types}) rel r = {{0.25::(1, "x"), (2, "y")}}')
    assert main(["run", "p.scl", "--format", "csv"]) == 0
    Path("back.scl").write_text(program(capsys.readouterr().out, f"type r({types})", ""))
    assert main(["run", "back.scl"]) == 0
    assert capsys.readouterr().out == 'r: {0.25::(1, "x"), 1::(2, "y")}\n'


def test_probabilities():
    text = program("0.5;1\nTRUE;2\n", "type r(i32)", ', has_probability=true, delimiter=";"')
    assert list(evaluated(text, "minmaxprob").relation("r")) == [(0.5, (1,)), (1.0, (2,))]
    for weight in ("NaN", "1.5"):
        with pytest.raises(pecten.DataError, match="line 2, column 1"):
            evaluated(program(f"0.5,1\n{weight},2\n", "type r(i32)", ", has_probability=true"), "minmaxprob")


def test_load_csv():
    program(CLEAN)
    ctx = pecten.Context()
    ctx.add_relation(
        "r", (int, "Symbol", str), load_csv=pecten.io.CSVFileOptions("t.csv").with_keys("id").with_fields(["ok"])
    )
    ctx.run()
    assert list(ctx.relation("r")) == [(1, "ok", "true"), (1200, "ok", "false")]


AWKWARD = (
    r"""{"=1+1", "'=1", "+a", "-a", "@a", "\tb", " =c", "'d", "", " ", "a,b", "x;=1", "say \"hi\"", "two\nlines","""
    r""" "e ", "\"f\""}"""
)
EVERY_TYPE = (
    """(-1, -0.1, true, '-', s"=y", t"2020-01-02 03:04:05.000000006", d"-1s", d"1mo", -5, 18446744073709551615, X)"""
)
PRELUDE = """type T = Leaf(char) | Node(String, T) const X = Node("a,\\"", Leaf('\\''))\n"""


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.tsv.gz"])
@pytest.mark.parametrize(
    ("types", "facts"),
    [
        ("String", f"rel r = {AWKWARD}"),
        ("String, String", f"rel s = {AWKWARD} rel r(a, b) = s(a), s(b)"),
        ("i8, f32, bool, char, Symbol, DateTime, Duration, Duration, i128, u64, T", f"rel r{EVERY_TYPE}"),
        ("i32, String", ""),
        ("String, String", 'rel r("a", " b")'),
    ],
)
def test_what_is_written_reads_back(name, types, facts):
    Path("write.scl").write_text(f'{PRELUDE} type r({types}) {facts} @file("{name}") query r')
    assert main(["run", "write.scl"]) == 0
    ctx = evaluated(f'{PRELUDE} type r({types}) {facts} @file("{name}") type back({types})')
    assert list(ctx.relation("back")) == list(ctx.relation("r"))


def test_a_relation_without_columns_reads_back():
    Path("write.scl").write_text('rel r() @file("out.csv") query r')
    assert main(["run", "write.scl"]) == 0
    assert list(evaluated('@file("out.csv") type r()').relation("r")) == [()]


def test_formulas_are_written_as_text():
    Path("write.scl").write_text('rel r = {("=1+1", -1), ("a", 2)} @file("out.csv", deliminator=";") query r')
    assert main(["run", "write.scl"]) == 0
    assert Path("out.csv").read_text() == "'=1+1;-1\na;2\n"
