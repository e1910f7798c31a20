"""Random programs in the core that other systems share, where every column is an i32."""

import random
from dataclasses import dataclass, field

from tests.oracles.model import Aggregate, Atom, Compare, Either, Fact, Op, Program, Rule

VALUES = 3  # Facts hold the values 0 to VALUES - 1.
# The results of aggregates: a count, a truth value and a member.
_AS_I32 = {"n": Op("as", ("n",), "i32", ("usize",)), "b": Op("if", ("b", 1, 0)), "m": "m"}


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
            result.columns[name] = ("i32",) * arity
            result.facts += [
                Fact(name, tuple(rng.choices(range(VALUES), k=arity))) for _ in range(rng.randint(2, facts))
            ]
        self._tag(rng.sample(range(len(result.facts)), min(uncertain, len(result.facts))), groups)
        for _ in range(rng.randint(1, 3)):
            lower = list(result.arities)
            own = [f"r{len(result.derived) + i}" for i in range(rng.choice([1, 1, 2]))]
            result.columns.update((name, ("i32",) * rng.choice([0, 1, 1, 2, 2])) for name in own)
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
        return Op("%", (Op(rng.choice("+-*/"), (rng.choice(bound), rng.choice([*bound, 1, 2]))), VALUES + 1))

    def _filter(self, bound, lower):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.4 and self.negation:
            return self._atom(lower, bound, holds=False)
        if kind < 0.6 and bound:
            atom = self._atom(lower, bound)
            shifted = [
                Op(rng.choice("+-"), (term, 1)) if term in bound and rng.random() < 0.4 else term for term in atom.terms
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
            needed = [Op("%", (_AS_I32[body[-1].results[0]], VALUES + 2)), *(() if body[-1].domain else body[-1].keys)]
            bound += body[-1].keys
        terms = needed + [self._value(bound) for _ in range(arity - len(needed))]
        probability = round(rng.uniform(0.1, 0.9), 2) if self.coins and rng.random() < 0.25 else None
        head = Atom(name, tuple(rng.sample(terms, arity)))
        if probability and arity > 1:
            weights = (probability, round((1 - probability) * rng.choice([0.5, 1]), 3))
            return Rule(head, tuple(body), None, (Atom(name, head.terms[::-1]),), True, weights)
        return Rule(head, tuple(body), probability)

    def _aggregate(self, lower, implicit):
        rng, arities = self.rng, self.result.arities
        operator, name = (
            rng.choice(["count", "count", "sum", "min", "max", "exists"]),
            rng.choice([n for n in lower if arities[n]]),
        )
        columns = ["u", "v", "t"][: arities[name]]
        # With tags, an implicit group also reports its empty world, which no possible world does.
        implicit = implicit and (operator in ("min", "max") or not self.tagged)
        keys, domain = (), ()
        if len(columns) > 1 and rng.random() < 0.7:
            columns[rng.randrange(len(columns))], keys = "g", ("g",)
            if not implicit or rng.random() < 0.5:
                other = rng.choice([n for n in lower if arities[n]])
                domain = (Atom(other, ("g", *"_" * (arities[other] - 1))),)
        binders = [column for column in columns if column != "g"]
        body = [Atom(name, tuple(columns)), *[self._filter(columns, lower) for _ in range(rng.randint(0, 1))]]
        result = {"count": "n", "exists": "b"}.get(operator, "m")
        if operator in ("count", "exists"):
            return Aggregate((result,), operator, (), tuple(binders), tuple(body), keys, domain)
        args = binders[:-1] if operator == "sum" else ()
        return Aggregate((result,), operator, tuple(args), (binders[-1],), tuple(body), keys, domain)
