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
from tests.soak.judge import Fault, as_input, by_oracle

STEP = 1e-6  # For finite differences.


def _tuples(relation, trial):
    return [(1, row) for row in relation] if trial.provenance == "unit" else [(tag, row) for tag, row in relation]


def _prepared(ctx, trial):
    ctx.set_rewritings(**trial.switches)
    if trial.budget is not None:
        ctx.set_budget(trial.budget)
    for observation in trial.observations:
        ctx.observe(observation)
    return ctx


def _context(trial, facts, provenance=None):
    ctx = pecten.Context(provenance or trial.provenance, k=trial.k)
    ctx.add_program(trial.text(facts))
    return ctx


def results(ctx, trial):
    ctx.run()
    return {name: _tuples(ctx.relation(name), trial) for name in trial.program.outputs}


def _elements(trial, facts):
    """`facts` of one relation as `add_facts` takes them, and their exclusive groups."""
    rows = [as_input(fact.row, trial.program.columns[fact.relation]) for fact in facts]
    if trial.provenance == "unit":
        return rows, None
    groups = sorted({fact.group for fact in facts} - {None})
    members = [[place for place, fact in enumerate(facts) if fact.group == group] for group in groups]
    return [(fact.probability, row) for fact, row in zip(facts, rows)], members


def _add_facts(ctx, trial, facts):
    for name in trial.program.inputs:
        if own := [fact for fact in facts if fact.relation == name]:
            ctx.add_facts(name, *_elements(trial, own))


def _split(trial, parts):
    """The facts in random parts. An exclusive group stays together."""
    facts, homes = trial.written.facts, {}
    keys = [fact.group if fact.group is not None else -1 - place for place, fact in enumerate(facts)]
    places = [homes.setdefault(key, trial.rng.randrange(parts)) for key in keys]
    return [[fact for fact, place in zip(facts, places) if place == part] for part in range(parts)]


def reference(trial, facts):
    """The program as it was generated, in a context that rewrites nothing."""
    ctx = pecten.Context(trial.provenance, k=trial.k)
    ctx.set_rewritings(**dict.fromkeys(trial.switches, False))
    ctx.add_program(replace(trial.program, facts=facts).text())
    return results(ctx, trial)


def context(trial):
    facts = trial.written.facts
    trial.judge(facts)(results(_prepared(_context(trial, facts), trial), trial))


def both_ways(trial):
    """With every rewriting and with none, under any provenance. It also reads the relations that are no outputs."""
    by_oracle(trial.program, trial.program.facts, algebras.WorldSets(), 30)  # It notices what is too large.
    found = []
    for is_on in (False, True):
        ctx = _context(trial, trial.written.facts)
        ctx.set_rewritings(**dict.fromkeys(trial.switches, is_on))
        try:
            ctx.run()
            names = [name for name in ctx.relations() if ctx.relation_is_computed(name)]
            found.append({name: _comparable(ctx.relation(name)) for name in names})
        except (pecten.LimitError, pecten.DataError) as error:
            if is_on:
                raise
            raise values.Undecidable("the provenance cannot evaluate the program") from error
    trial.judged += sum(each if isinstance(each, int) else len(each) for n, each in found[0].items() if n[0] == "r")
    for name, tuples in found[0].items():
        if tuples != found[1][name]:
            raise Fault("a rewriting changes a result", f"{name} has {found[1][name]} and should have {tuples}")


def _comparable(relation):
    """Terms are numbered as they are met, and tags are rounded in the order of their derivations."""

    def rounded(tag):
        if isinstance(tag, tuple):
            return tuple(map(rounded, tag))
        return round(tag + 1e-10 * math.pi, 7) if isinstance(tag, float) else tag

    if any(kind.name == "Entity" for kind in relation.types):
        return len(relation)
    return list(map(rounded, relation))


def piecemeal(trial):
    """Each item in a call of its own, and the facts from Python."""
    check, ctx = trial.judge(trial.written.facts), pecten.Context(trial.provenance, k=trial.k)
    for line in replace(trial.written, undeclared=frozenset()).rules_text().split("\n"):
        ctx.add_program(line)
    _add_facts(ctx, trial, trial.written.facts)
    check(results(_prepared(ctx, trial), trial))


def pickled(trial):
    check, (first, later) = trial.judge(trial.written.facts), _split(trial, 2)
    ctx = _context(trial, first)
    _add_facts(ctx, trial, later)
    _prepared(ctx, trial)
    if trial.rng.random() < 0.3:
        check(results(ctx, trial))
    check(results(copy.deepcopy(ctx) if trial.rng.random() < 0.2 else pickle.loads(pickle.dumps(ctx)), trial))


def cloned(trial):
    """From a context that has another provenance."""
    check = trial.judge(trial.written.facts)
    ctx = _context(trial, trial.written.facts, trial.rng.choice(["unit", "minmaxprob"]))
    check(results(_prepared(ctx.clone(trial.provenance), trial), trial))


