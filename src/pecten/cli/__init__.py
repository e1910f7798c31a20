"""The `pecten` command. A subcommand is imported only when it is needed."""

import gc
import importlib
import io
import os
import pkgutil
import sys
import warnings
from contextlib import suppress
from typing import Any

import click

from pecten.cli import commands
from pecten.errors import PectenError, PectenWarning
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import announce_compilation, before_compiling, end_at_ctrl_c_while_compiling
from pecten.version import __version__

INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", prog_name="pecten")
def pecten() -> None:
    """Reasoning and learning with logic."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"[Warning] {message}", err=True)


def _use_utf8() -> None:
    """Windows gives pipes and files a legacy code page, and so do some Unix locales."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 0, 1 after an error, or 130 after Ctrl-C."""
    _use_utf8()
    with before_compiling(announce_compilation), warnings.catch_warnings():
        warnings.simplefilter("default", PectenWarning)
        warnings.showwarning = _show_warning
        try:
            return entry_point(pecten.main)(arguments, "pecten", standalone_mode=False) or 0
        except PectenError as error:
            problems = list(map(str, error.diagnostics))
        except click.ClickException as error:
            problems = [error.format_message()]
        except click.Abort:
            click.echo("Interrupted.", err=True)
            return INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except OSError as error:
            problems = [str(error)]
        except Exception as error:
            if os.environ.get("PECTEN_TRACEBACK"):
                raise
            problems = [f"unexpected {type(error).__name__}: {error}\nhelp: PECTEN_TRACEBACK=1 shows where it arose"]
    for problem in problems:
        click.echo(f"[Error] {problem}", err=True)
    return 1


def start() -> int:
    """`main` for a process of its own."""
    # Loading kernels makes many objects that never die, and a short run would spend a fifth of its time on them.
    gc.set_threshold(200_000)
    end_at_ctrl_c_while_compiling()
    try:
        status = main()
    finally:
        gc.freeze()
    if status == INTERRUPTED:  # An ordinary exit would wait for a thread that is compiling a kernel.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    return status
