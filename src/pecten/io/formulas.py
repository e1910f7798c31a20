"""Text that a spreadsheet would run as a formula is written behind an apostrophe, which reading takes off."""

import re

_BLANKS = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"  # Spelt out, as RE2's `\s` is ASCII.
FORMULA = f"'*(?:[{_BLANKS}]*[-=+@]|[\t\r])"
_FORMULA = re.compile(FORMULA)


def shielded(text: str) -> str:
    """The text, behind an apostrophe if it needs one."""
    return f"'{text}" if _FORMULA.match(text) else text
