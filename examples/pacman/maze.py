"""The game: reach the goal on a 5 by 5 grid without meeting one of five enemies."""

import random
from functools import cache

import numpy as np
import torch
from PIL import Image, ImageDraw

from examples import training

SIDE, CELL, MOST_STEPS = 5, 12, 30
CELLS = [(x, y) for y in range(SIDE) for x in range(SIDE)]
Cell = tuple[int, int]


def moved(cell: Cell, action: int) -> Cell:
    dx, dy = ((0, -1), (1, 0), (0, 1), (-1, 0))[action]
    return (cell[0] + dx, cell[1] + dy) if (cell[0] + dx, cell[1] + dy) in CELLS else cell


class Maze:
    """A random maze that can be won. Each layout of enemies belongs to one split."""

    def __init__(self, split: str) -> None:
        while True:
            self.actor, self.goal, *self.enemies = random.sample(CELLS, 7)
            if training.split_of(sum(map(CELLS.index, self.enemies))) == split and self._can_be_won():
                break
        self.trail = [self.actor]

    def _can_be_won(self) -> bool:
        reached = [self.actor]
        for cell in reached:
            reached += {moved(cell, action) for action in range(4)}.difference(reached, self.enemies)
        return self.goal in reached

    @property
    def reward(self) -> int:
        return (self.actor == self.goal) - (self.actor in self.enemies)

    @property
    def over(self) -> bool:
        return self.reward != 0 or len(self.trail) > MOST_STEPS

    def act(self, action: int) -> None:
        self.actor = moved(self.actor, action)
        self.trail.append(self.actor)

    def image(self) -> torch.Tensor:
        """[3, 60, 60]. Sprites shake and flicker, and every pixel is noisy."""
        image = torch.randn(3, SIDE * CELL, SIDE * CELL) * 0.05 + 0.1
        for kind, (x, y) in [("goal", self.goal), *(("enemy", each) for each in self.enemies), ("actor", self.actor)]:
            left, top = x * CELL + random.randrange(3), y * CELL + random.randrange(3)
            image[:, top : top + 10, left : left + 10] += _sprite(kind) * random.uniform(0.6, 0.9)
        return image


@cache
def _sprite(kind: str) -> torch.Tensor:
    image = Image.new("RGB", (40, 40))
    pen = ImageDraw.Draw(image)
    if kind == "actor":
        pen.pieslice((0, 0, 39, 39), 35, 325, "yellow")
    elif kind == "goal":
        pen.polygon([(8, 0), (38, 11), (13, 22), (13, 39), (8, 39)], "springgreen")
    else:
        pen.rounded_rectangle((3, 0, 36, 39), 15, "tomato", corners=(True, True, False, False))
        for x in (13, 27):
            pen.circle((x, 16), 4, "white")
    return torch.tensor(np.array(image.reduce(4))).permute(2, 0, 1) / 255
