import importlib
import os
import subprocess
import sys
import tempfile

import numba
import numpy as np
import pytest

FILES = {
    "__init__": "",
    "constants": "STEP = 1\nSCALE = 10\nTABLE = {'a': [0]}\n",
    "operations": """
from numba.extending import overload
def offset(): ...
@overload(offset)
def _offset():
    return lambda: 1000
""",
    "routines": """
from pecten.runtime.jit import routine
from numba import extending, types
from toy.constants import STEP, TABLE
@extending.intrinsic
def tabled(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, TABLE["a"][0])
@routine
def after(x):
    return x + STEP + tabled()
def unused():
    return "a"
""",
    "kernels": """
from pecten.runtime.jit import kernel
from toy import constants
from toy.operations import offset
from toy.routines import after
@kernel
def compute(x):
    return after(x) * constants.SCALE + offset()
def adder(amount):
    @kernel
    def add(x):
        return x + amount
    return add
""",
}


class Toy:
    """A package with kernels. Each `load` is what a new process would see."""

    def __init__(self, root):
        self.root, self.folder = root, root / "toy"
        self.folder.mkdir()
        for name, text in FILES.items():
            (self.folder / f"{name}.py").write_text(text)

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        importlib.import_module("pecten.runtime.compilation.fingerprints")._registrations.cache_clear()

    def load(self):
        self.forget()
        return importlib.import_module("toy.kernels")

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def compute(self):
        """The value at 1, and whether it had to be compiled."""
        compute = self.load().compute
        return compute(1), bool(compute.stats.cache_misses)

    def stored(self):
        return sorted(self.root.rglob("*.kernel"))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    numba.config.reload_config()
    for name in ("home", "temp"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    toy = Toy(tmp_path)
    yield toy
    toy.forget()
    monkeypatch.undo()
    numba.config.reload_config()


def test_a_change_in_another_file_recompiles_and_an_unrelated_one_does_not(toy):
    assert [toy.compute(), toy.compute()] == [(1020, True), (1020, False)]
    toy.edit("routines", 'return "a"', 'return "b"  # A comment.')
    toy.edit("kernels", "@kernel\ndef compute", "\n\n@kernel\ndef compute")
    assert toy.compute() == (1020, False)
    for name, old, new, value in [
        ("routines", "x + STEP", "x + 2 * STEP", 1030),
        ("constants", "STEP = 1", "STEP = 2", 1050),
        ("constants", "SCALE = 10", "SCALE = 100", 1500),
        ("operations", "1000", "20000", 20500),
        ("constants", "[0]", "[1]", 20600),
    ]:
        toy.edit(name, old, new)
        assert toy.compute() == (value, True)


def test_versions_older_than_a_week_are_dropped_and_variants_are_kept(toy):
    toy.compute()
    toy.load().compute(np.float32(1))
    for path in toy.stored():
        os.utime(path, (0, 0))
    toy.load().compute(1.0)
    assert len(toy.stored()) == 3
    toy.edit("constants", "STEP = 1", "STEP = 2")
    toy.compute()
    assert len(toy.stored()) == 2


def test_a_damaged_kernel_is_compiled_again(toy):
    toy.compute()
    [path] = toy.stored()
    whole = path.read_bytes()
    for damaged in (b"", whole[:-100], whole[:999] + bytes(50) + whole[1049:-1] + b"?"):
        path.write_bytes(damaged)
        assert toy.compute() == (1020, True)
    assert toy.compute() == (1020, False)


def test_a_full_disk_costs_only_time(toy, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert toy.compute() == (1020, True)
    assert not [path for path in toy.root.rglob("*") if path.suffix in (".kernel", ".part")]


@pytest.mark.parametrize("home", ["home", "nowhere"])
def test_an_install_that_cannot_be_written_keeps_a_cache_elsewhere(toy, monkeypatch, home):
    (toy.folder / "__pycache__").write_text("In the way, even of root.")
    monkeypatch.setenv("HOME", str(toy.root / home))
    assert [toy.compute(), toy.compute()] == [(1020, True), (1020, False)]
    [path] = toy.stored()
    assert path.is_relative_to(toy.root / ("home" if home == "home" else "temp"))
    if home == "nowhere":
        path.parent.chmod(0o777)
        assert toy.compute() == (1020, True)


def test_a_cache_that_another_user_filled_is_read_wherever_the_package_is_moved(toy, monkeypatch):
    toy.compute()
    assert all(path.stat().st_mode & 0o444 == toy.folder.stat().st_mode & 0o444 for path in toy.stored())
    (toy.root / "image").mkdir()
    toy.folder = toy.folder.rename(toy.root / "image" / "toy")
    monkeypatch.syspath_prepend(toy.root / "image")
    (toy.folder / "__pycache__").chmod(0o555)
    assert toy.compute() == (1020, False)


def test_processes_that_fill_the_cache_at_once_do_not_mix_their_kernels(toy):
    script = "import sys, toy.kernels as k; assert k.adder(int(sys.argv[1]))(0) == int(sys.argv[1]); k.compute(1)"
    processes = [subprocess.Popen([sys.executable, "-c", script, amount], cwd=toy.root) for amount in "37"]
    assert [process.wait() for process in processes] == [0, 0]
    kernels = toy.load()
    three, seven = kernels.adder(3), kernels.adder(7)
    assert [three(0), seven(0), three(0), kernels.compute(1)] == [3, 7, 3, 1020]
    assert not any(each.stats.cache_misses for each in (three, seven, kernels.compute))


def test_a_new_process_runs_stored_kernels_without_the_compiler(toy):
    (toy.folder / "varied.py").write_text("""
import numpy as np
from pecten.runtime.jit import kernel, lean_kernel
@lean_kernel
def refuse(x):
    if x:
        raise ValueError("refused")
@kernel
def draw(random):
    return np.cumsum(np.array([random.random(), np.random.random()]))
@kernel
def digest(text):
    return hash(text)
def check():
    try:
        refuse(1)
    except ValueError:
        assert draw(np.random.default_rng(0))[0] == np.random.default_rng(0).random()
        assert digest("text") == digest("text")
        return [bool(each.stats.cache_misses) for each in (refuse, draw, digest)]
""")
    assert all(importlib.import_module("toy.varied").check())
    subprocess.run(
        [sys.executable, "-c", "import toy.varied as v; assert not any(v.check())"], cwd=toy.root, check=True
    )
