"""Scenes of flat shapes, each with a question and its answer."""

import random
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw

ATTRIBUTES = {
    "shape": ["circle", "square", "triangle"],
    "colour": ["red", "green", "blue", "yellow", "purple", "cyan"],
    "size": ["small", "large"],
}
DIRECTIONS = {"left": (0, -1), "right": (0, 1), "above": (1, -1), "below": (1, 1)}  # (axis, sign)
MOST_OBJECTS, SIDE, CROP = 6, 96, 20
ANSWERS = [*map(str, range(MOST_OBJECTS + 1)), "true", "false", *(v for each in ATTRIBUTES.values() for v in each)]
KINDS = ("Count", "Exists", "More", "Query", "Same")


class Thing(NamedTuple):
    centre: tuple[int, int]
    has: dict[str, str]


class Scene(NamedTuple):
    image: torch.Tensor  # uint8 [3, side, side]
    centres: list[tuple[int, int]]
    question: str
    answer: str

    def crops(self) -> list[torch.Tensor]:
        half = CROP // 2
        return [self.image[:, y - half : y + half, x - half : x + half] for x, y in self.centres]


def generate() -> Scene:
    """The kinds of question are equally common, and so are `true` and `false`."""
    kind, unwanted = random.choice(KINDS), random.choice(["true", "false"])
    while True:
        things = _things()
        for _ in range(20):
            question, answer = _question(kind, things)
            if answer not in (None, unwanted):
                return Scene(_draw(things), [thing.centre for thing in things], question, str(answer))


def _things() -> list[Thing]:
    count, places = random.randint(3, MOST_OBJECTS), range(CROP // 2, SIDE - CROP // 2, 4)
    while True:
        centres = list(zip(random.sample(places, count), random.sample(places, count)))
        if all(max(abs(x - u), abs(y - v)) >= 16 for i, (x, y) in enumerate(centres) for u, v in centres[:i]):
            return [Thing(each, {name: random.choice(v) for name, v in ATTRIBUTES.items()}) for each in centres]


def _objects(things: list[Thing], attributes: list[str], relates: bool) -> tuple[str, list[Thing]]:
    """A random term for a set of objects, and its members."""
    term, members = "Scene()", things
    if relates:
        inner, anchors = _objects(things, list(ATTRIBUTES), False)
        if len(anchors) == 1:
            direction, (axis, sign) = random.choice(list(DIRECTIONS.items()))
            term = f'Relate({inner}, "{direction}")'
            members = [each for each in things if sign * (each.centre[axis] - anchors[0].centre[axis]) > 0]
    for name in random.sample(attributes, random.randint(1, 2)):
        value = random.choice(things).has[name]
        term, members = f'Filter({term}, "{value}")', [each for each in members if each.has[name] == value]
    return term, members


def _question(kind: str, things: list[Thing]) -> tuple[str, str | None]:
    """No answer if the question needs a single object and has none or several."""
    asked = random.choice(list(ATTRIBUTES))
    usable = [name for name in ATTRIBUTES if name != asked or kind not in ("Query", "Same")]
    (e, these), (f, those) = (_objects(things, usable, random.random() < 0.6) for _ in range(2))
    if kind == "Count":
        return f"Count({e})", str(len(these))
    if kind == "Exists":
        return f"Exists({e})", str(bool(these)).lower()
    if kind == "More":
        return f"More({e}, {f})", str(len(these) > len(those)).lower()
    if kind == "Query":
        return f'Query({e}, "{asked}")', these[0].has[asked] if len(these) == 1 else None
    fits = len(these) == len(those) == 1 and these != those
    return f'Same({e}, {f}, "{asked}")', str(these[0].has[asked] == those[0].has[asked]).lower() if fits else None


def _draw(things: list[Thing]) -> torch.Tensor:
    image = Image.new("RGB", (2 * SIDE, 2 * SIDE), (random.randint(20, 70),) * 3)
    pen = ImageDraw.Draw(image)
    for (x, y), has in things:
        radius = random.uniform(9, 12) if has["size"] == "small" else random.uniform(14, 17)
        circle = (2 * x + random.uniform(-2, 2), 2 * y + random.uniform(-2, 2), radius)
        colour = tuple(int(0.8 * part) + random.randrange(50) for part in ImageColor.getrgb(has["colour"]))
        sides = {"circle": 24, "square": 4, "triangle": 3}[has["shape"]]
        pen.regular_polygon(circle, sides, random.uniform(0, 360), colour)
    return torch.tensor(np.array(image.reduce(2))).permute(2, 0, 1)
