"""The one rule that says which column of a table fills which column of a relation, and which holds the tags.

Columns go by name if the table has every wanted name, and otherwise by position. Names are compared without regard to
case, and a blank or a hyphen counts as `_`. A position that contradicts a name is refused.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pecten.errors import DataError, data_error, plural, suggest
from pecten.io.source import SourceTable

TAG_NAMES = ("probability", "probabilities", "prob", "probs", "proba", "tag")
BOUND_NAMES = ["lower", "upper"]
_ROW_NUMBER = re.compile(r"(unnamed:_\d+|index|id)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?|[-+]?inf|true|false", re.IGNORECASE)


class ColumnMatch(NamedTuple):
    """The table's column for each wanted one, and the column of tags if there is one."""

    places: list[int]
    tag: int | None


def folded(name: str) -> str:
    """The form in which names are compared."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def is_probability_name(name: str) -> bool:
    return is_tag_name(name) and not folded(name).endswith("tag")


def is_tag_name(name: str) -> bool:
    """Results call their tags `_probability` where the relation has a column `probability` of its own."""
    return folded(name).removeprefix("_") in TAG_NAMES


def is_row_number(name: str) -> bool:
    """Whether a column of this name usually just numbers the rows."""
    return bool(_ROW_NUMBER.fullmatch(folded(name)))


def is_number(cell: str) -> bool:
    """Whether a cell of text is a number or a boolean."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def place_of(table: SourceTable, name: str) -> int:
    """The column that is called `name`."""
    places = _places_called(table, name, range(len(table.names)))
    if len(places) > 1:
        raise _repeated(table, name)
    if not places:
        hint = suggest(name, table.names, f"its columns are {_listed(table.names) or 'missing'}")
        raise data_error("bad-table", f"{table.names_at}: there is no column `{name}`", hint)
    return places[0]


def match_columns(
    table: SourceTable, wanted: Sequence[str | None], has_tags: bool | None, advice: str, text_tags: bool = False
) -> ColumnMatch:
    """Match a table with the `wanted` names, of which any may be missing. `advice` is for a table of the wrong width.

    The tags are in a column called `probability` or `tag`. If `has_tags` is true, `stated_tag` finds them, and if it
    is false there are none. A `tag` column of words is data, unless `text_tags`.
    """
    tag = None
    if has_tags:
        tag = stated_tag(table, wanted)
    elif has_tags is None:
        tag = _named_tag(table, wanted, text_tags)
    others = [place for place in range(len(table.names)) if place != tag]
    if (places := _by_name(table, wanted, others)) is not None:
        if has_tags is None and tag is None:
            _refuse_bounds(table, places)
        return ColumnMatch(places, tag)
    if not table.has_order:
        message = (
            f"{table.names_at} is split into folders, which leaves its columns ({_listed(table.names)}) in no order"
        )
        raise data_error("bad-table", message, "use their names for the columns that you want")
    choices = [(others, tag)]
    if not has_tags:
        choices.append((list(range(len(table.names))), None))
    for columns, tag in choices:
        for places in ([place for place in columns if place >= table.indexes], columns):
            if len(places) == len(wanted):
                _check_positions(table, wanted, places)
                return ColumnMatch(places, tag)
    needed = plural(len(wanted), "column") + (" and the tags" if has_tags else "")
    named = f" ({_listed(table.names)})" if any(table.names) else ""
    message = f"{table.names_at}: expected {needed}, but the table has {len(table.names)}{named}"
    raise data_error("bad-table", message, advice)


def stated_tag(table: SourceTable, wanted: Sequence[str | None]) -> int:
    """The tags of a table that is said to have some: a spare column `probability`, or else the first column."""
    named = _named_tag(table, wanted, False)
    if named is not None and not folded(table.names[named]).endswith("tag"):
        return named
    if table.indexes and len(table.names) - table.indexes >= len(wanted):
        return min(table.indexes, len(table.names) - 1)
    return 0


def spare_first_column(table: SourceTable, wanted: Sequence[str | None]) -> int | None:
    """The first column, if it is the only one too many and could hold tags that lack their usual name."""
    first, everything = table.indexes, range(len(table.names))
    if first == len(table.names) or _named_tag(table, wanted, False) is not None:
        return None
    if table.names[first] and is_row_number(table.names[first]):
        return None
    places = _by_name(table, wanted, everything)
    if places is None:
        return first if len(table.names) - first == len(wanted) + 1 else None
    return first if [place for place in everything[first:] if place not in places] == [first] else None


def _places_called(table: SourceTable, name: str, among: Sequence[int]) -> list[int]:
    exact = [place for place in among if table.names[place] == name]
    return exact or [place for place in among if folded(table.names[place]) == folded(name)]


def _by_name(table: SourceTable, wanted: Sequence[str | None], among: Sequence[int]) -> list[int] | None:
    found = [_places_called(table, name, among) if name else [] for name in wanted]
    if not found or not all(found) or len({places[0] for places in found}) < len(found):
        return None
    for name, places in zip(wanted, found):
        if len(places) > 1:
            raise _repeated(table, name or "")
    return [places[0] for places in found]


def _named_tag(table: SourceTable, wanted: Sequence[str | None], text_tags: bool) -> int | None:
    declared = {folded(name) for name in wanted if name}
    spare = [place for place, name in enumerate(table.names) if is_tag_name(name) and folded(name) not in declared]
    probabilities = [place for place in spare if is_probability_name(table.names[place])]
    if len(probabilities) > 1:
        raise _repeated(table, "probability")
    if probabilities:
        return probabilities[0]
    for place in spare:
        value = table.first_value(place)
        if text_tags or not isinstance(value, str) or is_number(value):
            return place
    return None


def _check_positions(table: SourceTable, wanted: Sequence[str | None], places: list[int]) -> None:
    declared = [folded(name) if name else None for name in wanted]
    for position, place in enumerate(places):
        name = folded(table.names[place])
        if name in declared and name != declared[position]:
            message = (
                f"{table.names_at}: by position `{table.names[place]}` would be column {position + 1}, "
                f"but by name it is column {declared.index(name) + 1}"
            )
            hint = f"the columns are ({', '.join(name or '_' for name in wanted)}); give the table's all those names"
            raise data_error("bad-table", message, hint)


def _refuse_bounds(table: SourceTable, places: list[int]) -> None:
    """Without its bounds, each row of a result of `bounds` would be certain."""
    if table.names[:2] == BOUND_NAMES and sorted(places) == list(range(2, len(table.names))):
        message = f"{table.names_at}: there are `lower` and `upper` bounds, but a fact has one probability"
        raise data_error("bad-table", message, "call one of them `probability`, or leave both out")


def _repeated(table: SourceTable, name: str) -> DataError:
    return data_error("bad-table", f"{table.names_at}: there are several columns called `{name}`", "rename all but one")


def _listed(names: list[str]) -> str:
    return ", ".join(name[:40] for name in names[:20])
