"""`pecten warm`: that its jobs reach every kernel, and what it does when they cannot finish."""

import ast
import multiprocessing
import os
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

import pecten
from pecten.cli import main
from pecten.provenance.registry import PROVENANCES, provenance_named
from pecten.provenance.semiring.semiring import NumberProvenance
from pecten.warming import semirings
from pecten.warming.areas import AREAS
from pecten.warming.jobs import Job
from pecten.warming.processes import run_jobs

PACKAGE = Path(pecten.__file__).parent
KERNELS, ROUTINES = {"kernel", "lean_kernel"}, {"routine", "inline"}


def decorators(function):
    return {ast.unparse(each).rpartition(".")[2] for each in function.decorator_list}


def entry_points(path):
    """The kernels of a file, but for the private ones that only compiled code calls, and so holds a copy of."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    compiled = {node for each in functions if decorators(each) & (KERNELS | ROUTINES) for node in ast.walk(each)}
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in compiled}
    module = ".".join(("pecten", *path.relative_to(PACKAGE).with_suffix("").parts))
    names = [each.name for each in functions if decorators(each) & KERNELS]
    return {f"{module}.{name}" for name in names if name in named or not name.startswith("_")}


def families(kernels):
    return Counter(name.rsplit(".", 4)[0] for name in kernels)


def test_the_jobs_reach_every_kernel():
    """One semiring stands for all, since they share their job and the others take a minute to compile."""
    jobs = [job for area, jobs in AREAS.items() if area != "semirings" for job in jobs]
    kernels = run_jobs([*jobs, semirings.BY_NAME["addmultprob"]])
    wanted = {name for path in PACKAGE.rglob("*.py") for name in entry_points(path)}
    wanted.remove("pecten.runtime.structures.growth.at_least")  # Only other files' kernels call it.
    assert wanted - families(kernels).keys() == set(), "make a job in pecten/warming reach these"
    assert all((folder / name).is_file() for name, folder in kernels.items())
    # Min-max, add-mult and add-mult in logarithms, each for one sample and for several.
    assert families(kernels)["pecten.provenance.semiring.kernels.forward"] == 6
    assert families(kernels)["pecten.provenance.semiring.kernels.backward"] == 6


def test_every_built_in_semiring_has_a_job():
    named = {name for name in PROVENANCES if isinstance(provenance_named(name), NumberProvenance)}
    assert {name for job in AREAS["semirings"] for name in job.run.args[0]} == named


def test_the_command_says_where_the_kernels_are(capsys):
    assert main(["warm", "engine"]) == 0
    count, folder = capsys.readouterr().out.splitlines()[0].split(" in ", 1)
    assert 0 < int(count.split()[0]) <= len(list(Path(folder).rglob("*.kernel")))


def test_an_unknown_area_is_refused(capsys):
    assert main(["warm", "everything"]) == 1
    assert "'semirings'" in capsys.readouterr().err


def test_a_process_that_dies_is_reported():
    with pytest.raises(pecten.LimitError, match="compiling joins died"):
        run_jobs([Job("joins", partial(os._exit, 1))])


def test_a_kernel_that_cannot_be_saved_is_an_error():
    unsaved = "from pecten.runtime.compilation.kernel_cache import LOCATIONS; LOCATIONS['a.kernel'] = None"
    with pytest.raises(pecten.DataError, match="could not be saved"):
        run_jobs([Job("joins", partial(exec, unsaved, {}))])


def test_ctrl_c_leaves_no_process(ctrl_c):
    before = set(multiprocessing.active_children())
    ctrl_c(0.5)
    with pytest.raises(KeyboardInterrupt):
        run_jobs([Job("sleep", partial(time.sleep, 600))])
    assert set(multiprocessing.active_children()) <= before
