"""A clause-learning SAT solver that repairs a known model instead of building a new one.

The compiler asks millions of questions that differ from the last by a few literals. So the solver keeps a full
model, lets the trail override it, and decides only variables that met a conflict or that mend a broken clause.
A question then costs what it changes, not the size of the formula.
"""

import numpy as np

from pecten.counting.cnf.clauses import Clauses, occurrences
from pecten.counting.cnf.workspace import Struct, StructLayout, Workspace
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.structures.heaps import drop_top, settle

UNSATISFIABLE, SATISFIABLE, UNKNOWN = 0, 1, 2
NO_CLAUSE = -1
# In the arena a clause is its size, its glue, then its literals, of which the first two are watched.
GLUE, HEADER = 1, 2
ORIGINAL, IGNORED = 0, -1
LEARNED_ROOM = 1 << 19
DECAY = 0.95

SOLVER = StructLayout(
    integers="""variables arena_top arena_size originals_end pool_top learned learned_limit
        height propagated agreed depth heap_size question ticks conflicts""",
    reals="bump",
    int8="value model phase seen",  # The first two by literal. A value is 1, -1, or 0 while unassigned.
    int32="""arena watch_count watch_room pool level reason trail level_starts occurs_at occurs starts
        heap heap_places lemma marked level_seen""",
    int64="watch_at bumped_in",
    float64="activity",
)
solver_at = SOLVER.at


def new_solver(clauses: Clauses, model: Array) -> Workspace | None:
    """A solver with the unit clauses propagated, or None if that fails. `model` [literals] is updated in place."""
    variables, starts, literals = clauses
    solver = Workspace(SOLVER)
    arena_size = 2 * (len(literals) + HEADER * len(starts)) + 4 * variables + LEARNED_ROOM
    occurs_at, occurs = occurrences(*clauses)
    solver.set(variables=variables, arena_size=arena_size, model=model, occurs_at=occurs_at, occurs=occurs)
    solver.set(starts=starts)
    solver.allocate(arena_size, "arena", np.empty)
    # A list of watches never outgrows its literal's occurrences, and doubling wastes at most three parts in four.
    solver.allocate(8 * arena_size + 16 * variables, "pool", np.empty)
    solver.allocate(2 * variables, "value watch_at watch_count watch_room")
    solver.allocate(variables + 2, "phase seen level reason trail level_starts heap heap_places lemma marked")
    solver.allocate(variables + 2, "level_seen bumped_in activity")
    return solver if _load(solver.address, starts, literals) else None


@lean_kernel
def _load(address: int, starts: Array, literals: Array) -> bool:
    s = solver_at(address)
    s.bump, s.learned_limit, s.question = 1.0, 2000, 1
    for variable in range(s.variables):
        s.phase[variable] = s.model[2 * variable + 1]
    for clause in range(len(starts) - 1):
        size = starts[clause + 1] - starts[clause]
        s.arena[s.arena_top], s.arena[s.arena_top + GLUE] = size, ORIGINAL
        for at in range(size):
            s.arena[s.arena_top + HEADER + at] = literals[starts[clause] + at]
        if size > 1:
            _attach(s, s.arena_top)
        elif size == 0 or s.value[literals[starts[clause]]] < 0:
            return False
        elif s.value[literals[starts[clause]]] == 0:
            assign(s, literals[starts[clause]], NO_CLAUSE)
        s.arena_top += HEADER + size
    s.originals_end = s.arena_top
    return propagate(s) == NO_CLAUSE


@inline
def original(s: Struct, clause: int) -> int:
    """Where a given clause lies in the arena."""
    return s.starts[clause] + HEADER * clause


@routine
def _widen(s: Struct, literal: int) -> None:
    for at in range(2 * s.watch_count[literal]):
        s.pool[s.pool_top + at] = s.pool[s.watch_at[literal] + at]
    s.watch_at[literal], s.watch_room[literal] = s.pool_top, max(4, 2 * s.watch_room[literal])
    s.pool_top += 2 * s.watch_room[literal]


