"""Text that a spreadsheet would run as a formula is written behind an apostrophe, which reading takes off."""

import re

_FORMULA = re.compile(r"'*(?:\s*[-=+@]|[\t\r])")


def shielded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unshielded(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
