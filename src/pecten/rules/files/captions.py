"""The labels that people read in place of names. Here they are *captions*, since a label is a directed relation."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

from pecten.errors import data_error
from pecten.io.delimited import DelimitedText
from pecten.io.dialects import RowShape
from pecten.io.matching import folded
from pecten.rules.files.rdf import FORMATS, read_rdf
from pecten.runtime.files import FilePath, suffix_of
from pecten.runtime.reading import read_whole

CaptionSource: TypeAlias = Mapping[str, str] | FilePath | None

_SHAPE = "write a name and its label on each line"
# Of several such headings, the first in this order counts.
_NAME_HEADINGS = ("id", "iri", "uri", "identifier", "entity", "relation", "item", "name")
_LABEL_HEADINGS = ("label", "name", "title", "text")
_LAST_PART = re.compile(r"(?:https?|file)://.*[/#]([^/#]+)/?")
_TYPED_LITERAL = re.compile(r'(".*")\^\^<[^>]*>')


def read_captions(source: CaptionSource) -> dict[str, str]:
    """From a mapping, an RDF file, or a table of names and labels."""
    if source is None or isinstance(source, Mapping):
        return {str(name): str(caption) for name, caption in (source or {}).items()}
    if not isinstance(source, str | os.PathLike):
        raise data_error("bad-option", f"`labels` is a {type(source).__name__}", "give a dictionary or a path")
    path, data = os.fspath(source), read_whole(source)
    if suffix_of(path) in FORMATS:
        return read_rdf(path, data)[1]
    text = DelimitedText(path, data, RowShape(2, _is_heading, lambda cells: True, _SHAPE, _SHAPE))
    places = _name_and_label(text.names) or (0, 1)
    pairs = zip(*(text.columns[place].to_pylist() for place in places)) if text.rows else ()
    return {name.strip(): caption.strip() for name, caption in pairs if caption.strip()}


def _is_heading(cells: list[str]) -> bool:
    return _name_and_label(cells) is not None


def _name_and_label(cells: list[str]) -> tuple[int, int] | None:
    """The places of the two columns, if these cells are headings for them."""
    headings = [folded(cell) for cell in cells]
    names = [headings.index(each) for each in _NAME_HEADINGS if each in headings]
    labels = [headings.index(each) for each in _LABEL_HEADINGS if each in headings]
    return next(((name, label) for name in names for label in labels if name != label), None)


def short_name(name: str) -> str:
    """The last part of an IRI, a literal without its type, or else the name itself."""
    match = _LAST_PART.fullmatch(name) or _TYPED_LITERAL.fullmatch(name)
    return match[1] if match else name


class Captions:
    """What to show for each name. Of several `sources`, the last that has the name wins."""

    def __init__(self, *sources: Mapping[str, str]) -> None:
        self._by_name = {name: caption for source in sources for name, caption in source.items()}

    def __bool__(self) -> bool:
        return bool(self._by_name)

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(self._by_name.values())

    def shown(self, name: str) -> str:
        """The caption on one line, or the name if it has none. One that several names share is followed by the name."""
        caption = self._by_name.get(name)
        if caption is None:
            return name
        if self._uses[caption] > 1:
            caption = name if caption == short_name(name) else f"{caption} [{short_name(name)}]"
        return " ".join(caption.split())

    def names_for(self, text: str) -> list[str]:
        """The names that someone who types `text` may mean: by caption, by the last part of an IRI, or in brackets."""
        return [
            name
            for name, caption in self._by_name.items()
            if text in (caption, f"<{name}>") or (text.endswith("]") and text == self.shown(name))
        ] or [name for name in self._by_name if text in name and text == short_name(name)]
