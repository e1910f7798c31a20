"""Everything that writes a file, when the disk fills up or the process is killed."""

import io
import os
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from pecten import DataError, counting, rules
from pecten.cli import main
from pecten.runtime.reading import read_whole

SPLITS = "--train train.tsv --valid valid.tsv"
COMMANDS = {
    "out.csv": "run csv.scl",
    "out.parquet": "run parquet.scl",
    "out.svg": "explain csv.scl a(1) -o out.svg",
    "out.circuit": "count f.cnf --save out.circuit",
    "out.nnf": "count f.cnf --save out.nnf",
    "out.rules": "rules export rules.txt --out out.rules",
    "out.txt.gz": "rules export rules.txt --out out.txt.gz",
    "out.scl": "rules export rules.txt --out out.scl",
    "out.rankings": f"rules eval rules.txt {SPLITS} --test test.tsv --rankings out.rankings",
}
FILES = {
    "csv.scl": 'rel a(x) = x in 0..50 @file("out.csv") query a',
    "parquet.scl": 'rel a(1) @file("out.parquet") query a',
    "f.cnf": "p cnf 2 1\n1 2 0\n",
    "rules.txt": "10 5 0.5 likes(X,Y) <= knows(X,Y)\n",
    "train.tsv": "al\tknows\tbo\nbo\tlikes\tcy\n",
    "valid.tsv": "cy\tlikes\tal\n",
    "test.tsv": "al\tlikes\tbo\n",
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("output", "command"), COMMANDS.items(), ids=COMMANDS)
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(output, command, capsys):
    assert main(command.split()) == 0
    half = Path(output).stat().st_size // 2
    Path(output).write_text("earlier")
    with room_for(half):
        status = main(command.split())
    assert (status, f"cannot write {output}" in capsys.readouterr().err) == (1, True)
    assert sorted(os.listdir()) == sorted([*FILES, output])
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # It now ends the process in the middle of the write.
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with room_for(half):
                main(command.split())
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGXFSZ
    assert Path(output).read_text() == "earlier"


READS = '@file("e.csv") type e(i32, i32)'
PROGRAMS = {
    "input": f'{READS} rel far(a, c) = e(a, b), e(b, c) @file("e.csv") query far',
    "unread input": f'{READS} rel a(1) @file("e.csv") query a',
    "link": f'{READS} @file("link.csv") query e',
    "hard link": f'{READS} @file("hard.csv") query e',
    "program": 'rel a(1) @file("program.csv") query a',
    "shared": 'rel a(1) rel b(2) @file("new.csv") query a @file("./new.csv") query b',
    "bad second": 'rel a(1) rel b(2) @file("e.csv") query a @file("nowhere/b.csv") query b',
    "no tags for second": 'rel a(1) rel b(2) @file("e.csv") query a @file("b.csv", has_probability=true) query b',
    "unfilled": 'type e(i32, i32) @file("e.csv") query e',
    "only from itself": 'type e(i32, i32) rel e(b, a) = e(a, b) @file("e.csv") query e',
    "from the unfilled": 'type d(i32) rel e(x, k) = k := count(y: d(y) where x: d(x)) @file("e.csv") query e',
}


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("command", ["run", "repl"])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_loses_no_data(program, command, capsys, monkeypatch):
    Path("e.csv").write_text("1,2\n2,3\n")
    Path("p.scl").write_text(program)
    Path("link.csv").symlink_to("e.csv")
    Path("program.csv").symlink_to("p.scl")
    os.link("e.csv", "hard.csv")
    before = contents()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'import "p.scl"')))
    main(["run", "p.scl"] if command == "run" else ["repl"])
    assert re.search("an input|two outputs|cannot write|no single|would empty", capsys.readouterr().err)
    assert contents() == before


@pytest.mark.parametrize(
    ("program", "written"),
    [
        ("rel n(1) rel a(x) = n(x), x > 1", ""),
        ("type d(i32) rel a = count(x: d(x))", "0\n"),
        ("type d(i32) rel a(1) = not d(1)", "1\n"),
        ("type f(bound x: i32, y: i32) rel f(x, x + 1) = x > 0 rel a(y) = f(1, y)", "2\n"),
        ("type T = Leaf(i32) const C = Leaf(3) rel a(x) = case C is Leaf(x)", "3\n"),
    ],
)
def test_an_earlier_output_is_replaced_under_each_name(program, written):
    Path("p.scl").write_text(f'{program} @file("a.csv") query a @file("b.csv") query a')
    Path("a.csv").write_text("earlier")
    assert main(["run", "p.scl"]) == 0
    assert Path("a.csv").read_text() == Path("b.csv").read_text() == written


@pytest.mark.parametrize(
    "command",
    [
        "explain csv.scl a(1) -o ./csv.scl",
        "explain top.scl a(1) -o csv.scl",
        "explain top.scl a(1) -o e.csv",
        "count f.cnf --save ./f.cnf",
        "rules mine train.tsv --out train.tsv",
        f"rules fit rules.txt {SPLITS} --out rules.txt",
        f"rules fit rules.txt {SPLITS} --out new.svg --plot ./new.svg",
        f"rules eval rules.txt {SPLITS} --test test.tsv --rankings new.svg --plot new.svg",
        f"rules rnnlogic {SPLITS} --out new --weights new",
    ],
)
def test_a_command_loses_no_data(command, capsys):
    Path("top.scl").write_text(f'import "csv.scl" {READS}')
    Path("e.csv").write_text("1,2\n")
    before = contents()
    assert main(command.split()) == 1
    assert re.search("also an input|two outputs", capsys.readouterr().err)
    assert contents() == before


def test_python_calls_lose_no_data():
    before = contents()
    for call in (
        lambda: rules.export("rules.txt", Path("rules.txt"), "json"),
        lambda: rules.export("rules.txt", "train.tsv", "scl", train="train.tsv"),
        lambda: rules.evaluate("rules.txt", "train.tsv", None, "test.tsv", rankings="test.tsv"),
    ):
        with pytest.raises(DataError, match="also an input"):
            call()
    assert contents() == before


def test_standard_input_is_an_input():
    with open("f.cnf") as file:
        command = [sys.executable, "-m", "pecten", "count", "-", "--save", "f.cnf"]
        assert "also an input" in subprocess.run(command, stdin=file, capture_output=True, text=True).stderr


@pytest.mark.parametrize("name", ["out.nnf.gz", "out.circuit.xz", "out.nnf.bz2"])
def test_a_name_decides_the_format_and_the_compression(name):
    assert main(["count", "f.cnf", "--save", name]) == 0
    assert read_whole(name) != Path(name).read_bytes()
    assert read_whole(name).startswith(b"nnf" if ".nnf" in name else b"PK")
    assert counting.load(name).count().value == 3
