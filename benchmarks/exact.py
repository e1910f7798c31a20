"""Exact inference: on its own, beside ProbLog, and as a training step beside KLay.

    python benchmarks/exact.py sizes | problog | training | carries | beyond

`problog` needs `pip install problog pysdd`, and `training` needs `pip install klaycircuits pysdd`.
Times are from program text to answer, with the kernels and the peers' modules already loaded.
"""

import argparse
import itertools
import multiprocessing
import random
import resource
import statistics
import sys
import time
from pathlib import Path

import pecten

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.exact import problems

BATCH = 64


def answer(text, provenance="exact"):
    ctx = pecten.ScallopContext(provenance)
    ctx.add_program(text)
    ctx.run()
    return [tag for tag, _ in ctx.relation("goal")]


def timed(work, *args):
    started = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - started, result


def warm_up():
    for text in (problems.grid(8), problems.pairs(2, True), problems.closure(problems.grid_edges(5), 0, 24)):
        answer(text)


def sizes():
    """The slowest of several renamings and shuffles."""
    warm_up()
    cases = {
        "grid 8": [problems.grid(8, seed) for seed in range(10)],
        "grid 10": [problems.grid(10, seed) for seed in range(3)],
        "smokers 30": [problems.smokers(30, seed) for seed in range(10)],
        "chain 1,000": [problems.pairs(1000, False)],
        "split 1,000": [problems.pairs(1000, True)],
    }
    for name, texts in cases.items():
        runs = sorted(timed(answer, text) for text in texts)
        print(f"{name:12} {runs[0][0]:.3f} to {runs[-1][0]:.3f} s  {runs[-1][1][0]:.15f}")


def beyond():
    warm_up()
    for provenance in ("auto", "bounds"):
        ctx = pecten.ScallopContext(provenance)
        ctx.add_program(problems.grid(8))
        ctx.set_budget(60_000)  # So that the kernels for what lies past the budget are loaded too.
        ctx.run()
        ctx.relation("goal")
        seconds, [tag] = timed(answer, problems.grid(30, 1), provenance)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"grid 30, {provenance}: {tag} in {seconds:.1f} s, {peak:.0f} MB at the peak")
    started = time.perf_counter()
    try:
        print(answer(problems.grid(30, 1)))
    except pecten.PectenError as error:
        print(f"grid 30, exact, after {time.perf_counter() - started:.1f} s: {error}")


def prolog_facts(relation, rows, probability):
    return "".join(f"{probability}::{relation}({', '.join(map(str, row))}).\n" for row in rows)


def paired_problems():
    """{name: (our text, ProbLog's)}, at sizes that ProbLog finishes."""
    clique = [(a, b) for a in range(4) for b in range(4) if a != b]
    closure = "path(A, C) :- edge(A, C). path(A, C) :- path(A, B), path(B, C). query(path(0, {}))."
    reach = "reach(0). reach(B) :- reach(A), edge(A, B). reach(B) :- reach(A), edge(B, A)."
    smokes = "smokes(X) :- stress(X). smokes(X) :- infl(Y, X), smokes(Y). query(smokes(11))."
    digits = [[f"{(digit + 1) / 55}::{form}" for digit, form in enumerate(forms)] for forms in _digit_forms(2)]
    terms = "".join(f"term{tuple(term)}.\n" for term in problems.random_terms(24))
    return {
        "grid 4": (problems.grid(4), prolog_facts("edge", problems.grid_edges(4), 0.6) + reach + " query(reach(15))."),
        "smokers 12": (
            problems.smokers(12),
            prolog_facts("stress", zip(range(12)), 0.3) + prolog_facts("infl", problems.friendships(12), 0.2) + smokes,
        ),
        "non-linear closure, clique 4": (
            problems.closure(clique, 0, 3),
            prolog_facts("edge", clique, 0.5) + closure.format(3),
        ),
        "non-linear closure, directed grid 4": (
            problems.closure(problems.grid_edges(4), 0, 15),
            prolog_facts("edge", problems.grid_edges(4), 0.5) + closure.format(15),
        ),
        "chain 200": (
            problems.pairs(200, False, 0.1, 0.05),
            prolog_facts("a", zip(range(200)), 0.1)
            + prolog_facts("b", zip(range(200)), 0.05)
            + "goal :- a(I), b(I). query(goal).",
        ),
        "random DNF 24": (
            problems.random_dnf(24),
            prolog_facts("x", zip(range(24)), 0.2) + terms + "goal :- term(A, B, C), x(A), x(B), x(C). query(goal).",
        ),
        "every sum of 2 digits": (
            "".join(f"rel d = {{{'; '.join(each)}}}\n" for each in digits) + "rel goal(x + y) = d(0, x) and d(1, y)",
            "".join("; ".join(each).replace("::", "::d") + ".\n" for each in digits)
            + "goal(S) :- d(0, X), d(1, Y), S is X + Y. query(goal(_)).",
        ),
        "negation over grid 4": (
            problems.grid(4).replace("goal() = reach(15)", "goal() = reach(5) and not reach(15)"),
            prolog_facts("edge", problems.grid_edges(4), 0.6) + reach + " goal :- reach(5), \\+reach(15). query(goal).",
        ),
    }


def _digit_forms(count):
    return [[f"({place}, {digit})" for digit in range(10)] for place in range(count)]


def problog_answer(text):
    from problog import get_evaluatable
    from problog.program import PrologString

    return list(get_evaluatable().create_from(PrologString(text)).evaluate().values())


