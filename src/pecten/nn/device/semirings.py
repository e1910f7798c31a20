"""The forward and reverse pass of any one-number semiring. Tags and adjoints are [nodes, samples]."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, NOT, OR, TRUE
from pecten.nn.device.device import Chunked, Device, NeedsHost, Rounds, evaluation
from pecten.nn.device.expressions import Operation
from pecten.nn.device.schedule import CYCLE, GATE, Level, Schedule
from pecten.provenance.base import Evaluation
from pecten.provenance.semiring.semiring import NumberProvenance, Semiring, logarithms
from pecten.runtime.jit import Array

Reverse: TypeAlias = Callable[[Tensor], None]  # Adds the adjoints of a level's nodes to those of their children.


class _TensorSemiring:
    def __init__(self, semiring: Semiring, device: Device) -> None:
        self.zero, self.one, self.ceiling = float(semiring.zero), float(semiring.one), semiring.ceiling
        self.add, self.mult, self.negate = (Operation(each, device) for each in semiring.expressions)


class SemiringLevels(Chunked):
    def __init__(self, provenance: NumberProvenance, graph: Graph, device: Device) -> None:
        if graph.is_cyclic and not provenance.semiring.selective:
            raise NeedsHost  # Such a sum can take thousands of sweeps, each of which needs the one before.
        self._provenance, schedule = provenance, Schedule.of_graph(graph)
        kinds = graph.kinds[schedule.originals]
        self._inputs, self._size, self._widest = slice(TRUE + 1, schedule.leaves), len(kinds), schedule.widest
        self._variables, self._roots = device.placed(kinds[self._inputs].astype(int)), device.placed(schedule.roots)
        self._derived = device.placed(schedule.roots != FALSE)
        self._levels = [_prepared(level, kinds, provenance.discards, device) for level in schedule.levels]
        self.depth = math.inf if graph.is_cyclic else len(schedule.levels)  # A cycle's rounds cannot be foreseen.
        self._algebra = cache(lambda semiring: _TensorSemiring(semiring, device))

    def sample_bytes(self, inputs: int) -> int:
        return 8 * (6 * (self._size + inputs + len(self._roots)) + 32 * self._widest)

    def evaluate(self, weights: Any, gradient: bool, log: bool) -> Evaluation:
        semiring = self._provenance.semiring
        plain = self._sweep(semiring, weights, gradient)
        derived: Any = self._derived
        return logarithms(plain, weights, derived, semiring.in_logs, self._sweep, torch) if log else plain

    def _sweep(self, semiring: Semiring, weights: Any, gradient: bool) -> Evaluation:
        algebra, tags = self._algebra(semiring), weights.new_empty(self._size, len(weights))
        given = weights.T.index_select(0, self._variables)
        absent = given < (0 if semiring.probabilistic else -math.inf)
        tags[FALSE].fill_(algebra.zero)
        tags[TRUE].fill_(algebra.one)
        tags[self._inputs] = given.masked_fill_(absent, algebra.zero)
        reverses = [level(algebra, tags, gradient) for level in self._levels]
        values = tags.index_select(0, self._roots).T

        def backward(seeds: Tensor) -> Tensor:
            adjoints = torch.zeros_like(tags).index_add_(0, self._roots, seeds.T)
            for reverse in reversed(reverses):
                reverse(adjoints)
            shares = adjoints[self._inputs].masked_fill_(absent, 0)
            return tags.new_zeros(weights.shape[::-1]).index_add_(0, self._variables, shares).T

        kept = (values != algebra.zero) | (not self._provenance.discards)
        return evaluation(values, kept, backward if gradient else None)


def _prepared(level: Level, kinds: Array, discards: bool, device: Device) -> Callable[..., Reverse]:
    if level.kind == GATE:
        return _Gates(level, kinds[level.nodes] == OR, device)
    if level.kind == CYCLE:
        return _CyclicLevel(level, device)
    children = device.placed(level.left)

    def negations(algebra: _TensorSemiring, tags: Tensor, gradient: bool) -> Reverse:
        own = tags.index_select(0, children)
        tags[level.nodes] = algebra.negate(own, own)

        def reverse(adjoints: Tensor) -> None:
            flows = adjoints[level.nodes]
            adjoints.index_add_(0, children, torch.where(flows != 0, flows * algebra.negate.gradients(own, own)[0], 0))

        return reverse

    def stored(algebra: _TensorSemiring, tags: Tensor, gradient: bool) -> Reverse:
        is_discarded = (tags.index_select(0, children) == algebra.zero) & discards
        tags[level.nodes].fill_(algebra.one).masked_fill_(is_discarded, algebra.zero)
        return lambda adjoints: None

    return negations if level.kind == NOT else stored


class _NodeSums:
    """Each node's ⊕ of its derivations. Neighbours are added in pairs, so that of equal ones the first wins."""

    def __init__(self, level: Level, device: Device) -> None:
        self.nodes, self.heads, self._size = level.nodes, device.placed(level.heads), level.size
        self.children = device.placed(np.concatenate([level.left, level.right]))
        counts = np.bincount(level.heads)
        firsts = np.cumsum(counts) - counts
        ranks = np.arange(len(level.heads)) - firsts[level.heads]
        self._firsts, self._pairs = device.placed(firsts), []
        for power in range(int(counts.max() - 1).bit_length()):
            seconds = np.flatnonzero(ranks % (2 << power) == 1 << power)
            self._pairs.append(device.placed(np.concatenate([seconds - (1 << power), seconds])))

    def operands(self, tags: Tensor) -> tuple[Tensor, ...]:
        return tags.index_select(0, self.children).chunk(2)

    def totals(self, add: Operation, terms: Tensor, added: list[Any] | None = None) -> Tensor:
        """`added` gets the operands of each addition."""
        if not self._pairs:
            return terms
        if add.is_sum:
            return terms.new_zeros(self._size, terms.shape[1]).index_add_(0, self.heads, terms)
        terms = terms.clone()
        for pairs in self._pairs:
            operands = terms.index_select(0, pairs).chunk(2)
            terms.index_copy_(0, pairs[: len(pairs) // 2], add(*operands))
            if added is not None:
                added.append(operands)
        return terms.index_select(0, self._firsts)

    def flows(self, algebra: _TensorSemiring, operands: tuple[Tensor, ...], adjoints: Tensor) -> Tensor:
        """The adjoints of the derivations, from those of their nodes."""
        if not self._pairs:
            return adjoints
        flows, added = adjoints.index_select(0, self.heads), list[Any]()
        if not algebra.add.is_sum:
            self.totals(algebra.add, algebra.mult(*operands), added)
        for pairs, summands in zip(reversed(self._pairs), reversed(added)):
            flow = flows.index_select(0, pairs[: len(pairs) // 2])
            flows.index_copy_(0, pairs, torch.cat([flow * partial for partial in algebra.add.gradients(*summands)]))
        return flows


class _Gates(_NodeSums):
    def __init__(self, level: Level, is_tuple: Array, device: Device) -> None:
        super().__init__(level, device)
        self._is_tuple = device.placed(is_tuple[:, None]) if is_tuple.any() else None

    def __call__(self, algebra: _TensorSemiring, tags: Tensor, gradient: bool) -> Reverse:
        totals = self.totals(algebra.add, algebra.mult(*self.operands(tags)))
        if self._is_tuple is not None and algebra.ceiling < math.inf:
            totals = torch.where(self._is_tuple, totals.clamp(max=algebra.ceiling), totals)
        tags[self.nodes] = totals

        def reverse(adjoints: Tensor) -> None:
            operands = self.operands(tags)
            flows = self.flows(algebra, operands, adjoints[self.nodes])
            shares = torch.cat([flows * partial for partial in algebra.mult.gradients(*operands)])
            adjoints.index_add_(0, self.children, shares)

        return reverse


class _CyclicLevel(_NodeSums):
    """⊕ selects here. All tags are improved at once until none changes, and each notes the derivation behind it."""

    def __init__(self, level: Level, device: Device) -> None:
        super().__init__(level, device)
        self._numbers = device.placed(np.arange(len(level.heads))[:, None])
        self._up, self._down = Rounds(), Rounds()

    def __call__(self, algebra: _TensorSemiring, tags: Tensor, gradient: bool) -> Reverse:
        own, none = tags[self.nodes].fill_(algebra.zero), len(self.heads)
        winners = torch.full_like(own, none, dtype=torch.int64)

        def improve() -> Tensor:
            terms = algebra.mult(*self.operands(tags))
            new = algebra.add(own, self.totals(algebra.add, terms))
            better = new != own
            if gradient:
                equal = torch.where(terms == new.index_select(0, self.heads), self._numbers, none)
                first = torch.full_like(winners, none).scatter_reduce_(
                    0, self.heads[:, None].expand_as(equal), equal, "amin"
                )
                winners.copy_(torch.where(better, first, winners))
            own.copy_(new)
            return better.any()

        if not self._up.settle(improve, 2 * len(own) + 16):
            raise NeedsHost  # The kernels have more patience, and name the fault.
        return lambda adjoints: self._reverse(algebra, tags, winners, adjoints)

    def _reverse(self, algebra: _TensorSemiring, tags: Tensor, winners: Tensor, adjoints: Tensor) -> None:
        """Adjoints are passed on to the winners, which form no cycle unless a tag grew to infinity."""
        own, has_winner = adjoints[self.nodes], winners < len(self.heads)
        children = self.children.view(2, -1)[:, winners.clamp(max=len(self.heads) - 1)].flatten(0, 1)
        gradients = torch.stack(
            [each.expand_as(own) for each in algebra.mult.gradients(*tags.gather(0, children).chunk(2))]
        )

        def pass_on() -> Tensor:
            moving = (own != 0) & has_winner
            shares = torch.where(moving, own * gradients, 0)
            own.zero_()
            adjoints.scatter_add_(0, children, shares.flatten(0, 1))
            return moving.any()

        self._down.settle(pass_on, len(own))
