import warnings
from pathlib import Path

import pecten

ACADEMIC = Path(__file__).parents[2] / "examples" / "academic" / "academic.scl"


def context(text, provenance="exact", budget=None, observe=(), **options):
    ctx = pecten.ScallopContext(provenance, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pecten.PectenWarning)
        ctx.add_program(text)
        ctx.set_budget(budget)
        for atom in observe:
            ctx.observe(atom)
        ctx.run()
    return ctx


def tags(ctx, relation):
    return {row: tag for tag, row in ctx.relation(relation)}


def goal(text, provenance="exact", **options):
    return tags(context(text, provenance, **options), "goal")[()]


def atom_text(relation, row):
    return f"{relation}({', '.join(map(str, row))})"
