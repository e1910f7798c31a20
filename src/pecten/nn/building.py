"""The context behind a layer, for PyTorch and JAX alike."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pecten.context.context import ScallopContext
from pecten.errors import data_error
from pecten.provenance.registry import DEFAULT_DIFFERENTIABLE, DEFAULT_K, DEFAULT_WITH_K


def built_context(
    file: str | os.PathLike[str] | None = None,
    program: str | None = None,
    relations: Iterable[tuple[str, Any]] | None = None,
    rules: Iterable[str] | None = None,
    facts: Mapping[str, Any] | None = None,
    provenance: str | None = None,
    custom_provenance: Any = None,
    non_probabilistic: Iterable[str] | None = None,
    input_mappings: Mapping[str, Any] | None = None,
    k: int | None = None,
    train_k: int | None = None,
    test_k: int | None = None,
    early_discard: bool | None = None,
    iter_limit: int | None = None,
    retain_topk: Mapping[str, int] | None = None,
    monitors: Sequence[str] = (),
    budget: float | None = None,
) -> ScallopContext:
    if provenance is None:
        provenance = DEFAULT_DIFFERENTIABLE if k is None and train_k is None and test_k is None else DEFAULT_WITH_K
    ctx = ScallopContext(
        provenance, custom_provenance, DEFAULT_K if k is None else k, train_k=train_k, test_k=test_k, monitors=monitors
    )
    if file is not None:
        ctx.import_file(file)
    if program is not None:
        ctx.add_program(program)
    for name, types in relations.items() if isinstance(relations, Mapping) else relations or ():
        ctx.add_relation(name, types)
    for rule in [rules] if isinstance(rules, str) else rules or ():
        ctx.add_rule(rule)
    ctx.set_non_probabilistic(non_probabilistic or ())
    for name, elements in (facts or {}).items():
        ctx.add_facts(name, elements)
    for name, mapping in (input_mappings or {}).items():
        ctx.set_input_mapping(name, mapping)
    for name, amount in (retain_topk or {}).items():
        if amount is not None:
            ctx.set_sample_topk_facts(name, amount)
    ctx.set_early_discard(early_discard is None or bool(early_discard))
    ctx.set_iter_limit(iter_limit)
    if budget is not None:
        ctx.set_budget(budget)
    return ctx


def check_provenance(ctx: ScallopContext, log_prob: bool) -> None:
    provenance = ctx.provenance_with(None, for_layer=True)
    if not provenance.differentiable and not provenance.takes_objects:
        message = f"a layer needs a differentiable or custom provenance, and `{ctx.provenance}` is neither"
        raise data_error("provenance", message, f"use one whose name starts with `diff`, such as `{DEFAULT_WITH_K}`")
    if log_prob and not provenance.probabilistic:
        raise data_error("provenance", "`log_prob` needs a provenance whose tags are probabilities", "leave it out")
