"""A very long clause as a tree of OR gates. The search needs quadratic time for the one, and linear for the other."""

import numpy as np

from pecten.counting.cnf.clauses import Clauses
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import spread

LONGEST = 500
FAN_IN = 4


def with_gates(clauses: Clauses, shown: Array) -> tuple[Clauses, Array]:
    """A formula with the same count, and its shown variables. Gates come last, and show if all their inputs do."""
    if (np.diff(clauses.starts) <= LONGEST).all():
        return clauses, shown
    variables, starts, literals = clauses
    sizes = np.diff(starts)
    is_long = sizes > LONGEST
    within_long = np.repeat(is_long, sizes)
    all_sizes, all_literals = [sizes[~is_long]], [literals[~within_long]]
    sizes, literals = sizes[is_long], literals[within_long]
    while sizes.max() > FAN_IN:
        firsts = np.flatnonzero(spread(sizes)[1] % FAN_IN == 0)
        gates, inputs = 2 * (variables + np.arange(len(firsts))), np.diff(firsts, append=len(literals))
        # A gate implies one of its inputs, and each input implies the gate.
        all_sizes += [inputs + 1, np.full(len(literals), 2)]
        all_literals += [
            np.insert(literals, firsts, gates + 1),
            np.stack([literals ^ 1, gates.repeat(inputs)], 1).ravel(),
        ]
        shown = np.concatenate([shown, np.logical_and.reduceat(shown[literals >> 1], firsts)])
        variables, sizes, literals = variables + len(gates), -(-sizes // FAN_IN), gates
    starts = np.concatenate([[0], *all_sizes, sizes]).cumsum(dtype=np.int32)
    return Clauses(variables, starts, np.concatenate([*all_literals, literals], dtype=np.int32)), shown
