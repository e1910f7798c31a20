"""The steps that evaluate an expression: in the machine where it can, and else in Python."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.engine.plan.steps import (
    Evaluate,
    HostStep,
    Step,
    Text,
)
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.arithmetic import is_native
from pecten.engine.vm.text_functions import AS_TEXT, FORMAT, spelling, text_opcode


class ExpressionWriter:
    """It appends to a pipeline's `steps`, and takes new variables from its `temporaries`."""

    def __init__(self, plan: Plan, steps: list[Step], temporaries: Iterator[int]) -> None:
        self.plan, self.types, self.steps, self._temporaries = plan, plan.types, steps, temporaries

    def compute(self, step: ir.Compute, is_test: bool) -> None:
        """Give the step's result to its variable, or for a test, keep the rows whose variable has that value."""
        kinds, external = [self.types[arg] for arg in step.args], self.plan.is_external(step)
        if is_native(step.operator, kinds, self.types[step.out]) and not external:
            use = b.HOLD if step.out == ir.TRUE else b.MATCH if is_test else b.WRITE
            self.steps.append(Evaluate(step, use, (step.args[0], step.out)))
            return
        out = next(self._temporaries) if is_test else step.out
        opcode = None if external else text_opcode(step.operator, kinds, self.types[step.out])
        if step.operator == "$hash" and step.args and not external:
            self._hash(step, out)
        elif opcode is None:
            self.steps.append(HostStep(step, (*step.args, step.guard), out))
        else:
            self.steps.append(Text(step, opcode, [self._spelt(arg, step, opcode) for arg in step.args], out))
        if is_test:
            self.test("==", out, step.out, step, ir.TRUE)

    def test(self, operator: str, left: int, right: int, origin: Any, typed_as: int) -> None:
        """Keep the rows in which a comparison holds. Its operands have the type of the variable `typed_as`."""
        comparison = ir.Compute(operator, (left, right), ir.TRUE, origin.span)
        self.steps.append(Evaluate(comparison, b.HOLD, (typed_as, ir.TRUE)))

    def extreme(self, function: str, end: int, others: list[int], call: ir.Call) -> int:
        """A variable with the greatest or the least of a range's end and some other bounds."""
        found = end
        for other in dict.fromkeys(other for other in others if other != end):
            step = ir.Compute(function, (found, other), next(self._temporaries), call.span)
            self.steps.append(Evaluate(step, b.WRITE, (end, end)))
            found = step.out
        return found

    def _hash(self, step: ir.Compute, out: int) -> None:
        """The machine mixes words. An interned value's word depends on the run, so Python hashes each such value."""
        so_far = ir.TRUE
        for place, word in enumerate(step.args, 1):
            if self.types[word].interned:
                alone, word = replace(step, args=(word,)), next(self._temporaries)
                self.steps.append(HostStep(alone, (*alone.args, step.guard), word))
            mixture = out if place == len(step.args) else next(self._temporaries)
            mixing = replace(step, operator="mix", args=(so_far, word), out=mixture)
            self.steps.append(Evaluate(mixing, b.WRITE, (step.out, step.out)))
            so_far = mixture

    def _spelt(self, variable: int, step: ir.Compute, opcode: int) -> tuple[int, int]:
        """An operand of a string function. Python writes the values that the machine cannot."""
        spelt = spelling(self.types[variable])
        if spelt is None:
            assert opcode == FORMAT
            text, cast = next(self._temporaries), ir.Compute("as", (variable,), step.out, step.span, step.guard)
            self.steps.append(HostStep(cast, (variable, step.guard), text))
            return text, AS_TEXT
        return variable, spelt
