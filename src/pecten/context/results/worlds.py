"""Possible worlds as users read them."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from pecten.context.results.draws import ConditionalDraws
from pecten.context.results.relation import Relation
from pecten.context.results.tags import TagStore
from pecten.engine.database import Database
from pecten.errors import data_error, suggest
from pecten.graph.graph import Graph
from pecten.graph.nodes import TRUE
from pecten.graph.recording import Extension
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.ladder import Exact
from pecten.provenance.exact.worlds import Worlds
from pecten.provenance.registry import IN_ONE_WORLD
from pecten.runtime.jit import Array

EVERY_INPUT = [slice(None)]


def holding_in(database: Database, nodes: Array, worlds: Array) -> Array:
    """[worlds, nodes], given each world as a mask over the inputs."""
    graph, inputs = database.graph(nodes, EVERY_INPUT)
    provenance = database.provenance if inputs.free.any() else IN_ONE_WORLD
    return provenance.prepare(graph, inputs)(worlds.astype(np.float64)).values > 0.5


class WorldPosterior:
    """The worlds of an exact run in which all its observations hold."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._observed = np.append(database.observed_nodes()[0], TRUE)
        observed, self.inputs = database.graph(self._observed, EVERY_INPUT)
        self._compiled = self._compile(observed)
        self.log_evidence = float(self._compiled(self.inputs.weights[None], log=True).values[0, 0])
        self.draws = ConditionalDraws(database, self.inputs)

    def _compile(self, parts: Graph) -> CircuitEvaluator:
        """The circuit for all of a graph's roots together."""
        extension = Extension(parts)
        graph = extension.under(extension.conjunctions(parts.roots, np.zeros(len(parts.roots), np.int64)))
        assert isinstance(self.database.provenance, Exact)
        return self.database.provenance.compile(graph)

    @cached_property
    def worlds(self) -> Worlds:
        if self.log_evidence == -math.inf:
            prepared = self.database.prepare(np.empty(0, np.int64))
            prepared.evaluator(prepared.inputs.weights[None])  # This raises, and names the observations at fault.
        return Worlds(self._compiled.choices, self.inputs)

    def most_probable(self) -> "World":
        worlds = self.worlds
        if len(self.draws.bodies):
            conditions, inputs = self.draws.with_skipping(self._observed)
            worlds = Worlds(self._compile(conditions).choices, inputs)
        return World(_Drawn(self, worlds.most_probable()[None]), 0)

    def sample(self, count: int, seed: int) -> list["World"]:
        drawn = _Drawn(self, self.worlds.sample(count, np.random.default_rng(seed)))
        return [World(drawn, number) for number in range(count)]


class _Drawn:
    """Some worlds. A relation is evaluated in all of them when the first is asked for it."""

    def __init__(self, posterior: WorldPosterior, masks: Array) -> None:
        self.posterior, self.masks = posterior, masks
        self._relations: dict[str, tuple[Relation, Array]] = {}

    @cached_property
    def _made(self) -> Array:
        """[worlds, draws]: whether the derivation of each conditional draw holds."""
        bodies = self.posterior.draws.bodies
        if not len(bodies):
            return np.empty((len(self.masks), 0), np.bool_)
        return holding_in(self.posterior.database, bodies, self.masks)

    def outcomes(self, number: int) -> tuple[Array, Array]:
        """Which of the program's inputs hold in a world, and which belong to it: not those of draws that it skips."""
        posterior = self.posterior
        return self.masks[number, : len(posterior.inputs)], posterior.draws.decided(self._made[number])

    def relation(self, name: str) -> tuple[Relation, Array]:
        """The tuples that may hold, and which do as [worlds, tuples]."""
        database = self.posterior.database
        if name not in database.tables:
            hint = suggest(str(name), database.plan.symbols.user_relations(), f"add `query {name}`")
            raise data_error("not-computed", f"`{name}` has not been computed", hint)
        if name not in self._relations:
            nodes = database.nodes_of(name)[database.order_of(name)]
            self._relations[name] = (
                Relation(TagStore(database), name, tagged=False),
                holding_in(database, nodes, self.masks),
            )
        return self._relations[name]


class World:
    """One outcome of every uncertain fact and rule."""

    def __init__(self, drawn: _Drawn, number: int) -> None:
        self._drawn, self._number = drawn, number

    @property
    def facts(self) -> list[str]:
        """The uncertain facts that hold, the rules' coins that come up, and the alternatives that are drawn."""
        holds, decided = self._drawn.outcomes(self._number)
        label = self._drawn.posterior.inputs.label
        return [label(variable).text for variable in np.flatnonzero(holds & decided).tolist()]

    @property
    def log_probability(self) -> float:
        """The natural logarithm of `probability`, which stays right where that underflows."""
        posterior = self._drawn.posterior
        log_prior = posterior.worlds.log_prior(*self._drawn.outcomes(self._number))
        return min(0.0, log_prior - posterior.log_evidence)

    @property
    def probability(self) -> float:
        """Given the observations."""
        return math.exp(self.log_probability)

    def relation(self, name: str) -> list[tuple[Any, ...]]:
        """The tuples that hold in this world."""
        return list(self.table(name))

    def table(self, name: str) -> Relation:
        """The same tuples as a `Relation` without tags, which can be printed or turned into a data frame."""
        possible, holds = self._drawn.relation(name)
        return possible.part(np.flatnonzero(holds[self._number]))

    def __repr__(self) -> str:
        return f"<world of probability {self.probability:.6g}: {{{', '.join(self.facts)}}}>"
