"""A rule's `or`s to clauses.

A small body becomes its disjunctive normal form. Where that would be exponential, the disjunctions are taken
one at a time through partial relations: `r(x) = (a(x) or b(x)), (c(x) or d(x))` becomes
`#part(x) = a(x) or b(x)` and `r(x) = #part(x), (c(x) or d(x))`. That is sound because ⊗ distributes over ⊕.
A rule with a probability is always expanded in full, since each of its derivations gets its own coin or draw.
"""

from collections import Counter
from dataclasses import replace
from math import prod
from typing import Any

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind
from pecten.compiler.lowering.clauses import ClauseBuilder
from pecten.compiler.symbols import Symbols
from pecten.errors import compile_error

FEW_BRANCHES = 32
MAX_BRANCHES = 4096


def clauses_of(symbols: Symbols, rule: ir.Rule, number: int) -> list[ir.Clause]:
    """The clauses of a rule and of its helper relations, whose names hold the rule's `number`."""
    head, body = rule.head, rule.body
    bound_columns = symbols.demands.get(head.relation, ()) if rule.role != "fact" else ()
    if symbols.demands.get(head.relation) and any(isinstance(part, ir.Choice) for part in body):
        message = f"`{head.relation}` is on demand, so it cannot be in a disjunctive head"
        raise compile_error("bad-attribute", message, head.span, "derive an ordinary relation, and copy from that")
    if bound_columns:
        demanded = tuple(head.terms[column] for column in bound_columns)
        body = [ir.Atom(ir.demand_table(head.relation), demanded, head.span), *body]
    builder = ClauseBuilder(symbols, rule, number)
    draw = next((part for part in body if isinstance(part, ir.Choice) and part.weights), None)
    if draw:
        _add_draws(builder, body, draw)
    else:
        _split(builder, body)
    return builder.clauses


def _add_draws(builder: ClauseBuilder, parts: list[ir.Part], draw: ir.Choice) -> None:
    """All the alternatives of a head have the same parts before `draw`, so they number and key its branches alike."""
    _check_size(builder, _count(parts))
    for number, branch in enumerate(_normal_form(parts)):
        place = branch.index(draw)
        atoms = [part for part in branch[:place] if isinstance(part, ir.Atom | ir.Call)]
        key = tuple(dict.fromkeys(term for atom in atoms for term in atom.terms))
        branch[place] = replace(draw, key=key, branch=number)
        builder.add(builder.rule.head, branch)


def _count(parts: list[ir.Part]) -> int:
    return prod(sum(map(_count, part.branches)) for part in parts if isinstance(part, ir.Or))


def _check_size(builder: ClauseBuilder, branches: int) -> None:
    if branches > MAX_BRANCHES:
        message = f"this rule has more than {MAX_BRANCHES:,} combinations of `or` branches"
        raise compile_error("too-large", message, builder.rule.span, "give some disjunctions relations of their own")


def _normal_form(parts: list[ir.Part]) -> list[list[Any]]:
    found: list[list[Any]] = [[]]
    for part in parts:
        if isinstance(part, ir.Or):
            options = [option for branch in part.branches for option in _normal_form(branch)]
            found = [prefix + option for prefix in found for option in options]
        else:
            for prefix in found:
                prefix.append(part)
    return found


def _most_branches(symbols: Symbols, parts: list[ir.Part]) -> int:
    """A part of a body would demand more, and create more entities, than each whole branch does."""
    pending = list(parts) if symbols.demands or symbols.constructors else []
    for part in pending:
        if isinstance(part, ir.Or):
            pending += (member for branch in part.branches for member in branch)
        elif isinstance(part, ir.Absent):
            pending += part.parts
        elif (isinstance(part, ir.Atom) and symbols.demands.get(part.relation)) or (
            isinstance(part, ir.Compute) and part.operator.startswith(("new ", "$parse_entity"))
        ):
            return MAX_BRANCHES
    return FEW_BRANCHES


def _split(builder: ClauseBuilder, parts: list[ir.Part]) -> None:
    plain = [part for part in parts if not isinstance(part, ir.Or)]
    choices = [part for part in parts if isinstance(part, ir.Or)]
    if len(choices) == 1:
        for branch in choices[0].branches:
            _split(builder, plain + branch)
    elif _count(parts) <= _most_branches(builder.symbols, parts) or any(isinstance(part, ir.Coin) for part in plain):
        _check_size(builder, _count(parts))
        for branch in _normal_form(parts):
            builder.add(builder.rule.head, branch)
    else:
        _chain(builder, plain, choices)


def _chain(builder: ClauseBuilder, plain: list[Any], choices: list[ir.Or]) -> None:
    constants, head = builder.symbols.constants, builder.rule.head
    options = {}
    for choice in choices:
        _check_size(builder, _count([choice]))
        options[choice] = _normal_form([choice])
    every_part = [*plain, *(part for branches in options.values() for branch in branches for part in branch)]
    bindable = {variable for part in every_part if not isinstance(part, ir.Absent) for variable in ir.variables(part)}
    wanted = Counter(variable for part in list[ir.Part]([head, *choices]) for variable in set(ir.variables(part)))

    def forwards(branch: list[Any]) -> set[int]:
        return bind([part for part in branch if not isinstance(part, ir.Absent | ir.Choice)], constants, bindable).bound

    # Solving for a variable is not possible in every type, so it is left to any disjunction to come that binds it.
    supplied = {choice: set.intersection(*map(forwards, branches)) for choice, branches in options.items()}
    coming = Counter(variable for variables in supplied.values() for variable in variables)

    def evaluate(parts: list[Any]) -> tuple[set[int], list[Any]]:
        """What `parts` bind, and those of them that must wait for a later disjunction."""
        late = [part for part in parts if isinstance(part, ir.Absent | ir.Choice)]
        bound, _, stuck = bind([part for part in parts if part not in late], constants, coming)
        for part in late:
            needed = bindable.intersection(ir.variables(part))
            if isinstance(part, ir.Choice) or any(v not in bound and v not in constants for v in needed):
                stuck.append(part)
        return bound, stuck

    # Each state is a partial relation followed by the literals that still wait.
    states = [plain]
    while len(options) > 1:
        waits = len(evaluate(states[0])[1])
        ready = (c for c in options if all(len(evaluate(states[0] + b)[1]) <= waits for b in options[c]))
        choice = next(ready, next(iter(options)))
        wanted.subtract(set(ir.variables(choice)))
        coming -= Counter(supplied[choice])
        following: dict[tuple[Any, ...], list[Any]] = {}
        for parts in [state + branch for branch in options.pop(choice) for state in states]:
            bound, stuck = evaluate(parts)
            awaited = {variable for part in stuck for variable in ir.variables(part)}
            terms = tuple(sorted(variable for variable in bound if wanted[variable] or variable in awaited))
            state = following.setdefault((terms, frozenset(stuck)), [builder.helper("part", terms), *stuck])
            builder.add(state[0], [part for part in parts if part not in stuck])
        states = list(following.values())
        _check_size(builder, len(states))
    for branch in options.popitem()[1]:
        for state in states:
            builder.add(head, state + branch)
