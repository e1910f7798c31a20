"""The table of each of a problem's variables, given its parents. An entry is the slot of a circuit's node."""

from typing import NamedTuple

import numpy as np

from pecten.counting.circuit.choices import Leaves
from pecten.counting.graphs.variables import EXCLUDED, Variables
from pecten.graph.exclusion import END, NO_KEY, Lists, common_key, partition
from pecten.graph.nodes import FALSE, TRUE
from pecten.graph.terms import Terms
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.structures.growth import at_least

ENTRIES_A_TERM = 64  # A larger table than this and a little more is mostly zeros, or has too many parents.
FEW_ENTRIES = 1024
MOST_PARENTS = 32
ANY_VALUE = -2
SLOTS, ROW_WORDS = range(2)


class Tables(NamedTuple):
    """Table t is over `scopes[scope_starts[t]:scope_starts[t + 1]]`. Their entries follow each other, row by row."""

    sizes: Array  # For each variable, its number of values.
    scope_starts: Array
    scopes: Array
    entries: Array
    rows: Array  # Those of the circuit's nodes that the entries name.
    slots: int
    oversized: Array  # The variables that have no table. If there are any, the rest means nothing.


class _Row(NamedTuple):
    """Scratch space for one row of a table."""

    counters: Array
    heads: Array  # The node of each term.
    settled: Array  # For each term, the bits of the factors that the path to it has weighed.
    weights: Array  # The weight of the path to each list on the stack.
    mentioned: Array


def tables_of(terms: Terms, variables: Variables, leaves: Leaves, first_node: int) -> Tables:
    count = len(terms.firsts)
    heads = np.repeat(np.arange(len(terms.groups), dtype=np.int32), np.diff(terms.starts))
    scratch = np.zeros(count, np.int64), np.empty(count, np.int32), np.zeros(len(terms.groups), np.bool_)
    row = _Row(np.array([first_node, 0]), heads, *scratch)
    sizes, scope_starts, scopes, entries, rows, oversized = _tables(terms, variables, leaves, Lists.over(terms), row)
    return Tables(sizes, scope_starts, scopes, entries, rows.reshape(-1, 3), int(row.counters[SLOTS]), oversized)


@inline
def _add(row: _Row, rows: Array, slot: int, left: int, right: int) -> int:
    """Add a product to the node at `slot`, or to a new one if that is FALSE. Returns the node."""
    if left == FALSE or right == FALSE:
        return slot
    if slot == FALSE:
        slot = row.counters[SLOTS]
        row.counters[SLOTS] += 1
    at = row.counters[ROW_WORDS]
    rows[at], rows[at + 1], rows[at + 2] = slot, left, right
    row.counters[ROW_WORDS] += 3
    return slot


@inline
def _weight_of(leaves: Leaves, literal: int) -> int:
    return int64(leaves.fails[literal >> 1] if literal & 1 else leaves.holds[literal >> 1])


@routine
def _add_unmentioned(leaves: Leaves, row: _Row, rows: Array, slot: int, weight: int, node: int) -> int:
    """Add the outcomes of a node's group that are not `mentioned`, each times `weight`. It clears those marks."""
    member = int64(leaves.leader[node])
    slot = _add(row, rows, slot, weight, int64(leaves.none[member]))
    while member:
        if not row.mentioned[member]:
            slot = _add(row, rows, slot, weight, int64(leaves.holds[member]))
        row.mentioned[member], member = False, int64(leaves.next_member[member])
    return slot


