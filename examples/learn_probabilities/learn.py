"""Learns the five probabilities of an alarm network from records with gaps, by maximum likelihood."""

from pathlib import Path

import torch

import pecten

NAMES = ["burglary()", "earthquake()", 'sensed("burglary")', 'sensed("earthquake")', "heard()"]
TRUTH = torch.tensor([0.2, 0.3, 0.9, 0.4, 0.7])
MISSING = -1

network = pecten.Module(
    file=Path(__file__).with_name("alarm.scl"),
    input_mappings={"burglary": (), "earthquake": (), "sensed": ["burglary", "earthquake"], "heard": ()},
    observation_mappings={"burglary": (), "earthquake": (), "alarm": (), "calls": ()},
    output_mappings={"burglary": ()},
)


def simulate(nights: int) -> dict[str, torch.Tensor]:
    """What was noted each night: 1, 0 or MISSING. On most nights nobody is there to note the alarm."""
    burglary, earthquake, senses_burglary, senses_earthquake, heard = (torch.rand(nights, 5) < TRUTH).T
    alarm = burglary & senses_burglary | earthquake & senses_earthquake

    def noted(happened: torch.Tensor, share: float) -> torch.Tensor:
        return torch.where(torch.rand(nights) < share, happened.long(), MISSING)

    return {
        "burglary": noted(burglary, 0.9),
        "earthquake": noted(earthquake, 0.9),
        "alarm": noted(alarm, 0.2),
        "calls": noted(alarm & heard, 1.0),
    }


def as_inputs(chances: torch.Tensor) -> dict[str, torch.Tensor]:
    """They have no batch axis, so every night has the same."""
    return {"burglary": chances[0], "earthquake": chances[1], "sensed": chances[2:4], "heard": chances[4]}


def learn(records: dict[str, torch.Tensor]) -> torch.Tensor:
    logits = torch.randn(5, requires_grad=True)
    optimiser = torch.optim.Adam([logits], lr=0.1)
    for _ in range(150):
        optimiser.zero_grad()
        loss = -network.log_likelihood(records, **as_inputs(logits.sigmoid())).mean()
        loss.backward()
        optimiser.step()
    return logits.detach().sigmoid()


if __name__ == "__main__":
    torch.manual_seed(0)
    learnt = learn(simulate(10_000))
    print(f"{'':42} true  learnt")
    for name, true, found in zip(NAMES, TRUTH, learnt):
        print(f"{name:41} {true:.3f}   {found:.3f}")

    nights = [["calls()"], ["calls()", "earthquake()"], ["not calls()"]]
    posteriors = [network(observations=nights, **as_inputs(chances)) for chances in (TRUTH, learnt)]
    for night, true, found in zip(nights, *posteriors):
        print(f"burglary() given {', '.join(night):24} {true:.3f}   {found:.3f}")
