"""The LSTM generator of rule bodies."""

import numpy as np
import torch
from torch import nn

from pecten.rules.grounding import NONE
from pecten.rules.rnnlogic.em import Weighted
from pecten.rules.table import distinct_rows, padded
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

_BATCH = 512
_PRETRAINING_RATE, _UPDATE_RATE = 0.01, 0.005


class LSTMGenerator(nn.Module):
    """It reads the head, then each label of the body beside the head, and predicts the next label or the end."""

    def __init__(
        self, walkable: Array, max_length: int, hidden: int = 128, pretraining_steps: int = 800, update_steps: int = 300
    ) -> None:
        super().__init__()
        self.end, self.max_length, self.steps = len(walkable), max_length, (update_steps, pretraining_steps)
        self.embedding = nn.Embedding(self.end + 1, hidden // 2)
        self.lstm = nn.LSTM(2 * (hidden // 2), hidden, batch_first=True)
        self.output = nn.Linear(hidden, self.end + 1)
        self.barred = torch.zeros(max_length, self.end + 1)  # By position: no body is empty.
        self.barred[:, np.flatnonzero(~walkable)] = self.barred[0, self.end] = -1e9

    def forward(self, heads: torch.Tensor, tokens: torch.Tensor, position: int = 0, state: object = None) -> tuple:
        """The log probabilities of the label after each of `tokens`, and the LSTM's state."""
        inputs = torch.cat([self.embedding(tokens), self.embedding(heads)[:, None].expand(-1, tokens.shape[1], -1)], 2)
        outputs, state = self.lstm(inputs, state)
        return (self.output(outputs) + self.barred[position : position + tokens.shape[1]]).log_softmax(2), state

    def _tokens(self, chains: Array) -> torch.Tensor:
        return torch.tensor(padded(chains, self.max_length) % (self.end + 1), dtype=torch.long)

    def _likelihoods(self, heads: torch.Tensor, bodies: torch.Tensor) -> torch.Tensor:
        before = torch.cat([heads[:, None], bodies[:, :-1]], 1)
        return (self(heads, before)[0].gather(2, bodies[:, :, None])[:, :, 0] * (before != self.end)).sum(1)

    @torch.no_grad()
    def log_probabilities(self, head: int, chains: Array) -> Array:
        """Of each body, given the head."""
        return self._likelihoods(torch.full((len(chains),), head), self._tokens(chains)).numpy()

    @torch.no_grad()
    def _decode(self, head: int, count: int, at_random: bool) -> Array:
        bodies = torch.full((count if at_random else 1, 1), head)
        totals, state = torch.zeros(len(bodies)), None
        for position in range(self.max_length):
            scores, state = self(bodies[:, 0], bodies[:, -1:], position, state)
            scores, ended = scores[:, 0], bodies[:, -1] == self.end
            scores[ended] = -1e9
            scores[ended, self.end] = 0
            if at_random:
                parents, tokens = torch.arange(count), torch.multinomial(scores.exp(), 1)[:, 0]
            else:
                totals, best = (totals[:, None] + scores).flatten().topk(min(count, scores.numel()))
                totals, best = totals[totals > -1e8], best[totals > -1e8]
                parents, tokens = best // (self.end + 1), best % (self.end + 1)
            bodies, state = torch.cat([bodies[parents], tokens[:, None]], 1), tuple(each[:, parents] for each in state)
        chains = bodies[:, 1:].numpy().astype(np.int32)
        return np.where(chains == self.end, np.int32(NONE), chains)

    def sample(self, head: int, count: int) -> Array:
        """The distinct bodies among `count` draws."""
        return distinct_rows(self._decode(head, count, at_random=True))[0]

    def best(self, head: int, count: int) -> Array:
        """By beam search."""
        return self._decode(head, count, at_random=False)

    def update(self, rules: Weighted, pretraining: bool = False) -> None:
        """Batches are drawn in proportion to the weights, which makes the loss their weighted cross-entropy."""
        if not rules:
            return
        heads = torch.cat([torch.full((len(chains),), head) for head, (chains, _) in rules.items()])
        bodies = torch.cat([self._tokens(chains) for chains, _ in rules.values()])
        totals = torch.tensor(np.concatenate([weights for _, weights in rules.values()])).cumsum(0)
        steps, rate = self.steps[pretraining], _PRETRAINING_RATE if pretraining else _UPDATE_RATE
        steps, optimiser = min(steps, 20 + len(heads)), torch.optim.Adam(self.parameters(), rate)
        with Progress("Training the generator", total=steps) as progress:
            for step in range(steps):
                optimiser.param_groups[0]["lr"] = rate * (1 - step / steps)
                draws = torch.rand(min(_BATCH, 4 * len(heads)), dtype=totals.dtype) * totals[-1]
                batch = torch.searchsorted(totals, draws)
                optimiser.zero_grad()
                (-self._likelihoods(heads[batch], bodies[batch]).mean()).backward()
                optimiser.step()
                progress.update(step + 1)
