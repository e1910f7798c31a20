"""`pecten rules`."""

import json
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from pecten.cli import programs
from pecten.errors import plural
from pecten.runtime.files import check_outputs, write_text

_TEXT_OR_JSON = click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
_RULES = click.argument("rules_file", metavar="RULES")
_TRAIN = click.option("--train", required=True, metavar="FILE", help="The triples that rules are applied to.")
_LABELS = click.option("--labels", metavar="FILE", help="What to show for each name: two columns, or RDF.")
_TABLE = click.option("-o", "--out", metavar="FILE", help="A .tsv, .csv or .json file.  [default: standard output]")
_SEED = click.option("--seed", type=int, help="Seed of the random choices.  [default: 0]")
_CLUSTER = click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
_FIGURES = ("mrr", "hits@1", "hits@3", "hits@10")


_SCORING = programs.options(
    click.option(
        "--aggregation", help="odds, discounted, max, max+, noisy-or or top-h.  [default: as fitted, or odds]"
    ),
    click.option("--h", type=int, help="Rules that count under top-h.  [default: 5]"),
    click.option(
        "--discount", type=float, help="What each further rule counts for.  [default: 0.9; 0.8 for discounted]"
    ),
    click.option("--confidence", help="standard or pca.  [default: standard]"),
    click.option("--pessimism", type=float, help="Added to each rule's predictions.  [default: 5]"),
    click.option("--drop-linked", is_flag=True, help="Drop candidates that train links to the query's entity."),
    click.option("--max-steps", type=int, help="Steps for one query.  [default: no limit, except in eval]"),
)
_SELECTION = programs.options(
    click.option("--relation", help="Only rules with this head."),
    click.option("--kind", help="Only path, refined, constant, dangling, zero or reflexive rules."),
    click.option("--min-support", type=int),
    click.option("--min-confidence", type=float),
)


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults live in the Python functions."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _write(rules: Any, path: str, form: str | None = None, otherwise: str = "store", train: str | None = None) -> None:
    from pecten.rules.formats.programs import export, format_of

    export(rules, path, form or format_of(path, otherwise), train)
    click.echo(f"Wrote {rules.summary()} to {path}", err=True)


def _report(triples: Any, out: str | None) -> None:
    if out is None:
        sys.stdout.writelines(triples.lines())
    else:
        click.echo(f"Wrote {plural(len(triples), 'triple')} to {out}", err=True)
    if triples.note:
        click.echo(triples.note, err=True)


def _with_labels(rules_file: str, labels: str | None) -> Any:
    from pecten import rules
    from pecten.rules.files.captions import read_captions

    loaded = rules.load(rules_file)
    return replace(loaded, captions=loaded.captions | read_captions(labels))


def _echo_figures(rows: Mapping[str, Mapping[str, Any]]) -> None:
    width = max(map(len, rows))
    click.echo(" " * width + "".join(f"{name:>9}" for name in (*_FIGURES, "triples")))
    for name, row in rows.items():
        click.echo(f"{name:{width}}" + "".join(f"{row[figure]:9.4f}" for figure in _FIGURES) + f"{row['triples']:9,}")


def _echo_reliability(reliability: Any, plot: str | None, form: str = "text") -> None:
    from pecten.rules.evaluation.reliability import ASSUMPTION

    if form == "text":
        errors = f"{reliability.error:.4f}, and {reliability.likely_error:.4f} where the probability is 0.1 or more"
        click.echo(f"Calibration error on held-out triples: {errors}\n{ASSUMPTION}")
    if plot is not None:
        reliability.plot(plot)


@click.group("rules")
def command() -> None:
    """Learn rules from a knowledge graph, and predict with them."""


