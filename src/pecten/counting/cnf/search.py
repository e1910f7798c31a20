"""The search that writes a decision-DNNF: split on a variable, propagate, and treat each component once.

It enters only branches that the solver has shown to have a model. So learned clauses never carry one component's
failure into another's circuit, and every cached circuit is right wherever its component turns up again.
"""

import numpy as np

from pecten.counting.circuit import FALSE, TRUE
from pecten.counting.cnf.clauses import ALWAYS, SHOWN
from pecten.counting.cnf.components import (
    MISSING,
    PART_HEADER,
    add_edge,
    drop_unconstraining,
    end_node,
    lowest_bit,
    mix,
    multiply,
    popcount,
    push_factor,
    recall,
    remember,
    search_at,
    split,
)
from pecten.counting.cnf.solver import (
    NO_CLAUSE,
    SATISFIABLE,
    UNKNOWN,
    UNSATISFIABLE,
    backtrack,
    decide,
    learn,
    propagate,
    solve,
    solver_at,
)
from pecten.counting.cnf.workspace import Struct
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine

# One frame for each decision: its component and literal, the first branch's slot, where this branch's components
# and factors lie on their stacks, and the fingerprint of all that the branch left open.
PART, LITERAL, FIRST_BRANCH, CHILDREN, NEXT_CHILD, FACTORS, RESIDUAL_FACTORS, FINGERPRINT, FRAME = (
    0,
    1,
    2,
    3,
    4,
    5,
    6,
    7,
    9,
)
PENDING = -1


@lean_kernel
def prepare(address: int, leaves: Array, image: Array, roles: Array, number: Array, slots: Array) -> None:
    """Give the search's literals their slots, and make factors of the variables that it will not see.

    leaves, image: for each literal of the input, its slot and what stands for it; the variables past the end of
    `image` are in no clause. `roles` and `number` (the
    search's literal, or a negative number) are by what stands for it, and `slots` is scratch space filled with TRUE.
    """
    c = search_at(address)
    for literal in range(len(image)):
        target = image[literal]
        if target == ALWAYS:
            push_factor(c, leaves[literal])
        elif target >= 0 and slots[target] == TRUE:
            slots[target] = leaves[literal]
        elif target >= 0 and leaves[literal] != TRUE:
            add_edge(c, slots[target], leaves[literal])
            slots[target] = end_node(c)
    for literal in range(0, len(image), 2):
        either = TRUE
        if image[literal] == literal and roles[literal >> 1] == SHOWN:
            add_edge(c, slots[literal], TRUE)
            add_edge(c, slots[literal + 1], TRUE)
            either = end_node(c)
        if number[literal] < 0:
            push_factor(c, either)
        else:
            c.slots[number[literal]], c.slots[number[literal] + 1] = slots[literal], slots[literal + 1]
            c.either[number[literal] >> 1] = either
    for literal in range(len(image), len(leaves), 2):
        add_edge(c, leaves[literal], TRUE)
        add_edge(c, leaves[literal + 1], TRUE)
        push_factor(c, end_node(c))
    push_factor(c, multiply(c, int64(0)))


@inline
def _open(c: Struct, part: int, keep: int) -> None:
    """Make the component's vertices the open ones (`keep` is -1), or close them (0)."""
    parts, opened = c.parts, c.open
    for at in range(part + PART_HEADER, part + PART_HEADER + 2 * parts[part], 2):
        opened[parts[at]] = parts[at + 1] & keep


@routine
def _choose(c: Struct, s: Struct, part: int) -> int:
    """The variable with the best sum of its place in the decomposition, its open clauses and its recent conflicts."""
    parts, opened, links, rows = c.parts, c.open, c.links, c.rows
    _open(c, part, -1)
    best, best_score, per_activity = 0, -np.inf, 1 / s.bump
    for at in range(part + PART_HEADER, part + PART_HEADER + 2 * parts[part], 2):
        mask = parts[at + 1] & c.splittable[parts[at]]
        while mask:
            variable = (parts[at] << 6) + lowest_bit(mask)
            mask &= mask - 1
            score = c.priority[variable] + s.activity[variable] * per_activity
            if score + c.reach[variable] > best_score:
                for link in range(rows[variable], rows[variable + 1], 2):
                    score += popcount(opened[links[link]] & links[link + 1])
                if score > best_score:
                    best, best_score = variable, score
    _open(c, part, 0)
    return best


