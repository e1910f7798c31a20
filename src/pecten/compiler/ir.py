"""The flat form of rules. Every term is a variable's number; a constant is a variable with a known value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from pecten.errors import Span
from pecten.foreign.signatures import Predicate

SAMPLE, ROOT, TRUE, FALSE = range(4)  # Variables that every program has.
SAMPLES, MADE = "#samples", "#made"  # The samples of a batch, and the entities that foreign code has returned.
CONSTANTS = "#constants"  # The entities that the program declares.

Terms: TypeAlias = tuple[int, ...]


@dataclass(slots=True, eq=False)
class FlatAtom:
    """`relation(terms)`, as a head or as a positive literal."""

    relation: str
    terms: Terms
    span: Span
    weightless: bool = False  # Only the tuple's presence counts, not its tag.


@dataclass(slots=True, eq=False)
class Compute:
    """`out = operator(args)`: binds `out`, or tests it if it is bound. Skipped on rows where `guard` is false."""

    operator: str
    args: Terms
    out: int
    span: Span
    guard: int = TRUE
    quiet: bool = False  # An overflow means "no solution" and deserves no warning.


@dataclass(slots=True, eq=False)
class Call:
    """A foreign predicate; its first `len(predicate.inputs)` terms must be bound."""

    predicate: Predicate
    terms: Terms
    span: Span

    @property
    def inputs(self) -> Terms:
        """The terms that must be bound."""
        return self.terms[: len(self.predicate.inputs)]


@dataclass(slots=True, eq=False)
class Not:
    """No tuple matches `atom` in the columns `keys`; its other columns are wildcards."""

    atom: FlatAtom | Call
    keys: tuple[int, ...]


@dataclass(slots=True, eq=False)
class Coin:
    """A new independent input for each derivation, whose probability is the f64 `tag`."""

    tag: int
    span: Span


@dataclass(slots=True, eq=False)
class Choice:
    """Alternative `index` of `count` exclusive inputs, made once for each value of `key` at one `site`.

    With `weights`, the f64 probability of each alternative, it is a random draw for each derivation: `key` then holds
    all the variables of one `branch` of the body. Without them, it only forbids holding two alternatives together.
    """

    site: int
    index: int
    count: int
    key: Terms
    span: Span
    weights: Terms = ()
    branch: int = 0
    heads: tuple[Span, ...] = ()  # The atom of each weighted alternative.


Literal: TypeAlias = FlatAtom | Compute | Call | Not | Coin | Choice


@dataclass(slots=True, eq=False)
class Clause:
    """`head = body`, where the body is a conjunction in an order in which it can be evaluated."""

    head: FlatAtom
    body: list[Literal]
    span: Span
    bound_columns: tuple[int, ...] = ()  # If any, the head is on demand and `body[0]` is its demand atom.


@dataclass(slots=True, eq=False)
class Equal:
    """`left == right`. It becomes a renaming before the rule is a clause."""

    left: int
    right: int
    span: Span


@dataclass(slots=True, eq=False)
class Absent:
    """A negated atom, with whatever its arguments compute and match. Which variables are local is not yet known."""

    parts: list[FlatAtom | Compute | Call | Equal]
    span: Span
    needs_all_but_last: bool = False  # Drop the branch unless the rest of the body binds all but the last column.


@dataclass(slots=True, eq=False)
class Or:
    """A disjunction of conjunctions, which `branches` takes apart."""

    branches: list[list["Part"]]


Part: TypeAlias = Literal | Equal | Absent | Or


@dataclass(slots=True, eq=False)
class FlatRule:
    """A rule before `branches` has split it into clauses."""

    head: FlatAtom
    body: list[Part]
    span: Span
    role: str = "rule"  # Or "fact", or "aggregate" for the body of one.


@dataclass(slots=True, eq=False)
class Aggregation:
    """Fills `result(keys, results)` from `rows(keys, args, binders)`.

    The groups are the tuples of `domain` if there is one, and else the keys that have rows.
    """

    operator: str
    options: dict[str, Any]
    bang: bool
    rows: str
    domain: str | None
    result: str
    keys: int
    args: int
    span: Span
    explicit: bool = False  # The domain is a `where`, so its tags multiply the results.
    needs_member: bool = True  # An implicit group exists only while one of its members is not discarded.


def constructor_table(constructor: str) -> str:
    """The relation that holds (entity, fields) for each entity that a constructor has made."""
    return f"#new {constructor}"


def demand_table(relation: str) -> str:
    """The relation that holds the values for which an on-demand relation is asked."""
    return f"#demand {relation}"


def base_table(relation: str) -> str:
    """The name for a recursive relation's facts and base cases, where a rewriting sets them apart."""
    return f"#base {relation}"


def asked_table(relation: str) -> str:
    """The name for the values for which automatic demand derives a relation."""
    return f"#asked {relation}"


def feedback_table(relation: str) -> str:
    """The name for that part of a relation's declared demand which is known only after the relation is."""
    return f"#feedback {relation}"


def is_internal(relation: str) -> bool:
    """Whether the compiler made this relation, so that users never name it."""
    return relation[0] == "#"


def is_partial_sum(relation: str) -> bool:
    """Whether a relation is a piece of one rule's body, whose tags must not be clamped."""
    return relation.startswith("#part")


def is_always_certain(relation: str) -> bool:
    """Whether a relation only steers the evaluation, so that its tuples never have tags."""
    return relation.startswith(("#new ", "#demand ", "#asked ", "#feedback ", MADE, SAMPLES))


def is_random(part: Part) -> bool:
    """Whether a literal gives each derivation of its rule an input of its own."""
    return isinstance(part, Coin) or (isinstance(part, Choice) and bool(part.weights))


def variables(part: Part) -> Iterator[int]:
    """The variables that a part uses or binds, with repeats. Those that are local to a `Not` are left out."""
    match part:
        case FlatAtom() | Call():
            yield from part.terms
        case Compute():
            yield from (*part.args, part.out, part.guard)
        case Not():
            yield from (part.atom.terms[column] for column in part.keys)
        case Coin():
            yield part.tag
        case Choice():
            yield from (*part.key, *part.weights)
        case Equal():
            yield from (part.left, part.right)
        case Absent():
            for inner in part.parts:
                yield from variables(inner)
        case Or():
            for branch in part.branches:
                for member in branch:
                    yield from variables(member)


def renamed(part: Any, rename: Callable[[int], int]) -> Any:
    """A part of one branch of a body, with `rename` applied to its variables."""
    match part:
        case FlatAtom() | Call():
            return replace(part, terms=tuple(map(rename, part.terms)))
        case Compute():
            return replace(part, args=tuple(map(rename, part.args)), out=rename(part.out), guard=rename(part.guard))
        case Coin():
            return replace(part, tag=rename(part.tag))
        case Choice():
            return replace(part, key=tuple(map(rename, part.key)), weights=tuple(map(rename, part.weights)))
        case Equal():
            return replace(part, left=rename(part.left), right=rename(part.right))
    return replace(part, parts=[renamed(inner, rename) for inner in part.parts])


def atom_of(literal: Literal) -> FlatAtom | None:
    """The relation's atom in a positive or negated literal."""
    inner = literal.atom if isinstance(literal, Not) else literal
    return inner if isinstance(inner, FlatAtom) else None
