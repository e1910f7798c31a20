"""Pecten under a Numba that has lost its private names."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import pytest
from packaging.requirements import Requirement

import pecten
from pecten.runtime import jit
from pecten.runtime.compilation import numba_private

# The names go only from pecten's sight, since Numba itself still needs them.
SCRIPT = """
import importlib, sys
real = importlib.import_module
def without(name, *args):
    if any(name.startswith(f"numba.core.{lost}") for lost in sys.argv[1].split(",")):
        raise ImportError(name)
    return real(name, *args)
importlib.import_module = without

import numpy as np
from pecten.runtime.intrinsics import lanes
from pecten.runtime.compilation import numba_private
from pecten.runtime.jit import inline, kernel, lean_kernel
from pecten.runtime.pointers import call_at, reals

@inline
def doubled(pointer):
    return lanes.load(pointer, 0, 2) + lanes.load(pointer, 0, 2)

@lean_kernel
def less(a, b):
    return a - b

@kernel
def entry(address):
    values = np.ones(2)
    lanes.store(reals(values), 0, doubled(reals(values)))
    return values[1] + call_at(address, (50, 10))

print(entry(numba_private.entry_address(less, 2)), len(entry.stats.cache_hits))
"""


def output(tmp_path, lost):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, tmp_path / "script.py", lost], capture_output=True, env=environment)
    assert not done.stderr
    return done.stdout.split()


def test_kernels_work_without_the_private_modules(tmp_path):
    assert output(tmp_path, "cpu,types,event,codegen") == [b"42.0", b"0"]
    assert output(tmp_path, "cpu,types,runtime") == [b"42.0", b"1"]
    assert output(tmp_path, "cpu,compiler,serialize") == [b"42.0", b"0"]


@pytest.mark.parametrize("lost", ["_cache", "targetoptions"])
def test_a_dispatcher_without_a_private_name_is_left_alone(lost):
    dispatcher = numba.njit(lambda: 1)
    kept = vars(dispatcher).pop(lost)
    before = vars(dispatcher).copy()
    numba_private.keep_compiled(dispatcher, store=None)
    assert vars(dispatcher) == before
    setattr(dispatcher, lost, kept)
    assert dispatcher() == 1


def test_the_installed_numba_needs_no_fallback_and_is_admitted():
    assert len(jit.ROUTINE_OPTIONS) == 4 and numba_private._name_allocators()
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (versions,) = [each.specifier for each in map(Requirement, project["dependencies"]) if each.name == "numba"]
    assert numba.__version__ in versions and "99" not in versions


def test_no_other_file_reaches_into_numba():
    private = re.compile(
        r"numba\.(?:core(?! import cgutils\n)|cpython|np)\b|\b_nrt\b|dispatcher\._cache\b|targetoptions|no_cfunc"
    )
    files = Path(pecten.__file__).parent.rglob("*.py")
    assert [path.name for path in files if private.search(path.read_text("utf-8"))] == ["numba_private.py"]


def test_a_disabled_compiler_is_named(tmp_path):
    (tmp_path / "p.scl").write_text("rel a(1) rel b(x) = a(x)")
    command = [sys.executable, "-m", "pecten", "run", tmp_path / "p.scl"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert done.stderr.startswith("[Error] NUMBA_DISABLE_JIT is set")
