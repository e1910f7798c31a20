"""VQAR-style queries: learn 500 names, looks and directions from which objects answer a query."""

from pathlib import Path

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.vqar.world import DIRECTIONS, FEATURES, LOOKS, NAMES, OBJECTS, QUERIES, Scene, World


class Finder(nn.Module):
    def __init__(self, world: World, provenance: str | None) -> None:
        super().__init__()
        self.name, self.look = nn.Linear(FEATURES, len(NAMES)), nn.Linear(FEATURES, len(LOOKS))
        self.relate = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, len(DIRECTIONS)))
        objects = range(OBJECTS)
        stands = [[[(o, direction, other) for direction in DIRECTIONS] for other in objects] for o in objects]
        self.logic = pecten.Module(
            file=Path(__file__).with_name("vqar.scl"),
            provenance=provenance or "diffaddmultprob",
            non_probabilistic=["is_a", "known_to", "asked"],
            facts={"is_a": list(world.is_a.items()), "known_to": world.known_to},
            input_mappings={
                "name": pecten.InputMapping({0: objects, 1: NAMES}, disjunctive_dim=1, retain_threshold=2e-4),
                "look": pecten.InputMapping({0: objects, 1: LOOKS}, disjunctive_dim=1),
                "stands": pecten.InputMapping(stands, retain_threshold=1e-3),
            },
            output_relation="answer",
            output_mapping=[(number, o) for number in range(QUERIES) for o in objects],
        )

    def forward(self, scenes: list[Scene]) -> Tensor:
        """The probability that each object answers each query: [scenes, queries, objects]."""
        features, places = torch.stack([each.features for each in scenes]), torch.stack([s.places for s in scenes])
        return self.logic(
            name=self.name(features).softmax(2),
            look=self.look(features).softmax(2),
            stands=(self.relate(places[:, :, None] - places[:, None]) - 4).sigmoid(),
            asked=[list(enumerate(scene.queries)) for scene in scenes],
        ).view(-1, QUERIES, OBJECTS)


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=3, train=3_000, validation=50, test=300).parse_args(arguments)
    training.start(options.seed, "world")
    world = World()
    train, validation, test = training.splits(options, lambda count, _: [world.scene() for _ in range(count)])
    find = Finder(world, options.provenance)

    def search(scenes: list[Scene], items: Tensor) -> tuple[Tensor, Tensor]:
        chosen = training.pick(scenes, items)
        return find(chosen), torch.stack([scene.answers for scene in chosen])

    def loss(items: Tensor) -> Tensor:
        return training.cross_entropy(*search(train, items))

    def recall(scenes: list[Scene]) -> float:
        """The share of a query's answers among the five likeliest objects; five, if it has more."""

        def found(items: Tensor) -> Tensor:
            chances, truth = search(scenes, items)
            return truth.gather(2, chances.topk(5).indices).sum(2) / truth.sum(2).clamp(max=5)

        return training.mean(found, len(scenes), 16)

    run = training.fit(find, loss, lambda: recall(validation), len(train), options.epochs, 16, 1e-2)
    if options.picture:
        with training.picture(options.picture, size=(9, 3.2)) as axes:
            axes.imshow(find(test[:1])[0].numpy(), cmap="Blues", aspect="auto")
            axes.plot(*test[0].answers.T.nonzero().T, ".", color="orange")
            axes.set_yticks(range(QUERIES), test[0].queries, fontsize=7)
            axes.set(xlabel="object", title="Probability of answering; dots mark the truth")
    result = f"recall at 5 of {recall(test):.2%} on {len(test) * QUERIES:,} {options.scored} queries"
    return [run.report("Queries", result)]


if __name__ == "__main__":
    main()