@routine
def _enter(c: Struct, s: Struct, frame: int, ticks: int) -> int:
    """Work out what the frame's decision leaves, and stack its factors and components. Return the solver's answer."""
    frames, opened, links, rows, parts = c.frames, c.open, c.links, c.rows, c.parts
    part, literal = frames[frame + PART], frames[frame + LITERAL]
    frames[frame + CHILDREN] = frames[frame + NEXT_CHILD] = c.parts_top
    has_model = c.depth == 0 or s.model[literal] != 0
    while True:
        conflict = propagate(s)
        if conflict != NO_CLAUSE:
            learn(s, conflict)
            return UNSATISFIABLE
        _open(c, part, -1)
        c.factors_top = frames[frame + FACTORS]
        for position in range(s.level_starts[s.depth - 1] if c.depth else 0, s.height):
            true = s.trail[position]
            if opened[true >> 7] >> (true >> 1 & 63) & 1:
                if true != literal:
                    push_factor(c, c.slots[true])
                for at in range(rows[c.vertices + true], rows[c.vertices + true + 1], 2):
                    opened[links[at]] &= ~links[at + 1]
        frames[frame + RESIDUAL_FACTORS] = c.factors_top
        if c.clash_rows[s.variables] or c.depth == 0:
            drop_unconstraining(c, part)
        first = second = anything = 0
        for at in range(part + PART_HEADER, part + PART_HEADER + 2 * parts[part], 2):
            if opened[parts[at]]:
                one, other = mix(parts[at], opened[parts[at]])
                first, second, anything = first + one, second + other, 1
        s.ticks += 30 + 4 * parts[part]
        known = recall(c, first, second) if anything else TRUE
        if known != MISSING:
            _open(c, part, 0)
            push_factor(c, known)
            frames[frame + FINGERPRINT] = frames[frame + FINGERPRINT + 1] = 0
            return SATISFIABLE
        height = s.height
        if not has_model:
            answer = solve(s, ticks)
            if answer != SATISFIABLE:
                _open(c, part, 0)
                return answer
            has_model = True
        if s.height == height:
            s.agreed = height
            s.ticks += 4 * split(c, part)
            child = frames[frame + CHILDREN]
            if c.parts_top > child and parts[child + 1] == first:
                first = second = 0  # It is one component, and will be remembered as that.
            frames[frame + FINGERPRINT], frames[frame + FINGERPRINT + 1] = first, second
            return SATISFIABLE


@lean_kernel
def advance(address: int, ticks: int, edge_margin: int, parts_margin: int, cache_limit: int) -> bool:
    """Search until the root is in `result` (True), or until the ticks or the room in some array run out."""
    c = search_at(address)
    s = solver_at(c.solver)
    frames, parts, deadline = c.frames, c.parts, s.ticks + ticks
    while (
        s.ticks < deadline
        and c.edges + edge_margin <= c.edge_room
        and c.parts_top + parts_margin <= c.parts_room
        and c.cached <= cache_limit
    ):
        frame = FRAME * c.depth
        branch = PENDING
        if not c.entered:
            answer = _enter(c, s, frame, ticks)
            if answer == UNKNOWN:
                continue
            c.entered = True
            if answer != SATISFIABLE:
                branch, c.factors_top = FALSE, frames[frame + FACTORS]
        child = frames[frame + NEXT_CHILD]
        if child < c.parts_top:
            frames[frame + NEXT_CHILD] = child + PART_HEADER + 2 * parts[child]
            known = recall(c, parts[child + 1], parts[child + 2])
            if known != MISSING:
                push_factor(c, known)
                continue
            variable = _choose(c, s, child)
            c.depth, c.entered, c.decisions, frame = c.depth + 1, False, c.decisions + 1, frame + FRAME
            frames[frame + PART], frames[frame + FACTORS], frames[frame + FIRST_BRANCH] = child, c.factors_top, PENDING
            frames[frame + LITERAL] = 2 * variable + s.model[2 * variable + 1]
            decide(s, frames[frame + LITERAL])
            continue
        if branch == PENDING:
            residual = multiply(c, frames[frame + RESIDUAL_FACTORS])
            if frames[frame + FINGERPRINT]:
                remember(c, frames[frame + FINGERPRINT], frames[frame + FINGERPRINT + 1], residual)
            push_factor(c, residual)
            branch = multiply(c, frames[frame + FACTORS])
        if c.depth == 0:
            push_factor(c, branch)
            c.result = multiply(c, int64(0))
            return True
        c.parts_top = frames[frame + CHILDREN]
        backtrack(s, c.depth - 1)
        literal, part = frames[frame + LITERAL], frames[frame + PART]
        if frames[frame + FIRST_BRANCH] == PENDING:
            frames[frame + FIRST_BRANCH], frames[frame + LITERAL], c.entered = branch, literal ^ 1, False
            decide(s, literal ^ 1)
            continue
        slot = frames[frame + FIRST_BRANCH]
        if branch != FALSE or c.slots[literal ^ 1] != TRUE:
            add_edge(c, c.slots[literal ^ 1], slot)
            if branch != FALSE:
                add_edge(c, c.slots[literal], branch)
            slot = end_node(c)
        remember(c, parts[part + 1], parts[part + 2], slot)
        push_factor(c, slot)
        c.depth -= 1
    return False
