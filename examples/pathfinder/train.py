"""Pathfinder: learn to see dots and dashes from whether a curve joins the dots."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.pathfinder.curves import CELL, DASHES, SIDE, generate

PROGRAM = Path(__file__).with_name("pathfinder.scl")


class Eyes(nn.Module):
    """Features for each cell: 32 of the cell alone, then 32 of it and its surroundings."""

    def __init__(self) -> None:
        super().__init__()
        self.within = nn.Sequential(nn.Conv2d(1, 32, CELL, CELL), nn.BatchNorm2d(32), nn.ReLU())
        self.around = nn.Sequential()
        for inputs, outputs in ((1, 8), (8, 16), (16, 32)):
            self.around.extend([nn.Conv2d(inputs, outputs, 4, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()])
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.within(images), self.around(images)], 1)


class Facts(nn.Module):
    """The probability of a dot in each cell, and of each of `DASHES`."""

    def __init__(self) -> None:
        super().__init__()
        self.eyes, self.dot = Eyes(), nn.Conv2d(32, 1, 1)
        self.across, self.down = nn.Conv2d(32, 1, (1, 2)), nn.Conv2d(32, 1, (2, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        within, around = self.eyes(images).chunk(2, 1)
        dashes = torch.cat([self.across(around).flatten(1), self.down(around).flatten(1)], 1)
        return (self.dot(within).flatten(1) - 3).sigmoid(), dashes.sigmoid()


class Tracer(nn.Module):
    """Images to the probability that the dots are joined."""

    def __init__(self, provenance: str | None) -> None:
        super().__init__()
        self.see, cells = Facts(), {"dot": range(SIDE**2)}
        layer = partial(pecten.Module, PROGRAM, output_mapping=())
        self.connected = layer(
            provenance=provenance or "diffmaxmultprob",
            input_mappings={**cells, "dash": DASHES},
            output_relation="connected",
        )
        self.two_dots = layer(
            provenance=provenance or "diffaddmultprob", input_mappings=cells, output_relation="two_dots"
        )

    def forward(self, images: Tensor) -> Tensor:
        dot, dash = self.see(images)
        return self.connected(dot=dot, dash=dash)

    def loss(self, images: Tensor, joined: Tensor) -> Tensor:
        dot, dash = self.see(images)
        error = training.cross_entropy(self.connected(dot=dot, dash=dash), joined)
        # Blurred dots give this term little gradient. With a weight of 1 they stay blurred under the true probability.
        return error + 4 * training.surprise(self.two_dots(dot=dot))

    @torch.enable_grad()
    def proof(self, image: Tensor) -> tuple[float, Tensor]:
        """The probability of the best proof, and its dashes: only they have a gradient."""
        dot, dash = self.see(image[None])
        chance = self.connected(dot=dot, dash=dash)
        return chance.item(), torch.tensor(DASHES)[torch.autograd.grad(chance, dash)[0][0] > 0]


class WithoutLogic(nn.Sequential):
    def __init__(self) -> None:
        head = [nn.Flatten(), nn.Linear(64 * SIDE**2, 128), nn.ReLU(), nn.Linear(128, 1), nn.Flatten(0), nn.Sigmoid()]
        super().__init__(Eyes(), *head)

    def loss(self, images: Tensor, joined: Tensor) -> Tensor:
        return training.cross_entropy(self(images), joined)


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=4, train=16_000, validation=500, test=2_000).parse_args(arguments)
    (images, joined), validation, (test_images, test_joined) = training.splits(options, lambda n, _: generate(n))

    def learn(name: str, model: Tracer | WithoutLogic, rate: float) -> training.Run:
        def loss(items: Tensor) -> Tensor:
            return model.loss(images[items], joined[items])

        def accuracy(images: Tensor, joined: Tensor) -> float:
            return training.mean(lambda items: (model(images[items]) > 0.5) == joined[items], len(images))

        run = training.fit(model, loss, lambda: accuracy(*validation), len(images), options.epochs, 64, rate)
        result = f"{accuracy(test_images, test_joined):.2%} of {len(test_images):,} {options.scored} images"
        return run.report(name, result)

    trace = Tracer(options.provenance)
    run = learn("With logic", trace, 1e-2)
    if options.picture:
        with training.picture(options.picture, 4, size=(8, 2.3)) as columns:
            for axes, image in zip(columns, [*test_images[test_joined][:2], *test_images[~test_joined][:2]]):
                chance, dashes = trace.proof(image)
                training.show(axes, image[0].clamp(0.1, 1), f"{chance:.3f}::connected()")
                for ends in dashes if chance > 0.5 else []:
                    axes.plot((ends % SIDE + 0.45) * CELL, (ends // SIDE + 0.45) * CELL, "lime", lw=5, alpha=0.35)
    learn("The same CNN without logic", WithoutLogic(), 2e-3)
    return [run]


if __name__ == "__main__":
    main()
