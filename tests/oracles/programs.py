"""Random stratified programs as plain data, and their text. Every column is an i32.

An expression is an int, a variable's name, or (operator, left, right). The oracles read this data, so they
share nothing with the parser or the compiler.
"""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

VALUES = 3  # Facts hold the values 0 to VALUES - 1.


class Fact(NamedTuple):
    relation: str
    row: tuple
    probability: float | None = None
    group: int | None = None


class Atom(NamedTuple):
    relation: str
    terms: tuple
    holds: bool = True


class Compare(NamedTuple):
    operator: str
    left: object
    right: object


class Either(NamedTuple):
    branches: tuple


class Aggregate(NamedTuple):
    """Its groups are those of the `domain` atom if there is one, and else the values of `keys` that have rows."""

    result: str
    operator: str
    binders: tuple
    body: tuple
    keys: tuple = ()
    domain: Atom | None = None


class Rule(NamedTuple):
    head: Atom
    body: tuple
    probability: float | None = None


@dataclass
class Program:
    arities: dict = field(default_factory=dict)
    facts: list = field(default_factory=list)
    layers: list = field(default_factory=list)  # Lists of rules. Only positive atoms name their own layer.

    @property
    def inputs(self):
        return [name for name in self.arities if name.startswith("e")]

    @property
    def derived(self):
        return [name for name in self.arities if name.startswith("r")]

    def rules_text(self, shuffle=None):
        """Declarations and rules. A `random.Random` as `shuffle` reorders the rules and their literals."""
        rules = [rule for layer in self.layers for rule in layer]
        if shuffle:
            rules = [rule._replace(body=shuffle.sample(rule.body, len(rule.body))) for rule in rules]
            shuffle.shuffle(rules)
        lines = [f"type {name}({', '.join(['i32'] * arity)})" for name, arity in self.arities.items()]
        return "\n".join(lines + [_rule_text(rule) for rule in rules])

    def text(self, shuffle=None):
        sets = {}
        for fact in self.facts:
            tag = "" if fact.probability is None else f"{fact.probability}::"
            sets.setdefault((fact.relation, fact.group), []).append(f"{tag}({', '.join(map(str, fact.row))})")
        lines = [
            f"rel {name} = {{{(', ' if group is None else '; ').join(rows)}}}" for (name, group), rows in sets.items()
        ]
        return "\n".join([self.rules_text(shuffle), *lines])


def _text(expression):
    if isinstance(expression, tuple):
        return f"({_text(expression[1])} {expression[0]} {_text(expression[2])})"
    # Counts are usize and truth values are bool, so those results are read through a conversion.
    conversions = {"n": "({} as i32)", "b": "(if {} then 1 else 0)"}
    return conversions.get(str(expression)[0], "{}").format(expression)


def _literal_text(literal):
    if isinstance(literal, Atom):
        return f"{'' if literal.holds else 'not '}{literal.relation}({', '.join(map(_text, literal.terms))})"
    if isinstance(literal, Compare):
        return f"{_text(literal.left)} {literal.operator} {_text(literal.right)}"
    if isinstance(literal, Either):
        return f"({' or '.join(map(_body_text, literal.branches))})"
    *args, binder = literal.binders
    brackets, binders = (
        (f"[{', '.join(args)}]", binder) if literal.operator == "sum" and args else ("", ", ".join(literal.binders))
    )
    where = f" where {', '.join(literal.keys)}: {_literal_text(literal.domain)}" if literal.domain else ""
    return f"{literal.result} := {literal.operator}{brackets}({binders}: {_body_text(literal.body)}{where})"


def _body_text(body):
    return " and ".join(map(_literal_text, body))


def _rule_text(rule):
    tag = "" if rule.probability is None else f"{rule.probability}::"
    return f"rel {tag}{_literal_text(rule.head)} = {_body_text(rule.body)}"


def random_program(
    seed, uncertain=0, groups=True, recursion=True, negation=True, aggregates=True, coins=False, facts=6
):
    """A program with at most `uncertain` tagged facts. It favours repeated variables and non-linear recursion."""
    return _Generator(random.Random(seed), recursion, negation, aggregates, coins, uncertain > 0).program(
        uncertain, groups, facts
    )


