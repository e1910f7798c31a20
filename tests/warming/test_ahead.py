"""A first run, from an empty cache."""

import os
import subprocess
import sys

import pytest

from pecten.warming import ahead


def kernels_in(folder):
    return {path.name.rsplit(".", 4)[0].rpartition(".")[2] for path in folder.rglob("*.kernel")}


def test_a_first_run_says_one_line_and_compiles_only_what_it_needs(tmp_path):
    (tmp_path / "p.scl").write_text("rel a = {1, 2, 3} rel b(x) = a(x) query b")
    caches = {"NUMBA_CACHE_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "NUMBA_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pecten", "run", tmp_path / "p.scl"]
    first, second = (subprocess.run(command, capture_output=True, text=True, env=os.environ | caches) for _ in "12")
    assert first.stdout == second.stdout == "b: {(1), (2), (3)}\n"
    (line,) = first.stderr.splitlines()
    assert "`pecten warm`" in line and not second.stderr
    assert kernels_in(tmp_path) == {"address_of", "add_rows", "execute", "walk_range", "insert"}


@pytest.mark.parametrize("part", ["machine", "auto", "topkproofs"])
def test_each_part_can_be_compiled_ahead(part):
    """A run ignores how these processes end, so only this would notice a fault."""
    done = subprocess.run([sys.executable, "-P", "-m", ahead.__name__, part], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
