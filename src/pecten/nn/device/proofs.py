"""The k best proofs of every node, and their probability."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pecten.graph.recording import FALSE, NOT, TRUE
from pecten.nn.device.counts import MOST_PROOFS, ProofCounter
from pecten.nn.device.device import MOST_BYTES, Chunked, Device, NeedsHost, Rounds, evaluation
from pecten.nn.device.literals import NEVER, Literals, looked_up, rows
from pecten.nn.device.schedule import CYCLE, GATE, Level, Schedule
from pecten.nn.device.selection import best
from pecten.nn.device.slots import Slots
from pecten.provenance.base import Evaluation
from pecten.provenance.proofs.top_k import ProofEvaluator
from pecten.runtime.ragged import spread

FIRST_WIDTH, FIRST_AGE_LIMIT = 16, 2
_BYTES_PER_LITERAL = 96  # Of a candidate or of a subset, over all the tensors that are alive at once.


class _Store:
    """The proofs of one chunk, as [samples, slots, width]."""

    def __init__(self, literals: Literals, weights: Tensor, slots: int, width: int) -> None:
        self.literals, self.costs, self.width = literals, literals.costs(weights), width
        self.proofs = weights.new_full((len(weights), slots, width), literals.pad, dtype=torch.int32)
        self.proofs[:, FALSE, 0].fill_(NEVER)
        self.overflowed = weights.new_zeros((), dtype=torch.bool)

    def read(self, slots: Tensor, width: int) -> Tensor:
        return self.proofs[..., :width][:, slots]

    def write(self, slots: slice, proofs: Tensor) -> None:
        if proofs.shape[2] > self.width:
            self.overflowed |= (proofs[..., self.width] != self.literals.pad).any()
        self.proofs[:, slots, : proofs.shape[2]] = proofs[..., : self.width]


class ProofLevels(Chunked):
    """Rows have room for the longest proof so far. A chunk that meets a longer one starts again with twice that."""

    def __init__(self, host: ProofEvaluator, device: Device) -> None:
        graph, schedule = host.graph, Schedule.of_graph(host.graph)
        kinds = graph.kinds[schedule.originals]
        slots = self._slots = Slots(schedule, kinds, host.provenance.k)
        roots = slots.table(schedule.roots)
        if roots.shape[1] > MOST_PROOFS or sum(slots.candidates) * _BYTES_PER_LITERAL > MOST_BYTES:
            raise NeedsHost
        self._literals = Literals(host.literals, bool((kinds == NOT).any()), device)
        self._inputs = slice(TRUE + 1, schedule.leaves)
        self._variables = device.placed(kinds[self._inputs].astype(np.int64))
        self._codes = device.placed(self._literals.of_variables[kinds[self._inputs]])
        self._roots, self._root_width = device.placed(roots), slots.width(schedule.roots)
        self._counter = ProofCounter(self._literals, roots.shape[1], device)
        self._negated = None if host.negated is None else device.placed(host.negated)
        self._longest = slots.width(slice(None))
        self._width = min(self._longest, FIRST_WIDTH)
        component = int((graph.cycle_ends - np.arange(len(kinds))).max())
        self._levels = [_prepared(level, slots, component, device) for level in schedule.levels]
        self._negations = max((level.size for level in schedule.levels if level.kind == NOT), default=0)

    def sample_bytes(self, inputs: int) -> int:
        slots, width = self._slots, self._width
        searching = max(max(slots.candidates, default=0) * 2, self._negations * slots.partial * (slots.k + 1)) * width
        counting = self._roots.numel() * self._counter.subsets * min(width, self._root_width)
        return (4 * width + 8) * int(slots.firsts[-1]) + _BYTES_PER_LITERAL * (max(searching, counting) + inputs)

    def evaluate(self, weights: Tensor, gradient: bool, log: bool) -> Evaluation:
        store = _Store(self._literals, weights, int(self._slots.firsts[-1]), self._width)
        store.proofs[:, self._inputs, 0] = torch.where(
            weights.index_select(1, self._variables) >= 0, self._codes, NEVER
        )
        for level in self._levels:
            level(store)
        if store.width < self._longest and store.overflowed:
            self._width = min(2 * store.width, self._longest)
            del store
            return self(weights, gradient, log)
        proofs = store.read(self._roots, self._root_width)
        kept, negated = proofs[:, :, 0, 0] != NEVER, self._negated
        values, backward = self._counter(proofs, weights, log and negated is None)
        if negated is None:
            return evaluation(values, kept, backward if gradient else None)
        kept = torch.where(negated, ~(kept & (values == 1)) | gradient, kept)
        values, slopes = torch.where(negated, 1 - values, values), 1 - 2 * negated.double()
        if log:
            values, slopes = values.log(), torch.where(values > 0, slopes / values, 0)
        return evaluation(values, kept, (lambda seeds: backward(seeds * slopes)) if gradient else None)


def _prepared(level: Level, slots: Slots, component: int, device: Device) -> Callable[[_Store], None]:
    if level.kind == GATE:
        return _Gates(level, slots, device)
    if level.kind == CYCLE:
        return _Cycles(level, slots, component, device)
    if level.kind == NOT:
        return _Negations(level, slots, device)
    own, children = slots.of(level.nodes), device.placed(slots.firsts[level.left])

    def stored(store: _Store) -> None:
        first = store.read(children, 1)
        store.write(own, first.masked_fill_(first != NEVER, store.literals.pad))

    return stored


class _Gates:
    def __init__(self, level: Level, slots: Slots, device: Device) -> None:
        unions, counts = slots.unions(level), slots.counts[level.nodes]
        self.slots, self._widths, self._shape = slots.of(level.nodes), unions.widths, (level.size, int(counts.max()))
        self._heads, self.sides = device.placed(unions.heads), device.placed(np.stack([unions.left, unions.right]))
        nodes, ranks = spread(counts)
        self._used = device.placed(nodes * counts.max() + ranks)

    def parts(self, store: _Store) -> list[Tensor]:
        return list(map(store.read, self.sides, self._widths))

    def select(
        self, store: _Store, candidates: Tensor, last_key: tuple[Tensor, int] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The proof for each slot, and the candidate that it is."""
        chosen = best(store.literals, store.costs, candidates, self._heads, self._shape, last_key)
        places, found = (each.index_select(1, self._used) for each in chosen)
        return store.literals.only(rows(candidates, places), found), places

    def __call__(self, store: _Store) -> None:
        candidates = store.literals.united(torch.cat(self.parts(store), -1))
        has_choice = len(self._heads) > self._shape[0]
        store.write(self.slots, self.select(store, candidates)[0] if has_choice else candidates)


