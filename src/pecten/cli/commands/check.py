"""`pecten check`."""

from typing import Any

import click

from pecten.cli import programs


@click.command("check", context_settings=programs.WITH_PLUGINS)
@programs.loading_options
@programs.debug_options
def command(arguments: tuple[str, ...], **settings: Any) -> None:
    """Compile a program without running it, and report its errors and warnings."""
    file, others = programs.split_file(arguments)
    if file is None:
        raise click.UsageError("no program is given\nhelp: write `pecten check FILE`")
    ctx = programs.load(file, others, settings)
    ctx.compile()
    programs.print_forms(ctx, settings)
