"""Batches whose samples have the shapes of earlier ones. Each shape is grounded once, as tensors' facts are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pecten.context.batches import Started, taken
from pecten.context.context import report
from pecten.engine.facts import FactBlock
from pecten.nn.dense import DenseOutputs
from pecten.nn.outputs import Columns
from pecten.nn.shape_keys import is_weighed, only_compares_text, shape_keys
from pecten.nn.steps import Step
from pecten.provenance.base import EXACT, Evaluation, Evaluator
from pecten.runtime.jit import Array
from pecten.values import types as t

# Costs, in the time that a run takes for one derivation.
RUN_COST, SHAPE_COST, WEIGHT_COST = 30_000, 2_500, 0.1
KEPT_COST = 2_000_000  # What the kept shapes may have cost in all, which bounds their memory.
REMEMBERED_KEYS = 4096
LONGEST_PAUSE = 64  # Batches, between looks for repeats where there seem to be none.


class _Shape(NamedTuple):
    """Input `variables[i]` has the weight of a sample's fact number `facts[i]` in block number `blocks[i]`."""

    evaluator: Evaluator
    weights: Array
    variables: Array
    blocks: Array
    facts: Array
    columns: Array  # Of each root.


class ShapedBatch:
    """It is a function of `weights`, in which those of each block begin at its place in `firsts`."""

    def __init__(
        self, shapes: "Shapes", blocks: Sequence[FactBlock], starts: Array, parts: list[tuple[_Shape, list[int]]]
    ) -> None:
        self.layout, self._provenance, self._samples = shapes.layout, shapes.step.provenance, len(starts) - 1
        weights = np.concatenate([np.ones(len(each)) if each.weights is None else each.weights for each in blocks])
        self.weights = weights.clip(self._provenance.lowest, self._provenance.highest)
        firsts = np.cumsum([0, *map(len, blocks)])[:-1]
        self.firsts, starts = dict(zip(blocks, firsts.tolist())), starts + firsts
        self._parts = [
            (shape, np.array(samples)[:, None], starts[samples].take(shape.blocks, axis=1) + shape.facts)
            for shape, samples in parts
        ]

    def evaluate(self, weights: Array, gradient: bool, log: bool) -> Evaluation:
        values = np.full((self._samples, self.layout[-1].stop), -np.inf if log else self._provenance.zero)
        kept, found = np.zeros(values.shape, np.bool_), []
        for shape, samples, places in self._parts:
            own = shape.weights[None].repeat(len(samples), axis=0)
            own[:, shape.variables] = weights.take(places)
            found.append(shape.evaluator(own, gradient, log))
            values[samples, shape.columns], kept[samples, shape.columns] = found[-1].values, found[-1].kept

        def backward(seeds: Array) -> Array:
            gradients = np.zeros(len(weights))
            for (shape, samples, places), each in zip(self._parts, found):
                assert each.backward is not None
                own = each.backward(np.ascontiguousarray(seeds[samples, shape.columns])).take(shape.variables, axis=1)
                np.add.at(gradients, places.ravel(), own.ravel())
            return gradients[None]

        method = next((each.method for each in found if each.method != EXACT), EXACT)
        return Evaluation(values, kept, backward if gradient else None, method)


class Shapes:
    """A batch goes by shapes if each of them has been in an earlier batch, and if they are few enough to pay."""

    def __init__(self, step: Step) -> None:
        self.step, self.layout = step, list[Columns]()
        kinds = [kind for name in step.names for kind in step.plan.kinds[name]]
        self._possible = (
            step.has_fixed_columns
            and not any(kind.interned and not kind.bit & t.TEXT for kind in kinds)
            and not any(step.knowledge.mappings[name].prunes for name in step.once)
            and all(block.varying is None for block in step.knowledge.blocks)
        )
        self._anonymous = only_compares_text(step.plan)
        self._kept: dict[Any, _Shape] = {}
        self._seen: set[int] = set()
        self._cost = self._pause = self._waiting = 0

    def is_due(self) -> bool:
        """Whether to look at this batch."""
        self._waiting -= 1
        return self._possible and self._waiting < 0

    def batch(self, started: Started, samples: int) -> ShapedBatch | None:
        blocks, marks = [*started.steady, *started.others], np.arange(samples + 1)
        starts = np.stack(
            [0 * marks if each.samples is None else each.samples.searchsorted(marks) for each in blocks], 1
        )
        given = (self.step.provenance, started.pool, self.step.batches().known_texts, self._anonymous)
        members, steady = defaultdict(list), tuple(block.relation for block in started.steady)
        for sample, key in enumerate(shape_keys(started.others, starts[:, len(steady) :], *given)):
            members[steady, key].append(sample)
        new = [key for key in members if key not in self._kept]
        repeated = self._seen.issuperset(map(hash, new)) and (not new or self._cost < KEPT_COST)
        if len(self._seen) > REMEMBERED_KEYS:
            self._seen = set()
        self._seen.update(map(hash, new))
        cost = SHAPE_COST * len(members) + WEIGHT_COST * samples * self.step.batches().runner.common_inputs
        pays = samples and repeated and cost < RUN_COST + samples * self.step.derivations_a_sample
        if pays and all(self._ground(key, started, starts[members[key][0] :][:2]) for key in new):
            self._pause = 0
            return ShapedBatch(self, blocks, starts, [(self._kept[key], own) for key, own in members.items()])
        self._waiting, self._pause = self._pause, min(2 * self._pause + 1, LONGEST_PAUSE)
        return None

    def _ground(self, key: Any, started: Started, bounds: Array) -> bool:
        """Run one sample as a batch of its own. This fails if its tuples prove to depend on its weights."""
        route, provenance, split = self.step.batches(), self.step.provenance, len(started.steady)
        blocks = [
            block
            if block.samples is None
            else replace(taken(block, np.arange(*own)), samples=np.zeros(own[1] - own[0], np.int64))
            for block, own in zip([*started.steady, *started.others], bounds.T)
        ]
        alone = route.runner.start(
            1, lambda pool: [each.moved(started.pool, pool) for each in blocks[split:]], blocks[:split]
        )
        database, feeds = alone.finish(), [np.empty((3, 0), np.int64)]
        if database.read_weights:
            self._possible = False
            return False
        report(database)
        for number, block in enumerate([*alone.steady, *alone.others]):
            if block in database.variables:
                (facts,) = is_weighed(block, provenance).nonzero()
                feeds.append(np.stack([database.variables[block][facts], np.full(len(facts), number), facts]))
        dense, weights = DenseOutputs(database, route.outputs), database.recording.inputs.weights
        dense.lay_out(np.ones(len(dense.nodes), np.bool_))
        evaluator, _ = database.prepare(dense.nodes)
        self._cost += SHAPE_COST + len(weights) + len(database.recording.derivations)
        variables, numbers, facts = np.hstack(feeds)
        self.layout, self._kept[key] = (
            dense.layout,
            _Shape(evaluator, weights, variables, numbers, facts, dense.cells[1]),
        )
        return True
