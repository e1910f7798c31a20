"""`pecten create-plugin`."""

import shlex
from pathlib import Path

import click

from pecten.plugins.skeleton import create_plugin


@click.command("create-plugin")
@click.argument("name")
@click.option("-d", "--directory", type=click.Path(file_okay=False, path_type=Path), default=".", help="Where it goes.")
def command(name: str, directory: Path) -> None:
    """Write the skeleton of a plugin package into a new folder NAME."""
    folder = create_plugin(name, directory)
    click.echo(f"Created {folder}. Install it with: pip install --editable {shlex.quote(str(folder.absolute()))}")
