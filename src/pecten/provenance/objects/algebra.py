"""Provenances whose tags are Python objects: the users' own, and the symbolic ones."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from pecten.errors import Diagnostic, data_error, limit_error, warn
from pecten.graph.cycles import uses_within_cycles
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import FALSE, NOT, OR, STORED, TRUE
from pecten.provenance.base import FIXED, Draws, Evaluation, Evaluator, Provenance
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

MAX_CHANGES = 10_000  # Of one tag on a cycle, beyond one for each member.
ENDLESS = math.inf  # In place of a count or a polynomial, for a tuple with infinitely many derivations.


class ScallopProvenance:
    """Subclass this and pass an instance as `custom_provenance`. Tags may be any objects."""

    def name(self) -> str:
        """What errors call this provenance."""
        return type(self).__name__

    def zero(self) -> Any:
        """The tag of what does not hold."""
        raise self._missing("zero", "any program")

    def one(self) -> Any:
        """The tag of what certainly holds."""
        raise self._missing("one", "any program")

    def add(self, t1: Any, t2: Any) -> Any:
        """The tag of a tuple that has both of these derivations."""
        raise self._missing("add", "a tuple with several derivations")

    def mult(self, t1: Any, t2: Any) -> Any:
        """The tag of a conjunction."""
        raise self._missing("mult", "a join")

    def negate(self, t: Any) -> Any:
        """The tag of a negation."""
        raise self._missing("negate", "negation and aggregation")

    def saturated(self, old: Any, new: Any) -> bool:
        """Whether the change from `old` to `new` need not be passed on."""
        raise self._missing("saturated", "a cycle of derivations")

    def tagging_fn(self, input_tag: Any) -> Any:
        """The tag for what a user gave with a fact."""
        return input_tag

    def recover_fn(self, tag: Any) -> Any:
        """What a user gets for a tag."""
        return tag

    def discard(self, tag: Any) -> bool:
        """Whether a tuple with this tag may be dropped."""
        return False

    def collate(self, batch: list[list[Any]]) -> Any:
        """A forward function's result, from each sample's tags, with None where a tuple is absent."""
        return batch

    def _missing(self, method: str, purpose: str) -> Exception:
        message = f"the provenance `{self.name()}` has no `{method}`, which {purpose} needs"
        return data_error("provenance", message, f"define `{method}`, or choose another provenance")


class Algebra(ScallopProvenance):
    """A built-in algebra, which may read more of an input than its tag."""

    def variable(self, inputs: UsedInputs, variable: int, weight: float) -> Any:
        raise NotImplementedError

    def variables(self, inputs: UsedInputs, variables: list[int], weights: Sequence[float]) -> list[Any]:
        return [self.variable(inputs, variable, weights[variable]) for variable in variables]

    def total(self, terms: list[Any]) -> Any:
        """The sum of two or more tags, which for sets is much cheaper at once than pair by pair."""
        return reduce(self.add, terms)

    def saturated(self, old: Any, new: Any) -> bool:
        return bool(old == new)

    def discard(self, tag: Any) -> bool:
        return bool(tag == self.zero())

    def negate(self, t: Any) -> Any:
        return self.one() if self.discard(t) else self.zero()

    def text(self, tag: Any) -> str:
        return str(tag)


@dataclass(frozen=True, kw_only=True)
class ObjectProvenance(Provenance):
    algebra: ScallopProvenance
    counts: bool = False  # Whether a tag counts derivations, so that it is ENDLESS on a cycle.
    discards: bool = True  # Whether a tuple whose tag is discarded is kept from the rules that read it.

    def prepare(self, graph: Graph, inputs: UsedInputs) -> Evaluator:
        def evaluate(weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
            [row] = weights.tolist()
            tags = _Walk(self, graph).tags(inputs, row)
            values = np.fromiter((tags[root] for root in graph.roots), object, len(graph.roots))
            if self.counts and any(tag is ENDLESS for tag in values):
                message = f"a cycle gives some tuples endless derivations, so their tag under `{self.name}` is `inf`"
                warn(Diagnostic("endless", message, None, "`why` and `lineage` are finite on cycles"))
            kept = [tag is not _NOTHING and not self.algebra.discard(tag) for tag in values]
            return Evaluation(values[None], np.array(kept, np.bool_)[None])

        return evaluate

    def recover(self, values: Array) -> list[Any]:
        return [self.algebra.recover_fn(self.algebra.zero() if tag is _NOTHING else tag) for tag in values]

    def tag_text(self, tag: Any) -> str:
        if isinstance(self.algebra, Algebra) and tag is not ENDLESS:
            return self.algebra.text(tag)
        return super().tag_text(tag)


_NOTHING = object()  # The tag of a node that has no derivation yet. It spares the algebra sums with zero.


class _Walk:
    def __init__(self, provenance: ObjectProvenance, graph: Graph) -> None:
        self.algebra = algebra = provenance.algebra
        self.graph, self.discards, self.counts = graph, provenance.discards, provenance.counts
        self.kinds, self.starts = graph.kinds.tolist(), graph.starts.tolist()
        self.left, self.right = graph.left.tolist(), graph.right.tolist()
        self._total = algebra.total if isinstance(algebra, Algebra) else partial(reduce, algebra.add)
        self._uses = uses_within_cycles(graph)
        self._tags: list[Any] = [_NOTHING] * len(graph.kinds)

    def tags(self, inputs: UsedInputs, weights: Sequence[float]) -> list[Any]:
        tags, settled = self._tags, TRUE + 1
        tags[TRUE] = self.algebra.one()
        self._read_inputs(inputs, weights)
        with Progress("Evaluating tags", len(tags)) as progress:
            for node, (kind, cycle_end) in enumerate(zip(self.kinds, self.graph.cycle_ends.tolist())):
                if node < settled or kind >= 0:
                    continue
                if node % 256 == 0:
                    progress.update(node)
                if kind in (NOT, STORED):
                    tags[node] = self._test(kind, tags[self.left[self.starts[node]]])
                elif cycle_end:
                    settle = self._count if self.counts else self._saturate
                    settle(range(node, cycle_end), progress)
                    settled = cycle_end
                else:
                    tags[node] = self._sum(node)
        return tags

    def _read_inputs(self, inputs: UsedInputs, weights: Sequence[float]) -> None:
        leaves = np.flatnonzero(self.graph.kinds >= 0)
        variables = self.graph.kinds[leaves].tolist()
        if isinstance(self.algebra, Algebra):
            found = self.algebra.variables(inputs, variables, weights)
        else:
            found = [self.algebra.tagging_fn(inputs.objects.get(each, weights[each])) for each in variables]
        for node, tag in zip(leaves.tolist(), found):
            self._tags[node] = tag

    def _test(self, kind: int, child: Any) -> Any:
        if child is _NOTHING or (self.discards and self.algebra.discard(child)):
            return self._tags[TRUE if kind == NOT else FALSE]
        return self.algebra.negate(child) if kind == NOT else self._tags[TRUE]

    def _sum(self, node: int) -> Any:
        terms, tags = [], self._tags
        for d in range(self.starts[node], self.starts[node + 1]):
            a, b = tags[self.left[d]], tags[self.right[d]]
            if a is not _NOTHING and b is not _NOTHING:
                if self.counts and (a is ENDLESS or b is ENDLESS):
                    if self._holds(a) and self._holds(b):
                        return ENDLESS
                    continue
                terms.append(a if self.right[d] == TRUE else self.algebra.mult(a, b))
        if not terms:
            return _NOTHING
        total = terms[0] if len(terms) == 1 else self._total(terms)
        return _NOTHING if self.discards and self.kinds[node] == OR and self.algebra.discard(total) else total

    def _holds(self, tag: Any) -> bool:
        return tag is not _NOTHING and not self.algebra.discard(tag)

    def _count(self, members: range, progress: Progress) -> None:
        """A cycle may be broken by a tag of zero. Members that no unbroken cycle leads to have a finite count."""
        use_starts, uses = self._uses
        tags, left, right = self._tags, self.left, self.right
        derivations = [(d, node) for node in members for d in range(self.starts[node], self.starts[node + 1])]
        alive: dict[int, int] = {}  # The head of each derivation whose children hold.
        for d, head in derivations:  # The list grows as members are found to hold.
            if self._holds(tags[left[d]]) and self._holds(tags[right[d]]):
                alive[d] = head
                if tags[head] is _NOTHING:
                    tags[head] = ENDLESS
                    derivations += uses[use_starts[head] : use_starts[head + 1]].tolist()
        waiting = Counter(head for d, head in alive.items() for child in {left[d], right[d]} if child in members)
        ready = [node for node in members if tags[node] is ENDLESS and not waiting[node]]
        for node in ready:
            tags[node] = self._sum(node)
            progress.update(members.start)
            for d, head in uses[use_starts[node] : use_starts[node + 1]].tolist():
                if d in alive:
                    waiting[head] -= 1
                    if not waiting[head]:
                        ready.append(head)

    def _saturate(self, members: range, progress: Progress) -> None:
        """Recompute members from their derivations until the algebra calls every change saturated."""
        use_starts, uses = self._uses
        queue, waiting, changes = deque(members), set(members), Counter[int]()
        while queue:
            node = queue.popleft()
            waiting.remove(node)
            old, new = self._tags[node], self._sum(node)
            self._tags[node] = new
            if new is not _NOTHING and (old is _NOTHING or not self.algebra.saturated(old, new)):
                changes[node] += 1
                if changes[node] > MAX_CHANGES + len(members):
                    message = f"the provenance `{self.algebra.name()}` does not settle on a cycle of derivations"
                    raise limit_error("no-fixpoint", message, "let `saturated` accept small changes, or every change")
                heads = dict.fromkeys(uses[use_starts[node] : use_starts[node + 1], 1].tolist())
                queue.extend(head for head in heads if head not in waiting)
                waiting.update(heads)
                progress.update(members.start)
