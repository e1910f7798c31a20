"""How `add_relation(load_csv=…)` is to read a file."""

import os
from dataclasses import dataclass, replace
from typing import Self

from pecten.compiler.files import TableFile, table_file


@dataclass
class CSVFileOptions:
    """The options of `@file`. `deliminator` is scallopy's spelling."""

    path: str | os.PathLike[str]
    deliminator: str | None = None
    has_header: bool | None = None
    has_probability: bool | None = None
    keys: str | list[str] | None = None
    fields: list[str] | None = None
    day_first: bool | None = None

    def with_deliminator(self, deliminator: str | None) -> Self:
        """A copy with this delimiter."""
        return replace(self, deliminator=deliminator)

    def with_fields(self, fields: list[str] | None) -> Self:
        """A copy that takes these columns, in this order."""
        return replace(self, fields=fields)

    def with_keys(self, keys: str | list[str] | None) -> Self:
        """A copy that gives a tuple (keys, column name, cell) for each other column of each row."""
        return replace(self, keys=keys)

    def checked(self) -> TableFile:
        """The options as the compiler keeps them. Raises an error if one has a wrong value."""
        options = {name: value for name, value in vars(self).items() if name != "path" and value is not None}
        return table_file(os.fspath(self.path), options, None)
