"""A trial's program as a PyTorch layer, whose inputs are some of the tagged facts."""

import math

import pecten
from tests.oracles.values import Undecidable
from tests.soak.callbacks import PLAIN_TYPES
from tests.soak.contexts import elements
from tests.soak.judge import Fault, as_input

STEP = 1e-6  # For finite differences.


class LayerInputs:
    """With `mapped`, they have input mappings. `others` are the facts that are left for the context."""

    def __init__(self, trial, facts, mapped):
        self.trial, self.mapped, places = trial, mapped, {}
        for name in trial.program.inputs:
            own = [place for place, fact in enumerate(facts) if fact.relation == name and fact.probability is not None]
            if own and (not places or trial.rng.random() < 0.8):
                # A mapping is one exclusive group or has none.
                places[name] = [place for place in own if not mapped or facts[place].group == facts[own[0]].group]
        chosen = [place for own in places.values() for place in own]
        self.facts = [facts[place] for place in chosen]
        self.others = [fact for place, fact in enumerate(facts) if place not in chosen]
        self._columns = {name: [chosen.index(place) for place in own] for name, own in places.items()}
        self._elements = {name: elements(trial, [facts[place] for place in own]) for name, own in places.items()}

    def _rows(self, name):
        return [row for _, row in self._elements[name][0]]

    def layer_over(self, ctx):
        for name, (_, groups) in self._elements.items() if self.mapped else ():
            ctx.set_input_mapping(name, pecten.InputMapping(self._rows(name), disjunctive=bool(groups)))
        outputs = dict.fromkeys(self.trial.program.outputs)
        mappings = self._observable() if self.trial.takes_evidence else None
        log = self.trial.rng.random() < 0.15
        return ctx.forward_function(output_mappings=outputs, log_prob=log, observation_mappings=mappings)

    def _observable(self):
        rows = {}
        for name, row in self.trial.observable:
            rows.setdefault(name, []).append(as_input(row, self.trial.program.columns[name]))
        return rows

    def check_call(self, layer, judge, observed=()):
        """Call the layer with the given weights, other weights with a zero, and two steps away from the first.

        `judge(facts, observed)` gives a check for more facts and more observations.
        """
        import torch

        trial, rng, given = self.trial, self.trial.rng, [fact.probability for fact in self.facts]
        other = [weight * rng.choice([0, rng.random(), rng.random()]) for weight in given]
        samples = [[fact._replace(probability=p) for fact, p in zip(self.facts, each)] for each in (given, other)]
        is_observing = trial.takes_evidence and trial.observable and rng.random() < 0.4
        judged = [self._with_observations(judge, facts, is_observing) for facts in samples]
        direction = torch.tensor([rng.uniform(-1, 1) for _ in given], dtype=torch.float64)
        x = torch.tensor([given, other], dtype=torch.float64)
        x = torch.vstack([x, x[0] + STEP * direction, x[0] - STEP * direction]).requires_grad_()
        arguments = self._arguments(x)
        if is_observing:
            arguments["observations"] = self._observations([judged[sample][0] for sample in (0, 1, 0, 0)])
        layer.backend, on_device = rng.choice(["auto", "auto", "torch"]), layer.counts.on_device
        mappings = self._output_mappings([check for _, check in judged]) if rng.random() < 0.5 else {}
        found = layer(**arguments, output_mappings=mappings or None)
        trial.notes["layer calls"] += 1
        trial.notes["layer calls by tensor operations"] += layer.counts.on_device - on_device
        trial.notes["layer calls with output mappings"] += bool(mappings)
        trial.notes["layer calls with observations"] += bool(is_observing)
        found = found if isinstance(found, dict) else dict.fromkeys(trial.program.outputs, found)
        found |= {name: (rows, found[name]) for name, rows in mappings.items()}
        found = {name: (rows, tags.exp() if layer.log_prob else tags) for name, (rows, tags) in found.items()}
        for sample, (_, check) in enumerate(judged):
            check({name: list(zip(tags[sample].tolist(), rows)) for name, (rows, tags) in found.items()})
        tags = torch.hstack([tags for _, tags in found.values()])
        if is_observing and not observed and rng.random() < 0.5:
            likelihoods = layer.log_likelihood(**arguments).exp()
            for likelihood, (_, check) in zip(likelihoods.tolist(), judged):
                if not math.isclose(likelihood, check.evidence, abs_tol=check.tolerance):
                    raise Fault("wrong likelihood", f"{likelihood}, and it should be {check.evidence}")
            tags = torch.column_stack([tags, likelihoods])
        if trial.is_smooth:
            _check_gradient(tags, x, direction, torch.tensor([rng.random() for _ in range(tags.shape[1])]).double())

    def _output_mappings(self, checks):
        """For each output that can have one, a mapping of all the tuples that the samples should give."""
        plain = [name for name, kinds in self.trial.program.outputs.items() if PLAIN_TYPES.issuperset(kinds)]
        rows = {name: {row for check in checks for tag, row in check.expected[name] if tag > 1e-9} for name in plain}
        return {name: sorted(own) for name, own in rows.items() if own}

    def _with_observations(self, judge, facts, is_observing):
        """(a sample's own observations, its check). Impossible ones are left out."""
        own = self.trial.random_observations(self.trial.rng.choice([1, 1, 2])) if is_observing else []
        try:
            return own, judge(facts, own)
        except Undecidable:
            return [], judge(facts, [])

    def _arguments(self, x):
        rng, columns = self.trial.rng, self._columns
        if self.mapped and rng.random() < 0.85:
            return {name: x[:, own] for name, own in columns.items()}
        form = (lambda tags, rows: (tags, rows)) if rng.random() < 0.5 else (lambda *both: list(zip(*both)))
        lists = {name: [form(tags, self._rows(name)) for tags in x[:, own]] for name, own in columns.items()}
        return {**lists, "disjunctions": {name: [groups] * len(x) for name, (_, groups) in self._elements.items()}}

    def _observations(self, samples):
        trial = self.trial
        if trial.rng.random() < 0.5:
            return [list(map(trial.observation_text, own)) for own in samples]
        known, tables = [{(name, row): holds for name, row, holds in own} for own in samples], {}
        for name, row in trial.observable:
            tables.setdefault(name, []).append([own.get((name, row), -1) for own in known])
        return {name: list(zip(*columns)) for name, columns in tables.items()}


def _check_gradient(tags, x, direction, mixture):
    import torch

    loss = tags @ mixture
    gradient = torch.autograd.grad(loss[0], x, materialize_grads=True)[0] if loss.requires_grad else 0 * x.detach()
    middle, _, above, below = loss.tolist()
    slope = float(gradient[0] @ direction)
    # At a tie the two sides differ, and there is no derivative to compare with.
    if abs(above + below - 2 * middle) < 1e-4 * STEP and not abs(slope - (above - below) / (2 * STEP)) < 1e-4:
        raise Fault("wrong gradient", f"{slope}, but differences give {(above - below) / (2 * STEP)}")
    if gradient[1:].any():
        raise Fault("wrong gradient", "it reaches another sample")
