"""Python rows to blocks of facts. Every error names the relation, the row and the form expected."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from pecten.engine.facts import FactBlock, bad_tag, check_tags, without_lone_groups
from pecten.errors import DataError, data_error, plural
from pecten.knowledge.terms import ParsedTerms
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.bulk import common_length, plain_columns
from pecten.values.entities import Entities
from pecten.values.python import BadValue, column_of, column_words

_ROW_TYPES = (tuple, list)


@dataclass(slots=True)
class FactReader:
    relation: str
    arity: int
    provenance: Provenance
    tagged: bool  # Whether elements are expected as (tag, row).
    where: Callable[[int], str]
    terms: ParsedTerms | None = None

    def split(self, elements: list[Any]) -> tuple[Sequence[Any] | None, list[Any]]:
        """(tags, rows). Elements that can only be plain rows are certain facts, even where tags are expected."""
        if not elements:
            return None, elements
        elements, length = self._as_rows(elements)
        if length == 2:
            if self._is_row(elements[0][1]) or (self.arity == 1 and self.tagged):
                return column_of(elements, 0), column_of(elements, 1)
        elif self.tagged and length is None:
            pairs = [len(each) == 2 and (self.arity == 1 or self._is_row(each[1])) for each in elements]
            if any(pairs):
                raise self._bad_form(pairs.index(False), elements[pairs.index(False)])
        return None, elements

    def _is_row(self, second: Any) -> bool:
        """Whether the second member of a pair is a row, which makes the first a tag."""
        if isinstance(second, _ROW_TYPES):
            return True
        return self.tagged and isinstance(second, np.ndarray) and second.shape == (self.arity,)

    def _as_rows(self, elements: list[Any]) -> tuple[list[Any], int | None]:
        """The elements as tuples or lists, and their length if they all have the same."""
        if (length := common_length(elements)) is None:
            elements = [self._as_row(element) for element in elements]
            length = len(elements[0]) if len(set(map(len, elements))) == 1 else None
        return elements, length

    def _as_row(self, element: Any) -> Any:
        if isinstance(element, np.ndarray) or (self.arity > 1 and getattr(element, "shape", None) == (self.arity,)):
            element = element.tolist()
        return element if isinstance(element, _ROW_TYPES) else (element,)

    def _bad_form(self, place: int, found: Any) -> DataError:
        row = f"a tuple of {plural(self.arity, 'value')}"
        form = f"`(tag, row)`, where the row is {row} and the tag may be None" if self.tagged else row
        return data_error("bad-fact", f"{self.where(place)}: cannot read {repr(found)[:80]}", f"each fact is {form}")

    def columns(self, rows: list[Any], kinds: tuple[t.Type, ...], entities: Entities) -> Array:
        if (plain := plain_columns(rows, kinds, entities.pool)) is None:
            rows, length = self._as_rows(rows)
            if rows and length != self.arity:
                place = next(place for place, row in enumerate(rows) if len(row) != self.arity)
                raise self._bad_form(place, rows[place])
        columns, unread = plain or (np.empty((len(kinds), len(rows)), np.int64), range(len(kinds)))
        for column in unread:
            try:
                values, terms = column_of(rows, column), self.terms if kinds[column] is t.ENTITY else None
                words = terms.words(values, entities.pool) if terms else None
                columns[column] = column_words(values, kinds[column], entities) if words is None else words
            except BadValue as error:
                message = f"{self.where(error.place)}, column {column + 1}: {error}"
                raise data_error("bad-fact", message, f"the columns are ({', '.join(map(str, kinds))})") from None
        return columns

    def with_tags(self, block: FactBlock, tags: Sequence[Any]) -> tuple[FactBlock, Any]:
        """Read numbers, None, scalar tensors and, for a custom provenance, anything. Also gives the tensors as one."""
        if self.provenance.takes_objects:
            weights = np.array([np.nan if tag is None else 1.0 for tag in tags])
            return replace(block, weights=weights, objects=tags), None
        kinds = set(map(type, tags))
        if tuple in kinds:
            # The second member is an id under the debug provenance. Elsewhere scallopy allows None there.
            pairs = [tag if isinstance(tag, tuple) and len(tag) == 2 else (tag, None) for tag in tags]
            if self.provenance.gives_proofs:
                block = replace(block, ordinals=[number for _, number in pairs])
            tags = [tag if number is None or block.ordinals else (tag, number) for tag, number in pairs]
            kinds = set(map(type, tags))
        tensor_kinds = {kind for kind in kinds if hasattr(kind, "requires_grad")}
        if tensor_kinds and kinds == tensor_kinds:
            tensor = self._stacked(tags, tags)
            return self._with_tensor(block, tensor, tags), tensor
        numbers, weights, tensor = tags, np.empty(len(tags)), None
        block = replace(block, weights=weights)
        if tensor_kinds:
            objects = [tag if type(tag) in tensor_kinds else None for tag in tags]
            block = replace(block, objects=objects, varying=np.array([tag is not None for tag in objects]))
            numbers = [tag for tag in tags if type(tag) not in tensor_kinds]
            tensor = self._stacked([tag for tag in objects if tag is not None], tags)
            weights[block.varying] = _values(tensor)
        if not kinds - tensor_kinds <= {float, int, bool, type(None)}:
            numbers = [self._number(place, tag) for place, tag in enumerate(tags) if type(tag) not in tensor_kinds]
        weights[slice(None) if block.varying is None else ~block.varying] = np.array(numbers, np.float64)
        if np.isnan(weights).sum() > numbers.count(None):
            place = next(place for place, tag in enumerate(tags) if tag is not None and tag != tag)
            raise bad_tag(self.where(place), np.nan, self.provenance)
        return block, tensor

    def with_vectors(self, block: FactBlock, vectors: Sequence[Any], whole: bool) -> tuple[FactBlock, Any]:
        """As `with_tags`, for tensors that hold a tag for each fact. If kept `whole`, the block gets no `objects`."""
        from pecten.tensors.tags import joined

        tensor = joined(vectors)
        if self.provenance.takes_objects or not whole:
            return self.with_tags(block, tensor.unbind())
        return self._with_tensor(block, tensor, None), tensor

    def _with_tensor(self, block: FactBlock, tensor: Any, objects: Sequence[Any] | None) -> FactBlock:
        weights = _values(tensor)
        if (missing := weights != weights).any():
            raise bad_tag(self.where(int(missing.argmax())), np.nan, self.provenance)
        return replace(block, weights=weights, objects=objects, varying=np.ones(len(block), np.bool_))

    def _stacked(self, scalars: Sequence[Any], tags: Sequence[Any]) -> Any:
        from pecten.tensors.tags import stacked_scalars

        try:
            return stacked_scalars(scalars, sparse=self.provenance.idempotent)
        except RuntimeError:
            for place, tag in enumerate(tags):
                self._number(place, tag)
            raise

    def _number(self, place: int, tag: Any) -> float | None:
        try:
            return None if tag is None else float(tag.item() if hasattr(tag, "item") else tag + 0)
        except (TypeError, ValueError, RuntimeError):
            message = f"{self.where(place)}: cannot use {repr(tag)[:60]} as a tag"
            raise data_error("bad-tag", message, "a tag is a number, a tensor with one element, or None") from None

    def groups(self, disjunctions: Sequence[Iterable[Iterable[int]]], sizes: Array) -> Array:
        """A group number, or -1, for each fact. `disjunctions` has the groups of each sample, and `sizes` its facts."""
        try:
            by_sample = [list(sets or ()) for sets in disjunctions]
            sets = reduce(iadd, by_sample, list[Any]())
            sets = sets if set(map(type, sets)) <= {list, tuple, range} else list(map(list, sets))
            members = np.frombuffer(array("q", reduce(iadd, sets, list[int]())), np.int64)
        except (TypeError, OverflowError):
            message = f"the disjunctions of `{self.relation}` are not lists of indices"
            raise data_error("bad-group", message, "write the groups of one sample like `[[0, 1], [2, 3]]`") from None
        numbers = np.arange(len(sets)).repeat(list(map(len, sets)))
        samples = np.arange(len(sizes)).repeat(list(map(len, by_sample)))[numbers]
        outside = (members < 0) | (members >= sizes[samples])
        if outside.any():
            sample, member = samples[outside.argmax()], members[outside.argmax()]
            message = f"a disjunction of `{self.relation}` names fact {member}, but there are {sizes[sample]}"
            raise data_error("bad-group", message + f" in sample {sample}" * (len(sizes) > 1), "indices count from 0")
        groups, places = np.full(sizes.sum(), -1), members + (sizes.cumsum() - sizes)[samples]
        groups[places] = numbers
        if (groups[places] != numbers).any():
            place = places[(groups[places] != numbers).argmax()]
            raise data_error("bad-group", f"{self.where(place)} is in two disjunctions", "a fact has at most one group")
        return groups

    def finish(self, block: FactBlock, groups: Array | None) -> FactBlock:
        if groups is not None:
            block = replace(block, groups=without_lone_groups(groups))
        check_tags(block, self.provenance, self.where)
        return block


def _values(tensor: Any) -> Array:
    from pecten.tensors.conversion import as_array

    return as_array(tensor).astype(np.float64)


def converted(block: FactBlock, provenance: Provenance) -> FactBlock:
    """The block for another provenance, whose tags may be of another kind or have another range."""
    reader = FactReader(block.relation, len(block.kinds), provenance, True, lambda i: f"`{block.relation}`, fact {i}")
    if block.objects is not None and block.varying is None and not provenance.takes_objects:
        block, _ = reader.with_tags(replace(block, objects=None), block.objects)
    check_tags(block, provenance, reader.where)
    return block
