"""The form of what a user's predicate yields: rows, or pairs of a tag and a row."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pecten.errors import DataError, data_error, plural
from pecten.foreign import markers

_SEQUENCES = (tuple, list)


def snapshot(answer: Any) -> Any:
    """An answer without lists, which the generator might change after it has yielded them."""
    if type(answer) is tuple and list not in map(type, answer):
        return answer
    if isinstance(answer, _SEQUENCES):
        return tuple(tuple(part) if isinstance(part, list) else part for part in answer)
    return answer


@dataclass(frozen=True, slots=True)
class AnswerForm:
    """What the predicate `name` has declared that it yields."""

    name: str
    width: int
    tag_type: str

    def read(self, answers: list[Any], reject: Callable[[str], None]) -> list[Any]:
        """The well-formed answers. A bad row is rejected, as in Scallop, but a tag is never lost: that is an error."""
        if self._are_plain(answers):
            return answers
        read_one = self._untagged if self.tag_type == markers.none else self._tagged
        found = []
        for answer in answers:
            if (well_formed := read_one(answer)) is not None:
                found.append(well_formed)
            else:
                reject(f"{repr(answer)[:60]} does not have a row of {plural(self.width, 'value')}")
        return found

    def _are_plain(self, answers: list[Any]) -> bool:
        """Whether they all have the usual form, and so need no reading."""
        if self.tag_type in markers.EXCLUSIVE_TAG_KINDS:
            return False
        tagged, width = self.tag_type != markers.none, self.width
        for answer in answers:
            if type(answer) is not tuple:
                return False
            has_tag = len(answer) == 2 and type(answer[1]) is tuple
            if has_tag != tagged or len(answer[1] if tagged else answer) != width:
                return False
        return True

    def _row(self, row: Any) -> tuple[Any, ...] | None:
        if isinstance(row, tuple):
            return row if len(row) == self.width else None
        return (row,) if self.width == 1 and row is not None else None

    def _untagged(self, answer: Any) -> tuple[Any, ...] | None:
        if not (_is_pair(answer) and isinstance(answer[1], tuple)):
            return self._row(answer)
        tag, row = answer
        if tag is not None:
            raise self._error(answer, "it declares no tags", "annotate it `Facts[float, …]`, or pass `tag_type=float`")
        return self._row(row)

    def _tagged(self, answer: Any) -> tuple[Any, tuple[Any, ...]] | None:
        if answer is None:
            return None
        if not _is_pair(answer):
            raise self._error(answer, "it declares tags", "yield `(tag, row)`; a tag of None means certain")
        row = self._row(answer[1])
        if row is None:
            return None
        if self.tag_type not in markers.EXCLUSIVE_TAG_KINDS:
            return answer[0], row
        return self._weight_and_group(answer), row

    def _weight_and_group(self, answer: tuple[Any, Any]) -> tuple[Any, int | None]:
        tag = answer[0]
        if tag is None:
            return None, None
        try:
            weight, group = (None, tag) if self.tag_type == markers.exclusion else tag
            return weight, None if group is None else operator.index(group)
        except (TypeError, ValueError):
            form = "group" if self.tag_type == markers.exclusion else "(probability, group)"
            hint = f"yield `({form}, row)`, where rows with the same whole number as their group exclude each other"
            raise self._error(answer, f"its `tag_type` is `{self.tag_type}`", hint) from None

    def _error(self, answer: Any, declared: str, hint: str) -> DataError:
        message = f"the foreign predicate `{self.name}` yielded {repr(answer)[:60]}, but {declared}"
        return data_error("bad-tag", message, hint)


def _is_pair(answer: Any) -> bool:
    return isinstance(answer, tuple) and len(answer) == 2
