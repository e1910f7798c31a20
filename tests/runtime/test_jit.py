import signal
import subprocess
import sys
import time

import numba
import numpy as np
import pytest
from numba.extending import overload

from pecten.counting.budget import Budget
from pecten.runtime.jit import end_at_ctrl_c_while_compiling, kernel


@kernel
def churn(steps):
    state = np.ones(1)
    for _ in range(steps):
        state[0] = np.sqrt(state[0] + 2.0)
    return state, state.copy()


def test_ctrl_c_in_a_kernel_that_returns_arrays_is_a_keyboard_interrupt(ctrl_c):
    assert churn(100)[0][0] == 2
    ctrl_c(0.02)
    with pytest.raises(KeyboardInterrupt):
        while True:
            churn(30_000_000)


def compile_while(observe):
    def marker(): ...

    @overload(marker)
    def _marker():
        observe()
        return lambda: 1

    assert numba.njit(lambda: marker())() == 1


def test_a_time_budget_leaves_out_compilation(monkeypatch):
    real, jumps = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(jumps))
    budget = Budget(seconds=500).started()
    compile_while(lambda: jumps.append(1000))
    assert budget.seconds_left() > 0
    jumps.append(1000)
    assert budget.seconds_left() < 0


@pytest.mark.parametrize("is_command", [True, False])
def test_ctrl_c_ends_a_command_at_once_while_it_compiles(ctrl_c, is_command):
    handlers = []
    end_at_ctrl_c_while_compiling(is_command)
    compile_while(lambda: handlers.append(signal.getsignal(signal.SIGINT)))
    assert handlers[0] is (signal.SIG_DFL if is_command else signal.default_int_handler)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("stream", ["None", "types.SimpleNamespace(write=len, flush=int)"])
def test_a_first_compilation_needs_no_real_standard_error(stream):
    script = f"""import sys, types
from pecten.runtime.jit import numba
sys.stderr = {stream}
print(numba.njit(lambda: 42)())"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "42\n"
