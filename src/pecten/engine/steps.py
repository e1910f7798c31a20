"""The steps of a pipeline: what the planner decides, before registers are assigned."""

from dataclasses import dataclass
from typing import TypeAlias

from pecten.compiler import ir


@dataclass(slots=True, eq=False)
class Scratch:
    """A table that belongs to one pipeline: partial results, or the answers of a foreign predicate."""

    arity: int
    tagged: bool


Store: TypeAlias = str | Scratch


@dataclass(slots=True, eq=False)
class Probe:
    store: Store
    columns: tuple[int, ...]
    keys: ir.Terms
    part: int
    use: int
    out: int


@dataclass(slots=True, eq=False)
class Expand:
    """Scan `store`, follow the chains that start at `low`, or count from `low` to `high`."""

    walk: int
    store: Store | None
    columns: tuple[int, ...]
    part: int
    ends: ir.Terms
    loads: list[tuple[int, int]]  # (column, variable)


@dataclass(slots=True, eq=False)
class Evaluate:
    step: ir.Compute
    use: int
    kinds: ir.Terms  # The variables whose types the operands and then the result have.


@dataclass(slots=True, eq=False)
class Host:
    """Python reads `inputs`, writes `out` if there is one, and may fill `store`."""

    literal: ir.Compute | ir.Call | ir.Coin | ir.Choice
    inputs: ir.Terms
    out: int | None
    store: Scratch | None = None


@dataclass(slots=True, eq=False)
class Insert:
    """With `out`, the pipeline goes on with each new row, and `out` is its node."""

    store: Store
    terms: ir.Terms
    tags: ir.Terms
    kind: int
    folding: bool
    out: int | None = None


Step: TypeAlias = Probe | Expand | Evaluate | Host | Insert


def reads(step: Step) -> ir.Terms:
    match step:
        case Probe():
            return step.keys
        case Expand():
            return step.ends
        case Evaluate():
            return (*step.step.args, step.step.guard, step.step.out)
        case Host():
            return step.inputs
    return step.terms + step.tags
