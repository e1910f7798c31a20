"""Generated networks in the manner of the UAI competitions' families. Each function gives a network and evidence."""

from itertools import combinations, pairwise, product

import numpy as np

from pecten.counting import Network

BINARY = ["0", "1"]


def drawn(network, random):
    """One world of a Bayesian network whose tables are in topological order."""
    world = {}
    for (*parents, child), table in network.factors:
        row = table[tuple(world[parent] for parent in parents)]
        world[child] = random.choice(len(row), p=row)
    return {name: network.states[name][state] for name, state in world.items()}


def from_formula(formula):
    """A Markov network with a table for each clause. A long clause is a chain of gates."""
    factors, count = [], formula.variables
    for begin, end in pairwise(formula.rows.starts.tolist()):
        literals = list(dict.fromkeys(formula.rows.literals[begin:end].tolist()))
        if len({literal >> 1 for literal in literals}) < len(literals):
            continue
        while len(literals) > 12:
            gate = np.zeros((2,) * 5)
            gate[..., 1] = 1
            gate[tuple(literal & 1 for literal in literals[:4])] = [1, 0]
            factors.append(([*(literal >> 1 for literal in literals[:4]), count], gate))
            literals, count = [*literals[4:], 2 * count], count + 1
        table = np.ones((2,) * len(literals))
        table[tuple(literal & 1 for literal in literals)] = 0
        factors.append(([literal >> 1 for literal in literals], table))
    weights = formula.weights or {}
    factors += [([v - 1], [float(weights[-v]), float(weights[v])]) for v in weights if v > 0]
    return Network(dict.fromkeys(range(count), BINARY), factors, bayesian=False), {}


def certain_grid(side, certain, seed=0):
    """A Bayesian network on a grid, in which a share of the rows have one outcome. The far corner is observed."""
    random, factors = np.random.default_rng(seed), []
    for row, column in product(range(side), repeat=2):
        parents = [f"{r}_{c}" for r, c in ((row - 1, column), (row, column - 1)) if min(r, c) >= 0]
        chances = random.uniform(0.05, 0.95, (2,) * len(parents))
        if parents and random.random() < certain:
            chances = chances.round()
        factors.append(([*parents, f"{row}_{column}"], np.stack([1 - chances, chances], axis=-1)))
    network = Network({scope[-1]: BINARY for scope, _ in factors}, factors)
    corner = factors[-1][0][-1]
    return network, {corner: drawn(network, random)[corner]}


def pedigree(people, loci, alleles=3, typed=0.6, seed=0):
    """Genetic linkage: two alleles at each locus of each person, and chains of selectors that say whose they are."""
    random, factors, same = np.random.default_rng(seed), [], np.eye(alleles)
    inherit = np.stack(np.broadcast_arrays(same[:, None], same[None]), axis=2)
    pairs = [(a, b) for a in range(alleles) for b in range(a, alleles)]
    genotype = np.array([[{a, b} == set(pair) for pair in pairs] for a, b in product(range(alleles), repeat=2)], float)
    genotype = genotype.reshape(alleles, alleles, -1)
    frequencies, seen = random.dirichlet(np.full(alleles, 3.0), loci), []
    for person in range(people):
        is_founder = person < 4 or random.random() < 0.2
        parents = None if is_founder else random.choice(np.arange(max(0, person - 10), person), 2, replace=False)
        is_typed = random.random() < typed
        for locus, side in product(range(loci), range(2)):
            allele, selector = f"a{person}_{locus}_{side}", f"s{person}_{locus}_{side}"
            if is_founder:
                factors.append(([allele], frequencies[locus]))
            else:
                earlier = [f"s{person}_{locus - 1}_{side}"] * (locus > 0)
                factors.append(([*earlier, selector], [[0.9, 0.1], [0.1, 0.9]] if locus else [0.5, 0.5]))
                factors.append(
                    ([f"a{parents[side]}_{locus}_0", f"a{parents[side]}_{locus}_1", selector, allele], inherit)
                )
            if side and is_typed:
                seen.append(f"g{person}_{locus}")
                factors.append(([f"a{person}_{locus}_0", allele, seen[-1]], genotype))
    network = Network({scope[-1]: range(np.shape(table)[-1]) for scope, table in factors}, factors)
    world = drawn(network, random)
    return network, {name: world[name] for name in seen}


def diagnosis(diseases, findings, causes, seed=0):
    """Findings are noisy ORs of diseases, written with a coin for each link as in Promedas. All are observed."""
    random = np.random.default_rng(seed)
    factors = [([f"d{d}"], [1 - p, p]) for d, p in enumerate(random.uniform(0.01, 0.15, diseases))]
    either = np.eye(2)[[[0, 1], [1, 1]]]
    for finding in range(findings):
        factors.append(([f"f{finding}_0"], [0.99, 0.01]))
        for link, disease in enumerate(random.choice(diseases, causes, replace=False)):
            strength = random.uniform(0.2, 0.9)
            factors.append(([f"d{disease}", f"c{finding}_{link}"], [[1, 0], [1 - strength, strength]]))
            factors.append(([f"f{finding}_{link}", f"c{finding}_{link}", f"f{finding}_{link + 1}"], either))
    network = Network({scope[-1]: BINARY for scope, _ in factors}, factors)
    world = drawn(network, random)
    return network, {f"f{finding}_{causes}": world[f"f{finding}_{causes}"] for finding in range(findings)}


def colouring(nodes, edges, colours, seed=0):
    """Neighbours must differ, and each node has its own liking for each colour."""
    random, pairs = np.random.default_rng(seed), list(combinations(range(nodes), 2))
    factors = [([node], random.uniform(0.5, 2, colours)) for node in range(nodes)]
    factors += [(pairs[at], 1 - np.eye(colours)) for at in random.choice(len(pairs), edges, replace=False)]
    return Network(dict.fromkeys(range(nodes), range(colours)), factors, bayesian=False), {}


def ising(side, coupling, seed=0):
    """A grid of spins with fields and couplings of either sign. No entry is 0."""
    random, cells = np.random.default_rng(seed), list(product(range(side), repeat=2))
    factors = [([cell], np.exp(random.uniform(-1, 1) * np.array([1, -1]))) for cell in cells]
    for (row, column), (down, right) in product(cells, ((1, 0), (0, 1))):
        if max(row + down, column + right) < side:
            table = np.exp(random.uniform(-coupling, coupling) * np.array([[1, -1], [-1, 1]]))
            factors.append(([(row, column), (row + down, column + right)], table))
    return Network(dict.fromkeys(cells, BINARY), factors, bayesian=False), {}


WIDE = {
    "grid 30, 75% certain": lambda: certain_grid(30, 0.75),
    "grid 50, 90% certain": lambda: certain_grid(50, 0.9),
    "pedigree of 30, 5 loci": lambda: pedigree(30, 5),
    "pedigree of 60, 3 loci": lambda: pedigree(60, 3, 5, 0.5),
    "diagnosis, 200 diseases": lambda: diagnosis(200, 100, 8),
    "colouring 40": lambda: colouring(40, 140, 4),
}
