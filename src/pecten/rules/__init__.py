"""Rule learning on knowledge graphs. Importing this package does not import PyTorch."""

import typing

from pecten.rules.evaluation.evaluation import evaluate, evaluate_rankings
from pecten.rules.evaluation.metrics import RankingMetrics
from pecten.rules.evaluation.reliability import Reliability
from pecten.rules.files.rankings import Ranking, read_rankings, write_rankings
from pecten.rules.files.triples import read_triples
from pecten.rules.fitting.fitting import calibrate, fit
from pecten.rules.formats.anyburl import parse_rules
from pecten.rules.formats.loading import load
from pecten.rules.formats.programs import export, to_program
from pecten.rules.mining.miner import mine
from pecten.rules.options import extra_module
from pecten.rules.prediction.explanation import Explanation
from pecten.rules.prediction.jobs import audit, complete, explain, predict, score
from pecten.rules.prediction.predictor import Prediction, Predictor
from pecten.rules.prediction.results import ScoredTriple, ScoredTriples
from pecten.rules.ruleset import Atom, Condition, Rule, RuleSet
from pecten.rules.scoring import Scoring
from pecten.rules.settings import MiningSettings

_NEED_TORCH = {"tune": "fitting.tuning", "RuleModule": "fitting.tuning", "train_rnnlogic": "rnnlogic.training"}


def __getattr__(name: str) -> typing.Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'pecten.rules' has no attribute {name!r}")
    return getattr(extra_module(_NEED_TORCH[name], f"`{name}` needs PyTorch", "torch", ("torch",)), name)
