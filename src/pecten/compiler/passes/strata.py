"""The order of evaluation: strongly connected components of the relations that the outputs need."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pecten.compiler import ir
from pecten.errors import NOWHERE, CompileError, Diagnostic, Span
from pecten.syntax.parser import MAX_ERRORS


@dataclass(slots=True, eq=False)
class Stratum:
    """Relations that are evaluated together: by their `clauses`, or one of them by an `aggregation`."""

    relations: list[str]
    clauses: list[ir.Clause]
    aggregation: ir.Aggregation | None
    reads: list[str]  # The relations of earlier strata that it depends on.
    recursive: bool

    @property
    def creates_values(self) -> bool:
        """Whether it might never end: recursion whose heads hold values that no atom supplied."""
        if not self.recursive:
            return False
        for clause in self.clauses:
            found = {term for literal in clause.body if isinstance(literal, ir.FlatAtom) for term in literal.terms}
            made = {v for each in clause.body if isinstance(each, ir.Compute | ir.Call) for v in ir.variables(each)}
            if any(term in made and term not in found for term in clause.head.terms):
                return True
        return False


class _Edge(NamedTuple):
    through: str  # "", "`not`" or "an aggregate".
    span: Span
    operator: str = ""  # That of the aggregate.


def stratify(
    clauses: Sequence[ir.Clause], aggregations: Sequence[ir.Aggregation], wanted: Iterable[str], goal: str | None
) -> list[Stratum]:
    """If there is a `goal`, it shares a stratum with the recursive relations that it reads."""
    edges, defining = _dependencies(clauses, aggregations), defaultdict(list)
    for clause in clauses:
        defining[clause.head.relation].append(clause)
    if goal:
        _merge_goal(edges, goal)
    by_result = {aggregation.result: aggregation for aggregation in aggregations}
    strata, cycles = [], dict[str, Diagnostic]()
    for members in _components(edges, [*wanted, *filter(None, [goal])]):
        inside, reads_outside, recursive = set(members), dict[str, None](), False
        for head in members:
            for name, edge in edges[head].items():
                if name not in inside:
                    reads_outside[name] = None
                elif edge.through:
                    if members[0] not in cycles:
                        cycles[members[0]] = _cycle(edges, head, name)
                else:
                    recursive = True
        own = [clause for name in members for clause in defining[name]]
        strata.append(Stratum(members, own, by_result.get(members[0]), list(reads_outside), recursive))
    if cycles:
        raise CompileError(*list(cycles.values())[:MAX_ERRORS])
    return strata


def tangled_relations(clauses: Sequence[ir.Clause], aggregations: Sequence[ir.Aggregation]) -> set[str]:
    """Those that depend on themselves, along with one that does so through a negation or an aggregate."""
    edges, found = _dependencies(clauses, aggregations), set[str]()
    for members in map(set, _components(edges, list(edges))):
        if any(edge.through and name in members for head in members for name, edge in edges[head].items()):
            found |= members
    return found


def _dependencies(
    clauses: Sequence[ir.Clause], aggregations: Sequence[ir.Aggregation]
) -> defaultdict[str, dict[str, _Edge]]:
    edges: defaultdict[str, dict[str, _Edge]] = defaultdict(dict)
    for clause in clauses:
        reads = edges[clause.head.relation]
        for literal in clause.body:
            atom = ir.atom_of(literal)
            if atom and (atom is not literal or atom.relation not in reads):
                reads[atom.relation] = _Edge("" if atom is literal else "`not`", atom.span)
    for aggregation in aggregations:
        for name in filter(None, (aggregation.rows, aggregation.domain)):
            edges[aggregation.result][name] = _Edge("an aggregate", aggregation.span, aggregation.operator)
    return edges


def _merge_goal(edges: defaultdict[str, dict[str, _Edge]], goal: str) -> None:
    """Tie the goal to the last recursion that it needs; tying it to more could put a negation on a cycle."""
    components = list(_components(edges, [goal]))
    last = next((c for c in reversed(components) if len(c) > 1 or c[0] in edges[c[0]]), None)
    if last:
        trial = defaultdict(dict, {**edges, last[0]: {goal: _Edge("", NOWHERE), **edges[last[0]]}})
        merged = set(list(_components(trial, [goal]))[-1])
        if not any(edge.through and name in merged for head in merged for name, edge in trial[head].items()):
            edges[last[0]] = trial[last[0]]


def _components(edges: Mapping[str, Mapping[str, _Edge]], roots: Iterable[str]) -> Iterator[list[str]]:
    """Tarjan's algorithm without recursion. Each component comes after those that it reads."""
    number: dict[str, float] = {}
    low: dict[str, float] = {}
    stack: list[str] = []
    for root in roots:
        path = [(root, iter(edges[root]), len(stack))] if root not in number else []
        while path:
            name, targets, height = path[-1]
            if name not in number:
                number[name] = low[name] = len(number)
                stack.append(name)
            for target in targets:
                if target not in number:
                    path.append((target, iter(edges[target]), len(stack)))
                    break
                low[name] = min(low[name], number[target])
            else:
                path.pop()
                if path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[name])
                if low[name] == number[name]:
                    members, stack[height:] = stack[height:], []
                    number.update(dict.fromkeys(members, float("inf")))
                    yield members


def _cycle(edges: Mapping[str, Mapping[str, _Edge]], head: str, target: str) -> Diagnostic:
    came_from, queue = {target: head}, deque([target])
    while head not in came_from:
        name = queue.popleft()
        for following in edges[name]:
            if following not in came_from:
                came_from[following] = name
                queue.append(following)
    cycle = [head]
    while came_from[cycle[0]] != head:
        cycle.insert(0, came_from[cycle[0]])
    notes = tuple(
        (f"{spoken(a)} depends on {spoken(b)} here", edges[a][b].span)
        for a, b in pairwise(cycle)
        if not ir.is_internal(b) or b.startswith(("#demand", "#new"))
    )
    subject = next((name for name in reversed(cycle) if not ir.is_internal(name)), head)
    edge = edges[head][target]
    message = f"{spoken(subject)} depends on itself through {edge.through}"
    hint = "a relation must be complete before it is negated or aggregated; break the cycle with a separate relation"
    if edge.operator in ("min", "argmin"):
        hint = "for least costs, make each cost a tag, `rel w::step(a, b) = edge(a, b, w)`, and run with `-p tropical`"
    elif edge.operator in ("max", "argmax"):
        hint = "for best paths, make each weight a tag, and run with `-p maxmultprob` or `-p minmaxprob`"
    return Diagnostic("not-stratified", message, edge.span, hint, notes)


def spoken(relation: str) -> str:
    """A relation as messages name it."""
    if not ir.is_internal(relation):
        return f"`{relation}`"
    kind, _, subject = relation[1:].partition(" ")
    if kind in ("base", "back"):
        return spoken(subject)
    if kind in ("demand", "asked", "feedback") and not ir.is_internal(subject):
        return f"the demand for `{subject}`"
    return f"the entities made by `{subject.split()[0]}`" if kind == "new" else "a part of this rule"
