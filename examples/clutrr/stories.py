"""The stories of CLUTRR (Sinha et al., EMNLP 2019; CC BY-NC 4.0), from the CSV files of a release."""

import csv
import gzip
import re
import sys
import zlib
from ast import literal_eval
from pathlib import Path
from typing import NamedTuple

_PAIRS = "son daughter father mother brother sister husband wife grandson granddaughter grandfather grandmother"
_MORE = "uncle aunt nephew niece son-in-law daughter-in-law father-in-law mother-in-law"
RELATIONS = [*_PAIRS.split(), *_MORE.split()]
COLUMNS = ("story", "target", "story_edges", "edge_types", "query_edge", "genders")


class Mention(NamedTuple):
    sentence: str  # With {0} for the subject and {1} for the object.
    subject: int
    object: int


class Story(NamedTuple):
    """People are numbered along the chain, so two stories that differ only in names have equal graphs."""

    graph: tuple[tuple[int, int, int], ...]  # (relation, subject, object), along the chain
    mentions: tuple[Mention, ...]  # Each sentence in both directions; none unless the text is templated.
    question: tuple[int, int]
    answer: int


def for_training(folder: Path) -> tuple[list[Story], list[Story]]:
    """The stories of the files `*train*.csv`, to train and to validate on.

    Validation has a fifth of the graphs that are longer than two. Each graph of two may be a rule's only example.
    """
    train, validation = list[Story](), list[Story]()
    for story in _read_all(folder, "train"):
        held_out = len(story.graph) > 2 and zlib.crc32(str(story.graph).encode()) % 5 == 0
        (validation if held_out else train).append(story)
    if not (train and validation):
        sys.exit(f"The training stories in {folder} are too few to split.\nUse a release with chains of 2 and 3.")
    return train, validation


def for_testing(folder: Path, seen: list[Story]) -> list[Story]:
    """The stories of the files `*test*.csv`, less those that differ from one of `seen` only in names and wording."""
    graphs = {story.graph for story in seen}
    stories = [story for story in _read_all(folder, "test") if story.graph not in graphs]
    if not stories:
        sys.exit(f"Every test story in {folder} has the graph of a training story.\nAdd the files of longer chains.")
    return stories


def _read_all(folder: Path, part: str) -> list[Story]:
    # A file that was unpacked beside its archive counts once.
    paths = {path.name.removesuffix(".gz"): path for end in (".gz", "") for path in folder.glob(f"*{part}*.csv{end}")}
    stories = [story for name in sorted(paths) if not name.startswith(".") for story in read(paths[name])]
    if not stories:
        sys.exit(f"There are no stories in {folder}/*{part}*.csv or .csv.gz\nName a folder with a CLUTRR release.")
    return stories


def read(path: Path) -> list[Story]:
    place = str(path)
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
            rows, stories = csv.DictReader(file, restval="", skipinitialspace=True, strict=True), []
            if missing := [name for name in COLUMNS if name not in (rows.fieldnames or ())]:
                raise ValueError(f"its first line, split at commas, names no column `{missing[0]}`")
            for row in rows:
                place = f"line {rows.line_num} of {path}"
                if any(row.values()):
                    stories.append(_story({name: row[name].strip() for name in COLUMNS}))
                place = str(path)
            return stories
    except (OSError, EOFError, csv.Error, zlib.error, SyntaxError, TypeError, ValueError) as error:
        sys.exit(f"Cannot read {place} as CLUTRR stories: {error}\nUse the files of a release as they are.")


def _story(row: dict[str, str]) -> Story:
    if empty := [name for name, cell in row.items() if not cell]:
        raise ValueError(f"`{empty[0]}` is empty")
    relations, edges = literal_eval(row["edge_types"]), literal_eval(row["story_edges"])
    if len(relations) != len(edges):
        raise ValueError(f"it has {len(edges)} edges but {len(relations)} kinships, as stories with added noise do")
    graph = tuple((_relation(name), a, b) for name, (a, b) in zip(relations, edges))
    people = [each.split(":")[0].strip() for each in row["genders"].split(",")]
    subject, object_ = literal_eval(row["query_edge"])
    return Story(graph, _mentions(row["story"], people, edges), (subject, object_), _relation(row["target"]))


def _relation(name: str) -> int:
    if name not in RELATIONS:
        raise ValueError(f"{name!r} is not one of the {len(RELATIONS)} kinships")
    return RELATIONS.index(name)


def _mentions(text: str, people: list[str], edges: list[tuple[int, int]]) -> tuple[Mention, ...]:
    mentions = []
    for sentence in re.findall(r"[^.\s][^.]*\.", " ".join(text.split())):
        names = re.findall(r"\[(.+?)]", sentence)
        if len(names) != 2 or not set(names) <= set(people):
            return ()
        for a, b in (names, names[::-1]):
            pattern = sentence.replace(f"[{a}]", "{0}").replace(f"[{b}]", "{1}")
            mentions.append(Mention(pattern, people.index(a), people.index(b)))
    return tuple(mentions) if set(edges) <= {each[1:] for each in mentions} else ()
