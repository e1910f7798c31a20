"""What the paths share: a trial's context, its facts as Python gives them, and its results."""

import pecten
from tests.soak.judge import as_input


def empty_context(trial, provenance=None):
    ctx = pecten.Context(provenance or trial.provenance, k=trial.k)
    for callback in trial.callbacks:
        register(ctx, callback)
    return ctx


def register(ctx, callback):
    getattr(ctx, f"register_foreign_{callback.kind}")(callback)


def new_context(trial, facts, provenance=None):
    ctx = empty_context(trial, provenance)
    ctx.add_program(trial.text(facts))
    return ctx


def prepared(ctx, trial, observes=True):
    ctx.set_rewritings(**trial.switches)
    if trial.budget is not None:
        ctx.set_budget(trial.budget)
    for observation in trial.observations if observes else ():
        ctx.observe(observation)
    return ctx


def tuples_of(relation, trial):
    if trial.provenance == "unit":
        return [(1, row) for row in relation]
    return list(zip(relation.plain_tags, relation.tuples()))


def read(ctx, trial):
    return {name: tuples_of(ctx.relation(name), trial) for name in trial.program.outputs}


def results(ctx, trial):
    ctx.run()
    return read(ctx, trial)


def elements(trial, facts):
    """`facts` of one relation as `add_facts` takes them, and their exclusive groups."""
    rows = [as_input(fact.row, trial.program.columns[fact.relation]) for fact in facts]
    if trial.provenance == "unit":
        return rows, None
    groups = sorted({fact.group for fact in facts} - {None})
    members = [[place for place, fact in enumerate(facts) if fact.group == group] for group in groups]
    return [(fact.probability, row) for fact, row in zip(facts, rows)], members


def add_facts(ctx, trial, facts):
    for name in trial.program.inputs:
        if own := [fact for fact in facts if fact.relation == name]:
            ctx.add_facts(name, *elements(trial, own))


def split(rng, facts, parts):
    """The facts in random parts. An exclusive group stays together."""
    homes = {}
    keys = [fact.group if fact.group is not None else -1 - place for place, fact in enumerate(facts)]
    places = [homes.setdefault(key, rng.randrange(parts)) for key in keys]
    return [[fact for fact, place in zip(facts, places) if place == part] for part in range(parts)]
