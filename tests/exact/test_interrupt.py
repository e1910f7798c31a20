import threading

import pytest

from pecten.runtime.threads import in_threads, thread_count
from tests.exact import problems
from tests.exact.helpers import context, goal, tags


@pytest.mark.parametrize("text", [problems.grid(15), problems.random_dnf(90)], ids=["frontier", "apply"])
def test_ctrl_c_ends_a_compilation_and_frees_its_thread(text, ctrl_c):
    assert goal(problems.grid(8)) and goal(problems.random_dnf(20))  # Load the kernels.
    ctx = context(text, budget=1e12)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c(0.3)
        ctx.relation("goal")
    meeting = threading.Barrier(thread_count(), timeout=30)
    in_threads(lambda part, stop: meeting.wait(), range(thread_count()))
    ctx.set_budget(0)
    ctx = ctx.clone("bounds")
    ctx.run()
    assert tags(ctx, "goal")[()][0] > 0
