"""A Parquet file, or a folder of them as Spark and pandas write it, as a table."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from pecten.errors import data_error
from pecten.io.cells import arrow_copy
from pecten.io.frames import arrow_table
from pecten.io.source import SourceTable
from pecten.runtime.reading import SizeLimit, read_whole

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LOGS = ("_delta_log", ".hoodie")


def is_parquet(data: bytes) -> bool:
    """Whether these are the contents of a Parquet file."""
    return data.startswith(b"PAR1") and data.endswith(b"PAR1")


def parquet_file(path: str, data: bytes) -> SourceTable:
    """The table in a file's contents."""
    with _reading(path):
        return arrow_table(_read(data), path)


def parquet_folder(path: str, only_first_row: bool = False) -> SourceTable:
    """The rows of all the files in a folder. Each sub-folder `name=value` on the way to a file gives a column."""
    files = _parts(path)
    SizeLimit(path).check(sum(file.stat().st_size for file in files))
    tables, keys = [], {}
    for file in files[:1] if only_first_row else files:
        folders = [part.partition("=") for part in file.relative_to(path).parts[:-1]]
        keys = {unquote(name): unquote(value) for name, equals, value in folders if equals}
        with _reading(str(file)):
            table = _first_row(file) if only_first_row else _read(read_whole(file))
        for name, value in keys.items():
            if name not in table.column_names:
                cell = pa.scalar(None if value == _NO_PARTITION else value, pa.string())
                table = table.append_column(name, pa.repeat(cell, len(table)))
        tables.append(table)
    with _reading(path):
        whole = arrow_table(pa.concat_tables(tables, promote_options="permissive"), path)
    whole.has_order = not keys
    return whole


def parquet_preview(path: str) -> SourceTable:
    """The first row of a file or a folder."""
    if os.path.isdir(path):
        return parquet_folder(path, only_first_row=True)
    with _reading(path):
        return arrow_table(_first_row(path), path)


def _parts(path: str) -> list[Path]:
    if any(Path(path, log).exists() for log in _LOGS):
        message = f"{path} is a table with a log, so its files may hold rows that were deleted"
        raise data_error(
            "bad-table", message, "read it with its own library, and pass the frame or write it as Parquet"
        )
    files = [file for file in sorted(Path(path).rglob("*")) if file.is_file()]
    files = [file for file in files if not any(part[0] in "._" for part in file.relative_to(path).parts)]
    if not files:
        raise data_error("cannot-read", f"{path} is a folder without Parquet files", "name a file")
    return files


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise data_error("bad-table", f"cannot read {path}: {error}", "write it again as Parquet") from None


def _first_row(path: str | Path) -> Any:
    with parquet.ParquetFile(path) as file:
        return pa.Table.from_batches(list(islice(file.iter_batches(1), 1)), file.schema_arrow)


def _read(data: bytes) -> Any:
    """Arrow reads an INT96 timestamp in nanoseconds, which wrap outside the years 1678 to 2261."""
    buffer = arrow_copy(data)
    file = parquet.ParquetFile(pa.BufferReader(buffer))
    table = file.read()
    names = [column.path for column in file.schema if column.physical_type == "INT96"]
    for name in (name for name in names if table.column_names.count(name) == 1):
        coarse = parquet.ParquetFile(pa.BufferReader(buffer), coerce_int96_timestamp_unit="us").read([name])[0]
        if np.abs(coarse.drop_null().cast(pa.int64()).to_numpy()).max(initial=0) >= 2**63 // 1000:
            table = table.set_column(table.column_names.index(name), name, coarse)
    return table
