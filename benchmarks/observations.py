"""Time a training step on observations with gaps, beside hand-written PyTorch, and check that the two agree.

    python benchmarks/observations.py

A step is the mean log-likelihood of a batch and its gradient by the logits. Times are medians, in milliseconds.
"""

import statistics
import time

import torch

import pecten

GAPS = 0.3


def rows(*sizes):
    """A mapping whose last axis is a softmax."""
    return pecten.InputMapping(dict(enumerate(map(range, sizes))), disjunctive_dim=-1)


def with_gaps(classes, *shape):
    return torch.where(torch.rand(shape) < GAPS, -1, torch.randint(classes, shape))


def hidden_markov(steps, states, symbols, batch):
    layer = pecten.Module(
        program="""type start(i32), move(i32, i32, i32), emit(i32, i32, i32)
            rel at(0, s) = start(s)
            rel at(t + 1, b) = at(t, a), move(t, a, b)
            rel symbol(t, v) = at(t, s), emit(t, s, v)""",
        input_mappings={
            "start": rows(states),
            "move": rows(steps - 1, states, states),
            "emit": rows(steps, states, symbols),
        },
        observation_mappings={"symbol": rows(steps, symbols)},
    )
    seen = with_gaps(symbols, batch, steps)

    def by_layer(start, move, emit):
        move, emit = move.expand(steps - 1, -1, -1), emit.expand(steps, -1, -1)
        return layer.log_likelihood({"symbol": seen}, start=start, move=move, emit=emit)

    def by_hand(start, move, emit):
        likelihoods = torch.cat([emit.T, torch.ones_like(start)[None]])[seen].unbind(1)
        alpha = start * likelihoods[0]
        for likelihood in likelihoods[1:]:  # In float64 these lengths need no rescaling, which would be slower.
            alpha = alpha @ move * likelihood
        return alpha.sum(1).log()

    return by_layer, by_hand, [(states,), (states, states), (states, symbols)]


def layered_network(width, depth, states, batch):
    """Each variable below the first layer has two parents, and any variable may be missing."""
    size = width * depth
    parents = {v: (v - width, v - v % width - width + (v + 1) % width) for v in range(width, size)}
    program = "type prior(i32, i32), table(i32, i32, i32, i32)\n"
    program += "".join(f"rel x{v}(s) = prior({v}, s)\n" for v in range(width))
    program += "".join(
        f"rel x{v}(s) = x{p}(a), x{q}(b), table({v - width}, a, b, s)\n" for v, (p, q) in parents.items()
    )
    program += "".join(f"rel value({v}, s) = x{v}(s)\n" for v in range(size))
    layer = pecten.Module(
        program=program,
        input_mappings={"prior": rows(width, states), "table": rows(size - width, states, states, states)},
        observation_mappings={"value": rows(size, states)},
    )
    seen = with_gaps(states, batch, size)

    def by_layer(prior, table):
        return layer.log_likelihood({"value": seen}, prior=prior, table=table)

    def by_hand(prior, table):
        """Eliminates the variables in their order, each as soon as its children have been multiplied in."""
        allowed = torch.cat([torch.eye(states), torch.ones(1, states)]).double()[seen].unbind(1)
        tables, joint, axes = [*prior, *table], torch.ones(batch, dtype=torch.float64), []
        for v in range(size):
            kept = [u for u in [*axes, v] if any(u in parents[w] for w in parents if w > v)]
            operands = [joint, [size, *axes], tables[v], [*parents.get(v, ()), v], allowed[v], [size, v]]
            joint, axes = torch.einsum(*operands, [size, *kept]), kept
        return joint.log()

    return by_layer, by_hand, [(width, states), (size - width, states, states, states)]


CASES = {
    "Hidden Markov model: 100 steps, 5 states, 10 symbols; 64 samples": lambda: hidden_markov(100, 5, 10, 64),
    "The same; 8 samples": lambda: hidden_markov(100, 5, 10, 8),
    "Hidden Markov model: 50 steps, 10 states, 30 symbols; 64 samples": lambda: hidden_markov(50, 10, 30, 64),
    "Network: 12 variables of 2 states; 256 samples": lambda: layered_network(3, 4, 2, 256),
    "Network: 30 variables of 3 states; 64 samples": lambda: layered_network(5, 6, 3, 64),
}


def timed(function, logits):
    """The gradients, the first step's time, and the median of the later ones."""
    times = []
    for _ in range(21):
        start = time.perf_counter()
        gradients = torch.autograd.grad(function(*(each.softmax(-1) for each in logits)).mean(), logits)
        times.append(1000 * (time.perf_counter() - start))
    return gradients, times[0], statistics.median(times[1:])


def main():
    torch.set_num_threads(1)  # Its operations here are too small to share.
    print("| Model | First step | Step | PyTorch | Ratio |\n|---|--:|--:|--:|--:|")
    for number, (name, make) in enumerate([next(iter(CASES.items())), *CASES.items()]):
        torch.manual_seed(0)
        by_layer, by_hand, shapes = make()
        logits = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
        (ours, first, step), (theirs, _, peer) = timed(by_layer, logits), timed(by_hand, logits)
        torch.testing.assert_close(ours, theirs)
        if number:  # The first run loads the kernels.
            print(f"| {name} | {first:.0f} | {step:.2f} | {peer:.2f} | {peer / step:.1f} |", flush=True)


if __name__ == "__main__":
    main()
