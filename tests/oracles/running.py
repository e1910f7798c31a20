"""Runs generated programs through the product, and compares what comes out."""

import os
import warnings

import pytest

import pecten

# PECTEN_SEEDS=10 makes every property test ten times as long.
SCALE = float(os.environ.get("PECTEN_SEEDS", "1"))


def seeds(count):
    return range(int(count * SCALE))


def results(text, names, provenance="unit", **options):
    """{relation: {row: tag}}; under `unit` each tag is 1."""
    ctx = pecten.Context(provenance=provenance, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pecten.PectenWarning)
        ctx.add_program(text)
        ctx.run()
    if provenance == "unit":
        return {name: dict.fromkeys(ctx.relation(name), 1) for name in names}
    return {name: {row: float(tag) for tag, row in ctx.relation(name)} for name in names}


def assert_same(found, expected, context):
    """Tags agree to 1e-9, and an absent tuple counts as 0."""
    for name, rows in found.items():
        every = sorted(rows.keys() | expected[name].keys())
        wanted = {row: expected[name].get(row, 0) for row in every}
        assert {row: rows.get(row, 0) for row in every} == pytest.approx(wanted, abs=1e-9), f"{name} in\n{context}"
