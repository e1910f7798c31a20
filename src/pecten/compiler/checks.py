"""The errors that show only once every variable has its type: literals out of range, and bad operations."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.collecting import try_each
from pecten.compiler.symbols import Symbols, TextFacts, check_range
from pecten.errors import CompileError, Diagnostic, compile_error
from pecten.foreign.builtin.operators import can_cast
from pecten.syntax import nodes as n
from pecten.values import types as t


class CheckedPart(NamedTuple):
    """How much of a program is known to fit these `types`, so that adding to it checks only the rest."""

    types: Sequence[t.Type] = ()
    constants: int = 0
    facts: int = 0
    clauses: int = 0


def check_types(symbols: Symbols, clauses: Sequence[ir.Clause], types: list[t.Type], done: CheckedPart) -> CheckedPart:
    """Check what comes after the part that is `done`, and return the whole as checked. Raises a CompileError."""
    if types[: len(done.types)] != done.types:  # An addition has changed an earlier default.
        done = CheckedPart()
    constants = islice(symbols.constants.items(), done.constants, None)
    literals = [(literal, types[variable]) for variable, literal in constants]
    for block in symbols.facts[done.facts :]:
        literals += _out_of_range(symbols, block, types)
    steps = (step for clause in clauses[done.clauses :] for step in clause.body if isinstance(step, ir.Compute))

    errors: list[Diagnostic] = []
    try_each(literals, lambda pair: check_range(*pair), errors)
    try_each(steps, lambda step: _check_step(step, types), errors)
    if errors:
        raise CompileError(*errors)
    return CheckedPart(types, len(symbols.constants), len(symbols.facts), len(clauses))


def _out_of_range(symbols: Symbols, block: TextFacts, types: list[t.Type]) -> Iterator[tuple[n.Literal, t.Type]]:
    """The least and the greatest value of each column of integers, if it does not fit the column's type."""
    for place, column in enumerate(symbols.relations[block.relation].columns or ()):
        kind = types[column]
        if kind.bit & t.INTEGER:
            values = [row[place].value for row in block.rows]
            for extreme in (min(values), max(values)):
                if not kind.low <= extreme <= kind.high:
                    yield block.rows[values.index(extreme)][place], kind


def _check_step(step: ir.Compute, types: list[t.Type]) -> None:
    result = types[step.out]
    if step.operator == "as" and not can_cast(source := types[step.args[0]], result):
        hint = "write `if … then 1 else 0`" if source is t.BOOL else "see the table of casts in the language reference"
        raise compile_error("bad-cast", f"`{source}` cannot be cast to `{result}`", step.span, hint)
    if step.quiet and types[step.args[0]] in (t.STRING, t.TENSOR):
        message = f"an operand of this `{result}` operation is not bound, and cannot be solved for"
        raise compile_error("unbound", message, step.span, "bind it with a positive atom")
