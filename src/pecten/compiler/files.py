"""The files that relations are read from and written to, and their options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pecten.errors import Span, compile_error, suggest
from pecten.runtime.files import suffix_of

PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".facts", ".txt", *PARQUET_SUFFIXES)
_OPTIONS: dict[str, tuple[str, type]] = {
    "deliminator": ("delimiter", str),
    "delimiter": ("delimiter", str),
    "header": ("header", bool),
    "has_header": ("header", bool),
    "has_probability": ("has_probability", bool),
    "fields": ("fields", tuple),
    "keys": ("keys", tuple),
    "day_first": ("day_first", bool),
}


@dataclass(frozen=True, slots=True)
class TableFile:
    """The path and the options of a `@file`, and the names that its relation declares for its columns."""

    path: str
    delimiter: str | None = None
    header: bool | None = None  # None if it is not stated.
    has_probability: bool | None = None  # Likewise.
    fields: tuple[str, ...] | None = None
    keys: tuple[str, ...] | None = None
    day_first: bool | None = None
    span: Span | None = None
    declared_names: tuple[str | None, ...] = ()

    @property
    def is_parquet(self) -> bool:
        """Whether it is a Parquet file, or a folder of them."""
        return suffix_of(self.path) in PARQUET_SUFFIXES or self.path.endswith("/")

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns that the options ask for by name."""
        return (self.keys or ()) + (self.fields or ())


def table_file(path: str, given: Mapping[str, Any], span: Span | None) -> TableFile:
    """A file with the `given` options, which are checked."""
    options: dict[str, Any] = {}
    for key, value in given.items():
        if key not in _OPTIONS:
            hint = suggest(key, _OPTIONS, f"the options are {', '.join(_OPTIONS)}")
            raise compile_error("bad-attribute", f"a file has no option `{key}`", span, hint)
        option, kind = _OPTIONS[key]
        if kind is tuple:
            value = tuple(value) if isinstance(value, list | tuple) else (value,)
            fine, hint = all(isinstance(name, str) for name in value), "give a column's name in quotes, or a list"
        elif kind is str:
            fine = isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n\0'
            hint = 'give one ASCII character, such as ";" or "\\t"'
        else:
            fine, hint = isinstance(value, bool), "give true or false"
        if not fine:
            raise compile_error("bad-attribute", f"the file option `{key}` has a wrong value", span, hint)
        options[option] = value
    if "fields" in options or "keys" in options:
        options["header"] = True
    return TableFile(path, span=span, **options)
