"""CLEVR-style questions: learn shapes, colours, sizes and directions from the answers."""

import textwrap
from pathlib import Path

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.clevr.scenes import ANSWERS, ATTRIBUTES, DIRECTIONS, KINDS, MOST_OBJECTS, SIDE, Scene, generate

OBJECTS = range(MOST_OBJECTS)


class Eyes(nn.Module):
    """Crops of objects to a probability for each value of `ATTRIBUTES`."""

    def __init__(self) -> None:
        super().__init__()
        shapes, colours, sizes = self.counts = list(map(len, ATTRIBUTES.values()))
        self.outline = nn.Sequential()
        for inputs, outputs, width in ((1, 16, 5), (16, 32, 3)):
            self.outline.extend(
                [nn.Conv2d(inputs, outputs, width), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()]
            )
        self.outline.extend([nn.Conv2d(32, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.Flatten()])
        self.tint = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Flatten())
        self.shape, self.colour, self.size = nn.Linear(64, shapes), nn.Linear(200, colours), nn.Linear(64, sizes)
        # Standardised scores keep two values from merging, and a count needs sharp probabilities.
        self.standardise = nn.BatchNorm1d(sum(self.counts))
        nn.init.constant_(self.standardise.weight, 2.0)
        self.to(memory_format=torch.channels_last)

    def forward(self, crops: Tensor) -> Tensor:
        # From colour images, a network must find each corner anew in each colour, and can take many epochs to begin.
        outline = self.outline(nn.functional.instance_norm(crops.amax(1, keepdim=True)))
        scores = torch.cat([self.shape(outline), self.colour(self.tint(crops)), self.size(outline)], 1)
        return torch.cat([part.softmax(1) for part in self.standardise(scores).split(self.counts, 1)], 1)


class Answerer(nn.Module):
    def __init__(self, provenance: str | None) -> None:
        super().__init__()
        attributes = {
            name: pecten.InputMapping({0: OBJECTS, 1: values}, disjunctive_dim=1) for name, values in ATTRIBUTES.items()
        }
        self.see = Eyes()
        self.relate = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, len(DIRECTIONS)))
        self.logic = pecten.Module(
            file=Path(__file__).with_name("clevr.scl"),
            provenance=provenance or "diffaddmultprob",
            input_mappings={
                **attributes,
                "stands": [[[(o, direction, other) for direction in DIRECTIONS] for other in OBJECTS] for o in OBJECTS],
            },
            non_probabilistic=["question", "object"],
            output_relation="answer",
            output_mapping=ANSWERS,
        )

    def forward(self, scenes: list[Scene]) -> Tensor:
        present = torch.tensor([[o < len(scene.centres) for o in OBJECTS] for scene in scenes])
        chances = self.see(torch.stack([crop for scene in scenes for crop in scene.crops()]) / 255)
        has, centres = torch.zeros(*present.shape, chances.shape[1]), torch.zeros(*present.shape, 2)
        has[present] = chances
        centres[present] = torch.tensor([centre for scene in scenes for centre in scene.centres]) * (8 / SIDE)
        return self.logic(
            **dict(zip(ATTRIBUTES, has.split(self.see.counts, 2))),
            stands=(self.relate(centres[:, :, None] - centres[:, None]) - 1).sigmoid(),
            object=[[(o,) for o in range(len(scene.centres))] for scene in scenes],
            question=[[(scene.question,)] for scene in scenes],
        )


def answers(scenes: list[Scene]) -> Tensor:
    return torch.tensor([ANSWERS.index(scene.answer) for scene in scenes])


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=3, train=10_000, validation=500, test=2_000).parse_args(arguments)
    train, validation, test = training.splits(options, lambda count, _: [generate() for _ in range(count)])
    answer = Answerer(options.provenance)

    def loss(items: Tensor) -> Tensor:
        scenes = training.pick(train, items)
        return len(ANSWERS) * training.cross_entropy(answer(scenes), torch.eye(len(ANSWERS))[answers(scenes)])

    def accuracy(scenes: list[Scene]) -> float:
        return training.mean(lambda i: answer(training.pick(scenes, i)).argmax(1) == answers(scenes)[i], len(scenes))

    simple = [number for number, scene in enumerate(train) if "Relate" not in scene.question]
    run = training.fit(answer, loss, lambda: accuracy(validation), len(train), options.epochs, 128, 8e-3, first=simple)
    by_kind = {kind: found for kind in KINDS if (found := [each for each in test if each.question.startswith(kind)])}
    if options.picture:
        with training.picture(options.picture, len(KINDS), size=(10, 3.4)) as columns:
            for axes, (scene, *_) in zip(columns, by_kind.values()):
                chance, best = answer([scene])[0].max(0)
                training.show(axes, scene.image.permute(1, 2, 0), f"{chance:.3f}::answer({ANSWERS[best]})")
                text = textwrap.fill(scene.question.replace("(", "( ").replace("( )", "()"), 31).replace("( ", "(")
                axes.text(0, SIDE + 4, text, va="top", fontsize=8)
    parts = ", ".join(f"{kind} {accuracy(scenes):.1%}" for kind, scenes in by_kind.items())
    return [run.report("Questions", f"{accuracy(test):.2%} of {len(test):,} {options.scored} answers ({parts})")]


if __name__ == "__main__":
    main()
