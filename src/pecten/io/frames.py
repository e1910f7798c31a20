"""Data frames, series, arrays and tensors as tables. PyArrow is imported only for columns that NumPy cannot hold."""

from typing import Any

import numpy as np

from pecten.errors import PectenError, data_error
from pecten.io.source import SourceTable

_PLAIN_COLUMNS = "give columns of numbers, booleans, text, dates or durations"


def is_table(given: Any) -> bool:
    """Whether `given` holds typed columns. An array or a series of Python objects is a list of rows."""
    if isinstance(given, np.ndarray):
        return given.dtype != object and given.ndim in (1, 2)
    if _is_pandas(given):
        return given.ndim == 2 or given.dtype != object
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__") or _is_lazy(given)


def _is_pandas(given: Any) -> bool:
    return hasattr(given, "iloc")


def _is_lazy(given: Any) -> bool:
    return hasattr(given, "collect_schema") and hasattr(given, "collect")


def python_table(given: Any, origin: str, first_row: int = 1) -> SourceTable:
    """The columns of anything that `is_table` accepts."""
    try:
        if isinstance(given, np.ndarray):
            table = _numpy_table(given, origin)
        elif _is_pandas(given):
            table = _pandas_table(given, origin)
        else:
            table = arrow_table(given.collect() if _is_lazy(given) else given, origin)
    except (PectenError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a column that it cannot hand over.
        raise data_error("bad-table", f"{origin}: cannot read the table: {error}", _PLAIN_COLUMNS) from error
    table.first_row = first_row
    return table


def _numpy_table(array: Any, origin: str) -> SourceTable:
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    if array.dtype.names and array.ndim == 1:
        return SourceTable(origin, list(array.dtype.names), [array[name] for name in array.dtype.names])
    columns = [array] if array.ndim == 1 else list(array.T)
    return SourceTable(origin, [""] * len(columns), columns)


def _pandas_table(frame: Any, origin: str) -> SourceTable:
    """The levels of the index that have names come first, as `reset_index` puts them."""
    series = list(frame.items()) if frame.ndim == 2 else [(frame.name, frame)]
    names = [name for name, _ in series]
    levels = [(name, place) for place, name in enumerate(frame.index.names) if name is not None and name not in names]
    series[:0] = [(name, frame.index.get_level_values(place)) for name, place in levels]
    names = ["" if name is None else str(name) for name, _ in series]
    return SourceTable(origin, names, [_pandas_column(column) for _, column in series], len(levels))


def _pandas_column(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    import pyarrow as pa

    try:
        column = pa.array(series)
    except (pa.ArrowException, TypeError):  # Sparse columns, and categories of mixed types.
        return np.asarray(series)
    if isinstance(column.type, pa.BaseExtensionType):  # Periods and intervals, which Arrow stores as bare numbers.
        return np.asarray(series, object)
    return _plain(column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column]))


def arrow_table(given: Any, origin: str) -> SourceTable:
    """The columns of an Arrow table, stream or array, with any index that pandas stored in it."""
    import pyarrow as pa

    if hasattr(given, "to_arrow") and hasattr(given, "dtypes"):
        given = _without_polars_types(given)
    if isinstance(given, pa.Table | pa.RecordBatch):
        table = pa.table(given)
        return _with_index(origin, table.column_names, list(map(_plain, table.columns)), table.schema.pandas_metadata)
    whole = pa.chunked_array(given if hasattr(given, "__arrow_c_stream__") else [pa.array(given)])
    if not pa.types.is_struct(whole.type):
        return SourceTable(origin, [""], [_plain(whole)])
    return SourceTable(origin, [field.name for field in whole.type], list(map(_plain, whole.flatten())))


def _without_polars_types(frame: Any) -> Any:
    """Arrow has no integers of 128 bits, so they travel as text."""
    wide = [name for name, kind in zip(frame.columns, frame.dtypes) if str(kind) in ("Int128", "UInt128")]
    return frame.cast(dict.fromkeys(wide, str)) if wide else frame


def _with_index(origin: str, names: list[str], columns: list[Any], about: Any) -> SourceTable:
    """Pandas stores its index after the columns, or a range of numbers only in the metadata."""
    index: list[tuple[str, Any]] = []
    for level in about.get("index_columns", ()) if isinstance(about, dict) else ():
        if isinstance(level, dict) and level.get("name") is not None and level["name"] not in names:
            numbers = range(level["start"], level["stop"], level["step"])
            if columns and len(numbers) == len(columns[0]):
                index.append((str(level["name"]), np.arange(numbers.start, numbers.stop, numbers.step)))
        elif level in names:
            place = names.index(level)
            index.append((names.pop(place), columns.pop(place)))
    kept = [(name, column) for name, column in [*index, *zip(names, columns)] if not name.startswith("__index_level_")]
    indexes = sum(not name.startswith("__index_level_") for name, _ in index)
    return SourceTable(origin, [name for name, _ in kept], [column for _, column in kept], indexes)


def _plain(column: Any) -> Any:
    """Without the encodings for which Arrow lacks kernels, such as the views in which Polars hands text over."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if pa.types.is_dictionary(column.type):
        if pa.types.is_string_view(column.type.value_type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
