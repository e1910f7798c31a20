"""`pecten count`: count the models of a formula, a network or a circuit."""

from typing import Any

import click

POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command("count")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--projection",
    type=click.Choice(["auto", "show", "ind", "none"]),
    default="auto",
    show_default=True,
    help="Project as the file says; only on `c p show` and `vp` lines; on `c ind` lines as well; or on nothing.",
)
@click.option(
    "--evidence",
    multiple=True,
    metavar="VARIABLE=STATE",
    help="Observe a variable: 3=true in a formula; in a network x=a, one of x=a,b, or likelihoods x=a:0.9,b:0.3.",
)
@click.option("--evidence-file", type=click.Path(dir_okay=False), help="Read evidence in the UAI format.")
@click.option("--marginals", is_flag=True, help="Print each variable's probabilities too.")
@click.option("--best", is_flag=True, help="Print the heaviest model, or the most probable explanation.")
@click.option("--samples", type=click.IntRange(min=0), default=0, help="Print this many models, drawn by weight.")
@click.option("--save", type=click.Path(dir_okay=False), help="Write the circuit: for c2d if the name ends in .nnf.")
@click.option("--variables", type=click.IntRange(min=0), help="The number of variables of a d4 circuit.")
@click.option("--approximate", is_flag=True, help="Estimate the count, and a network's marginals.")
@click.option("--epsilon", type=float, help="The estimate's error.  [default: 0.8 for CNF, 0.05 for DNF, else 0.01]")
@click.option("--delta", type=float, help="The chance of a larger error.  [default: 0.05]")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="For estimates and samples.")
@click.option("--timeout", "seconds", type=POSITIVE, metavar="SECONDS", help="The time budget.  [default: none]")
@click.option("--memory", "megabytes", type=POSITIVE, metavar="MB", help="The memory budget.  [default: 3/4 of free]")
def command(style: str, **options: Any) -> None:
    """Count the models of FILE, or find the probability of evidence in it.

    FILE is DIMACS CNF or DNF, a BIF or UAI network, or a c2d, d4 or saved circuit. It may be compressed with gzip,
    bzip2 or xz; `-` is standard input.
    """
    from pecten.counting.report import CountOptions

    report = CountOptions(**options).answer()
    click.echo(report.json() if style == "json" else report.text())
