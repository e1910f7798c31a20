"""Rules as they are defined, by trying every assignment. Slow and obvious."""

import itertools
import math
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pecten.rules import conditions as cond
from pecten.rules import read_triples
from pecten.rules.ruleset import Variable
from pecten.rules.table import BODY, RuleTable

ACADEMIC = Path(__file__).parents[2] / "examples" / "academic"


def rows_of(source):
    return list(zip(*(column.to_pylist() for column in read_triples(source).columns)))


def random_triples(seed, entities=9, relations=3, count=45):
    """With self-loops, and pairs that several relations join."""
    pick = random.Random(seed).randrange
    return list(
        dict.fromkeys((f"e{pick(entities)}", f"r{pick(relations)}", f"e{pick(entities)}") for _ in range(count))
    )


def family(seed=0, couples=60):
    """Train, valid and test of a world in which parents, siblings and surnames follow from each other."""
    rng, triples = random.Random(seed), []
    for i in range(couples):
        children = [f"child{i}_{j}" for j in range(rng.randint(1, 4))]
        triples += [(f"mum{i}", "spouse", f"dad{i}"), (f"mum{i}", "lives", f"town{i % 7}")]
        for child in children:
            triples += [(child, "mother", f"mum{i}"), (child, "father", f"dad{i}"), (child, "lives", f"town{i % 7}")]
        triples += [(a, "sibling", b) for a, b in itertools.permutations(children, 2)]
    rng.shuffle(triples)
    tenth = len(triples) // 10
    return triples[2 * tenth :], triples[:tenth], triples[tenth : 2 * tenth]


def _assignments(atoms, triples, identity, constants, given):
    """Each way to extend the values `given` so that all the atoms are facts."""

    def bound(values, term, entity):
        if values is None or not isinstance(term, Variable):
            return values if term == entity else None
        if term in values:
            return values if values[term] == entity else None
        return None if identity and (entity in constants or entity in values.values()) else {**values, term: entity}

    partial = [given]
    for atom in atoms:
        facts = [(h, t) for h, r, t in triples if r == atom.relation]
        extended = (bound(bound(values, atom.first, h), atom.second, t) for values in partial for h, t in facts)
        partial = [values for values in extended if values is not None]
    return partial


def groundings(rule, triples, identity=True):
    """Each (head fact, body facts). A rule without a body ranges over all entities."""
    constants = {term for atom in (rule.head, *rule.body) for term in atom[1:] if not isinstance(term, Variable)}

    def fact(atom, values):
        return tuple(values[t] if isinstance(t, Variable) else t for t in (atom.first, atom.relation, atom.second))

    @cache
    def meets(condition, x, y):
        ways = _assignments(condition.atoms, triples, True, (), {"X": x, "Y": y})
        return (len(ways) >= condition.least) != condition.is_negated

    partial = _assignments(rule.body, triples, identity, constants, {})
    if not rule.body:
        variable = next(term for term in rule.head[1:] if isinstance(term, Variable))
        partial = [{variable: each} for each in entities_of(triples) if not (identity and each in constants)]
    partial = [values for values in partial if all(meets(each, values["X"], values["Y"]) for each in rule.conditions)]
    return [(fact(rule.head, values), [fact(atom, values) for atom in rule.body]) for values in partial]


def with_random_conditions(mined, seed, count):
    """The rules, and `count` of their path rules again under conditions of every kind."""
    rng, paths = random.Random(seed), mined.best(kind="path").table
    rows = paths.rows[rng.sample(range(len(paths)), count)]
    conditions = np.full((count, 2, cond.WIDTH), -1, np.int32)
    for number in range(count):
        for place in range(rng.randint(1, 2)):
            on = rng.choice([cond.ON_X, cond.ON_Y, cond.ON_PAIR, cond.ON_PAIR])
            chain = [rng.randrange(2 * len(mined.relations)) for _ in range(rng.randint(1, 3 if on == 2 else 1))]
            end = rng.randrange(len(mined.entities)) if on != cond.ON_PAIR and rng.random() < 0.4 else -1
            can_count = end < 0 and (on != cond.ON_PAIR or len(chain) > 1)
            conditions[number, place] = cond.condition(on, chain, rng.randint(1, 3) if can_count else 1, end)
            conditions[number, place, cond.NEGATED] = rng.random() < 0.4
    chains, rows[:, BODY] = paths.chains[rows[:, BODY]], np.arange(count)
    return replace(mined, table=RuleTable.joined([mined.table, RuleTable(rows, chains, conditions)]))


def entities_of(*splits):
    return sorted({entity for split in splits for h, _, t in split for entity in (h, t)})


def fired(rules, triples):
    """For each (triple, end asked for), the confidences of the rules that propose it, best first."""
    found = {}
    for rule, confidence in zip(rules, rules.confidences().tolist()):
        for triple in {head for head, _ in groundings(rule, triples, rules.object_identity)}:
            for end, given in (("tail", rule.head.first), ("head", rule.head.second)):
                if rule.body or isinstance(given, Variable):
                    found.setdefault((triple, end), []).append(confidence)
    return {key: sorted(values, reverse=True) for key, values in found.items()}


def _evidence(confidences):
    return [-math.log1p(-c) for c in confidences]


AGGREGATE = {
    "max": lambda cs: cs[:1],
    "max+": lambda cs: cs,
    "noisy-or": lambda cs: round(sum(_evidence(cs)), 11),
    "top-h": lambda cs: round(sum(_evidence(cs[:5])), 11),
    "odds": lambda cs: round(sum(-math.log1p(-c) * 0.9**k if k else c / (1 - c) for k, c in enumerate(cs[:64])), 11),
    "discounted": lambda cs: round(sum(w * 0.8**k for k, w in enumerate(_evidence(cs[:64]))), 11),
}


def ranks(score, train, valid, test):
    """(better, tied) for the tail query and the head query of each test triple."""
    known, result = {*train, *valid, *test}, []
    for h, r, t in test:
        result.append([])
        for end in ("tail", "head"):
            candidates = [(h, r, e) if end == "tail" else (e, r, t) for e in entities_of(train, valid, test)]
            own, rivals = score((h, r, t), end), [score(each, end) for each in candidates if each not in known]
            result[-1].append((sum(rival > own for rival in rivals), 1 + rivals.count(own)))
    return result


def ranks_in(evaluation):
    return [list(zip(*each)) for each in zip(evaluation.better.tolist(), evaluation.tied.tolist())]
