"""The workloads: seeded inputs and the calls that are timed.

A workload's `build(api, seed, n, options)` returns a `Case`. `api` is the module under
test, and `n` is the workload's small or large size.
"""

import itertools
import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

PROGRAMS = Path(__file__).parent / "programs"


@dataclass
class Case:
    prepare: Callable  # call number -> inputs; not timed
    call: Callable  # inputs -> (result, {phase: seconds}); timed
    checksum: Callable  # result -> {name: number}; not timed
    problem: tuple | None = None  # (text, facts, output, settings), if a call solves just that


@dataclass
class Workload:
    group: str
    sizes: dict
    check: str  # "exact", "close" (to rounding) or "info" (engines may rightly differ)
    build: Callable


WORKLOADS = {}


def register(name, group, small, large, check, build):
    WORKLOADS[name] = Workload(group, {"small": small, "large": large}, check, build)


def source(name):
    return (PROGRAMS / f"{name}.scl").read_text()


def generator(*keys):
    # RandomState, unlike default_rng, promises the same stream in every NumPy version.
    return np.random.RandomState(list(keys))


def rows(*columns):
    return list(zip(*(np.asarray(c).tolist() for c in columns)))


def distinct(tuples):
    return list(dict.fromkeys(tuples))


# ---------------------------------------------------------------- calibration


def calibrate(api, seed, n, options):
    values = generator(0).rand(n)

    def call(_):
        start = time.perf_counter()
        np.sort(values, kind="stable")  # the default sort depends on the CPU's vector units
        sorted_at = time.perf_counter()
        state, seen = 1, {}
        for i in range(n):
            state = (state * 48271 + i) % 2147483647
            seen[state & 4095] = i
        return state, {"sort": sorted_at - start, "loop": time.perf_counter() - sorted_at}

    return Case(lambda _: None, call, lambda state: {"state": state})


register("calibrate", "calibration", 2_000_000, 2_000_000, "exact", calibrate)


# ---------------------------------------------------------------- discrete and probabilistic


def solve(api, text, facts, output, **settings):
    """What a user pays for one answer: a new context, loaded, run and read out."""
    t0 = time.perf_counter()
    ctx = api.ScallopContext(**settings)
    ctx.add_program(f"{text}\nquery {output}")
    for relation, tuples in facts.items():
        ctx.add_facts(relation, tuples)
    t1 = time.perf_counter()
    ctx.run()
    t2 = time.perf_counter()
    result = list(ctx.relation(output))
    return result, {"load": t1 - t0, "run": t2 - t1, "read": time.perf_counter() - t2}


def tuple_checksum(result):
    return {"tuples": len(result), "crc_sum": sum(zlib.crc32(repr(t).encode()) for t in result)}


def probability_checksum(result):
    return {"tuples": len(result), "prob_sum": math.fsum(p for p, _ in result)}


def one_shot(program, output, make_facts, **settings):
    def build(api, seed, n, options):
        text, facts = source(program), make_facts(generator(seed), n)
        return Case(
            lambda _: facts,
            lambda given: solve(api, text, given, output, **settings),
            probability_checksum if settings else tuple_checksum,
            (text, facts, output, settings),
        )

    return build


def random_arcs(rng, nodes, count):
    return distinct(t for t in rows(*rng.randint(nodes, size=(2, count))) if t[0] != t[1])


def sparse_graph(rng, n):
    return {"arc": random_arcs(rng, n, 2 * n)}


def chain(rng, n):
    order = rng.permutation(n)
    return {"arc": rows(order[:-1], order[1:])}


def tree(rng, n):
    kids = np.arange(1, n)
    return {"child_of": rows(kids, (rng.rand(n - 1) * kids).astype(int))}


