import os
import subprocess
import sys
from pathlib import Path

import pytest

import pecten
from tests.fuzzing import run
from tests.fuzzing.targets import TARGETS


def test_mutated_samples_give_a_result_or_a_located_error():
    command = [sys.executable, "-m", "tests.fuzzing.run", "--cases", "200"]
    few_threads = os.environ | {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}  # Their stacks count as memory.
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=few_threads, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" 0 faults") == len(TARGETS)
    assert ": 0 results" not in done.stdout


@pytest.mark.parametrize("fault", [IndexError(), pecten.errors.data_error("vague", "something is wrong somewhere")])
def test_other_outcomes_are_faults(fault, tmp_path, monkeypatch):
    def read(_):
        raise fault

    monkeypatch.setitem(TARGETS, "broken", (".txt", lambda: ["a sample"], read))
    assert run.fuzz("broken", range(3), tmp_path) == {"fault": 3}
