"""Semantic loss: a network learns to rank four numbers from 24 labelled examples and a constraint.

It predicts a 4 by 4 matrix of bits, "item i has place j". Only a permutation matrix makes sense. The loss
-log P(the bits form a permutation) needs no labels, so it can be applied to any amount of unlabelled data.
The method is that of Xu, Zhang, Friedman, Liang and Van den Broeck (2018).

    python examples/semantic_loss/rankings.py
"""

from itertools import combinations

import torch
from torch.nn import functional

from pecten.counting import Formula
from pecten.nn.circuit import CircuitLayer

ITEMS = 4


def permutations() -> Formula:
    cells = torch.arange(1, ITEMS**2 + 1).reshape(ITEMS, ITEMS)
    lines = cells.tolist() + cells.T.tolist()
    return Formula.cnf(lines + [[-a, -b] for line in lines for a, b in combinations(line, 2)])


def examples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    numbers = torch.randn(count, ITEMS)
    return numbers, functional.one_hot(numbers.argsort().argsort()).flatten(1).float()


def train(strength: float, steps: int = 1000, seed: int = 0) -> dict[str, float]:
    """The shares of test predictions that are permutations, and that are wholly right."""
    torch.manual_seed(seed)
    constraint = permutations().compile()
    log_probability = CircuitLayer(constraint, log=True, logits=True)
    network = torch.nn.Sequential(torch.nn.Linear(ITEMS, 128), torch.nn.ReLU(), torch.nn.Linear(128, ITEMS**2))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    (numbers, labels), (test_numbers, test_labels) = examples(24), examples(2000)
    for _ in range(steps):
        loss = functional.binary_cross_entropy_with_logits(network(numbers), labels)
        loss = loss - strength * 0.05 * log_probability(network(torch.randn(64, ITEMS))).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    bits = (network(test_numbers) > 0).float()
    valid = CircuitLayer(constraint)(bits)
    return {"valid": valid.mean().item(), "right": (bits == test_labels).all(1).float().mean().item()}


if __name__ == "__main__":
    for name, strength in (("labels alone", 0.0), ("with semantic loss", 1.0)):
        print("{:20}{valid:6.1%} permutations, {right:.1%} right".format(name, **train(strength)))
