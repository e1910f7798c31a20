"""Formats of the field that pecten does not read, and how to convert each."""

import re

from pecten.errors import data_error

_BY_PYAGRUM = 'convert it to BIF with pyAgrum: `pyagrum.saveBN(pyagrum.loadBN("model.{}"), "model.bif")`'
# For each format: how a file begins, its name, and a way to convert it.
_FORMATS = (
    (r"(?:\s|%[^\n]*)*+(?:net\s*\{|(?:discrete\s+)?node\s+\w+\s*\{)", "a Hugin NET network", _BY_PYAGRUM.format("net")),
    (r"(?=\s*<)(?s:.{0,4000}?)<(?:!DOCTYPE\s+)?BIF\b", "an XMLBIF network", _BY_PYAGRUM.format("bifxml")),
    (r"(?=\s*<)(?s:.{0,4000}?)<smile\b", "a GeNIe XDSL network", _BY_PYAGRUM.format("xdsl")),
    (
        r"(?:\s|c[^\n]*)*+(?:sdd|vtree)\s+\d",
        "a sentential decision diagram (SDD) or its vtree",
        "give the CNF that it was compiled from, or compile that with c2d or d4, whose circuits can be read",
    ),
)


def refuse_other_formats(name: str, text: str) -> None:
    """Raise a DataError if `text` is in one of those formats."""
    for beginning, description, hint in _FORMATS:
        if re.match(beginning, text):
            raise data_error("unsupported-format", f"{name} is {description}, which pecten does not read", hint)
