"""What mining looks for."""

import math
from dataclasses import dataclass, replace

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import MAX_LENGTH
from pecten.rules.options import require

_PATHS_PER_ENTITY = 60_000
_WHOLE_NUMBERS: dict[str, tuple[int, float]] = {
    **dict.fromkeys(("max_length", "grounded_length", "acyclic_length"), (0, MAX_LENGTH)),
    "min_support": (1, 1 << 30),
    "effort": (100, 100_000_000),
    "max_rules": (1, math.inf),
    "seed": (0, math.inf),
}


def usual_length(graph: KnowledgeGraph) -> int:
    """From 3 to 5 atoms: the sparser the graph, the longer a path can be and still say something."""
    degree = max(2.0, len(graph.edges.targets) / graph.size)
    return max(3, min(5, int(math.log(_PATHS_PER_ENTITY, degree))))


@dataclass(frozen=True)
class MiningSettings:
    """The options of `mine`. A length of 0 turns its kind of rule off."""

    max_length: int | None = None  # h(X,Y) <= p(X,A), q(A,Y). By default it follows the graph's density.
    grounded_length: int = 1  # h(X,c) <= p(X,A), q(A,c)
    acyclic_length: int = 1  # h(X,c) <= p(X,A), q(A,d), and the same with a variable for d
    zero_rules: bool = True  # h(X,c) <=
    refine: bool = True  # h(X,Y) <= p(X,A), q(A,Y), not r(X,Y). Only under object identity.
    min_support: int = 2
    min_confidence: float = 0.001
    object_identity: bool = True
    relations: tuple[str, ...] | None = None  # Learn rules for these heads only.
    head_only: tuple[str, ...] = ()  # No body uses these.
    effort: int = 40_000  # Steps for counting one body. What needs more is counted on a sample.
    max_rules: int = 10_000_000
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_NUMBERS.items():
            if name != "max_length" or self.max_length is not None:
                require(name, getattr(self, name), low, high, whole=True)
                object.__setattr__(self, name, int(getattr(self, name)))  # Kernels are compiled for each type.
        for name in ("zero_rules", "refine", "object_identity"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        require("min_confidence", self.min_confidence, 0, 1)

    def adapted_to(self, graph: KnowledgeGraph) -> "MiningSettings":
        """With the length of path rules chosen for the graph, unless one was given."""
        return replace(self, max_length=usual_length(graph)) if self.max_length is None else self
