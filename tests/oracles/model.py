"""Programs as plain data, and their text. The oracles read the data, so they need no parser and no compiler.

An expression is a variable's name, an int (an i32), a `Const` or an `Op`. An atom's term may also be `_` or a
`Pattern`. Every body can be evaluated from left to right.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.oracles import values
from tests.oracles.values import CONSTRUCTORS

_ESCAPES = str.maketrans({'"': '\\"', "'": "\\'", "\\": "\\\\", "\n": "\\n", "\t": "\\t"})


def listed(items, separator=", "):
    return separator.join(map(str, items))


def literal_text(value, kind):
    if kind in values.FLOATS:
        plain = f"{values.text(value, kind)}{'.0' * (value % 1 == 0)}"
        return plain if len(plain) < 12 else f"{value:.16e}".replace("e+", "e")
    if kind in ("String", "char"):
        quote = '"' if kind == "String" else "'"
        return quote + value.translate(_ESCAPES) + quote
    if kind == "Symbol":
        return f's"{value}"'
    if kind == "DateTime":
        return f't"{values.text(value, kind)}"'
    if kind == "Duration":
        return f'd"{value[0]}mo {value[1]}ns"'
    if kind == "Tree":
        return f"{value[0]}({listed(map(literal_text, value[1:], CONSTRUCTORS[value[0]]))})"
    return values.text(value, kind)


class Const(NamedTuple):
    value: object
    kind: str
    name: str = ""

    def __str__(self):
        return self.name or literal_text(self.value, self.kind)


class Op(NamedTuple):
    """An operator, a function or a constructor, with the types of its result and its arguments."""

    name: str
    args: tuple
    kind: str = "i32"
    kinds: tuple = ("i32", "i32")

    def __str__(self):
        if self.name in CONSTRUCTORS or self.name[0] == "$":
            return f"{'new ' * (self.name in CONSTRUCTORS)}{self.name}({listed(self.args)})"
        forms = {"if": "(if {} then {} else {})", "as": f"({{}} as {self.kind})", "negate": "(-({}))", "!": "(!{})"}
        return forms.get(self.name, f"({{}} {self.name} {{}})").format(*self.args)


class Pattern(NamedTuple):
    constructor: str
    terms: tuple

    def __str__(self):
        return f"{self.constructor}({listed(self.terms)})"


class Fact(NamedTuple):
    relation: str
    row: tuple
    probability: float | None = None
    group: int | None = None


class Atom(NamedTuple):
    """Also a foreign predicate, whose name may end in `<type>`."""

    relation: str
    terms: tuple
    holds: bool = True

    def __str__(self):
        return f"{'not ' * (not self.holds)}{self.relation}({listed(self.terms)})"


class Compare(NamedTuple):
    """With `==`, it may bind a variable on its left."""

    operator: str
    left: object
    right: object

    def __str__(self):
        return f"{self.left} {self.operator} {self.right}"


class InRange(NamedTuple):
    variable: str
    low: object
    high: object
    inclusive: bool = False

    def __str__(self):
        return f"{self.variable} in {self.low}..{'=' * self.inclusive}{self.high}"


class Case(NamedTuple):
    variable: str
    pattern: Pattern
    holds: bool = True

    def __str__(self):
        return ("{}" if self.holds else "not ({})").format(f"case {self.variable} is {self.pattern}")


class Either(NamedTuple):
    branches: tuple

    def __str__(self):
        return f"({' or '.join(listed(branch, ' and ') for branch in self.branches)})"


class Not(NamedTuple):
    body: tuple

    def __str__(self):
        return f"not ({listed(self.body, ' and ')})"


class Implies(NamedTuple):
    premise: tuple
    conclusion: tuple

    def __str__(self):
        return f"({listed(self.premise, ' and ')} implies {listed(self.conclusion, ' and ')})"


class Aggregate(NamedTuple):
    """Its groups are the values of `keys` that the `domain` gives, or without one, those that have rows.

    A quantifier whose `results` are None is a condition, which is negated unless it `holds`.
    """

    results: tuple | None
    operator: str
    args: tuple
    binders: tuple
    body: tuple
    keys: tuple = ()
    domain: tuple = ()
    kind: str = "i32"  # Of the last binder.
    options: tuple = ()  # A count, a separator as a `Const`, or flags.
    bang: bool = False
    holds: bool = True

    @property
    def call(self):
        options, args = f"<{listed(self.options)}>" * bool(self.options), f"[{listed(self.args)}]" * bool(self.args)
        binders = f"{listed(self.binders)}: " * bool(self.binders)
        where = f" where {listed(self.keys)}: {listed(self.domain, ' and ')}" * bool(self.domain)
        body = str(self.body[0])[1:-1] if self.operator == "forall" else listed(self.body, " and ")
        return f"{self.operator}{'!' * self.bang}{options}{args}({binders}{body}{where})"

    def __str__(self):
        if self.results is None:
            return "not " * (not self.holds) + self.call
        return f"{self.results[0] if len(self.results) == 1 else f'({listed(self.results)})'} := {self.call}"


class Rule(NamedTuple):
    head: Atom
    body: tuple
    probability: object = None  # A float or an expression.
    other_heads: tuple = ()
    exclusive: bool = False
    weights: tuple = ()  # One for each head. With `exclusive`, they are the alternatives of one draw.

    @property
    def heads(self):
        return (self.head, *self.other_heads)

    def __str__(self):
        first = self.body[0] if len(self.body) == 1 else None
        plain = self.probability is None and not self.other_heads
        if plain and isinstance(first, Aggregate) and first.results == self.head.terms:
            return f"rel {self.head.relation} = {first.call}"
        tag = "" if self.probability is None else f"{self.probability}::"
        heads = [f"{weight}::{head}" for weight, head in zip(self.weights, self.heads)] or self.heads
        head = f"{{{listed(heads, '; ' if self.exclusive else ', ')}}}" if self.other_heads else self.head
        return f"rel {tag}{head}{' = ' * bool(self.body)}{listed(self.body, ' and ')}"


def nodes(node):
    """`node` and everything inside it."""
    yield node
    if isinstance(node, tuple | list) and not isinstance(node, Const):
        for part in node:
            yield from nodes(part)


def variables(node):
    """Those that the generator of the whole language names, which are `v` and a number."""
    return [each for each in nodes(node) if isinstance(each, str) and each[:1] == "v" and each[1:].isdigit()]


def substituted(node, replacements):
    """`node` with other terms in place of some variables."""
    if isinstance(node, str):
        return replacements.get(node, node)
    if not isinstance(node, tuple) or isinstance(node, Const):
        return node
    parts = [substituted(part, replacements) for part in node]
    return type(node)(*parts) if hasattr(node, "_fields") else tuple(parts)


@dataclass
class Program:
    columns: dict = field(default_factory=dict)  # The types of each relation.
    facts: list = field(default_factory=list)
    layers: list = field(default_factory=list)  # Lists of rules. Only positive atoms name their own layer.
    constants: list = field(default_factory=list)
    undeclared: frozenset = frozenset()  # The relations whose types are left to inference.
    unsupplied: frozenset = frozenset()  # The (relation, column)s that cannot be on demand.
    demands: dict = field(default_factory=dict)
    queries: tuple = ()  # Names and atoms.

    @property
    def arities(self):
        return {name: len(kinds) for name, kinds in self.columns.items()}

    @property
    def inputs(self):
        return [name for name in self.columns if name.startswith("e")]

    @property
    def derived(self):
        return [name for name in self.columns if name.startswith("r")]

    @property
    def rules(self):
        return [rule for layer in self.layers for rule in layer]

    @property
    def outputs(self):
        """The types of each output, by name."""
        return {str(each): self.columns[getattr(each, "relation", each)] for each in self.queries} or self.columns

    def declarations(self):
        lines = []
        if "Tree" in [*nodes([*self.columns.values()]), *(each.kind for each in self.constants)]:
            variants = (f"{name}({listed(kinds)})" for name, kinds in CONSTRUCTORS.items())
            lines.append(f"type Tree = {listed(variants, ' | ')}")
        members = sorted(each for each in self.constants if each.kind == "usize" and each.value < 10)
        members = members if len(members) > 1 else []
        lines += [f"type Level = {' | '.join(f'{each} = {each.value}' for each in members)}"] * bool(members)
        others = (each for each in self.constants if each not in members)
        lines += [f"const {name}: {kind} = {literal_text(value, kind)}" for value, kind, name in others]
        for name, kinds in self.columns.items():
            if name in self.demands:
                lines.append(f'@demand("{self.demands[name]}") type {name}({listed(kinds)})')
            elif name not in self.undeclared:
                lines.append(f"type {name}({listed(kinds)})")
        return lines

    def rules_text(self, shuffle=None):
        """Everything but the facts. A `random.Random` as `shuffle` reorders the rules and their literals."""
        rules = self.rules
        if shuffle:
            rules = [rule._replace(body=shuffle.sample(rule.body, len(rule.body))) for rule in rules]
            shuffle.shuffle(rules)
        return listed([*self.declarations(), *rules, *(f"query {each}" for each in self.queries)], "\n")

    def text(self, shuffle=None):
        sets, names = {}, {(value, kind): name for value, kind, name in self.constants}
        for fact in self.facts:
            tag = "" if fact.probability is None else f"{fact.probability}::"
            cells = (names.get(cell) or literal_text(*cell) for cell in zip(fact.row, self.columns[fact.relation]))
            sets.setdefault((fact.relation, fact.group), []).append(f"{tag}({listed(cells)})")
        lines = [
            f"rel {name} = {{{(', ' if group is None else '; ').join(rows)}}}" for (name, group), rows in sets.items()
        ]
        return "\n".join([self.rules_text(shuffle), *lines])
