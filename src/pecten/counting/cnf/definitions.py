"""Finding the variables whose values the others determine. They add nothing to a count, so they can be hidden."""

import numpy as np

from pecten.counting.cnf.clauses import DEFINED, HIDDEN, SHOWN, Clauses, occurrences
from pecten.counting.cnf.solver import (
    NO_CLAUSE,
    UNSATISFIABLE,
    assign,
    backtrack,
    decide,
    new_solver,
    propagate,
    solve,
    solver_at,
)
from pecten.counting.cnf.workspace import Struct
from pecten.runtime.jit import Array, inline, int64, kernel, lean_kernel, routine

MOST_GATE_CLAUSES = 512
MOST_GATE_STEPS = 4000
TICKS_PER_TEST = 100_000


def mark_gates(clauses: Clauses, roles: Array, removable: Array) -> None:
    """Make DEFINED each hidden or removable variable that its own clauses define from others, without cycles."""
    begins, found = occurrences(*clauses)
    uses = np.diff(begins[::2])
    inputs = np.argsort(-uses, kind="stable")
    _mark_gates(clauses.starts, clauses.literals, begins, found, inputs, roles, removable)


@routine
def _is_contradiction(true: Array, false: Array, count: int, stack: Array) -> bool:
    """Whether a short search refutes some clauses over 63 variables, given as masks of their two kinds of literal."""
    stack[0] = stack[1] = 0
    height, steps = 2, 0
    while height:
        height -= 2
        ones, zeros = stack[height], stack[height + 1]
        split, failed, changed = 0, False, True
        while changed and not failed:
            split, changed = 0, False
            steps += count
            for clause in range(count):
                if not (true[clause] & ones or false[clause] & zeros):
                    free = (true[clause] | false[clause]) & ~(ones | zeros)
                    if free & (free - 1):
                        split = free & -free
                    else:
                        failed, changed = failed or not free, True
                        ones, zeros = ones | (free & true[clause]), zeros | (free & false[clause])
        if not failed:
            if not split or steps > MOST_GATE_STEPS + 64 * count:
                return False
            stack[height], stack[height + 1] = ones | split, zeros
            stack[height + 2], stack[height + 3] = ones, zeros | split
            height += 4
    return True


@routine
def _is_gate(
    variable: int, starts: Array, literals: Array, begins: Array, found: Array, unknowns: Array, scratch: tuple
) -> bool:
    """Whether the clauses with at most one unknown variable leave this one no freedom."""
    forced_in, bit_in, bits, true, false, stack, clock = scratch
    clock[0] += 1
    now, count, used = clock[0], 0, 0
    for binary in (True, False):
        for at in range(begins[2 * variable], begins[2 * variable + 2]):
            clause = found[at]
            if unknowns[clause] > 1 or (starts[clause + 1] - starts[clause] == 2) != binary:
                continue
            ones = zeros = 0
            usable = count < MOST_GATE_CLAUSES
            for position in range(starts[clause], starts[clause + 1]):
                literal = literals[position]
                clock[1] += 1
                if literal >> 1 == variable or forced_in[literal ^ 1] == now:
                    continue
                if binary:
                    forced_in[literal] = now
                if bit_in[literal >> 1] != now and used < 63 and not binary:
                    bit_in[literal >> 1], bits[literal >> 1] = now, 1 << used
                    used += 1
                if forced_in[literal] == now or bit_in[literal >> 1] != now:
                    usable = False
                    break
                if literal & 1:
                    zeros |= bits[literal >> 1]
                else:
                    ones |= bits[literal >> 1]
            if usable:
                true[count], false[count] = ones, zeros
                count += 1
    clock[1] += 8 * count + begins[2 * variable + 2] - begins[2 * variable]
    return count > 0 and _is_contradiction(true, false, count, stack)


