"""Terrain: learn what each kind of ground costs from images of maps and their cheapest paths."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.terrain.maps import CELL, SIDE, Maps, generate

LEAST_COST = math.log(4)  # A cell has four neighbours, so above this cost the sum over all walks converges.


def walker(provenance: str, **options: Any) -> pecten.Module:
    return pecten.Module(
        file=Path(__file__).with_name("terrain.scl"),
        provenance=provenance,
        input_mappings={"ground": {0: range(SIDE), 1: range(SIDE)}},
        output_mappings={"across": ()},
        **options,
    )


class Planner(nn.Module):
    def __init__(self, provenance: str | None) -> None:
        super().__init__()
        features = [nn.Conv2d(3, 16, CELL, CELL), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 1), nn.Tanh()]
        self.see = nn.Sequential(*features, nn.Conv2d(32, 1, 1))
        self.all_walks = walker(provenance or "diffaddmultprob", log_prob=True)
        self.best_walk = walker("difftropical")

    def forward(self, images: Tensor) -> Tensor:
        """The cost of each cell, in doubles, since a float cannot hold exp(-cost) for a high one."""
        return LEAST_COST + 10 * nn.functional.softplus(self.see(images)[:, 0]).double()

    def loss(self, images: Tensor, paths: Tensor) -> Tensor:
        """The surprise at the paths, if a walk is taken with a probability in proportion to exp(-its cost)."""
        costs = self(images)
        return ((costs * paths).sum((1, 2)) + self.all_walks(ground=(-costs).exp())).mean()

    @torch.enable_grad()
    def plan(self, images: Tensor) -> Tensor:
        """The cells of the cheapest path: only they have a gradient."""
        costs = self(images)
        return torch.autograd.grad(self.best_walk(ground=costs).sum(), costs)[0]


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=6, train=4_000, validation=200, test=1_000).parse_args(arguments)
    train, validation, test = training.splits(options, lambda count, _: generate(count))
    planner = Planner(options.provenance)

    def loss(items: Tensor) -> Tensor:
        return planner.loss(train.images[items], train.paths[items])

    def accuracy(maps: Maps) -> float:
        """Several paths may be cheapest, so a plan is right if it truly costs no more than the given one."""

        def is_cheapest(items: Tensor) -> Tensor:
            return ((planner.plan(maps.images[items]) - maps.paths[items]) * maps.costs[items]).sum((1, 2)) == 0

        return training.mean(is_cheapest, len(maps.images))

    print(f"Before training: validation {accuracy(validation):.2%}")
    run = training.fit(planner, loss, lambda: accuracy(validation), options.train, options.epochs, 32, 5e-2)
    if options.picture:
        with training.picture(options.picture, 3, size=(7.5, 2.8)) as (seen, learnt, true):
            images = test.images[:1]
            training.show(seen, images[0].permute(1, 2, 0).clamp(0, 1), "A map")
            training.show(learnt, -planner(images)[0], "Learnt costs, and the plan")
            training.show(true, -test.costs[0], "True costs, and a cheapest path")
            for axes, path in ((learnt, planner.plan(images)[0]), (true, test.paths[0])):
                axes.plot(*path.T.nonzero().T, "o", color="red", markersize=4)
    result = f"a cheapest path on {accuracy(test):.2%} of {len(test.images):,} {options.scored} maps"
    return [run.report("Terrain", result)]


if __name__ == "__main__":
    main()
