"""Programs of the i32 core, as clingo and ProbLog evaluate them. Both are imported only when they are used."""

import itertools

from tests.oracles import naive
from tests.oracles.model import Aggregate, Atom, Compare, Either, Op
from tests.oracles.values import Undecidable


def _branches(body):
    """The body's disjunctive normal form."""
    options = [
        [branch for each in literal.branches for branch in _branches(each)]
        if isinstance(literal, Either)
        else [[literal]]
        for literal in body
    ]
    return [[literal for part in parts for literal in part] for parts in itertools.product(*options)]


def _call(name, terms):
    return f"{name}({', '.join(map(str, terms))})" if terms else name


def _term(term, forms):
    if not isinstance(term, Op):
        return str(term).upper()
    return forms.get(term.name, f"({{}} {term.name} {{}})").format(*(_term(arg, forms) for arg in term.args))


class _Clingo:
    FORMS = {"%": "({} \\ {})", "as": "{}", "if": "{}"}  # noqa: RUF012

    def __init__(self, program):
        self.lines = [f"{_call(fact.relation, fact.row)}." for fact in program.facts]
        for rule in program.rules:
            self.define(self.literal(rule.head), rule.body)

    def define(self, head, body, *more):
        self.lines += [f"{head} :- {'; '.join([*map(self.literal, each), *more])}." for each in _branches(body)]

    def literal(self, literal):
        if isinstance(literal, Compare):
            return f"{_term(literal.left, self.FORMS)} {literal.operator} {_term(literal.right, self.FORMS)}"
        if isinstance(literal, Aggregate):
            return self.aggregate(literal)
        return "not " * (not literal.holds) + _call(literal.relation, [_term(x, self.FORMS) for x in literal.terms])

    def aggregate(self, node):
        number, keys, own = len(self.lines), node.keys, node.args + node.binders
        rows, result = Atom(f"rows{number}", keys + own), self.literal(Atom(f"result{number}", keys + node.results))
        self.define(self.literal(rows), node.body)
        groups = node.domain or [rows._replace(terms=(*keys, *"_" * len(own)))] * bool(keys)
        members = f"{{ {', '.join(own[::-1]).upper()} : {self.literal(rows)} }}"
        value = node.results[0].upper()
        if node.operator == "exists":
            self.define(result, groups, f"C = #count {members}", f"{value} = (2 * C) / (C + 1)")
        else:
            self.define(result, groups, f"{value} = #{node.operator} {members}", f"#inf < {value} < #sup")
        return result


def by_clingo(program):
    """{relation: {row: 1}}"""
    import clingo

    control, found = clingo.Control(["--warn=none"]), {name: {} for name in program.columns}
    control.add("\n".join(_Clingo(program).lines))
    control.ground()
    with control.solve(yield_=True) as models:
        for atom in next(iter(models)).symbols(atoms=True):
            found.get(atom.name, {})[tuple(each.number for each in atom.arguments)] = 1
    return found


# ProbLog's own division rounds down, and raises an error at 0.
_PROBLOG = """
value(X, X) :- integer(X).
value(add(A, B), V) :- value(A, X), value(B, Y), V is X + Y.
value(subtract(A, B), V) :- value(A, X), value(B, Y), V is X - Y.
value(times(A, B), V) :- value(A, X), value(B, Y), V is X * Y.
value(over(A, B), V) :- value(A, X), value(B, Y), Y \\= 0, V is truncate(X / Y).
value(modulo(A, B), V) :- value(A, X), value(B, Y), V is X - Y * truncate(X / Y).
"""
_PROBLOG_FORMS = {
    sign: f"{name}({{}}, {{}})" for sign, name in zip("+-*/%", ["add", "subtract", "times", "over", "modulo"])
}
_PROBLOG_COMPARISONS = {"==": "=:=", "!=": "=\\=", "<=": "=<"}


def _problog_clause(rule, body):
    goals, numbers = [], itertools.count()

    def term(each):
        if not isinstance(each, Op):
            return _term(each, {})
        name = f"T{next(numbers)}"
        goals.append(f"value({_term(each, _PROBLOG_FORMS)}, {name})")
        return name

    helpers = []
    for literal in body:
        if isinstance(literal, Compare):
            sign = _PROBLOG_COMPARISONS.get(literal.operator, literal.operator)
            goals.append(f"{term(literal.left)} {sign} {term(literal.right)}")
        elif literal.holds:
            terms = [
                f"W{next(numbers)}" if each == "_" or isinstance(each, Op) else term(each) for each in literal.terms
            ]
            goals.append(_call(literal.relation, terms))
            for name, each in zip(terms, literal.terms):
                if isinstance(each, Op):
                    goals.append(f"{name} =:= {term(each)}")
        else:  # A goal under negation must be ground.
            name = f"some_{literal.relation}_{''.join('01'[each == '_'] for each in literal.terms)}"
            columns = ["_" if each == "_" else f"C{place}" for place, each in enumerate(literal.terms)]
            helpers.append(f"{_call(name, [x for x in columns if x != '_'])} :- {_call(literal.relation, columns)}.")
            goals.append("\\+" + _call(name, [term(each) for each in literal.terms if each != "_"]))
    heads = [_call(head.relation, [term(each) for each in head.terms]) for head in rule.heads]
    weights = rule.weights or [rule.probability]
    alternatives = [f"{weight}::{head}" if weight else head for weight, head in zip(weights, heads)]
    return [f"{'; '.join(alternatives)} :- {', '.join(goals)}.", *helpers]


def by_problog(program):
    """{relation: {row: probability}} for a program without aggregates."""
    from problog import get_evaluatable
    from problog.program import PrologString

    if any(cell < 0 for rows in naive.evaluate(program, naive.MIN_MAX).values() for row in rows for cell in row):
        raise Undecidable("problog takes a negative argument for a variable")
    lines, choices = [_PROBLOG], {}
    for number, fact in enumerate(program.facts):
        tag = "" if fact.probability is None else f"{fact.probability}::"
        choices.setdefault(fact.group if fact.group is not None else -1 - number, []).append(
            tag + _call(fact.relation, fact.row)
        )
    lines += [f"{'; '.join(each)}." for each in choices.values()]
    lines += [line for rule in program.rules for body in _branches(rule.body) for line in _problog_clause(rule, body)]
    lines += [f"query({_call(name, '_' * arity)})." for name, arity in program.arities.items()]
    found = {name: {} for name in program.columns}
    for atom, probability in get_evaluatable().create_from(PrologString("\n".join(lines))).evaluate().items():
        if probability:
            found[atom.functor][tuple(map(int, atom.args))] = probability
    return found
