"""Which literals of a conjunction can be evaluated, and in what order."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

from pecten.compiler import ir

SOLVABLE = ("+", "-", "exact -")


class Binding(NamedTuple):
    """What a conjunction binds, and which of its literals are `ready` to be evaluated or `stuck`."""

    bound: set[int]  # Constants are not listed.
    ready: list[Any]  # In an order of evaluation, with sums and differences solved where that binds a variable.
    stuck: list[Any]


def inputs_of(literal: Any) -> Iterable[int]:
    """The variables that must be bound before a literal can be evaluated."""
    match literal:
        case ir.Atom():
            return ()
        case ir.Compute():
            return (*literal.args, literal.guard)
        case ir.Call():
            return literal.inputs
    return ir.variables(literal)


def solved(step: ir.Compute, unknown: int) -> ir.Compute:
    """`step` rearranged to compute its operand number `unknown` from its result."""
    left, right = step.args
    if step.operator == "+":
        operator, args = "exact -", (step.out, step.args[1 - unknown])
    else:
        operator, args = ("+", (step.out, right)) if unknown == 0 else ("exact -", (left, step.out))
    return ir.Compute(operator, args, step.args[unknown], step.span, quiet=True)


def bind(literals: Sequence[Any], constants: Container[int], unsolved: Container[int] = ()) -> Binding:
    """Evaluate forwards as far as possible, and solve for an operand only when nothing else helps. Linear time.

    The variables in `unsolved` are never solved for.
    """
    bound: set[int] = set()
    ready: list[Any] = []
    pending = dict.fromkeys(literals)
    waiting: defaultdict[int, list[Any]] = defaultdict(list)
    computed = {literal.out for literal in literals if isinstance(literal, ir.Compute)}
    forward = deque(literals)
    # Steps to solve: exact ones, then a `-`, which may have stopped at zero, then those whose operand another computes.
    exact, saturating, premature = backward = [deque[ir.Compute]() for _ in range(3)]
    for literal in literals:
        if not isinstance(literal, ir.Atom):
            for variable in set(ir.variables(literal)):
                waiting[variable].append(literal)

    def known(variable: int) -> bool:
        return variable in bound or variable in constants

    def accept(original: Any, literal: Any) -> None:
        del pending[original]
        ready.append(literal)
        for variable in ir.variables(literal):
            if not known(variable):
                bound.add(variable)
                forward.extend(waiting.get(variable, ()))

    while forward or any(backward):
        literal = forward.popleft() if forward else None
        if literal is None:
            step = next(filter(None, backward)).popleft()
            if step in pending:
                accept(step, solved(step, 1 if known(step.args[0]) else 0))
        elif literal not in pending:
            continue
        elif (
            any(map(known, ir.variables(literal)))
            if isinstance(literal, ir.Equal)
            else all(map(known, inputs_of(literal)))
        ):
            accept(literal, literal)
        elif isinstance(literal, ir.Compute) and literal.operator in SOLVABLE and literal.guard == ir.TRUE:
            unknown = [arg for arg in literal.args if not known(arg)]
            if known(literal.out) and len(unknown) == 1 and unknown[0] not in unsolved:
                if unknown[0] in computed:
                    premature.append(literal)
                else:
                    (saturating if literal.operator == "-" else exact).appendleft(literal)
    return Binding(bound, ready, list(pending))
