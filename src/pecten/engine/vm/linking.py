"""Which kernel carries out each instruction. The machine calls them by address, so only those in use are compiled."""

from functools import cache

import numpy as np

from pecten.engine.vm import bytecode as b
from pecten.engine.vm import expansion, instructions, text_functions
from pecten.runtime.compilation.numba_private import entry_address
from pecten.runtime.jit import Array

_KERNELS = {
    b.EXPAND_RANGE: expansion.walk_range,
    b.EXPAND_CHAIN: expansion.follow_chains,
    b.EXPAND_WINDOW: expansion.walk_windows,
    b.EXPAND_FEWEST: expansion.follow_fewest,
    b.PROBE: instructions.probe,
    b.PROBE_NOT: instructions.probe_not,
    b.SEARCH: instructions.search,
    b.COMPUTE: instructions.compute,
    b.TEXT: text_functions.apply_text,
    b.INSERT: instructions.insert,
}


@cache
def linked_state(operations: frozenset[int]) -> Array:
    """The state, to be copied, of a fresh machine that can carry out these instructions."""
    state = np.zeros(b.STATE_SIZE, np.int64)
    for operation in sorted(operations & _KERNELS.keys(), reverse=True):
        state[b.KERNELS + operation] = entry_address(_KERNELS[operation], 2)
    return state
