"""CLUTRR: learn how kinships compose from story graphs, and then to read kinships from text."""

from argparse import Namespace
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.clutrr.stories import RELATIONS, Story, for_testing, for_training

KINDS = len(RELATIONS)
RULES = list(product(range(KINDS), repeat=3))
CERTAIN = ["kinship", "question"]
Predict = Callable[[list[Story]], Tensor]


def reasoner(provenance: str, **options: Any) -> pecten.Module:
    """A layer from stories to the probability of each answer [stories, relations]."""
    file = Path(__file__).with_name("clutrr.scl")
    return pecten.Module(file, provenance=provenance, output_relation="answer", output_mapping=range(KINDS), **options)


def graphs(stories: list[Story]) -> dict[str, Any]:
    return {"kinship": [story.graph for story in stories], "question": [[story.question] for story in stories]}


def answers(stories: list[Story]) -> Tensor:
    return torch.tensor([story.answer for story in stories])


def correct(predict: Predict, stories: list[Story]) -> Tensor:
    with torch.no_grad():
        chance, best = torch.cat([predict(stories[i : i + 50]) for i in range(0, len(stories), 50)]).max(1)
    return ((best == answers(stories)) & (chance > 0)).float()


def by_length(predict: Predict, stories: list[Story], split: str) -> str:
    right, lengths = correct(predict, stories), torch.tensor([len(each.graph) for each in stories])
    parts = ", ".join(f"{n}: {right[lengths == n].mean():.1%}" for n in lengths.unique().tolist())
    return f"{right.mean():.2%} of {len(stories):,} {split} stories (by length {parts})"


class Table(nn.Module):
    """A weight for each of `RULES`, which all the stories of a batch share."""

    def __init__(self, provenance: str | None) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.full((len(RULES),), -6.0))
        self.explore = reasoner(
            provenance or "diffaddmultprob", input_mappings={"composition": RULES}, non_probabilistic=CERTAIN
        )

    def loss(self, stories: list[Story]) -> Tensor:
        weights = self.logits.sigmoid()
        found = self.explore(**graphs(stories), composition=weights)
        # Each rule has a price, so that one which the answers do not need fades.
        return KINDS * training.cross_entropy(found, torch.eye(KINDS)[answers(stories)]) + 2e-3 * weights.sum()

    def facts(self) -> dict[str, list[Any]]:
        """The rules that are likelier than not."""
        return {"composition": [each for each in zip(self.logits.sigmoid().tolist(), RULES) if each[0] > 0.5]}

    def predictor(self) -> Predict:
        decide = reasoner("diffmaxmultprob", facts=self.facts(), non_probabilistic=CERTAIN)
        return lambda stories: decide(**graphs(stories))


def learn_table(train: list[Story], validation: list[Story], options: Namespace) -> tuple[training.Run, Table]:
    table = Table(options.provenance)

    def loss(items: Tensor) -> Tensor:
        return table.loss(training.pick(train, items))

    def validate() -> float:
        return correct(table.predictor(), validation).mean().item()

    # A chain of two names its rule, while a longer one can also be explained by a pair of wrong rules.
    shortest = [number for number, story in enumerate(train) if len(story.graph) == 2]
    return training.fit(table, loss, validate, len(train), options.epochs, 64, 0.3, first=8 * shortest), table


def main(arguments: list[str] | None = None) -> list[training.Run]:
    parser = training.parser(__doc__, epochs=6)
    parser.add_argument("--clutrr", type=Path, required=True, help="the folder with the CSV files of a release")
    parser.add_argument("--other", type=Path, help="the folder of another release, whose test graphs are scored too")
    parser.add_argument("--text", action="store_true", help="also learn from templated text; needs the `text` extra")
    options = parser.parse_args(arguments)
    training.start(options.seed)
    train, validation = for_training(options.clutrr)
    test = for_testing(options.clutrr, train + validation) if options.scored == "test" else validation
    other = for_testing(options.other, train + validation) if options.other and options.scored == "test" else []
    if options.text and not all(story.mentions for story in train + validation + test):
        parser.error("--text needs a release with templated text, in which each sentence names two people")
    run, table = learn_table(train, validation, options)
    rules = len(table.facts()["composition"])
    runs = [run.report(f"From graphs, {rules} rules", by_length(table.predictor(), test, options.scored))]
    if other:
        print(f"From the other release's graphs: {by_length(table.predictor(), other, 'test')}")
    if options.picture:
        with training.picture(options.picture, size=(9, 4.2)) as axes:
            best, result = table.logits.sigmoid().view(KINDS, KINDS, KINDS).max(2)
            rows, columns = ((best > 0.5).any(axis).nonzero()[:, 0] for axis in (1, 0))
            axes.imshow(best[rows][:, columns].numpy(), cmap="Blues", vmin=0, vmax=3, aspect="auto")
            for (y, p), (x, q) in product(enumerate(rows), enumerate(columns)):
                name = RELATIONS[result[p, q]].replace("grand", "grand-\n").replace("-in", "-\nin")
                axes.text(x, y, name if best[p, q] > 0.5 else "", ha="center", va="center", fontsize=7)
            axes.set_yticks(range(len(rows)), [f"my {each}'s" for each in training.pick(RELATIONS, rows)], fontsize=8)
            axes.set_xticks(range(len(columns)), training.pick(RELATIONS, columns), fontsize=8, rotation=30)
    if options.text:
        from examples.clutrr.text import learn_to_read

        runs.append(learn_to_read(train, validation, test, table.facts(), options))
    return runs


if __name__ == "__main__":
    main()
