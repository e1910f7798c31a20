"""What the applications share: their options, a training loop that times the logic, and small pictures."""

import argparse
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from rich.progress import track
from torch import Tensor, nn

import pecten


def parser(description: str | None, **sizes: int) -> argparse.ArgumentParser:
    """Options for the seed, the picture and each of `sizes`, such as `epochs` or the number of `train` items."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, help="a PNG file to draw the result in")
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=_positive, default=default, help=f"how many (default {default:,})")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number of at least 1, not {text!r}")
    return int(text)


def start(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # The networks are too small to gain from more.


class Logic(pecten.Module):
    """A `pecten.Module` that adds the CPU time of its passes, forward and back, to `Logic.seconds`."""

    seconds = 0.0
    _mark = 0.0

    def forward(self, **inputs: Any) -> Any:
        for name, given in inputs.items():
            if isinstance(given, Tensor) and given.requires_grad:
                inputs[name] = given.view_as(given)
                inputs[name].register_hook(Logic._stop)
        Logic._start()
        result = super().forward(**inputs)
        Logic._stop()
        values = result if isinstance(result, Tensor) else result[-1]
        if values.requires_grad:
            values.register_hook(Logic._start)
        return result

    @staticmethod
    def _start(_: Tensor | None = None) -> None:
        Logic._mark = time.process_time()

    @staticmethod
    def _stop(_: Tensor | None = None) -> None:
        Logic.seconds += time.process_time() - Logic._mark
        Logic._start()


@dataclass
class Run:
    """The losses and CPU time of a training run."""

    epochs: int
    losses: list[float] = field(default_factory=list)
    seconds: float = 0.0
    in_logic: float = 0.0

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Time a step. The first does not count, because it compiles or loads the kernels."""
        counts, started, logic = bool(self.losses), time.process_time(), Logic.seconds
        yield
        if counts:
            self.seconds += time.process_time() - started
            self.in_logic += Logic.seconds - logic

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        self.losses.append(loss.item())

    def report(self, name: str, result: str) -> "Run":
        share = self.in_logic / self.seconds if self.seconds else 0
        print(f"{name}: {result}; {self.seconds / self.epochs:.3g} CPU s an epoch, {share:.0%} in logic", flush=True)
        return self


def fit(
    model: nn.Module,
    loss: Callable[[Tensor], Tensor],
    items: int,
    epochs: int,
    batch: int,
    rate: float,
    first: Sequence[int] = (),
) -> Run:
    """Minimise `loss`, which takes the numbers of a batch's items, by Adam with one cycle of the learning rate.

    The items in `first` come before the epochs: easy ones keep a network from settling on a shortcut.
    """
    batches = torch.cat([torch.tensor(first).long(), *(torch.randperm(items) for _ in range(epochs))]).split(batch)
    optimiser = torch.optim.Adam(model.train().parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=len(batches) + 1, pct_start=0.15)
    run = Run(epochs)
    for part in track(batches, "Training", transient=True):
        with run.timed():
            run.descend(optimiser, loss(part))
            schedule.step()
    model.eval()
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
