"""Rules as they are defined, by trying every assignment. Slow and obvious."""

import itertools
import math
import random
from pathlib import Path

from pecten.rules import read_triples
from pecten.rules.ruleset import Variable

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


def groundings(rule, triples, identity=True):
    """Each (head fact, body facts). A rule without a body ranges over all entities."""
    constants = {term for atom in (rule.head, *rule.body) for term in atom[1:] if not isinstance(term, Variable)}

    def fact(atom, values):
        return tuple(values[t] if isinstance(t, Variable) else t for t in (atom.first, atom.relation, atom.second))

    def bound(values, term, entity):
        if values is None or not isinstance(term, Variable):
            return values if term == entity else None
        if term in values:
            return values if values[term] == entity else None
        return None if identity and (entity in constants or entity in values.values()) else {**values, term: entity}

    partial = [{}]
    for atom in rule.body:
        facts = [(h, t) for h, r, t in triples if r == atom.relation]
        extended = (bound(bound(values, atom.first, h), atom.second, t) for values in partial for h, t in facts)
        partial = [values for values in extended if values is not None]
    if not rule.body:
        variable = next(term for term in rule.head[1:] if isinstance(term, Variable))
        partial = [values for entity in entities_of(triples) if (values := bound({}, variable, entity))]
    return [(fact(rule.head, values), [fact(atom, values) for atom in rule.body]) for values in partial]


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
