"""One result for each distinct row of arguments."""

from collections.abc import Callable

import numpy as np

from pecten.engine.storage.table import Table
from pecten.runtime.jit import Array


class ArgumentMemo:
    """`results[:, i]` belongs to row i of `arguments`. It holds a word, and whether there is one."""

    def __init__(self, arity: int, charge: Callable[[int], None]) -> None:
        self.arguments = Table(arity, charge=charge)
        self.results: Array = np.empty((2, 0), np.int64)
        self._known = 0

    def add(self, columns: Array) -> tuple[Array, Array]:
        """The place of each row, and the columns of those rows that are new."""
        self._known = len(self.arguments)
        places = self.arguments.add(columns)
        return places, self.arguments.columns[:, self._known :]

    def store(self, words: Array, succeeded: Array) -> None:
        """Give the rows that were new in the latest `add` their results: a word for each that succeeded."""
        first, end = self._known, len(self.arguments)
        if end > self.results.shape[1]:
            larger = np.zeros((2, self.arguments.capacity), np.int64)
            larger[:, :first] = self.results[:, :first]
            self.results = larger
        self.results[1, first:end] = succeeded
        self.results[0, first:end][succeeded] = words
