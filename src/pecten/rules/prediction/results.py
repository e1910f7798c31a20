"""Scored triples, and their table."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pecten.io.writing import csv_cell
from pecten.rules.files.captions import Captions
from pecten.rules.files.triples import COLUMNS
from pecten.rules.ruleset import Rule
from pecten.runtime.files import FilePath, suffix_of, write_text

LABEL_COLUMNS = tuple(f"{column}_label" for column in COLUMNS)


class ScoredTriple(NamedTuple):
    """A triple's score, and the best rule that predicts it. One that `is_known` is scored with its own edge hidden."""

    head: str
    relation: str
    tail: str
    score: float
    rule: Rule | None
    is_known: bool = False


class ScoredTriples(list[ScoredTriple]):
    """A list of `ScoredTriple`. `note` says in what way it is approximate, and is empty if it is not."""

    def __init__(self, triples: Iterable[ScoredTriple] = (), captions: Captions | None = None, note: str = "") -> None:
        super().__init__(triples)
        self.note, self._captions = note, captions or Captions()
        self._columns = [*COLUMNS, "score", "rule", *(LABEL_COLUMNS if captions else ())]

    def records(self) -> Iterator[dict[str, Any]]:
        """A dictionary for each triple, with its rule as text, and its labels if there are any."""
        shown, texts = self._captions.shown, dict[Rule | None, str]({None: ""})
        columns = self._columns + ["known"] * self._is_mixed()
        for each in self:
            if each.rule is not None and each.rule not in texts:
                texts[each.rule] = str(each.rule.renamed(shown)).rstrip()
            record = dict(zip(COLUMNS, each)) | dict(zip(LABEL_COLUMNS, map(shown, each[:3])))
            record |= {"score": each.score, "rule": texts[each.rule], "known": each.is_known}
            yield {column: record[column] for column in columns}

    def _is_mixed(self) -> bool:
        return len({each.is_known for each in self}) > 1

    def lines(self, delimiter: str = "\t") -> Iterator[str]:
        """The records as delimited text with a header."""
        yield delimiter.join(self._columns + ["known"] * self._is_mixed()) + "\n"
        for record in self.records():
            yield delimiter.join(_cell(value, delimiter) for value in record.values()) + "\n"

    def save(self, path: FilePath) -> None:
        """Write the records: as CSV or JSON if the name ends so, and otherwise with tabs."""
        if suffix_of(path) == ".json":
            write_text(path, [json.dumps(list(self.records()), ensure_ascii=False), "\n"])
        else:
            write_text(path, self.lines("," if suffix_of(path) == ".csv" else "\t"))


def _cell(value: Any, delimiter: str) -> str:
    if isinstance(value, str):
        return csv_cell(value, delimiter) if value else ""
    return str(value).lower() if isinstance(value, bool) else f"{value:.6g}"
