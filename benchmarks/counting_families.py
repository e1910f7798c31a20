"""Generated formulas in the manner of the public families, for timing the counter on inputs that it has not seen."""

from itertools import combinations, pairwise, product
from random import Random

from pecten.counting import Formula


class Gates:
    """A Tseitin encoding under construction."""

    def __init__(self, seed):
        self.random, self.clauses, self.variables = Random(seed), [], 0

    def new(self):
        self.variables += 1
        return self.variables

    def sign(self, variable):
        return variable * self.random.choice((1, -1))

    def both(self, *inputs):
        out = self.new()
        self.clauses += [[-out, x] for x in inputs] + [[out, *(-x for x in inputs)]]
        return out

    def either(self, *inputs):
        return -self.both(*(-x for x in inputs))

    def differ(self, a, b):
        out = self.new()
        self.clauses += [[-out, a, b], [-out, -a, -b], [out, -a, b], [out, a, -b]]
        return out

    def add(self, first, second):
        total, carry = [self.differ(first[0], second[0])], self.both(first[0], second[0])
        for a, b in zip(first[1:], second[1:]):
            half = self.differ(a, b)
            total.append(self.differ(half, carry))
            carry = self.either(self.both(a, b), self.both(half, carry))
        return total

    def formula(self, weighted=(), show=None):
        weights = {v: round(self.random.uniform(0.05, 0.95), 4) for v in weighted}
        return Formula.cnf(self.clauses, self.variables, weights or None, show)


def grid_network(side, certain, seed=0):
    """A Bayesian network on a grid, in which a share of the nodes are functions of their parents."""
    g, chances = Gates(seed), []
    node = {cell: g.new() for cell in product(range(side), repeat=2)}
    for (row, column), own in node.items():
        parents = [node[cell] for cell in ((row - 1, column), (row, column - 1)) if cell in node]
        is_certain = parents and g.random.random() < certain
        for signs in product((1, -1), repeat=len(parents)):
            case = [sign * parent for sign, parent in zip(signs, parents)]
            if is_certain:
                g.clauses.append([*case, g.sign(own)])
            else:
                chances.append(g.new())
                g.clauses += [[*case, -chances[-1], own], [*case, chances[-1], -own]]
    g.clauses.append([own])
    return g.formula(chances)


def diagnosis(size, observed, seed=0):
    g = Gates(seed)
    causes = [g.new() for _ in range(size)]
    findings = [g.either(*g.random.sample(causes, 4)) for _ in range(size)]
    g.clauses += [[finding] for finding in findings[:observed]]
    return g.formula(causes)


def circuit_with_parities(inputs, gates, parities, seed=0, projected=False):
    g = Gates(seed)
    wires = [g.new() for _ in range(inputs)]
    for _ in range(gates):
        near = wires[-30:] + g.random.sample(wires[:inputs], 10)
        wires.append(g.both(*map(g.sign, g.random.sample(near, 2))))
    for _ in range(parities):
        a, b, c = g.random.sample(wires[inputs:], 3)
        g.clauses.append([g.differ(g.differ(a, b), c)])
    return g.formula(show=g.random.sample(wires, inputs) if projected else None)


def product_bits(width, fixed, seed=0):
    g = Gates(seed)
    a, b = ([g.new() for _ in range(width)] for _ in range(2))
    total = [g.both(bit, b[0]) for bit in a]
    for shift in range(1, width):
        total[shift:] = g.add(total[shift:], [g.both(bit, b[shift]) for bit in a[: width - shift]])
    g.clauses += [[g.sign(bit)] for bit in total[-fixed:]]
    return g.formula()


def random_clauses(variables, clauses, seed=0, shown=None):
    g = Gates(seed)
    names = [g.new() for _ in range(variables)]
    g.clauses = [[g.sign(v) for v in g.random.sample(names, 3)] for _ in range(clauses)]
    return g.formula(show=shown and names[:shown])


def exactly_one(g, literals):
    g.clauses += [list(literals), *([-a, -b] for a, b in combinations(literals, 2))]


def colouring(nodes, edges, seed=0):
    g = Gates(seed)
    colours = [[g.new() for _ in range(3)] for _ in range(nodes)]
    for own in colours:
        exactly_one(g, own)
    for first, second in g.random.sample(list(combinations(colours, 2)), edges):
        g.clauses += [[-a, -b] for a, b in zip(first, second)]
    return g.formula()


def queens(side):
    g = Gates(0)
    cells = {cell: g.new() for cell in product(range(side), repeat=2)}
    g.clauses += [[cells[row, column] for column in range(side)] for row in range(side)]
    for (a, b), (c, d) in combinations(cells, 2):
        if a == c or b == d or abs(a - c) == abs(b - d):
            g.clauses.append([-cells[a, b], -cells[c, d]])
    return g.formula()


def planning(facts, actions, steps, seed=0):
    """Parallel plans: actions need and change facts, and a fact changes only through an action."""
    g = Gates(seed)
    rules = [[g.sign(f) for f in g.random.sample(range(1, facts + 1), 3)] for _ in range(actions)]
    states = [{f: g.new() for f in range(1, facts + 1)} for _ in range(steps + 1)]
    states = [state | {-f: -v for f, v in state.items()} for state in states]
    for now, then in pairwise(states):
        taken = [(g.new(), rule) for rule in rules]
        for action, (needed, *changed) in taken:
            g.clauses += [[-action, now[needed]], [-action, now[-changed[0]]], *([-action, then[f]] for f in changed)]
        g.clauses += [[now[f], -then[f], *(action for action, rule in taken if f in rule[1:])] for f in now]
    g.clauses += [[states[0][g.sign(f)]] for f in range(1, facts + 1)]
    return g.formula()


def independent_sets(side):
    g = Gates(0)
    node = {cell: g.new() for cell in product(range(side), repeat=2)}
    g.clauses = [[-v, -node[n]] for (r, c), v in node.items() for n in ((r + 1, c), (r, c + 1)) if n in node]
    return g.formula()


FAMILIES = {
    "grid network 20, 50% certain": lambda: grid_network(20, 0.5),
    "grid network 24, 50% certain": lambda: grid_network(24, 0.5, 3),
    "diagnosis 70": lambda: diagnosis(70, 45),
    "circuit with parities, 40 inputs": lambda: circuit_with_parities(40, 400, 9),
    "circuit, projected": lambda: circuit_with_parities(32, 240, 3, 1, True),
    "multiplier 9": lambda: product_bits(9, 3),
    "random 60 by 150": lambda: random_clauses(60, 150),
    "random 150 by 590": lambda: random_clauses(150, 590),
    "random, projected": lambda: random_clauses(100, 250, 0, 16),
    "colouring 80": lambda: colouring(80, 140),
    "queens 10": lambda: queens(10),
    "planning": lambda: planning(18, 28, 9),
    "independent sets 14": lambda: independent_sets(14),
}