@command.command()
@click.argument("train")
@click.option("-o", "--out", required=True, metavar="RULES", help="A rule store; or text, if it ends in .txt or .tsv.")
@click.option("--seconds", type=float, help="Time to mine for.  [default: 10, unless --work is given]")
@click.option("--work", type=float, help="Millions of steps to mine for. Unlike time, this repeats exactly.")
@click.option("--resume", metavar="RULES", help="Go on from these rules.")
@click.option("--max-length", type=int, help="Atoms in a path rule.  [default: 3 to 5, by the graph's density]")
@click.option("--grounded-length", type=int, help="Atoms in a body that ends at the head's constant.  [default: 1]")
@click.option("--acyclic-length", type=int, help="Atoms in other rules with a constant.  [default: 1]")
@click.option("--zero-rules/--no-zero-rules", default=None, help="Rules without a body.  [default: on]")
@click.option("--refine/--no-refine", default=None, help="Add conditions to good chains.  [default: on]")
@click.option("--object-identity/--no-object-identity", default=None, help="A rule's terms differ.  [default: on]")
@click.option("--min-support", type=int, help="[default: 2]")
@click.option("--min-confidence", type=float, help="[default: 0.001]")
@click.option("--relation", "relations", multiple=True, help="Learn rules for this head only. Repeatable.")
@click.option("--head-only", multiple=True, help="Keep this relation out of bodies. Repeatable.")
@click.option("--effort", type=int, help="Steps for counting a body exactly, before sampling.  [default: 40000]")
@click.option("--max-rules", type=int, help="[default: 10000000]")
@_LABELS
@_SEED
@_CLUSTER
def mine(train: str, out: str, **options: Any) -> None:
    """Learn rules from the triples in TRAIN. Ctrl-C keeps those found so far."""
    from pecten import rules
    from pecten.rules.formats.programs import check_names, format_of

    check_outputs([out], [train, options["labels"]])  # It may be the file of --resume, whose rules it keeps.
    triples = rules.read_triples(train)
    check_names(triples, format_of(out, "store"), options["min_support"] or rules.MiningSettings.min_support)
    if options["refine"] is None and format_of(out, "store") == "anyburl":
        options["refine"] = False  # That format holds only chains.
    found = rules.mine(triples, **_given(options))
    _write(found, out)
    if found.stopped == "cluster":
        raise click.ClickException(f"the cluster failed; go on with --resume {out}")
    if found.stopped == "interrupted":
        click.echo(f"Go on with --resume {out}", err=True)
        raise click.Abort


@command.command("eval")
@_RULES
@_TRAIN
@click.option("--valid", metavar="FILE", help="Validation triples, to filter out.")
@click.option("--test", metavar="FILE", help="The triples to rank.  [default: a tenth of --train, held out]")
@click.option("--ties", default="expected", show_default=True, help="expected, best, worst or mean.")
@click.option("--by-relation", is_flag=True, help="Give the figures of each relation too.")
@click.option("--rankings", metavar="FILE", help="Write each query's best candidates, in AnyBURL's format.")
@click.option("--top", type=int, help="Candidates in each ranking.  [default: 100]")
@click.option("--from-rankings", is_flag=True, help="RULES is a ranking file to score.")
@click.option("--plot", metavar="FILE", help="Draw the reliability of calibrated rules.")
@_SCORING
@_LABELS
@_CLUSTER
@_TEXT_OR_JSON
def evaluate(
    rules_file: str, train: str, valid: str | None, test: str | None, by_relation: bool, from_rankings: bool,
    plot: str | None, labels: str | None, form: str, **options: Any,
) -> None:  # fmt: skip
    """Filtered MRR and Hits@k over all entities."""
    from pecten import rules
    from pecten.rules.files.captions import Captions, read_captions

    check_outputs([options["rankings"], plot], [rules_file, train, valid, test, labels])
    if from_rankings and test is None:
        raise click.UsageError("--from-rankings needs the --test triples that the rankings are for")
    if from_rankings:
        result = rules.evaluate_rankings(rules_file, train, valid, test, options["ties"])
    else:
        loaded = rules.load(rules_file)
        result = rules.evaluate(loaded, train, valid, test, **_given(options))
    figures, relations = result.as_dict(), result.by_relation() if by_relation else {}
    if form == "json":
        click.echo(json.dumps(figures | ({"by_relation": relations} if by_relation else {})))
    else:
        captions = Captions(*([] if from_rankings else [loaded.captions]), read_captions(labels))
        rows = {captions.shown(name): row for name, row in relations.items()}
        rows |= {f"({side}s)": row for side, row in result.by_side().items()} | {"(all)": figures}
        if result.baseline is not None:
            rows["(by frequency alone)"] = figures["frequency_baseline"]
        _echo_figures(rows)
        if test is None:
            click.echo("These triples were held out of --train, and the rules were learned again without them.")
        if skipped := figures.get("queries_with_skipped_rules"):
            click.echo(f"{skipped:,} of {figures['queries']:,} queries skipped some costly rules; see --max-steps.")
    if result.reliability is not None:
        _echo_reliability(result.reliability, plot, form)
    elif plot is not None:
        raise click.UsageError("--plot needs calibrated rules; make them with `pecten rules fit --calibrate`")


