"""Faults here crash or hang a process, so each scenario has its own."""

import os
import subprocess
import sys

import pytest

JOIN = """
import os, random, signal, threading, time
import numpy as np
import pecten

def context(*parts):
    ctx = pecten.Context()
    ctx.add_program("type e(i32, i32)\\nrel r(a, c) = e(a, b), e(b, c)")
    for part in parts:
        ctx.run()
        ctx.add_facts("e", part)
    return ctx

def size(ctx):
    ctx.run()
    return len(ctx.relation("r"))

arcs = np.random.default_rng(0).integers(3000, size=(40_000, 2))
"""
SCENARIOS = {
    "ctrl-c at any moment of a shared join": """
def press(*_):
    if armed:
        armed.clear()
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, press)
random.seed(0)
wanted, armed, presses = size(context(arcs)), [], 0
while presses < 100:
    ctx = context(arcs[:5000], arcs[5000:])
    for _ in range(10):
        try:
            armed.append(True)
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-3))
            ctx.run()
            armed.clear()
        except KeyboardInterrupt:
            presses += 1
    assert size(ctx) == wanted
print("fine")
""",
    "a thread that outlives the main one": """
wanted = size(context(arcs))
threading.Thread(target=lambda: (time.sleep(0.1), print("fine" * (size(context(arcs)) == wanted)))).start()
""",
    "a fork while another thread interns strings": """
def intern(rows):
    ctx = pecten.Context()
    ctx.add_relation("s", str)
    ctx.add_facts("s", rows)

rows = [(f"s{i}",) for i in range(100_000)]
intern(rows), intern(rows[:1])
threading.Thread(target=lambda: [intern(rows) for _ in iter(int, 1)], daemon=True).start()
for _ in range(10):
    if not (child := os.fork()):
        signal.alarm(20)
        intern(rows[:1])
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
print("fine", flush=True)
os._exit(0)
""",
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork and timers")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_threads_survive(scenario):
    done = subprocess.run(
        [sys.executable, "-c", JOIN + SCENARIOS[scenario]], capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout) == (0, "fine\n"), done.stderr
