"""A few new rows against a large table that lacks the index for them.

One pass over a column costs a fraction of an index. So the first updates sift out the rows that could match, and
join those instead; the index is built once that has cost about as much.
"""

from itertools import pairwise

import numpy as np

from pecten.engine.plan.steps import Expand, Probe, Scratch, Step, Store
from pecten.engine.storage import hashing as h
from pecten.engine.storage.table import Table
from pecten.engine.vm import bytecode as b
from pecten.runtime.jit import Array, inline, lean_kernel, uint64
from pecten.runtime.pointers import bytes_at, stack_address, words
from pecten.runtime.slots import home, mixed
from pecten.runtime.threads import in_parts

MOST_SIFTS = 16
LEAST_RATIO = 500  # How many times as large as the new rows a table must be.
_BITS = 16
_WORDS = 1 << _BITS - 3


def _is_worth_sifting(table: Table, few: int) -> bool:
    worth = len(table) > LEAST_RATIO * few and table.sifts < MOST_SIFTS
    table.sifts += worth
    return worth


@inline
def _place(word: int) -> int:
    return home(mixed(0, word), _BITS)


@lean_kernel
def _mark(rows: Array, column: int, wanted: Array, passes: Array, part: int, parts: int) -> None:
    present = bytes_at(stack_address(_WORDS), 1 << _BITS)
    for place in range(1 << _BITS):
        present[place] = 0
    for word in wanted:
        present[_place(word)] = 1
    values, width = words(rows), rows.shape[1]
    for row in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
        passes[uint64(row)] = present[_place(values[row * width + column])]


def _sifted(table: Table, wanted: dict[int, Array]) -> Table:
    """The rows whose value in each of some columns is among the wanted ones, and a few others."""
    rows = table.rows
    for column, values in wanted.items():
        passes = np.empty(len(rows), np.bool_)
        in_parts(_mark, len(rows), rows, column, np.ascontiguousarray(values), passes)
        rows = rows.compress(passes, axis=0)
    found = Table(table.arity)
    found.add(rows.T)
    found.publish()
    return found


def add_few(table: Table, columns: Array) -> None:
    """`table.add`, which may leave a table unhashed."""
    if table.slots is not None or not _is_worth_sifting(table, columns.shape[1]):
        table.add(columns)
        return
    found = _sifted(table, dict(enumerate(columns)))
    known = len(found)
    found.add(columns)
    table.append(found.columns[:, known:])


def stand_ins(steps: list[Step], tables: dict[str, Table]) -> dict[Store, Table]:
    """Have a pipeline that starts from new rows probe sifted tables, wherever those rows give a key. Returns them."""
    scan, found = steps[0], dict[Store, Table]()
    assert isinstance(scan, Expand) and isinstance(scan.store, str)
    new = tables[scan.store].rows[tables[scan.store].header[h.OLD] :]
    given = {variable: new[:, column] for column, variable in scan.loads}
    for probe, following in pairwise(steps):
        if isinstance(probe, Probe) and isinstance(probe.store, str):
            table = tables[probe.store]
            wanted = {column: given[key] for column, key in zip(probe.columns, probe.keys) if key in given}
            if wanted and not table.has_index(probe.columns, probe.counted) and _is_worth_sifting(table, len(new)):
                probe.store, probe.known = Scratch(table.arity, False), None
                found[probe.store] = _sifted(table, wanted)
                if isinstance(following, Expand) and following.walk == b.CHAIN and following.ends == (probe.out,):
                    following.store = probe.store
    return found
