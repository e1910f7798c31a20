"""The inputs that rules make: a coin for a rule's probability, and a choice among the alternatives of a head."""

from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database, WeightedDraws
from pecten.engine.facts import bad_tag
from pecten.engine.host.memo import ArgumentMemo
from pecten.errors import Span, data_error
from pecten.graph.inputs import Label
from pecten.provenance.base import SUM_ROUNDING, Provenance, within
from pecten.runtime.jit import Array
from pecten.values.text import printed


def checked_weights(weights: Array, provenance: Provenance, source: str, span: Span) -> Array:
    """The weights without their rounding errors. Raises a DataError if one lies outside the provenance's range."""
    if not provenance.takes_tags or provenance.takes_objects:
        return weights
    fine = within(weights, provenance.lowest, provenance.highest)
    if not fine.all():
        raise bad_tag(f"a tag from {source}", weights[~fine][0], provenance, span)
    return weights.clip(provenance.lowest, provenance.highest)


class RuleInputs:
    """The `ir.Coin` and `ir.Choice` steps of one run."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._choices: dict[object, ArgumentMemo] = {}

    def toss(self, coin: ir.Coin, weights: Array) -> Array:
        """The nodes of new, independent inputs."""
        weights = checked_weights(weights, self.database.provenance, "the rule", coin.span)
        return self.database.new_inputs(weights, "the rule", coin.span)

    def choose(self, choice: ir.Choice, variables: ir.Terms, given: Array) -> Array:
        """For each row of `given[variables, rows]`, the node of this alternative. The first to ask makes them all.

        The variables are those of the key and of the weights. The nodes of the body's literals follow them.
        """
        width = sum(variable >= 0 for variable in variables)  # The planner's own variables are negative.
        site = (choice.site, choice.branch)
        if site not in self._choices:
            self._choices[site] = ArgumentMemo(width, self.database.budget.charge)
        memo = self._choices[site]
        places, fresh = memo.add(given[:width])
        count = fresh.shape[1]
        if count and choice.weights:
            rows = np.empty(count, np.int64)  # A row of `given` for each new draw.
            (new,) = np.nonzero(places >= len(memo.arguments) - count)
            rows[places[new] - (len(memo.arguments) - count)] = new
            nodes = self._draw(choice, dict(zip(variables, fresh.copy())), given[width:, rows])
            memo.store(nodes[:: choice.count], np.ones(count, np.bool_))
        elif count:
            groups = np.repeat(np.arange(count), choice.count)
            nodes = self.database.new_inputs(np.ones(len(groups)), "a choice", choice.span, groups=groups, free=True)
            memo.store(nodes[:: choice.count], np.ones(count, np.bool_))
        return memo.results[0, places] + choice.index

    def _draw(self, choice: ir.Choice, columns: dict[int, Array], conditions: Array) -> Array:
        """The nodes of a new draw for each column of `conditions`, with one input for every alternative."""
        database, provenance, count = self.database, self.database.provenance, conditions.shape[1]
        words = np.empty((count, choice.count), np.int64)
        for index, weight in enumerate(choice.weights):
            words[:, index] = columns[weight] if weight in columns else database.constant(weight)
        span = choice.heads[0].to(choice.heads[-1])
        weights = checked_weights(words.view(np.float64), provenance, "these alternatives", span)
        labels = _DrawLabels(database, choice, columns)
        totals = weights.sum(axis=1)
        if provenance.probabilistic and totals.max() > 1 + SUM_ROUNDING:
            message = f"the weights of these alternatives sum to {totals.max():.6g}{labels.binding(totals.argmax())}"
            raise data_error("bad-group", message, "they are probabilities of one draw, so sum to at most 1", span)
        recording = database.recording
        groups = np.repeat(np.arange(count), choice.count) if provenance.exclusive else None
        variables = recording.inputs.add(weights.ravel(), labels.label, groups)
        if provenance.takes_evidence:
            database.weighted_draws.append(WeightedDraws(variables.reshape(weights.shape), conditions))
        return recording.nodes(len(variables), variables)


class _DrawLabels:
    """Names the inputs of some draws by their heads and by the values of the body's variables."""

    def __init__(self, database: Database, choice: ir.Choice, columns: dict[int, Array]) -> None:
        # The graph holds its labels, so holding the database here would tie the two in a cycle.
        self.plan, self.pool = database.plan, database.pool
        self.heads, self.columns = choice.heads, columns

    def label(self, place: int) -> Label:
        draw, index = divmod(place, len(self.heads))
        head = self.heads[index]
        return Label(f"the draw of {' '.join(head.text.split())}{self.binding(draw)}", head)

    def binding(self, draw: Any) -> str:
        names, values = self.plan.symbols.variable_names, []
        for variable, words in self.columns.items():
            if variable in names:
                kind = self.plan.types[variable]
                values.append(f"{names[variable].text} = {printed(self.pool.value(words[draw], kind), kind)}")
        return f" with {', '.join(values)}" if values else ""
