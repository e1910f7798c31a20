"""The conditions that refine a path rule h(X,Y), as rows of numbers, and the routines that test them.

A condition's own variables differ from each other and from X and Y, as under object identity.

    ON       END   LEAST  CHAIN
    ON_PAIR  NONE  1      p, q    a second path:  p(X,A), q(A,Y)
    ON_PAIR  NONE  2      p, q    a count:        at least 2 A: (p(X,A), q(A,Y))
    ON_X     d     1      p       on one end:     p(X,d)
    ON_Y     NONE  1      p       likewise:       p(Y,A)

Any of them may be NEGATED.
"""

from collections.abc import Sequence

from pecten.rules.graph import Edges, holds, step
from pecten.rules.grounding import NONE, STEPS, Scratch, hidden_target, is_visible, new_stamp
from pecten.runtime.jit import Array, inline, routine
from pecten.runtime.pointers import Pointer

ON, NEGATED, LEAST, END, CHAIN = range(5)
ON_X, ON_Y, ON_PAIR = range(3)
MAX_PATH = 3  # Atoms in a condition. Longer simple paths cannot be counted in linear time.
WIDTH = CHAIN + MAX_PATH
MAX_CONDITIONS = 4  # In a rule.
_MOST_PATHS = 1 << 30


def condition(on: int, chain: Sequence[int], least: int = 1, end: int = NONE) -> list[int]:
    """The row of a condition that is not negated."""
    return [on, 0, least, end, *chain, *[NONE] * (MAX_PATH - len(chain))]


@routine
def _penultimate_entities(g: Edges, w: Scratch, x: int, chain: Pointer, length: int, deadline: int) -> tuple[int, int]:
    """List in `w.frontier` where all but the last step of `chain` lead, with their numbers of paths in `w.counts`.

    Returns how many there are, or -1 past the `deadline`; and the stamp that marks them in `w.seen`, and the entities
    after the first step in `w.on_path`.
    """
    stamp, size, hidden = new_stamp(w), 0, hidden_target(w, x, chain[0])
    first, stop = step(g, x, chain[0])
    for edge in range(first, stop):
        a = g.targets[edge] + 0
        if a == x or a == hidden:
            continue
        w.on_path[a] = stamp
        low, high = edge, edge + 1
        if length == 3:
            low, high = step(g, a, chain[1])
        w.state[STEPS] += 2 + high - low
        if w.state[STEPS] > deadline:
            return -1, stamp
        for onward in range(low, high):
            b = g.targets[onward]
            if b == x or (length == 3 and b == a):
                continue
            if w.seen[b] != stamp:
                w.seen[b], w.counts[b], w.frontier[size] = stamp, 0, b
                size += 1
            w.counts[b] += 1
    return size, stamp


@inline
def _paths_through(g: Edges, w: Scratch, chain: Pointer, length: int, stamp: int, b: int, y: int) -> int:
    """The paths to `b` that do not touch `y`, and so can go on to it."""
    if b == y:
        return 0
    if length == 3 and w.on_path[y] == stamp and holds(g, y, chain[1], b):
        return w.counts[b] - 1
    return w.counts[b]


@routine
def count_paths(
    g: Edges, w: Scratch, x: int, chain: Pointer, length: int, ends: Pointer, size: int, deadline: int, out: Pointer
) -> bool:
    """Write to `out[i]` how many simple paths along `chain` lead from `x` to `ends[i]`. False past the `deadline`.

    The last step is taken forwards or backwards, whichever meets fewer edges, so a hub in the middle costs little.
    """
    last, n = chain[length - 1], g.entities
    first, stop = step(g, x, chain[0])
    if length == 1 or first == stop:
        for i in range(size):
            out[i] = first < stop and is_visible(g, w, x, last, ends[i] + 0)
        w.state[STEPS] += 2 + size * (first < stop)
        return True
    reached, stamp = _penultimate_entities(g, w, x, chain, length, deadline)
    forwards, backwards = 0, 0
    for i in range(reached):
        first, stop = step(g, w.frontier[i], last)
        forwards += stop - first
    for i in range(size):
        if backwards > forwards:
            break
        first, stop = step(g, ends[i], last ^ 1)
        backwards += 3 + stop - first
    w.state[STEPS] += 3 * reached + size + min(forwards, backwards)
    if reached < 0 or w.state[STEPS] > deadline:
        return False
    for i in range(size):
        w.counts[n + ends[i]] = 0
    if forwards < backwards:
        for i in range(reached):
            b = w.frontier[i] + 0
            first, stop = step(g, b, last)
            for edge in range(first, stop):
                w.counts[n + g.targets[edge]] += _paths_through(g, w, chain, length, stamp, b, g.targets[edge] + 0)
    else:
        for i in range(size):
            y = ends[i] + 0
            first, stop = step(g, y, last ^ 1)
            for edge in range(first, stop):
                if w.seen[g.targets[edge]] == stamp:
                    w.counts[n + y] += _paths_through(g, w, chain, length, stamp, g.targets[edge] + 0, y)
    for i in range(size):
        out[i] = min(w.counts[n + ends[i]], _MOST_PATHS)
    return True


@routine
def holds_on_end(g: Edges, w: Scratch, conditions: Array, row: int, entity: int, other: int) -> bool:
    """Whether a condition on one end holds for `entity`, before any negation. `other` is the rule's other end."""
    label, least = conditions[row, CHAIN] + 0, conditions[row, LEAST]
    if conditions[row, END] != NONE:
        return is_visible(g, w, entity, label, conditions[row, END] + 0)
    first, stop = step(g, entity, label)
    if stop - first >= least + 3:  # At most three of the edges do not count.
        return True
    count, hidden = 0, hidden_target(w, entity, label)
    for edge in range(first, stop):
        target = g.targets[edge]
        count += target != entity and target != other and target != hidden
    return count >= least


@routine
def keep_satisfying(
    g: Edges, w: Scratch, conditions: Array, row: int, x: int, chain: Pointer, ends: Pointer, size: int, deadline: int
) -> int:
    """Keep those of `ends` that satisfy a condition together with `x`. Returns how many, or -1 past the `deadline`."""
    on, is_wanted, kept = conditions[row, ON], conditions[row, NEGATED] == 0, 0
    if on == ON_PAIR:
        length = 0
        while length < MAX_PATH and conditions[row, CHAIN + length] != NONE:
            chain[length] = conditions[row, CHAIN + length]
            length += 1
        if not count_paths(g, w, x, chain, length, ends, size, deadline, w.spare):
            return -1
    w.state[STEPS] += 3 * size
    for i in range(size):
        y = ends[i] + 0
        if on == ON_PAIR:
            is_met = w.spare[i] >= conditions[row, LEAST]
        elif on == ON_X:
            is_met = holds_on_end(g, w, conditions, row, x, y)
        else:
            is_met = holds_on_end(g, w, conditions, row, y, x)
        ends[kept] = y
        kept += is_met == is_wanted
    return kept
