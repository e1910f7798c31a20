"""The part of the context that holds its settings."""

import copy
from collections.abc import Iterable
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import numpy as np

from pecten.compiler.rewriting.choice import REWRITINGS
from pecten.engine.limits import Limits
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping


class Settings:
    _knowledge: Knowledge

    def set_non_probabilistic(self, relation: str | Iterable[str], non_probabilistic: bool = True) -> None:
        """Have one or several relations take plain tuples, without tags."""
        names, before = {relation} if isinstance(relation, str) else set(relation), self._knowledge.non_probabilistic
        for name in names:
            self._knowledge.arity(name)
        self._knowledge = replace(
            self._knowledge, non_probabilistic=before | names if non_probabilistic else before - names
        )

    def relation_is_non_probabilistic(self, relation: str) -> bool:
        """Whether a relation takes plain tuples, without tags."""
        return relation in self._knowledge.non_probabilistic

    def set_input_mapping(self, relation: str, input_mapping: Any, *args: Any, **options: Any) -> None:
        """Say which fact each entry of a layer's input tensor stands for. It takes the options of `InputMapping`."""
        self._knowledge.arity(relation)
        if input_mapping is None:  # It takes lists of facts.
            others = {name: each for name, each in self._knowledge.mappings.items() if name != relation}
            self._knowledge = replace(self._knowledge, mappings=others)
            return
        given = isinstance(input_mapping, InputMapping)
        mapping = copy.copy(input_mapping) if given else InputMapping(input_mapping, *args, **options)
        knowledge = self._knowledge.pinned(relation, mapping.tuples[0])
        knowledge.mapped_block(relation, mapping.tuples, "input mapping")
        self._knowledge = replace(knowledge, mappings={**knowledge.mappings, relation: mapping})

    def has_input_mapping(self, relation: str) -> bool:
        """Whether a layer can take this relation as a tensor."""
        return relation in self._knowledge.mappings

    def set_sample_topk_facts(self, relation: str, amount: int) -> None:
        """Keep only the likeliest facts of this input in each sample of a forward call."""
        knowledge = self._knowledge
        knowledge.arity(relation)
        _check_count("the number of facts to keep", amount, 1)
        mappings = dict(knowledge.mappings)
        if relation in mappings:
            mappings[relation] = copy.copy(mappings[relation])
            mappings[relation].set_sample_topk_facts(amount)
        self._knowledge = replace(knowledge, mappings=mappings, retained={**knowledge.retained, relation: amount})

    def _set_options(self, **changes: Any) -> None:
        self._knowledge = replace(self._knowledge, options=replace(self._knowledge.options, **changes))

    def set_iter_limit(self, iter_limit: int | None = None) -> None:
        """Stop each recursion after this many rounds, with a warning. None removes the limit."""
        if iter_limit is not None:
            _check_count("the iteration limit", iter_limit, 0)
        self._set_options(iteration_limit=iter_limit)

    def set_seed(self, seed: int) -> None:
        """Seed `uniform` and `categorical`."""
        _check_count("the seed", seed, 0)
        self._set_options(seed=seed)

    def set_limits(self, **limits: float) -> None:
        """Change `growth_bytes`, `growth_seconds` or `derivations`."""
        known = [field.name for field in fields(Limits)]
        if unknown := limits.keys() - known:
            raise data_error("bad-option", f"unknown limit `{min(unknown)}`", f"use {', '.join(known)}")
        for name, limit in limits.items():
            most = Limits().derivations if name == "derivations" else np.inf
            if not (isinstance(limit, Real) and 0 <= float(limit) <= most):
                raise data_error("bad-option", f"`{name}` is {limit!r}", f"give a number from 0 to {most:,}")
        self._set_options(limits=replace(self._knowledge.options.limits, **limits))

    def set_rewritings(self, **switches: bool) -> None:
        """Switch rewritings off or on by name, as in `closure=False`. They change only how fast a program runs."""
        if unknown := switches.keys() - set(REWRITINGS):
            raise data_error("bad-option", f"unknown rewriting `{min(unknown)}`", f"use {', '.join(REWRITINGS)}")
        before = self._knowledge.options.switched_off
        off = [name for name in REWRITINGS if not switches.get(name, name not in before)]
        self._set_options(switched_off=tuple(off))

    def set_stop_at_goal(self, stop_at_goal: bool = True) -> None:
        """End the recursion that the `@goal` relation reads as soon as that has a tuple."""
        self._knowledge = replace(self._knowledge, stop_at_goal=stop_at_goal)


def _check_count(what: str, count: Any, least: int) -> None:
    if not isinstance(count, int | np.integer) or count < least:
        raise data_error("bad-option", f"{what} is {count!r}", f"give an integer of at least {least}")
