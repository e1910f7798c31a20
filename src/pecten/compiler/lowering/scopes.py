"""Which names a piece of syntax mentions and binds. Aggregates need this to find their groups."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from pecten.syntax import nodes as n


def mentioned(node: n.Expression | n.Formula) -> Iterator[str]:
    """The names that can be seen from outside `node`, in order, constants included."""
    match node:
        case n.Name():
            yield node.text
        case n.Aggregate():
            for result in node.results or ():
                yield from mentioned(result)
            if node.domain:
                yield from mentioned(node.domain)
            else:
                own = own_names(node)
                yield from (name for name in mentioned(node.body) if name not in own)
        case _:
            for child in _children(node):
                yield from mentioned(child)


def outside_negated_atoms(node: n.Formula, holds: bool = True) -> Iterator[str]:
    """What `mentioned` gives, without the atoms that must not hold."""
    if isinstance(node, n.Negation):
        yield from outside_negated_atoms(node.operand, not holds)
    elif isinstance(node, n.Connective):
        for part, sign in zip(node.parts, signs(node, holds)[1]):
            yield from outside_negated_atoms(part, sign)
    elif holds or not isinstance(node, n.AtomicFormula):
        yield from mentioned(node)


def is_pattern(node: n.Expression) -> bool:
    """Whether an argument is `Name(…)`, which looks for an entity, and not a value to compute."""
    return isinstance(node, n.Application) and not node.prefix


def own_names(node: n.Aggregate) -> set[str]:
    """The variables that an aggregate ranges over, which cannot be seen outside it."""
    return {name.text for name in node.args + node.binders}


def has_aggregate(node: n.Formula) -> bool:
    """Whether a formula holds an aggregate or a quantifier."""
    if isinstance(node, n.Connective):
        return any(map(has_aggregate, node.parts))
    return has_aggregate(node.operand) if isinstance(node, n.Negation) else isinstance(node, n.Aggregate)


def rows_formula(node: n.Aggregate) -> n.Formula:
    """What an aggregate ranges over. For `forall` that is its counterexamples."""
    body = node.body
    if node.operator.text == "forall" and isinstance(body, n.Connective) and body.operator == "implies":
        return n.Connective("and", [body.parts[0], n.Negation(body.parts[1], body.parts[1].span)], body.span)
    return body


def signs(node: n.Connective, holds: bool) -> tuple[bool, list[bool]]:
    """With `not` pushed inward: whether `node` is a conjunction, and whether each part must hold."""
    each = [not holds, holds] if node.operator == "implies" else [holds] * len(node.parts)
    return (node.operator == "and") == holds, each


def _children(node: n.Expression | n.Formula) -> list[n.Expression] | list[n.Formula]:
    match node:
        case n.AtomicFormula() | n.Application():
            return node.args
        case n.Chain():
            return node.operands
        case n.Prefix() | n.Cast():
            return [node.operand]
        case n.Negation():
            return [node.operand]
        case n.Conditional():
            return [node.condition, node.then, node.otherwise]
        case n.Connective():
            return node.parts
        case n.Constraint():
            return [node.condition]
        case n.Case():
            return [node.subject, node.pattern]
        case n.InRange():
            return [node.variable, node.low, node.high]
    return []


@dataclass(frozen=True, slots=True)
class Binder:
    """Finds the variables that every branch of a formula binds."""

    constants: Container[str]
    groups: bool = False  # Whether an aggregate binds whatever could become its implicit group.
    constant_equations: bool = True  # Whether `x == 1` binds `x`.

    def bound(self, formula: n.Formula, holds: bool = True, known: Mapping[str, None] = {}) -> dict[str, None]:
        """The names in order of appearance, if the formula `holds` or not, and given that `known` are bound."""
        match formula:
            case n.Negation():
                return self.bound(formula.operand, not holds, known)
            case n.Connective():
                return self._connective(formula, holds, known)
            case n.Constraint(condition=n.Chain(operators=[sign], operands=sides)) if sign == ("==" if holds else "!="):
                return self._equation(sides, known)
            case n.Aggregate() if holds or formula.results is None:
                return self._aggregate(formula)
            case n.AtomicFormula() | n.Case() | n.InRange() if holds:
                return self._variables(formula)
        return {}

    def _variables(self, node: n.Expression | n.Formula) -> dict[str, None]:
        return {name: None for name in mentioned(node) if name not in self.constants}

    def _equation(self, sides: list[n.Expression], known: Mapping[str, None]) -> dict[str, None]:
        left, right = map(self._variables, sides)
        if not (self.constant_equations or (left and right)):
            return {}
        if left.keys() <= known.keys() or right.keys() <= known.keys():
            return left | right
        return {}

    def _connective(self, node: n.Connective, holds: bool, known: Mapping[str, None]) -> dict[str, None]:
        conjunction, each = signs(node, holds)
        if not conjunction:
            first, *others = [self.bound(part, sign, known) for part, sign in zip(node.parts, each)]
            return {name: None for name in first if all(name in other for other in others)}
        names, dependent = dict(known), []
        for part, sign in zip(node.parts, each):
            if isinstance(part, n.Constraint | n.Connective | n.Negation):
                dependent.append((part, sign))
            else:
                names |= self.bound(part, sign)
        for _ in dependent:
            before = len(names)
            for part, sign in dependent:
                names |= self.bound(part, sign, names)
            if len(names) == before:
                break
        return names

    def _aggregate(self, node: n.Aggregate) -> dict[str, None]:
        names = {name: None for result in node.results or () for name in self._variables(result)}
        if node.domain:
            return names | dict.fromkeys(key.text for key in node.keys) | self.bound(node.domain)
        if self.groups:
            own = own_names(node)
            names |= {name: None for name in self.bound(rows_formula(node)) if name not in own}
        return names


def only_tested(formula: n.Formula, constants: Container[str]) -> set[str]:
    """The names that the constraints of `formula` use, and that nothing outside its aggregates binds."""
    match formula:
        case n.Constraint():
            return set(mentioned(formula))
        case n.Connective():
            tested = set().union(*(only_tested(part, constants) for part in formula.parts))
            return tested and tested.difference(Binder(constants, constant_equations=False).bound(formula))
        case n.Negation():
            return only_tested(formula.operand, constants)
    return set()
