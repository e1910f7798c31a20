"""Names that look like typos for other names."""

from collections.abc import Collection, Iterator

LONGEST = 64  # The work is quadratic in a name's length.


def typos(suspects: Collection[str], names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Pairs (suspect, name) that differ by two swapped letters, or by one letter more or less inside the name.

    Changed digits and endings are left alone: `digit1` and `digit2`, or `item` and `items`, are meant to differ.
    """
    suspects = [suspect for suspect in suspects if 2 < len(suspect) <= LONGEST]
    if not suspects:
        return
    longer = {shorter: name for name in names if len(name) <= LONGEST for shorter in _shortened(name)}
    reported = set()
    for suspect in suspects:
        swaps = (
            suspect[:i] + suspect[i + 1] + suspect[i] + suspect[i + 2 :]
            for i in range(len(suspect) - 1)
            if suspect[i : i + 2].isalpha() and suspect[i] != suspect[i + 1]
        )
        found = next((near for near in (*swaps, *_shortened(suspect)) if near in names), longer.get(suspect))
        if found and found not in reported:
            reported.add(suspect)
            yield suspect, found


def _shortened(name: str) -> list[str]:
    inner = range(1, len(name) - 1) if len(name) > 4 else ()
    return [name[:i] + name[i + 1 :] for i in inner if name[i].isalpha()]