@routine
def _fill_row(
    terms: Terms, variables: Variables, leaves: Leaves, lists: Lists, row: _Row, rows: Array, cells: Array, head: int
) -> bool:
    """Weigh the terms of a list, which the parents' values allow. The last of `cells` is for none of them holding."""
    variable = variables.leaders[row.heads[head]]
    has_none, none = variables.may_be_none[variable], int64(FALSE)
    lists.stack[0], row.weights[0], height = head, TRUE, 1
    while height:
        height -= 1
        head, weight = int64(lists.stack[height]), int64(row.weights[height])
        if lists.links[head] == END:
            for at in range(terms.firsts[head], terms.firsts[head + 1]):
                literal = int64(terms.factors[at])
                if variables.private[literal >> 1] and not row.settled[head] >> at - terms.firsts[head] & 1:
                    if has_none and literal & 1:
                        none = _add(row, rows, none, weight, _weight_of(leaves, literal ^ 1))
                    elif has_none:
                        row.mentioned[literal >> 1] = True
                        none = _add_unmentioned(leaves, row, rows, none, weight, literal >> 1)
                    weight = _add(row, rows, int64(FALSE), weight, _weight_of(leaves, literal))
            value = variables.values[row.heads[head]]
            if value != EXCLUDED:
                cells[value] = _add(row, rows, int64(cells[value]), weight, int64(TRUE))
            continue
        key, term = common_key(terms, variables.leaders, lists, head, variables.private), head
        if key == NO_KEY:
            return False
        while term != END:
            for at in range(terms.firsts[term], terms.firsts[term + 1]):
                row.settled[term] |= int64(terms.factors[at] == lists.chosen[term]) << at - terms.firsts[term]
            term = int64(lists.links[term])
        bottom, height = height, partition(lists, head, height)
        leaves_others = has_none and not key & 1
        for place in range(bottom, height):
            literal = int64(lists.chosen[lists.stack[place]])
            row.weights[place] = _add(row, rows, int64(FALSE), weight, _weight_of(leaves, literal))
            row.mentioned[literal >> 1] = leaves_others
        if leaves_others:
            none = _add_unmentioned(leaves, row, rows, none, weight, key >> 1)
    cells[len(cells) - 1] = none
    return True


@routine
def _allowed_rows(
    terms: Terms, variables: Variables, sizes: Array, parents: Array, axes: Array, term: int, digits: Array, out: Array
) -> int:
    """Write the numbers of the rows whose parents' values a term allows, and return how many there are."""
    fixed, current = digits[0], digits[1]
    for axis in range(len(parents)):
        fixed[axis], current[axis] = ANY_VALUE, 0
    for at in range(terms.firsts[term], terms.firsts[term + 1]):
        node = terms.factors[at] >> 1
        if not variables.private[node] and not terms.factors[at] & 1:
            axis, value = axes[variables.leaders[node]], variables.values[node]
            if value == EXCLUDED or (fixed[axis] != ANY_VALUE and fixed[axis] != value):
                return 0
            fixed[axis] = current[axis] = value
    count = 0
    while True:
        number, holds = 0, True
        for axis in range(len(parents)):
            number = number * sizes[parents[axis]] + current[axis]
        for at in range(terms.firsts[term], terms.firsts[term + 1]):
            node = terms.factors[at] >> 1
            if not variables.private[node] and terms.factors[at] & 1:
                holds &= current[axes[variables.leaders[node]]] != variables.values[node]
        out[count] = number
        count += holds
        axis = len(parents) - 1
        while axis >= 0 and (fixed[axis] != ANY_VALUE or current[axis] + 1 == sizes[parents[axis]]):
            current[axis], axis = max(fixed[axis], 0), axis - 1
        if axis < 0:
            return count
        current[axis] += 1


