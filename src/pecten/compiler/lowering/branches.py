"""A rule's `or`s to clauses.

A small body becomes its disjunctive normal form. Where that would be exponential, the disjunctions are taken
one at a time through partial relations: `r(x) = (a(x) or b(x)), (c(x) or d(x))` becomes
`#part(x) = a(x) or b(x)` and `r(x) = #part(x), (c(x) or d(x))`. That is sound because ⊗ distributes over ⊕.
A rule with a probability is always expanded in full, since each of its derivations gets its own coin or draw.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind
from pecten.compiler.lowering.clauses import ClauseBuilder
from pecten.compiler.symbols import Symbols
from pecten.errors import compile_error

FEW_BRANCHES = 32
MAX_BRANCHES = 4096
_LATE = (ir.Absent, ir.Choice)  # These bind nothing, and come after whatever does.


def clauses_of(symbols: Symbols, rule: ir.FlatRule, number: int) -> list[ir.Clause]:
    """The clauses of a rule and of its helper relations, whose names hold the rule's `number`."""
    head, body = rule.head, rule.body
    bound_columns = symbols.demands.get(head.relation, ()) if rule.role != "fact" else ()
    if symbols.demands.get(head.relation) and any(isinstance(part, ir.Choice) for part in body):
        message = f"`{head.relation}` is on demand, so it cannot be in a disjunctive head"
        raise compile_error("bad-attribute", message, head.span, "derive an ordinary relation, and copy from that")
    if bound_columns:
        demanded = tuple(head.terms[column] for column in bound_columns)
        body = [ir.FlatAtom(ir.demand_table(head.relation), demanded, head.span), *body]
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
        atoms = [part for part in branch[:place] if isinstance(part, ir.FlatAtom | ir.Call)]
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
    """How many branches are expanded in full. A part of a body would demand more, and create more entities."""
    if (symbols.demands or symbols.constructors) and _demands_or_creates(symbols, parts):
        return MAX_BRANCHES
    return FEW_BRANCHES


def _demands_or_creates(symbols: Symbols, parts: list[ir.Part]) -> bool:
    pending = list(parts)
    while pending:
        match pending.pop():
            case ir.Or(branches=branches):
                pending += (member for branch in branches for member in branch)
            case ir.Absent(parts=inner):
                pending += inner
            case ir.FlatAtom(relation=relation) if symbols.demands.get(relation):
                return True
            case ir.Compute(operator=operator) if operator.startswith(("new ", "$parse_entity")):
                return True
    return False


def _split(builder: ClauseBuilder, parts: list[ir.Part]) -> None:
    plain = [part for part in parts if not isinstance(part, ir.Or)]
    disjunctions = [part for part in parts if isinstance(part, ir.Or)]
    if len(disjunctions) == 1:
        for branch in disjunctions[0].branches:
            _split(builder, plain + branch)
    elif _count(parts) <= _most_branches(builder.symbols, parts) or any(map(ir.is_random, plain)):
        _check_size(builder, _count(parts))
        for branch in _normal_form(parts):
            builder.add(builder.rule.head, branch)
    else:
        _PartialRelations(builder, plain, disjunctions).add_clauses()


class _PartialRelations:
    """Takes a body's disjunctions one at a time.

    A state is what the disjunctions so far have come to: a partial relation, followed by the literals that still wait
    for a variable. Branches that leave the same literals waiting share a state.
    """

    def __init__(self, builder: ClauseBuilder, plain: list[Any], disjunctions: list[ir.Or]) -> None:
        self.builder, self.constants = builder, builder.symbols.constants
        self.states = [plain]
        self.remaining: dict[ir.Or, list[list[Any]]] = {}  # The branches of each disjunction that is still to come.
        every_part = list(plain)
        for disjunction in disjunctions:
            _check_size(builder, _count([disjunction]))
            self.remaining[disjunction] = _normal_form([disjunction])
            every_part += (part for branch in self.remaining[disjunction] for part in branch)
        positive = [part for part in every_part if not isinstance(part, ir.Absent)]
        self.bindable = {variable for part in positive for variable in ir.variables(part)}
        users: list[ir.Part] = [builder.rule.head, *disjunctions]
        self.wanted = Counter(variable for part in users for variable in set(ir.variables(part)))
        # Solving for a variable is not possible in every type, so it is left to any disjunction to come that binds it.
        self.supplied = {each: self._bound_by_all(branches) for each, branches in self.remaining.items()}
        self.coming = Counter(variable for variables in self.supplied.values() for variable in variables)

    def add_clauses(self) -> None:
        while len(self.remaining) > 1:
            self._take(self._next_disjunction())
        (last,) = self.remaining.values()
        for branch in last:
            for state in self.states:
                self.builder.add(self.builder.rule.head, state + branch)

    def _bound_by_all(self, branches: list[list[Any]]) -> set[int]:
        """The variables that every branch binds without solving for them."""
        eager = ([part for part in branch if not isinstance(part, _LATE)] for branch in branches)
        return set.intersection(*(bind(parts, self.constants, self.bindable).bound for parts in eager))

    def _evaluate(self, parts: list[Any]) -> tuple[set[int], list[Any]]:
        """What `parts` bind, and those of them that must wait for a later disjunction."""
        late = [part for part in parts if isinstance(part, _LATE)]
        bound, _, stuck = bind([part for part in parts if part not in late], self.constants, self.coming)
        for part in late:
            unbound = self.bindable.intersection(ir.variables(part)) - bound
            if isinstance(part, ir.Choice) or any(variable not in self.constants for variable in unbound):
                stuck.append(part)
        return bound, stuck

    def _next_disjunction(self) -> ir.Or:
        """If possible, one that leaves no further literals waiting, since those multiply the states."""
        state = self.states[0]
        waiting = len(self._evaluate(state)[1])
        for disjunction, branches in self.remaining.items():
            if all(len(self._evaluate(state + branch)[1]) <= waiting for branch in branches):
                return disjunction
        return next(iter(self.remaining))

    def _take(self, disjunction: ir.Or) -> None:
        self.wanted.subtract(set(ir.variables(disjunction)))
        self.coming -= Counter(self.supplied[disjunction])
        following: dict[tuple[Any, ...], list[Any]] = {}
        for branch, state in product(self.remaining.pop(disjunction), self.states):
            parts = state + branch
            bound, stuck = self._evaluate(parts)
            awaited = {variable for part in stuck for variable in ir.variables(part)}
            terms = tuple(sorted(variable for variable in bound if self.wanted[variable] or variable in awaited))
            key = (terms, frozenset(stuck))
            if key not in following:
                following[key] = [self.builder.helper("part", terms), *stuck]
            self.builder.add(following[key][0], [part for part in parts if part not in stuck])
        self.states = list(following.values())
        _check_size(self.builder, len(self.states))
