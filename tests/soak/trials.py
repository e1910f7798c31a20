"""A seed's trial: a program, a provenance, rewrites of the program, and a path through the product."""

import contextlib
import importlib.util
import math
import random
import signal
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple
from unittest import mock

import pecten
from pecten.compiler.rewriting.choice import REWRITINGS
from pecten.provenance.registry import PROVENANCES
from tests.engine.thresholds import as_if_demand_paid, as_if_large
from tests.exact import rungs
from tests.oracles import algebras, naive, peers, rewrites
from tests.oracles.bodies import READING_TAGS, chosen
from tests.oracles.generator import Shape, whole_language_program
from tests.oracles.model import Aggregate, Program, listed, literal_text, nodes
from tests.oracles.programs import random_program
from tests.oracles.values import Undecidable
from tests.soak import paths
from tests.soak.callbacks import through_callbacks
from tests.soak.judge import SAMPLING_TOLERANCE, TOLERANCE, Check, Hang, by_oracle
from tests.soak.sequences import sequence

EVERY_PROOF = 100_000
PEER_SECONDS = 0.5
# Beside `as_if_large`, which costs more: what else starts only on large inputs or in large rules.
LOWERED = {
    "pecten.engine.plan.assembler.CHUNK": 16,
    "pecten.engine.plan.assembler.HOST_CHUNK": 16,
    "pecten.engine.plan.planner.WORTH_A_SEARCH": 0,
    "pecten.engine.fixpoint.FIRST_CHECK_ROUNDS": 1,
    "pecten.provenance.exact.compilation.LARGE_GRAPH": 0,
    "pecten.compiler.lowering.branches.FEW_BRANCHES": 1,
}


class Family(NamedTuple):
    """Provenances that mean the same. Without an `algebra`, a fresh context judges the other paths."""

    share: float
    provenances: tuple
    algebra: Callable | None
    shape: Shape
    idempotent: bool = True  # In ⊕ and in ⊗.
    k: tuple = (EVERY_PROOF,)


_WORLDS = Shape(uncertain=6, groups=True, coins=True, choices=True)
_NUMBERS = Shape(uncertain=8, groups=True, coins=True, choices=True)
_MONOTONE = replace(_WORLDS, negation=False, aggregates=False, choices=False)
FAMILIES = {
    "unit": Family(34, ("unit",), lambda: algebras.BOOLEAN, Shape(coins=True, choices=True, all_terms=True)),
    "dense": Family(3, ("unit",), lambda: algebras.BOOLEAN, Shape(values=6, facts=24)),
    "exact": Family(20, ("exact", "exact", "auto"), algebras.WorldSets, _WORLDS),
    "estimate": Family(4, ("estimate",), algebras.WorldSets, replace(_WORLDS, choices=False, reading_tags=0)),
    "bounds": Family(3, ("bounds",), algebras.WorldSets, replace(_WORLDS, uncertain=9, reading_tags=0)),
    "all proofs": Family(
        13,
        ("topkproofs", "topkproofs", "topbottomkclauses", "samplekproofs", "probproofs"),
        algebras.WorldSets,
        replace(_WORLDS, choices=False),
    ),
    "few proofs": Family(3, ("topkproofs", "samplekproofs"), algebras.WorldSets, _MONOTONE, k=(1, 2, 3)),
    "min-max": Family(6, ("minmaxprob",), lambda: algebras.MIN_MAX, _NUMBERS),
    "max-mult": Family(4, ("maxmultprob",), lambda: algebras.MAX_MULT, _NUMBERS, False),
    "add-mult": Family(6, ("addmultprob",), lambda: algebras.ADD_MULT, _NUMBERS, False),
    "tropical": Family(1.5, ("realtropical",), lambda: algebras.TROPICAL, replace(_NUMBERS, aggregates=False), False),
    "natural": Family(1.5, ("natural",), lambda: algebras.NATURAL, Shape(recursion=False, aggregates=False), False),
    "no oracle": Family(3, ("addmultprob", "nandmultprob", "nandminprob"), None, _NUMBERS, False),
    "both ways": Family(6, (*PROVENANCES,), None, replace(_WORLDS, choices=False), False, (3, EVERY_PROOF)),
    "clingo": Family(1.7, ("unit",), None, Shape()),
    "problog": Family(0.3, ("exact",), None, Shape()),
}
PEERS = {
    "clingo": (peers.by_clingo, {"facts": 10}),
    "problog": (peers.by_problog, {"uncertain": 5, "aggregates": False, "coins": True}),
}
PATHS = {paths.context: 8, paths.piecemeal: 1, paths.pickled: 1, paths.cloned: 0.5, paths.command_line: 1}
PATHS |= {paths.incremental: 2, paths.siblings: 1, paths.batch: 2, paths.mappings: 2, paths.fact_lists: 1.5}
PATHS |= {sequence: 3}


