"""Facts that differ by sample, and the one relational run that serves a whole batch of them."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from pecten.compiler.passes.samples import keyed_by_sample, reached_from
from pecten.compiler.plan import Plan
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.prefix import Prefix
from pecten.engine.run import Engine
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge, refreshed
from pecten.knowledge.terms import ParsedTerms
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array
from pecten.values.pool import Pool

KEPT_PREFIXES = 4  # That of all batches, and those of the latest batch sizes.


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


class Started(NamedTuple):
    """A batch whose facts have been read. Any thread may `finish` its run."""

    steady: Sequence[FactBlock]
    others: Sequence[FactBlock]
    pool: Pool
    finish: Callable[[], Database]


class BatchRunner:
    """What is the same from batch to batch is evaluated once: the context's facts, and all that follows from them.

    The facts of `inputs` differ by sample, and those of `common` only by batch. `pool` extends the context's.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        plan: Plan,
        provenance: Provenance,
        pool: Pool,
        inputs: Collection[str],
        common: Collection[str] = (),
    ) -> None:
        self.knowledge, self.provenance, self._plan, self._inputs = knowledge, provenance, plan, {*inputs, *common}
        self._stored = knowledge.facts(plan, provenance, pool)
        engine = Engine(keyed_by_sample(plan, inputs), provenance, knowledge.options)
        self._keyed, self._empty = engine.plan.keyed, Prefix.empty(engine, pool)
        self._terms = ParsedTerms(plan.symbols.constructors)
        self._prefixes: dict[tuple[Any, ...], Prefix] = {}
        self.common_rows = self.common_inputs = 0  # Of the prefix of all batches.
        self.kept_derivations = 0  # Of the latest batch's prefix.
        self._lock = threading.RLock()

    def start(
        self,
        samples: int,
        read: Callable[[Pool], Sequence[FactBlock]],
        steady: Sequence[FactBlock] = (),
        reads_tensors: bool = True,
    ) -> Started:
        """`read` gives the batch's facts. Those in `steady` differ only in weight between batches of one size."""
        facts = [refreshed(block, self.provenance) for block in self._stored] if reads_tensors else [*self._stored]
        facts += [block for block in steady if block.samples is None]
        keyed, names = [block for block in steady if block.samples is not None], [block.relation for block in steady]
        with self._lock:
            prefix = self._extended(self._empty, facts, None, names)
            self.common_rows, self.common_inputs = prefix.rows, prefix.inputs
            if keyed:
                prefix = self._extended(prefix, facts + keyed, samples, names)
            self.kept_derivations, pool = prefix.derivations, prefix.new_pool()
        others = read(pool)

        def finish() -> Database:
            with self._lock:
                return prefix.finished([*facts, *keyed, *others], pool, samples)

        return Started(steady, others, pool, finish)

    def _extended(self, prefix: Prefix, facts: list[FactBlock], samples: int | None, steady: list[str]) -> Prefix:
        key = (samples, *steady)
        found = self._prefixes.pop(key, None)
        if found is None:
            changing = reached_from(self._plan, self._inputs.difference(steady))
            found = prefix.extended(facts, samples or 0, changing | self._keyed if samples is None else changing)
            if len(self._prefixes) == KEPT_PREFIXES:
                del self._prefixes[next(iter(self._prefixes))]
        self._prefixes[key] = found
        return found

    def read_lists(
        self,
        relation: str,
        lists: Sequence[Any],
        disjunctions: Any,
        pool: Pool,
        reads_tensors: bool = True,
        for_layer: bool = False,
    ) -> tuple[FactBlock, Any]:
        """One block from a list of facts for each sample. Also returns its tensor tags as one tensor, if it has any."""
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

        reader, kinds = (
            self.knowledge.reader(relation, self.provenance, where),
            self.knowledge.program.kinds_of(relation),
        )
        reader.reads_tensors, reader.terms = reads_tensors, self._terms if for_layer else None
        elements = reduce(iadd, lists, list[Any]())
        tags, rows = reader.split(elements) if vectors is None else (None, elements)
        block = FactBlock(relation, kinds, reader.columns(rows, kinds, self.knowledge.entities(pool)), samples=samples)
        tensors = None if tags is None else reader.add_tags(block, tags)
        tensors = tensors if vectors is None else reader.add_vectors(block, vectors, for_layer)
        groups = None
        if disjunctions is not None and len(block):
            if len(disjunctions) != len(lists):
                message = f"the disjunctions of `{relation}` are for {len(disjunctions)} samples, not {len(lists)}"
                raise data_error("bad-group", message, "give a list of groups for each sample")
            groups = reader.groups(disjunctions, sizes)
        return reader.finish(block, groups), tensors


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
