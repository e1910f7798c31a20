"""`pecten run`."""

import click

from pecten.context.context import ScallopContext
from pecten.context.printing import relation_line
from pecten.provenance.registry import DEFAULT_K, DEFAULT_PROBABILISTIC


@click.command("run")
@click.argument("file")
@click.option("-p", "--provenance", help="How tags combine.")
@click.option("-k", "--top-k", type=int, default=DEFAULT_K, show_default=True, help="Proofs kept for each tuple.")
def command(file: str, provenance: str | None, top_k: int) -> None:
    """Evaluate a program and print its output relations."""
    ctx = ScallopContext(provenance or "unit", k=top_k)
    ctx.import_file(file)
    if provenance is None and ctx.knowledge.program.has_probabilities:
        ctx = ctx.clone(DEFAULT_PROBABILISTIC)
    ctx.run()
    for name in ctx.output_relations():
        click.echo(relation_line(ctx.relation(name)))
