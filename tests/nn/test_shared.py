"""Inputs without a batch axis, and the stopwatch."""

import itertools

import pytest
import torch

import pecten
from tests.context.helpers import same

PROGRAM = """
    type at(i32), hop(i32, i32)
    rel twice(a, c) = hop(a, b), hop(b, c)
    rel out(c) = at(a), twice(a, c), not hop(c, c)
"""


def walker(provenance="diffaddmultprob", **pruning):
    mappings = {"at": range(3), "hop": pecten.Map({0: range(3), 1: range(3)}, **pruning)}
    return pecten.Module(
        program=PROGRAM, provenance=provenance, input_mappings=mappings, output_relation="out", output_mapping=range(3)
    )


@pytest.mark.parametrize("provenance", ["diffaddmultprob", "difftopkproofs", "diffexact"])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("pruning", [{}, {"retain_threshold": 0.1}, {"retain_k": 5, "sample_strategy": "categorical"}])
def test_a_shared_input_is_as_if_each_sample_had_it(provenance, listed, pruning):
    layer, generator = walker(provenance, **pruning), torch.Generator().manual_seed(0)
    for scale in (0.05, 0.6, 0.5):  # At first the threshold leaves nothing, which must not be remembered.
        at = torch.rand(4, 3, generator=generator, dtype=torch.float64)
        hop = (scale * torch.rand(3, 3, generator=generator, dtype=torch.float64)).requires_grad_()
        given = pecten.Map(range(3)).process_tensor(at) if listed else at
        results = []
        for table in (hop, hop.expand(4, 3, 3)):
            torch.manual_seed(1)
            out = layer(hop=table, at=given)
            results.append((out, torch.autograd.grad((out * out).sum(), hop)[0]))
        same(results[0][0], results[1][0])
        same(results[0][1], results[1][1])
    assert results[0][1].any()


def test_some_input_must_have_a_batch_axis():
    with pytest.raises(pecten.DataError, match="at least one input needs it"):
        walker()(at=torch.rand(3), hop=torch.rand(3, 3))


def test_a_stopwatch_counts_each_pass_once_and_only_while_it_runs():
    layer, at = walker(), torch.rand(2, 3, requires_grad=True)
    watch = pecten.Stopwatch(itertools.count().__next__)  # Each pass reads the clock twice, and so takes 1.
    with watch:
        out = layer(at=at, hop=torch.rand(3, 3))
    assert (watch.forward, watch.backward) == (1, 0)
    layer(at=at, hop=torch.rand(3, 3)).sum().backward()
    with watch, watch:
        out.sum().backward()
    assert (watch.forward, watch.backward, watch.seconds) == (1, 1, 2)
