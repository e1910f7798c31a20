"""Random graphs that nearly have a structure which can be proved. A few stray terms spoil it, mostly far away."""

import itertools

import numpy as np

from pecten.graph.nodes import NOT, OR, PRODUCT, TRUE
from pecten.graph.recording import Recording


class _Maker:
    def __init__(self, random, gates):
        self.random, self.gates, self.recording = random, gates, Recording()
        self.stray_share = random.choice([0, 0.5, 2, 10]) / gates
        self.inputs, self.made, self.rows = [], [], []
        self._spare = []

    @property
    def has_room(self):
        return len(self.made) < self.gates and len(self.rows) < 40 * self.gates

    def one_of(self, options):
        return options[self.random.integers(len(options))]

    def group(self, size=1):
        variables = self.recording.inputs.add(np.zeros(size), str, np.zeros(size, int))
        nodes = self.recording.nodes(size, variables).tolist()
        self.inputs += nodes
        return nodes

    def shuffled_input(self):
        """The order in which it was declared says nothing of where it is used."""
        if not self._spare:
            self._spare = self.random.permutation([self.group()[0] for _ in range(64)]).tolist()
        return self._spare.pop()

    def gate(self, kind, left, right=TRUE):
        head = int(self.recording.nodes(1, kind)[0])
        self.rows.append((head, left, right))
        return head

    def literal(self, nodes, negated=0.2):
        node = self.one_of(nodes)
        return self.gate(NOT, node) if self.random.random() < negated else node

    def any_of(self, terms, head=None):
        terms = [list(term) for term in terms]
        if self.random.random() < self.stray_share:
            stray = self.literal(self.one_of([self.inputs, self.inputs[-30:], self.made[-50:] or self.inputs]))
            terms.append([stray, *self.one_of(terms)[1:]]) if self.random.random() < 0.5 else terms[-1].append(stray)
        head = int(self.recording.nodes(1)[0]) if head is None else head
        for last, *others in terms:
            product = others[0] if others else TRUE
            for factor in others[1:]:
                product = self.gate(PRODUCT, product, factor)
            self.rows.append((head, product, last))
        self.made.append(head)
        return head


def chain(maker):
    """States that exclude each other, some of them very many."""
    random, states, most = maker.random, maker.group(2), maker.one_of([3, 6, 50])
    while maker.has_room:
        size, terms = int(random.integers(2, most + 1)), {}
        shared = maker.group(int(random.integers(2, 5))) if random.random() < 0.5 else None
        for state in states:
            for move in shared or maker.group(2):
                terms.setdefault(random.integers(size), []).append([state, move])
        seen = maker.group() if random.random() < 0.2 else []
        states = [maker.any_of([term + seen * int(key == 0) for term in own]) for key, own in terms.items()]


def network(maker):
    random, variables, window = maker.random, [maker.group(2)], maker.one_of([2, 4, 10])
    while maker.has_room:
        near, values = variables[-window:], int(random.integers(2, 4))
        parents = [near[each] for each in set(random.integers(len(near), size=maker.one_of([1, 2, 2, 4])))]
        rows = [(list(own), maker.group(values)) for own in itertools.product(*parents)]
        variables.append([maker.any_of([[*own, draw[value]] for own, draw in rows]) for value in range(values)])


def functions(maker):
    """Several functions of the same variables, with their values in order or mixed."""
    random, variables = maker.random, [maker.group(maker.one_of([3, 8]))]
    while maker.has_room:
        variables.append(maker.group(maker.one_of([2, 3, 9])))
        rows, gates = list(itertools.product(variables[-1], maker.one_of(variables[-4:-1]))), []
        for function in range(random.integers(2, 4)):
            values = random.integers(maker.one_of([2, 3, 45]), size=len(rows))
            gates += [(function, [rows[i] for i in np.flatnonzero(values == each)]) for each in np.unique(values)]
        made = {}
        for place in random.permutation(len(gates)) if random.random() < 0.3 else range(len(gates)):
            made.setdefault(gates[place][0], []).append(maker.any_of(gates[place][1]))
        variables += made.values()
        if random.random() < 0.5:
            maker.any_of([[maker.one_of(own), *maker.group()] for own in made.values()])


