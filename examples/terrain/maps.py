"""Images of landscapes of five kinds of terrain, each with a cheapest path from corner to corner."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn

SIDE, CELL = 12, 4  # Cells along the image, and pixels along a cell.
# The cost of entering each kind of terrain, and its colour.
TERRAINS = {
    "road": (1, (0.70, 0.62, 0.45)),
    "grass": (2, (0.40, 0.62, 0.28)),
    "forest": (4, (0.18, 0.42, 0.20)),
    "water": (7, (0.22, 0.40, 0.68)),
    "rock": (9, (0.48, 0.46, 0.46)),
}
_COSTS, _COLOURS = map(torch.tensor, zip(*TERRAINS.values()))
_PLACES = np.indices((SIDE, SIDE)).reshape(2, -1).T
_NEIGHBOURS = csr_array(np.abs(_PLACES[:, None] - _PLACES).sum(2) == 1)


class Maps(NamedTuple):
    images: Tensor  # [n, 3, 48, 48]
    paths: Tensor  # [n, 12, 12]: 1 for the cells of a cheapest path, and otherwise 0.
    costs: Tensor  # [n, 12, 12], for scoring alone.


def generate(count: int) -> Maps:
    # Each kind has a smooth random field, and a cell is of the kind whose field is highest there.
    fields = nn.functional.interpolate(torch.randn(count, len(TERRAINS), 6, 6), SIDE, mode="bicubic")
    kinds = fields.argmax(1)
    tiles = _COLOURS[kinds] * (1 + 0.08 * torch.randn(count, SIDE, SIDE, 1))
    images = nn.functional.interpolate(tiles.permute(0, 3, 1, 2), scale_factor=CELL)
    costs = _COSTS[kinds].float()
    return Maps(images + 0.08 * torch.randn_like(images), torch.stack(list(map(_cheapest_path, costs))), costs)


def _cheapest_path(costs: Tensor) -> Tensor:
    _, before = dijkstra(_NEIGHBOURS * costs.flatten().numpy(), indices=0, return_predecessors=True)
    path, cell = np.zeros(SIDE**2, np.float32), SIDE**2 - 1
    while cell >= 0:
        path[cell], cell = 1, before[cell]
    return torch.from_numpy(path).view(SIDE, SIDE)