@kernel
def _tables(terms: Terms, variables: Variables, leaves: Leaves, lists: Lists, row: _Row) -> tuple[Array, ...]:
    size, counters = len(terms.groups), row.counters
    sizes, axes, seen_by = np.ones(size, np.int64), np.zeros(size, np.int32), np.zeros(size, np.int32)
    group_sizes, oversized = np.zeros(size, np.int32), np.zeros(size, np.bool_)
    for node in range(size):
        group_sizes[leaves.leader[node]] += 1
    scope_starts, scopes, entries = (
        np.zeros(len(variables.order) + 1, np.int32),
        np.empty(64, np.int32),
        np.empty(64, np.int32),
    )
    rows, parents, digits = np.empty(64, np.int32), np.empty(size, np.int32), np.empty((2, MOST_PARENTS), np.int64)
    # For each row of a table, a list of the terms that it allows: (term, next) pairs from `row_heads` on.
    row_heads, allowed, pairs = np.empty(64, np.int32), np.empty(64, np.int32), np.empty(64, np.int32)
    scope_count = entry_count = 0
    for table in range(len(variables.order)):
        variable = int64(variables.order[table])
        members, has_none = int64(variables.members[variable]), variables.may_be_none[variable]
        parent_count = term_count = 0
        row_count, node = 1.0, variable
        while node:
            if has_none or variables.values[node] != EXCLUDED:
                term_count += terms.starts[node + 1] - terms.starts[node] + 1
                for at in range(terms.firsts[terms.starts[node]], terms.firsts[terms.starts[node + 1]]):
                    parent = variables.leaders[terms.factors[at] >> 1]
                    if not variables.private[parent] and seen_by[parent] != variable:
                        seen_by[parent], axes[parent], parents[parent_count] = variable, parent_count, parent
                        parent_count, row_count = parent_count + 1, row_count * sizes[parent]
            node = int64(variables.next_member[node])
        width = members + 1
        if parent_count > MOST_PARENTS or row_count * width > ENTRIES_A_TERM * term_count + FEW_ENTRIES:
            oversized[variable], sizes[variable], scope_starts[table + 1] = True, width, scope_count
            continue
        height, own = int64(row_count), parents[:parent_count]
        entries = at_least(entries, entry_count, entry_count + height * width)
        row_heads, allowed = at_least(row_heads, 0, height), at_least(allowed, 0, height + 1)
        entries[entry_count : entry_count + height * width], row_heads[:height] = FALSE, END
        pair_words, node = 0, variable
        while node:
            for term in range(
                terms.starts[node], terms.starts[node + 1] * (has_none or variables.values[node] != EXCLUDED)
            ):
                count = _allowed_rows(terms, variables, sizes, own, axes, term, digits, allowed)
                pairs = at_least(pairs, pair_words, pair_words + 2 * count)
                for number in allowed[:count]:
                    pairs[pair_words], pairs[pair_words + 1], row_heads[number] = term, row_heads[number], pair_words
                    pair_words += 2
            node = int64(variables.next_member[node])
        for number in range(height):
            cells = entries[entry_count + number * width : entry_count + (number + 1) * width]
            pair, head, room = (
                row_heads[number],
                END,
                group_sizes[leaves.leader[variable]] * (terms.groups[variable] >= 0) + 2,
            )
            while pair != END:
                term = pairs[pair]
                lists.links[term], row.settled[term], head, pair = head, 0, int64(term), pairs[pair + 1]
                for at in range(terms.firsts[term], terms.firsts[term + 1]):
                    node = int64(terms.factors[at] >> 1)
                    room += 3 + variables.private[node] * has_none * group_sizes[leaves.leader[node]]
                room += 1
            rows = at_least(rows, counters[ROW_WORDS], counters[ROW_WORDS] + 3 * room)
            if terms.groups[variable] >= 0:
                node = variable
                while node:
                    if variables.values[node] != EXCLUDED:
                        cells[variables.values[node]] = leaves.holds[node]
                    row.mentioned[node], node = True, int64(variables.next_member[node])
                cells[members] = _add_unmentioned(leaves, row, rows, int64(FALSE), int64(has_none), variable)
            elif head == END:
                cells[members] = TRUE if has_none else FALSE
            else:
                oversized[variable] |= not _fill_row(terms, variables, leaves, lists, row, rows, cells, head)
        is_ever_none = not members  # A variable needs a value, even if that has no weight.
        for number in range(height):
            is_ever_none |= entries[entry_count + number * width + members] != FALSE
        sizes[variable] = members + is_ever_none
        for number in range(height):
            for value in range(sizes[variable]):
                entries[entry_count + number * sizes[variable] + value] = entries[entry_count + number * width + value]
        entry_count += height * sizes[variable]
        scopes = at_least(scopes, scope_count, scope_count + parent_count + 1)
        parents[parent_count] = variable
        for member in parents[: parent_count + 1]:
            scopes[scope_count] = member
            scope_count += sizes[member] > 1
        scope_starts[table + 1] = scope_count
    return sizes, scope_starts, scopes[:scope_count], entries[:entry_count], rows[: counters[ROW_WORDS]], oversized
