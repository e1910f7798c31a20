"""The part of the context that takes program text, facts and callbacks."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pecten.compiler.imports import file_items, with_imports
from pecten.compiler.lowering.rules import query_name
from pecten.compiler.program import Program
from pecten.context.saving.history import Entry, History, applied, text_entry, with_items
from pecten.context.settings import Settings
from pecten.engine.facts import FactBlock
from pecten.errors import Source, data_error, warn
from pecten.foreign.attributes import ForeignAttributeProcessor
from pecten.foreign.callbacks import Callback, ForeignFunction, ForeignPredicate
from pecten.foreign.markers import type_name
from pecten.knowledge.atoms import written_observations
from pecten.knowledge.knowledge import with_origins
from pecten.knowledge.tables import is_table, with_file, with_table
from pecten.provenance.base import Provenance
from pecten.provenance.registry import (
    ANY_TAGS,
)
from pecten.syntax import nodes as n
from pecten.syntax.parser import parse
from pecten.values import types as t
from pecten.values.pool import Pool

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*|&str")


class Additions(Settings):
    _history: History
    _named: str | None
    _lent_pool: Pool | None = None  # In a copy, the pool of the original.

    @property
    def _provenance(self) -> Provenance:
        raise NotImplementedError

    def _provenance_for_facts(self) -> Provenance:
        """With none named, a fact may bring the first probability."""
        return self._provenance if self._named else ANY_TAGS

    def _adopt(self, program: Program, entry: Entry) -> None:
        for warning in program.symbols.warnings[len(self._knowledge.program.symbols.warnings) :]:
            warn(warning)
        observed = written_observations(program, self._knowledge.program)
        self._knowledge, self._history = replace(self._knowledge, program=program), (entry, self._history)
        if observed:
            self._set_options(observations=(*self._knowledge.options.observations, *observed))

    def _record(self, entry: Entry) -> None:
        self._adopt(applied(self._knowledge.program, entry), entry)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = self._knowledge, self._history
        try:
            yield
        except BaseException:
            self._knowledge, self._history = before
            raise

    def _add_text(self, read: Callable[[set[str]], Iterable[n.Item]]) -> None:
        """`read` gives the items, and adds the files that it opens to the set of those that are imported."""
        before = self._knowledge.program
        items = list(read(imported := set(before.symbols.imported)))
        program = with_items(before, items, imported)
        _ = program.types  # Some errors show only once the types are chosen.
        self._adopt(program, text_entry(items, imported - before.symbols.imported))

    def import_file(self, file_name: str | os.PathLike[str]) -> None:
        """Add the program in a `.scl` file, and the files that it imports."""
        self._add_text(partial(file_items, Path(file_name)))

    def add_program(self, program: str) -> None:
        """Add program text. Its errors are raised here."""
        self.add_item(program)

    def add_item(self, item: str) -> list[str]:
        """Add program text, and return the names of the relations that it queries."""
        items = parse(Source("<program>", _text(item, "program").removeprefix("\ufeff")))
        self._add_text(partial(with_imports, items))
        return [query_name(each) for each in items if isinstance(each, n.Query)]

    def add_rule(self, rule: str, tag: Any = None, demand: str | None = None) -> None:
        """Add one rule, without `rel`. A `tag` is one fact that all the rule's derivations share."""
        with self._all_or_nothing():
            self._record(("rule", _text(rule, "rule"), tag is not None, demand))
            if tag is not None:
                coin = self._knowledge.program.symbols.rule_tags[-1]
                reader = self._knowledge.reader(
                    coin, self._provenance_for_facts(), lambda _: f"the rule `{rule.strip()[:60]}`"
                )
                block, _ = reader.with_tags(FactBlock(coin, (), np.empty((0, 1), np.int64)), [tag])
                self._knowledge = self._knowledge.with_block(with_origins(reader.finish(block, None)))

    def add_relation(
        self,
        relation_name: str,
        relation_types: Any,
        input_mapping: Any = None,
        retain_topk: int | None = None,
        non_probabilistic: bool = False,
        load_csv: Any = None,
    ) -> None:
        """Declare a relation, with one type or a tuple of them. `retain_topk` prunes fact lists, but not tensors."""
        kinds = relation_types if isinstance(relation_types, tuple | list) else (relation_types,)
        names = list(map(type_name, kinds))
        if bad := [name for name in (relation_name, *names) if not _NAME.fullmatch(str(name))]:
            raise data_error("bad-name", f"{bad[0]!r} is not a name", "use a letter, then letters, digits and `_`")
        with self._all_or_nothing():
            self._record(("text", [("<relation>", f"type {relation_name}({', '.join(names)})")], []))
            if retain_topk is not None:
                self.set_sample_topk_facts(relation_name, retain_topk)
            if input_mapping is not None:
                self.set_input_mapping(relation_name, input_mapping)
            if non_probabilistic:
                self.set_non_probabilistic(relation_name)
            if load_csv is not None:
                self._knowledge = with_file(self._knowledge, relation_name, load_csv)

    def add_facts(
        self, relation: str, elems: Iterable[Any], disjunctions: Iterable[Iterable[int]] | None = None
    ) -> None:
        """Add tuples, `(tag, tuple)` pairs or a table. Each disjunction lists the indices of exclusive facts."""
        knowledge = self._knowledge
        if knowledge.pool is self._lent_pool:  # Its values would otherwise stay in the original when this copy is gone.
            knowledge = replace(knowledge, pool=knowledge.pool.fork())
        if hasattr(elems, "requires_grad") and relation in knowledge.program.symbols.relations:
            holds_tensors = t.TENSOR in knowledge.program.kinds_of(relation)
            elems = elems if holds_tensors else elems.tolist()  # type: ignore[attr-defined]
        if not isinstance(elems, list):
            if is_table(elems):
                provenance, is_named = self._provenance_for_facts(), self._named is not None
                self._knowledge = with_table(knowledge, relation, elems, disjunctions, provenance, is_named)
                return
            if isinstance(elems, str | bytes | Mapping) or not np.iterable(elems):
                message = f"the facts of `{relation}` are a {type(elems).__name__}, not a list"
                raise data_error("bad-fact", message, "give a list of tuples, or of `(tag, tuple)` pairs")
            elems = list(elems)
        self._knowledge = knowledge.with_rows(relation, elems, disjunctions, self._provenance_for_facts())

    def _register(self, callback: Any, kind: type[Callback]) -> None:
        if not isinstance(callback, kind):
            message = f"{callback!r} is not a foreign {kind.kind}"
            raise data_error("bad-callback", message, f"decorate it with `@pecten.foreign_{kind.kind}`")
        self._record(("callback", callback))

    def register_foreign_function(self, foreign_function: ForeignFunction) -> None:
        """Let later program text call a function that is decorated with `@foreign_function`."""
        self._register(foreign_function, ForeignFunction)

    def register_foreign_predicate(self, foreign_predicate: ForeignPredicate) -> None:
        """Let later program text use a generator that is decorated with `@foreign_predicate`."""
        self._register(foreign_predicate, ForeignPredicate)

    def register_foreign_attribute(self, foreign_attribute: ForeignAttributeProcessor) -> None:
        """Let later program text use an attribute that is decorated with `@foreign_attribute`."""
        self._register(foreign_attribute, ForeignAttributeProcessor)

    def load_stdlib(self) -> None:
        """Add `soft_eq<Tensor>` and `soft_neq<Tensor>`, which `no_stdlib` leaves out."""
        self._record(("stdlib", True))


def _text(given: Any, what: str) -> str:
    if not isinstance(given, str):
        message = f"a {what} must be text, not a {type(given).__name__}"
        raise data_error("bad-input", message, "use `import_file` for a path, and one call for each string")
    return given
