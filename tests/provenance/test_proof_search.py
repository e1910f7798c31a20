"""The search for the k best proofs, against a slow one over Python's sets, on random graphs."""

import itertools
import math
import random

import numpy as np
import pytest

from pecten.graph.nodes import NOT, OR, PRODUCT, TRUE
from pecten.graph.recording import Recording
from pecten.provenance.proofs.goals import aimed
from pecten.provenance.proofs.linked import search as linked
from pecten.provenance.proofs.store import WINDOW, positioned
from pecten.provenance.registry import PROVENANCES
from tests.oracles.running import seeds


class SlowSearch:
    """A proof is a sorted tuple of (group, variable, negated)."""

    def __init__(self, groups, weights):
        self.groups, self.weights = groups, weights

    def key(self, proof):
        chances = (1 - self.weights[variable] if negated else self.weights[variable] for _, variable, negated in proof)
        return sum(int(-math.log(chance) * 2**32) for chance in chances), len(proof), proof

    def union(self, a, b):
        true = {(group, variable) for group, variable, negated in a + b if not negated}
        if len(dict(true)) < len(true) or any(negated and (g, v) in true for g, v, negated in a + b):
            return None
        return tuple(sorted({each for each in a + b if not each[2] or each[0] not in dict(true)}))

    def best(self, rules, limits, proofs):
        """Fill the nodes of `limits`, by taking the best union that a node has room for and does not absorb."""
        proofs.update({node: [] for node in limits})
        while candidates := [
            (self.key(new), head)
            for head, left, right in rules
            if len(proofs[head]) < limits[head]
            for new in itertools.starmap(self.union, itertools.product(proofs[left], proofs[right]))
            if new is not None and not any(self.union(old, new) == new for old in proofs[head])
        ]:
            (*_, new), head = min(candidates)
            proofs[head].append(new)

    def roots(self, graph, k):
        proofs, wide = {0: [], TRUE: [()]}, k * k
        for node, kind in enumerate(graph.kinds.tolist()):
            if kind >= 0:
                proofs[node] = [((self.groups[kind], kind, 0),)] * (self.weights[kind] >= 0)
            elif kind == NOT:
                proofs[node], denied = [()], proofs[graph.left[graph.starts[node]]]
                for place, proof in enumerate(denied, 1):
                    proofs["so far"], proofs["fails"] = proofs[node], [((g, v, 1 - n),) for g, v, n in proof]
                    self.best([(node, "so far", "fails")], {node: k if place == len(denied) else wide}, proofs)
            elif node not in proofs:
                end = max(node + 1, graph.cycle_ends[node])
                limits = {each: wide if graph.kinds[each] == PRODUCT else k for each in range(node, end)}
                self.best(graph.derivations[graph.starts[node] : graph.starts[end]].tolist(), limits, proofs)
        return [[[(not n, v) for _, v, n in proof] for proof in proofs[root]] for root in graph.roots]


def random_problem(rng, far, negations=3, cyclic=True):
    """Layers of cycles and negations. With `far`, other inputs lie between those that the proofs share."""
    groups, weights = [], []
    for size in rng.choices([1, 1, 1, 2, 3], k=7):
        groups += [len(groups)] * size
        weights += [rng.choice([0.25, 0.125, rng.uniform(0.01, 0.3), -1.0 if size > 1 else 0.75]) for _ in range(size)]
    kinds, rules, usable = [OR, OR, *range(len(groups))], [], list(range(2, 2 + len(groups)))
    facts, roots = usable.copy(), []

    def node(kind, *pairs):
        kinds.append(kind)
        rules.extend((len(kinds) - 1, *pair) for pair in pairs)
        return len(kinds) - 1

    for fact in rng.sample(facts, 4) if far else ():
        between = [fact]
        for _ in range(rng.choice([WINDOW // 3, WINDOW - 1, WINDOW])):
            between.append(node(len(groups)))
            groups.append(len(groups))
            weights.append(-1.0)
        roots.append(node(OR, *((each, TRUE) for each in between)))
    for _ in range(rng.randint(1, 3)):
        usable += [
            node(NOT, (rng.choice(rng.choice([facts, facts, usable])), TRUE)) for _ in range(rng.randrange(negations))
        ]
        ring = [node(rng.choice([OR, OR, OR, PRODUCT])) for _ in range(rng.randint(2, 8))]
        if cyclic:
            rules += [(b, a, rng.choice(usable)) for a, b in itertools.pairwise([*ring, ring[0]])]
            rules += [(rng.choice(ring), rng.choice(ring + usable), rng.choice([*usable, *ring, TRUE])) for _ in ring]
        for place, head in enumerate([] if cyclic else ring):
            rules += [(head, rng.choice(usable + ring[:place]), rng.choice(usable)) for _ in range(rng.randint(1, 3))]
        usable.append(node(OR, *((rng.choice(ring + facts), rng.choice(usable)) for _ in range(rng.randint(1, 7)))))
    roots += [usable[-1], *rng.sample(usable, rng.randrange(2))]
    recording = Recording()
    recording.inputs.add(np.array(weights), str, np.array(groups))
    recording.nodes(len(kinds) - 2, np.array(kinds[2:]))
    recording.derive(*np.array(rules).T)
    return recording.graph(np.array(roots), [slice(None)])


@pytest.mark.parametrize("far", [False, True])
@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_the_kernel_keeps_the_proofs_that_the_definition_does(k, far):
    aims = 0
    for seed in seeds(25):
        graph, inputs = random_problem(random.Random(f"{seed} {k}"), far)
        expected = SlowSearch(inputs.groups.tolist(), inputs.weights.tolist()).roots(graph, k)
        found = PROVENANCES["topkproofs"]("topkproofs", k).proofs(graph, inputs.weights[None])
        assert found[0] == expected, seed
        aims += aimed(graph, *positioned(graph.kinds, inputs.groups, inputs.free)[:2])[0] is not graph
    assert aims


@pytest.mark.parametrize("set_words", [32, 1], ids=["exact sets", "folded sets"])
@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_linked_proofs_are_the_same_and_count_alike(k, cyclic, set_words, monkeypatch):
    provenance, compared = PROVENANCES["difftopkproofs"]("difftopkproofs", k), 0
    for seed in seeds(60):
        rng = random.Random(f"{seed} {k}")
        graph, inputs = random_problem(rng, set_words == 1 and seed % 2, negations=2, cyclic=cyclic)
        if not linked.can_be_linked(graph):
            continue
        weights = np.stack([inputs.weights, inputs.weights / 2])
        proofs, expected = provenance.proofs(graph, weights), provenance.prepare(graph, inputs)(weights, True)
        with monkeypatch.context() as patch:
            patch.setattr("pecten.provenance.proofs.top_k.is_better_linked", lambda *_: True)
            patch.setattr(linked, "MOST_SET_WORDS", set_words)
            patch.setattr(linked, "LARGE_CYCLE", seed % 8)
            patch.setattr(linked, "OUTPUT_WORDS", 0)
            assert provenance.proofs(graph, weights) == proofs, seed
            found = provenance.prepare(graph, inputs)(weights, True)
        np.testing.assert_allclose(found.values, expected.values, rtol=1e-12)
        np.testing.assert_allclose(found.backward(found.values), expected.backward(found.values), atol=1e-12)
        compared += 1
    assert compared > 5
