"""Which names a piece of syntax mentions and binds. Aggregates need this to find their groups."""

from collections.abc import Iterator

from pecten.syntax import nodes as n


def mentioned(node: n.Expression | n.Formula) -> Iterator[str]:
    """The names that can be seen from outside `node`, in order, constants included."""
    match node:
        case n.Name():
            yield node.text
        case n.Aggregate():
            for result in node.results or ():
                yield from mentioned(result)
            own = {name.text for name in node.args + node.binders}
            yield from bound(node.domain) if node.domain else (name for name in mentioned(node.body) if name not in own)
        case _:
            for child in _children(node):
                yield from mentioned(child)


def _children(node: n.Expression | n.Formula) -> list[n.Expression] | list[n.Formula]:
    match node:
        case n.Atom() | n.Application():
            return node.args
        case n.Chain():
            return node.operands
        case n.Prefix() | n.Cast():
            return [node.operand]
        case n.Not():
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


def bound(formula: n.Formula) -> list[str]:
    """The names that every branch of `formula` binds, leaving aside implicit groups."""
    match formula:
        case n.Connective(operator="and"):
            names = dict.fromkeys(name for part in formula.parts for name in bound(part))
            sides = [part.condition.operands for part in formula.parts if _is_equation(part)]  # type: ignore[union-attr]
            for _ in sides:
                for known, other in (pair for left, right in sides for pair in ((left, right), (right, left))):
                    if all(name in names for name in mentioned(known)):
                        names.update(dict.fromkeys(mentioned(other)))
            return list(names)
        case n.Connective(operator="or"):
            first, *others = [bound(part) for part in formula.parts]
            return [name for name in first if all(name in other for other in others)]
        case n.Constraint(condition=n.Chain(operators=["=="], operands=sides_of)):
            left_names, right_names = (list(mentioned(side)) for side in sides_of)
            return [] if left_names and right_names else left_names + right_names
        case n.Aggregate():
            results = [name for result in formula.results or () for name in mentioned(result)]
            return results + (bound(formula.domain) if formula.domain else [])
        case n.Not(operand=n.Aggregate(results=None)):
            return bound(formula.operand)
        case n.Atom() | n.Case() | n.InRange():
            return list(dict.fromkeys(mentioned(formula)))
    return []


def _is_equation(formula: n.Formula) -> bool:
    condition = formula.condition if isinstance(formula, n.Constraint) else None
    return isinstance(condition, n.Chain) and condition.operators == ["=="]


def only_tested(formula: n.Formula) -> set[str]:
    """The names that the constraints of `formula` use, and that nothing outside its aggregates binds."""
    match formula:
        case n.Constraint():
            return set(mentioned(formula)).difference(bound(formula))
        case n.Connective():
            return set().union(*map(only_tested, formula.parts)).difference(bound(formula))
        case n.Not():
            return only_tested(formula.operand)
    return set()