@dataclass
class _Generator:
    rng: random.Random
    recursion: bool
    negation: bool
    aggregates: bool
    coins: bool
    tagged: bool
    result: Program = field(default_factory=Program)

    def program(self, uncertain, groups, facts):
        rng, result = self.rng, self.result
        for number in range(rng.randint(1, 3)):
            name, arity = f"e{number}", rng.choice([1, 2, 2, 3])
            result.arities[name] = arity
            result.facts += [
                Fact(name, tuple(rng.choices(range(VALUES), k=arity))) for _ in range(rng.randint(2, facts))
            ]
        self._tag(rng.sample(range(len(result.facts)), min(uncertain, len(result.facts))), groups)
        for _ in range(rng.randint(1, 3)):
            lower = list(result.arities)
            own = [f"r{len(result.derived) + i}" for i in range(rng.choice([1, 1, 2]))]
            result.arities.update((name, rng.choice([0, 1, 1, 2, 2])) for name in own)
            rules = [self._rule(name, lower, lower) for name in own]
            rules += [
                self._rule(rng.choice(own), lower + own * 3 * self.recursion, lower) for _ in range(rng.randint(0, 3))
            ]
            result.layers.append(rules)
        return result

    def _tag(self, chosen, groups):
        rng, facts = self.rng, self.result.facts
        for number, name in enumerate(self.result.inputs):
            own = [place for place in chosen if facts[place].relation == name]
            grouped = own[: rng.randint(2, 3)] if groups and len(own) > 1 and rng.random() < 0.6 else []
            for place in own:
                most = 1 / len(grouped) if place in grouped else 1
                probability = round(rng.uniform(0.1, 0.95) * most, 4)
                facts[place] = facts[place]._replace(
                    probability=probability, group=number if place in grouped else None
                )

    def _atom(self, relations, variables, holds=True):
        name = self.rng.choice(relations)
        choices = [*variables * 4, "_", "_", self.rng.randrange(VALUES)]
        return Atom(name, tuple(self.rng.choices(choices, k=self.result.arities[name])), holds)

    def _value(self, bound):
        """An expression whose value stays small, so that recursion ends."""
        rng = self.rng
        if not bound or rng.random() < 0.1:
            return rng.randrange(VALUES)
        if rng.random() < 0.7:
            return rng.choice(bound)
        return ("%", (rng.choice("+-*/"), rng.choice(bound), rng.choice([*bound, 1, 2])), VALUES + 1)

    def _filter(self, bound, lower):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.4 and self.negation:
            return self._atom(lower, bound, holds=False)
        if kind < 0.6 and bound:
            atom = self._atom(lower, bound)
            shifted = [
                (rng.choice("+-"), term, 1) if term in bound and rng.random() < 0.4 else term for term in atom.terms
            ]
            return atom._replace(terms=tuple(shifted))
        return Compare(rng.choice(["==", "!=", "!=", "<", "<=", ">="]), self._value(bound), self._value(bound))

    def _rule(self, name, readable, lower):
        rng, arity = self.rng, self.result.arities[name]
        body = [self._atom(readable, list("xyzw"[: rng.randint(2, 4)])) for _ in range(rng.choice([1, 2, 2, 3, 4]))]
        bound = sorted({term for atom in body for term in atom.terms if term in list("xyzw")})
        body += [self._filter(bound, lower) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
        for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 2, 6 * (not self.coins)])):
            body.append(Either(tuple((self._filter(bound, lower),) for _ in range(2))))
        needed = []
        if self.aggregates and arity and rng.random() < 0.4:
            body.append(self._aggregate(lower, implicit=arity > 1))
            needed = [("%", body[-1].result, VALUES + 2), *(() if body[-1].domain else body[-1].keys)]
            bound += body[-1].keys
        terms = needed + [self._value(bound) for _ in range(arity - len(needed))]
        probability = round(rng.uniform(0.1, 0.9), 2) if self.coins and rng.random() < 0.25 else None
        return Rule(Atom(name, tuple(rng.sample(terms, arity))), tuple(body), probability)

    def _aggregate(self, lower, implicit):
        rng, arities = self.rng, self.result.arities
        operator, name = (
            rng.choice(["count", "count", "sum", "min", "max", "exists"]),
            rng.choice([n for n in lower if arities[n]]),
        )
        columns = ["u", "v", "t"][: arities[name]]
        # With tags, an implicit group also reports its empty world, which no possible world does.
        implicit = implicit and (operator in ("min", "max") or not self.tagged)
        keys, domain = (), None
        if len(columns) > 1 and rng.random() < 0.7:
            columns[rng.randrange(len(columns))], keys = "g", ("g",)
            if not implicit or rng.random() < 0.5:
                other = rng.choice([n for n in lower if arities[n]])
                domain = Atom(other, ("g", *"_" * (arities[other] - 1)))
        binders = [column for column in columns if column != "g"]
        body = [Atom(name, tuple(columns)), *[self._filter(columns, lower) for _ in range(rng.randint(0, 1))]]
        result = {"count": "n", "exists": "b"}.get(operator, "m")
        return Aggregate(
            result, operator, tuple(binders[-1:] if operator in ("min", "max") else binders), tuple(body), keys, domain
        )
