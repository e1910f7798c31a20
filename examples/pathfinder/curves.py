"""Images of dashed curves that wander over a grid without touching, with two dots at ends of them."""

import random
from itertools import pairwise

import numpy as np
import torch
from PIL import Image, ImageDraw

SIDE, CELL = 6, 8  # Cells along the image, and pixels along a cell.
DASHES = [(c, c + 1) for c in range(SIDE**2) if (c + 1) % SIDE] + [(c, c + SIDE) for c in range(SIDE**2 - SIDE)]
_NEIGHBOURS = [[a + b - cell for a, b in DASHES if cell in (a, b)] for cell in range(SIDE**2)]
_FINE = 2  # Drawn this much larger, then reduced.


def generate(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Images [count, 1, 48, 48], and whether one curve joins the dots in each."""
    joined = torch.rand(count) < 0.5
    images = torch.tensor(np.stack([_draw(each) for each in joined.tolist()]))[:, None] / 255
    return images.add_(torch.randn_like(images), alpha=0.05), joined


def _walks() -> list[list[int]]:
    walks, free = list[list[int]](), set(range(SIDE**2))
    for first in random.sample(range(SIDE**2), 10):
        walk, length = [first], random.randint(3, 10)
        while len(walk) < length and (onward := [c for c in _NEIGHBOURS[walk[-1]] if c in free and c not in walk]):
            walk.append(random.choice(onward))
        if first in free and len(walk) >= 3:
            walks.append(walk)
            free -= set(walk)
    return walks if len(walks) >= 3 else _walks()


def _draw(joined: bool) -> np.ndarray:
    image = Image.new("L", (SIDE * CELL * _FINE,) * 2)
    pen, ends = ImageDraw.Draw(image), []
    for walk in _walks():
        points = [
            complex(cell % SIDE + random.uniform(0.3, 0.7), cell // SIDE + random.uniform(0.3, 0.7)) * CELL * _FINE
            for cell in walk
        ]
        for _ in range(2):  # Cutting each corner twice rounds it.
            points = [points[0], *(a + (b - a) * t for a, b in pairwise(points) for t in (0.25, 0.75)), points[-1]]
        for place, (a, b) in enumerate(pairwise(points), random.randrange(3)):
            if place % 3:
                pen.line((a.real, a.imag, b.real, b.imag), 200, _FINE)
        ends.append((points[0], points[-1]))
    one, other = random.sample(ends, 2)
    for dot in one if joined else (random.choice(one), random.choice(other)):
        pen.circle((dot.real, dot.imag), 2 * _FINE, 255)
    return np.array(image.reduce(_FINE))
