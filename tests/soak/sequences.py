"""Calls in any order on one context or layer and on its copies. Each result must be that of all that it was told."""

import copy
import pickle
import tempfile
from dataclasses import dataclass, field, replace

from tests.oracles.bodies import chosen
from tests.oracles.values import Undecidable
from tests.soak import sources
from tests.soak.contexts import add_facts, empty_context, prepared, read, split
from tests.soak.layers import LayerInputs

STEPS = 7
SOURCES = {sources.File: 3, sources.Frame: 1, sources.Function: 2, sources.Predicate: 3, sources.TensorValues: 2}


@dataclass
class _Subject:
    """A context, perhaps with a layer over it, and what it has been told."""

    ctx: object
    layer: object
    facts: list
    rules: set  # Their places, as (layer, rule).
    later_facts: list  # In parts.
    observed: list = field(default_factory=list)
    copied: dict = field(default_factory=dict)  # For some sources, the facts that they had when it was copied.
    is_current: bool = False  # Whether it has run since a source changed. It notices every other change itself.


def sequence(trial):
    with tempfile.TemporaryDirectory() as folder:
        _Sequence(trial, folder).run()


class _Sequence:
    def __init__(self, trial, folder):
        self.trial, self.rng = trial, trial.rng
        rng, facts, self.inputs = trial.rng, trial.written.facts, None
        learns = trial.has_layer and rng.random() < 0.6
        if learns:
            inputs = LayerInputs(trial, facts, mapped=rng.random() < 0.6)
            self.inputs, facts = (inputs, inputs.others) if inputs.facts and rng.random() < 0.85 else (None, facts)
        ctx = empty_context(trial, f"diff{trial.provenance}" if learns else None)
        self.sources, facts = self._sources(facts, folder, learns)
        first, *later = split(rng, facts, rng.choice([1, 2, 3]))
        self.places = [(number, place) for number, own in enumerate(trial.written.layers) for place in range(len(own))]
        rules = {place for place in self.places if rng.random() < 0.7}
        for source in self.sources:
            source.before_text(ctx)
        declared = frozenset(source.relation for source in self.sources if source.declares)
        written = replace(_with_rules(trial.written, rules), undeclared=declared, facts=first)
        ctx.add_program("\n".join([written.text(), *(source.text for source in self.sources)]))
        for source in self.sources:
            source.after_text(ctx)
        prepared(ctx, trial, observes=False)
        self.subjects = [_Subject(ctx, self.inputs and self.inputs.layer_over(ctx), first, rules, later)]

    def _sources(self, facts, folder, learns):
        """(some sources, the facts that none of them holds)."""
        found, kinds = [], SOURCES | {sources.Parameters: 6 * learns}
        for name in self.trial.program.inputs if self.trial.has_oracle else ():
            offered = split(self.rng, [fact for fact in facts if fact.relation == name], self.rng.choice([1, 2]))[0]
            if offered and self.rng.random() < 0.6:
                source = chosen(self.rng, kinds)(self.trial, offered, folder)
                found += [source] * bool(source.facts)
                facts = [fact for fact in facts if not any(fact is each for each in source.facts)]
        self.trial.notes.update(f"source: {type(source).__name__}" for source in found)
        return found, facts

    def run(self):
        self._check(self.subjects[0])
        for _ in range(STEPS):
            subject = self.rng.choice([self.subjects[-1], *self.subjects])
            steps = {
                self._check: 4,
                self._add_facts: 3 * bool(subject.later_facts),
                self._add_rules: 3 * (len(subject.rules) < len(self.places)),
                self._observe: 3 * (self.trial.takes_evidence and bool(self.trial.observable)),
                self._forget: bool(subject.observed),
                self._change_source: 3 * bool(self.sources),
                self._clone: 1,
                self._copy: 1,
                self._switch_mode: bool(subject.layer),
            }
            step = chosen(self.rng, steps)
            self.trial.history.append(f"{step.__name__[1:]} {[each is subject for each in self.subjects].index(True)}")
            step(subject)
        for subject in self.subjects[-2:]:
            self._check(subject)

    def _judge(self, subject, more_facts=(), more_observed=()):
        held = [fact for source in self.sources for fact in subject.copied.get(source, source.facts)]
        program, facts = _with_rules(self.trial.program, subject.rules), [*subject.facts, *held, *more_facts]
        return self.trial.judge(facts, program, [*subject.observed, *more_observed])

    def _check(self, subject):
        """Observations that have become impossible are forgotten."""
        try:
            self._compare(subject)
        except Undecidable:
            if not subject.observed:
                raise
            self._forget(subject)
            self._compare(subject)

    def _compare(self, subject):
        if subject.layer and self.rng.random() < 0.85:
            self.inputs.check_call(subject.layer, lambda *more: self._judge(subject, *more), subject.observed)
            return
        check = self._judge(subject)
        if not subject.is_current or self.rng.random() < 0.5:
            subject.ctx.run()
        subject.is_current = True
        check(read(subject.ctx, self.trial))

    def _add_facts(self, subject):
        part, *subject.later_facts = self.rng.sample(subject.later_facts, len(subject.later_facts))
        subject.facts = subject.facts + part
        add_facts(subject.ctx, self.trial, part)

    def _add_rules(self, subject):
        missing = [place for place in self.places if place not in subject.rules]
        for number, place in self.rng.sample(missing, self.rng.randint(1, len(missing))):
            subject.rules = subject.rules | {(number, place)}
            subject.ctx.add_program(str(self.trial.written.layers[number][place]))

    def _observe(self, subject):
        [observation] = self.trial.random_observations(1)
        subject.observed = [*subject.observed, observation]
        text = self.trial.observation_text(observation)
        subject.ctx.observe(text) if self.rng.random() < 0.7 else subject.ctx.add_program(f"observe {text}")

    def _forget(self, subject):
        subject.observed = []
        subject.ctx.clear_observations()

    def _change_source(self, _):
        self.rng.choice(self.sources).change()
        for subject in self.subjects:
            subject.is_current = False

    def _clone(self, subject):
        ctx = subject.ctx.clone()
        self.subjects.append(replace(subject, ctx=ctx, layer=self.inputs and self.inputs.layer_over(ctx)))

    def _copy(self, subject):
        both = subject.ctx, subject.layer
        ctx, layer = copy.deepcopy(both) if self.rng.random() < 0.4 else pickle.loads(pickle.dumps(both))
        copied = {source: source.facts for source in self.sources if source.is_copied} | subject.copied
        self.subjects.append(replace(subject, ctx=ctx, layer=layer, copied=copied, is_current=False))

    def _switch_mode(self, subject):
        subject.layer.train(not subject.layer.training)


def _with_rules(program, places):
    layers = [
        [rule for place, rule in enumerate(own) if (number, place) in places]
        for number, own in enumerate(program.layers)
    ]
    return replace(program, layers=layers, undeclared=frozenset())
