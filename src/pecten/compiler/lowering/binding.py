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
        case ir.FlatAtom():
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
    elif unknown == 0:
        operator, args = "+", (step.out, right)
    else:
        operator, args = "exact -", (left, step.out)
    return ir.Compute(operator, args, step.args[unknown], step.span, quiet=True)


def bind(literals: Sequence[Any], constants: Container[int], unsolved: Container[int] = ()) -> Binding:
    """Evaluate forwards as far as possible, and solve for an operand only when nothing else helps. Linear time.

    The variables in `unsolved` are never solved for.
    """
    search = _BindingSearch(literals, constants, unsolved)
    search.run()
    return Binding(search.bound, search.ready, list(search.pending))


class _BindingSearch:
    def __init__(self, literals: Sequence[Any], constants: Container[int], unsolved: Container[int]) -> None:
        self.constants, self.unsolved = constants, unsolved
        self.bound: set[int] = set()
        self.ready: list[Any] = []
        self.pending = dict.fromkeys(literals)
        self.computed = {literal.out for literal in literals if isinstance(literal, ir.Compute)}
        self.to_examine = deque(literals)
        self.waiting: defaultdict[int, list[Any]] = defaultdict(list)  # The literals to examine once it is bound.
        for literal in literals:
            if not isinstance(literal, ir.FlatAtom):
                for variable in set(ir.variables(literal)):
                    self.waiting[variable].append(literal)
        # The steps that could be solved for an operand, from the best kind to the worst.
        self.exact = deque[ir.Compute]()
        self.saturating = deque[ir.Compute]()  # A `-` may have stopped at zero.
        self.premature = deque[ir.Compute]()  # Another step computes the operand, if it ever can.

    def run(self) -> None:
        while True:
            while self.to_examine:
                literal = self.to_examine.popleft()
                if literal in self.pending:
                    self._examine(literal)
            solvable = self.exact or self.saturating or self.premature
            if not solvable:
                return
            step = solvable.popleft()
            if step in self.pending:
                self._accept(step, solved(step, 1 if self._known(step.args[0]) else 0))

    def _known(self, variable: int) -> bool:
        return variable in self.bound or variable in self.constants

    def _examine(self, literal: Any) -> None:
        if isinstance(literal, ir.Equal):
            if self._known(literal.left) or self._known(literal.right):
                self._accept(literal, literal)
        elif all(map(self._known, inputs_of(literal))):
            self._accept(literal, literal)
        elif isinstance(literal, ir.Compute) and literal.operator in SOLVABLE and literal.guard == ir.TRUE:
            self._note_if_solvable(literal)

    def _note_if_solvable(self, step: ir.Compute) -> None:
        unknown = [arg for arg in step.args if not self._known(arg)]
        if not self._known(step.out) or len(unknown) != 1 or unknown[0] in self.unsolved:
            return
        if unknown[0] in self.computed:
            self.premature.append(step)
        elif step.operator == "-":
            self.saturating.appendleft(step)
        else:
            self.exact.appendleft(step)

    def _accept(self, written: Any, evaluated: Any) -> None:
        del self.pending[written]
        self.ready.append(evaluated)
        for variable in ir.variables(evaluated):
            if not self._known(variable):
                self.bound.add(variable)
                self.to_examine.extend(self.waiting.get(variable, ()))
