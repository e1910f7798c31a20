"""Which relations are empty whatever the input files hold."""

from collections import defaultdict
from collections.abc import Iterable

from pecten.compiler import ir
from pecten.compiler.program import Program


def fillable_relations(program: Program, supplied: Iterable[str]) -> set[str]:
    """The relations that have facts or a file, are `supplied` from Python, or can be derived from such relations."""
    symbols = program.symbols
    # Each derivation as its head, and the relations that it still waits for.
    derivations = [(clause.head.relation, _needs(clause)) for clause in program.clauses]
    for each in symbols.aggregations:
        derivations.append((each.result, {each.domain or each.rows} if each.keys else set()))
    waiting = defaultdict(list)
    for head, needs in derivations:
        for name in needs:
            waiting[name].append((head, needs))
    found = [*supplied, *symbols.input_files, *(facts.relation for facts in symbols.facts)]
    found += [head for head, needs in derivations if not needs]
    fillable = set()
    while found:
        name = found.pop()
        fillable.add(name)
        for head, needs in waiting.pop(name, ()):
            needs.remove(name)
            if not needs:
                found.append(head)
    return fillable


def _needs(clause: ir.Clause) -> set[str]:
    """The relations of the positive atoms, but for the tables of demand and of terms, which later passes fill."""
    names = {literal.relation for literal in clause.body if isinstance(literal, ir.FlatAtom)}
    return {name for name in names if not ir.is_always_certain(name) and name != ir.CONSTANTS}