@kernel
def _mark_gates(
    starts: Array, literals: Array, begins: Array, found: Array, inputs: Array, roles: Array, removable: Array
) -> None:
    """Grow a set of known variables: by gates over known ones while there are any, else by one of `inputs`."""
    variables = len(roles)
    most_work = min(200_000_000, 1_000_000 + 400 * len(literals))
    clock = np.zeros(2, np.int64)  # A stamp, and the work done.
    scratch = (
        *(np.zeros(2 * variables, np.int64), np.zeros(variables, np.int64), np.zeros(variables, np.int64)),
        *(np.zeros(MOST_GATE_CLAUSES, np.int64), np.zeros(MOST_GATE_CLAUSES, np.int64), np.zeros(256, np.int64), clock),
    )
    unknowns, sums = np.zeros(len(starts) - 1, np.int64), np.zeros(len(starts) - 1, np.int64)
    could_be_gate, known, waiting = np.zeros(variables, np.int64), np.zeros(variables, np.int64), np.zeros_like(inputs)
    for variable in range(variables):
        if (roles[variable] == HIDDEN or removable[variable]) and 2 * clock[1] < most_work:
            could_be_gate[variable] = _is_gate(variable, starts, literals, begins, found, unknowns, scratch)
    for clause in range(len(starts) - 1):
        for at in range(starts[clause], starts[clause + 1]):
            unknowns[clause] += 1
            sums[clause] += literals[at] >> 1
    queue, head, tail = np.zeros(variables + 1, np.int64), 0, 0
    offered = 0
    while clock[1] < most_work:
        if head != tail and offered >= variables:
            variable, head = queue[head], (head + 1) % len(queue)
            waiting[variable] = False
            if known[variable] or not _is_gate(variable, starts, literals, begins, found, unknowns, scratch):
                continue
            roles[variable] = DEFINED
        elif offered < 2 * variables:
            variable = inputs[offered % variables]
            offered += 1
            if known[variable] or roles[variable] != SHOWN or (offered <= variables and could_be_gate[variable]):
                continue
        else:
            break
        known[variable] = True
        for at in range(begins[2 * variable], begins[2 * variable + 2]):
            unknowns[found[at]] -= 1
            sums[found[at]] -= variable
            last = sums[found[at]]
            if unknowns[found[at]] == 1 and could_be_gate[last] and not waiting[last]:
                waiting[last], queue[tail], tail = True, last, (tail + 1) % len(queue)


def mark_defined(clauses: Clauses, model: Array, roles: Array, removable: Array, ticks: int) -> None:
    """Find further DEFINED variables by Padoa's test: no two models agree on the shown ones and differ on it."""
    variables, starts, literals = clauses
    uses = np.bincount(literals >> 1, minlength=variables)
    hidden = np.flatnonzero((roles == HIDDEN) & (uses > 0))
    shown = np.flatnonzero((roles == SHOWN) & removable & (uses > 0))
    if not len(hidden) + len(shown):
        return
    # The formula, a copy, and for each variable a switch that ties it to its copy.
    own = 2 * np.flatnonzero(uses)
    copy, untied = own + 2 * variables, own + 4 * variables + 1
    ties = np.stack([untied, own, copy + 1, untied, own + 1, copy], axis=1).ravel()
    tie_starts = 2 * len(literals) + np.arange(3, len(ties) + 1, 3)
    doubled = Clauses(
        3 * variables,
        np.concatenate([starts, starts[1:] + len(literals), tie_starts], dtype=np.int32),
        np.concatenate([literals, literals + 2 * variables, ties], dtype=np.int32),
    )
    solver = new_solver(doubled, np.concatenate([model, model, np.tile(np.array([1, 0], np.int8), variables)]))
    assert solver is not None
    _test_definitions(solver.address, hidden, shown[np.argsort(uses[shown], kind="stable")], roles, ticks)


@inline
def _tie(s: Struct, variable: int) -> None:
    switch = 2 * (variable + 2 * (s.variables // 3))
    s.ticks += 1
    if s.value[switch] == 0:
        assign(s, switch, NO_CLAUSE)


@routine
def _is_defined(s: Struct, variable: int) -> bool:
    depth, defined = s.depth, propagate(s) != NO_CLAUSE
    for literal in (2 * variable, 2 * (variable + s.variables // 3) + 1):
        if not defined and s.value[literal] == 0:
            decide(s, literal)
            defined = solve(s, int64(TICKS_PER_TEST)) == UNSATISFIABLE
        else:
            defined = defined or s.value[literal] < 0
    backtrack(s, depth)
    return defined


@inline
def _open_level(s: Struct) -> None:
    propagate(s)
    s.level_starts[s.depth] = s.height
    s.depth += 1


@lean_kernel
def _test_definitions(address: int, hidden: Array, shown: Array, roles: Array, ticks: int) -> None:
    s = solver_at(address)
    deadline = s.ticks + ticks // (2 if len(shown) else 1)
    _open_level(s)
    for variable in range(len(roles)):
        if roles[variable] != HIDDEN:
            _tie(s, variable)
    for variable in hidden:
        if s.ticks < deadline and _is_defined(s, variable):
            roles[variable] = DEFINED
            _tie(s, variable)
    deadline = s.ticks + ticks // (2 if len(hidden) else 1)
    block = 1 + int(len(roles) ** 0.5)  # Ties outside the block are made once for all of its tests.
    for begin in range(0, len(shown), block):
        end = min(begin + block, len(shown))
        if s.ticks > deadline:
            return
        backtrack(s, 0)
        _open_level(s)
        for at in range(begin, end):
            roles[shown[at]] = DEFINED
        for variable in range(len(roles)):
            if roles[variable] == SHOWN:
                _tie(s, variable)
        for at in range(begin, end):
            _open_level(s)
            for other in range(begin, end):
                if other > at or roles[shown[other]] == SHOWN:
                    _tie(s, shown[other])
            if s.ticks > deadline or not _is_defined(s, shown[at]):
                roles[shown[at]] = SHOWN
            backtrack(s, 1)
