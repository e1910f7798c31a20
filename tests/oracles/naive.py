"""The slow, obvious evaluator: nested loops over every rule until nothing changes, in any semiring."""

from contextlib import suppress

from tests.oracles import aggregates, values
from tests.oracles.algebras import ADD_MULT, BOOLEAN, MAX_MULT, MIN_MAX
from tests.oracles.model import Aggregate, Atom, Case, Compare, Const, Either, Implies, InRange, Not, Op, Pattern
from tests.oracles.model import variables as variables_of
from tests.oracles.values import Failure, Undecidable

__all__ = ["ADD_MULT", "BOOLEAN", "MAX_MULT", "MIN_MAX", "Run", "evaluate"]

_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def evaluate(program, algebra=BOOLEAN, fact_tag=None, draw=None, most=None):
    """{relation: {row: tag}}, without tags of zero. A recursion gets `most` rounds to settle.

    `fact_tag(number, fact)` and `draw(derivation, probabilities)` replace the algebra's own inputs.
    """
    run = Run(program, algebra, fact_tag, draw, most)
    for layer in program.layers:
        run.add_layer(layer)
    for query in program.queries:
        if isinstance(query, Atom):
            rows = run.relations[query.relation].items()
            run.relations[str(query)] = {row: tag for row, tag in rows if match(query.terms, row, {}) is not None}
    return run.relations


def value(expression, known, matching=False):
    if isinstance(expression, str):
        return known[expression]
    if not isinstance(expression, Op):
        return expression.value if isinstance(expression, Const) else expression
    name, args, kind, kinds = expression
    if name == "if":
        return value(args[1 if value(args[0], known, matching) else 2], known, matching)
    result = values.apply(name, [value(arg, known, matching) for arg in args], kinds, kind, matching)
    if kind in ("String", "Tree") and len(str(result)) > 400:
        raise Undecidable("a value that keeps growing")
    return result


def match(terms, row, known, matching=True):
    """`known` with the variables that make `terms` equal `row`, or None."""
    known = dict(known)
    for term, cell in zip(terms, row):
        if isinstance(term, str):
            if term != "_" and known.setdefault(term, cell) != cell:
                return None
        elif isinstance(term, Pattern):
            if cell[0] != term.constructor or (known := match(term.terms, cell[1:], known, matching)) is None:
                return None
        else:
            try:
                if isinstance(term, Op) and term.name in ("+", "-"):
                    _solve(term, cell, known)
                values.require(value(term, known, matching) == cell)
            except Failure:
                return None
    return known


def _solve(term, result, known):
    """Bind an operand of a sum or difference of integers, if it is an unbound variable."""
    for side, operand in enumerate(term.args):
        if isinstance(operand, str) and operand not in known:
            other = value(term.args[1 - side], known, True)
            solution = result - other if term.name == "+" else other - result if side else result + other
            known[operand] = values.fitted(solution, term.kind)


def negation(body):
    """A literal that says that `body` does not hold, with `not` pushed inward."""
    return Either(tuple(map(_negated, body)))


def _negated(literal):
    match literal:
        case Atom() | Aggregate() | Case():
            return (literal._replace(holds=not literal.holds),)
        case Compare():
            return (literal._replace(operator=_OPPOSITES[literal.operator]),)
        case InRange(member, low, high, inclusive):
            beyond = (Compare(">=", member, low), Compare(">" if inclusive else ">=", member, high))
            return (Either(((Compare("<", member, low), Compare("==", high, high)), beyond)),)
        case Either():
            return tuple(map(negation, literal.branches))
        case Implies():
            return (*literal.premise, negation(literal.conclusion))
    return literal.body


def _subterms(term):
    yield term
    for part in term[1:]:
        if isinstance(part, tuple):
            yield from _subterms(part)


