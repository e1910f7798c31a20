"""Many rows as text, with each distinct value formatted once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.pool import Pool, factorized

CHUNK_ROWS = 1 << 18


class TextColumn(NamedTuple):
    """Row i reads `texts[places[i]]`."""

    texts: Sequence[str]
    places: Array

    def cells(self) -> list[str]:
        """The text of each row."""
        return [self.texts[place] for place in self.places.tolist()]


def text_column(pool: Pool, words: Array, kind: t.Type, render: Callable[[Any, t.Type], str]) -> TextColumn:
    """`render` is not asked about integers, which read the same in every format."""
    distinct, places = factorized(words)
    values = pool.decode(distinct, kind)
    return TextColumn(list(map(str, values)) if kind.bit & t.INTEGER else [render(v, kind) for v in values], places)


def joined_rows(columns: Sequence[TextColumn], around: Sequence[str], rows: int, between: str = "") -> Iterator[str]:
    """The rows in chunks. `around` has the text before each column, and then the text after the last."""
    if not columns:
        yield between.join([around[0]] * rows)
        return
    endings = [*around[1:-1], around[-1] + between + around[0]]
    pieces = [np.array([text + end for text in column.texts], object) for column, end in zip(columns, endings)]
    for start in range(0, rows, CHUNK_ROWS):
        cells = np.empty((min(CHUNK_ROWS, rows - start), len(columns)), object)
        for place, (column, texts) in enumerate(zip(columns, pieces)):
            cells[:, place] = texts[column.places[start : start + CHUNK_ROWS]]
        text = "".join(cells.ravel().tolist())
        yield (between if start else "") + around[0] + text[: len(text) - len(between + around[0])]
