"""Random tables of awkward text, through other writers and through our own."""

import csv
from pathlib import Path
from random import Random

import pytest

from pecten.cli import main
from pecten.values import types as t
from pecten.values.text import printed
from tests.programs import evaluated

SEEDS = 100
PIECES = ["a", "b", "é", "1", ",", ";", "|", "\t", '"', " ", "\n", ".", "-", "'"]


def table(seed, pieces=PIECES):
    random = Random(seed)
    width, usual = random.randint(1, 3), random.sample(pieces, 3)
    cells = [
        "".join(random.choices([*usual, "x"], k=random.randint(1, 4))) for _ in range(width * random.randint(1, 4))
    ]
    return sorted({tuple(cells[first : first + width]) for first in range(0, len(cells), width)})


def read(name, rows, options=""):
    types = ", ".join(["String"] * len(rows[0]))
    return list(evaluated(f'@file("{name}"{options}) type r({types})').relation("r"))


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_our_own_files_read_back(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(SEEDS):
        rows = table(seed)
        facts = ", ".join(f"({', '.join(printed(cell, t.STRING) for cell in row)})" for row in rows)
        Path("p.scl").write_bytes(f'rel r = {{{facts}}} @file("{name}") query r'.encode())
        assert main(["run", "p.scl"]) == 0
        assert read(name, rows) == rows, Path(name).read_bytes()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.tsv", "\t")])
def test_the_files_of_pythons_writer_are_read_rightly(name, delimiter, quoting, tmp_path):
    for seed in range(SEEDS):
        rows = table(seed, [each for each in PIECES if each not in " '"])
        if not all(cell.strip() for row in rows for cell in row):
            continue
        with open(tmp_path / name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
        assert read(tmp_path / name, rows) == rows, (tmp_path / name).read_bytes()