class Run:
    """`most` limits the rounds of a recursion, and in proportion the sizes of joins and aggregates."""

    def __init__(self, program, algebra, fact_tag=None, draw=None, most=None):
        self.program, self.algebra, self.most = program, algebra, most or 10**9
        self._draw = draw or algebra.exclusive
        tags = [(fact_tag or self._fact_tag)(number, fact) for number, fact in enumerate(program.facts)]
        self._facts = [(fact.relation, fact.row, tag) for fact, tag in zip(program.facts, tags)]
        self.relations = self._merged(program.columns, self._facts)
        self._read, self._aggregated = set(), {}
        self._head = 0  # Several heads are one rule each, so the inputs that an aggregate makes are not shared.

    def _coin(self, name, probability):
        return self._draw(name, [probability])[0]

    def _fact_tag(self, number, fact):
        if fact.probability is None:
            return self.algebra.one
        if fact.group is None:
            return self._coin(number, fact.probability)
        members = {place: each.probability for place, each in enumerate(self.program.facts) if each.group == fact.group}
        return self.algebra.exclusive(("group", fact.group), [*members.values()])[[*members].index(number)]

    def _merged(self, names, derivations):
        tags = {name: {} for name in names}
        for name, row, tag in derivations:
            if tag != self.algebra.zero:
                tags[name].setdefault(row, []).append(tag)
        return {name: {row: self.algebra.total(each) for row, each in rows.items()} for name, rows in tags.items()}

    def add_layer(self, rules):
        own = {head.relation for rule in rules for head in rule.heads}
        facts = [fact for fact in self._facts if fact[0] in own]
        self.relations.update(self._merged(own, facts))
        for _ in range(self.most):
            self._read = set()
            new = self._merged(own, facts + [each for rule in rules for each in self.derivations(rule)])
            settled = self._read.isdisjoint([*own, "Tree"]) or all(self._same(name, new[name]) for name in own)
            self.relations.update(new)
            if settled:
                return
        raise Undecidable("a long recursion")

    def _same(self, name, new):
        """A sum over a cycle only converges."""
        old = self.relations[name]
        if self.algebra.ceiling is None or old.keys() != new.keys():
            return old == new
        return all(abs(old[row] - tag) <= 1e-12 * tag for row, tag in new.items())

    def derivations(self, rule):
        """(relation, row, tag) for each."""
        algebra, found = self.algebra, []
        soft = [each for each in rule.body if isinstance(each, Atom) and each.relation.startswith("soft_")]
        for index, head in enumerate(rule.heads):
            self._head = 0 if rule.exclusive else index
            for known, tag, trail in self.solve([each for each in rule.body if each not in soft], {}):
                with suppress(Failure):
                    row, tags = tuple([value(term, known) for term in head.terms]), [tag]
                    for number, chance in enumerate(self._chances(rule, soft, known)):
                        tags.append(self._coin((id(rule), index, number, trail), chance))
                    if rule.weights and rule.exclusive:
                        weights = [float(value(weight, known)) for weight in rule.weights]
                        tags.append(self._draw((id(rule), trail), weights)[index])
                    elif rule.weights:
                        tags.append(self._coin((id(rule), index, trail), float(value(rule.weights[index], known))))
                    elif rule.exclusive:
                        key = (id(rule), *[known[name] for name in variables_of(rule.heads)])
                        tags.append(algebra.alternatives(key, len(rule.heads))[index])
                    found.append((head.relation, row, algebra.product(tags)))
        return found

    def _chances(self, rule, soft, known):
        chances = [] if rule.probability is None else [float(value(rule.probability, known))]
        for atom in soft:
            a, b = (value(term, known) for term in atom.terms)
            if not 1e-3 < abs(a - b) < 10:
                raise Undecidable("a soft comparison that may round to 0 or 1")
            chances.append(values.SOFT_PREDICATES[atom.relation.split("<")[0]](a, b))
        return chances

    def solve(self, body, known):
        """Each way to satisfy the body from left to right: (variables, tag, the rows and branches that it took)."""
        mult, zero, ways = self.algebra.mult, self.algebra.zero, [(known, self.algebra.one, ())]
        for literal in body:
            before, ways = ways, []
            for known, tag, trail in before:
                try:
                    steps = self._literal(literal, known)
                except Failure:
                    continue
                ways += [(k, both, (*trail, step)) for k, t, step in steps if (both := mult(tag, t)) != zero]
                if len(ways) > 10 * self.most:
                    raise Undecidable("a large join")
        return ways

    def _literal(self, literal, known):
        one = self.algebra.one
        match literal:
            case Atom():
                return self._atom(literal, known)
            case Compare("==", str(name), right) if name not in known:
                return [(known | {name: value(right, known)}, one, None)]
            case Compare(operator, left, right):
                return [(known, one, None)] * values.COMPARISONS[operator](value(left, known), value(right, known))
            case Either():
                solved = enumerate(self.solve(branch, known) for branch in literal.branches)
                return [(found, tag, (number, trail)) for number, ways in solved for found, tag, trail in ways]
            case Not():
                return self._literal(negation(literal.body), known)
            case Implies():
                return self._literal(Either(((negation(literal.premise),), literal.conclusion)), known)
            case InRange(name, low, high, inclusive):
                low, high = value(low, known), value(high, known) + inclusive
                if name in known:
                    return [(known, one, None)] * (low <= known[name] < high)
                return self._matches((name,), dict.fromkeys(values.PREDICATES["range"][1](low, high), one), known)
            case Case(name, pattern, False):
                return [(known, one, None)] * (match((pattern,), (known[name],), known) is None)
            case Case(name, pattern):
                terms = [known[name]] if name in known else self._existing_terms()
                return self._matches((name, pattern), {(term, term): one for term in terms}, known)
        return self._aggregate(literal, known)

    def _matches(self, terms, rows, known, matching=True):
        return [(k, tag, row) for row, tag in rows.items() if (k := match(terms, row, known, matching)) is not None]

    def _atom(self, atom, known):
        terms, predicate = atom.terms, values.PREDICATES.get(atom.relation.split("<")[0])
        if predicate:
            inputs = [value(term, known) for term in terms[: predicate[0]]]
            terms, rows = terms[predicate[0] :], dict.fromkeys(predicate[1](*inputs), self.algebra.one)
        else:
            self._read.add(atom.relation)
            rows = self.relations[atom.relation]
        if atom.holds:
            return self._matches(terms, rows, known, not predicate)
        terms = [Const(value(term, known), "") if isinstance(term, Op) else term for term in terms]
        some = self.algebra.total(tag for _, tag, _ in self._matches(terms, rows, known))
        return [(known, self.algebra.negate(some), None)]

    def _existing_terms(self):
        """Right where terms are made only by constants and in heads."""
        self._read.add("Tree")
        made = {each.value for each in self.program.constants if each.kind == "Tree"}
        for name, rows in self.relations.items():
            made.update(cell for row in rows for cell, kind in zip(row, self.program.columns[name]) if kind == "Tree")
        return sorted({part for term in made for part in _subterms(term)}, key=str)

    def _projected(self, body, columns, known):
        found = [("", tuple([each[name] for name in columns]), tag) for each, tag, _ in self.solve(body, known)]
        return self._merged([""], found)[""]

    def _aggregate(self, aggregate, known):
        name = id(aggregate.body), self._head
        if name not in self._aggregated:  # Keeping the aggregate keeps that id unique.
            self._aggregated[name] = self._aggregate_rows(aggregate), aggregate
        rows, keys = self._aggregated[name][0], aggregate.keys
        if aggregate.results is not None:
            return self._matches(keys + aggregate.results, rows, known)
        if keys and not aggregate.domain and aggregate.holds == (aggregate.operator == "forall"):
            # A key without a group counts as an empty group.
            key = tuple([known[name] for name in keys])
            if (*key, True) not in rows and (*key, False) not in rows:
                return [(known, self.algebra.one, None)]
        return self._matches((*keys, Const(aggregate.holds, "bool")), rows, known)

    def _aggregate_rows(self, aggregate):
        keys, own, body, algebra = aggregate.keys, aggregate.args + aggregate.binders, aggregate.body, self.algebra
        witnesses = body
        if aggregate.operator == "forall":
            witnesses, body = body[0].premise, _negated(body[0])
        if aggregate.domain:
            groups = self._projected(aggregate.domain, keys, {})
        else:
            groups = dict.fromkeys(self._projected(witnesses, keys, {}) if keys else [()], algebra.one)
        found = []
        for key, key_tag in groups.items():
            members = sorted(self._projected(body, own, dict(zip(keys, key))).items(), key=lambda member: member[0])
            for results, tag in aggregates.outcomes(
                aggregate, members, algebra, (id(aggregate.body), self._head, key), 5 * self.most
            ):
                found.append(("", key + results, algebra.mult(key_tag, tag)))
        return self._merged([""], found)[""]
