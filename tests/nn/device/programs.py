"""Layers of a few shapes, in any size."""

import itertools
import random

import torch

import pecten

SUM = "rel total(x + y) = a(x) and b(y)\nrel big() = total(s) and s > 1"


def chances(*shape, seed=0):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def adder(provenance, size=4, inferred=False, rules=SUM, pruning=None, **options):
    return pecten.Module(
        program=f"type a(i32), b(i32)\n{rules}",
        provenance=provenance,
        input_mappings={name: pecten.Map(range(size), disjunctive=True, **pruning or {}) for name in "ab"},
        output_mappings={"total": None if inferred else range(2 * size - 1)},
        **options,
    )


def chain(length, provenance, output_mapping=(), **options):
    """Whether every item holds."""
    program = f"type item(i32)\nrel upto(0)\nrel upto(i + 1) = upto(i) and item(i)\nrel all() = upto({length})"
    outputs = {"output_relation": "all", "output_mapping": output_mapping}
    return pecten.Module(
        program=program, provenance=provenance, input_mappings={"item": range(length)}, **outputs, **options
    )


def closure(nodes, provenance, rule="path(a, b) and link(b, c)", seed=0, **options):
    """The paths of a random graph, which is undirected for odd seeds, and its number of edges."""
    edges = random.Random(seed).sample(list(itertools.permutations(range(nodes), 2)), 2 * nodes)
    program = f"""
        type edge(i32, i32)
        rel link(a, b) = edge(a, b) {"or edge(b, a)" * (seed % 2)}
        rel path(a, c) = link(a, c) or {rule}
    """
    outputs = {"path": list(itertools.product(range(nodes), repeat=2))}
    layer = pecten.Module(
        program=program, provenance=provenance, input_mappings={"edge": edges}, output_mappings=outputs, **options
    )
    return layer, len(edges)