@cache
def _installed(package):
    return importlib.util.find_spec(package) is not None


def _by_peer(name, program):
    importlib.import_module(name)
    timer = signal.getitimer(signal.ITIMER_PROF)
    try:
        signal.setitimer(signal.ITIMER_PROF, PEER_SECONDS)
        return PEERS[name][0](program)
    except Hang:
        raise Undecidable(f"{name} takes too long") from None
    except Exception as error:
        if type(error).__name__ != "NegativeCycle":
            raise
        raise Undecidable("problog sees a cycle through negation that is not there") from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, *timer)


def _sees_stored_rows(node):
    return isinstance(node, Aggregate) and (node.bang or node.operator in READING_TAGS or node.keys or node.options)


@dataclass
class Trial:
    """Everything about it follows from its `seed` and its `program`, which shrinking replaces."""

    seed: str
    family: str
    program: Program
    judged: int = 0  # The derived tuples that were compared,
    uncertain: int = 0  # and those of them with a tag other than 1.
    notes: Counter = field(default_factory=Counter)  # What else it has tried.
    history: list = field(default_factory=list)  # The steps of a sequence.

    @classmethod
    def of(cls, seed, attempt):
        rng, seed = random.Random(seed), f"{seed}/{attempt}"
        name = chosen(
            rng, {name: each.share * (name not in PEERS or _installed(name)) for name, each in FAMILIES.items()}
        )
        if name in PEERS:
            return cls(seed, name, random_program(seed, **PEERS[name][1]))
        shape = FAMILIES[name].shape
        rare = {each: getattr(shape, each) and rng.random() < 0.3 for each in ("coins", "choices")}
        return cls(seed, name, whole_language_program(seed, replace(shape, **rare)))

    def _choose(self):
        rng = self.rng = random.Random(f"{self.seed}/choices")
        family = FAMILIES[self.family]
        self.provenance, self.k = rng.choice(family.provenances), rng.choice(family.k)
        self.budget = rng.choice([0, 10, 40, 200, 20_000]) if self.family == "bounds" else None
        self.has_oracle = family.algebra is not None
        has_layer = self.provenance not in ("unit", "bounds", "probproofs", "realtropical", "natural")
        if self.provenance == "minmaxprob":  # Its differentiable twin also stores the tuples whose tag is 0.
            has_layer = not any(map(_sees_stored_rows, nodes(self.program.rules)))
        self.has_layer = has_layer
        self.path = chosen(
            rng, {p: w * (has_layer or p not in (paths.mappings, paths.fact_lists)) for p, w in PATHS.items()}
        )
        self.lowered, self.older = rng.random() < 0.3 and family.algebra is not None, rng.random() < 0.1
        self.always_asks = rng.random() < 0.8
        self.as_if_large = rng.random() < 0.25
        self.switches = {name: rng.random() < 0.8 for name in REWRITINGS}
        self.rung = rng.choice([None, None, *rungs.RUNGS]) if self.family == "exact" else None
        self.written, self.rewrites, self.callbacks = self.program, [], []
        if self.family == "both ways":
            self.path = paths.both_ways
        if self.family in PEERS:
            self.path = paths.context
        else:
            self._rewrite(family)
        self.takes_evidence = self.family in ("exact", "bounds", "estimate")
        self.observed = self.random_observations(2) if self.takes_evidence and rng.random() < 0.3 else []
        self.observations = list(map(self.observation_text, self.observed))
        # A clamped sum keeps the gradient of the unclamped one.
        self.is_smooth = self.provenance not in ("addmultprob", "estimate")

    def _rewrite(self, family):
        keeps_rules = self.path is sequence  # It gives them one by one.
        shares = {
            rewrites.on_demand: 0.35 * (not family.shape.all_terms or "new " not in self.program.rules_text()),
            rewrites.queried: 0.8 if self.family == "both ways" else 0.3,
            rewrites.repeated: 0.15 * family.idempotent * (not keeps_rules),
            rewrites.inlined: 0.2 * family.idempotent * (not keeps_rules),
            rewrites.with_head_patterns: 0.5,
            rewrites.renamed: 0.2,
            rewrites.reordered: 0.6 * ("nand" not in self.provenance) * (not keeps_rules),
        }
        for rewrite, share in shares.items():
            rng = random.Random(self.rng.random())
            if rng.random() < share and not (self.written.demands and rewrite in (rewrites.queried, rewrites.inlined)):
                before, self.written = self.written, rewrite(self.written, rng)
                changed = self.written.demands if rewrite is rewrites.on_demand else before != self.written
                self.rewrites += [rewrite.__name__] * bool(changed)
        self.program = replace(self.program, queries=self.written.queries)
        if self.path is not paths.command_line and self.rng.random() < 0.25:
            self.written, self.callbacks = through_callbacks(self.written, self.rng)
            self.rewrites += ["through_callbacks"] * bool(self.callbacks)

    @cached_property
    def observable(self):
        """Some (relation, row)s that are uncertain."""
        family, columns = FAMILIES[self.family], self.program.columns
        algebra = family.algebra()
        relations = naive.evaluate(self.program, algebra, most=family.shape.most)
        names = [name for name in self.program.outputs if "Tree" not in columns.get(name, ["Tree"])]
        atoms = [(name, row) for name in names for row, tag in relations[name].items() if tag != algebra.one]
        atoms = [(name, row) for name, row in atoms if math.inf not in row and -math.inf not in row]  # No literal.
        return self.rng.sample(atoms, min(len(atoms), 5))

    def random_observations(self, most):
        atoms = self.rng.sample(self.observable, min(len(self.observable), most))
        return [(*atom, self.rng.random() < 0.6) for atom in atoms]

    def observation_text(self, observation):
        name, row, holds = observation
        return f"{'not ' * (not holds)}{name}({listed(map(literal_text, row, self.program.columns[name]))})"

    def text(self, facts):
        text = replace(self.written, facts=facts).text()
        return rewrites.older_spelling(text) if self.older else text

    def judge(self, facts, program=None, observed=None):
        """A function that checks a result for these facts. The oracle goes first, since it notices endless programs."""
        family, zero, evidence = FAMILIES[self.family], 0, 1
        program, observed = program or self.program, self.observed if observed is None else observed
        if self.family in PEERS:
            found = _by_peer(self.family, replace(self.program, facts=facts))
            expected = {name: [(rows[row], row) for row in sorted(rows)] for name, rows in found.items()}
        elif family.algebra:
            zero = (algebra := family.algebra()).zero
            expected, evidence = by_oracle(program, facts, algebra, family.shape.most, observed)
        else:
            aggregates = any(isinstance(each, Aggregate) for each in nodes(self.program.rules))
            if "nand" in self.provenance and aggregates and "type Tree" in self.program.rules_text():
                raise Undecidable("under nand, an aggregate depends on the order of terms")
            if "nand" in self.provenance and any(str(rule).count(" or ") > 3 for rule in self.program.rules):
                raise Undecidable("under nand, many disjunctions depend on the plan")
            by_oracle(program, facts, algebras.MIN_MAX, family.shape.most)
            expected = paths.reference(self, program, facts)
        tags = [tag for name, tuples in expected.items() if name[0] == "r" for tag, _ in tuples]
        self.judged, self.uncertain = self.judged + len(tags), self.uncertain + sum(tag != 1 for tag in tags)
        tolerance = SAMPLING_TOLERANCE if self.family == "estimate" else TOLERANCE
        return Check(expected, program.outputs, zero, self.k < EVERY_PROOF, tolerance, evidence)

    def run(self):
        """Raises `Undecidable` if the trial cannot be judged, and anything else for a fault."""
        self._choose()
        with contextlib.ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", pecten.PectenWarning)
            # A recursion that only tags of 0 end would otherwise first grow to millions of derivations.
            stack.enter_context(mock.patch("pecten.engine.fixpoint.FIRST_CHECK_DERIVATIONS", 2000))
            for name, value in LOWERED.items() if self.lowered else ():
                stack.enter_context(mock.patch(name, value))
            if self.always_asks:
                stack.enter_context(as_if_demand_paid())
            if self.as_if_large:
                stack.enter_context(as_if_large())
            if self.rung:
                stack.enter_context(rungs.only(self.rung))
            try:
                self.path(self)
            except Exception as error:
                if self.path is paths.batch and "observations differ by sample" in str(error):
                    raise Undecidable("a batch refuses evidence on a relation that its inputs do not reach") from None
                if "`karpluby` cannot estimate what negates" in str(error):
                    raise Undecidable("the provenance cannot evaluate the program") from None
                if "partial results over its possible worlds" in str(error):
                    raise Undecidable("an aggregate passes the limit on its states") from None
                raise

    def __str__(self):
        how = [self.provenance, f"k={self.k}" * (self.k < EVERY_PROOF), self.path.__name__, *self.rewrites]
        how += [
            "lowered thresholds" * self.lowered,
            self.rung,
            "as if large" * self.as_if_large,
            "as if demand paid" * self.always_asks,
            *(f"no {name}" for name, is_on in self.switches.items() if not is_on),
            f"budget {self.budget}" * (self.budget is not None),
        ]
        return f"// {', '.join(filter(None, how + self.observations + self.history))}\n{self.text(self.written.facts)}"
