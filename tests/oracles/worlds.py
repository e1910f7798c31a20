"""Probabilities by brute force: evaluate the program in every possible world, and add up."""

from collections import defaultdict

from tests.oracles import naive


class TooManyWorlds(Exception):
    pass


class _Undecided(Exception):
    """A run asked for a choice that its world has not made yet; `args` are the choice and its options."""


def worlds(program, most=1024):
    """Each world as (probability, {relation: set of rows}). Coins and draws are made as derivations ask for them."""
    pending, count = [({}, 1.0)], 0
    while pending:
        decided, probability = pending.pop()
        try:
            relations = _evaluate(program, decided)
        except _Undecided as undecided:
            choice, options = undecided.args
            pending += [(decided | {choice: option}, probability * chance) for option, chance in options.items()]
            continue
        count += 1
        if count > most:
            raise TooManyWorlds
        yield probability, {name: set(rows) for name, rows in relations.items()}


def probabilities(program, most=1024):
    """{relation: {row: probability}}"""
    totals = {name: defaultdict(float) for name in program.arities}
    for probability, relations in worlds(program, most):
        for name, rows in relations.items():
            for row in rows:
                totals[name][row] += probability
    return {name: dict(rows) for name, rows in totals.items()}


def _evaluate(program, decided):
    def pick(choice, options):
        if choice not in decided:
            raise _Undecided(choice, options | {None: 1 - sum(options.values())})
        return decided[choice]

    def fact_tag(number, fact):
        if fact.probability is None:
            return 1
        if fact.group is None:
            return draw(number, [fact.probability])[0]
        members = {place: each.probability for place, each in enumerate(program.facts) if each.group == fact.group}
        return int(pick(("group", fact.group), members) == number)

    def draw(name, probabilities):
        outcome = pick(name, dict(enumerate(probabilities)))
        return [int(outcome == place) for place in range(len(probabilities))]

    return naive.evaluate(program, naive.BOOLEAN, fact_tag, draw)
