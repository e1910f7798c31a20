"""Changes to a program that must keep its result. Each takes a program and a `random.Random`."""

from dataclasses import replace

from tests.oracles.model import (
    Aggregate,
    Atom,
    Case,
    Compare,
    Const,
    Either,
    InRange,
    Pattern,
    nodes,
    substituted,
    variables,
)


def _each_rule(program, change):
    return replace(program, layers=[[change(rule) for rule in layer] for layer in program.layers])


def _holds(rule, kind):
    return any(isinstance(each, kind) for each in nodes(rule))


def _has_own_type(term):
    return isinstance(term, str) or (isinstance(term, Const) and bool(term.name))


def _tosses(rule):
    soft = any(isinstance(each, Atom) and each.relation[:4] == "soft" for each in rule.body)
    return rule.probability is not None or bool(rule.weights) or soft


def reordered(program, rng):
    def shuffled(body):
        return tuple(map(within, rng.sample(body, len(body))))

    def within(literal):
        if isinstance(literal, Either):
            return Either(tuple(map(shuffled, rng.sample(literal.branches, len(literal.branches)))))
        return literal._replace(body=shuffled(literal.body)) if isinstance(literal, Aggregate) else literal

    rules = [rule._replace(body=shuffled(rule.body)) for rule in rng.sample(program.rules, len(program.rules))]
    return replace(program, layers=[rules], facts=rng.sample(program.facts, len(program.facts)))


def renamed(program, rng):
    """Each rule draws its variables from the same names, some of which also name relations and aggregates."""

    def change(rule):
        old = [*dict.fromkeys(variables(rule))]
        names = ["x", "y", "e0", "r0", "count", "min", "Tree_", "s", "t", "d", *(f"a_{n}" for n in range(len(old)))]
        return substituted(rule, dict(zip(old, rng.sample(names, len(old)))))

    return _each_rule(program, change)


def repeated(program, rng):
    """An atom twice in a body, and a rule twice. Only where ⊗ and ⊕ are both idempotent."""

    def change(rule):
        atoms = [each for each in rule.body if isinstance(each, Atom) and each.holds]
        return rule._replace(body=(*rule.body, rng.choice(atoms))) if atoms and not _tosses(rule) else rule

    plain = [rule for rule in program.rules if not (_tosses(rule) or rule.exclusive or _holds(rule, Aggregate))]
    program = _each_rule(program, change)
    return replace(program, layers=[*program.layers, rng.sample(plain, min(len(plain), 1))])


def inlined(program, rng):
    """The rules of a relation in place of an atom. Only where ⊕ is idempotent."""

    def definition(name, user):
        rules = [rule for rule in program.rules if any(head.relation == name for head in rule.heads)]
        simple = not any(_tosses(rule) or rule.other_heads or _holds(rule, Aggregate) for rule in [*rules, user])
        simple &= not any("new " in str(rule) for rule in rules)  # The table of terms would depend on the user.
        return rules if simple and all(fact.relation != name for fact in program.facts) else []

    def change(rule):
        for place, atom in enumerate(rule.body):
            plain = isinstance(atom, Atom) and atom.holds and all(map(_has_own_type, atom.terms))
            if plain and "_" not in atom.terms and (rules := definition(atom.relation, rule)):
                copies = [substituted(each, {name: f"{name}000" for name in variables(each)}) for each in rules]
                equal = [[Compare("==", *pair) for pair in zip(atom.terms, each.head.terms)] for each in copies]
                branches = Either(tuple((*each.body, *own) for each, own in zip(copies, equal)))
                return rule._replace(body=(*rule.body[:place], branches, *rule.body[place + 1 :]))
        return rule

    return replace(_each_rule(program, change), undeclared=frozenset())


def with_head_patterns(program, rng):
    """`r(x) = case x is P` as `r(P)`."""

    def change(rule):
        for case in rule.body:
            only_for_head = isinstance(case, Case) and variables(rule).count(case.variable) == 2
            if only_for_head and case.variable in rule.head.terms and not (rule.other_heads or _holds(rule, Aggregate)):
                head = substituted(rule.head, {case.variable: case.pattern})
                return rule._replace(head=head, body=tuple(each for each in rule.body if each is not case))
        return rule

    return _each_rule(program, change)


def queried(program, rng):
    """Queries, with some constants as arguments. They keep the tuples that they ask for."""
    queries = []
    for name in program.derived[-1:] + rng.sample([*program.columns], 1):
        named = [[each for each in program.constants if each.kind == kind] for kind in program.columns[name]]
        terms = tuple(rng.choice(["_", *each]) for each in named)
        queries.append(Atom(name, terms) if any(term != "_" for term in terms) else name)
    return replace(program, queries=tuple(queries))


def on_demand(program, rng):
    """The same queries, and bound columns wherever every use supplies them. A range then only tests such a column."""
    program, demands = queried(program, rng), {}
    for name, kinds in program.columns.items():
        asked = [getattr(each, "terms", "_" * len(kinds)) for each in program.queries if name in (each, each[0])]
        supplied = [
            (name, column) not in program.unsupplied and all(terms[column] != "_" for terms in asked)
            for column in range(len(kinds))
        ]
        if any(supplied):
            demands[name] = "".join("b" if each and rng.random() < 0.85 else "f" for each in supplied)

    def change(rule):
        bound = [term for term, letter in zip(rule.head.terms, demands.get(rule.head.relation, "")) if letter == "b"]
        body = []
        for each in rule.body:
            if isinstance(each, InRange) and each.variable in bound and not _holds(rule, Aggregate | Pattern):
                below = "<=" if each.inclusive else "<"
                body += [Compare(">=", each.variable, each.low), Compare(below, each.variable, each.high)]
            else:
                body.append(each)
        return rule._replace(body=tuple(body))

    return replace(_each_rule(program, change), demands=demands)


def older_spelling(text):
    for new, old in {" and ": " /\\ ", " or ": " \\/ ", "not ": "~", " implies ": " => ", " := ": " = "}.items():
        text = text.replace(new, old)
    return text.replace("\nrel ", "\nrelation ")
