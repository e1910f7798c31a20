"""Valid Sudoku boards, written with images of the digits 1 to 9."""

import torch
from torch import Tensor

from examples.digits import Digits

# Each row is the one above it moved by three cells, and by one more where a new band of boxes begins.
_PATTERN = torch.stack([torch.arange(9).roll(3 * row + row // 3) for row in range(9)])


def generate(count: int, digits: Digits) -> Tensor:
    """For each cell [count, 9, 9], the number of its image among `digits`."""
    values = torch.stack([_shuffled() for _ in range(count)])
    boards = torch.empty_like(values)
    for value in range(1, 10):
        (images,), cells = (digits.labels == value).nonzero().T, values == value
        boards[cells] = images[torch.randint(len(images), (9 * count,))]
    return boards


def _shuffled() -> Tensor:
    """A board stays valid if its digits are renamed, and if bands, or the lines within a band, change places."""
    rows, columns = (torch.cat([3 * band + torch.randperm(3) for band in torch.randperm(3)]) for _ in range(2))
    return 1 + torch.randperm(9)[_PATTERN[rows][:, columns]]
