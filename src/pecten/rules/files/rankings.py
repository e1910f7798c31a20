"""AnyBURL's ranking files: a triple, a line of heads and a line of tails."""

from collections.abc import Iterable
from typing import NamedTuple

from pecten.errors import data_error
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath, write_text
from pecten.runtime.reading import decoded, line_error, read_whole

_HINT = "each triple takes three lines: `head relation tail`, then `Heads:` and `Tails:` with names and scores"


class Ranking(NamedTuple):
    """A test triple, with the candidates for its head and for its tail and their scores, best first."""

    triple: tuple[str, str, str]
    heads: list[tuple[str, float]]
    tails: list[tuple[str, float]]


def _lines(ranking: Ranking) -> str:
    for name in (*ranking.triple, *dict(ranking.heads + ranking.tails)):
        if "\t" in name or "\n" in name or "\r" in name:
            raise data_error(
                "bad-name", f"a ranking file cannot hold the name {name!r}", "take out its tab or line break"
            )
    mark = "\t" if " " in "".join(ranking.triple) else " "
    heads, tails = ("".join(f"{name}\t{score}\t" for name, score in each) for each in ranking[1:])
    return f"{mark.join(ranking.triple)}\nHeads: {heads}\nTails: {tails}\n"


@entry_point
def write_rankings(path: FilePath, rankings: Iterable[Ranking]) -> None:
    """A triple that has a space in a name is written with tabs."""
    write_text(path, map(_lines, rankings))


@entry_point
def read_rankings(path: FilePath) -> list[Ranking]:
    """The rankings of a file in AnyBURL's format."""
    text = decoded(path, read_whole(path))
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]

    def candidates(at: int, prefix: str) -> list[tuple[str, float]]:
        if at >= len(lines) or not lines[at][1].startswith(prefix):
            raise line_error(
                path, lines[min(at, len(lines) - 1)][0] + (at >= len(lines)), f"expected `{prefix}`", _HINT
            )
        rest = lines[at][1].removeprefix(prefix).strip()
        cells = rest.split("\t") if rest else []
        try:
            return list(zip(cells[::2], map(float, cells[1::2]), strict=True))
        except ValueError:
            raise line_error(path, lines[at][0], "expected a tab and a score after each name", _HINT) from None

    rankings = []
    for at in range(0, len(lines), 3):
        number, line = lines[at]
        names = line.split("\t" if "\t" in line else None)
        if len(names) != 3:
            raise line_error(path, number, f"expected a triple, found {line!r:.80}", _HINT)
        rankings.append(
            Ranking((names[0], names[1], names[2]), candidates(at + 1, "Heads:"), candidates(at + 2, "Tails:"))
        )
    return rankings
