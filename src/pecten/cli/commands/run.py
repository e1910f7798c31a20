"""`pecten run`."""

import sys
from typing import Any

import click

from pecten.cli import programs
from pecten.cli.programs import flag
from pecten.context import outputs
from pecten.context.context import ScallopContext
from pecten.context.results.printing import FORMATS
from pecten.context.results.world_printing import printed_worlds
from pecten.errors import Diagnostic, warn
from pecten.provenance.registry import provenance_named
from pecten.version import __version__
from pecten.warming.ahead import compiling_ahead


@click.command("run", context_settings=programs.WITH_PLUGINS)
@programs.evaluation_options
@click.option("-q", "--query", metavar="NAME", help="Print only this output.")
@flag("--output-all", help="Print hidden and unqueried relations too.")
@flag("--do-not-remove-unused-relations", "evaluate_all", help="Evaluate what no query needs.")
@programs.format_option
@click.option("--observe", metavar="ATOM", multiple=True, help='Condition on "wet()" or "not wet()". Repeatable.')
@flag("--best", help="Print the outputs in the most probable world, in place of their probabilities.")
@click.option("--samples", type=click.IntRange(0), metavar="N", help="Print them in N worlds, drawn by probability.")
@flag("--report-failures", help="Say which expressions failed, and so dropped derivations.")
@flag("--profile", help="List each rule's time and each relation's memory, on standard error.")
@programs.loading_options
@flag("--dump-loaded-plugins", help="List the plugins.")
@programs.debug_options
@flag("--debug-tag", help="Print the inputs that tags are computed from.")
@flag("--debug-runtime", help="Print the size of every relation.")
@click.version_option(__version__, "-V", "--version", prog_name="pecten")
def command(arguments: tuple[str, ...], **settings: Any) -> None:
    """Evaluate a program and print its output relations."""
    file, others = programs.split_file(arguments)
    if settings["dump_loaded_plugins"]:
        programs.plugins_of(settings).dump_loaded_plugins()
    if file is None and not settings["modules"] and settings["dump_loaded_plugins"]:
        return
    if file is None:
        raise click.UsageError("no program is given\nhelp: write `pecten run FILE`, or start `pecten repl`")
    ctx = programs.load(file, others, settings)
    names = _chosen_outputs(ctx, settings)
    outputs.check_files(ctx, names)
    for observation in settings["observe"]:
        ctx.observe(observation)
    aside = settings["form"] in ("json", "csv")
    programs.print_forms(ctx, settings, aside)
    with compiling_ahead(ctx.provenance):
        if settings["best"] or settings["samples"] is not None:
            _print_worlds(ctx, names, settings)
        else:
            _print_relations(ctx, names, settings, aside)


def _print_relations(ctx: ScallopContext, names: list[str], settings: dict[str, Any], aside: bool) -> None:
    if settings["profile"]:
        click.echo(ctx.profile(), err=True)
    else:
        ctx.run()
    _report(ctx, settings, aside)
    relations = outputs.deliver(ctx, names)
    sys.stdout.writelines(FORMATS[settings["form"]](relations))
    sys.stdout.flush()


def _print_worlds(ctx: ScallopContext, names: list[str], settings: dict[str, Any]) -> None:
    if settings["provenance"] and not provenance_named(settings["provenance"]).probabilistic:
        raise click.UsageError(f"`{settings['provenance']}` has no probabilities, so no worlds\nhelp: leave out `-p`")
    best = ctx.most_probable_world() if settings["best"] else None
    samples = None if settings["samples"] is None else ctx.sample_worlds(settings["samples"])
    sys.stdout.writelines(printed_worlds(best, samples, names, settings["form"]))
    sys.stdout.flush()


def _chosen_outputs(ctx: ScallopContext, settings: dict[str, Any]) -> list[str]:
    everything, query = sorted(ctx.relations(include_hidden=True)), settings["query"]
    names = everything if settings["output_all"] else ctx.output_relations()
    if settings["output_all"] or settings["evaluate_all"]:
        outputs.ask_for(ctx, everything)
    if query is None:
        return names
    ctx.knowledge.arity(query)
    if query not in names:
        warn(Diagnostic("not-output", f"`{query}` is not an output of this program", None, "add `--output-all`"))
    return [name for name in names if name == query or name in ctx.knowledge.program.symbols.output_files]


def _report(ctx: ScallopContext, settings: dict[str, Any], aside: bool) -> None:
    database = ctx.database
    for form, text in (("runtime", outputs.sizes_text), ("tag", outputs.inputs_text)):
        if settings[f"debug_{form}"]:
            click.echo(f"======== {form} ========\n{text(database)}", err=aside)
    for note in outputs.failures(database) if settings["report_failures"] else ():
        click.echo(f"[Warning] {note}", err=True)
