"""Random graphs of several families, and their probabilities from every world in turn."""

import itertools

import numpy as np

from pecten.graph.nodes import NOT, OR, PRODUCT, TRUE
from pecten.graph.recording import Recording


class Maker:
    def __init__(self, seed):
        self.random, self.recording, self.worlds = np.random.default_rng(seed), Recording(), 1
        self.made = []

    def group(self, size=1):
        """Exclusive inputs, which sometimes sum to 1."""
        weights = self.random.dirichlet(np.ones(size + (size == 1 or self.random.random() < 0.5)))[:size]
        self.worlds *= size + 1
        nodes = self.recording.nodes(size, self.recording.inputs.add(weights, str, np.zeros(size, int))).tolist()
        self.made += nodes
        return nodes

    def gate(self, kind, left, right=TRUE):
        return int(self.recording.gates(kind, np.array([left]), right)[0])

    def any_of(self, terms):
        head = self.recording.nodes(1)
        for term in terms:
            *others, last = self.random.permutation(term).tolist()
            product = others[0] if others else TRUE
            for factor in others[1:]:
                product = self.gate(PRODUCT, product, factor)
            self.recording.derive(head, product, last)
        self.made.append(int(head[0]))
        return self.made[-1]

    def pick(self, nodes, negated=0.2):
        node = nodes[self.random.integers(len(nodes))]
        return self.gate(NOT, node) if self.random.random() < negated else node


def chain(maker):
    """States that exclude each other, but for a stray term now and then."""
    random, states = maker.random, maker.group(2)
    while maker.worlds < 1000:
        size, terms = int(random.integers(2, 4)), {}
        shared = maker.group(2) if random.random() < 0.5 else None
        for state in states:
            for move in shared or maker.group(2):
                if random.random() < 0.9:
                    terms.setdefault(random.integers(size), []).append([state, move])
        if random.random() < 0.3:
            terms.setdefault(0, []).append([maker.pick(maker.made), maker.pick(states)])
        seen = maker.group() if random.random() < 0.3 else []
        states = [maker.any_of([term + seen * int(key == 0) for term in own]) for key, own in terms.items()] or states
    maker.any_of([[state] for state in states])


def network(maker):
    random, variables = maker.random, [maker.group(2)]
    while maker.worlds < 300:
        parents = [variables[each] for each in set(random.integers(len(variables), size=2))]
        rows = [
            (list(values), maker.group(2) if maker.worlds < 3000 else [TRUE]) for values in itertools.product(*parents)
        ]
        variables.append(
            [maker.any_of([[*values, *row[value:][:1]] for values, row in rows if row[value:]]) for value in (0, 1)]
        )


def functions(maker):
    """Variables that are functions of others, several of them of the same ones."""
    random, variables = maker.random, [maker.group(3), maker.group(3)]
    for _ in range(4):
        parents = [variables[each] for each in set(random.integers(len(variables), size=2))]
        for _ in range(2):
            terms = {}
            for values in itertools.product(*parents):
                terms.setdefault(random.integers(3), []).append(list(values))
            variables.append([maker.any_of(own) for own in terms.values()])
    maker.any_of([[state, *maker.group()] for state in variables[-1]] + [[variables[-2][0], variables[-3][0]]])


def hierarchy(maker):
    """The terms of a safe query, written out. Now and then one of them is not safe."""

    def terms(depth):
        if not depth or maker.worlds > 2000:
            return [[]]
        owners = maker.group(int(maker.random.choice([1, 1, 2]))) + maker.group()
        return [[owner, *rest] for owner in owners for rest in terms(depth - maker.random.integers(1, depth + 1))]

    found = terms(3)
    if maker.random.random() < 0.3:
        found.append([maker.pick(maker.made), maker.pick(maker.made)])
    maker.any_of([found[each] for each in maker.random.permutation(len(found))])


def tangle(maker):
    random = maker.random
    while maker.worlds < 1000:
        maker.group(int(random.choice([1, 1, 1, 2, 3])))
    for _ in range(random.integers(2, 9)):
        pool = maker.made[-random.integers(4, 20) :]
        maker.any_of([[maker.pick(pool) for _ in range(random.integers(1, 4))] for _ in range(random.integers(1, 5))])


def cycle(maker):
    random = maker.random
    while maker.worlds < 1000:
        maker.group(int(random.choice([1, 1, 1, 2])))
    conditions, members = [maker.pick(maker.made) for _ in range(12)], maker.recording.nodes(5)
    maker.recording.derive(members[:1], conditions[0])
    for condition in conditions[1:]:
        other = random.choice(members) if random.random() < 0.1 else condition
        maker.recording.derive(random.choice(members, 1), random.choice(members), other)
    maker.made += members.tolist()
    maker.any_of([[maker.pick(members.tolist(), 0.5), maker.pick(maker.made)] for _ in range(2)])


ACYCLIC = [chain, network, functions, hierarchy, tangle]


def random_graph(family, seed, queries=4):
    """(graph, weights). The last root is the condition, which is TRUE for half the seeds."""
    maker = Maker(seed)
    family(maker)
    roots = [maker.made[-1], *(maker.pick(maker.made) for _ in range(queries - 1))]
    condition = TRUE
    if seed % 2:
        condition = maker.gate(OR, maker.pick(maker.made[-4:], 0.4), maker.pick([TRUE, *maker.made[-6:]], 0))
    graph, inputs = maker.recording.graph(np.array([*roots, condition]), [slice(None)])
    return graph, inputs.weights


def truth_table(graph, weights):
    """(whether each node holds in each world, the probability of each world)."""
    options = []
    for group in np.unique(graph.groups):
        members = np.flatnonzero(graph.groups == group)
        options.append((np.append(-1, members), np.append(1 - weights[members].sum(), weights[members])))
    places = np.indices([len(members) for members, _ in options]).reshape(len(options), -1)
    chosen = np.array([members[own] for (members, _), own in zip(options, places)])
    chances = np.prod([each[own] for (_, each), own in zip(options, places)], axis=0)
    holds, first = np.zeros((len(graph.kinds), len(chances)), bool), 2
    holds[TRUE] = True
    while first < len(graph.kinds):
        end = max(first + 1, graph.cycle_ends[first])
        for node in list(range(first, end)) * (end - first):
            for term in range(graph.starts[node], graph.starts[node + 1]):
                holds[node] |= holds[graph.left[term]] & holds[graph.right[term]]
        if graph.kinds[first] >= 0:
            holds[first] = (chosen == graph.kinds[first]).any(0)
        elif graph.kinds[first] == NOT:
            holds[first] = ~holds[first]
        first = end
    return holds, chances


def joint_probabilities(graph, weights):
    """Of each root together with the last."""
    holds, chances = truth_table(graph, weights)
    return (holds[graph.roots] & holds[graph.roots[-1]]) @ chances
