"""A semiring's traced operations, applied to tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pecten.nn.device.device import Device
from pecten.provenance.semiring.tracing import ARGUMENTS, Differentiated, Expression

_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": operator.pow}


class Operation:
    """Both sides of a branch are computed, and then one is chosen. So a NaN on the other side does no harm."""

    def __init__(self, expressions: Differentiated, device: Device) -> None:
        self.is_sum = expressions.value in (("+", *ARGUMENTS), ("+", *ARGUMENTS[::-1]))
        self._value = _TensorProgram([expressions.value], device)
        self._gradients = _TensorProgram([expressions.by_a, expressions.by_b], device)

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self._value(a, b)[0].expand_as(a)

    def gradients(self, a: Tensor, b: Tensor) -> list[Tensor]:
        """The derivatives by `a` and by `b`. One that is constant has no axes."""
        return self._gradients(a, b)


class _TensorProgram:
    """Expressions as a list of steps, in which each distinct subexpression occurs once."""

    def __init__(self, expressions: list[Expression], device: Device) -> None:
        self._device = device
        self._steps: list[tuple[Callable[..., Tensor], list[int]]] = []
        self._places: dict[Expression, int] = {name: place for place, name in enumerate(ARGUMENTS)}
        self._results = list(map(self._number, expressions))

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        values = list(arguments)
        for function, operands in self._steps:
            values.append(function(*[values[place] for place in operands]))
        return [values[place] for place in self._results]

    def _number(self, expression: Expression) -> int:
        return self._place(("if", expression, 1.0, 0.0) if _is_comparison(expression) else expression)

    def _truth(self, expression: Expression) -> int:
        return self._place(expression if _is_comparison(expression) else ("!=", expression, 0.0))

    def _place(self, expression: Expression) -> int:
        if expression not in self._places:
            self._steps.append(self._step(expression))
            self._places[expression] = len(self._places)
        return self._places[expression]

    def _step(self, expression: Expression) -> tuple[Callable[..., Any], list[int]]:
        if not isinstance(expression, tuple):
            constant = self._device.placed(np.array(expression, np.float64))
            return lambda: constant, []
        name, *operands = expression
        if name == "if":
            return torch.where, [self._truth(operands[0]), *map(self._number, operands[1:])]
        return (_COMPARISONS | _ARITHMETIC).get(name) or getattr(torch, name), list(map(self._number, operands))


def _is_comparison(expression: Expression) -> bool:
    return isinstance(expression, tuple) and expression[0] in _COMPARISONS
