"""A program whose joins are done. Vectors of tags go in, and values and gradients come out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pecten.batch.layout import Cells, Columns, Layout
from pecten.batch.mapped import NO_GROUPS, MappedInput, copy_checked
from pecten.engine.database import Database
from pecten.engine.facts import bad_group, bad_tag
from pecten.graph.inputs import UsedInputs
from pecten.provenance.arrays import pulled
from pecten.provenance.base import ABSENT, FIXED, Draws, Evaluation
from pecten.runtime.jit import Array

ALL = slice(None)


class Feed(NamedTuple):
    """A vector of `size` tags, whose `elements` are the weights of the inputs `variables`."""

    size: int
    variables: Array | slice
    elements: Array | slice = ALL
    mapped: MappedInput | None = None  # What checks and prunes a vector that is new in each call.


class Grounded:
    """It has a feed for each vector that a call gives, and then one for the `stored` tensor tags if there are any.

    If the graph serves every sample, a vector has a row of tags for each. Otherwise the run has read the vectors
    already, and the whole batch has one row of weights.
    """

    def __init__(self, database: Database, layout: Layout, feeds: Sequence[Feed] = (), reusable: bool = False) -> None:
        """The variables of `feeds` are numbered as in the run."""
        self.provenance, self.outputs, self.cells = database.provenance, layout.outputs, layout.cells
        self.mismatches = layout.mismatches
        self.reusable, learns = reusable, self.provenance.differentiable
        fed = [*(feed.variables for feed in feeds), *(database.recording.inputs.with_objects() if learns else ())]
        self.prepared = database.prepare(layout.nodes, layout.samples, fed, reusable=reusable)
        self.inputs = inputs = self.prepared.inputs
        self.feeds = [feed._replace(variables=_as_slice(inputs.places_of(feed.variables))) for feed in feeds]
        self._is_all_fed = sum(feed.size for feed in feeds) == len(inputs)
        stored = {place: tag for place, tag in inputs.objects.items() if learns and hasattr(tag, "requires_grad")}
        self.stored: list[Any] = list(stored.values())
        if stored:
            self.feeds.append(Feed(len(stored), np.array(list(stored))))

    @property
    def has_second_derivatives(self) -> bool:
        return not self.prepared.pullbacks

    def derives_any(self, samples: Array) -> bool:
        """Whether the graph has a root for some output of these samples."""
        if self.cells is None:
            return True
        return bool(np.bincount(self.cells.samples, minlength=self.cells.shape[0])[samples].any())

    def weights(self, vectors: Iterable[Array]) -> Array:
        """[rows, inputs]"""
        if not self.reusable:
            return self.inputs.weights[None]
        weights = None
        for feed, vector in zip(self.feeds, vectors):
            if weights is None:
                weights = np.empty((len(vector), len(self.inputs)))
                if not self._is_all_fed:
                    weights[:] = self.inputs.weights
            if feed.mapped is None:
                weights[:, feed.variables] = self._checked_stored(vector, feed)
            else:
                assert isinstance(feed.variables, slice)
                given = vector if vector.ndim == 2 else vector.reshape(len(vector), feed.size)
                feed.mapped.fill(given, weights, feed.variables.start)
        assert weights is not None
        return weights

    def _checked_stored(self, tags: Array, feed: Feed) -> Array:
        provenance, variables, clipped = self.provenance, feed.variables, np.empty((1, feed.size))
        assert not isinstance(variables, slice)
        leaders = variables.searchsorted(self.inputs.groups[variables]) if provenance.exclusive else NO_GROUPS
        given = tags[None].astype(np.float64)
        sample, entry, total = copy_checked(given, leaders, provenance.lowest, provenance.highest, clipped, 0)
        if sample >= 0:
            place = self.inputs.label(variables[entry]).text
            raise bad_group(place, total) if total else bad_tag(place, tags[entry], provenance)
        return clipped

    def evaluate(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        """The matrix of [samples, columns]. Its `backward` gives the gradient by the weights."""
        found = self.prepared.evaluator(weights, gradient, log, draws)
        if found.proofs:
            found.proofs = [[_with_ids(proofs, self.inputs) for proofs in row] for row in found.proofs]
        return found if self.cells is None else self._in_cells(found, self.cells, log)

    def _in_cells(self, sparse: Evaluation, cells: Cells, log: bool) -> Evaluation:
        provenance, places = self.provenance, (cells.samples, cells.columns)
        kept = np.zeros(cells.shape, np.bool_)
        kept[places] = self.prepared.exists(sparse.kept[0])
        if provenance.takes_objects:
            objects = np.full(cells.shape, None, object)
            objects[places] = np.fromiter(provenance.recover(sparse.values[0]), object, len(cells.samples))
            objects[~kept] = None
            return Evaluation(objects, kept)
        values = np.full(cells.shape, -np.inf if log else provenance.zero)
        values[places] = sparse.values[0]
        proofs: Any = None
        if sparse.proofs:
            proofs = [[[] for _ in range(cells.shape[1])] for _ in range(cells.shape[0])]
            for own, sample, column in zip(sparse.proofs[0], *places):
                proofs[sample][column] = own

        def backward(seeds: Array) -> Array:
            return pulled(sparse, seeds[places][None])

        def intervals() -> Array:
            assert sparse.intervals is not None
            ends = np.stack([values, values], axis=2)
            ends[places] = sparse.intervals()[0]
            return ends

        dense = Evaluation(values, kept, backward if sparse.backward else None, sparse.method, proofs)
        dense.intervals = intervals if sparse.intervals else None
        return dense

    def exists(self, kept: Array) -> Array:
        """Whose tuples are part of the result, given the `kept` of `evaluate`."""
        return self.prepared.exists(kept) if self.cells is None else kept

    def columns(self, kept: Array) -> list[Columns]:
        """An output without a mapping keeps the columns that some sample derives and does not discard."""
        outputs = self.outputs.copy()
        for place, (start, stop, tuples, _) in enumerate(outputs):
            if tuples is not None:
                chosen = np.flatnonzero(self.exists(kept)[:, start:stop].any(0))
                outputs[place] = Columns(start, stop, [tuples[i] for i in chosen.tolist()], chosen)
        return outputs

    def shares(self, gradients: Array) -> list[Array]:
        """The gradient by each vector, from that by the weights."""
        if self.prepared.pullbacks:
            gradients = self.prepared.through_pullbacks(gradients)
        shares = []
        for feed in self.feeds:
            share = gradients[:, feed.variables]
            if feed.elements is not ALL:
                own, share = share, np.zeros((len(share), feed.size))
                share[:, feed.elements] = own
            shares.append(share if feed.mapped else share.sum(0))
        return shares

    def shifted(self, weights: Array, offsets: Sequence[Array]) -> Array:
        """The weights with an offset added to each vector. What was pruned stays so."""
        moved = weights.copy()
        for feed, offset in zip(self.feeds, offsets):
            moved[:, feed.variables] += offset.reshape(-1, feed.size)[:, feed.elements]
        if self.provenance.probabilistic:
            moved[weights == ABSENT] = ABSENT
        return moved


def _as_slice(variables: Array) -> Array | slice:
    """Ascending numbers without a gap are a slice, through which nothing is copied."""
    if len(variables) and variables[-1] - variables[0] == len(variables) - 1:
        return slice(int(variables[0]), int(variables[-1]) + 1)
    return variables


def _with_ids(proofs: list[list[tuple[bool, int]]], inputs: UsedInputs) -> list[list[tuple[bool, int]]]:
    """Proofs over the ids that the user gave with the tags. An input without one gets a negative id."""

    def identify(variable: int) -> int:
        label = inputs.label(variable)
        return -int(inputs.variables[variable]) - 1 if label.span or label.ordinal is None else label.ordinal

    return [[(holds, identify(variable)) for holds, variable in proof] for proof in proofs]
