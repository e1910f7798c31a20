"""The syntax tree. Nothing changes a node after the parser has built it."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pecten.errors import Span


@dataclass(slots=True, eq=False)
class Literal:
    """A value as it was written."""

    value: Any
    types: int  # The mask of types that it may have.
    span: Span


@dataclass(slots=True, eq=False)
class Name:
    """The name of a variable, a constant, a type or a relation."""

    text: str
    span: Span


@dataclass(slots=True, eq=False)
class Wildcard:
    """`_`."""

    span: Span


@dataclass(slots=True, eq=False)
class Prefix:
    """`-x`, `+x` or `!x`."""

    operator: str
    operand: "Expression"
    span: Span


@dataclass(slots=True, eq=False)
class Chain:
    """Operators of one level, applied from the left. Flat, so that a long sum is not a deep tree."""

    operands: list["Expression"]
    operators: list[str]
    span: Span


@dataclass(slots=True, eq=False)
class Cast:
    """`operand as type`."""

    operand: "Expression"
    type: Name
    span: Span


@dataclass(slots=True, eq=False)
class Conditional:
    """`if condition then a else b`, or `condition ? a : b`."""

    condition: "Expression"
    then: "Expression"
    otherwise: "Expression"
    span: Span


@dataclass(slots=True, eq=False)
class Application:
    """`$name(args)`, `new name(args)` or the pattern `name(args)`, as `prefix` says."""

    prefix: str
    name: str
    args: list["Expression"]
    span: Span


Expression: TypeAlias = Literal | Name | Wildcard | Prefix | Chain | Cast | Conditional | Application


@dataclass(slots=True, eq=False)
class AtomicFormula:
    """`name<type_args>(args)`."""

    name: str
    type_args: list[Name]
    args: list[Expression]
    span: Span


@dataclass(slots=True, eq=False)
class Negation:
    """`not operand`."""

    operand: "Formula"
    span: Span


@dataclass(slots=True, eq=False)
class Connective:
    """Formulas that one word joins."""

    operator: str  # "and", "or" or "implies".
    parts: list["Formula"]
    span: Span


@dataclass(slots=True, eq=False)
class Constraint:
    """An expression that must be true, such as `x < 3`."""

    condition: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Case:
    """`case subject is pattern`."""

    subject: Name
    pattern: Expression
    span: Span


@dataclass(slots=True, eq=False)
class InRange:
    """`variable in low..high`, or `low..=high` if it is `inclusive`."""

    variable: Name
    low: Expression
    high: Expression
    inclusive: bool
    span: Span


@dataclass(slots=True, eq=False)
class Aggregate:
    """`results := operator!<parameters>[args](binders: body where keys: domain)`; a quantifier has no results."""

    results: list[Name | Wildcard] | None
    operator: Name
    bang: bool
    parameters: list[tuple[Name | None, Literal]]
    args: list[Name]
    binders: list[Name]
    body: "Formula"
    keys: list[Name]
    domain: "Formula | None"
    span: Span


Formula: TypeAlias = AtomicFormula | Negation | Connective | Constraint | Case | InRange | Aggregate


@dataclass(slots=True, eq=False)
class Attribute:
    """`@name(args, keyword=value)`, with its values as Python constants, tuples and lists."""

    name: str
    args: list[Any]
    keywords: dict[str, Any]
    span: Span


@dataclass(slots=True, eq=False)
class Item:
    """What a program is a list of. Its span leaves its attributes out."""

    attributes: list[Attribute]
    span: Span


@dataclass(slots=True, eq=False)
class Import(Item):
    """`import "path"`."""

    path: str


@dataclass(slots=True, eq=False)
class Column:
    """`bound name: type` in a declaration, where only the type is required."""

    adornment: str | None  # "bound" or "free".
    name: str | None
    type: Name


@dataclass(slots=True, eq=False)
class Signature:
    """`name<type_args>(columns)`: a declared relation, function or constructor."""

    name: Name
    type_args: list[Name]
    columns: list[Column]


@dataclass(slots=True, eq=False)
class RelationTypes(Item):
    """`type a(…), b(…)`, or `extern type`."""

    relations: list[Signature]
    extern: bool


@dataclass(slots=True, eq=False)
class FunctionType(Item):
    """`type $name(…) -> result`."""

    signature: Signature
    result: Name


@dataclass(slots=True, eq=False)
class Alias(Item):
    """`type name = target`."""

    name: Name
    target: Name


@dataclass(slots=True, eq=False)
class Enum(Item):
    """`type name = A | B = 4`."""

    name: Name
    members: list[tuple[Name, Literal | None]]


@dataclass(slots=True, eq=False)
class DataType(Item):
    """`type name = A(…) | B(…)`."""

    name: Name
    variants: list[Signature]


@dataclass(slots=True, eq=False)
class Constants(Item):
    """`const name: type = value, …`."""

    definitions: list[tuple[Name, Name | None, Expression]]


@dataclass(slots=True, eq=False)
class FactSet(Item):
    """`rel name = {…}`, whose rows are `exclusive` if `;` separates them."""

    name: Name
    rows: list[list[Literal | Name]]
    tags: list[Expression | None]
    exclusive: bool
    spans: list[Span] = field(default_factory=list)  # Given if the rows are all literals, which rows then share.


@dataclass(slots=True, eq=False)
class RuleItem(Item):
    """A rule, or a fact if it has no body. `weights` is empty, or has the tag of each head in braces."""

    tag: Expression | None
    heads: list[AtomicFormula]
    exclusive: bool
    body: Formula | None
    weights: list[Expression | None] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class AggregateRule(Item):
    """`rel name = count(…)`."""

    name: Name
    aggregate: Aggregate


@dataclass(slots=True, eq=False)
class Query(Item):
    """`query name`, or `query name(…)`."""

    target: Name | AtomicFormula


@dataclass(slots=True, eq=False)
class Observe(Item):
    """`observe a(), not b()`: each atom, and whether it holds."""

    atoms: list[tuple[AtomicFormula, bool]]
