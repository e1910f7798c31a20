"""CLUTRR: learn how kinships compose from story graphs, and then to read kinships from text."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from examples import training
from examples.clutrr.stories import RELATIONS, Story, load

KINDS = len(RELATIONS)
RULES = list(product(range(KINDS), repeat=3))
Predict = Callable[[list[Story]], Tensor]


def reasoner(provenance: str, **options: Any) -> training.Logic:
    file = Path(__file__).with_name("clutrr.scl")
    return training.Logic(
        file, provenance=provenance, non_probabilistic=["question"], output_relation="answer", **options
    )


def ask(logic: training.Logic, stories: list[Story], kinships: list[Any], **inputs: Tensor) -> Tensor:
    """The probability of each answer [stories, relations]."""
    questions = [(s, *story.question) for s, story in enumerate(stories)]
    answers = list(product(range(len(stories)), range(KINDS)))
    return logic(kinship=[kinships], question=[questions], output_mappings=answers, **inputs).view(-1, KINDS)


def graphs(stories: list[Story]) -> list[Any]:
    return [(None, (s, *edge)) for s, story in enumerate(stories) for edge in story.graph]


def answers(stories: list[Story]) -> Tensor:
    return torch.tensor([story.answer for story in stories])


@torch.no_grad()
def by_length(predict: Predict, test: list[Story]) -> str:
    chance, best = torch.cat([predict(test[i : i + 50]) for i in range(0, len(test), 50)]).max(1)
    right, lengths = ((best == answers(test)) & (chance > 0)).float(), torch.tensor([len(each.graph) for each in test])
    parts = ", ".join(f"{n}: {right[lengths == n].mean():.1%}" for n in lengths.unique().tolist())
    return f"{right.mean():.2%} of {len(test):,} stories (by length {parts})"


def learn_table(train: list[Story], epochs: int) -> tuple[training.Run, Tensor]:
    logic, table = reasoner("diffaddmultprob", input_mappings={"composition": RULES}), nn.Linear(1, len(RULES), False)
    nn.init.constant_(table.weight, -6)

    def loss(items: Tensor) -> Tensor:
        stories, weights = training.pick(train, items), table.weight.T.sigmoid()
        found = ask(logic, stories, graphs(stories), composition=weights)
        # Each rule has a price, so that one which the answers do not need fades.
        return KINDS * training.cross_entropy(found, torch.eye(KINDS)[answers(stories)]) + 2e-3 * weights.sum()

    # A chain of two names its rule, while a longer one can also be explained by a pair of wrong rules.
    shortest = [number for number, story in enumerate(train) if len(story.graph) == 2]
    run = training.fit(table, loss, len(train), epochs, 64, 0.3, first=8 * shortest)
    return run, table.weight.detach().sigmoid().flatten()


def main(arguments: list[str] | None = None) -> list[training.Run]:
    parser = training.parser(__doc__, epochs=6)
    parser.add_argument("--clutrr", type=Path, required=True, help="the folder of a release with templated text")
    parser.add_argument("--text", action="store_true", help="also learn from the text; needs the `text` extra")
    options = parser.parse_args(arguments)
    training.start(options.seed)
    train, test = load(options.clutrr)
    run, weights = learn_table(train, options.epochs)
    table = {"composition": [(weight, rule) for weight, rule in zip(weights.tolist(), RULES) if weight > 0.5]}
    decide = reasoner("diffmaxmultprob", facts=table)
    accuracy = by_length(lambda stories: ask(decide, stories, graphs(stories)), test)
    runs = [run.report(f"From graphs, {len(table['composition'])} rules", accuracy)]
    if options.picture:
        with training.picture(options.picture, size=(9, 4.2)) as axes:
            best, result = weights.view(KINDS, KINDS, KINDS).max(2)
            rows, columns = ((best > 0.5).any(axis).nonzero()[:, 0] for axis in (1, 0))
            axes.imshow(best[rows][:, columns].numpy(), cmap="Blues", vmin=0, vmax=3, aspect="auto")
            for (y, p), (x, q) in product(enumerate(rows), enumerate(columns)):
                name = RELATIONS[result[p, q]].replace("grand", "grand-\n").replace("-in", "-\nin")
                axes.text(x, y, name if best[p, q] > 0.5 else "", ha="center", va="center", fontsize=7)
            axes.set_yticks(range(len(rows)), [f"my {each}'s" for each in training.pick(RELATIONS, rows)], fontsize=8)
            axes.set_xticks(range(len(columns)), training.pick(RELATIONS, columns), fontsize=8, rotation=30)
    if options.text:
        from examples.clutrr.text import learn_to_read

        runs.append(learn_to_read(train, test, table, options.epochs))
    return runs


if __name__ == "__main__":
    main()
