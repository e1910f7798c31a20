"""Inputs that are given as a list of facts for each sample."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from pecten.engine.facts import FactBlock
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.terms import ParsedTerms
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array
from pecten.values.pool import Pool


class ListReader:
    """For a layer, tags that come as one tensor stay whole, and terms that come again are parsed once."""

    def __init__(self, knowledge: Knowledge, provenance: Provenance, for_layer: bool) -> None:
        self._knowledge, self._provenance, self._for_layer = knowledge, provenance, for_layer
        self._terms = ParsedTerms(knowledge.program.symbols.constructors) if for_layer else None

    def read(self, relation: str, lists: Sequence[Any], disjunctions: Any, pool: Pool) -> tuple[FactBlock, Any]:
        """One block for the whole batch. Also returns its tensor tags as one tensor, if it has any."""
        vectors = None
        if set(map(type, lists)) - {list}:
            if any(map(_is_vector_and_rows, lists)):
                vectors, lists = _vectors_and_rows(relation, lists)
            if any(map(_is_not_a_sample, lists)):
                hint = "give a list of facts for each sample, as in `[[(p, (1, 2))], []]`"
                raise data_error("bad-input", f"the input `{relation}` is not a list of lists", hint)
            lists = [list(facts) for facts in lists]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        samples = np.arange(len(lists)).repeat(sizes)

        def where(place: int) -> str:
            return f"the input `{relation}`, sample {samples[place]}, fact {place - sizes[: samples[place]].sum()}"

        knowledge = self._knowledge
        reader, kinds = knowledge.reader(relation, self._provenance, where), knowledge.program.kinds_of(relation)
        reader.terms = self._terms
        elements = reduce(iadd, lists, list[Any]())
        tags, rows = reader.split(elements) if vectors is None else (None, elements)
        block = FactBlock(relation, kinds, reader.columns(rows, kinds, knowledge.entities(pool)), samples=samples)
        tensor = None
        if tags is not None:
            block, tensor = reader.with_tags(block, tags)
        elif vectors:
            block, tensor = reader.with_vectors(block, vectors, self._for_layer)
        groups = None
        if disjunctions is not None and len(block):
            if len(disjunctions) != len(lists):
                message = f"the disjunctions of `{relation}` are for {len(disjunctions)} samples, not {len(lists)}"
                raise data_error("bad-group", message, "give a list of groups for each sample")
            groups = reader.groups(disjunctions, sizes)
        return reader.finish(block, groups), tensor


def facts_a_sample(lists: Any) -> float:
    """Their mean number in a batch that has not been checked yet."""
    samples = [each[1] if _is_vector_and_rows(each) else each for each in lists]
    return sum(len(each) for each in samples if isinstance(each, Collection) and not hasattr(each, "shape")) / max(
        1, len(samples)
    )


def _is_vector_and_rows(facts: Any) -> bool:
    is_pair = isinstance(facts, tuple) and len(facts) == 2
    return is_pair and hasattr(facts[0], "requires_grad") and facts[0].is_floating_point() and type(facts[1]) is list


def _vectors_and_rows(relation: str, samples: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    for number, each in enumerate(samples):
        if not (each[0].numel() == len(each[1]) if _is_vector_and_rows(each) else isinstance(each, list) and not each):
            message = f"the input `{relation}`, sample {number}, is not a tensor and a list of as many rows"
            raise data_error("bad-input", message, "give each sample as `(tags, rows)`, or each as a list of facts")
    return [each[0] for each in samples if each], [each[1] if each else [] for each in samples]


def _is_not_a_sample(facts: Any) -> bool:
    if isinstance(facts, tuple) and len(facts) == 2 and isinstance(facts[1], tuple):
        return not isinstance(facts[0], tuple | list)  # It is one tagged fact.
    return isinstance(facts, str | Mapping) or not isinstance(facts, Collection)


def likeliest(block: FactBlock, amount: int) -> tuple[FactBlock, Any]:
    """The `amount` likeliest facts of each sample, and their places in `block`."""
    assert block.samples is not None and block.weights is not None
    order = np.lexsort((-np.nan_to_num(block.weights, nan=1.0), block.samples))
    chosen = np.sort(order[np.arange(len(order)) - np.searchsorted(block.samples, block.samples) < amount])
    return taken(block, chosen), chosen


def taken(block: FactBlock, chosen: Array) -> FactBlock:
    arrays = {name: getattr(block, name) for name in ("weights", "groups", "varying", "samples")}
    lists = {name: getattr(block, name) for name in ("objects", "ordinals")}
    changes: dict[str, Any] = {name: values[chosen] for name, values in arrays.items() if values is not None}
    changes |= {name: [values[i] for i in chosen.tolist()] for name, values in lists.items() if values is not None}
    return replace(block, columns=block.columns[:, chosen], **changes)
