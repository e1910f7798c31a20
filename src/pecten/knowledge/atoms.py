"""Atoms that users name in text: observations, and what is to be explained."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pecten.compiler.lowering import scopes
from pecten.compiler.program import Program
from pecten.engine.database import Observation
from pecten.errors import Source, compile_error, data_error, suggest
from pecten.syntax import nodes as n
from pecten.syntax.parser import parse_atom
from pecten.values import types as t
from pecten.values.entities import Entities


def check_text(atom: Any) -> None:
    if not isinstance(atom, str):
        raise data_error("bad-atom", f"{repr(atom)[:60]} is not an atom", "give it as text, such as 'edge(1, 2)'")


def observation_in(text: str, holds: bool = True) -> Observation:
    """For an atom that may have `not` before it."""
    check_text(text)
    negation = re.match(r"\s*(not\b|~)", text)
    return Observation(text[negation.end() if negation else 0 :].strip(), bool(holds) != bool(negation))


def pattern_of(program: Program, observation: Observation, entities: Entities) -> tuple[str, dict[int, int]]:
    """The relation of an atom whose arguments are constants or `_`, and the word in each column that has a constant."""
    atom = _parsed(observation)
    _check_ground(program, atom)
    kinds, words = program.kinds_of(atom.name), {}
    if len(kinds) != len(atom.args):
        check_atom(program, observation)
    for column, (argument, kind) in enumerate(zip(atom.args, kinds)):
        if isinstance(argument, n.Wildcard) and column not in program.symbols.demands.get(atom.name, ()):
            continue
        literal = program.symbols.literal_of(argument)
        if literal is None or not _fits(literal, kind):
            check_atom(program, observation)  # It knows most causes better.
            message = "a sample's observation takes only constants, and `_` in columns that are not bound"
            raise compile_error("bad-observation", message, argument.span, "write the value itself")
        words[column] = entities.build(literal.value) if kind is t.ENTITY else entities.pool.word(literal.value, kind)
    return atom.name, words


def _fits(literal: n.Literal, kind: t.Type) -> bool:
    return bool(literal.types & kind.bit) and (not kind.bit & t.INTEGER or kind.low <= literal.value <= kind.high)


def with_atoms(program: Program, atoms: Mapping[str, Observation]) -> Program:
    """For each name, the rule `name() = atom` or `name() = not atom`. No type changes by it."""
    return _with_rules(program, {name: (_parsed(each), each.holds) for name, each in atoms.items()})


def check_atom(program: Program, atom: Observation) -> None:
    """Raise whatever `with_atoms` would lead to."""
    _check(program, [(_parsed(atom), atom.holds)])


def written_observations(program: Program, earlier: Program) -> tuple[Observation, ...]:
    """Those that the text of `program` has added to `earlier`, once they are checked."""
    atoms = program.symbols.observations[len(earlier.symbols.observations) :]
    if atoms:
        _check(program, atoms)
    return tuple(Observation(atom.span.text, holds) for atom, holds in atoms)


def _parsed(observation: Observation) -> n.AtomicFormula:
    return parse_atom(Source("<atom>", observation.atom))


def _check(program: Program, atoms: Sequence[tuple[n.AtomicFormula, bool]]) -> None:
    """The program's own facts and rules are not checked again."""
    trial = _with_rules(program, {f"#trial {number}": each for number, each in enumerate(atoms)})
    trial.symbols.facts = []
    _ = Program(trial.symbols, trial.clauses[len(program.clauses) :]).types


def _with_rules(program: Program, atoms: Mapping[str, tuple[n.AtomicFormula, bool]]) -> Program:
    rules: list[n.Item] = []
    for name, (atom, holds) in atoms.items():
        _check_ground(program, atom)
        program, head = program.pinned(atom.name), n.AtomicFormula(name, [], [], atom.span)
        rules.append(n.RuleItem([], atom.span, None, [head], False, atom if holds else n.Negation(atom, atom.span)))
    return program.extended(rules)


def _check_ground(program: Program, atom: n.AtomicFormula) -> None:
    """Its relation must be known, and its arguments constants or `_`."""
    symbols = program.symbols
    if atom.name not in symbols.relations:
        hint = suggest(atom.name, symbols.user_relations(), "add the program that defines it first")
        raise compile_error("unknown-relation", f"unknown relation `{atom.name}`", atom.span, hint)
    for name in scopes.mentioned(atom):
        if name not in symbols.named_constants:
            hint = f'write a string as "{name}", and `_` for any value'
            raise compile_error("unbound", f"`{name}` is not a constant", atom.span, hint)
