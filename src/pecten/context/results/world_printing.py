"""The outputs of a program in some of its possible worlds, in each of the command line's formats."""

import json
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

from pecten.context.results.printing import FORMATS, csv_format, json_format
from pecten.context.results.worlds import World


def printed_worlds(best: World | None, samples: Sequence[World] | None, names: list[str], form: str) -> Iterator[str]:
    """The relations `names` in the most probable world and in the sampled ones, in chunks of text."""
    if form == "json":
        yield from _as_json(best, samples, names)
        return
    worlds = {"best": best} if best else {}
    worlds.update((str(number), world) for number, world in enumerate(samples or (), 1))
    for place, (label, world) in enumerate(worlds.items()):
        relations = list(map(world.table, names))
        if form == "csv":
            yield from csv_format(relations, label, header=place == 0)
            continue
        if place:
            yield "\n"
        title = "the most probable world" if world is best else f"sample {label}"
        yield f"// {title}, with probability {_probability_text(world)}\n"
        yield from FORMATS[form](relations)


def _probability_text(world: World) -> str:
    """A large world's probability is too small for a float."""
    return f"{world.probability:.6g}" if world.probability > 1e-300 else f"{Decimal(world.log_probability).exp():.5e}"


def _as_json(best: World | None, samples: Sequence[World] | None, names: list[str]) -> Iterator[str]:
    yield "{"
    if best:
        yield '"best": '
        yield from _world_as_json(best, names)
    if samples is not None:
        yield ',\n"samples": [' if best else '"samples": ['
        for place, world in enumerate(samples):
            yield ",\n" if place else ""
            yield from _world_as_json(world, names)
        yield "]"
    yield "}\n"


def _world_as_json(world: World, names: list[str]) -> Iterator[str]:
    log10 = world.log_probability / math.log(10)
    yield f'{{"probability": {json.dumps(world.probability)}, "log10": {json.dumps(log10)}, "relations": '
    yield from json_format(map(world.table, names))
    yield "}"
