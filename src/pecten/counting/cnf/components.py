"""What is left of a formula under an assignment, as sets of bits: splitting it, and remembering its circuits.

Variables and clauses of three or more literals are the vertices of one graph, and a set of them is a list of
(word, mask) pairs. A binary clause is an edge, and is open exactly when both of its variables are.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pecten.counting.circuit import TRUE
from pecten.counting.cnf.clauses import SHOWN
from pecten.counting.cnf.workspace import Struct, StructLayout
from pecten.runtime.jit import Array, inline, int64, kernel, lean_kernel, routine, uint64

# A stored component is its number of pairs, its two-word fingerprint, and then the pairs.
PART_HEADER = 3
MISSING = -1
PROBES = 16
FEWEST_SHARED = 6
MOST_PAIRS = 2500

SEARCH = StructLayout(
    integers="""solver variable_words vertices first_node nodes edges edge_room parts_top parts_room factors_top
        depth entered cache_mask cached decisions result""",
    int32="starts left right slots either factors",
    int64="rows links clash_rows clashes open mine queue shown splittable droppable parts frames cache",
    float64="priority reach",
)
search_at = SEARCH.at


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(1))


@inline
def _add_bit(links: Array, top: int, row_begin: int, places: Array, vertex: int) -> int:
    word = vertex >> 6
    if not (row_begin <= places[word] < top and links[places[word]] == word):
        places[word], links[top], links[top + 1] = top, word, 0
        top += 2
    links[places[word] + 1] |= 1 << (vertex & 63)
    return top


@kernel
def link(
    starts: Array, literals: Array, begins: Array, found: Array, vertex_of: Array, roles: Array, vertices: int
) -> tuple:
    """The graph as rows of pairs: each vertex's neighbours, then the vertices that each literal closes.

    Also, for each variable that is not shown, (vertex, word, mask) triples: a clause with its positive literal, and
    those with the negative one whose resolvent is no tautology. While no such pair is open, it can be dropped.
    """
    variables = len(roles)
    rows, links = (
        np.zeros(vertices + 2 * variables + 1, np.int64),
        np.empty(6 * len(literals) + 4 * variables, np.int64),
    )
    places, clause_of = np.zeros((vertices >> 6) + 1, np.int64), np.full(vertices, -1, np.int32)
    for clause in range(len(vertex_of)):
        if vertex_of[clause] >= 0:
            clause_of[vertex_of[clause]] = clause
    others = np.zeros(len(found), np.int64)  # The vertex that stands for each occurrence.
    for literal in range(2 * variables):
        for at in range(begins[literal], begins[literal + 1]):
            first, last = literals[starts[found[at]]], literals[starts[found[at] + 1] - 1]
            long = vertex_of[found[at]]
            others[at] = long if long >= 0 else (last if first == literal else first) >> 1
    top = int64(0)
    for row in range(len(rows) - 1):
        if row < variables:
            for at in range(begins[2 * row], begins[2 * row + 2]):
                top = _add_bit(links, top, rows[row], places, others[at])
        elif row >= vertices:
            top = _add_bit(links, top, rows[row], places, (row - vertices) >> 1)
            for at in range(begins[row - vertices], begins[row - vertices + 1]):
                if others[at] >= variables:
                    top = _add_bit(links, top, rows[row], places, others[at])
        elif clause_of[row] >= 0:
            for at in range(starts[clause_of[row]], starts[clause_of[row] + 1]):
                top = _add_bit(links, top, rows[row], places, int64(literals[at] >> 1))
        rows[row + 1] = top
    clash_rows, clashes = np.zeros(variables + 1, np.int64), np.empty(24 * len(literals) + 3 * MOST_PAIRS, np.int64)
    droppable, marks = np.zeros(len(places), np.int64), np.full(2 * variables, -1, np.int64)
    pairs, used = np.zeros(2 * MOST_PAIRS, np.int64), 0
    for variable in range(variables):
        low, middle, high = begins[2 * variable], begins[2 * variable + 1], begins[2 * variable + 2]
        fits = int64(middle - low) * (high - middle) <= MOST_PAIRS and used + 3 * MOST_PAIRS <= len(clashes)
        if roles[variable] != SHOWN and fits:
            droppable[variable >> 6] |= 1 << (variable & 63)
            for up in range(low, middle):
                for at in range(starts[found[up]], starts[found[up] + 1]):
                    marks[literals[at] ^ 1] = up
                count = int64(0)
                for down in range(middle, high):
                    opposed = 0
                    for at in range(starts[found[down]], starts[found[down] + 1]):
                        opposed += marks[literals[at]] == up
                    if opposed == 1:
                        count = _add_bit(pairs, count, int64(0), places, others[down])
                for at in range(0, count, 2):
                    clashes[used], clashes[used + 1], clashes[used + 2] = others[up], pairs[at], pairs[at + 1]
                    used += 3
        clash_rows[variable + 1] = used
    return rows, links[:top], clash_rows, clashes[:used], droppable


@routine
def drop_unconstraining(c: Struct, part: int) -> None:
    """Close each uncounted variable that can satisfy its open clauses whatever the others are, and those clauses.

    In a circuit these are the gates that nothing reads any more, so whole cones vanish at once.
    """
    opened, links, rows, queue, parts, clashes = c.open, c.links, c.rows, c.queue, c.parts, c.clashes
    suspects, droppable, top = c.mine, c.droppable, 0
    for at in range(part + PART_HEADER, part + PART_HEADER + 2 * parts[part], 2):
        queue[top], queue[top + 1] = parts[at], parts[at + 1] & ~opened[parts[at]]
        top += 2 * (queue[top + 1] != 0)
    if c.depth == 0:
        for word in range(c.variable_words):
            suspects[word] = droppable[word] & opened[word]
            queue[top], queue[top + 1] = ~word, 0
            top += 2
    while top:  # An entry is vertices that have just closed, or the complement of a word with suspects.
        top -= 2
        word, closed = queue[top], queue[top + 1]
        while closed:
            vertex = (word << 6) + lowest_bit(closed)
            closed &= closed - 1
            for at in range(rows[vertex], rows[vertex + 1], 2):
                near = links[at + 1] & opened[links[at]] & droppable[links[at]]
                queue[top], queue[top + 1] = ~links[at], 0
                top += 2 * (near != 0 and suspects[links[at]] == 0)
                suspects[links[at]] |= near
        if word >= 0:
            continue
        word = ~word
        left, suspects[word] = suspects[word] & opened[word], 0
        while left:
            bit = lowest_bit(left)
            left &= left - 1
            variable = (word << 6) + bit
            at, end = c.clash_rows[variable], c.clash_rows[variable + 1]
            while at < end and not (
                opened[clashes[at] >> 6] >> (clashes[at] & 63) & (opened[clashes[at + 1]] & clashes[at + 2] != 0)
            ):
                at += 3
            if at == end:
                for at in range(rows[c.vertices + 2 * variable], rows[c.vertices + 2 * variable + 2], 2):
                    queue[top], queue[top + 1] = links[at], opened[links[at]] & links[at + 1]
                    opened[links[at]] &= ~links[at + 1]
                    top += 2 * (queue[top + 1] != 0)


@inline
def mix(word: int, mask: int) -> tuple[int, int]:
    """A pair's share of the fingerprint of its set, which is the sum of the shares."""
    first = uint64(mask) + uint64(word + 1) * uint64(0x9E3779B97F4A7C15)
    second = uint64(mask) ^ uint64(word + 1) * uint64(0xD1B54A32D192ED03)
    first = (first ^ first >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    first = (first ^ first >> uint64(27)) * uint64(0x94D049BB133111EB)
    second = (second ^ second >> uint64(33)) * uint64(0xFF51AFD7ED558CCD)
    second = (second ^ second >> uint64(33)) * uint64(0xC4CEB9FE1A85EC53)
    return int64(first ^ first >> uint64(31)), int64(second ^ second >> uint64(33))


@inline
def push_factor(c: Struct, slot: int) -> None:
    c.factors[c.factors_top] = slot
    c.factors_top += slot != TRUE


@inline
def add_edge(c: Struct, left: int, right: int) -> None:
    c.left[c.edges], c.right[c.edges] = left, right
    c.edges += 1


@inline
def end_node(c: Struct) -> int:
    c.nodes += 1
    c.starts[c.nodes] = c.edges
    return c.first_node + c.nodes - 1


@routine
def multiply(c: Struct, begin: int) -> int:
    """Pop the factors from `begin` on, and return their product. It is balanced, which keeps big integers short."""
    factors, count = c.factors, c.factors_top - begin
    c.factors_top = begin
    while count > 1:
        for pair in range(count >> 1):
            add_edge(c, factors[begin + 2 * pair], factors[begin + 2 * pair + 1])
            factors[begin + pair] = end_node(c)
        if count & 1:
            factors[begin + (count >> 1)] = factors[begin + count - 1]
        count = (count + 1) >> 1
    return factors[begin] if count else TRUE


@routine
def _push_free(c: Struct, word: int, mask: int) -> None:
    """Make factors of variables that no clause constrains. Many in one word share a product, found in the cache."""
    first, second = mix(word, mask)
    shared, begin = popcount(mask) >= FEWEST_SHARED, c.factors_top
    product = recall(c, first, second) if shared else MISSING
    while mask and product == MISSING:
        push_factor(c, c.either[(word << 6) + lowest_bit(mask)])
        mask &= mask - 1
    if shared:
        if product == MISSING:
            product = multiply(c, begin)
            remember(c, first, second, product)
        push_factor(c, product)


@routine
def split(c: Struct, part: int) -> int:
    """Move the open vertices of `part` onto the stack as components, and return the work done.

    A lone variable becomes a factor at once. A component that shows no variable counts 1, as it has a model.
    """
    opened, mine, links, rows, queue, parts = c.open, c.mine, c.links, c.rows, c.queue, c.parts
    begin, variable_words = part + PART_HEADER, c.variable_words
    end, unreached, work = begin + 2 * parts[part], 0, 0
    for at in range(begin, end, 2):
        unreached += popcount(opened[parts[at]]) * (parts[at] < variable_words)
    for seed_at in range(begin, end, 2):
        seed_word, free = parts[seed_at], int64(0)
        while seed_word < variable_words and opened[seed_word]:
            seed = opened[seed_word] & -opened[seed_word]
            opened[seed_word] ^= seed
            queue[0], queue[1], head, tail = seed_word, seed, 0, 2
            unreached -= 1
            while head < tail and unreached:
                base, mask = queue[head] << 6, queue[head + 1]
                head += 2
                while mask:
                    vertex = base + lowest_bit(mask)
                    mask &= mask - 1
                    work += 1
                    for at in range(rows[vertex], rows[vertex + 1], 2):
                        word = links[at]
                        new = opened[word] & links[at + 1]
                        opened[word] ^= new
                        queue[tail], queue[tail + 1] = word, new
                        tail += 2 * (new != 0)
                        unreached -= popcount(new) * (word < variable_words)
            if tail == 2:
                free |= seed
                continue
            if not unreached:  # The clauses that are left can belong to no other component.
                for at in range(begin, end, 2):
                    queue[tail], queue[tail + 1] = parts[at], opened[parts[at]]
                    tail += 2 * (opened[parts[at]] != 0)
                    opened[parts[at]] = 0
            new_part = c.parts_top
            top = new_part + PART_HEADER
            for at in range(0, tail, 2):
                parts[top] = queue[at]
                top += 2 * (mine[queue[at]] == 0)
                mine[queue[at]] |= queue[at + 1]
            first = second = shown = 0
            for at in range(new_part + PART_HEADER, top, 2):
                word = parts[at]
                parts[at + 1], mine[word] = mine[word], 0
                one, other = mix(word, parts[at + 1])
                first, second, shown = first + one, second + other, shown | (parts[at + 1] & c.shown[word])
            if shown:
                parts[new_part] = (top - new_part - PART_HEADER) >> 1
                parts[new_part + 1], parts[new_part + 2], c.parts_top = first, second, top
        if free:
            _push_free(c, seed_word, free)
    return work


@inline
def recall(c: Struct, first: int, second: int) -> int:
    """The slot stored under a fingerprint, or MISSING. An entry is its first word, half of its second and the slot."""
    for probe in range(PROBES):
        at = 2 * ((first + probe) & c.cache_mask)
        if c.cache[at + 1] == 0:
            break
        if c.cache[at] == first and (c.cache[at + 1] ^ second) >> 32 == 0:
            return c.cache[at + 1] & 0xFFFFFFFF
    return MISSING


@routine
def remember(c: Struct, first: int, second: int, slot: int) -> None:
    """Store a slot other than FALSE. Where there is no room, it takes the place of the oldest."""
    oldest = 2 * (first & c.cache_mask)
    for probe in range(PROBES):
        at = 2 * ((first + probe) & c.cache_mask)
        if c.cache[at + 1] == 0:
            oldest = at
            c.cached += 1
            break
        if c.cache[at + 1] & 0xFFFFFFFF < c.cache[oldest + 1] & 0xFFFFFFFF:
            oldest = at
    c.cache[oldest], c.cache[oldest + 1] = first, second >> 32 << 32 | slot


@lean_kernel
def refill_cache(address: int, old: Array) -> None:
    c = search_at(address)
    for at in range(0, len(old), 2):
        if old[at + 1]:
            remember(c, old[at], old[at + 1], old[at + 1] & 0xFFFFFFFF)
