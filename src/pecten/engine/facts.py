"""Input facts as the engine takes them, and the checks on their tags."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.compiler.program import Program
from pecten.engine.storage.table import stacked
from pecten.errors import Span, data_error
from pecten.provenance.base import SUM_ROUNDING, TENSOR_SUM_ROUNDING, Provenance, within
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import Pool


@dataclass(frozen=True, slots=True, eq=False)
class FactBlock:
    """Facts of one relation. Runs share blocks, and take one that is the same object to hold the same facts."""

    relation: str
    kinds: tuple[t.Type, ...]
    columns: Array  # int64[arity, facts]
    weights: Array | None = None  # NaN where a fact has no tag.
    groups: Array | None = None  # Equal numbers are exclusive; a negative one is no group.
    objects: Sequence[Any] | None = None  # Tags that are tensors or custom objects, else None.
    varying: Array | None = None  # Where the weight is a tensor's, so that its value must decide nothing.
    samples: Array | None = None  # The sample of each fact, if they are not facts of every sample.
    spans: Sequence[Span] | None = None
    ordinals: Sequence[int | None] | None = None
    origins: Sequence[tuple[Any, int]] = ()  # The parameters that tensor tags were computed from, and their versions.

    def __len__(self) -> int:
        return self.columns.shape[1]

    def moved(self, source: Pool, target: Pool) -> "FactBlock":
        """The same facts with the words of another pool. They hold no entities."""
        pairs = zip(self.columns, self.kinds)
        columns = [target.encode(source.decode(words, kind), kind) if kind.interned else words for words, kind in pairs]
        return replace(self, columns=stacked(columns, len(self)))


def by_table(blocks: Iterable[FactBlock], plan: Plan) -> defaultdict[str, list[FactBlock]]:
    grouped = defaultdict(list)
    for block in blocks:
        grouped[plan.fact_table(block.relation)].append(block)
    return grouped


def check_tags(block: FactBlock, provenance: Provenance, where: Callable[[int], str]) -> None:
    """Raise a DataError that names `where(fact)` unless the tags make sense under the provenance."""
    if block.weights is None or provenance.takes_objects or not provenance.takes_tags:
        return
    weights, spans = block.weights, block.spans
    bad = ~within(weights, provenance.lowest, provenance.highest) & (weights == weights)
    if bad.any():
        fact = int(bad.argmax())
        raise bad_tag(where(fact), weights[fact], provenance, spans[fact] if spans else None)
    if block.groups is None or not provenance.probabilistic or not (provenance.exclusive or spans):
        return
    members = (block.groups >= 0) & ~exclusion_only(block)
    totals = np.bincount(block.groups[members], np.fmin(weights[members], 1.0))  # No tag counts as 1.
    if (totals > 1 + (SUM_ROUNDING if block.varying is None else TENSOR_SUM_ROUNDING)).any():
        fact = int((block.groups == totals.argmax()).argmax())
        raise bad_group(where(fact), totals.max(), spans[fact] if spans else None)


def bad_tag(place: str, weight: float, provenance: Provenance, span: Span | None = None) -> Exception:
    if not provenance.probabilistic:
        return data_error("bad-tag", f"{place}: the tag is {weight:g}", "tags must be numbers of at least 0", span)
    hint = "probabilities lie in [0, 1]; apply a softmax or a sigmoid to logits"
    hint = "look for a diverged loss or a division by zero upstream" if weight != weight else hint
    return data_error(
        "bad-tag", f"{place}: the probability is {'NaN' if weight != weight else f'{weight:g}'}", hint, span
    )


def bad_group(place: str, total: float, span: Span | None = None) -> Exception:
    message = f"{place}: the probabilities of its exclusive group sum to {total:.6g}"
    return data_error("bad-group", message, "they must sum to at most 1; a member without a tag counts as 1", span)


def exclusion_only(block: FactBlock) -> Array:
    """The facts in groups whose members are all certain. Such a group only forbids holding two together."""
    assert block.groups is not None
    doubtful = np.zeros(len(block), np.bool_) if block.weights is None else block.weights < 1
    if block.varying is not None:
        doubtful |= block.varying
    return ~doubtful if doubtful.all() else (block.groups >= 0) & ~np.isin(block.groups, block.groups[doubtful])


def without_lone_groups(groups: Array) -> Array | None:
    """A group of one excludes nothing."""
    sizes = np.bincount(groups + 1)
    groups = np.where(sizes[groups + 1] > 1, groups, -1)
    return groups if (groups >= 0).any() else None


def text_blocks(program: Program, entities: Entities) -> Iterator[FactBlock]:
    """The facts that are written in the program, and the entities of its constants."""
    for facts in program.symbols.facts:
        kinds, count = program.kinds_of(facts.relation), len(facts.rows)
        columns = []
        for place, kind in enumerate(kinds):
            values = [row[place].value for row in facts.rows]
            columns.append(
                entities.pool.encode(list(map(entities.build, values)) if kind is t.ENTITY else values, kind)
            )
        weights = np.array(facts.tags, np.float64) if facts.tags.count(None) < count else None
        groups = without_lone_groups(np.array(facts.groups)) if max(facts.groups) >= 0 else None
        yield FactBlock(
            facts.relation, kinds, stacked(columns, count), weights, groups, spans=facts.spans, ordinals=facts.ordinals
        )
    if program.symbols.terms:
        yield FactBlock(ir.CONSTANTS, (t.ENTITY,), np.array([list(map(entities.build, program.symbols.terms))]))


def with_entity_blocks(blocks: Iterable[FactBlock], entities: Entities) -> Iterator[FactBlock]:
    for block in blocks:
        yield block
        if t.ENTITY in block.kinds:
            yield from _entity_blocks(block, entities)


def _entity_blocks(block: FactBlock, entities: Entities) -> Iterator[FactBlock]:
    """The rows of the constructors' tables for every entity within `block`."""
    roots = block.columns[[kind is t.ENTITY for kind in block.kinds]]
    by_sample: defaultdict[int, list[int]] = defaultdict(list)
    for sample, row in zip([0] * len(block) if block.samples is None else block.samples.tolist(), roots.T.tolist()):
        by_sample[sample] += row
    rows, samples = defaultdict[str, list[Any]](list), defaultdict[str, list[int]](list)
    for sample, words in by_sample.items():
        for name, found in entities.subterms(words).items():
            rows[name] += found
            samples[name] += [sample] * len(found)
    for name, found in rows.items():
        kinds, owners = (
            (t.ENTITY, *entities.constructors[name]),
            None if block.samples is None else np.array(samples[name]),
        )
        yield FactBlock(ir.constructor_table(name), kinds, np.array(found, np.int64).T, samples=owners)
