"""The ways to run a program. Each takes a trial, and has it judge every result."""

import contextlib
import copy
import io
import json
import math
import pickle
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import pecten
from pecten.cli import main
from tests.oracles import algebras, values
from tests.soak.contexts import add_facts, elements, empty_context, new_context, prepared, results, split, tuples_of
from tests.soak.judge import SAMPLING_TOLERANCE, Fault, Hang, by_oracle
from tests.soak.layers import LayerInputs


def reference(trial, program, facts):
    """The program as it was generated, in a context that rewrites nothing."""
    ctx = pecten.Context(trial.provenance, k=trial.k)
    ctx.set_rewritings(**dict.fromkeys(trial.switches, False))
    ctx.add_program(replace(program, facts=facts).text())
    return results(ctx, trial)


def context(trial):
    facts = trial.written.facts
    trial.judge(facts)(results(prepared(new_context(trial, facts), trial), trial))


def both_ways(trial):
    """With no rewriting, with one and with all. It also reads the relations that are no outputs."""
    by_oracle(trial.program, trial.program.facts, algebras.WorldSets(), 30)  # It notices what is too large.
    try:
        expected = _with_rewritings(trial, [])
    except (pecten.LimitError, pecten.DataError) as error:
        raise values.Undecidable("the provenance cannot evaluate the program") from error
    except Hang:
        if trial.provenance in ("proofs", "why", "how"):
            raise values.Undecidable("a tag has too many terms") from None
        raise
    trial.judged += sum(len(tuples) for name, tuples in expected.items() if name[0] == "r")
    tolerance = 2 * SAMPLING_TOLERANCE if "estimate" in trial.provenance or trial.provenance == "karpluby" else 1e-7
    for names in ([trial.rng.choice([*trial.switches])], [*trial.switches]):
        found = _with_rewritings(trial, names)
        for name, tuples in expected.items():
            if not _is_same(found[name], tuples, tolerance):
                raise Fault("a rewriting changes a result", f"{name} has {found[name]} with {names}, and not {tuples}")


def _with_rewritings(trial, names):
    ctx = new_context(trial, trial.written.facts)
    ctx.set_rewritings(**{name: name in names for name in trial.switches})
    ctx.run()
    relations = {name: ctx.relation(name) for name in ctx.relations() if ctx.relation_is_computed(name)}
    return {name: _comparable(relation) for name, relation in relations.items()}


def _comparable(relation):
    """Terms are numbered as they are met, so only the number of their rows is compared."""
    if any(kind.name == "Entity" for kind in relation.types):
        return [None] * len(relation)
    return list(zip(relation.plain_tags, relation.tuples())) if relation.provenance.gives_tags else list(relation)


def _is_same(one, other, tolerance):
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(_is_same(*pair, tolerance) for pair in zip(one, other))
    return math.isclose(one, other, abs_tol=tolerance) if isinstance(one, float) else one == other


def piecemeal(trial):
    """Each item in a call of its own, and the facts from Python."""
    check, ctx = trial.judge(trial.written.facts), empty_context(trial)
    for line in replace(trial.written, undeclared=frozenset()).rules_text().split("\n"):
        ctx.add_program(line)
    add_facts(ctx, trial, trial.written.facts)
    check(results(prepared(ctx, trial), trial))


def pickled(trial):
    check, (first, later) = trial.judge(trial.written.facts), split(trial.rng, trial.written.facts, 2)
    ctx = new_context(trial, first)
    add_facts(ctx, trial, later)
    prepared(ctx, trial)
    if trial.rng.random() < 0.3:
        check(results(ctx, trial))
    check(results(copy.deepcopy(ctx) if trial.rng.random() < 0.2 else pickle.loads(pickle.dumps(ctx)), trial))


def cloned(trial):
    """From a context that has another provenance."""
    check = trial.judge(trial.written.facts)
    ctx = new_context(trial, trial.written.facts, trial.rng.choice(["unit", "minmaxprob"]))
    check(results(prepared(ctx.clone(trial.provenance), trial), trial))


def incremental(trial):
    facts, *steps = split(trial.rng, trial.written.facts, trial.rng.choice([2, 2, 3]))
    ctx, check = prepared(new_context(trial, facts), trial), trial.judge(facts)
    check(results(ctx, trial))
    for step in steps:
        check = trial.judge(facts := facts + step)
        add_facts(ctx, trial, step)
        check(results(ctx, trial))


def siblings(trial):
    """Clones of one context, each with facts of its own."""
    shared, *parts = split(trial.rng, trial.written.facts, 3)
    base = prepared(new_context(trial, shared), trial)
    for own in parts:
        check, ctx = trial.judge(shared + own), base.clone()
        add_facts(ctx, trial, own)
        check(results(ctx, trial))


def batch(trial):
    shared, *varying = split(trial.rng, trial.written.facts, 3)
    varying = [[fact for fact in part if fact.group is None] for part in varying]
    samples = trial.rng.sample([*varying, varying[0] + varying[1], []], trial.rng.choice([2, 3]))
    checks = [trial.judge(shared + sample) for sample in samples]
    inputs = {
        name: [elements(trial, [fact for fact in sample if fact.relation == name])[0] for sample in samples]
        for name in sorted({fact.relation for sample in samples for fact in sample} or trial.program.inputs)
    }
    names = [*trial.program.outputs]
    found = prepared(new_context(trial, shared), trial).run_batch(inputs, [names] * len(samples))
    for check, relations in zip(checks, found):
        check({name: tuples_of(relation, trial) for name, relation in zip(names, relations)})


def command_line(trial):
    check, printed, errors = trial.judge(trial.written.facts), io.StringIO(), io.StringIO()
    options = ["--format", "json", "-p", trial.provenance, "-k", str(trial.k), "--no-plugin"]
    options += [f"--observe={each}" for each in trial.observations]
    options += [f"--no-rewriting={name}" for name, is_on in trial.switches.items() if not is_on]
    options += [f"--budget={trial.budget}"] * (trial.budget is not None)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(errors),
    ):
        Path(folder, "trial.scl").write_text(trial.text(trial.written.facts), encoding="utf-8")
        status = main(["run", f"{folder}/trial.scl", *options])
    if status:
        message = errors.getvalue().partition("[Error] ")[2]
        raise Fault(f"error ({re.sub('`.*?`|:', '', message.splitlines()[0])})", message)
    relations, found = json.loads(printed.getvalue()), {}
    for name, kinds in trial.program.outputs.items():
        width = len(relations[name]["columns"]) - len(kinds)
        found[name] = [
            ([1, *row[:1], row[:2], *row[:1]][width], tuple(map(_from_json, row[width:], kinds)))
            for row in relations[name]["rows"]
        ]
    check(found)


def _from_json(cell, kind):
    return values.fitted(float(cell), kind) if kind in values.FLOATS else int(cell) if kind in values.INTEGERS else cell


def _layer(trial, mapped):
    inputs = LayerInputs(trial, trial.written.facts, mapped)
    if not inputs.facts:
        return context(trial)
    layer = inputs.layer_over(prepared(new_context(trial, inputs.others, f"diff{trial.provenance}"), trial))

    def judge(facts, observed):
        return trial.judge(inputs.others + facts, observed=trial.observed + observed)

    inputs.check_call(layer, judge, trial.observed)


def mappings(trial):
    _layer(trial, mapped=True)


def fact_lists(trial):
    _layer(trial, mapped=False)
