"""Formulas of real handwritten digits and drawn, distorted operators."""

import random
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from examples.digits import Digits

SYMBOLS = list("0123456789+-*/")
LONGEST = 7
_BAR = [(-1, 0), (0, 0), (1, 0)]
_STROKES = {
    "+": [_BAR, [(0, -1), (0, 0), (0, 1)]],
    "-": [_BAR],
    "*": [[(-0.8, -0.8), (0, 0), (0.8, 0.8)], [(-0.8, 0.8), (0, 0), (0.8, -0.8)]],
    "/": [_BAR, [(-0.15, -0.8), (0.15, -0.8)], [(-0.15, 0.8), (0.15, 0.8)]],
}


class Formula(NamedTuple):
    images: torch.Tensor  # [symbols, 1, 28, 28]
    value: float


def generate(count: int, digits: Digits) -> list[Formula]:
    """A tenth have 1 symbol, a tenth 3, a fifth 5 and the rest 7."""
    by_label = [(digits.labels == label).nonzero()[:, 0].tolist() for label in range(10)]
    formulas = []
    for length in random.choices([1, 3, 5, 7], [1, 1, 2, 6], k=count):
        first = random.randrange(10)
        images, terms = [digits.images[random.choice(by_label[first])]], [Fraction(first)]
        while len(images) < length:
            operator = random.choice("+-*/")
            digit = random.randint(1 if operator == "/" else 0, 9)
            images += [_draw(operator), digits.images[random.choice(by_label[digit])]]
            if operator in "+-":
                terms.append(Fraction(digit if operator == "+" else -digit))
            else:
                terms[-1] *= digit if operator == "*" else Fraction(1, digit)
        formulas.append(Formula(torch.stack(images), float(sum(terms))))
    return formulas


def _draw(operator: str) -> torch.Tensor:
    image = Image.new("L", (56, 56))
    pen, width = ImageDraw.Draw(image), random.randint(3, 6)
    # Points are complex numbers, so that one product turns and scales them.
    turn = random.uniform(12, 20) * np.exp(1j * random.gauss(0, 0.13))
    centre = complex(random.gauss(28, 2), random.gauss(28, 2))
    for stroke in _STROKES[operator]:
        points = [centre + turn * complex(random.gauss(x, 0.09), random.gauss(y, 0.09)) for x, y in stroke]
        pen.line([(point.real, point.imag) for point in points], 255, width, joint="curve")
    return torch.tensor(np.array(image.reduce(2)))[None] / 255
