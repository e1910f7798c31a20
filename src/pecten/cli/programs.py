"""What `run`, `check` and `repl` share: their options, and the context that those describe."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from pecten.compiler.lowering.attributes import SCHEDULERS
from pecten.compiler.rewriting.choice import REWRITINGS
from pecten.context.context import ScallopContext
from pecten.context.results.printing import FORMATS
from pecten.errors import suggest
from pecten.plugins.registry import PluginRegistry
from pecten.plugins.scallopy_alias import install_as_scallopy
from pecten.provenance.registry import DEFAULT_K

# Arguments that no option takes are left for the plugins.
WITH_PLUGINS = {"ignore_unknown_options": True}


def options(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    """Several of Click's decorators as one."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def flag(*names: str, help: str) -> Any:
    """An option without a value."""
    return click.option(*names, is_flag=True, help=help)


loading_options = options(
    click.argument("arguments", metavar="[FILE] [PLUGIN OPTIONS]", nargs=-1, type=click.UNPROCESSED),
    click.option("-m", "--module", "modules", metavar="FILE", multiple=True, help="Load this program first."),
    flag("--no-plugin", help="Load no plugins."),
    flag("--allow-py-eval", help="Let `@py_eval` run the program's text as Python."),
)
format_option = click.option(
    "--format", "form", type=click.Choice(list(FORMATS)), default="scallop", show_default=True, help="How to print."
)
debug_options = options(
    flag("-d", "--debug", help="Print the three forms below."),
    flag("--debug-front", help="Print the inferred types and the flat clauses."),
    flag("--debug-back", help="Print the strata, after the demand rewriting."),
    flag("--debug-ram", help="Print the engine's pipelines."),
)
evaluation_options = options(
    click.option("-p", "--provenance", metavar="NAME", help="[default: auto if there are probabilities, else unit]"),
    click.option("-k", "--top-k", type=int, default=DEFAULT_K, show_default=True, help="Proofs kept by top-k."),
    flag("--wmc-with-disjunctions", help="No effect: exclusive facts always count as exclusive."),
    click.option("--iter-limit", type=click.IntRange(0), metavar="N", help="Stop each recursion after N + 1 rounds."),
    flag("--stop-at-goal", help="End a recursion once the `@goal` holds."),
    click.option("--scheduler", type=click.Choice(SCHEDULERS), help="Accepted; each evaluates as lfp."),
    click.option("--beam-size", type=click.IntRange(0), metavar="N", help="Accepted with --scheduler."),
    click.option("--seed", type=click.IntRange(0), metavar="N", default=1234, show_default=True, help="For samplers."),
    click.option("--no-rewriting", type=click.Choice(REWRITINGS), multiple=True, help="Switch it off. Repeatable."),
    flag("--no-early-discard", help="Keep derived tuples whose tag is zero."),
    click.option("--budget", type=float, metavar="STEPS", help="Work allowed for exact inference."),
    click.option("--epsilon", type=float, help="How far an estimate may be off; a factor under `karpluby`."),
    click.option("--delta", type=float, help="The chance that it is off by more."),
    click.option("--growth-bytes", type=click.FloatRange(0), metavar="N", help="Memory for an endless recursion."),
    click.option("--growth-seconds", type=click.FloatRange(0), metavar="N", help="Processor time for one."),
)


def split_file(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """The program's file, and the rest. A word after an unknown option is more likely that option's value."""
    words = [place for place, each in enumerate(arguments) if not each.startswith("-")]
    lone = [place for place in words if not place or not arguments[place - 1].startswith("-")]
    programs = [place for place in words if arguments[place].endswith(".scl")]
    likely = [
        *(p for p in lone if p in programs),
        *programs,
        *lone,
        *(p for p in words if os.path.isfile(arguments[p])),
    ]
    if not likely:
        return None, list(arguments)
    return arguments[likely[0]], [each for place, each in enumerate(arguments) if place != likely[0]]


class _PluginParser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise click.UsageError(message)


def plugins_of(settings: dict[str, Any]) -> PluginRegistry:
    """The installed plugins, unless `--no-plugin` is given."""
    wanted = not settings["no_plugin"]
    if wanted:
        install_as_scallopy()  # Scallop's own plugins import that name.
    return PluginRegistry(load_stdlib=wanted, load_from_entry_points=wanted)


def load(file: str | None, others: list[str], settings: dict[str, Any]) -> ScallopContext:
    """A context with the plugins, the modules and the file in it."""
    ctx = ScallopContext(settings.get("provenance"), k=settings.get("top_k", DEFAULT_K))
    plugins, parser = plugins_of(settings), _PluginParser(add_help=False, allow_abbrev=False)
    plugins.setup_argument_parser(parser)
    parsed, unknown = parser.parse_known_args(others)
    plugins.configure({**vars(parsed), **settings, "file": file}, unknown)
    plugins.load_into_ctx(ctx)
    for path in (*settings["modules"], *filter(None, [file])):
        ctx.import_file(path)
    # An installed plugin may have read any of the unknown arguments.
    if unknown and len(plugins.loaded_plugins()) <= len(PluginRegistry(load_stdlib=True).loaded_plugins()):
        _refuse(unknown if settings["no_plugin"] else plugins.unread_arguments())
    if "seed" in settings:
        ctx.set_iter_limit(settings["iter_limit"])
        ctx.set_stop_at_goal(settings["stop_at_goal"])
        ctx.set_seed(settings["seed"])
        ctx.set_early_discard(not settings["no_early_discard"])
        ctx.set_rewritings(**dict.fromkeys(settings["no_rewriting"], False))
        ctx.set_limits(
            **{key: settings[key] for key in ("growth_bytes", "growth_seconds") if settings[key] is not None}
        )
        if settings["budget"] is not None:
            ctx.set_budget(settings["budget"])
        if settings["epsilon"] is not None or settings["delta"] is not None:
            ctx.set_accuracy(epsilon=settings["epsilon"], delta=settings["delta"])
    return ctx


def _refuse(unread: list[str]) -> None:
    if unread:
        known = [name for parameter in click.get_current_context().command.params for name in parameter.opts]
        hint = suggest(unread[0], known, "see `--help`") if unread[0][:1] == "-" else "give one file; `-m` adds others"
        if unread[0].startswith("--evidence"):
            hint = 'a program is conditioned on atoms: `--observe "wet()"`, or `--observe "not wet()"`'
        raise click.UsageError(f"unexpected argument `{unread[0]}`\nhelp: {hint}")


def print_forms(ctx: ScallopContext, settings: dict[str, Any], err: bool = False) -> None:
    """Print the forms of the program that the debug options ask for."""
    for form, text in (("front", ctx.get_front_ir), ("back", ctx.get_back_ir), ("ram", ctx.get_ram_ir)):
        if settings["debug"] or settings[f"debug_{form}"]:
            click.echo(f"======== {form} ========\n{text()}", err=err)
