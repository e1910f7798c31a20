"""Algebras that say which facts a tuple rests on, and how."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from itertools import chain, count, groupby
from typing import Any

import numpy as np

from pecten.errors import data_error, limit_error
from pecten.graph.inputs import UsedInputs
from pecten.provenance.objects.algebra import Algebra

MAX_TERMS = 1_000_000


def _check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        message = f"a tag would have more than {MAX_TERMS:,} terms"
        raise limit_error("too-many-proofs", message, "use `lineage`, or `topkproofs` for the best proofs alone")


def _union(sets: list[frozenset[Any]]) -> frozenset[Any]:
    union = frozenset[Any]().union(*sets)
    _check_size(len(union))
    return union


def _braces(members: Iterable[Any]) -> str:
    return "{" + ", ".join(map(str, members)) + "}"


class Natural(Algebra):
    """The number of derivations. A fact's tag is its multiplicity."""

    def zero(self) -> int:
        return 0

    def one(self) -> int:
        return 1

    def variable(self, inputs: UsedInputs, variable: int, weight: float) -> int:
        return int(weight) if weight == int(weight) else 1

    def add(self, t1: int, t2: int) -> int:
        return t1 + t2

    def mult(self, t1: int, t2: int) -> int:
        return t1 * t2


class Proofs(Algebra):
    """Every consistent set of facts that some derivation uses, minimal or not. A member is (number, group).

    A fact that excludes no other has a negative group of its own.
    """

    def zero(self) -> frozenset[Any]:
        return frozenset()

    def one(self) -> frozenset[Any]:
        return frozenset([frozenset()])

    def variables(self, inputs: UsedInputs, variables: list[int], weights: Sequence[float]) -> list[Any]:
        groups = np.where(np.bincount(inputs.groups)[inputs.groups] > 1, inputs.groups, ~inputs.groups).tolist()
        ordinals = [inputs.label(variable).ordinal for variable in range(len(inputs))]
        later = count(1 + max((each for each in ordinals if each is not None), default=-1))  # After those of the text.
        numbers = [next(later) if each is None else each for each in ordinals]
        return [frozenset([frozenset([(numbers[variable], groups[variable])])]) for variable in variables]

    def total(self, terms: list[Any]) -> Any:
        return _union(terms)

    def negate(self, t: Any) -> Any:
        if t and all(any(group >= 0 for _, group in proof) for proof in t):
            message = "`proofs` cannot negate or aggregate a tuple that rests on a choice among exclusive facts"
            raise data_error("provenance", message, "its proofs hold no negations; use `topkproofs` or `exact`")
        return super().negate(t)

    def mult(self, t1: Any, t2: Any) -> Any:
        _check_size(len(t1) * len(t2))
        unions = (a | b for a in t1 for b in t2)
        return frozenset(union for union in unions if len({member[1] for member in union}) == len(union))

    def recover_fn(self, tag: Any) -> list[list[int]]:
        return sorted(sorted(member[0] for member in proof) for proof in tag)

    def text(self, tag: Any) -> str:
        return _braces(map(_braces, tag))


class Lineage(Algebra):
    """The facts that take part in some derivation."""

    def zero(self) -> None:
        return None

    def one(self) -> frozenset[str]:
        return frozenset()

    def variable(self, inputs: UsedInputs, variable: int, weight: float) -> frozenset[str]:
        return frozenset([inputs.label(variable).text])

    def total(self, terms: list[Any]) -> Any:
        derived = [term for term in terms if term is not None]
        return frozenset[str]().union(*derived) if derived else None

    def mult(self, t1: Any, t2: Any) -> Any:
        return None if t1 is None or t2 is None else t1 | t2

    def text(self, tag: Any) -> str:
        return _braces(sorted(tag or ()))


class Why(Algebra):
    """The minimal sets of facts that suffice."""

    def zero(self) -> frozenset[Any]:
        return frozenset()

    def one(self) -> frozenset[Any]:
        return frozenset([frozenset()])

    def variable(self, inputs: UsedInputs, variable: int, weight: float) -> Any:
        return frozenset([frozenset([inputs.label(variable).text])])

    def total(self, terms: list[Any]) -> Any:
        return _minimal(_union(terms))

    def mult(self, t1: Any, t2: Any) -> Any:
        _check_size(len(t1) * len(t2))
        return _minimal({a | b for a in t1 for b in t2})

    def text(self, tag: Any) -> str:
        return _braces(map(_braces, sorted(map(sorted, tag))))


def _minimal(sets: Set[frozenset[str]]) -> frozenset[frozenset[str]]:
    if frozenset() in sets:
        return frozenset([frozenset()])
    # Each kept set is filed under its rarest fact, and only smaller sets are compared.
    uses, filed = Counter(chain.from_iterable(sets)), defaultdict[str, list[frozenset[str]]](list)
    for _, alike in groupby(sorted(sets, key=len), len):
        kept = [each for each in alike if not any(other < each for fact in each for other in filed.get(fact, ()))]
        for each in kept:
            filed[min(each, key=uses.__getitem__)].append(each)
    return frozenset(chain.from_iterable(filed.values()))


class How(Algebra):
    """The polynomial over the facts, as {sorted tuple of facts: coefficient}."""

    def zero(self) -> dict[Any, int]:
        return {}

    def one(self) -> dict[Any, int]:
        return {(): 1}

    def variable(self, inputs: UsedInputs, variable: int, weight: float) -> dict[Any, int]:
        return {(inputs.label(variable).text,): 1}

    def total(self, terms: list[Any]) -> Any:
        total: Counter[Any] = Counter()
        for term in terms:
            total.update(term)
        _check_size(len(total))
        return dict(total)

    def mult(self, t1: Any, t2: Any) -> Any:
        _check_size(len(t1) * len(t2))
        product: Counter[Any] = Counter()
        for a, times in t1.items():
            product.update({tuple(sorted(a + b)): times * others for b, others in t2.items()})
        return dict(product)

    def text(self, tag: Any) -> str:
        terms = (
            " * ".join([str(times)] * (times > 1 or not facts) + list(facts)) for facts, times in sorted(tag.items())
        )
        return f"({' + '.join(terms) or 0})"


class CheapestProof(Algebra):
    """(cost, facts) of the cheapest derivation."""

    def zero(self) -> Any:
        return math.inf, ()

    def one(self) -> Any:
        return 0.0, ()

    def variable(self, inputs: UsedInputs, variable: int, weight: float) -> Any:
        return weight, (inputs.label(variable).text,)

    def add(self, t1: Any, t2: Any) -> Any:
        return min(t1, t2, key=lambda tag: (tag[0], len(tag[1]), tag[1]))

    def mult(self, t1: Any, t2: Any) -> Any:
        cost = t1[0] + t2[0]
        return self.zero() if cost == math.inf else (cost, tuple(sorted({*t1[1], *t2[1]})))

    def text(self, tag: Any) -> str:
        return f"({tag[0]:g}, {_braces(tag[1])})"
