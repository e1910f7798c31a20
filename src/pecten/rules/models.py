"""The parameters of the two learned models. `ranking` says how each is applied, and `fitting` how it is trained."""

import math
from dataclasses import dataclass

import numpy as np

from pecten.runtime.archives import check_array
from pecten.runtime.jit import Array

# A *channel* is a kind of rule. A candidate's evidence is its best DEPTH rules in each channel.
CHANNELS, DEPTH, RULE_FEATURES = 9, 6, 5
CONSTANT_CHANNELS = slice(4, 8)
FEATURES = (
    "degree",
    "times an answer",
    "never an answer",
    "once an answer",
    "fit of its type",
    "has the relation",
    "is the query's entity",
    "first score",
    "first rank",
    "already linked",
    "shared neighbours",
    "rare shared neighbours",
    "cosine with the query's entity",
    "paths of three edges",
    "cosine with the known answers",
    "mean likeness of those who have it",
    "best likeness of those who have it",
    "first score against the best",
    "times a subject",
    "number of relations",
    "query's degree",
    "known answers",
    "no known answer",
    "fit of the query's type",
)
FEATURES_OF_RULES = ("first score", "first rank", "first score against the best")  # The others describe the graph.
INPUTS = CHANNELS + 1 + len(FEATURES)  # The evidence of each channel, that of all together, and the features.
HIDDEN = 32

# A label's parameters, in one row. Those that must be positive are logarithms.
COEFFICIENTS = 0
SHARES = COEFFICIENTS + CHANNELS * RULE_FEATURES
GAINS = SHARES + CHANNELS * DEPTH
FLOORS = GAINS + CHANNELS + 1
PRIORS = FLOORS + CHANNELS + 1
BIASES = PRIORS + len(FEATURES)
PARAMETERS = BIASES + HIDDEN

QUERY_INPUTS, QUERY_HIDDEN = INPUTS + 7, 16
_LARGEST_LOGARITHM = 700


@dataclass(frozen=True, eq=False)
class Reranker:
    """Reorders each query's best candidates: a log-linear model for each label, plus one hidden layer for all."""

    rows: Array  # [labels + 1, PARAMETERS]; the last row is for other relations.
    layer: Array  # [INPUTS, HIDDEN]
    output: Array  # [HIDDEN]
    used: Array  # [INPUTS]: 1, or 0 for an input that is left out.
    offsets: Array | None = None  # [rules, 2], by side: added to a rule's log weight. Only version 1 stores have them.

    @staticmethod
    def initial() -> "Reranker":
        """One that gives nearly the order of the discounted aggregation."""
        row = np.zeros(PARAMETERS)
        row[SHARES:GAINS] = np.tile(np.arange(DEPTH) * math.log(0.6), CHANNELS)
        row[GAINS:FLOORS] = [math.log(0.1)] * CHANNELS + [-0.5]
        row[FLOORS:PRIORS] = [math.log(0.05)] * CHANNELS + [math.log(0.005)]
        row[PRIORS + FEATURES.index("first score")] = 0.5
        row[PRIORS + FEATURES.index("first rank")] = 0.2
        layer, output = np.zeros((INPUTS, HIDDEN), np.float32), np.zeros(HIDDEN, np.float32)
        return Reranker(row[None], layer, output, np.ones(INPUTS, np.float32))

    def check(self, rules: int) -> None:
        """Raise ValueError unless kernels can trust the arrays."""
        check_array("rows", self.rows, "f", None, PARAMETERS)
        check_array("layer", self.layer, "f", INPUTS, HIDDEN)
        check_array("output", self.output, "f", HIDDEN)
        check_array("used", self.used, "f", INPUTS)
        if self.offsets is not None:
            check_array("offsets", self.offsets, "f", rules, 2)
        _check_sizes(self)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Turns each candidate's share of its query into a probability, by how likely the query is to lack an answer."""

    layer: Array  # [QUERY_INPUTS + 1, QUERY_HIDDEN]; the last row holds the biases.
    output: Array  # [QUERY_INPUTS + QUERY_HIDDEN]
    biases: Array  # [labels + 1]: each label's own, and last the one that all share.
    slopes: Array  # [2]: the logarithms of the factors of log(share) and of -log(1 - share).

    def check(self) -> None:
        """Raise ValueError unless the arrays fit together."""
        check_array("layer", self.layer, "f", QUERY_INPUTS + 1, QUERY_HIDDEN)
        check_array("output", self.output, "f", QUERY_INPUTS + QUERY_HIDDEN)
        check_array("biases", self.biases, "f", None)
        check_array("slopes", self.slopes, "f", 2)
        _check_sizes(self)


def _check_sizes(model: Reranker | Calibrator) -> None:
    for name, array in vars(model).items():
        if array is not None and np.abs(array).max(initial=0) > _LARGEST_LOGARITHM:
            raise ValueError(f"`{name}` overflows")
        if name != "offsets" and not len(array):
            raise ValueError(f"`{name}` is empty")