@inline
def _watch(s: Struct, literal: int, blocker: int, clause: int) -> None:
    if s.watch_count[literal] == s.watch_room[literal]:
        _widen(s, int64(literal))
    at = s.watch_at[literal] + 2 * s.watch_count[literal]
    s.pool[at], s.pool[at + 1] = blocker, clause
    s.watch_count[literal] += 1


@routine
def _attach(s: Struct, clause: int) -> None:
    first, second = s.arena[clause + HEADER], s.arena[clause + HEADER + 1]
    tagged = ~clause if s.arena[clause] == 2 else clause
    _watch(s, first, second, tagged)
    _watch(s, second, first, tagged)


@inline
def assign(s: Struct, literal: int, reason: int) -> None:
    s.value[literal], s.value[literal ^ 1] = 1, -1
    s.level[literal >> 1], s.reason[literal >> 1] = s.depth, reason
    s.trail[s.height] = literal
    s.height += 1


@inline
def decide(s: Struct, literal: int) -> None:
    s.level_starts[s.depth] = s.height
    s.depth += 1
    assign(s, literal, NO_CLAUSE)


@routine
def _retract(s: Struct, depth: int) -> None:
    if s.depth > depth:
        height, value, trail = s.level_starts[depth], s.value, s.trail
        for at in range(height, s.height):
            value[trail[at]] = value[trail[at] ^ 1] = 0
        s.height = s.propagated = height
        s.agreed, s.depth = min(s.agreed, height), depth


@inline
def backtrack(s: Struct, depth: int) -> None:
    _retract(s, int64(depth))


@routine
def propagate(s: Struct) -> int:
    """Assign what the trail implies, and return a clause that fails, or NO_CLAUSE."""
    value, arena, pool = s.value, s.arena, s.pool
    conflict = int64(NO_CLAUSE)
    while s.propagated < s.height and conflict == NO_CLAUSE:
        false = s.trail[s.propagated] ^ 1
        s.propagated += 1
        begin = read = write = s.watch_at[false]
        end = begin + 2 * s.watch_count[false]
        s.ticks += 2 + s.watch_count[false]
        while read < end:
            other, clause = int64(pool[read]), int64(pool[read + 1])
            pool[write], pool[write + 1] = other, clause
            read, write = read + 2, write + 2
            if value[other] > 0 or conflict != NO_CLAUSE:
                continue
            if clause < 0:
                clause = ~clause
            else:
                body = clause + HEADER
                other = arena[body] ^ arena[body + 1] ^ false
                pool[write - 2] = other
                if value[other] > 0:
                    continue
                at, stop = body + 2, body + arena[clause]
                while at < stop and value[arena[at]] < 0:
                    at += 1
                s.ticks += 2 + ((at - body) >> 2)
                if at < stop:
                    arena[body], arena[body + 1], arena[at] = other, arena[at], false
                    _watch(s, arena[body + 1], other, clause)
                    write -= 2
                    continue
            if arena[clause + GLUE] != IGNORED:
                if value[other] < 0:
                    conflict = clause
                else:
                    assign(s, other, clause)
        s.watch_count[false] = (write - begin) >> 1
    return conflict


@routine
def heat(s: Struct, variable: int) -> None:
    """Make the current question decide this variable."""
    s.bumped_in[variable] = s.question
    s.heap_size = settle(s.heap, s.heap_places, s.activity, s.heap_size, variable)


@routine
def _is_implied(s: Struct, variable: int, marks: int, allowance: int) -> int:
    """Whether the lemma's other literals imply this one: the new number of marks, inverted if they do not."""
    if s.reason[variable] == NO_CLAUSE:
        return ~marks
    first = at = marks
    while True:
        clause = s.reason[variable]
        for position in range(clause + HEADER, clause + HEADER + s.arena[clause]):
            other = s.arena[position] >> 1
            if not s.seen[other] and s.level[other]:
                foreign = s.level_seen[s.level[other]] != s.conflicts & 0xFFFFFFF
                if s.reason[other] == NO_CLAUSE or foreign or marks - first > allowance:
                    for undone in range(first, marks):
                        s.seen[s.marked[undone]] = 0
                    return ~first
                s.seen[other], s.marked[marks] = 1, other
                marks += 1
        if at == marks:
            return marks
        variable = int64(s.marked[at])
        at += 1