class _Cycles(_Gates):
    """Every node chooses again from its children's proofs, until nothing changes.

    The kernel takes proofs best first and never retracts one. That gives the same fixpoint, provided that each proof
    rests on others that are no worse, and not on itself. A proof can rest on itself only through unions that add no
    literal. So each has an age, the number of such steps in a row, and dies at a limit. The limit doubles until the
    fixpoint has no proof that old.
    """

    def __init__(self, level: Level, slots: Slots, component: int, device: Device) -> None:
        super().__init__(level, slots, device)
        self._rounds, self._most = Rounds(), 16 + 4 * component * int(slots.counts[level.nodes].max())

    def __call__(self, store: _Store) -> None:
        literals, own = store.literals, store.proofs[:, self.slots]
        own[..., 0].fill_(NEVER)
        ages = torch.full_like(store.proofs[..., 0], -1, dtype=torch.int64)  # It stays -1 off the cycles.
        own_ages, limit = ages[:, self.slots], ages.new_full((), FIRST_AGE_LIMIT)
        places = torch.zeros_like(own_ages)

        def choose() -> Tensor:
            before, parts = own.clone(), self.parts(store)
            candidates = literals.united(torch.cat(parts, -1))
            grew = literals.lengths(candidates)[:, None] > torch.stack(list(map(literals.lengths, parts)), 1)
            offered = ages[:, self.sides].masked_fill_(grew, -1).amax(1) + 1
            proofs, chosen = self.select(store, literals.only(candidates, offered <= limit), (offered, 2 * self._most))
            new_ages = offered.gather(1, places.copy_(chosen)).masked_fill_(proofs[..., 0] == NEVER, -1)
            store.write(self.slots, proofs)
            changed = (own != before).any() | (new_ages != own_ages).any()
            is_cramped = (own_ages.copy_(new_ages) == limit).any()
            limit.mul_(1 + (is_cramped & ~changed))
            return (changed | is_cramped) & ~store.overflowed

        if not self._rounds.settle(choose, self._most):
            raise NeedsHost
        if literals.implies_negations and self._beats_a_part(store, places, ages) & ~store.overflowed:
            raise NeedsHost

    def _beats_a_part(self, store: _Store, places: Tensor, ages: Tensor) -> Tensor:
        """Whether a proof may precede a part of it that is on the cycle, as when `b` has replaced `not a`."""
        parts = self.sides[:, places].transpose(0, 1).flatten(1)
        pairs = torch.stack([store.proofs[:, self.slots].repeat(1, 2, 1), rows(store.proofs, parts)], 1)
        (cost, part_cost), (length, part_length) = (
            each.unbind(1) for each in (looked_up(store.costs, pairs).sum(-1), store.literals.lengths(pairs))
        )
        may_win_tie = (cost == part_cost) & (length <= part_length) & (pairs[:, 0] != pairs[:, 1]).any(-1)
        return (((cost < part_cost) | may_win_tie) & (ages.gather(1, parts) >= 0) & (pairs[:, 0, :, 0] != NEVER)).any()


class _Negations:
    """A negation is the product, over its child's proofs, of "one of these literals fails"."""

    def __init__(self, level: Level, slots: Slots, device: Device) -> None:
        self._slots, self._children = slots.of(level.nodes), device.placed(slots.table(level.left))
        self._width, self._partial = slots.width(level.left), slots.partial
        self._count = int(slots.counts[level.nodes.start])

    def __call__(self, store: _Store) -> None:
        # A missing proof turns into the one failure that needs no literal.
        failures = store.literals.opposites[store.read(self._children, self._width)]
        samples, nodes, steps, width = failures.shape
        so_far = failures.new_empty(samples, nodes, 1, 0)
        for step in range(steps):
            count = so_far.shape[2] * width
            own = failures[:, :, step].repeat(1, 1, so_far.shape[2])[..., None]
            candidates = store.literals.united(torch.cat([so_far.repeat_interleave(width, 2), own], -1).flatten(1, 2))
            shape = (nodes, self._count if step == steps - 1 else min(count, self._partial))
            if count > 1 or shape[1] > 1:
                heads = torch.arange(nodes * count, device=own.device) // count
                places, found = best(store.literals, store.costs, candidates, heads, shape)
                candidates = store.literals.only(rows(candidates, places), found)
            so_far = candidates.unflatten(1, shape)
        store.write(self._slots, so_far.flatten(1, 2))
