"""Train a CNN on pairs of handwritten digits from their sum alone."""

import argparse
import time
from pathlib import Path

import digits
import torch
from rich.progress import track
from torch import nn

import pecten

PROGRAM = """
type first(i32), second(i32)
rel total(a + b) = first(a) and second(b)
"""
BATCH = 64


def network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()]

    head = [nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10), nn.Softmax(1)]
    return nn.Sequential(*block(1, 16), *block(16, 32), *head)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mnist", type=Path, help="the folder with the four MNIST files; by default they are downloaded"
    )
    parser.add_argument("--steps", type=int, default=1500, help="batches of 64 pairs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    name, train, test = digits.load(options.mnist)

    classify = network().to(memory_format=torch.channels_last)
    add = pecten.Module(
        program=PROGRAM,
        provenance="difftopkproofs",
        input_mappings={side: pecten.InputMapping(range(10), disjunctive=True) for side in ("first", "second")},
        output_relation="total",
        output_mapping=range(19),
    )
    optimiser = torch.optim.Adam(classify.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=options.steps)
    # The first call grounds the program and loads the kernels, which is no part of a training step.
    add(**dict.fromkeys(("first", "second"), torch.full((BATCH, 10), 0.1, requires_grad=True))).sum().backward()

    started = time.perf_counter()
    with pecten.Stopwatch() as logic:
        for _ in track(range(options.steps), f"Training on {name}"):
            pairs = torch.randint(len(train.labels), (2, BATCH))
            first, second = classify(train.images[pairs.flatten()]).chunk(2)
            sums = add(first=first, second=second)
            optimiser.zero_grad()
            nn.functional.nll_loss((sums + 1e-9).log(), train.labels[pairs].sum(0)).backward()
            optimiser.step()
            schedule.step()
    seconds = time.perf_counter() - started

    with torch.no_grad():
        guesses, half = torch.cat([classify.eval()(part) for part in test.images.split(500)]), len(test.labels) // 2
        sums = add(first=guesses[:half], second=guesses[half : 2 * half]).argmax(1)
    right = sums == test.labels[:half] + test.labels[half : 2 * half]
    print(f"Test accuracy on {name}: {right.float().mean():.2%} of {half:,} sums")
    print(f"Training took {seconds:.0f} s, of which {logic.seconds / seconds:.1%} was logic")


if __name__ == "__main__":
    main()
