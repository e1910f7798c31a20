"""Random programs in the whole language.

Each layer is evaluated as it is made, and made again if it derives nothing or too much.
"""

import random
from dataclasses import dataclass

from tests.oracles import naive
from tests.oracles.bodies import Bodies, chosen
from tests.oracles.expressions import Expressions
from tests.oracles.model import Aggregate, Atom, Const, Either, Fact, InRange, Op, Program, Rule, nodes
from tests.oracles.values import INTEGERS, SOFT_PREDICATES, Undecidable

TYPES = {"i32": 10, "String": 6, "usize": 3, "f32": 3, "f64": 2, "Tree": 5, "i8": 2, "u8": 2, "i64": 2, "u64": 2}
TYPES |= dict.fromkeys(("bool", "char", "Symbol", "DateTime", "Duration"), 1.3)
TYPES |= dict.fromkeys(("i16", "u16", "u32", "i128", "u128", "isize"), 0.7)
ATTEMPTS = 6


@dataclass(frozen=True)
class Shape:
    """What a program may hold."""

    uncertain: int = 0  # The most tagged facts.
    groups: bool = False
    coins: bool = False  # Rules with a probability, and weighted alternatives.
    choices: bool = False  # Disjunctive heads and `disjunct`.
    recursion: bool = True
    negation: bool = True
    aggregates: bool = True
    reading_tags: float = 0.5  # The share of aggregates that may be `top`, `count!` or the like.
    all_terms: bool = False  # Whether a pattern may range over all the terms that exist.
    values: int = 3
    facts: int = 6

    @property
    def most(self):
        """The limit for the naive evaluator."""
        return 5 * self.facts


def whole_language_program(seed, shape):
    return _Generator(random.Random(seed), shape).generated()