@command.command()
@_RULES
@_TRAIN
@click.option("--valid", metavar="FILE", help="Validation triples.  [default: a tenth of --train, held out]")
@click.option("-o", "--out", required=True, metavar="RULES", help="The rule store to write.")
@click.option(
    "--method", type=click.Choice(["weights", "clusters", "aggregation", "program", "none"]), default="weights",
    show_default=True, help="Rule weights; clusters; an aggregation for each relation; or weights through a Module.",
)  # fmt: skip
@click.option("--seconds", type=float, help="Time limit.  [default: 280]")
@click.option("--without", multiple=True, metavar="FEATURE", help="Leave out this feature, or `all`. Repeatable.")
@click.option("--calibrate", is_flag=True, help="Give probabilities under any method, and measure their reliability.")
@click.option("--plot", metavar="FILE", help="Calibrate, and draw the reliability.")
@_SEED
@_CLUSTER
def fit(
    rules_file: str,
    train: str,
    valid: str | None,
    out: str,
    method: str,
    calibrate: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Learn how best to combine the rules, from train and valid."""
    from pecten import rules

    check_outputs([plot], [rules_file])
    # A store may be fitted in place, since it keeps its rules and its format.
    check_outputs([out, plot], [train, valid] if zipfile.is_zipfile(rules_file) else [rules_file, train, valid])
    fitted, tables = rules.load(rules_file), (rules.read_triples(train), valid and rules.read_triples(valid))
    if method == "program":
        fitted = rules.tune(fitted, *tables)
    elif method != "none":
        fitted = rules.fit(fitted, *tables, method, **_given(options))
    reliability = None
    if calibrate or plot is not None:
        fitted, reliability = rules.calibrate(fitted, *tables, options["cluster"])
    _write(fitted, out, "store")
    if reliability is not None:
        _echo_reliability(reliability, plot)


@command.command()
@_RULES
@_TRAIN
@click.option("--head", help="Predict tails for this entity.")
@click.option("--relation", help="[default: all]")
@click.option("--tail", help="Predict heads for this entity; with --head, the relations between the two.")
@click.option("--top", type=int, default=10, show_default=True)
@_SCORING
@_TEXT_OR_JSON
@_LABELS
def predict(rules_file: str, train: str, form: str, **options: Any) -> None:
    """The best new triples for an entity, or between two."""
    from pecten import rules

    query = {name: options.pop(name) for name in ("head", "relation", "tail", "top")}
    predictor = rules.Predictor(rules_file, train, **_given(options))
    found = predictor.predict(**query)
    if form == "json":
        click.echo(json.dumps([each._asdict() for each in found]))
        return
    for head, relation, tail, score in found:
        click.echo(f"{score:.4f}  {rules.Atom(relation, head, tail).renamed(predictor.label)}")
    if not found:
        click.echo("No rule proposes a new triple.", err=True)


@command.command()
@_RULES
@click.argument("head")
@click.argument("relation")
@click.argument("tail")
@_TRAIN
@click.option("--top", type=int, default=10, show_default=True, help="Rules to show.")
@click.option("--groundings", type=int, default=3, show_default=True, help="Sets of facts to show for each rule.")
@click.option(
    "--asked", type=click.Choice(["tail", "head"]), help="The end that the query asks for.  [default: as in score]"
)
@_SCORING
@_LABELS
@_TEXT_OR_JSON
def explain(rules_file: str, train: str, form: str, **options: Any) -> None:
    """The rules that predict a triple, and the facts behind them."""
    from pecten import rules

    explanation = rules.explain(rules_file, train, **_given(options))
    click.echo(json.dumps(explanation.as_dict()) if form == "json" else explanation)


@command.command()
@_RULES
@_TRAIN
@click.option("--top", type=int, help="How many facts.  [default: 1000, unless --min-score is given]")
@click.option("--min-score", type=float, help="Only facts that score at least this.")
@click.option("--exhaustive", is_flag=True, help="Ask every query, not only the promising ones.")
@_TABLE
@_SCORING
@_LABELS
@_CLUSTER
def complete(rules_file: str, train: str, **options: Any) -> None:
    """The best new facts of the whole graph, each with its leading rule."""
    from pecten import rules

    _report(rules.complete(rules_file, train, **_given(options)), options["out"])


@command.command()
@_RULES
@click.argument("triples_file", metavar="[TRIPLES]", required=False)
@_TRAIN
@click.option("--triples", "--test", metavar="FILE", help="The triples to score, if not given as TRIPLES.")
@_TABLE
@_SCORING
@_LABELS
@_CLUSTER
def score(rules_file: str, triples_file: str | None, train: str, triples: str | None, **options: Any) -> None:
    """Score the given triples. A known one is scored with its own edge hidden."""
    from pecten import rules

    if (triples_file is None) == (triples is None):
        raise click.UsageError("give the triples to score once, as TRIPLES or with --triples")
    _report(rules.score(rules_file, train, triples_file or triples, **_given(options)), options["out"])


@command.command()
@_RULES
@_TRAIN
@click.option("--top", type=int, help="How many facts.  [default: 100, unless --max-score is given]")
@click.option("--max-score", type=float, help="Only facts that score at most this.")
@_TABLE
@_SCORING
@_LABELS
@_CLUSTER
def audit(rules_file: str, train: str, **options: Any) -> None:
    """Likely errors: the known facts that score lowest with their own edge hidden."""
    from pecten import rules

    _report(rules.audit(rules_file, train, **_given(options)), options["out"])


@command.command()
@_RULES
@click.option("--top", type=int, default=20, show_default=True)
@_SELECTION
@_LABELS
@_TEXT_OR_JSON
def show(rules_file: str, labels: str | None, form: str, **options: Any) -> None:
    """List the best rules."""
    from pecten.rules.files.captions import Captions
    from pecten.rules.formats.programs import json_lines

    every = _with_labels(rules_file, labels)
    best = every.best(**_given(options))
    if form == "json":
        sys.stdout.writelines(json_lines(best))
        return
    click.echo(f"{every.summary()}\nweight  confidence  support  predicted  rule")
    shown = Captions(every.captions).shown
    for rule, weight in zip(best, best.confidences()):
        counts = f"{weight:6.3f}{rule.confidence:12.3f}{rule.support:9}{rule.predicted:11}"
        click.echo(f"{counts}  {rule.renamed(shown)}".rstrip())


@command.command()
@_RULES
@click.option("-o", "--out", metavar="FILE", help="[default: standard output]")
@click.option(
    "--format", "form", type=click.Choice(["scl", "anyburl", "json", "store"]),
    help="[default: by the extension of --out; scl on standard output]",
)  # fmt: skip
@click.option("--train", metavar="FILE", help="Put these triples, and every query, in the .scl program.")
@click.option("--top", type=int, help="Only the best rules.")
@_SELECTION
def export(rules_file: str, out: str | None, form: str | None, train: str | None, **options: Any) -> None:
    """Write rules as a Scallop program, as AnyBURL's text or as JSON."""
    from pecten import rules
    from pecten.rules.formats.programs import text_lines

    check_outputs([out], [rules_file, train])
    chosen = rules.load(rules_file).best(**_given(options))
    if out is None:
        sys.stdout.writelines(text_lines(chosen, form or "scl", train))
    else:
        _write(chosen, out, form, "anyburl", train)


@command.command()
@click.argument("train_file", metavar="[TRAIN]", required=False)
@click.option("--train", metavar="FILE", help="Training triples, if not given as TRAIN.")
@click.option("--valid", required=True, metavar="FILE", help="Validation triples.")
@click.option("--test", metavar="FILE", help="[default: report on --valid]")
@click.option("--plus", is_flag=True, help="Go on to RNNLogic+.")
@click.option("--rules", type=int, help="For each relation and direction.  [default: 2000; 150 from 1,000 entities]")
@click.option("--max-length", type=int, help="[default: 3 to 5, by the graph's density]")
@click.option("--rounds", type=int, help="Of EM.  [default: 3]")
@click.option("--epochs", type=int, help="Of RNNLogic+.  [default: 3]")
@click.option("-o", "--out", metavar="RULES", help="Write the rules with their counts, for the other commands.")
@click.option("--weights", metavar="FILE", help="Write the rules with the predictor's weights, as JSON.")
@_SEED
@_TEXT_OR_JSON
def rnnlogic(train_file: str | None, out: str | None, weights: str | None, form: str, **options: Any) -> None:
    """Learn chain rules with RNNLogic, and compare with two ways that have no LSTM."""
    from pecten import rules

    if (train_file is None) == (options["train"] is None):
        raise click.UsageError("give the training triples once, as TRAIN or with --train")
    options["train"] = train_file or options["train"]
    check_outputs([out, weights], [options["train"], options["valid"], options["test"]])
    outcome = rules.train_rnnlogic(**_given(options))
    if form == "json":
        click.echo(json.dumps(outcome.as_dict()))
    else:
        _echo_figures({name: each.as_dict() for name, each in outcome.evaluations.items()})
        figures = outcome.as_dict()
        if skipped := figures["queries_with_skipped_rules"]:
            click.echo(f"{skipped:,} of {figures['queries']:,} queries skipped a rule that was too costly.")
    if weights is not None:
        write_text(weights, [json.dumps(outcome.model.weighted_rules(), indent=1, ensure_ascii=False)])
    if out is not None:
        _write(outcome.model.rule_set(), out)
