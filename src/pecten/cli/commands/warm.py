"""`pecten warm`."""

from collections import Counter
from pathlib import Path

import click

import pecten
from pecten.errors import plural
from pecten.warming.areas import AREAS
from pecten.warming.processes import run_jobs


@click.command("warm", epilog=f"The areas are {', '.join(AREAS)}.")
@click.argument("areas", nargs=-1, type=click.Choice(list(AREAS)), metavar="[AREA]...")
def command(areas: tuple[str, ...]) -> None:
    """Compile the kernels now, so that no later run waits for them.

    They serve this type of processor. Without an AREA, all are compiled.
    """
    kernels = run_jobs(job for area, jobs in AREAS.items() if area in areas or not areas for job in jobs)
    package = Path(pecten.__file__).parent  # Each of its parts has a `__pycache__` of its own.
    folders = Counter(package if folder.is_relative_to(package) else folder for folder in kernels.values())
    for folder, count in folders.most_common():
        click.echo(f"{plural(count, 'kernel')} in {folder}")
