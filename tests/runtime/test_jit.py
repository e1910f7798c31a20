import numpy as np
import pytest

from pecten.runtime.jit import kernel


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
