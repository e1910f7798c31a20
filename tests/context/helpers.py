"""Short ways to build and read contexts."""

import pytest
import torch

import pecten

PATH = "type edge(i32, i32)\nrel path(a, c) = edge(a, c) or (path(a, b) and edge(b, c))\n"


def context(program, provenance="unit", callbacks=(), **options):
    ctx = pecten.Context(provenance, **options)
    for callback in callbacks:
        getattr(ctx, f"register_foreign_{callback.kind}")(callback)
    ctx.add_program(program)
    return ctx


def rows(ctx, name):
    ctx.run()
    return list(ctx.relation(name))


def tags(ctx, name):
    return {row: tag.item() if isinstance(tag, torch.Tensor) else tag for tag, row in rows(ctx, name)}


def near(expected):
    return pytest.approx(expected, abs=1e-6)


def same(actual, expected, tolerance=1e-6):
    torch.testing.assert_close(actual, torch.as_tensor(expected, dtype=actual.dtype), atol=tolerance, rtol=0)
