"""The pipelines that the machine runs, as text."""

from pecten.compiler import ir
from pecten.compiler.listing import Lister
from pecten.compiler.plan import Plan
from pecten.engine.database import Options
from pecten.engine.plan.steps import Evaluate, Expand, HostStep, Intersect, Probe, Rank, Step, Store, Text, WindowSearch
from pecten.engine.run import Engine
from pecten.engine.vm import bytecode as b
from pecten.provenance.base import Provenance
from pecten.values.pool import Pool

_PARTS = {b.ALL_ROWS: "", b.OLD_ROWS: "old ", b.NEW_ROWS: "new "}
_PROBES = {b.FIND: "find", b.FIND_NODE: "find", b.LACK: "lack", b.NEGATE: "negate", b.LACK_CERTAIN: "lack certain"}


def pipelines_text(plan: Plan, provenance: Provenance) -> str:
    """Each clause's steps, planned before any facts are known. A run reorders joins by the sizes that it meets."""
    lister, lines = Lister(plan.symbols, plan.types), []
    for number, (stratum, once, repeated) in enumerate(Engine(plan, provenance, Options()).pipelines(Pool())):
        lines.append(f"stratum {number}: {', '.join(stratum.relations)}")
        if stratum.aggregation:
            lines.append(f"  {lister.aggregation(stratum.aggregation)}")
        for when, pipelines in (("once", once), ("each round", repeated)):
            for clause, steps in pipelines:
                lines += [f"  {when}: {lister.clause(clause)}", *(f"    {_step_text(lister, step)}" for step in steps)]
    return "\n".join(lines)


def _name(store: Store | None) -> str:
    return store if isinstance(store, str) else "a scratch table"


def _step_text(lister: Lister, step: Step) -> str:
    def pairs(found: list[tuple[int, int]]) -> str:
        return ", ".join(f"[{column}] {lister.term(variable)}" for column, variable in found)

    def total(summands: list[tuple[int, int, int]]) -> str:
        factors = {1: "", -1: "-"}
        return " + ".join(factors.get(factor, f"{factor} * ") + lister.term(term) for term, factor, _ in summands)

    match step:
        case Probe():
            keys = pairs(list(zip(step.columns, step.keys))) or "a row"
            return f"{_PROBES[step.use]} {keys} in {_PARTS[step.part]}{_name(step.store)}"
        case WindowSearch():
            bounds = [
                ("[{}] at least", step.ordering.above, step.floor),
                ("[{}] at most", step.ordering.below, step.ceiling),
            ]
            said = [f"{text.format(column)} {total(bound)}" for text, column, bound in bounds if bound]
            keys = pairs(list(zip(step.ordering.keys, step.keys)))
            return f"search for {', '.join(filter(None, [keys, *said]))} in {step.store}"
        case Rank():
            return f"in Python: rank {lister.term(step.variable)} in {step.store} as {lister.term(step.out)}"
        case Expand(walk=b.RANGE | b.INCLUSIVE_RANGE):
            return f"count {lister.term(step.loads[0][1])} through {' to '.join(map(lister.term, step.ends))}"
        case Expand():
            verb = "scan" if step.walk == b.SCAN else "take the matches in"
            return f"{verb} {_PARTS[step.part]}{_name(step.store)}, loading {pairs(step.loads) or 'nothing'}"
        case Intersect():
            return f"take {lister.term(step.variable)} from the fewest of these {len(step.rivals)} sets of matches"
        case Text():
            return f"set {lister.literal(step.step)}"
        case Evaluate():
            return f"{'set' if step.use == b.WRITE else 'test'} {lister.literal(step.step)}"
        case HostStep():
            verb = "new inputs for" if isinstance(step.literal, ir.Coin | ir.Choice) else "in Python:"
            return f"{verb} {lister.literal(step.literal)}"
    return f"{'insert' if step.out is None else 'merge rows on'} ({lister.terms(step.terms)}) in {_name(step.store)}"
