"""A medium-sized program through layers and contexts, each on a way of its own."""

import contextlib
import math
import warnings
import zlib
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

import pecten
from pecten.compiler.rewriting.choice import REWRITINGS
from pecten.counting.graphs.structure import Structure
from tests.exact.rungs import RUNGS
from tests.oracles.values import Undecidable
from tests.soak.judge import Fault
from tests.soak.medium.programs import medium_program
from tests.soak.medium.proofs import check_proofs
from tests.soak.medium.ways import BUDGET, PLAINEST, Way
from tests.soak.medium.weights import STYLES, members_of, random_weights, random_worlds

SAMPLES = 3
NEVER = 1e-10  # The chance with which an interval may miss, where one miss is a fault.
MOST_DERIVATIONS = 100_000
MOST_CHECKED_GRAPHS = 3


class Answer(NamedTuple):
    """Each sample's probabilities by (relation, *row), or their logarithms."""

    values: list
    gradient: np.ndarray | None = None
    intervals: list | None = None


class ProgramTrial:
    def __init__(self, seed, most_places):
        self.random = random = np.random.default_rng(seed)
        self.program, self.counts, self.latest = medium_program(random, most_places), Counter(), ""
        inputs = self.program.inputs
        self.log = random.random() < 0.3
        self.shared = {name for name in [*inputs][1:] if random.random() < 0.3}
        self.retained = {}
        for name, each in inputs.items():
            if each.shape[1] > 2 and random.random() < 0.1:
                self.retained[name] = int(random.integers(1, each.shape[1]))
        styles = random.choice(STYLES, SAMPLES, p=[0.3, 0.3, 0.1, 0.1, 0.2])
        self.given = {name: self._batch(name, styles) for name in inputs}
        self.is_kept = {name: self._kept(name) for name in inputs}
        self.observed = []

    def _batch(self, name, styles):
        groups = self.program.inputs[name].groups
        rows = [random_weights(self.random, groups, style) for style in styles]
        return np.array(rows[:1] * SAMPLES if name in self.shared else rows)

    def _kept(self, name):
        shaped = self.given[name].reshape(SAMPLES, *self.program.inputs[name].shape)
        ranks = np.argsort(np.argsort(-shaped, axis=2, kind="stable"), axis=2)
        return (ranks < self.retained.get(name, math.inf)).reshape(SAMPLES, -1)

    def run(self):
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", pecten.PectenWarning)
            if not self.program.has_coins:
                self._check_worlds()
            with self._checking_proofs():
                usual = self._attempt(Way(), self._by_tensors)
            self._compare_all(usual)

    def _compare_all(self, usual):
        random = self.random
        routes = [self._by_tensors, self._by_tensors, self._by_lists, self._by_contexts, self._by_observations]
        attempts = [(PLAINEST, self._by_tensors), (Way(as_if_large=True), self._by_contexts)]
        attempts += [(Way.random(random, rung), random.choice(routes)) for rung in [None, *RUNGS]]
        exact = usual
        for way, route in attempts:
            found = self._attempt(way, route)
            if found and exact:
                self._compare(found, exact)
            exact = exact or found
        if exact is None:
            raise Undecidable("no compiler finishes")
        self._check_sampler(exact)
        self._count_intervals(exact)

    def _attempt(self, way, route):
        """None if that passes the budget."""
        self.latest = f"{way}, {route.__name__}"
        try:
            with way.taken() as finished:
                found = route("exact", BUDGET)
        except pecten.LimitError as error:
            if error.diagnostics[0].code != "budget":
                raise Undecidable("too large a program") from None
            return None
        self.counts[f"parts compiled by: {way.rung}"] += sum(finished)
        return found

    @contextlib.contextmanager
    def _checking_proofs(self):
        graphs, usual = [], Structure.__init__

        def init(structure, graph, *args, **options):
            graphs.append(graph)
            usual(structure, graph, *args, **options)

        with mock.patch.object(Structure, "__init__", init):
            yield
        self.counts["derivations"] += len(graphs[0].left) if graphs else 0
        for graph in graphs[:MOST_CHECKED_GRAPHS]:
            check_proofs(graph, self.random, self.counts)

    def _check_worlds(self):
        """With weights of 0 and 1, a layer gives what `unit` derives. The evidence is taken from such a world."""
        random, inputs = self.random, self.program.inputs
        worlds = {
            name: random_worlds(random, each.groups, (self.given[name] * self.is_kept[name])[0], SAMPLES).T
            for name, each in inputs.items()
        }
        derived = [self._derived({name: each[sample] for name, each in worlds.items()}) for sample in range(SAMPLES)]
        self.latest = "weights of 0 and 1"
        layer = self._layer("auto", BUDGET, log=False, prunes=False)
        try:
            found = self._answer(layer, layer(**{name: self._shaped(name, each) for name, each in worlds.items()}))
        except pecten.LimitError:
            raise Undecidable("too large a program") from None
        outputs = {each.name for each in self.program.outputs}
        expected = [{atom: 1.0 for atom in each if atom[0] in outputs} for each in derived]
        if layer.method == "exact":
            self._compare(found, Answer(expected), log=False)
        if random.random() < 0.5:
            self._observe(derived[0], {name: each[0] for name, each in worlds.items()})

    def _derived(self, world):
        ctx = pecten.Context("unit")
        ctx.set_rewritings(**dict.fromkeys(REWRITINGS, False))
        ctx.add_program(self.program.text)
        for name, holds in world.items():
            ctx.add_facts(name, [row for row, is_in in zip(self.program.inputs[name].tuples, holds) if is_in])
        ctx.run()
        return {(each.name, *row) for each in self.program.tables for row in ctx.relation(each.name)}

    def _observe(self, derived, world):
        """Other samples are made to allow the world too."""
        random, self.retained = self.random, {}
        for name, holds in world.items():
            self.given[name] = self.given[name] * self.is_kept[name]
            self.given[name][:] = (7 * self.given[name] + holds) / 8
            self.is_kept[name][:] = True
        table = self.program.tables[random.integers(len(self.program.tables))]
        for place in random.permutation(table.places)[: random.choice([1, 1, 2, 4, table.places])].tolist():
            own = [atom for atom in ((table.name, place, value) for value in range(table.values)) if atom in derived]
            atom = own[0] if own and random.random() < 0.7 else (table.name, place, random.integers(table.values))
            self.observed.append(f"{'not ' * (atom not in derived)}{atom[0]}({atom[1]}, {atom[2]})")

    def _shaped(self, name, batch):
        return torch.as_tensor(batch, dtype=torch.float64).reshape(-1, *self.program.inputs[name].shape)

    def _layer(self, provenance, budget, log, prunes=True, observes=True, delta=None):
        mappings = {}
        for name, each in self.program.inputs.items():
            options = {"retain_k": self.retained[name], "sample_dim": 1} if prunes and name in self.retained else {}
            mappings[name] = pecten.Map(each.rows, disjunctive_dim=1 if each.is_disjunctive else None, **options)
        layer = pecten.Module(
            program=self.program.text,
            provenance=f"diff{provenance}",
            input_mappings=mappings,
            output_mappings={each.name: None for each in self.program.outputs},
            log_prob=log,
        )
        self._prepare(layer.ctx, budget, observes, delta)
        return layer

    def _prepare(self, ctx, budget, observes, delta):
        ctx.set_budget(budget)
        ctx.set_limits(derivations=MOST_DERIVATIONS * SAMPLES)
        ctx.set_accuracy(delta=delta)
        ctx.set_seed(int(self.random.integers(1 << 30)))
        for text in self.observed if observes else ():
            ctx.observe(text)

    def _leaves(self):
        return {
            name: self._shaped(name, batch[:1] if name in self.shared else batch).requires_grad_()
            for name, batch in self.given.items()
        }

    def _by_tensors(self, provenance, budget, delta=None, **observations):
        layer, leaves = (
            self._layer(provenance, budget, self.log, observes=not observations, delta=delta),
            self._leaves(),
        )
        inputs = {name: leaf[0] if name in self.shared else leaf for name, leaf in leaves.items()}
        return self._answer(layer, layer.eval()(**inputs, **observations), leaves)

    def _by_observations(self, provenance, budget):
        return self._by_tensors(provenance, budget, observations=[self.observed] * SAMPLES)

    def _by_lists(self, provenance, budget, delta=None):
        layer, leaves = self._layer(provenance, budget, self.log, prunes=False, delta=delta), self._leaves()
        lists, groups = {name: [] for name in leaves}, {name: [] for name in leaves}
        for name, leaf in leaves.items():
            for sample, tags in enumerate(leaf.flatten(1).expand(SAMPLES, -1)):
                places, rows, members = self._facts(name, sample)
                lists[name].append((tags[places], rows))
                groups[name].append(members)
        return self._answer(layer, layer.eval()(**lists, disjunctions=groups), leaves)

    def _facts(self, name, sample):
        """The places of those that are not pruned, their rows, and their groups."""
        each, places = self.program.inputs[name], np.flatnonzero(self.is_kept[name][sample])
        members, tuples = members_of(each.groups[places]) if each.is_disjunctive else [], each.tuples
        return places, [tuples[place] for place in places], [own.tolist() for own in members]

    def _by_contexts(self, provenance, budget, delta=None):
        values, intervals = [], []
        for sample in range(SAMPLES):
            ctx = pecten.Context(provenance)
            ctx.add_program(self.program.text + "".join(f"\nquery {each.name}" for each in self.program.outputs))
            for name, batch in self.given.items():
                places, rows, members = self._facts(name, sample)
                ctx.add_facts(name, list(zip(batch[sample, places].tolist(), rows)), members)
            self._prepare(ctx, budget, True, delta)
            ctx.run()
            values.append({})
            intervals.append({})
            for name, _, _ in self.program.outputs:
                relation = ctx.relation(name)
                atoms = [(name, *row) for row in relation.tuples()]
                with np.errstate(divide="ignore"):
                    tags, ends = (np.log(each) if self.log else each for each in (relation.tags, relation.intervals))
                values[-1] |= zip(atoms, tags)
                intervals[-1] |= zip(atoms, ends)
        return Answer(values, None, intervals)

    def _answer(self, layer, results, leaves=None):
        results = results if isinstance(results, dict) else {self.program.outputs[0].name: results}
        atoms = [(name, *row) for name, (rows, _) in results.items() for row in rows]
        tags = torch.hstack([tags for _, tags in results.values()])
        ends = torch.hstack([*layer.intervals.values()]) if len(results) > 1 else layer.intervals
        gradient = None
        if leaves and tags.requires_grad:
            mixture = torch.tensor([zlib.crc32(repr(atom).encode()) / 2**31 - 1 for atom in atoms]).double()
            floors = torch.tensor([self._floor(atom) for atom in atoms])
            seeds = mixture * torch.arange(1, SAMPLES + 1)[:, None] * (tags > floors)
            by_leaves = torch.autograd.grad(tags, [*leaves.values()], seeds, materialize_grads=True)
            gradient = torch.cat([each.flatten() for each in by_leaves]).numpy()
        values, intervals = ([dict(zip(atoms, row)) for row in each.tolist()] for each in (tags, ends))
        return Answer(values, gradient, intervals)

    def _floor(self, atom):
        """Lower logarithms are not compared. A context gives floats, and an input's posterior holds a difference."""
        return -15 if self.observed and atom[0] in self.program.inputs else -600

    def _compare(self, found, expected, log=None):
        log = self.log if log is None else log
        zero = -math.inf if log else 0.0
        for sample, (ours, theirs) in enumerate(zip(found.values, expected.values)):
            for atom in ours.keys() | theirs.keys():
                one, other = ours.get(atom, zero), theirs.get(atom, zero)
                is_close = math.isclose(one, other, abs_tol=1e-6 if log else 1e-10)
                if not is_close and max(one, other) > self._floor(atom):
                    raise Fault("wrong probability", f"{atom} in sample {sample} has {one}, and elsewhere {other}")
            self.counts["probabilities compared"] += len(theirs)
        if found.gradient is not None and expected.gradient is not None:
            errors = np.abs(found.gradient - expected.gradient)
            if not errors.max() <= 1e-7 * (1 + np.abs(expected.gradient).max()):
                place = errors.argmax()
                raise Fault("wrong gradient", f"{found.gradient[place]}, and elsewhere {expected.gradient[place]}")
            self.counts["gradients compared"] += 1

    def _misses(self, found, exact):
        """Of the intervals that are wider than a point: how many there are, and those that miss."""
        zero, slack, count, misses = -math.inf if self.log else 0.0, 1e-6 if self.log else 1e-10, 0, []
        for sample, (intervals, truths) in enumerate(zip(found.intervals, exact.values)):
            for atom in intervals.keys() | truths.keys():
                (lower, upper), truth = intervals.get(atom, (zero, zero)), truths.get(atom, zero)
                count += lower < upper
                if not lower - slack <= truth <= upper + slack and truth > self._floor(atom):
                    misses.append(f"{atom} in sample {sample} is {truth}, and not from {lower} to {upper}")
                    if lower == upper:
                        raise Fault("wrong interval", misses[-1])
        return count, misses

    def _check_sampler(self, exact):
        """Without any proof, and with them."""
        for way in (PLAINEST, Way()):
            route = self.random.choice([self._by_tensors, self._by_lists, self._by_contexts])
            self.latest = f"estimate, {way}, {route.__name__}"
            with way.taken(), _sampling_everything() if way is PLAINEST else contextlib.nullcontext():
                count, misses = self._misses(route("estimate", 0, NEVER), exact)
            if misses:
                raise Fault("wrong interval", misses[0])
            self.counts["probabilities within sampled bounds"] += count

    def _count_intervals(self, exact):
        """At the default accuracy, where one in a hundred may miss."""
        route = self.random.choice([self._by_tensors, self._by_lists, self._by_contexts])
        self.latest = f"estimate, {route.__name__}"
        count, misses = self._misses(route("estimate", 0), exact)
        kind = f"{'with' if self.observed else 'without'} evidence{', in logarithms' * self.log}"
        self.counts.update({f"intervals: {kind}": count, f"intervals that miss: {kind}": len(misses)})

    def __str__(self):
        shapes = {name: (*each.shape, "exclusive" * each.is_disjunctive) for name, each in self.program.inputs.items()}
        notes = [self.latest, shapes, f"log_prob={self.log}, shared={self.shared}, retain_k={self.retained}"]
        notes += [f"outputs {[each.name for each in self.program.outputs]}, given {self.observed[:8]}"]
        return "\n".join([*(f"// {note}" for note in notes), self.program.text])


def _sampling_everything():
    return mock.patch("pecten.provenance.exact.compilation._Compilation._part_by_part")
