"""While a first run compiles the kernels that it needs now, spare cores compile those that it will need next.

The processes share nothing but the cache on disk, and nobody waits for them. A kernel that is not there in time is
compiled by the run itself.
"""

import gc
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from pecten.engine.vm import bytecode as b
from pecten.engine.vm.linking import linked_state
from pecten.engine.vm.machine import execute
from pecten.graph.inputs import Label
from pecten.graph.nodes import OR
from pecten.graph.recording import Recording
from pecten.provenance.registry import provenance_named
from pecten.runtime.jit import before_compiling
from pecten.warming.processes import process_count

_MACHINE = "machine"


@contextmanager
def compiling_ahead(provenance: str) -> Iterator[None]:
    """Around a run under this provenance. It costs nothing while the kernels are on disk."""
    parts = [_MACHINE] if provenance == "unit" else [provenance, _MACHINE]  # Tags take longer, and are needed later.

    def start() -> None:
        for part in parts[: process_count() - 1]:
            command, nowhere = [sys.executable, "-P", "-m", __name__, part], subprocess.DEVNULL
            with suppress(OSError):
                process = processes.enter_context(subprocess.Popen(command, stdout=nowhere, stderr=nowhere))
                processes.callback(process.kill)

    with ExitStack() as processes, before_compiling(start):
        yield


def _compile_machine() -> None:
    """The machine and its usual instructions, from the other end than a run takes them."""
    code, state = np.zeros(b.AFTER_FRAME, np.int64), np.zeros(b.STATE_SIZE, np.int64)
    code[b.OP] = b.HALT
    unused = np.zeros(b.SHARED_SIZE, np.int64)
    execute(code, state, unused, unused, unused, unused)
    for operation in (b.EXPAND_RANGE, b.EXPAND_CHAIN, b.PROBE, b.COMPUTE):
        linked_state(frozenset([operation]))


def _compile_tags(provenance: str) -> None:
    """The kernels that evaluate a graph. It is written by hand, since to derive it would need the machine."""
    recording = Recording()
    facts = recording.nodes(3, recording.inputs.add(np.full(3, 0.5), lambda _: Label("fact")))
    either = recording.gates(OR, facts[:1], facts[1:2])
    recording.derive(either, facts[2:])
    graph, inputs = recording.graph(either)
    provenance_named(provenance).prepare_for(graph, inputs, None, None)(inputs.weights[None])


if __name__ == "__main__":
    gc.set_threshold(200_000)
    if sys.argv[1] == _MACHINE:
        _compile_machine()
    else:
        _compile_tags(sys.argv[1])