def formula(maker):
    """Each input stands once, in a tree that is deep or wide."""
    random, is_deep = maker.random, maker.random.random() < 0.4
    new = maker.shuffled_input if random.random() < 0.5 else lambda: maker.group()[0]
    free = [new() for _ in range(8)]

    def taken():
        if not free or random.random() < 0.35:
            return maker.literal([new()])
        return maker.literal([free.pop(-1 if is_deep else random.integers(len(free)))])

    while maker.has_room:
        free += [new() for _ in range(maker.one_of([0, 0, 12]))]
        count = maker.one_of([1, 2, 2, 3, 3, 30])
        free.insert(
            len(free), maker.any_of([[taken() for _ in range(maker.one_of([1, 2, 2, 3]))] for _ in range(count)])
        )
    maker.any_of([[node, new()] for node in free])


def hierarchy(maker):
    """The terms of safe queries, written out."""

    def terms(depth):
        if not depth:
            return [[]]
        owners = [node for _ in range(maker.one_of([1, 2, 3, 6])) for node in maker.group(maker.one_of([1, 1, 1, 2]))]
        own = [[owner, *rest] for owner in owners for rest in terms(depth - maker.random.integers(1, depth + 1))]
        if depth == 2 and maker.random.random() < 0.3:
            return [[*term, other] for other in maker.group() + maker.group() for term in own]
        return own

    maker.stray_share *= 10
    while len(maker.rows) < 4 * maker.gates:
        found = terms(maker.one_of([2, 3, 4]))
        maker.any_of([maker.random.permutation(found[each]) for each in maker.random.permutation(len(found))])
    maker.any_of([[node] for node in maker.made])


def band(maker):
    """Anything at all, among neighbours."""
    random, window, pool = maker.random, maker.one_of([4, 7, 12]), maker.group(2)
    while maker.has_room:
        pool += maker.group(maker.one_of([1, 1, 2, 3]))
        lengths = [maker.one_of([1, 2, 2, 2, 3, 3, 20]) for _ in range(random.integers(1, 5))]
        pool.append(maker.any_of([[maker.literal(pool[-window:], 0.3) for _ in range(each)] for each in lengths]))


def cycles(maker):
    """Rings with chords, each of which reads those before it."""
    random, earlier = maker.random, maker.group(2)
    while maker.has_room:
        members = maker.recording.nodes(maker.one_of([3, 10, 60])).tolist()
        links = [maker.literal(maker.group(maker.one_of([1, 1, 2]))) for _ in members]
        for place, member in enumerate(members):
            terms = [[members[place - 1], links[place]], [members[(place + 1) % len(members)], links[place - 1]]]
            if random.random() < 0.2:
                terms.append([members[place - 2], maker.one_of([members[place - 3], *maker.group()])])
            if place == 0 or random.random() < 0.05:
                terms.append([maker.literal(earlier), *maker.group()])
            share, maker.stray_share = maker.stray_share, 0  # A stray term might negate its own cycle.
            maker.any_of(terms, member)
            maker.stray_share = share
        earlier = [maker.any_of([[maker.literal(members), maker.literal(members)]]), members[-1]]


FAMILIES = [chain, network, functions, formula, formula, hierarchy, band, cycles]


def medium_graph(random, most_gates):
    """(the name of its family, the graph). Its last root is a conjunction that may serve as evidence."""
    maker = _Maker(random, int(np.exp(random.uniform(np.log(20), np.log(most_gates)))))
    family = maker.one_of(FAMILIES)
    family(maker)
    pool = maker.one_of([maker.made, maker.made[-20:], maker.made + maker.inputs])
    roots = [maker.made[-1], *(maker.literal(pool) for _ in range(maker.one_of([0, 0, 2, 12, 60])))]
    condition = TRUE
    for _ in range(maker.one_of([0, 1, 1, 3])):
        condition = maker.gate(OR, maker.literal(maker.one_of([maker.made, maker.made[-5:]]), 0.5), condition)
    heads, left, right = np.array(maker.rows).T
    maker.recording.derive(heads, left, right)
    return family.__name__, maker.recording.graph(np.array([*roots, condition]), [slice(None)])[0]
