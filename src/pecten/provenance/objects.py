"""Provenances whose tags are Python objects: the users' own, and the symbolic ones."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.errors import data_error
from pecten.provenance.base import Evaluation, Evaluator, Provenance
from pecten.provenance.graph import Graph
from pecten.provenance.recording import FALSE, NOT, STORED, TRUE, Inputs
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress


class ScallopProvenance:
    """Subclass this and pass an instance as `custom_provenance`. Tags may be any objects."""

    def name(self) -> str:
        return type(self).__name__

    def zero(self) -> Any:
        raise self._missing("zero", "any program")

    def one(self) -> Any:
        raise self._missing("one", "any program")

    def add(self, t1: Any, t2: Any) -> Any:
        raise self._missing("add", "a tuple with several derivations")

    def mult(self, t1: Any, t2: Any) -> Any:
        raise self._missing("mult", "a join")

    def negate(self, t: Any) -> Any:
        raise self._missing("negate", "negation and aggregation")

    def saturated(self, old: Any, new: Any) -> bool:
        """Whether the change from `old` to `new` need not be passed on."""
        raise self._missing("saturated", "a cycle of derivations")

    def tagging_fn(self, input_tag: Any) -> Any:
        return input_tag

    def recover_fn(self, tag: Any) -> Any:
        return tag

    def discard(self, tag: Any) -> bool:
        return False

    def collate(self, batch: list[list[Any]]) -> Any:
        """A forward function's result, from each sample's tags, with None where a tuple is absent."""
        return batch

    def _missing(self, method: str, purpose: str) -> Exception:
        message = f"the provenance `{self.name()}` has no `{method}`, which {purpose} needs"
        return data_error("provenance", message, f"define `{method}`, or choose another provenance")


class Algebra(ScallopProvenance):
    """A built-in algebra, which may read more of an input than its tag."""

    def variable(self, inputs: Inputs, variable: int, weight: float) -> Any:
        raise NotImplementedError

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
    cuts_cycles: bool = False

    def prepare(self, graph: Graph, inputs: Inputs) -> Evaluator:
        arranged = graph.without_cycles() if self.cuts_cycles else graph

        def evaluate(weights: Array, gradient: bool = False, log: bool = False) -> Evaluation:
            [row] = weights.tolist()
            tags = _Walk(self.algebra, arranged).tags(inputs, row)
            values = np.fromiter((tags[root] for root in arranged.roots), object, len(arranged.roots))
            kept = [tag is not _NOTHING and not self.algebra.discard(tag) for tag in values]
            return Evaluation(values[None], np.array(kept, np.bool_)[None])

        return evaluate

    def recover(self, values: Array) -> list[Any]:
        return [self.algebra.recover_fn(self.algebra.zero() if tag is _NOTHING else tag) for tag in values]

    def tag_text(self, tag: Any) -> str:
        return self.algebra.text(tag) if isinstance(self.algebra, Algebra) else super().tag_text(tag)


_NOTHING = object()  # The tag of a node that has no derivation yet. It spares the algebra sums with zero.


class _Walk:
    def __init__(self, algebra: ScallopProvenance, graph: Graph) -> None:
        self.algebra, self.graph = algebra, graph
        self.starts, self.left, self.right = graph.starts.tolist(), graph.left.tolist(), graph.right.tolist()
        self._tags: list[Any] = [_NOTHING] * len(graph.kinds)

    def tags(self, inputs: Inputs, weights: Sequence[float]) -> list[Any]:
        algebra, tags = self.algebra, self._tags
        tags[TRUE], settled = algebra.one(), TRUE + 1
        with Progress("Evaluating tags", len(tags)) as progress:
            for node, (kind, cycle_end) in enumerate(zip(self.graph.kinds.tolist(), self.graph.cycle_ends.tolist())):
                if node < settled:
                    continue
                if node % 256 == 0:
                    progress.update(node)
                if kind >= 0 and isinstance(algebra, Algebra):
                    tags[node] = algebra.variable(inputs, kind, weights[kind])
                elif kind >= 0:
                    tags[node] = algebra.tagging_fn(inputs.objects.get(kind, weights[kind]))
                elif kind in (NOT, STORED):
                    child = tags[self.left[self.starts[node]]]
                    if child is _NOTHING or algebra.discard(child):
                        tags[node] = tags[TRUE if kind == NOT else FALSE]
                    else:
                        tags[node] = algebra.negate(child) if kind == NOT else tags[TRUE]
                elif cycle_end:
                    self._saturate(range(node, cycle_end))
                    settled = cycle_end
                else:
                    tags[node] = self._sum(node)
        return tags

    def _sum(self, node: int) -> Any:
        total, tags = _NOTHING, self._tags
        for d in range(self.starts[node], self.starts[node + 1]):
            a, b = tags[self.left[d]], tags[self.right[d]]
            if a is not _NOTHING and b is not _NOTHING:
                term = a if self.right[d] == TRUE else self.algebra.mult(a, b)
                total = term if total is _NOTHING else self.algebra.add(total, term)
        return total

    def _saturate(self, members: range) -> None:
        """Recompute members from their derivations until the algebra calls every change saturated."""
        use_starts, uses = self.graph.uses
        queue, waiting = deque(members), set(members)
        while queue:
            node = queue.popleft()
            waiting.remove(node)
            old, new = self._tags[node], self._sum(node)
            self._tags[node] = new
            if new is not _NOTHING and (old is _NOTHING or not self.algebra.saturated(old, new)):
                heads = dict.fromkeys(uses[use_starts[node] : use_starts[node + 1], 1].tolist())
                queue.extend(head for head in heads if head not in waiting)
                waiting.update(heads)