def incremental(trial):
    facts, *steps = _split(trial, trial.rng.choice([2, 2, 3]))
    ctx, check = _prepared(_context(trial, facts), trial), trial.judge(facts)
    check(results(ctx, trial))
    for step in steps:
        check = trial.judge(facts := facts + step)
        _add_facts(ctx, trial, step)
        check(results(ctx, trial))


def siblings(trial):
    """Clones of one context, each with facts of its own."""
    shared, *parts = _split(trial, 3)
    base = _prepared(_context(trial, shared), trial)
    for own in parts:
        check, ctx = trial.judge(shared + own), base.clone()
        _add_facts(ctx, trial, own)
        check(results(ctx, trial))


def batch(trial):
    shared, *varying = _split(trial, 3)
    varying = [[fact for fact in part if fact.group is None] for part in varying]
    samples = trial.rng.sample([*varying, varying[0] + varying[1], []], trial.rng.choice([2, 3]))
    checks = [trial.judge(shared + sample) for sample in samples]
    inputs = {
        name: [_elements(trial, [fact for fact in sample if fact.relation == name])[0] for sample in samples]
        for name in sorted({fact.relation for sample in samples for fact in sample} or trial.program.inputs)
    }
    names = [*trial.program.outputs]
    found = _prepared(_context(trial, shared), trial).run_batch(inputs, [names] * len(samples))
    for check, relations in zip(checks, found):
        check({name: _tuples(relation, trial) for name, relation in zip(names, relations)})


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
    """A batch of the given weights, two steps away from them, and other weights with a zero."""
    import torch

    rng, inputs, facts = trial.rng, {}, trial.written.facts
    for name in trial.program.inputs:
        own = [place for place, fact in enumerate(facts) if fact.relation == name and fact.probability is not None]
        if own and (not inputs or rng.random() < 0.8):
            # A mapping is one exclusive group or has none.
            inputs[name] = [place for place in own if not mapped or facts[place].group == facts[own[0]].group]
    places = [place for own in inputs.values() for place in own]
    if not places:
        return context(trial)
    given = [facts[place].probability for place in places]
    other = [weight * rng.choice([0, rng.random(), rng.random()]) for weight in given]
    checks = [
        trial.judge(
            [fact._replace(probability=weights.get(place, fact.probability)) for place, fact in enumerate(facts)]
        )
        for weights in (dict(zip(places, each)) for each in (given, other))
    ]
    direction = torch.tensor([rng.uniform(-1, 1) for _ in places], dtype=torch.float64)
    x = torch.tensor([given, other], dtype=torch.float64)
    x = torch.vstack([x, x[0] + STEP * direction, x[0] - STEP * direction]).requires_grad_()
    elements = {name: _elements(trial, [facts[place] for place in own]) for name, own in inputs.items()}
    columns = {name: [places.index(place) for place in own] for name, own in inputs.items()}
    rows = {name: [row for _, row in pairs] for name, (pairs, _) in elements.items()}
    mappings = {name: pecten.InputMapping(rows[name], disjunctive=bool(elements[name][1])) for name in inputs}
    layer = pecten.Module(
        program=trial.text([fact for place, fact in enumerate(facts) if place not in places]),
        provenance=f"diff{trial.provenance}",
        k=trial.k,
        input_mappings=mappings if mapped else None,
        output_mappings=dict.fromkeys(trial.program.outputs),
    )
    _prepared(layer.ctx, trial)
    if mapped:
        found = layer(**{name: x[:, own] for name, own in columns.items()})
    else:
        lists = {name: [list(zip(each, rows[name])) for each in x[:, own]] for name, own in columns.items()}
        found = layer(**lists, disjunctions={name: [groups] * len(x) for name, (_, groups) in elements.items()})
    found = found if isinstance(found, dict) else dict.fromkeys(trial.program.outputs, found)
    for sample, check in enumerate(checks):
        check({name: list(zip(tags[sample].tolist(), tuples)) for name, (tuples, tags) in found.items()})
    tags = torch.hstack([tags for _, tags in found.values()])
    if trial.is_smooth:
        _check_gradient(tags, x, direction, torch.tensor([rng.random() for _ in range(tags.shape[1])]).double())


def _check_gradient(tags, x, direction, mixture):
    loss = tags @ mixture
    if loss.requires_grad:
        loss[0].backward()
    middle, _, above, below = loss.tolist()
    slope = 0 if x.grad is None else float(x.grad[0] @ direction)
    # At a tie the two sides differ, and there is no derivative to compare with.
    if abs(above + below - 2 * middle) < 1e-4 * STEP and not abs(slope - (above - below) / (2 * STEP)) < 1e-4:
        raise Fault("wrong gradient", f"{slope}, but differences give {(above - below) / (2 * STEP)}")
    if x.grad is not None and x.grad[1:].any():
        raise Fault("wrong gradient", "it reaches another sample")


def mappings(trial):
    _layer(trial, mapped=True)


def fact_lists(trial):
    _layer(trial, mapped=False)
