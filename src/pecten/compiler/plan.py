"""The passes that need the whole program, and their result."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from pecten.compiler import ir
from pecten.compiler.passes.creation import creation_clauses
from pecten.compiler.passes.demand import demand_clauses, demand_patterns, demands_nothing
from pecten.compiler.passes.strata import Stratum, stratify
from pecten.compiler.passes.typos import typos
from pecten.compiler.passes.untangling import untangled
from pecten.compiler.program import Program
from pecten.compiler.symbols import Symbols
from pecten.errors import Diagnostic, suggest
from pecten.syntax.habits import PROLOG_PREDICATES
from pecten.syntax.parser import MAX_ERRORS
from pecten.values import types as t


@dataclass(slots=True, eq=False)
class Plan:
    """What the engine runs: typed strata, each after those that it reads."""

    symbols: Symbols
    types: list[t.Type]  # By variable.
    kinds: dict[str, tuple[t.Type, ...]]  # By relation, for each one that is evaluated.
    strata: list[Stratum]
    goal: str | None  # The relation whose first tuple ends its stratum.
    warnings: list[Diagnostic]
    feedback: dict[str, str]  # For some demand tables, a later table whose rows they must be given too.
    keyed: set[str] = field(default_factory=set)  # The relations whose first column is the sample.
    # What the rewritings leave behind: the table that takes a relation's facts if its own does not, and the place of
    # each relation's stratum before they ran.
    fact_tables: dict[str, str] = field(default_factory=dict)
    written_places: dict[str, int] = field(default_factory=dict)
    partial: frozenset[str] = frozenset()  # The relations that have only the tuples which their uses ask about.
    assumed_facts: Mapping[str, float] | None = None  # How many each relation has, if the rewritings went by that.

    @property
    def clauses(self) -> list[ir.Clause]:
        """Those of all strata."""
        return [clause for stratum in self.strata for clause in stratum.clauses]

    def fact_table(self, relation: str) -> str:
        """The table that takes a relation's facts."""
        return self.fact_tables.get(relation, relation)

    def input_order(self) -> dict[Stratum, int]:
        """A rank for each stratum, by which its inputs are numbered. No rewriting changes it, so none breaks a tie."""
        if not self.written_places:
            return {stratum: rank for rank, stratum in enumerate(self.strata)}
        places = self.written_places | {table: self.written_places[name] for name, table in self.fact_tables.items()}
        ordered = sorted(self.strata, key=lambda stratum: max(places.get(name, -1) for name in stratum.relations))
        return {stratum: rank for rank, stratum in enumerate(ordered)}

    def is_external(self, step: ir.Compute) -> bool:
        """Whether a step calls a user's function."""
        return step.operator[0] == "$" and self.symbols.library.functions[step.operator[1:]].external


def default_outputs(symbols: Symbols) -> list[str]:
    """The queried relations, or if there are none, all that are not hidden."""
    return sorted(symbols.queries or (name for name in symbols.user_relations() if name not in symbols.hidden))


def make_plan(
    program: Program, wanted: Collection[str] | None = None, supplied: Collection[str] = (), stop_at_goal: bool = False
) -> Plan:
    """Plan for the `wanted` relations: by default the queried ones, or else all. `supplied` ones get facts later."""
    symbols, types = program.symbols, program.types
    program.check_queries()
    warnings: list[Diagnostic] = []
    patterns = demand_patterns(program.clauses, symbols)
    clauses = [*program.clauses, *demand_clauses(program.clauses, patterns, symbols, warnings)]
    clauses += creation_clauses(clauses, symbols, types)
    goal = symbols.goal if stop_at_goal else None
    roots = (symbols.queries or symbols.user_relations()) if wanted is None else wanted
    feedback: dict[str, str] = {}
    if patterns or symbols.constructors:
        clauses, feedback = untangled(clauses, symbols, patterns)
    # What is fed back comes first, so that as little as possible is evaluated before its demand is complete.
    strata = stratify(clauses, symbols.aggregations, [*feedback.values(), *roots], goal)
    columns = {name: relation.columns or () for name, relation in symbols.relations.items()}
    for clause in clauses:
        for atom in (clause.head, *map(ir.atom_of, clause.body)):
            if atom and atom.relation not in columns:
                columns[atom.relation] = atom.terms
    kinds = {name: tuple([types[v] for v in columns[name]]) for stratum in strata for name in stratum.relations}
    warnings += _doubts(program, kinds, supplied)
    return Plan(symbols, types, kinds, strata, goal, warnings, feedback)


def _doubts(program: Program, evaluated: Collection[str], supplied: Collection[str]) -> Iterator[Diagnostic]:
    symbols = program.symbols
    names = dict.fromkeys(symbols.user_relations())
    undefined = [name for name in names if not symbols.relations[name].defined and name not in supplied]
    for number, name in enumerate(name for name in undefined if name in evaluated):
        hint = suggest(name, names if number < MAX_ERRORS else (), "declare it with `type`, or give it facts or rules")
        hint = PROLOG_PREDICATES.get(name, hint)
        message = f"`{name}` is never declared or defined, so it is empty"
        yield Diagnostic("undefined", message, symbols.relations[name].span, hint)
    for name, (_, span) in symbols.queries.items():
        if symbols.demands.get(name):
            yield demands_nothing(name, span)
    used = {atom.relation for clause in program.clauses for atom in map(ir.atom_of, clause.body) if atom}
    unused = [name for name in names if name not in used and name not in symbols.queries]
    for name, meant in typos([name for name in unused if not symbols.relations[name].declared], names):
        if symbols.relations[meant].defined:
            message = f"`{name}` is defined but never used"
            yield Diagnostic("near-miss", message, symbols.relations[name].span, f"did you mean `{meant}`?")
