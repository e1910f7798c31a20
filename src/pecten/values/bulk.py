"""Long lists of Python tuples to words and back, without a Python step for each value.

Only the plainest values are read here. Whatever else a column holds is left to `column_words`, which also names
what is wrong with it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from pecten.runtime.intrinsics import python_api as api
from pecten.runtime.jit import Array, inline, int64, lean_kernel
from pecten.runtime.pointers import Pointer, real_of, stack_address, word_of, words, words_at
from pecten.values import text_store
from pecten.values import types as t
from pecten.values.pool import Pool, factorized, float_words
from pecten.values.python import to_python

MANY = 256  # From this many rows on, a kernel is worth loading.
AT_ONCE = 1 << 14
INTEGER, UNSIGNED, FLOAT, TEXT, OTHER = range(5)
_TUPLE, _LIST, _INT, _FLOAT, _STR, _NONE, _SURROGATES = range(7)
_ERRORS = np.frombuffer(b"surrogatepass\0", np.uint8)
_KNOWN = np.array([*map(id, (tuple, list, int, float, str, None)), _ERRORS.ctypes.data])


def _form(kind: t.Type) -> int:
    if kind.bit & t.INTEGER and not kind.interned:
        return UNSIGNED if kind.bit & t.FULL_WORD_UNSIGNED else INTEGER
    if kind.bit & t.FLOAT:
        return FLOAT
    return TEXT if kind.bit & t.TEXT else OTHER


def common_length(rows: list[Any]) -> int | None:
    """The length of every row, if they are all tuples or lists of one length."""
    if len(rows) < MANY or type(rows) is not list:
        lengths = set(map(len, rows)) if {tuple, list}.issuperset(map(type, rows)) else set()
        return lengths.pop() if len(lengths) == 1 else None
    length = _common_length(id(rows), _KNOWN)
    return None if length < 0 else length


def plain_columns(rows: list[Any], kinds: Sequence[t.Type], pool: Pool) -> tuple[Array, list[int]] | None:
    """The words of `rows`, and the columns that are still to be read; or None if the rows are few or misshapen."""
    if len(rows) < MANY or type(rows) is not list:
        return None
    columns, forms = np.empty((len(kinds), len(rows)), np.int64), np.array(list(map(_form, kinds)), np.int64)
    sizes = np.empty((len(kinds), min(len(rows), AT_ONCE)), np.int64)
    for first in range(0, len(rows), AT_ONCE):
        some = rows[first : first + AT_ONCE]  # It keeps the strings alive until the pool has their bytes.
        if not _read(id(some), _KNOWN, forms, columns, first, sizes):
            return None
        for column in np.flatnonzero(forms == TEXT).tolist():
            pool.encode_at(columns[column, first : first + len(some)], sizes[column, : len(some)])
    ranges = zip(kinds, forms.tolist(), columns.min(1).tolist(), columns.max(1).tolist())
    for column, (kind, form, low, high) in enumerate(ranges):
        if kind is t.F32 and form == FLOAT:
            columns[column] = float_words(columns[column].view(np.float64), kind)
            if np.isinf(columns[column].view(np.float64)).any():  # It may have been finite.
                forms[column] = OTHER
        elif form <= UNSIGNED and not kind.low <= low <= high <= kind.high:
            forms[column] = OTHER
    return columns, np.flatnonzero(forms == OTHER).tolist()


@inline
def _length(row: int, known: Pointer) -> int:
    kind = api.type_of(row)
    if kind == known[_TUPLE]:
        return api.tuple_size(row)
    return api.list_size(row) if kind == known[_LIST] else -1


@lean_kernel
def _common_length(rows: int, known: Array) -> int:
    state, length = api.enter(), -1
    for i in range(api.list_size(rows)):
        own = _length(api.list_item(rows, i), words(known))
        length = own if i == 0 or own == length else -1
        if length < 0:
            break
    api.leave(state)
    return length


@lean_kernel
def _read(rows: int, known_array: Array, forms: Array, columns: Array, first: int, sizes: Array) -> bool:
    """A text gives its address and size. A column with any value that is not plain gets the form OTHER."""
    known, size, shapely = words(known_array), stack_address(1), True
    state = api.enter()
    for i in range(api.list_size(rows)):
        row = api.list_item(rows, i)
        shapely = _length(row, known) == len(forms)
        if not shapely:
            break
        is_tuple = api.type_of(row) == known[_TUPLE]
        for column in range(len(forms)):
            value = api.tuple_item(row, column) if is_tuple else api.list_item(row, column)
            form, word = forms[column], 0
            kind = api.type_of(value)
            if form <= UNSIGNED and kind == known[_INT]:
                word = api.as_integer(value)
                plain = word != -1 or not api.has_error()
            elif form == FLOAT and (kind == known[_FLOAT] or kind == known[_INT]):
                number = api.as_float(value)
                word, plain = word_of(number + 0.0), number == number and (number != -1 or not api.has_error())
            elif form == TEXT and kind == known[_STR]:
                word = api.as_utf8(value, size)
                sizes[column, i], plain = words_at(size, 1)[0], word != 0
            else:
                plain = form == OTHER
            if not plain:
                api.clear_error()
                forms[column] = OTHER
            columns[column, first + i] = word
    api.leave(state)
    return shapely


def python_rows(pool: Pool, columns: Array, kinds: Sequence[t.Type], count: int) -> Iterator[tuple[Any, ...]]:
    """The rows of `columns[arity, count]` as users read them. Equal values are one object wherever that is cheap."""
    if count < MANY or t.TENSOR in kinds:
        return zip(*[to_python(pool, *pair) for pair in zip(columns, kinds)]) if kinds else iter([()] * count)
    return chain.from_iterable(_in_lists(pool, columns, kinds))


def _in_lists(pool: Pool, columns: Array, kinds: Sequence[t.Type]) -> Iterator[list[tuple[Any, ...]]]:
    count, sources, made, settings = columns.shape[1], list(columns), list[list[Any]](), []
    for column, kind in enumerate(kinds):
        low, high = int(columns[column].min()), int(columns[column].max())
        if _form(kind) == OTHER:
            distinct, sources[column] = factorized(columns[column])
            made.append(to_python(pool, distinct, kind))
            low = 0
        else:
            made.append([None] * (high - low + 1) if high - low < (4 * count if kind.interned else count // 2) else [])
        settings.append(
            (_form(kind), id(made[-1]) if made[-1] else 0, low, sources[column].ctypes.data, sources[column].strides[0])
        )
    plan = np.array(settings, np.int64).reshape(-1, 5)
    for first in range(0, count, AT_ONCE):
        rows: list[Any] = [None] * min(AT_ONCE, count - first)
        if not _write(id(rows), _KNOWN, plan, first, pool.texts.header):
            raise MemoryError
        yield rows


@inline
def _new_value(form: int, word: int, texts: Pointer, known: Pointer) -> int:
    if form == TEXT:
        address, size = text_store.located(texts, word)
        return api.new_text(address, size, known[_SURROGATES])
    if form == FLOAT:
        return api.new_float(real_of(word))
    return api.new_integer(word) if form == INTEGER else api.new_unsigned(word)


@lean_kernel
def _write(rows: int, known_array: Array, plan: Array, first: int, texts: Array) -> bool:
    """`plan` has for each column: its form, a list of the values made so far or 0, that list's first word, and the
    address and stride of its words."""
    known, fine = words(known_array), True
    state = api.enter()
    for i in range(api.list_size(rows)):
        row = api.new_tuple(len(plan))
        fine = row != 0
        if fine:
            for column in range(len(plan)):
                made, word = plan[column, 1], words_at(plan[column, 3] + (first + i) * plan[column, 4], 1)[0]
                value = api.list_item(made, word - plan[column, 2]) if made else known[_NONE]
                if value == known[_NONE]:
                    value = _new_value(plan[column, 0], word, words(texts), known)
                    if made and value:
                        api.set_list_item(made, word - plan[column, 2], value)
                if made:
                    api.hold(value)
                api.set_tuple_item(row, int64(column), value)
                fine &= value != 0
        if row:
            api.untrack(row)  # It holds no container, so the collector need never visit it.
            api.set_list_item(rows, i, row)
        if not fine:
            api.clear_error()
            break
    api.leave(state)
    return fine
