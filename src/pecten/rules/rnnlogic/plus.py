"""RNNLogic+: each rule has a vector, and a network scores a candidate from the vectors of the rules that reach it.

The network's output is added to the linear predictor's logit, for the candidates that the latter ranks best.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from pecten.rules.grounding import NONE
from pecten.rules.rnnlogic.groundings import BIASES, Groundings
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.runtime.structures.ragged import starts_of

_SIZE, _SHORTLIST, _BATCH, _RATE = 16, 48, 64, 0.005
_LIFT = 1000.0  # Keeps the shortlist above the other candidates.


class PlusShortlist(NamedTuple):
    """The best rows of a `Groundings`. Its entries are sorted by slot, which is query * _SHORTLIST + place."""

    rows: Array  # [queries, _SHORTLIST], padded with NONE.
    logits: Array
    answers: Array  # The answer's place, or NONE.
    entry_starts: Array  # By slot.
    columns: Array
    values: Array

    @staticmethod
    def of(matrix: Groundings, logits: Array) -> "PlusShortlist":
        """Each query's rows with the highest `logits`."""
        count = len(matrix.answer_rows)
        queries = np.repeat(np.arange(count), np.diff(matrix.row_starts))
        order = np.lexsort((-logits, queries))
        places = np.arange(len(order)) - matrix.row_starts[queries]
        slots = np.full(len(order) + 1, NONE)
        slots[order] = np.where(places < _SHORTLIST, queries * _SHORTLIST + places, NONE)
        rows = np.full(count * _SHORTLIST, NONE)
        rows[slots[slots != NONE]] = np.flatnonzero(slots != NONE)
        entries = np.flatnonzero(slots[matrix.rows] != NONE)
        entries = entries[np.argsort(slots[matrix.rows[entries]], kind="stable")]
        answers = slots[matrix.answer_rows]
        return PlusShortlist(
            rows.reshape(count, _SHORTLIST),
            np.append(logits, -1e4)[rows].reshape(count, _SHORTLIST).astype(np.float32),
            np.where(answers == NONE, NONE, answers % _SHORTLIST),
            starts_of(slots[matrix.rows[entries]], len(rows)),
            matrix.columns[entries],
            matrix.values[entries],
        )


class PlusPredictor(nn.Module):
    """Pools by PNA: mean, deviation, least and greatest, each also scaled up and down by the amount of evidence."""

    def __init__(self, rules: Mapping[int, int]) -> None:
        super().__init__()
        self.vectors = nn.ParameterDict({str(h): 0.3 * torch.randn(n + BIASES, _SIZE) for h, n in rules.items()})
        self.relations = nn.ParameterDict({str(head): 0.3 * torch.randn(_SIZE) for head in rules})
        self.mix = nn.Sequential(nn.Linear(12 * _SIZE, _SIZE), nn.LayerNorm(_SIZE), nn.ReLU())
        last = nn.Linear(128, 1)
        nn.init.zeros_(last.weight)
        self.score = nn.Sequential(nn.Linear(2 * _SIZE + 1, 128), nn.ReLU(), last)

    def forward(self, head: int, lists: PlusShortlist, first: int, stop: int) -> torch.Tensor:
        """The logits of the queries from `first` to `stop`."""
        starts = lists.entry_starts[first * _SHORTLIST : stop * _SHORTLIST + 1].astype(np.int64)
        columns, values = (torch.from_numpy(each[starts[0] : starts[-1]]) for each in (lists.columns, lists.values))
        vectors, offsets, columns = self.vectors[str(head)], torch.from_numpy(starts[:-1] - starts[0]), columns.long()
        moments = torch.cat([vectors, vectors**2, torch.ones(len(vectors), 1)], 1)
        sums = nn.functional.embedding_bag(columns, moments, offsets, mode="sum", per_sample_weights=values)
        extremes = nn.functional.embedding_bag(columns, torch.cat([vectors, -vectors], 1), offsets, mode="max")
        mean, square = (sums[:, :-1] / sums[:, -1:].clamp(min=0.1)).chunk(2, 1)
        pooled = torch.cat([mean, (square - mean**2).clamp(min=1e-4).sqrt(), extremes], 1)
        scale, linear = (2 + sums[:, -1:].detach()).log() / 2, torch.from_numpy(lists.logits[first:stop])
        mixed = self.mix(torch.cat([pooled, pooled * scale, pooled / scale], 1))
        inputs = [mixed, self.relations[str(head)].expand_as(mixed), linear.reshape(-1, 1).clamp(-20, 20) / 5]
        return linear + self.score(torch.cat(inputs, 1)).reshape(-1, _SHORTLIST)

    @torch.no_grad()
    def rescored(self, head: int, matrix: Groundings, logits: Array) -> Array:
        """The `logits`, with the network's in place of those of each query's shortlist."""
        lists = PlusShortlist.of(matrix, logits)
        listed, logits = lists.rows != NONE, logits.copy()
        logits[lists.rows[listed]] = _LIFT + self(head, lists, 0, len(listed)).double().numpy()[listed]
        return logits

    def learn(self, lessons: Mapping[int, PlusShortlist], epochs: int, validate: Callable[[], float]) -> None:
        """Train, and keep the epoch that `validate` rates best."""
        batches = [(head, at) for head, lists in lessons.items() for at in range(0, len(lists.rows), _BATCH)]
        optimiser, best = torch.optim.Adam(self.parameters(), _RATE), (-1.0, self.state_dict())
        for epoch in range(epochs):
            optimiser.param_groups[0]["lr"] = _RATE * (1 - epoch / epochs)
            with Progress(f"RNNLogic+, epoch {epoch + 1} of {epochs}", total=len(batches)) as progress:
                for done, number in enumerate(torch.randperm(len(batches)).tolist()):
                    head, at = batches[number]
                    answers = torch.from_numpy(lessons[head].answers[at : at + _BATCH])
                    logits = self(head, lessons[head], at, at + len(answers))
                    optimiser.zero_grad()
                    nn.functional.cross_entropy(logits, answers, ignore_index=NONE, reduction="sum").backward()
                    optimiser.step()
                    progress.update(done)
            best = max(best, (validate(), deepcopy(self.state_dict())), key=lambda each: each[0])
        self.load_state_dict(best[1])
