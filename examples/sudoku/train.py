"""Visual Sudoku: learn to tell nine digits apart from valid boards alone, without any label."""

from pathlib import Path

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

import pecten
from examples import digits, training
from examples.sudoku.boards import generate


def checker(provenance: str | None = None) -> pecten.Module:
    """A layer from the probabilities of digits [boards, 9, 9, 9] to the log probability that each board is valid."""
    return pecten.Module(
        file=Path(__file__).with_name("sudoku.scl"),
        provenance=provenance,
        input_mappings={"digit": pecten.InputMapping({0: range(9), 1: range(9), 2: range(9)}, disjunctive_dim=2)},
        output_mappings={"valid": ()},
        log_prob=True,  # A fresh network reads a valid board about once in 10^55 times.
    )


def main(arguments: list[str] | None = None) -> list[training.Run]:
    parser = training.parser(__doc__, epochs=3, train=600)
    parser.add_argument("--mnist", type=Path, help="the folder with the four MNIST files; by default a download")
    options = parser.parse_args(arguments)
    name, sets = digits.by_split(options.mnist)
    training.start(options.seed)
    train, validation, test = sets["train"], sets["validation"], sets[options.scored]
    boards = generate(options.train, train)
    read, check = training.symbol_reader(9), checker(options.provenance)

    def loss(items: Tensor) -> Tensor:
        guesses = read(train.images[boards[items].flatten()])
        return -check(digit=guesses.view(-1, 9, 9, 9)).mean() / 81

    @torch.no_grad()
    def confusion(data: digits.Digits) -> Tensor:
        """How often each of the digits 1 to 9 is put in each of the network's classes."""
        classes = torch.cat([read(part).argmax(1) for part in data.images.split(200)])
        return torch.bincount(9 * data.labels + classes, minlength=90).view(10, 9)[1:]

    def classes_of_digits() -> Tensor:
        """The rules hold under any renaming, so labels of the validation set say which class is which digit."""
        return torch.tensor(linear_sum_assignment(confusion(validation), maximize=True)[1])

    def accuracy(data: digits.Digits) -> float:
        counts = confusion(data)[:, classes_of_digits()]
        return (counts.trace() / counts.sum()).item()

    run = training.fit(read, loss, lambda: accuracy(validation), len(boards), options.epochs, 4, 4e-3)
    if options.picture:
        with training.picture(options.picture, 2, size=(7.4, 3.7)) as (written, as_read):
            images = test.images[generate(1, test).flatten()]
            guesses = read(images)[:, classes_of_digits()].view(9, 9, 9)
            training.show(written, images.view(9, 9, 28, 28).transpose(1, 2).reshape(9 * 28, 9 * 28), "A valid board")
            chance = check(digit=guesses[None]).exp().item()
            as_read.imshow(guesses.amax(2).numpy(), cmap="Oranges_r", vmin=0, vmax=1)
            as_read.set_title(f"As read, with doubt in orange: {chance:.3f}::valid()", fontsize=10)
            as_read.set(xticks=[], yticks=[])
            for row, column in torch.cartesian_prod(torch.arange(9), torch.arange(9)):
                as_read.text(column, row, str(guesses[row, column].argmax().item() + 1), ha="center", va="center")
            as_read.hlines([2.5, 5.5], -0.5, 8.5, "black", lw=1)
            as_read.vlines([2.5, 5.5], -0.5, 8.5, "black", lw=1)
    result = f"{accuracy(test):.2%} of {(test.labels > 0).sum():,} {options.scored} digits"
    return [run.report(f"Sudoku boards of {name}", result)]


if __name__ == "__main__":
    main()
