"""The instructions that work on the rows of one frame: PROBE, COMPUTE and INSERT."""

from pecten.engine.storage import hashing as h
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.arithmetic import AT_MOST, OK, OVERFLOW, apply, compare
from pecten.graph import recording as g
from pecten.graph.nodes import NOT, OR, PRODUCT, TRUE
from pecten.runtime.jit import inline, int64, routine
from pecten.runtime.pointers import Pointer, i32_pointer_at


@inline
def graph_has_room(graph: Pointer, more: int) -> bool:
    nodes, derivations = graph[g.NODE_COUNT] + more, graph[g.DERIVATION_COUNT] + more
    return nodes <= graph[g.NODE_ROOM] and derivations <= graph[g.DERIVATION_ROOM]


@inline
def _new_node(graph: Pointer, kind: int) -> int:
    node = graph[g.NODE_COUNT]
    i32_pointer_at(graph[g.KINDS], graph[g.NODE_ROOM])[node] = kind
    graph[g.NODE_COUNT] = node + 1
    return node


@inline
def _derive(graph: Pointer, head: int, left: int, right: int) -> None:
    log, at = i32_pointer_at(graph[g.DERIVATIONS], 3 * graph[g.DERIVATION_ROOM]), 3 * graph[g.DERIVATION_COUNT]
    log[at], log[at + 1], log[at + 2] = head, left, right
    graph[g.DERIVATION_COUNT] += 1


@routine
def probe(code: Pointer, at: int, data: Pointer, table: Pointer, index: Pointer, graph: Pointer, chunk: int) -> int:
    """Arguments: table, index, part, use, out, the rows that are known already or -1, key registers.

    Returns the room that the graph lacks, or 0.
    """
    n, alive = code[code[at + b.FRAME] + b.ROWS], code[code[at + b.FRAME] + b.ALIVE]
    use, out, known = code[at + b.ARGS + 3], code[at + b.ARGS + 4], code[at + b.ARGS + 5]
    for i in range(n if known >= 0 else 0):
        data[i] = data[alive + i] & int64(data[known + i] < 0)
    h.find(table, index, data, code, at + b.ARGS + 6, n, alive if known < 0 else 0, out, chunk)
    for i in range(n if known >= 0 else 0):
        data[out + i] = max(data[out + i], data[known + i])
    rows, width = h.rows_of(table), table[h.WIDTH]
    if use <= b.LACK:
        end = table[h.OLD] if code[at + b.ARGS + 2] == b.OLD_ROWS else table[h.VISIBLE]
        for i in range(n):
            data[alive + i] &= ((data[out + i] >= 0) & (data[out + i] < end)) != (use == b.LACK)
        for i in range(n if use == b.FIND_NODE else 0):
            if data[alive + i]:
                data[out + i] = rows[data[out + i] * width + width - 1]
        return 0
    links, negations = h.links_of(index), h.notes_of(index)
    for i in range(n):
        newest = data[out + i]
        if newest >= 0 and negations[newest] == 0:
            matches, certain, row = 0, False, newest
            while row >= 0:
                matches, certain, row = matches + 1, certain or rows[row * width + width - 1] == TRUE, links[row]
            if not graph_has_room(graph, matches + 2):
                return matches + 2 * n
            negations[newest] = -1
            if not certain:
                any_match, row = _new_node(graph, OR), newest
                while row >= 0:
                    _derive(graph, any_match, rows[row * width + width - 1], TRUE)
                    row = links[row]
                negations[newest] = _new_node(graph, NOT)
                _derive(graph, negations[newest], any_match, TRUE)
        data[out + i] = TRUE if newest < 0 else negations[newest]
        data[alive + i] &= data[out + i] >= 0
    return 0


@routine
def compute(code: Pointer, at: int, data: Pointer) -> None:
    """Arguments: failures, operator, use, out, three operands, guard or -1, then the four type arguments.

    `failures` is twice their number, plus one if any was an overflow.
    """
    n, alive, first = code[code[at + b.FRAME] + b.ROWS], code[code[at + b.FRAME] + b.ALIVE], at + b.ARGS
    op, use, out, guard = code[first + 1], code[first + 2], code[first + 3], code[first + 7]
    x, y, z = code[first + 4], code[first + 5], code[first + 6]
    read, write, low, high = code[first + 8], code[first + 9], code[first + 10], code[first + 11]
    if op <= AT_MOST and use == b.HOLD and guard < 0:  # It cannot fail, so the loop needs no branch.
        for i in range(n):
            data[alive + i] &= compare(op, data[x + i], data[y + i], read)
        return
    for i in range(n):
        value, status = 0, OK
        if data[alive + i] and (guard < 0 or data[guard + i]):
            value, status = apply(op, data[x + i], data[y + i], data[z + i], read, write, low, high)
        if status != OK:
            data[alive + i] = 0
            code[first] = (code[first] | (status == OVERFLOW)) + 2
        elif use == b.WRITE:
            data[out + i] = value
        else:
            data[alive + i] &= value == (data[out + i] if use == b.MATCH else 1)


@routine
def insert(code: Pointer, at: int, data: Pointer, table: Pointer, graph: Pointer, chunk: int) -> bool:
    """Arguments: table, node kind, out or -1, number of tags, folding, distinct, tag registers, column registers.

    With `out`, only the first occurrence of each row stays alive, and gets the row's node there.
    With `folding`, a row that has a certain derivation gets the node TRUE.
    Returns False, and changes nothing, if the table lacks room.
    """
    n, alive = code[code[at + b.FRAME] + b.ROWS], code[code[at + b.FRAME] + b.ALIVE]
    kind, out, tags, first_tag = code[at + b.ARGS + 1], code[at + b.ARGS + 2], code[at + b.ARGS + 3], at + b.ARGS + 6
    folding, found, product = code[at + b.ARGS + 4], int64(0), chunk
    if code[at + b.ARGS + 5]:
        fresh = h.append(table, data, code, first_tag + tags, n, alive, found, chunk)
    else:
        h.find(table, table, data, code, first_tag + tags, n, alive, found, chunk)
        fresh = h.add_missing(table, data, code, first_tag + tags, n, alive, found, chunk)
    rows, width = h.rows_of(table), table[h.WIDTH]
    tagged = width > table[h.KEY_COUNT]
    if fresh < 0 or (not tagged and out < 0):
        return fresh >= 0
    for i in range(n if tagged else 0):
        data[product + i] = data[code[first_tag] + i] if tags > 1 else TRUE
    for tag in range(1, tags - 1):
        # Neighbouring rows come from the same partial derivation, so they share its product.
        left = right = node = -1
        for i in range(n):
            if data[alive + i]:
                x, y = data[product + i], data[code[first_tag + tag] + i]
                if x != left or y != right:
                    left, right, node = x, y, x + y - TRUE
                    if x != TRUE and y != TRUE:
                        node = _new_node(graph, PRODUCT)
                        _derive(graph, node, x, y)
                data[product + i] = node
    for i in range(n):
        row = data[found + i]
        if tagged and row >= 0:
            x, y = data[product + i], data[code[first_tag + tags - 1] + i] if tags else TRUE
            certain = folding and x == TRUE and y == TRUE
            if row == fresh:
                rows[row * width + width - 1] = TRUE if certain else _new_node(graph, kind)
            head = rows[row * width + width - 1]
            if head != TRUE:
                _derive(graph, head, x, y)  # Even if it is certain: earlier derivations may use this node.
            if certain:
                rows[row * width + width - 1] = TRUE
            if out >= 0:
                data[out + i] = head
        if out >= 0:
            data[alive + i] = row == fresh
        fresh += row == fresh
    return True
