"""`pecten explain`."""

from pathlib import Path

import click

FORMATS = ("text", "json", "svg")


@click.command("explain")
@click.argument("file")
@click.argument("atom")
@click.option("-n", "--proofs", type=click.IntRange(1), default=3, show_default=True, help="How many proofs to show.")
@click.option("--observe", multiple=True, metavar="ATOM", help='Condition on ATOM, or on "not ATOM". Repeatable.')
@click.option("--budget", type=float, metavar="STEPS", help="The most work for exact inference.")
@click.option("--format", "form", type=click.Choice(FORMATS), help="By default the suffix of --output, or else text.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
def command(
    file: str,
    atom: str,
    proofs: int,
    observe: tuple[str, ...],
    budget: float | None,
    form: str | None,
    output: Path | None,
) -> None:
    """Show the best proofs of ATOM and each fact's influence, or why it is not derived."""
    from pecten.context.context import ScallopContext
    from pecten.runtime.files import check_outputs, suffix_of, write_text

    ctx = ScallopContext()
    ctx.import_file(file)
    check_outputs([output], ctx.knowledge.program.symbols.files_read())
    ctx.set_budget(budget)
    for observation in observe:
        ctx.observe(observation)
    suffix = suffix_of(output)[1:] if output else ""
    shown = getattr(ctx.explain(atom, proofs), f"to_{form or (suffix if suffix in FORMATS else 'text')}")()
    if output is None:
        click.echo(shown)
    else:
        write_text(output, [shown, "\n"])
