"""What mining looks for."""

import math
from dataclasses import dataclass, replace

from pecten.rules.graph import Graph
from pecten.rules.grounding import MAX_LENGTH
from pecten.rules.options import require

_PATHS_PER_ENTITY = 60_000


def usual_length(graph: Graph) -> int:
    """From 3 to 5 atoms: the sparser the graph, the longer a path can be and still say something."""
    degree = max(2.0, len(graph.edges.targets) / graph.size)
    return max(3, min(5, int(math.log(_PATHS_PER_ENTITY, degree))))


@dataclass(frozen=True)
class Settings:
    """The options of `mine`. A length of 0 turns its kind of rule off."""

    max_length: int | None = None  # h(X,Y) <= p(X,A), q(A,Y). By default it follows the graph's density.
    grounded_length: int = 1  # h(X,c) <= p(X,A), q(A,c)
    acyclic_length: int = 1  # h(X,c) <= p(X,A), q(A,d), and the same with a variable for d
    zero_rules: bool = True  # h(X,c) <=
    min_support: int = 2
    min_confidence: float = 0.001
    object_identity: bool = True
    relations: tuple[str, ...] | None = None  # Learn rules for these heads only.
    head_only: tuple[str, ...] = ()  # No body uses these.
    effort: int = 40_000  # Steps for counting one body. What needs more is counted on a sample.
    max_rules: int = 10_000_000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("max_length", "grounded_length", "acyclic_length"):
            require(name, getattr(self, name) or 0, 0, MAX_LENGTH, whole=True)
        require("min_support", self.min_support, 1, 1 << 30, whole=True)
        require("min_confidence", self.min_confidence, 0, 1)
        require("effort", self.effort, 100, 100_000_000, whole=True)
        require("max_rules", self.max_rules, 1, whole=True)
        require("seed", self.seed, 0, whole=True)

    def adapted_to(self, graph: Graph) -> "Settings":
        return replace(self, max_length=usual_length(graph)) if self.max_length is None else self
