"""The steps of a pipeline: what the planner decides, before registers are assigned."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pecten.compiler import ir
from pecten.engine.storage.ordering import Ordering


@dataclass(slots=True, eq=False)
class ScratchTable:
    """A table that belongs to one pipeline: partial results, or the answers of a foreign predicate."""

    arity: int
    tagged: bool
    narrow: bool = False  # Whether its values are likely to fit int32.


Store: TypeAlias = str | ScratchTable


@dataclass(slots=True, eq=False)
class Probe:
    store: Store
    columns: tuple[int, ...]
    keys: ir.Terms
    part: int
    use: int
    out: int
    counted: bool = False  # The index must know how many rows have each key.
    known: int | None = None  # A variable that holds the row already, or -1.


@dataclass(slots=True, eq=False)
class WindowSearch:
    """Find the window between two sums of (variable, factor, reading), for the `Expand` that follows."""

    store: str
    ordering: Ordering
    keys: ir.Terms
    floor: list[tuple[int, int, int]]
    ceiling: list[tuple[int, int, int]]
    window: ir.Terms  # The three variables that get it.


@dataclass(slots=True, eq=False)
class Rank:
    """Python writes to `out` the float that stands for an interned value in an ordered index."""

    store: str
    ordering: Ordering
    variable: int
    out: int


@dataclass(slots=True, eq=False)
class Expand:
    """Scan `store`, follow the chains that a `Probe` found, walk a window, or count from one end to the other."""

    walk: int
    store: Store | None
    index: tuple[int, ...] | Ordering | None
    part: int
    ends: ir.Terms
    loads: list[tuple[int, int]]  # (column, variable)


@dataclass(slots=True, eq=False)
class Intersect:
    """Bind `variable` from whichever of the `rivals` found the fewest rows. Each has it in the one column left."""

    rivals: list[Probe]
    variable: int
    known: ir.Terms  # For each rival, the row that gave the value, or -1 where another's did.


@dataclass(slots=True, eq=False)
class Text:
    step: ir.Compute
    opcode: int
    operands: list[tuple[int, int]]  # (variable, spelling)
    out: int


@dataclass(slots=True, eq=False)
class Evaluate:
    step: ir.Compute
    use: int
    kinds: ir.Terms  # The variables whose types the operands and then the result have.


@dataclass(slots=True, eq=False)
class HostStep:
    """Python reads `inputs`, writes `out` if there is one, and may fill `store`."""

    literal: ir.Compute | ir.Call | ir.Coin | ir.Choice
    inputs: ir.Terms
    out: int | None
    store: ScratchTable | None = None


@dataclass(slots=True, eq=False)
class Insert:
    """With `out`, the pipeline goes on with each new row, and `out` is its node."""

    store: Store
    terms: ir.Terms
    tags: ir.Terms
    kind: int
    folding: bool
    out: int | None = None
    distinct: bool = False  # No row can come twice, so none is looked for.


Step: TypeAlias = Probe | WindowSearch | Rank | Expand | Intersect | Text | Evaluate | HostStep | Insert


class Pipeline(NamedTuple):
    """The steps of a clause. A recursive clause has a pipeline for each atom that can bring the new tuple."""

    clause: ir.Clause
    steps: list[Step]


def reads(step: Step) -> ir.Terms:
    match step:
        case Probe():
            return step.keys if step.known is None else (*step.keys, step.known)
        case WindowSearch():
            return (*step.keys, *(variable for variable, _, _ in step.floor + step.ceiling))
        case Rank():
            return (step.variable,)
        case Intersect():
            return tuple([rival.out for rival in step.rivals])
        case Text():
            return (*(variable for variable, _ in step.operands), step.step.guard)
        case Expand():
            return step.ends
        case Evaluate():
            return (*step.step.args, step.step.guard, step.step.out)
        case HostStep():
            return step.inputs
    return step.terms + step.tags
