"""What every source of rows becomes before its columns are matched and converted."""

from typing import Any

import numpy as np


class SourceTable:
    """The named columns of a file, a frame or an array.

    A column is a NumPy array or a chunked Arrow array, and one without a name has the name "". The first `indexes`
    columns are a pandas index, which may or may not be data. Errors start with `origin`, and number the rows from
    `first_row`. Without `has_order`, the positions of the columns mean nothing.
    """

    def __init__(self, origin: str, names: list[str], columns: list[Any], indexes: int = 0, first_row: int = 1) -> None:
        self.origin = origin
        self.names = names
        self.indexes = indexes
        self.first_row = first_row
        self.names_at = origin  # For errors about the names.
        self.has_order = True
        self._columns = columns

    @property
    def columns(self) -> list[Any]:
        """One column for each name."""
        return self._columns

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.columns[0]) if self.columns else 0

    def first_value(self, column: int) -> Any:
        """A column's first value as a Python object, or None if there are no rows."""
        values = self.columns[column][:1]
        if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")  # Finer units would come as integers.
        try:
            return next(iter(python_values(values)), None)
        except (OverflowError, ValueError):  # A date that Python cannot hold.
            return None

    def where(self, row: int, column: int | None = None) -> str:
        """A row or a cell, as an error names it."""
        place = f"{self.origin}, row {row + self.first_row}"
        if column is None:
            return place
        return f"{place}, column `{self.names[column]}`" if self.names[column] else f"{place}, column {column + 1}"


def python_values(column: Any) -> list[Any]:
    """A column as a list, with None for what is missing or masked."""
    return column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