def problog(limit=10):
    warm_up()
    problog_answer("0.5::a. query(a).")
    ratios = []
    for name, (ours, theirs) in paired_problems().items():
        seconds, values = min(timed(answer, ours) for _ in range(3))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                runs = [pool.apply_async(timed, (problog_answer, theirs)).get(limit)]
                while len(runs) < 3 and runs[0][0] < 1:
                    runs.append(pool.apply(timed, (problog_answer, theirs)))
            except multiprocessing.TimeoutError:
                print(f"{name:36} {1000 * seconds:7.1f} ms, ProbLog over {limit} s, which the mean leaves out")
                continue
        other, expected = min(runs)
        assert all(abs(a - b) < 1e-9 for a, b in zip(sorted(values), sorted(expected), strict=True)), name
        ratios.append(other / seconds)
        print(f"{name:36} {1000 * seconds:7.1f} ms, ProbLog {1000 * other:7.1f} ms: {ratios[-1]:.0f}x")
    print(f"geometric mean {statistics.geometric_mean(ratios):.0f}x")


def our_sum(scales, provenance="diffexact", backend="auto"):
    names = [f"digit{i}" for i in range(len(scales))]
    total = " + ".join(f"{scale} * x{i}" for i, scale in enumerate(scales))
    layer = pecten.Module(
        program="".join(f"type {name}(i32)\n" for name in names)
        + f"rel total({total}) = {' and '.join(f'{name}(x{i})' for i, name in enumerate(names))}",
        provenance=provenance,
        backend=backend,
        input_mappings={name: pecten.InputMapping(range(10), disjunctive=True) for name in names},
        output_relation="total",
        output_mapping=range(9 * sum(scales) + 1),
    )
    return lambda chances: layer(**dict(zip(names, chances.unbind(1))))


def klay_sum(scales, vtree, batch=BATCH, device="cpu"):
    """One SDD for each sum, over one-hot digits whose negative literals weigh 1."""
    import klay
    import torch
    from pysdd.sdd import SddManager, Vtree

    manager = SddManager.from_vtree(Vtree(10 * len(scales), vtree_type=vtree))
    sums = {0: manager.true()}
    for place, scale in enumerate(scales):
        earlier, sums = sums, {}
        for digit in range(10):
            one_hot = manager.true()
            for other in range(10):
                one_hot &= manager.literal((10 * place + other + 1) * (1 if other == digit else -1))
            for total, formula in earlier.items():
                sums[total + scale * digit] = sums.get(total + scale * digit, manager.false()) | formula & one_hot
    circuit = klay.Circuit()
    for total in sorted(sums):
        circuit.add_sdd(sums[total])
    module = circuit.to_torch_module(semiring="real", compile=False).to(device)
    ones = torch.ones(batch, 10 * len(scales), device=device)
    return lambda chances: module(chances.flatten(1), ones)


def step_times(layers, logits, loss, repeats):
    """Median milliseconds of a forward and backward pass, taking turns, and each layer's gradient."""
    times, gradients = [[] for _ in layers], []

    def step(layer):
        loss(layer(logits.softmax(-1))).backward()
        if not logits.is_cpu:
            logits.grad.sum().item()  # Waits for the device.

    for _, (layer, own) in itertools.product(range(repeats // 20), zip(layers, times)):
        for _ in range(20):
            logits.grad = None
            own.append(timed(step, layer)[0])
        gradients.append(logits.grad)
    return [1000 * statistics.median(own) for own in times], gradients[: len(layers)]


def training():
    import torch

    torch.set_num_threads(1)
    for name, scales in {"N=2": [1] * 2, "N=3": [1] * 3, "N=4": [1] * 4, "2x2": [10, 10, 1, 1]}.items():
        logits = torch.randn(BATCH, len(scales), 10, requires_grad=True)
        labels = (torch.randint(10, (BATCH, len(scales))) * torch.tensor(scales)).sum(1)

        def loss(sums, labels=labels):
            return torch.nn.functional.nll_loss(sums.log(), labels)

        layers = [our_sum(scales), *(klay_sum(scales, vtree) for vtree in ("balanced", "right"))]
        (ours, *theirs), gradients = step_times(layers, logits, loss, 100)
        for gradient in gradients[1:]:
            torch.testing.assert_close(gradients[0], gradient)
        print(f"{name}: {ours:.2f} ms, KLay with its better vtree {min(theirs):.2f} ms: {min(theirs) / ours:.1f}x")


def carries():
    """The likelihood that the whole sum equals each sample's label, which comes in as one-hot digits."""
    import torch

    rules = """
        type label(place: i32, digit: i32)
        rel carry(0, 0)
        rel column(i, x + y + c) = carry(i, c) and left(i, x) and right(i, y)
        rel carry(i + 1, s / 10) = column(i, s) and label(i, s % 10)
        rel correct() = carry({0}, c) and label({0}, c)
    """
    for digits in (2, 15, 30, 60, 120):
        mappings = {
            name: pecten.InputMapping({0: range(digits + (name == "label")), 1: range(10)}, disjunctive_dim=1)
            for name in ("left", "right", "label")
        }
        options = {"output_relation": "correct", "output_mapping": (), "log_prob": True}
        layer = pecten.Module(program=rules.format(digits), provenance="diffexact", input_mappings=mappings, **options)
        totals = [random.randrange(10**digits) + random.randrange(10**digits) for _ in range(BATCH)]
        label = torch.eye(10)[torch.tensor([[total // 10**i % 10 for i in range(digits + 1)] for total in totals])]

        def likelihood(chances, layer=layer, label=label):
            return layer(left=chances[0], right=chances[1], label=label)

        logits = torch.randn(2, BATCH, digits, 10, requires_grad=True)
        first, _ = timed(likelihood, logits.softmax(-1))
        [step], _ = step_times([likelihood], logits, lambda logs: -logs.mean(), 20)
        print(f"{digits:3} digits: first call {1000 * first:.0f} ms, then {step:.2f} ms a step")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, problog, training, carries, beyond)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()
