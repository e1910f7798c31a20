"""Turns a Python function of numbers into an expression and its derivatives.

An expression is a float, the name of an argument, or (operator, *operands). Branches, `min` and `max` work
because the function is traced once for each way that its comparisons can go.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from pecten.errors import data_error

Expression: TypeAlias = Any
ARGUMENTS = ("a", "b")
MAX_COMPARISONS = 12


def _operator(symbol: str, reflected: bool = False) -> Callable[..., "_Number"]:
    def apply(self: "_Number", other: Any) -> "_Number":
        operands = (self.expression, _expression(other))
        return _Number((symbol, *(operands[::-1] if reflected else operands)), self.decide)

    return apply


def _function(name: str) -> Callable[..., "_Number"]:
    return lambda self: _Number((name, self.expression), self.decide)


class _Number:
    def __init__(self, expression: Expression, decide: Callable[[Expression], bool]) -> None:
        self.expression, self.decide = expression, decide

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_operator, ("+", "-", "*", "/", "**"))
    __radd__, __rsub__, __rmul__, __rtruediv__, __rpow__ = (_operator(s, True) for s in ("+", "-", "*", "/", "**"))
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_operator, ("<", "<=", ">", ">=", "==", "!="))  # type: ignore[assignment]
    # NumPy's functions of these names call the methods.
    exp, log, log1p, expm1, sqrt = map(_function, ("exp", "log", "log1p", "expm1", "sqrt"))

    def __neg__(self) -> "_Number":
        return 0.0 - self

    def __abs__(self) -> "_Number":
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return self.decide(self.expression)


def _expression(value: Any) -> Expression:
    return value.expression if isinstance(value, _Number) else float(value)


def trace(function: Callable[..., Any], arity: int, answers: tuple[bool, ...] = ()) -> Expression:
    asked: list[Expression] = []

    def decide(condition: Expression) -> bool:
        asked.append(condition)
        if len(asked) > MAX_COMPARISONS:
            raise TypeError("it makes too many comparisons")
        return len(asked) > len(answers) or answers[len(asked) - 1]

    try:
        result = _expression(function(*(_Number(name, decide) for name in ARGUMENTS[:arity])))
    except TypeError as error:
        hint = "use arithmetic, comparisons, `min`, `max`, `abs` and NumPy's exp, log, log1p, expm1 and sqrt"
        raise data_error("bad-semiring", f"cannot compile this semiring operation: {error}", hint) from error
    if len(asked) == len(answers):
        return result
    return ("if", asked[len(answers)], *(trace(function, arity, (*answers, way)) for way in (True, False)))


def outcomes(expression: Expression) -> list[Expression]:
    if isinstance(expression, tuple) and expression[0] == "if":
        return outcomes(expression[2]) + outcomes(expression[3])
    return [expression]


def _times(a: Expression, b: Expression) -> Expression:
    return 0.0 if 0.0 in (a, b) else b if a == 1.0 else a if b == 1.0 else ("*", a, b)


def _plus(a: Expression, b: Expression) -> Expression:
    return b if a == 0.0 else a if b == 0.0 else ("+", a, b)


def derivative(expression: Expression, by: str) -> Expression:
    if not isinstance(expression, tuple):
        return float(expression == by)
    operator, *operands = expression
    if operator == "if":
        return ("if", operands[0], derivative(operands[1], by), derivative(operands[2], by))
    a, b = operands[0], operands[-1]
    partials = {
        "+": (1.0, 1.0),
        "-": (1.0, -1.0),
        "*": (b, a),
        "/": (("/", 1.0, b), ("/", ("-", 0.0, expression), b)),
        "**": (("*", b, ("**", a, ("-", b, 1.0))), ("*", expression, ("log", a))),
        "exp": (expression,),
        "expm1": (("exp", a),),
        "log": (("/", 1.0, a),),
        "log1p": (("/", 1.0, ("+", 1.0, a)),),
        "sqrt": (("/", 0.5, expression),),
    }.get(operator, ())
    total: Expression = 0.0
    for partial, operand in zip(partials, operands):
        total = _plus(total, _times(partial, derivative(operand, by)))
    return total


class Differentiated(NamedTuple):
    value: Expression
    by_a: Expression
    by_b: Expression

    @classmethod
    def of(cls, expression: Expression) -> "Differentiated":
        return cls(expression, *(derivative(expression, name) for name in ARGUMENTS))
