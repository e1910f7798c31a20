"""The stories of CLUTRR (Sinha et al., EMNLP 2019; CC BY-NC 4.0), from the CSV files of a release."""

import csv
import gzip
import re
import sys
from ast import literal_eval
from pathlib import Path
from typing import NamedTuple

_PAIRS = "son daughter father mother brother sister husband wife grandson granddaughter grandfather grandmother"
_MORE = "uncle aunt nephew niece son-in-law daughter-in-law father-in-law mother-in-law"
RELATIONS = [*_PAIRS.split(), *_MORE.split()]


class Story(NamedTuple):
    graph: list[tuple[int, str, str]]  # (relation, subject, object), along the chain
    sentences: list[tuple[str, str, str]]  # (text, a person in it, the other), in both orders
    question: tuple[str, str]
    answer: int


def load(folder: Path) -> tuple[list[Story], list[Story]]:
    """The stories of the files `*train*.csv.gz` and `*test*.csv.gz`, less test stories that training has."""
    train, test = (_read(folder, part) for part in ("train", "test"))
    seen = {frozenset(story.graph) for story in train}
    return train, [story for story in test if frozenset(story.graph) not in seen]


def _read(folder: Path, part: str) -> list[Story]:
    stories = []
    for path in sorted(folder.glob(f"*{part}*.csv.gz")):
        try:
            with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
                stories += map(_story, csv.DictReader(file))
        except (OSError, EOFError, LookupError, SyntaxError, TypeError, ValueError) as error:
            sys.exit(f"Cannot read {path} as CLUTRR stories: {error!r}\nUse the files of a release as they are.")
    if not stories:
        sys.exit(f"There are no stories in {folder}/*{part}*.csv.gz\nName a folder with a gzipped CLUTRR release.")
    return stories


def _story(row: dict[str, str]) -> Story:
    people = [each.split(":")[0] for each in row["genders"].split(",")]
    edges = zip(literal_eval(row["edge_types"]), literal_eval(row["story_edges"]))
    sentences = []
    for text in re.findall(r"[^.\s][^.]*\.", row["story"]):
        a, b = re.findall(r"\[(.+?)]", text)
        sentences += [(text, a, b), (text, b, a)]
    graph = [(RELATIONS.index(relation), people[a], people[b]) for relation, (a, b) in edges]
    return Story(graph, sentences, literal_eval(row["query"]), RELATIONS.index(row["target"]))