@routine
def learn(s: Struct, clause: int) -> int:
    """Add the lemma at a conflict's first unique implication point, with its two latest literals in front.

    Return where it lies, or NO_CLAUSE if there is no decision to blame or no room.
    """
    if s.depth == 0 or s.arena_top + s.variables + 2 * HEADER > s.arena_size:
        s.learned_limit = min(s.learned_limit, s.learned - 1)
        return NO_CLAUSE
    s.conflicts += 1
    size, unresolved, at, marks, glue = 1, 0, s.height, int64(0), 1
    while True:
        for position in range(clause + HEADER, clause + HEADER + s.arena[clause]):
            variable = s.arena[position] >> 1
            if not s.seen[variable] and s.level[variable]:
                s.seen[variable], s.marked[marks] = 1, variable
                marks += 1
                s.activity[variable] += s.bump
                heat(s, variable)
                if s.level[variable] == s.depth:
                    unresolved += 1
                else:
                    s.lemma[size] = s.arena[position]
                    size += 1
                    glue += s.level_seen[s.level[variable]] != s.conflicts & 0xFFFFFFF
                    s.level_seen[s.level[variable]] = s.conflicts & 0xFFFFFFF
        at -= 1
        while not s.seen[s.trail[at] >> 1]:
            at -= 1
        unresolved -= 1
        if not unresolved:
            break
        clause = int64(s.reason[s.trail[at] >> 1])
    s.ticks += 20 * marks
    lemma = s.arena_top
    body, kept = lemma + HEADER, 1
    # A unit is stored twice over, so that it still fails when the level that asserts it has been undone.
    s.arena[body] = s.arena[body + 1] = s.trail[at] ^ 1
    for position in range(1, size):
        literal = s.lemma[position]
        marks = _is_implied(s, literal >> 1, marks, int64(30))
        if marks < 0:
            marks = ~marks
            s.arena[body + kept] = literal
            if s.level[literal >> 1] > s.level[s.arena[body + 1] >> 1]:
                s.arena[body + kept], s.arena[body + 1] = s.arena[body + 1], literal
            kept += 1
    for position in range(marks):
        s.seen[s.marked[position]] = 0
    s.arena[lemma], s.arena[lemma + GLUE] = max(2, kept), min(glue, kept, 63)
    s.arena_top += HEADER + s.arena[lemma]
    s.learned += 1
    _attach(s, lemma)
    s.bump /= DECAY
    if s.bump > 1e100:
        for variable in range(s.variables):
            s.activity[variable] *= 1e-100
        s.bump *= 1e-100
    return lemma


@routine
def _forget(s: Struct) -> None:
    """Drop the half of the lemmas with the most glue, oldest first, and lay the watches out afresh."""
    total = s.arena_top - s.originals_end
    low, high = 0, 63
    spare = 0
    while low < high:  # The least glue up to which the lemmas fill half of their space.
        middle, filled, clause = (low + high) >> 1, 0, s.originals_end
        while clause < s.arena_top:
            filled += (HEADER + s.arena[clause]) * (s.arena[clause + GLUE] <= middle)
            clause += HEADER + s.arena[clause]
        if 2 * filled >= total:
            high, spare = middle, filled - total // 2
        else:
            low = middle + 1
    spare = spare if high < 63 else total
    for literal in range(2 * s.variables):
        s.watch_count[literal] = s.watch_room[literal] = 0
    s.pool_top = s.learned = 0
    clause = top = int64(0)
    while clause < s.arena_top:
        length, glue = HEADER + s.arena[clause], s.arena[clause + GLUE]
        keep = clause < s.originals_end or glue < high or (glue == high and spare <= 0)
        if not keep and glue == high:
            spare -= length
        for at in range(HEADER, min(length, HEADER + 2)):
            literal = s.arena[clause + at]
            if s.value[literal] > 0 and s.reason[literal >> 1] == clause:
                keep, s.reason[literal >> 1] = True, top
        if keep:
            for at in range(length):
                s.arena[top + at] = s.arena[clause + at]
            if length > HEADER + 1:
                _attach(s, top)
            s.learned += top >= s.originals_end
            top += length
        clause += length
    s.arena_top = top
    s.learned_limit = max(s.learned_limit + 100, s.learned + 1000)
    s.ticks += top


