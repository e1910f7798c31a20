"""The inputs that the tags of foreign predicates become."""

from itertools import compress
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock, bad_tag, check_tags, without_lone_groups
from pecten.engine.host.draws import checked_weights
from pecten.errors import data_error
from pecten.graph.recording import TRUE
from pecten.provenance.base import Provenance, Tracking
from pecten.runtime.jit import Array
from pecten.values.python import column_of


def independent_inputs(database: Database, call: ir.Call, words: Array) -> Array:
    """The node of a new input for each of the tags that the pool holds at `words`, or TRUE where that is None."""
    source, provenance = f"`{call.predicate.name}`", database.provenance
    weights, objects = _weights(list(map(database.pool.values.__getitem__, words.tolist())), call, provenance)
    uncertain = ~np.isnan(weights) | (provenance.tracking is Tracking.FACTS)
    weights[np.isnan(weights)] = 1.0
    weights = checked_weights(weights[uncertain], provenance, source, call.span)
    if objects:
        objects = list(compress(objects, uncertain))
    nodes = np.full(len(words), TRUE)
    nodes[uncertain] = database.new_inputs(weights, source, call.span, objects=objects)
    return nodes


def exclusive_facts(database: Database, call: ir.Call, columns: Array, tags: list[Any], owners: Array) -> Array:
    """The nodes of new facts with (weight, group) as their `tags`. A group's number holds only for one of `owners`."""
    name, provenance = call.predicate.name, database.provenance
    if provenance.tracking is Tracking.NOTHING or not tags:
        return np.full(len(tags), TRUE)
    weights, objects = _weights(column_of(tags, 0), call, provenance)
    numbers: dict[tuple[int, int], int] = {}
    groups = [
        -1 if group is None else numbers.setdefault((owner, group), len(numbers))
        for owner, group in zip(owners.tolist(), column_of(tags, 1))
    ]
    has_tensors = objects is not None and not provenance.takes_objects
    block = FactBlock(
        name,
        tuple([database.plan.types[term] for term in call.terms]),
        columns,
        weights=weights,
        groups=without_lone_groups(np.array(groups, np.int64)),
        objects=objects,
        varying=np.array([each is not None for each in objects or ()]) if has_tensors else None,
        spans=[call.span] * len(tags),
    )
    check_tags(block, provenance, lambda _: f"a row from `{name}`")
    return database.leaves(block, database.uncertain(block))


def _weights(tags: list[Any], call: ir.Call, provenance: Provenance) -> tuple[Array, list[Any] | None]:
    """Each tag as a number, with NaN for none; and as an object too, if any is a tensor or the provenance's own."""
    if provenance.takes_objects:
        return np.array([np.nan if tag is None else 1.0 for tag in tags]), tags
    numbers, tensors = tags, None
    if not set(map(type, tags)) <= {float, bool, type(None)}:
        # `(tag, None)` is scallopy's way to say "in no group".
        tags = [tag[0] if isinstance(tag, tuple) and len(tag) == 2 and tag[1] is None else tag for tag in tags]
        numbers = [None if tag is None else _number(tag, call) for tag in tags]
        if any(hasattr(tag, "requires_grad") for tag in tags):
            tensors = [tag if hasattr(tag, "requires_grad") else None for tag in tags]
    weights = np.array(numbers, np.float64)
    if np.isnan(weights).sum() > numbers.count(None):
        raise bad_tag(f"a tag from `{call.predicate.name}`", np.nan, provenance, call.span)
    return weights, tensors


def _number(tag: Any, call: ir.Call) -> float:
    try:
        return float(tag.item() if hasattr(tag, "item") else tag + 0)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        hint = "a tag is a number, a tensor with one element, or None"
        if isinstance(tag, tuple):
            hint = "for tags of the form `(probability, group)`, pass `tag_type=pecten.exclusive_prob`"
        message = f"cannot use {repr(tag)[:60]} from `{call.predicate.name}` as a tag"
        raise data_error("bad-tag", message, hint, call.span) from None
