"""Removing variables that are not counted, by resolution, where the formula gets no larger or more tangled."""

import numpy as np

from pecten.counting.cnf.clauses import HIDDEN, SHOWN
from pecten.runtime.jit import Array, int64, kernel, routine

PAIR_LIMITS = (1, 4, 16, 64, 256, 4096)  # Cheap variables go first.
MOST_CLAUSES = 256
LONGEST_FOR_DEFINED, LONGEST_FOR_HIDDEN = 4, 20


@routine
def _gather(literal: int, heads: Array, links: Array, owners: Array, dead: Array, out: Array) -> int:
    """List a literal's live clauses, as many as fit, and unlink the dead ones."""
    count, previous, at = 0, -1, heads[literal]
    while at >= 0 and count < len(out):
        if not dead[owners[at]]:
            out[count], previous = owners[at], at
            count += 1
        elif previous < 0:
            heads[literal] = links[at]
        else:
            links[previous] = links[at]
        at = links[at]
    return count


@kernel
def eliminate(old_starts: Array, old_literals: Array, roles: Array, ticks: int) -> tuple[Array, Array]:
    """The clauses after elimination, which has the same models over the variables that are left.

    A DEFINED variable is worth splitting on, so it stays if a resolvent outgrows both its parents and a few literals.
    """
    variables, room = len(roles), 4 * len(old_literals) + 10_000
    starts, dead = np.zeros(room, np.int32), np.zeros(room, np.int32)
    literals, owners, links = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    heads, marks = np.full(2 * variables, -1, np.int32), np.zeros(2 * variables, np.int64)
    touched = np.full(variables, 1, np.int32)
    positive, negative = np.empty(MOST_CLAUSES, np.int32), np.empty(MOST_CLAUSES, np.int32)
    for at in range(len(old_starts)):
        starts[at] = old_starts[at]
    for at in range(len(old_literals)):
        literals[at] = old_literals[at]
    count, linked, stamp = len(old_starts) - 1, 0, 0
    queue, waiting = np.zeros(variables + 1, np.int32), np.zeros(variables, np.int32)
    for pairs in PAIR_LIMITS:
        head = tail = 0
        for variable in range(variables):
            if touched[variable] and roles[variable] != SHOWN:
                queue[tail], waiting[variable], tail = variable, True, tail + 1
        while head != tail and ticks > 0:
            variable, head = queue[head], (head + 1) % len(queue)
            waiting[variable] = False
            while linked < count:
                for at in range(starts[linked], starts[linked + 1]):
                    owners[at], links[at], heads[literals[at]] = linked, heads[literals[at]], at
                linked += 1
            ups = _gather(int64(2 * variable), heads, links, owners, dead, positive)
            downs = _gather(int64(2 * variable + 1), heads, links, owners, dead, negative)
            ticks -= ups + downs
            if ups * downs > pairs or max(ups, downs) == MOST_CLAUSES:
                continue
            touched[variable] = False
            made, fits = count, True
            for pair in range(ups * downs):
                up, down = positive[pair // downs], negative[pair % downs]
                up_size, down_size = starts[up + 1] - starts[up], starts[down + 1] - starts[down]
                top, holds = starts[made], False
                if top + up_size + down_size + 2 >= room:
                    fits = False
                    break
                stamp += 1
                ticks -= up_size + down_size
                for parent in (up, down):
                    for at in range(starts[parent], starts[parent + 1]):
                        literal = literals[at]
                        if literal >> 1 != variable and marks[literal] != stamp:
                            holds = holds or marks[literal ^ 1] == stamp
                            marks[literal], literals[top] = stamp, literal
                            top += 1
                if not holds:
                    allowed = max(
                        up_size, down_size, LONGEST_FOR_HIDDEN if roles[variable] == HIDDEN else LONGEST_FOR_DEFINED
                    )
                    fits = made - count < ups + downs and top - starts[made] <= allowed
                    if not fits:
                        break
                    made += 1
                    starts[made] = top
            if fits and ups + downs:
                count = made
                for side in range(ups + downs):
                    clause = positive[side] if side < ups else negative[side - ups]
                    dead[clause] = True
                    for at in range(starts[clause], starts[clause + 1]):
                        other = literals[at] >> 1
                        touched[other] = True
                        if roles[other] != SHOWN and not waiting[other]:
                            queue[tail], waiting[other], tail = other, True, (tail + 1) % len(queue)
    kept = top = begin = 0
    for clause in range(count):
        end = starts[clause + 1]
        if not dead[clause]:
            for at in range(begin, end):
                literals[top] = literals[at]
                top += 1
            kept += 1
            starts[kept] = top
        begin = end
    return starts[: kept + 1].copy(), literals[:top].copy()
