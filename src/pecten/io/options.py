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
    has_probability: bool = False
    keys: str | list[str] | None = None
    fields: list[str] | None = None
    day_first: bool | None = None

    def with_deliminator(self, deliminator: str | None) -> Self:
        return replace(self, deliminator=deliminator)

    def with_fields(self, fields: list[str] | None) -> Self:
        return replace(self, fields=fields)

    def with_keys(self, keys: str | list[str] | None) -> Self:
        return replace(self, keys=keys)

    def checked(self) -> TableFile:
        options = {name: value for name, value in vars(self).items() if name != "path" and value is not None}
        return table_file(os.fspath(self.path), options, None)
