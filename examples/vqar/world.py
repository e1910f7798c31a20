"""A generated taxonomy, and scenes of objects from it with queries that need it."""

import random
from itertools import pairwise
from typing import NamedTuple

import torch

NAMES = [f"name{i}" for i in range(500)]
LOOKS = ["tall", "short", "round", "flat", "dark", "pale", "shiny", "striped"]
DIRECTIONS = {"left": (0, -1), "right": (0, 1), "above": (1, -1), "below": (1, 1)}  # (axis, sign)
OBJECTS, QUERIES, FEATURES, FACTS = 30, 12, 64, 3_000
COLUMNS = 6


class Scene(NamedTuple):
    features: torch.Tensor  # [objects, features]
    places: torch.Tensor  # [objects, 2]
    queries: list[str]
    answers: torch.Tensor  # bool [queries, objects]


class World:
    """500 names in 100 families, 20 orders and 4 realms. Relatives look alike, and inherit properties."""

    def __init__(self) -> None:
        sizes = {"family": 100, "order": 20, "realm": 4}
        levels = [NAMES, *([f"{rank}{i}" for i in range(size)] for rank, size in sizes.items())]
        self.is_a = {kind: wider[i // 5] for kinds, wider in pairwise(levels) for i, kind in enumerate(kinds)}
        possible = [(kind, f"property{i}") for kind in self.is_a for i in range(400)]
        self.known_to = random.sample(possible, FACTS - len(self.is_a))
        self._words = {kind: {kind} for level in levels for kind in level}
        for kind, word in self.known_to:
            self._words[kind].add(word)
        for kind, wider in reversed(self.is_a.items()):
            self._words[kind] |= self._words[wider]
        parts = [torch.randn(len(level), FEATURES).repeat_interleave(500 // len(level), 0) for level in levels]
        self._names, self._looks = 0.5 * sum(parts), 0.5 * torch.randn(len(LOOKS), FEATURES)

    def scene(self) -> Scene:
        names, looks = torch.randint(len(NAMES), (OBJECTS,)), torch.randint(len(LOOKS), (OBJECTS,))
        features = self._names[names] + self._looks[looks] + 0.5 * torch.randn(OBJECTS, FEATURES)
        cells = [(i % COLUMNS, i // COLUMNS) for i in range(OBJECTS)]
        words = [self._words[NAMES[name]] for name in names.tolist()]
        queries, answers = zip(*(_query(words, looks.tolist(), cells) for _ in range(QUERIES)))
        places = torch.tensor(cells) + 0.1 * torch.randn(OBJECTS, 2)
        return Scene(features, places, list(queries), torch.tensor(answers))


def _query(words: list[set[str]], looks: list[int], cells: list[tuple[int, int]]) -> tuple[str, list[bool]]:
    """A query made to fit one random object, and which objects it fits."""
    target, kind = random.randrange(OBJECTS), random.randrange(3)
    word = random.choice(sorted(words[target]))
    query, fits = f'Is("{word}")', [word in each for each in words]
    if kind == 1:
        query = f'Looks({query}, "{LOOKS[looks[target]]}")'
        fits = [fit and look == looks[target] for fit, look in zip(fits, looks)]
    if kind == 2:
        direction, anchor = random.choice([(d, o) for d in DIRECTIONS if (o := _anchor(cells, target, d)) is not None])
        other = random.choice(sorted(words[anchor]))
        query = f'Beside({query}, "{direction}", Is("{other}"))'
        anchors = [_anchor(cells, o, direction) if fit else None for o, fit in enumerate(fits)]
        fits = [anchor is not None and other in words[anchor] for anchor in anchors]
    return query, fits


def _anchor(cells: list[tuple[int, int]], place: int, direction: str) -> int | None:
    """The object that this one stands directly left of, right of, above or below."""
    (x, y), (axis, sign) = cells[place], DIRECTIONS[direction]
    cell = (x, y - sign) if axis else (x - sign, y)
    return cells.index(cell) if cell in cells else None
