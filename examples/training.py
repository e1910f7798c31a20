"""What the applications share: options, splits of the data, a training loop that times the logic, and pictures."""

import argparse
import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from rich.progress import track
from torch import Tensor, nn

import pecten

Data = TypeVar("Data")
SPLITS = ("train", "validation", "test")


def parser(description: str | None, **sizes: int) -> argparse.ArgumentParser:
    """Options that every script has, and one for each of `sizes`, such as `epochs` or the number of `train` items."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--provenance", help="one to train under in place of the script's, such as `diffauto`")
    parser.add_argument("--picture", type=Path, help="a PNG file to draw the result in")
    parser.add_argument(
        "--tune",
        action="store_const",
        dest="scored",
        const="validation",
        default="test",
        help="end on the validation set and leave the test set unseen; use this while you choose settings",
    )
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=_positive, default=default, help=f"how many (default {default:,})")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number of at least 1, not {text!r}")
    return int(text)


def start(seed: int, stream: str = "model") -> None:
    """Seed Python and PyTorch. Streams of different names are independent."""
    random.seed(f"{stream} {seed}")
    torch.manual_seed(random.getrandbits(32))
    torch.set_num_threads(1)  # The networks are too small to gain from more.


def splits(options: argparse.Namespace, generate: Callable[[int, str], Data]) -> tuple[Data, Data, Data]:
    """The sets to train on, to validate on and to score at the end, each from a random stream of its own.

    `generate` takes the number of items and the split's name. With `--tune`, no test item is ever drawn.
    """
    sets = {}
    for split in dict.fromkeys(["train", "validation", options.scored]):
        start(options.seed, split)
        sets[split] = generate(getattr(options, split), split)
    start(options.seed)
    return sets["train"], sets["validation"], sets[options.scored]


def split_of(code: int) -> str:
    """Where items are so few that two streams would draw the same, each belongs to one split by a code of its own."""
    return ("validation", "test", "train", "train")[code % 4]


@dataclass
class Run:
    """The losses and CPU time of a training run."""

    losses: list[float] = field(default_factory=list)
    steps: int = 0  # Those that were timed.
    seconds: float = 0.0
    logic: pecten.Stopwatch = field(default_factory=lambda: pecten.Stopwatch(time.process_time))

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Time a step. The first does not count, because it compiles or loads the kernels."""
        if not self.losses:
            yield
            return
        started = time.process_time()
        with self.logic:
            yield
        self.steps += 1
        self.seconds += time.process_time() - started

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        self.losses.append(loss.item())

    def report(self, name: str, result: str) -> "Run":
        share = self.logic.seconds / self.seconds if self.seconds else 0
        milliseconds = 1000 * self.seconds / max(self.steps, 1)
        print(f"{name}: {result}; {milliseconds:.1f} CPU ms a step, {share:.0%} in logic", flush=True)
        return self


def progress(steps: Sequence[Data], name: str) -> Iterable[Data]:
    return track(steps, name, transient=True, disable=not sys.stdout.isatty())


def fit(
    model: nn.Module,
    loss: Callable[[Tensor], Tensor],
    validate: Callable[[], float],
    items: int,
    epochs: int,
    batch: int,
    rate: float,
    first: Sequence[int] = (),
) -> Run:
    """Minimise `loss`, which takes the numbers of a batch's items, by Adam with one cycle of the learning rate.

    The items in `first` come before the epochs: easy ones keep a network from settling on a shortcut. They are
    not timed. The score that `validate` gives is printed after each epoch.
    """
    orders = {"Easy items": torch.tensor(first)} if first else {}
    orders |= {f"Epoch {epoch + 1}": torch.randperm(items) for epoch in range(epochs)}
    # Batches of equal size, since a last one of one item would have no statistics to normalise by.
    stages = {name: order.tensor_split(math.ceil(len(order) / batch)) for name, order in orders.items()}
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    steps = sum(map(len, stages.values()))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps + 1, pct_start=0.15)
    run = Run()
    for name, batches in stages.items():
        model.train()
        for part in progress(batches, name):
            with nullcontext() if name == "Easy items" else run.timed():
                run.descend(optimiser, loss(part))
                schedule.step()
        model.eval()
        recent = statistics.mean(run.losses[-len(batches) :])
        print(f"{name}: loss {recent:.3g}, validation {validate():.2%}", flush=True)
    return run


@torch.no_grad()
def mean(score: Callable[[Tensor], Tensor], items: int, batch: int = 100) -> float:
    """The mean of `score`, which takes the numbers of a batch's items and gives a value for each."""
    return torch.cat([score(part).float() for part in torch.arange(items).split(batch)]).mean().item()


def pick(items: Sequence[Any], numbers: Tensor) -> list[Any]:
    return [items[number] for number in numbers.tolist()]


def surprise(probabilities: Tensor) -> Tensor:
    return -(probabilities + 1e-9).log().mean()


def cross_entropy(probabilities: Tensor, truth: Tensor) -> Tensor:
    """Binary cross-entropy that is mild at 1: a sum of probabilities can reach it, and a spike would stall Adam."""
    return nn.functional.binary_cross_entropy(0.95 * probabilities + 1e-7, truth.float())


def symbol_reader(classes: int) -> nn.Module:
    """A CNN from images [n, 1, 28, 28] to probabilities [n, classes]."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 16), (16, 32)):
        layers += [nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, classes), nn.Softmax(1)]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


@contextmanager
def picture(path: Path, columns: int = 1, rows: int = 1, size: tuple[float, float] = (7, 3)) -> Iterator[Any]:
    """Give Matplotlib axes, and save them as a PNG of few colours."""
    figure = Figure(size, dpi=90, layout="constrained")
    with torch.no_grad():
        yield figure.subplots(rows, columns)
    pixels, shape = FigureCanvasAgg(figure).print_to_buffer()
    Image.frombytes("RGBA", shape, pixels).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path)


def show(axes: Any, image: Tensor, title: str = "") -> None:
    axes.imshow(image.numpy(), cmap="gray", interpolation="nearest")
    axes.set_title(title, fontsize=10)
    axes.axis("off")
