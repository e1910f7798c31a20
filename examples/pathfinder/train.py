"""Pathfinder: learn to see dots and dashes from whether a curve joins the dots."""

from pathlib import Path

import torch
from torch import Tensor, nn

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


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=4, train=16_000, test=2_000).parse_args(arguments)
    training.start(options.seed)
    (images, joined), (test_images, test_joined) = generate(options.train), generate(options.test)
    see, cells = Facts(), {"dot": range(SIDE**2)}
    common = {"file": PROGRAM, "output_mapping": ()}
    connected = training.Logic(
        provenance="diffmaxmultprob", input_mappings={**cells, "dash": DASHES}, output_relation="connected", **common
    )
    two_dots = training.Logic(provenance="diffaddmultprob", input_mappings=cells, output_relation="two_dots", **common)

    def loss(items: Tensor) -> Tensor:
        dot, dash = see(images[items])
        return training.cross_entropy(connected(dot=dot, dash=dash), joined[items]) + training.surprise(
            two_dots(dot=dot)
        )

    def predict(images: Tensor) -> Tensor:
        dot, dash = see(images)
        return connected(dot=dot, dash=dash)

    run = training.fit(see, loss, options.train, options.epochs, 64, 1e-2)
    accuracy = training.mean(lambda items: (predict(test_images[items]) > 0.5) == test_joined[items], options.test)
    run.report("With logic", f"{accuracy:.2%} of {options.test:,} images")
    if options.picture:
        with training.picture(options.picture, 4, size=(8, 2.3)) as columns:
            for axes, image in zip(columns, test_images):
                with torch.enable_grad():
                    dot, dash = see(image[None])
                    chance = connected(dot=dot, dash=dash)
                    (in_proof,) = torch.autograd.grad(chance, dash)  # Only the best proof's facts have a gradient.
                training.show(axes, image[0].clamp(0.1, 1), f"{chance.item():.3f}::connected()")
                for ends in torch.tensor(DASHES)[(in_proof[0] > 0) & (chance > 0.5)]:
                    axes.plot((ends % SIDE + 0.45) * CELL, (ends // SIDE + 0.45) * CELL, "lime", lw=5, alpha=0.35)

    head = [nn.Flatten(), nn.Linear(64 * SIDE**2, 128), nn.ReLU(), nn.Linear(128, 1), nn.Flatten(0), nn.Sigmoid()]
    plain = nn.Sequential(Eyes(), *head)
    baseline = training.fit(
        plain, lambda i: training.cross_entropy(plain(images[i]), joined[i]), options.train, options.epochs, 64, 2e-3
    )
    accuracy = training.mean(lambda items: (plain(test_images[items]) > 0.5) == test_joined[items], options.test)
    baseline.report("The same CNN without logic", f"{accuracy:.2%}")
    return [run]


if __name__ == "__main__":
    main()
