"""Everything that writes a file, when the disk fills up or the process is killed."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from pecten.cli import main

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


@pytest.mark.parametrize("command", ["explain csv.scl a(1) -o ./csv.scl", "count f.cnf --save ./f.cnf"])
def test_an_input_is_never_overwritten(command, capsys):
    assert main(command.split()) == 1
    assert "also an input" in capsys.readouterr().err
    assert {name: Path(name).read_text() for name in FILES} == FILES
