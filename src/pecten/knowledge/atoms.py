"""Atoms that users name in text: observations, and what is to be explained."""

from collections.abc import Mapping

from pecten.compiler.lowering import scopes
from pecten.compiler.program import Program
from pecten.engine.database import Observation
from pecten.errors import Source, compile_error, suggest
from pecten.syntax import nodes as n
from pecten.syntax.parser import parse_atom


def ground_atom(program: Program, text: str) -> n.Atom:
    """An atom of a known relation, whose arguments are constants or `_`."""
    atom, symbols = parse_atom(Source("<atom>", text)), program.symbols
    if atom.name not in symbols.relations:
        hint = suggest(atom.name, symbols.user_relations(), "add the program that defines it first")
        raise compile_error("unknown-relation", f"unknown relation `{atom.name}`", atom.span, hint)
    for name in scopes.mentioned(atom):
        if name not in symbols.named_constants:
            hint = f'write a string as "{name}", and `_` for any value'
            raise compile_error("unbound", f"`{name}` is not a constant", atom.span, hint)
    return atom


def with_atoms(program: Program, atoms: Mapping[str, Observation]) -> Program:
    """For each name, the rule `name() = atom` or `name() = not atom`. No type changes by it."""
    rules: list[n.Item] = []
    for name, stated in atoms.items():
        atom = ground_atom(program, stated.atom)
        program, head = program.pinned(atom.name), n.Atom(name, [], [], atom.span)
        rules.append(n.Rule([], atom.span, None, [head], False, atom if stated.holds else n.Not(atom, atom.span)))
    return program.extended(rules)


def check_atom(program: Program, atom: Observation) -> None:
    """Raise whatever `with_atoms` would lead to, without checking the program's own facts and rules again."""
    trial = with_atoms(program, {"#trial": atom})
    trial.symbols.facts = []
    _ = Program(trial.symbols, trial.clauses[len(program.clauses) :]).types
