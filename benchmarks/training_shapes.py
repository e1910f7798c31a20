"""Training steps of other shapes than those that Scallop's times are recorded for."""

import itertools
import time

from workloads import TASKS, Batch, Case, generator, grid_moves, random_arcs, register


def catalogue(items=50_000, kinds=200):
    """A large fixed database, of which each sample touches a few uncertain rows."""
    rng = generator(0)
    module = {
        "program": """
            type kind_of(item: i32, kind: i32), wider(kind: i32, wider: i32), seen(item: i32)
            rel within(item, kind) = kind_of(item, kind)
            rel within(item, wide) = within(item, kind), wider(kind, wide)
            rel answer(kind) = seen(item), within(item, kind), kind < 10
        """,
        "non_probabilistic": ["kind_of", "wider"],
        "facts": {
            "kind_of": list(enumerate(rng.randint(kinds, size=items).tolist())),
            "wider": [(kind, kind // 3) for kind in range(1, kinds)],
        },
        "output_mapping": list(range(10)),
    }

    def inputs(b):
        chosen = b.rng.randint(items, size=(b.size, 5, 1)).tolist()
        return {"seen": [list(zip(tags, map(tuple, rows))) for tags, rows in zip(b.sigmoid(b.size, 5), chosen)]}

    return module, inputs


def uncertain_catalogue(nodes=20_000):
    """The fixed database has probabilities of its own."""
    rng = generator(0)
    arcs = random_arcs(rng, nodes, 3 * nodes)
    module = {
        "program": """
            type arc(a: i32, b: i32), start(node: i32)
            rel near(a, c) = arc(a, b), arc(b, c)
            rel answer(c % 4) = start(a), near(a, c)
        """,
        "facts": {"arc": list(zip(rng.uniform(0.1, 0.9, len(arcs)).tolist(), arcs))},
        "output_mapping": list(range(4)),
    }

    def inputs(b):
        chosen = b.rng.randint(nodes, size=(b.size, 3, 1)).tolist()
        return {"start": [list(zip(tags, map(tuple, rows))) for tags, rows in zip(b.softmax(b.size, 3), chosen)]}

    return module, inputs


def cut_off(side=4):
    """Recursion under negation."""
    cells = side * side
    module = {
        "program": """
            type door(a: i32, b: i32), wall(cell: i32), cell(i32)
            rel reach(0) = not wall(0)
            rel reach(b) = reach(a), door(a, b), not wall(b)
            rel answer(c) = cell(c), not reach(c)
        """,
        "non_probabilistic": ["door", "cell"],
        "facts": {"door": [(a, b) for a, b, _ in grid_moves(side)], "cell": [(c,) for c in range(cells)]},
        "input_mappings": {"wall": range(cells)},
        "output_mapping": list(range(cells)),
    }
    return module, lambda b: {"wall": b.sigmoid(b.size, cells, bias=-1.0)}


def basket(slots=6):
    """A sum and a maximum over uncertain rows."""
    module = {
        "program": """
            type holds(slot: i32, price: i32)
            rel total(t) = t := sum[slot](price: holds(slot, price))
            rel dearest(p) = p := max(price: holds(_, price))
            rel answer(t - p) = total(t), dearest(p)
        """,
        "input_mappings": {"holds": {0: range(slots), 1: range(1, 4)}},
        "output_mapping": list(range(6 * slots)),
    }
    return module, lambda b: {"holds": b.sigmoid(b.size, slots, 3)}


def several_outputs():
    module = {
        "program": """
            type left(i32), right(i32)
            rel answer(a + b) = left(a), right(b)
            rel product(a * b) = left(a), right(b)
            rel same() = left(a), right(a)
        """,
        "input_mappings": {"left": range(10), "right": range(10)},
        "output_mappings": {"answer": list(range(19)), "product": list(range(82)), "same": ()},
    }
    return module, lambda b: {"left": b.softmax(b.size, 10), "right": b.softmax(b.size, 10)}


def queries(objects=20, names=200):
    """Wide tensors beside a list of facts, which says what little of them each sample needs."""
    module = {
        "program": """
            type family(name: i32, family: i32), name(object: i32, name: i32), beside(a: i32, b: i32)
            type asked(first: i32, second: i32)
            rel answer(o) = asked(f, g), family(n, f), name(o, n), beside(o, p), family(m, g), name(p, m)
        """,
        "non_probabilistic": ["family", "asked"],
        "facts": {"family": [(name, name // 4) for name in range(names)]},
        "input_mappings": {
            "name": {0: range(objects), 1: range(names)},
            "beside": {0: range(objects), 1: range(objects)},
        },
        "output_mapping": list(range(objects)),
    }
    return module, lambda b: {
        "name": b.softmax(b.size, objects, names),
        "beside": b.sigmoid(b.size, objects, objects, bias=-3.0),
        "asked": [[tuple(pair)] for pair in b.rng.randint(names // 4, size=(b.size, 2)).tolist()],
    }


def indexed_digits():
    """The sum of two digits as fact lists whose tags are indexed one by one, as scallopy's users often write it."""
    module, _ = TASKS["sum2"]()
    names = list(module.pop("input_mappings"))

    def inputs(b):
        tensors = {name: b.softmax(b.size, 10) for name in names}
        return {name: [[(p[i, d], (d,)) for d in range(10)] for i in range(b.size)] for name, p in tensors.items()}

    return module, inputs


def sudoku(side=4):
    """One constraint over many cells."""
    cells = list(itertools.product(range(side), repeat=2))
    module = {
        "program": """
            type digit(row: i32, column: i32, value: i32)
            rel clash() = digit(r, a, v), digit(r, b, v), a < b
            rel clash() = digit(a, c, v), digit(b, c, v), a < b
            rel answer() = not clash()
        """,
        "input_mappings": {"digit": [[(*cell, value) for value in range(side)] for cell in cells]},
        "output_mapping": (),
    }
    return module, lambda b: {"digit": b.softmax(b.size, len(cells), side)}


def shaped_step(task, provenance):
    """As `workloads.training_step`, for any number of outputs. Without a provenance, the layer has its default."""

    def build(api, seed, batch_size, options):
        arguments, make_inputs = task()
        arguments |= {} if "output_mappings" in arguments else {"output_relation": "answer"}
        layer = api.Module(provenance=provenance, **arguments, **options)

        def call(inputs):
            t0 = time.perf_counter()
            y = layer(**inputs)
            t1 = time.perf_counter()
            outputs = y.values() if isinstance(y, dict) else [y[1] if isinstance(y, tuple) else y]
            loss = sum((each * each).sum() for each in outputs)
            loss.backward()
            return loss.item(), {"forward": t1 - t0, "backward": time.perf_counter() - t1}

        return Case(lambda step: make_inputs(Batch(generator(seed, step), batch_size)), call, lambda x: {"loss": x})

    return build


for name, small, large, task, provenance in [
    ("batch_sum3_top3", 1, 1024, TASKS["sum3"], "difftopkproofs"),
    ("batch_maze_minmax", 1, 1024, TASKS["maze"], "diffminmaxprob"),
    ("batch_formula5_top3", 1, 1024, TASKS["formula5"], "difftopkproofs"),
    ("catalogue_top3", 8, 64, catalogue, "difftopkproofs"),
    ("uncertain_catalogue_top3", 8, 64, uncertain_catalogue, "difftopkproofs"),
    ("cut_off_top3", 8, 64, cut_off, "difftopkproofs"),
    ("cut_off_exact", 8, 64, cut_off, "diffexact"),
    ("basket_top3", 8, 64, basket, "difftopkproofs"),
    ("basket_addmult", 8, 64, basket, "diffaddmultprob"),
    ("several_outputs_top3", 8, 64, several_outputs, "difftopkproofs"),
    ("queries_addmult", 8, 64, queries, "diffaddmultprob"),
    ("queries_top3", 8, 64, queries, "difftopkproofs"),
    ("indexed_digits_top3", 8, 64, indexed_digits, "difftopkproofs"),
    ("sudoku_top3", 8, 64, sudoku, "difftopkproofs"),
    ("sum4_default", 8, 64, TASKS["sum4"], None),
    ("formula5_default", 8, 64, TASKS["formula5"], None),
    ("kinship_default", 8, 64, TASKS["kinship"], None),
    ("formula7_exact", 8, 64, TASKS["formula7"], "diffexact"),
]:
    register(name, "training_shapes", small, large, "info", shaped_step(task, provenance))