@routine
def _backjump(s: Struct, depth: int) -> None:
    if s.depth > depth:
        for at in range(s.level_starts[depth], s.height):
            variable = s.trail[at] >> 1
            s.phase[variable] = s.trail[at] & 1
            if s.bumped_in[variable] == s.question and not s.heap_places[variable]:
                heat(s, variable)
        _retract(s, depth)


@inline
def _mender(s: Struct, clause: int) -> int:
    """A literal to make true if neither the trail nor the model satisfies the clause, else -1."""
    best, least = -1, 1 << 40
    for at in range(clause + HEADER, clause + HEADER + s.arena[clause]):
        literal = s.arena[at]
        if s.value[literal] + s.model[literal] > 0:
            return -1
        if s.value[literal] == 0 and s.occurs_at[(literal ^ 1) + 1] - s.occurs_at[literal ^ 1] < least:
            best, least = literal, s.occurs_at[(literal ^ 1) + 1] - s.occurs_at[literal ^ 1]
    return best


@routine
def solve(s: Struct, ticks: int) -> int:
    """Look for a model that extends the trail; give up at the first conflict after `ticks` more work.

    The decisions made so far stay, and may gain implied literals. After UNSATISFIABLE, undo the last one.
    """
    base, deadline = s.depth, s.ticks + ticks
    checked, checked_clauses = s.agreed, 0
    conflicts, restarts, patience = 0, 1, 1
    answer = UNKNOWN
    while True:
        conflict = propagate(s)
        if conflict != NO_CLAUSE:
            lemma = learn(s, conflict)
            if s.depth == base:
                answer = UNSATISFIABLE
                break
            if lemma == NO_CLAUSE:
                _backjump(s, base)
                _forget(s)
                checked, checked_clauses = s.agreed, 0
                continue
            first, second = s.arena[lemma + HEADER], s.arena[lemma + HEADER + 1]
            _backjump(s, max(base, s.level[second >> 1] if first != second else 0))
            assign(s, first, lemma)
            conflicts += 1
            checked, checked_clauses = s.agreed, 0
            continue
        if conflicts and (conflicts >= 64 * patience or s.ticks > deadline):
            _backjump(s, base)
            if s.ticks > deadline:
                break
            conflicts, checked, checked_clauses = 0, s.agreed, 0
            restarts, patience = (restarts + 1, 1) if restarts & -restarts == patience else (restarts, 2 * patience)
        if s.learned > s.learned_limit:
            _forget(s)
        choice = -1
        while s.heap_size and choice < 0:
            variable = s.heap[0]
            s.heap_size = drop_top(s.heap, s.heap_places, s.activity, s.heap_size)
            if s.value[2 * variable] == 0:
                choice = 2 * variable + s.phase[variable]
        while checked < s.height and choice < 0:
            false = s.trail[checked] ^ 1
            at = s.occurs_at[false] + checked_clauses
            if s.model[false] and at < s.occurs_at[false + 1]:
                choice = _mender(s, original(s, s.occurs[at]))
                checked_clauses += 1
            else:
                checked, checked_clauses = checked + 1, 0
            s.ticks += 2
        if choice < 0:
            for at in range(s.agreed, s.height):
                literal = s.trail[at]
                s.model[literal], s.model[literal ^ 1], s.phase[literal >> 1] = 1, 0, literal & 1
            s.agreed = s.height
            _retract(s, base)
            answer = SATISFIABLE
            break
        decide(s, choice)
    for at in range(s.heap_size):
        s.heap_places[s.heap[at]] = 0
    s.heap_size = 0
    s.question += 1
    return answer
