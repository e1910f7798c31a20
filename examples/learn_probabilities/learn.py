"""Learns the probabilities of two facts and three rules from partly observed examples, by maximum likelihood."""

import itertools
from pathlib import Path

import torch

import pecten

NAMES = ["burglary()", "earthquake()", "alarm() = burglary()", "alarm() = earthquake()", "calls() = alarm()"]
TRUTH = torch.tensor([0.2, 0.3, 0.9, 0.4, 0.7])
RECORDS = list(itertools.product([0, 1], [0, 1], [-1, 0, 1], [0, 1]))


def simulate(nights: int) -> torch.Tensor:
    """How often each record occurs."""
    burglary, earthquake, by_burglary, by_earthquake, hears = (torch.rand(nights, 5) < TRUTH).T
    alarm = burglary & by_burglary | earthquake & by_earthquake
    noted = torch.where(torch.rand(nights) < 0.2, alarm.long(), -1)
    rows = torch.stack([burglary, earthquake, noted, alarm & hears], dim=1)
    return (rows[:, None] == torch.tensor(RECORDS)).all(2).sum(0)


def learn(counts: torch.Tensor) -> torch.Tensor:
    causes = torch.full((2, 1), 0.5, requires_grad=True)
    rules = [torch.tensor(0.5, requires_grad=True) for _ in NAMES[2:]]
    ctx = pecten.ScallopContext("diffexact")
    ctx.import_file(Path(__file__).with_name("alarm.scl"))
    for rule, probability in zip(NAMES[2:], rules):
        ctx.add_rule(rule, tag=probability)
    for name in ("burglary", "earthquake"):
        ctx.set_input_mapping(name, ())
    log_likelihoods = ctx.forward_function("record", RECORDS, log_prob=True)  # Compiled once, in the first step.

    optimiser, occurs = torch.optim.Adam([causes, *rules], lr=0.02), counts > 0
    for _ in range(200):
        optimiser.zero_grad()
        found = log_likelihoods(burglary=causes[0], earthquake=causes[1])[0]
        (-(counts[occurs] * found[occurs]).sum() / counts.sum()).backward()
        optimiser.step()
        with torch.no_grad():
            for probability in (causes, *rules):
                probability.clamp_(1e-4, 1 - 1e-4)
    return torch.cat([causes[:, 0], torch.stack(rules)]).detach()


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"{'':24}  true  learnt")
    for name, true, learnt in zip(NAMES, TRUTH, learn(simulate(10_000))):
        print(f"{name:24} {true:.3f}   {learnt:.3f}")
