from pathlib import Path

import pytest

import pecten

PROGRAM = Path(__file__).parents[1] / "examples" / "academic" / "academic.scl"


@pytest.mark.parametrize(("k", "expected"), [(1, 0.765), (2, 0.848652750), (4, 0.908377371), (8, 0.934360942)])
def test_top_k_of_the_worked_example(k, expected):
    ctx = pecten.Context(provenance="topkproofs", k=k)
    ctx.import_file(PROGRAM)
    ctx.run()
    found = {row: p for p, row in ctx.relation("influences")}
    assert found["alice", "dave"] == pytest.approx(expected, abs=1e-9)