class _Generator:
    def __init__(self, rng, shape):
        self.rng, self.shape, self.program = rng, shape, Program()
        self.make = Expressions(rng, self.program, shape.values)
        self.bodies = Bodies(rng, self.program, shape, self.make)
        self.main = chosen(rng, TYPES)
        self.types = [self.main] * 3 + [chosen(rng, TYPES) for _ in range(rng.choice([0, 1, 1, 2]))]

    def generated(self):
        rng, program = self.rng, self.program
        self._inputs()
        # Under min-max a tuple is absent only if it is so whatever the tagged facts are.
        self.run = naive.Run(program, naive.MIN_MAX, most=self.shape.most)
        # A table of terms depends on each rule that makes one, so those come before all that negate a pattern.
        turn = rng.randint(0, 2) if "Tree" in self.types else -1
        for number in range(rng.choice([1, 2, 2, 3])):
            self.make.makes_terms = number <= turn
            self.bodies.inspects, self.bodies.inspects_anywhere = number >= turn, number > turn
            self._add_layer()
        every = [(name, column) for name, arity in program.arities.items() for column in range(arity)]
        program.unsupplied = frozenset(every if self.bodies.has_long_range else self.bodies.unsupplied)
        return program

    def _inputs(self):
        rng, program, shape = self.rng, self.program, self.shape
        for number in range(rng.choice([1, 2, 2, 3])):
            kinds = tuple(rng.choices(self.types, k=rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 3]) if number else 2))
            program.columns[f"e{number}"] = kinds
            self._add_facts(f"e{number}", rng.randint(shape.facts // 2, shape.facts) if kinds else 1)
        facts = program.facts
        tagged = rng.sample(range(len(facts)), min(shape.uncertain, max(len(facts) - rng.choice([0, 1, 2]), 1)))
        for number, name in enumerate(program.inputs):
            own = [place for place in tagged if facts[place].relation == name]
            grouped = own[: rng.randint(2, 3)] if shape.groups and len(own) > 1 and rng.random() < 0.7 else []
            for place in own:
                most, group = (1 / len(grouped), number) if place in grouped else (1, None)
                facts[place] = facts[place]._replace(probability=round(rng.uniform(0.1, 0.95) * most, 6), group=group)

    def _add_facts(self, name, count):
        pools = [self.make.pool(kind) for kind in self.program.columns[name]]
        facts = [Fact(name, tuple(map(self.rng.choice, pools))) for _ in range(count)]
        # Only where no fact is stated twice can an engine see at once which tuples are certain.
        self.program.facts += dict.fromkeys(facts) if self.rng.random() < 0.6 else facts

    def _add_layer(self):
        program, relations = self.program, self.run.relations
        before, unsupplied = dict(program.columns), self.bodies.unsupplied
        self.bodies.lower = [name for name in before for _ in range((1 + 2 * (name[0] == "r")) * bool(relations[name]))]
        self.bodies.lower += before
        for attempt in range(ATTEMPTS, 0, -1):
            self.bodies.unsupplied = set(unsupplied)
            rules = self._layer()
            own = [name for name in program.columns if name not in before]
            try:
                self.run.add_layer(rules)
                if attempt == 1 or all(relations[name] for name in own) or self.rng.random() < 0.05:
                    program.layers.append(rules)
                    program.undeclared |= {name for name in own if self.rng.random() < 0.4}
                    return
            except Undecidable:
                pass
            for name in own:
                del program.columns[name], relations[name]
        self.bodies.unsupplied = unsupplied

    def _layer(self):
        rng, lower, first = self.rng, self.bodies.lower, len(self.program.derived)
        own = [f"r{first + number}" for number in range(rng.choice([1, 1, 1, 2]))]
        style = (
            chosen(rng, {"plain": 5, "recursive": 3, "paths": 3, "counting": 1}) if self.shape.recursion else "plain"
        )
        links = [name for name in lower if self.program.columns[name] == (self.main, self.main)]
        if style == "paths" and links:
            self.program.columns.update(dict.fromkeys(own, (self.main, self.main)))
            rules = [self._chain(name, links, rng.choice([1, 1, 1, 2])) for name in own]
            return rules + [
                self._chain(name, [rng.choice(links), *own * 2], rng.choice([2, 2, 3]), own) for name in own
            ]
        if style == "counting":
            return self._counting(own[0])
        if style == "plain" and self.shape.aggregates and rng.random() < 0.2:
            summary = self.bodies.summary(scope := {})
            return [Rule(self._head(own[0], scope, [], [*scope], False), (summary,))]
        rules = [self._rule(name, lower, own) for name in own]
        readable = lower if style == "plain" else lower + own * len(lower)
        extra = rng.choice([0, 0, 1]) if style == "plain" else rng.choice([1, 1, 2])
        return rules + [self._rule(rng.choice(own), readable, own) for _ in range(extra)]

    def _chain(self, name, links, length, own=()):
        rng, bodies, scope, body = self.rng, self.bodies, {}, []
        stops = [bodies.fresh(self.main, {}) for _ in range(length + 1)]
        pairs = [stops[place : place + 2] for place in range(length)] + [stops[::length]] * (rng.random() < 0.15)
        for pair in pairs:
            terms = tuple(pair[::-1] if rng.random() < 0.15 else pair)
            body.append(bodies.used(Atom(rng.choice(links), terms), scope))
            scope |= dict.fromkeys(pair, self.main)
        body += [bodies.test(scope)] if rng.random() < 0.3 else []
        return self._tagged(Rule(Atom(name, (stops[0], stops[-1])), tuple(body)), scope)

    def _counting(self, name):
        """A recursion down a counter, as programs with demand have it."""
        rng, bodies, scope = self.rng, self.bodies, {}
        counter, kind = rng.choice(["i32", "usize", "u8"]), rng.choice(self.types)
        self.program.columns[name] = (counter, kind)
        zero, one, end = (Const(number, counter) for number in (0, 1, rng.randint(2, 4)))
        start = bodies.atom(bodies.lower, scope)
        base = Rule(Atom(name, (Op("as", (0,), counter, ("i32",)), self.make.leaf(kind, scope))), (start,))
        scope = {}
        step = bodies.fresh(counter, scope)
        body = [InRange(step, rng.choice([zero, one]), end)]
        for back in rng.choice([[1], [1], [1, 1], [1, 2]]):
            earlier, before = Op("-", (step, Const(back, counter)), counter, (counter, counter)), dict(scope)
            body.append(bodies.used(Atom(name, (earlier, bodies.fresh(kind, scope))), before))
        body += [bodies.atom(bodies.lower, scope)] if rng.random() < 0.4 else []
        return [base, self._tagged(Rule(Atom(name, (step, self._head_term(kind, scope, 0.8))), tuple(body)), scope)]

    def _rule(self, name, readable, own):
        rng, bodies, shape, scope = self.rng, self.bodies, self.shape, {}
        kinds, aggregating = self.program.columns.get(name), shape.aggregates and rng.random() < 0.4
        bodies.computes = False
        # Only a head makes terms where patterns range over all of them, since the oracle looks for them there.
        makes, self.make.makes_terms = self.make.makes_terms, self.make.makes_terms and not shape.all_terms
        body = [
            bodies.atom(readable, scope, top=True)
            for _ in range(rng.choice([1 - aggregating, 1, 2, 2, 3][: 5 - 2 * aggregating]))
        ]
        shareable, shown, exported, hidden = dict(scope), [], [], []
        if aggregating:
            node, exported, hidden = bodies.aggregate(scope, shareable, kinds)
            body.append(node)
            shown = [each for each in (*(node.results or ()), *node.keys) if each in scope]
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            body.append(self._extra(readable, scope))
        if rng.random() < 0.02:
            body += [Either(((bodies.test(scope, 0),), (bodies.comparison(scope),))) for _ in range(6)]
        self.make.makes_terms = makes
        scope = {each: kind for each, kind in scope.items() if each not in hidden}
        recursive = any(isinstance(each, Atom) and each.relation in own for each in nodes(body))
        head = self._head(name, scope, exported, shown, recursive)
        if recursive and (bodies.computes or any(isinstance(term, Op) for term in head.terms)):
            bodies.unsupplied |= {(each, column) for each in own for column in range(9)}
        rule = self._tagged(Rule(head, tuple(body)), scope)
        several = 0.4 if shape.choices else 0.2 if shape.coins else 0.05
        if not aggregating and not rule.weights and rng.random() < several:
            others = [
                rng.choice([each for each in own if each in self.program.columns]) for _ in range(rng.randint(1, 2))
            ]
            rule = rule._replace(other_heads=tuple(self._head(each, scope, [], [], recursive) for each in others))
            bodies.unsupplied |= {(each, column) for each in own for column in range(9)}
            if shape.coins and rng.random() < 0.6:
                return self._weighted(rule, scope)
            return rule._replace(exclusive=shape.choices)
        return rule

    def _extra(self, readable, scope):
        bodies = self.bodies
        forms = {"test": 10, "assignment": 2, "branches": 1.5, "range": 0.7, "call": 1.5}
        inspects = bodies.inspects and "Tree" in self.types and (self.shape.all_terms or "Tree" in scope.values())
        match chosen(self.rng, forms | {"case": 10 * inspects}):
            case "assignment":
                return bodies.assignment(scope)
            case "branches":
                return bodies.binding_branches(readable, scope)
            case "range":
                return bodies.range(scope, binds=True)
            case "call":
                return bodies.call(scope, holds=True)
            case "case":
                return bodies.case(scope)
        return bodies.test(scope)

    def _head(self, name, scope, exported, shown, recursive):
        """The first head of a relation decides its types."""
        rng, kinds = self.rng, self.program.columns.get(name)
        if kinds is None:
            names = [*dict.fromkeys(exported + shown)][: max(3, len(exported))]
            names += rng.choices([*scope], k=max(rng.choice([0, 1, 1, 2, 2, 2, 3]) - len(names), 0)) if scope else []
            typed = [(each, scope[each]) for each in names]
            if len(typed) < 3 and rng.random() < 0.35:
                kind = rng.choice([*scope.values(), *self.types, chosen(rng, TYPES | {"Tree": 0})])
                typed.append((self.make.expression(kind, scope, rng.choice([1, 1, 2])), kind))
            self.program.columns[name] = tuple(kind for _, kind in typed)
            return Atom(name, tuple(term for term, _ in typed))
        terms = [self._head_term(kind, scope, 0.25, recursive) for kind in kinds]
        free = rng.sample(range(len(kinds)), len(kinds))
        for each in exported:
            free.remove(place := next(place for place in free if kinds[place] == scope[each]))
            terms[place] = each
        for place, each in zip(free, shown):
            terms[place] = self.make.showing(each, kinds[place], scope)
        return Atom(name, tuple(terms))

    def _head_term(self, kind, scope, computed, recursive=False):
        if self.rng.random() > computed and kind in scope.values():
            return self.make.leaf(kind, scope, False)
        term = self.make.expression(kind, scope)
        return Op("%", (term, Const(4, kind)), kind, (kind, kind)) if recursive and kind in INTEGERS else term

    def _tagged(self, rule, scope):
        rng = self.rng
        if not self.shape.coins or rng.random() > 0.3:
            return rule
        if rng.random() < 0.35:
            return self._weighted(rule._replace(other_heads=(self._shuffled(rule.head),)), scope)
        floats = [name for name, kind in scope.items() if kind == "f64"]
        if floats and not any(isinstance(each, Either | Aggregate) for each in nodes(rule)):
            soft = Atom(f"{rng.choice([*SOFT_PREDICATES])}<f64>", (rng.choice(floats), Const(0.75, "f64")))
            return rule._replace(body=(*rule.body, soft))
        return rule._replace(probability=self._chance(scope))

    def _chance(self, scope, most=1):
        rng = self.rng
        chances = [Const(round(rng.uniform(0.1, 0.9) * most, 4), "f64") for _ in range(2)]
        if scope and rng.random() < 0.3:
            chances[0] = Op("as", (Const(str(chances[0].value), "String"),), "f64", ("String",))
            return Op("if", (self.make.condition(rng.choice([*scope]), scope), *chances))
        return chances[0]

    def _weighted(self, rule, scope):
        """Mostly alternatives, whose weights sometimes sum to 1. The others have an independent coin for each head."""
        count = len(rule.heads)
        weights = [self._chance(scope, 1 / count) for _ in rule.heads]
        if self.rng.random() < 0.3:
            weights = [Const(each, "f64") for each in ((0.75, 0.25), (0.25, 0.625, 0.125))[count - 2]]
        self.bodies.unsupplied |= {(head.relation, column) for head in rule.heads for column in range(9)}
        return rule._replace(weights=tuple(weights), exclusive=self.rng.random() < 0.9)

    def _shuffled(self, head):
        """The head with two columns of one type swapped, if it has such. Aggregates keep their groups that way."""
        terms, kinds = list(head.terms), self.program.columns[head.relation]
        pairs = [(a, b) for b in range(len(kinds)) for a in range(b) if kinds[a] == kinds[b]]
        for a, b in self.rng.sample(pairs, min(len(pairs), 1)):
            terms[a], terms[b] = terms[b], terms[a]
        return head._replace(terms=tuple(terms))
