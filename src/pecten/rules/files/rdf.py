"""Triples and labels from N-Triples, Turtle and the other syntaxes of RDF, which Oxigraph parses."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from pecten.errors import data_error
from pecten.runtime.files import suffix_of
from pecten.runtime.progress import Progress
from pecten.runtime.reading import check_utf8

FORMATS = {
    ".nt": "N_TRIPLES",
    ".ntriples": "N_TRIPLES",
    ".ttl": "TURTLE",
    ".turtle": "TURTLE",
    ".n3": "N3",
    ".nq": "N_QUADS",
    ".trig": "TRIG",
    ".rdf": "RDF_XML",
    ".owl": "RDF_XML",
}
_LABELS = ("http://www.w3.org/2000/01/rdf-schema#label", "http://www.w3.org/2004/02/skos/core#prefLabel")
_LANGUAGES = {"en": 0, None: 1}  # Of several labels, the first in this order is shown.
_MADE_UP_ID = re.compile("[0-9a-f]{24,32}")  # What the parser calls a blank node that the file does not name.
_ROWS_PER_CHUNK = 1 << 16


class _Reader:
    def __init__(self, oxigraph: Any) -> None:
        self.oxigraph = oxigraph
        self.blank_nodes: dict[str, str] = {}
        self.labels: dict[str, tuple[int, str]] = {}

    def name(self, term: Any) -> str:
        """An IRI without its brackets, and any other term as N-Triples writes it."""
        if isinstance(term, self.oxigraph.NamedNode):
            return str(term.value)
        if isinstance(term, self.oxigraph.BlankNode) and _MADE_UP_ID.fullmatch(term.value):
            return self.blank_nodes.setdefault(term.value, f"_:anonymous{len(self.blank_nodes)}")
        return str(term)

    def row(self, quad: Any) -> tuple[str, str, str] | None:
        """The triple's names; or None for a label, which is noted."""
        subject, predicate, value = self.name(quad.subject), self.name(quad.predicate), quad.object
        if predicate not in _LABELS or not isinstance(value, self.oxigraph.Literal):
            return subject, predicate, self.name(value)
        place = _LANGUAGES.get(value.language and value.language.partition("-")[0], len(_LANGUAGES))
        if subject not in self.labels or place < self.labels[subject][0]:
            self.labels[subject] = place, value.value
        return None


def read_rdf(path: str, data: bytes) -> tuple[list[pa.ChunkedArray], dict[str, str]]:
    """The columns of head, relation and tail, and the labels by name. All the graphs of a dataset are one."""
    try:
        import pyoxigraph
    except ImportError:
        raise data_error("missing-extra", f"{path}: RDF needs Oxigraph", "pip install 'pecten[rdf]'") from None
    check_utf8(path, data)
    syntax, reader = getattr(pyoxigraph.RdfFormat, FORMATS[suffix_of(path)]), _Reader(pyoxigraph)
    chunks, rows = list[list[pa.Array]](), list[tuple[str, str, str]]()
    try:
        # Published dumps hold IRIs that the standard forbids. Files of one folder share their relative IRIs.
        base = Path(path).resolve().parent.as_uri() + "/"
        quads = pyoxigraph.parse(data.removeprefix(b"\xef\xbb\xbf"), syntax, base_iri=base, lenient=True)
        with Progress(f"Reading {path}") as progress:
            for row in filter(None, map(reader.row, quads)):
                rows.append(row)
                if len(rows) == _ROWS_PER_CHUNK:
                    chunks.append(_columns(rows))
                    rows.clear()
                    progress.update(detail=f"{len(chunks) * _ROWS_PER_CHUNK:,} triples")
    except SyntaxError as error:
        hint = f"correct the file; it is read as {syntax.name}, because of its extension"
        raise data_error("bad-rdf", f"{path}: {error.msg}", hint) from None
    columns = [pa.chunked_array(parts) for parts in zip(*chunks, _columns(rows))]
    return columns, {name: label for name, (_, label) in reader.labels.items()}


def _columns(rows: list[tuple[str, str, str]]) -> list[pa.Array]:
    return [pa.array([row[place] for row in rows], pa.large_string()) for place in range(3)]
