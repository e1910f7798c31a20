"""Facts that differ by sample, and the one relational run that serves a whole batch of them."""

import threading
from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from pecten.compiler.plan import Plan
from pecten.compiler.samples import keyed_by_sample, reached_from
from pecten.context.knowledge import Knowledge, refreshed
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.run import Engine
from pecten.engine.table import Table
from pecten.errors import data_error
from pecten.provenance.base import Provenance
from pecten.values import types as t
from pecten.values.pool import Pool


def batch_size(inputs: Mapping[str, Any]) -> int:
    if not inputs:
        raise data_error("bad-input", "a batch needs at least one input", "pass one by the name of its relation")
    try:
        # `len` of a tensor takes several times as long as its shape does.
        sizes = {name: given.shape[0] if hasattr(given, "shape") else len(given) for name, given in inputs.items()}
    except (TypeError, IndexError):
        name = next(name for name, given in inputs.items() if not getattr(given, "shape", isinstance(given, Sized)))
        raise data_error(
            "bad-input", f"the input `{name}` has no batch axis", "give one entry for each sample"
        ) from None
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"`{name}` has {size}" for name, size in sizes.items())
        raise data_error("bad-input", f"the inputs differ in their number of samples: {listed}", "give each the same")
    return next(iter(sizes.values()))


class BatchRunner:
    """Relations that are certain, and that no input reaches, are computed for the first batch and then kept.

    The facts of `inputs` differ by sample, and those of `common` only by batch.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        plan: Plan,
        provenance: Provenance,
        inputs: Collection[str],
        common: Collection[str] = (),
    ) -> None:
        self.knowledge, self.provenance, self._changing = knowledge, provenance, reached_from(plan, [*inputs, *common])
        self._engine = Engine(keyed_by_sample(plan, inputs), provenance, knowledge.options)
        self._pool = knowledge.pool.fork()
        self._shared = knowledge.facts(plan, provenance, self._pool)
        self._settled: dict[str, Table] | None = None
        self.lock = threading.RLock()  # To be held from `new_pool` to the end of `run`: settled tables gain indexes.

    def new_pool(self) -> Pool:
        return self._pool.fork()

    def run(self, blocks: Sequence[FactBlock], pool: Pool, samples: int, reads_tensors: bool = True) -> Database:
        shared = [refreshed(block, self.provenance) if reads_tensors else block for block in self._shared]
        database = self._engine.run([*shared, *blocks], pool, samples, self._settled)
        if self._settled is None:
            self._settled = _settled(database, self._changing | database.plan.keyed)
            if any(kind.interned for name in self._settled for kind in database.plan.kinds[name]):
                self._pool = pool.without_tensors(len(self._pool.values))
        return database

    def read_lists(
        self, relation: str, lists: Sequence[Any], disjunctions: Any, pool: Pool, reads_tensors: bool = True
    ) -> tuple[FactBlock, Any]:
        """One block from a list of facts for each sample. Also returns its tensor tags as one tensor, if it has any."""
        if not all(isinstance(facts, list) for facts in lists):
            if any(map(_is_not_a_sample, lists)):
                hint = "give a list of facts for each sample, as in `[[(p, (1, 2))], []]`"
                raise data_error("bad-input", f"the input `{relation}` is not a list of lists", hint)
            lists = [list(facts) for facts in lists]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        starts, samples = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(lists)), sizes)

        def where(place: int) -> str:
            return f"the input `{relation}`, sample {samples[place]}, fact {place - starts[samples[place]]}"

        reader, kinds = (
            self.knowledge.reader(relation, self.provenance, where),
            self.knowledge.program.kinds_of(relation),
        )
        reader.reads_tensors = reads_tensors
        tags, rows = reader.split(list(chain.from_iterable(lists)))
        block = FactBlock(relation, kinds, reader.columns(rows, kinds, self.knowledge.entities(pool)), samples=samples)
        tensors = None if tags is None else reader.add_tags(block, tags)
        groups = None
        if disjunctions is not None and len(block):
            if len(disjunctions) != len(lists):
                message = f"the disjunctions of `{relation}` are for {len(disjunctions)} samples, not {len(lists)}"
                raise data_error("bad-group", message, "give a list of groups for each sample")
            groups = reader.groups(disjunctions, sizes)
        return reader.finish(block, groups), tensors


def _is_not_a_sample(facts: Any) -> bool:
    if isinstance(facts, tuple) and len(facts) == 2 and isinstance(facts[1], tuple):
        return not isinstance(facts[0], tuple | list)  # It is one tagged fact.
    return isinstance(facts, str | Mapping) or not isinstance(facts, Collection)


def likeliest(block: FactBlock, amount: int) -> tuple[FactBlock, Any]:
    """The `amount` likeliest facts of each sample, and their places in `block`."""
    assert block.samples is not None and block.weights is not None
    order = np.lexsort((-np.nan_to_num(block.weights, nan=1.0), block.samples))
    chosen = np.sort(order[np.arange(len(order)) - np.searchsorted(block.samples, block.samples) < amount])
    arrays = {name: getattr(block, name) for name in ("weights", "groups", "varying", "samples")}
    lists = {name: getattr(block, name) for name in ("objects", "ordinals")}
    changes: dict[str, Any] = {name: values[chosen] for name, values in arrays.items() if values is not None}
    changes |= {name: [values[i] for i in chosen.tolist()] for name, values in lists.items() if values is not None}
    return replace(block, columns=block.columns[:, chosen], **changes), chosen


def _settled(database: Database, changing: Collection[str]) -> dict[str, Table]:
    plan, settled = database.plan, dict[str, Table]()
    for stratum in plan.strata:
        tables = {name: database.tables[name] for name in stratum.relations}
        fixed = not any(
            table.tagged or name in changing or t.TENSOR in plan.kinds[name] for name, table in tables.items()
        )
        fixed = fixed and not plan.calls_users_code(stratum) and tables.keys().isdisjoint(database.unfinished)
        if fixed and all(name in settled for name in stratum.reads):
            settled.update(tables)
    return settled
