import pytest

import pecten


@pytest.mark.parametrize(("provenance", "facts"), [("unit", [(1, "a")]), ("minmaxprob", [(0.5, (1, "a"))])])
def test_the_first_facts_give_an_empty_set_its_columns(provenance, facts):
    ctx = pecten.Context(provenance)
    ctx.add_program("rel r = {}")
    ctx.add_facts("r", facts)
    ctx.run()
    assert list(ctx.relation("r")) == facts