def pointer_statements(rng, n):
    """Modules of 100 variables, so that the work grows evenly with `n`."""

    def pairs(per_variable):
        dst = rng.randint(n, size=int(n * per_variable))
        return distinct(rows(dst, dst // 100 * 100 + rng.randint(100, size=len(dst))))

    return {"takes_address": pairs(0.4), "copies": pairs(0.7), "loads": pairs(0.2), "stores": pairs(0.2)}


def skewed_graph(rng, n):
    """About `n` arcs, with a few nodes of high degree."""
    nodes = n // 10
    ends = rng.permutation(nodes)[(rng.rand(2, n) ** 2 * nodes).astype(int)]
    return {"arc": distinct(t for t in rows(*np.sort(ends, axis=0)) if t[0] != t[1])}


def sales(rng, n):
    return {"sale": rows(rng.permutation(n), rng.randint(1000, size=n), rng.randint(1, 500, size=n))}


def faulty_network(rng, n):
    arcs = random_arcs(rng, n, 2 * n)
    return {
        "arc": distinct(arcs + [(v, u) for u, v in arcs[: n // 4]]),
        "faulty": rows(rng.permutation(n)[: n // 100]),
        "shielded": rows(rng.permutation(n)[: 2 * n // 5]),
    }


def people(rng, n):
    syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]

    def names():
        parts = rng.randint(len(syllables), size=(n, 4)).tolist()
        lengths = rng.randint(2, 5, size=n).tolist()
        return ["".join(syllables[i] for i in p[:k]).title() for p, k in zip(parts, lengths)]

    return {
        "person": list(zip(range(n), names(), names())),
        "region": [(s, code) for code, s in enumerate(syllables)],
    }


def terms(rng, n):
    def term(depth):
        if depth == 0:
            return f"Lit({rng.randint(100)})"
        shape = rng.randint(5)
        if shape == 0:
            return f"Flip({term(depth - 1)})"
        return f"{'Plus' if shape < 3 else 'Times'}({term(depth - 1)}, {term(depth - 1)})"

    return {"job": [(i, term(6)) for i in range(n)]}


def tiny_programs(api, seed, n, options):
    """`n` contexts per call, each with its own program text."""
    text = source("tiny")

    def prepare(step):
        rng = generator(seed, step)
        staff = (tree(rng, 12)["child_of"] for _ in range(n))
        return [f"{text}rel reports_to = {{{', '.join(map(str, s))}}}" for s in staff]

    def call(texts):
        return [row for t in texts for row in solve(api, t, {}, "team")[0]], {}

    return Case(prepare, call, tuple_checksum)


def uncertain(rng, tuples, low=0.1, high=0.9):
    return list(zip(rng.uniform(low, high, len(tuples)).tolist(), tuples))


def uncertain_graph(rng, n):
    return {"arc": uncertain(rng, random_arcs(rng, n, 2 * n))}


def uncertain_islands(rng, n):
    """`n` separate graphs of 10 nodes. On one larger graph the cost swings widely with the seed."""
    arcs = [(10 * i + u, 10 * i + v) for i in range(n) for u, v in random_arcs(rng, 10, 20)]
    return {"arc": uncertain(rng, arcs)}


def uncertain_dag(rng, n):
    src = np.repeat(np.arange(n), 3)
    arcs = distinct(t for t in rows(src, src + rng.randint(1, 30, size=len(src))) if t[1] < n)
    return {"arc": uncertain(rng, arcs, 0.1, 0.5)}


def guests(rng, n):
    return {"attends": uncertain(rng, list(itertools.product(range(n), range(8))))}


for name, small, large, program, output, make_facts in [
    ("closure_random", 150, 600, "closure", "reach", sparse_graph),
    ("closure_chain", 120, 350, "closure", "reach", chain),
    ("same_generation", 500, 1800, "same_generation", "peer", tree),
    ("points_to", 1000, 10_000, "points_to", "may_point", pointer_statements),
    ("triangles", 5000, 50_000, "triangles", "triangle", skewed_graph),
    ("group_by", 30_000, 1_000_000, "group_by", "summary", sales),
    ("negation", 5000, 80_000, "negation", "one_way", faulty_network),
    ("strings", 10_000, 200_000, "strings", "badge", people),
    ("adt_eval", 50, 700, "terms", "outcome", terms),
]:
    register(name, "discrete", small, large, "exact", one_shot(program, output, make_facts))
register("tiny_programs", "discrete", 20, 300, "exact", tiny_programs)

for name, small, large, check, program, output, make_facts, settings in [
    ("reach_minmax", 100, 450, "close", "closure", "reach", uncertain_graph, {"provenance": "minmaxprob"}),
    ("reach_addmult_dag", 200, 800, "info", "closure", "reach", uncertain_dag, {"provenance": "addmultprob"}),
    ("reach_top3", 40, 100, "info", "closure", "reach", uncertain_graph, {"provenance": "topkproofs", "k": 3}),
    ("reach_top10", 2, 16, "info", "closure", "reach", uncertain_islands, {"provenance": "topkproofs", "k": 10}),
    ("count_top3", 50, 1000, "info", "attendance", "heads", guests, {"provenance": "topkproofs", "k": 3}),
]:
    register(name, "probabilistic", small, large, check, one_shot(program, output, make_facts, **settings))


# ---------------------------------------------------------------- differentiable
#
# A task returns the Module's arguments and a function (Batch -> forward arguments).


class Batch:
    """Stands in for the neural network: new distributions, as leaves that collect gradients."""

    def __init__(self, rng, size):
        self.rng, self.size, self.leaves = rng, size, []

    def _leaf(self, probabilities):
        import torch

        self.leaves.append(torch.tensor(probabilities, dtype=torch.float32, requires_grad=True))
        return self.leaves[-1]

    def softmax(self, *shape):
        scores = np.exp(2 * self.rng.randn(*shape))
        return self._leaf(scores / scores.sum(-1, keepdims=True))

    def sigmoid(self, *shape, bias=0.0):
        return self._leaf(1 / (1 + np.exp(-2 * self.rng.randn(*shape) - bias)))


def digits(count, head, outputs):
    """One rule over `count` digits d0, d1, ...; `head` follows `rel answer`."""
    names = [f"digit{i}" for i in range(count)]
    body = " and ".join(f"{name}(d{i})" for i, name in enumerate(names))
    program = "".join(f"type {name}(i32)\n" for name in names) + f"rel answer({head}) = {body}"
    module = {
        "program": program,
        "input_mappings": {name: range(10) for name in names},
        "output_mapping": list(outputs),
    }
    return module, lambda b: {name: b.softmax(b.size, 10) for name in names}


def digit_sum(count):
    return digits(count, " + ".join(f"d{i}" for i in range(count)), range(9 * count + 1))


def two_numbers():
    module, inputs = digits(4, "", range(199))
    return {**module, "program": source("two_numbers")}, inputs


def count_threes():
    module = {
        "program": "type shows(slot: i32, digit: i32)\nrel answer(n) = n := count(s: shows(s, 3))",
        "input_mappings": {"shows": {0: range(8), 1: range(10)}},
        "output_mapping": list(range(9)),
    }
    return module, lambda b: {"shows": b.softmax(b.size, 8, 10)}


def not_3_or_4():
    module = {
        "program": "type shows(digit: i32)\nrel answer() = not shows(3) and not shows(4)",
        "input_mappings": {"shows": range(10)},
        "output_mapping": (),
    }
    return module, lambda b: {"shows": b.softmax(b.size, 10)}


def formula(length, keep=5):
    """The `keep` likeliest glyphs at each position, mutually exclusive; outputs are open-ended."""
    module = {"program": source("formula"), "non_probabilistic": ["width"]}
    positions = [i for i in range(length) for _ in range(keep)]
    exclusive = [list(range(i * keep, (i + 1) * keep)) for i in range(length)]

    def inputs(b):
        top = b.softmax(b.size, length, 14).topk(keep)
        glyphs = [
            list(zip(p.unbind(), zip(positions, c.tolist())))
            for p, c in zip(top.values.flatten(1), top.indices.flatten(1))
        ]
        return {"glyph": glyphs, "width": [[(length,)]] * b.size, "disjunctions": {"glyph": [exclusive] * b.size}}

    return module, inputs


def grid_moves(side):
    """(from, to, heading) for every pair of neighbouring cells."""
    return [
        (y * side + x, (y + dy) * side + x + dx, heading)
        for y, x in itertools.product(range(side), repeat=2)
        for heading, (dx, dy) in enumerate([(0, -1), (1, 0), (0, 1), (-1, 0)])
        if 0 <= x + dx < side and 0 <= y + dy < side
    ]


def grid_link(side=6):
    strokes = [(a, b) for a, b, _ in grid_moves(side) if a < b]
    module = {
        "program": source("grid_link"),
        "input_mappings": {"stroke": strokes, "marked": range(side * side)},
        "output_mapping": (),
    }
    return module, lambda b: {"stroke": b.sigmoid(b.size, len(strokes)), "marked": b.softmax(b.size, side * side)}


def maze(side=5):
    cells = side * side
    module = {
        "program": source("maze"),
        "non_probabilistic": ["door"],
        "facts": {"door": grid_moves(side)},
        "input_mappings": {name: range(cells) for name in ("player", "flag", "trap")},
        "output_mapping": list(range(4)),
    }
    return module, lambda b: {
        "player": b.softmax(b.size, cells),
        "flag": b.softmax(b.size, cells),
        "trap": b.sigmoid(b.size, cells, bias=-1.5),
    }


KINDS = [
    "child",
    "parent",
    "sibling",
    "spouse",
    "grandchild",
    "grandparent",
    "nibling",
    "pibling",
    "child_in_law",
    "parent_in_law",
]
KIND_CHAINS = """
    child child grandchild, child sibling child, child spouse child_in_law, child parent spouse,
    child pibling sibling, child grandparent parent, parent parent grandparent, parent child sibling,
    parent sibling pibling, parent spouse parent, sibling sibling sibling, sibling parent parent,
    sibling child nibling, sibling grandparent grandparent, sibling pibling pibling, spouse child child,
    spouse parent parent_in_law, spouse grandchild grandchild, grandchild sibling grandchild,
    grandparent spouse grandparent, nibling sibling nibling, child_in_law child grandchild
"""


def kinship():
    """Stories of 2 to 10 links. A tie is numbered 2 * kind + gender, which makes 20."""
    kinds = [[KINDS.index(word) for word in entry.split()] for entry in KIND_CHAINS.split(",")]
    chains = [(2 * a + g, 2 * b + h, 2 * c + h) for a, b, c in kinds for g in (0, 1) for h in (0, 1)]
    module = {
        "program": source("kinship"),
        "non_probabilistic": ["chains", "asked"],
        "facts": {"chains": chains},
        "output_mapping": list(range(20)),
    }

    def inputs(b):
        stated, asked = [], []
        for sample in range(b.size):
            links = 2 + sample % 9
            cast = [f"person{i}" for i in b.rng.permutation(100)[: links + 1]]
            tuples = [(x, y, tie) for x, y in itertools.pairwise(cast) for tie in range(20)]
            stated.append(list(zip(b.softmax(links, 20).flatten().unbind(), tuples)))
            asked.append([(cast[0], cast[-1])])
        return {"stated": stated, "asked": asked}

    return module, inputs


TRAITS = {
    "colour": ["red", "orange", "yellow", "green", "blue", "violet", "black", "white"],
    "shape": ["box", "ball", "cone"],
    "finish": ["matte", "glossy"],
    "bulk": ["little", "big"],
}
SIDES = ["left", "behind"]


def scene():
    """Scenes of 4 to 10 things, each with its own question."""
    values = [v for options in TRAITS.values() for v in options]
    certain = ["thing", "op_all", "op_keep", "op_beside", "op_both", "ask_count", "ask_any", "ask_trait"]
    module = {
        "program": source("scene"),
        "non_probabilistic": certain,
        "output_mapping": [str(n) for n in range(11)] + ["true", "false"] + values,
    }

    def sample(b, index):
        def pick(options):
            return options[b.rng.randint(len(options))]

        things = range(4 + index % 7)
        facts = {name: [] for name in [*certain, "looks"]}
        facts["thing"] = [(o,) for o in things]
        for trait, options in TRAITS.items():
            tuples = [(o, trait, v) for o in things for v in options]
            facts["looks"] += zip(b.softmax(len(things), len(options)).flatten().unbind(), tuples)
        pairs = [(side, o, p) for side in SIDES for o, p in itertools.permutations(things, 2)]
        facts["placed"] = list(zip(b.sigmoid(len(pairs)).unbind(), pairs))

        steps = itertools.count()

        def op(name, *args):
            step = next(steps)
            facts[name].append((step, *args))
            return step

        def branch():
            return op("op_beside", op("op_keep", op("op_all"), pick(values)), pick(SIDES))

        last = op("op_keep", op("op_both", branch(), branch()) if index % 2 else branch(), pick(values))
        ask = ["ask_count", "ask_any", "ask_trait"][index % 3]
        facts[ask].append((last, pick(list(TRAITS))) if ask == "ask_trait" else (last,))
        return facts

    def inputs(b):
        samples = [sample(b, i) for i in range(b.size)]
        return {name: [s[name] for s in samples] for name in samples[0]}

    return module, inputs


def training_step(task, provenance):
    def build(api, seed, batch_size, options):
        import torch

        arguments, make_inputs = task()
        layer = None

        def prepare(step):
            batch = Batch(generator(seed, step), batch_size)
            return make_inputs(batch), batch.leaves

        def call(prepared):
            nonlocal layer
            inputs, leaves = prepared
            if layer is None:  # so the first call pays for compilation
                layer = api.Module(provenance=provenance, k=3, output_relation="answer", **arguments, **options)
            t0 = time.perf_counter()
            y = layer(**inputs)
            t1 = time.perf_counter()
            if "output_mapping" in arguments:
                loss = (y * y * torch.linspace(1, 2, y.numel()).reshape(y.shape)).sum()
            else:  # (tuples, probabilities), in an order of the engine's choosing
                y = y[1]
                loss = (y * y).sum()
            loss.backward()
            return (y.detach(), loss.item(), leaves), {"forward": t1 - t0, "backward": time.perf_counter() - t1}

        def checksum(result):
            y, loss, leaves = result
            gradient = sum(x.grad.double().abs().sum().item() for x in leaves if x.grad is not None)
            return {"prob_sum": y.double().sum().item(), "loss": loss, "grad_l1": gradient}

        return Case(prepare, call, checksum)

    return build


TASKS = {
    "sum2": partial(digit_sum, 2),
    "sum3": partial(digit_sum, 3),
    "sum4": partial(digit_sum, 4),
    "add_two_2digit": two_numbers,
    "less_than": partial(digits, 2, "d0 < d1", [False, True]),
    "count_threes": count_threes,
    "not_3_or_4": not_3_or_4,
    "formula3": partial(formula, 3),
    "formula5": partial(formula, 5),
    "formula7": partial(formula, 7),
    "grid_link": grid_link,
    "maze": maze,
    "kinship": kinship,
    "scene": scene,
}

for suffix, provenance, checks in [
    ("top3", "difftopkproofs", {**dict.fromkeys(TASKS, "info"), "not_3_or_4": "close"}),
    ("minmax", "diffminmaxprob", {"sum3": "close", "grid_link": "close", "maze": "close"}),
    ("addmult", "diffaddmultprob", {"sum2": "close", "sum3": "close", "kinship": "info"}),
]:
    for task, check in checks.items():
        register(f"{task}_{suffix}", "differentiable", 8, 64, check, training_step(TASKS[task], provenance))
