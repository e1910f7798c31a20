"""Ctrl-C can come at any moment. Whichever it is, the context must go on to give right answers."""

import sys
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

import pecten
from tests.oracles.running import seeds

PACKAGE = str(Path(pecten.__file__).parent)
PROGRAM = """
    type edge(String, String)
    rel edge = {0.5::("a", "b"), 0.5::("b", "c")}
    rel path(x, y) = edge(x, y) or path(x, z) and edge(z, y)
    rel label(x + y) = path(x, y)
"""
STEPS = {
    "text": lambda ctx: ctx.add_program('rel edge("c", "d") rel label("more")'),
    "rule": lambda ctx: ctx.add_rule("path(y, x) = edge(x, y)", tag=0.5),
    "facts": lambda ctx: ctx.add_facts("edge", [(0.5, ("c", "d")), (0.5, ("d", "e"))]),
}


def interrupted(call, at):
    """Raise KeyboardInterrupt at chance number `at`, and return how many chances there were.

    Python looks for signals on entering a function and after calling a built-in one.
    """
    chances = 0

    def watch(frame, event, _):
        nonlocal chances
        if event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE):
            chances += 1
            if chances == at:
                raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        with suppress(KeyboardInterrupt):
            call()
    finally:
        sys.setprofile(None)
    return chances


def answers(ctx):
    ctx.run()
    return list(ctx.relation("label"))


@pytest.mark.filterwarnings("ignore::pecten.PectenWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("provenance", ["unit", "topkproofs", "exact"])
@pytest.mark.parametrize("name", STEPS)
def test_an_interrupted_call_is_done_or_undone(name, provenance):
    def started():
        ctx = pecten.Context(provenance)
        ctx.add_program(PROGRAM)
        answers(ctx)
        return ctx

    def step(ctx):
        if provenance == "unit" and name == "facts":
            return ctx.add_facts("edge", [("c", "d"), ("d", "e")])
        return STEPS[name](ctx)

    ctx = started()
    before, _, after = answers(ctx), step(ctx), answers(ctx)
    assert before != after
    ctx = started()
    changing, running = interrupted(lambda: step(ctx), -1), interrupted(lambda: answers(ctx), -1)
    for seed in seeds(12):
        random, ctx = Random(seed), started()
        interrupted(lambda ctx=ctx: step(ctx), random.randint(1, changing))
        if answers(ctx) != after:
            assert answers(ctx) == before, seed
            step(ctx)
        interrupted(lambda ctx=ctx: answers(ctx), random.randint(1, running))
        assert answers(ctx) == after, seed
