"""Handwritten formulas: learn to read digits and operators from the value of the formula."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import pecten
from examples import digits, training
from examples.hwf.formulas import LONGEST, SYMBOLS, Formula, generate

SHORT = 3  # Symbols.


def evaluator(provenance: str | None = None, **pruning: Any) -> pecten.Module:
    """A formula has one parse, so adding and multiplying is exact on the symbols that are kept."""
    symbols = pecten.InputMapping({0: range(LONGEST), 1: SYMBOLS}, disjunctive_dim=1, **pruning)
    return pecten.Module(
        file=Path(__file__).with_name("hwf.scl"),
        provenance=provenance or "diffaddmultprob",
        input_mappings={"symbol": symbols},
        non_probabilistic=["length"],
        output_relation="result",
    )


def main(arguments: list[str] | None = None) -> list[training.Run]:
    parser = training.parser(__doc__, epochs=3, train=10_000, validation=500, test=2_000)
    parser.add_argument("--mnist", type=Path, help="the folder with the four MNIST files; by default a download")
    options = parser.parse_args(arguments)
    name, images = digits.by_split(options.mnist)
    train, validation, test = training.splits(options, lambda count, split: generate(count, images[split]))
    read = training.symbol_reader(len(SYMBOLS))
    every = evaluator(options.provenance, retain_threshold=1e-30)  # Drops only the padding.
    explore = evaluator(options.provenance, retain_k=7, sample_dim=1, sample_strategy="categorical")
    decide = evaluator(options.provenance, retain_k=2, sample_dim=1)

    def evaluate(logic: pecten.Module, formulas: list[Formula]) -> tuple[Tensor, Tensor, Tensor]:
        """The values that some formula may have, their probabilities for each, and which are right for each."""
        lengths = [len(formula.images) for formula in formulas]
        guesses = read(torch.cat([formula.images for formula in formulas])).split(lengths)
        symbols = pad_sequence([torch.zeros(LONGEST, len(SYMBOLS)), *guesses], batch_first=True)[1:]
        tuples, probabilities = logic(symbol=symbols, length=[[(length,)] for length in lengths])
        values, truth = torch.tensor(tuples).flatten(), torch.tensor([formula.value for formula in formulas])
        return values, probabilities, (values - truth[:, None]).abs() < 1e-3

    def loss(items: Tensor) -> Tensor:
        formulas = training.pick(train, items)
        # A symbol that has become unlikely is never drawn again, so short formulas try every reading.
        logic = every if all(len(formula.images) <= SHORT for formula in formulas) else explore
        _, probabilities, right = evaluate(logic, formulas)
        return training.surprise((probabilities * right).sum(1))

    def correct(formulas: list[Formula]) -> Tensor:
        _, probabilities, right = evaluate(decide, formulas)
        chance, best = probabilities.max(1)
        return right[torch.arange(len(best)), best] & (chance > 0)

    def accuracy(formulas: list[Formula]) -> float:
        return training.mean(lambda items: correct(training.pick(formulas, items)), len(formulas))

    # From long formulas alone, the reader can settle on a wrong reading of the symbols.
    short = [number for number, formula in enumerate(train) if len(formula.images) <= SHORT]
    run = training.fit(read, loss, lambda: accuracy(validation), len(train), options.epochs, 32, 3e-3, first=3 * short)
    if options.picture:
        with training.picture(options.picture, rows=3, size=(5, 3.6)) as rows:
            for axes, formula in zip(rows, (each for each in test if len(each.images) == LONGEST)):
                values, probabilities, _ = evaluate(decide, [formula])
                text = " ".join(training.pick(SYMBOLS, read(formula.images).argmax(1)))
                title = f"{text}  gives  {probabilities.max():.3f}::result({values[probabilities.argmax()]:.4g})"
                training.show(axes, torch.cat(list(formula.images[:, 0]), 1), title)
    return [run.report(f"Formulas of {name}", f"{accuracy(test):.2%} of {len(test):,} {options.scored} values")]


if __name__ == "__main__":
    main()
