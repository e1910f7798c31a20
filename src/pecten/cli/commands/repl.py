"""`pecten repl`."""

from typing import Any

import click

from pecten.cli import programs
from pecten.cli.prompt import converse
from pecten.context.session import Session
from pecten.runtime.jit import end_at_ctrl_c_while_compiling


@click.command("repl", context_settings=programs.WITH_PLUGINS)
@programs.evaluation_options
@programs.format_option
@programs.loading_options
def command(arguments: tuple[str, ...], **settings: Any) -> None:
    """Enter items and queries at a prompt, after loading FILE if one is given."""
    ctx = programs.load(*programs.split_file(arguments), settings)
    end_at_ctrl_c_while_compiling(False)  # The session would be lost.
    converse(Session(ctx), settings["form"])
