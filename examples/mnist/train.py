"""MNIST-R: learn to read digits from the answer to a question about several of them."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import pecten
from examples import digits, training

PROGRAM = Path(__file__).with_name("mnist.scl")
# For each task: the number of images, the possible answers, and the right answer for labels [batch, images].
TASKS: dict[str, tuple[int, range | list[bool], Callable[[Tensor], Tensor]]] = {
    "sum2": (2, range(19), lambda d: d.sum(1)),
    "sum3": (3, range(28), lambda d: d.sum(1)),
    "sum4": (4, range(37), lambda d: d.sum(1)),
    "less_than": (2, [False, True], lambda d: d[:, 0] < d[:, 1]),
    "not_3_or_4": (1, [False, True], lambda d: (d[:, 0] != 3) & (d[:, 0] != 4)),
    "count_3": (8, range(9), lambda d: (d == 3).sum(1)),
    "count_3_or_4": (8, range(9), lambda d: ((d == 3) | (d == 4)).sum(1)),
}


def learn(task: str, sets: dict[str, digits.Digits], options: Namespace) -> training.Run:
    training.start(options.seed)
    train, test = sets["train"], sets[options.scored]
    width, answers, truth = TASKS[task]
    read = training.symbol_reader(10)
    logic = pecten.Module(
        file=PROGRAM,
        provenance=options.provenance or "diffexact",
        k=options.k,
        input_mappings={"digit": pecten.InputMapping({0: range(width), 1: range(10)}, disjunctive_dim=1)},
        output_relation=task,
        output_mapping=answers,
    )

    def answer(data: digits.Digits, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The probabilities of digits and of answers, and the right answer. Each image belongs to one item."""
        images = items[:, None] * width + torch.arange(width)
        guesses = read(data.images[images.flatten()]).view(-1, width, 10)
        return guesses, logic(digit=guesses), truth(data.labels[images]).long()

    def loss(items: Tensor) -> Tensor:
        guesses, probabilities, right = answer(train, items)
        error = training.surprise(probabilities.gather(1, right[:, None]) / probabilities.sum(1, keepdim=True))
        # Comparisons barely notice two neighbouring digits sharing a value, so a batch is asked to use all ten.
        return error + training.surprise(10 * guesses.mean((0, 1))) if task == "less_than" else error

    def accuracy(data: digits.Digits) -> float:
        def correct(items: Tensor) -> Tensor:
            _, probabilities, right = answer(data, items)
            return probabilities.argmax(1) == right

        return training.mean(correct, len(data.labels) // width, 200 // width)

    items = len(train.labels) // width
    run = training.fit(read, loss, lambda: accuracy(sets["validation"]), items, options.epochs, 96 // width, 4e-3)
    if options.picture:
        with training.picture(options.picture, rows=2, size=(7, 3.6)) as (above, below):
            images, chances = test.images[:width], answer(test, torch.tensor([0]))[1][0]
            reading = ",  ".join(f"{p.max():.3f}::digit({i}, {p.argmax()})" for i, p in enumerate(read(images)))
            training.show(above, torch.cat(list(images[:, 0]), 1), reading)
            below.bar(list(map(str, answers)), chances.tolist())
            below.set(xlabel=task, ylabel="probability", yscale="log")
            below.tick_params(labelsize=7)
    result = f"{accuracy(test):.2%} of {len(test.labels) // width:,} {options.scored} answers"
    return run.report(task, result)


def main(arguments: list[str] | None = None) -> list[training.Run]:
    parser = training.parser(__doc__, epochs=3, k=3)
    parser.add_argument("--mnist", type=Path, help="the folder with the four MNIST files; by default a download")
    parser.add_argument("--task", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args(arguments)
    name, sets = digits.by_split(options.mnist)
    print(f"Training on {name}")
    return [learn(task, sets, options) for task in options.task]


if __name__ == "__main__":
    main()
