"""The rule store: a zip archive of a JSON description and NumPy arrays. Loading it runs no code."""

import ast
import json
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pecten.errors import DataError
from pecten.rules import conditions as cond
from pecten.rules.grounding import MAX_LENGTH, NONE, SELF
from pecten.rules.migrations import upgrade_version_1
from pecten.rules.models import Calibrator, Reranker
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.settings import MiningSettings
from pecten.rules.table import BODY, CONSTANT, END, HEAD, MOST_PREDICTIONS, PREDICTED, REFINED, ROW_WIDTH, RuleTable
from pecten.runtime.archives import check_array, check_version, read_archive, write_archive
from pecten.runtime.files import FilePath
from pecten.runtime.jit import Array

FORMAT, VERSION = "pecten-rules", 2
_MODELS: dict[str, Any] = {
    "reranker": Reranker,
    "calibrator": Calibrator,
    "inductive_reranker": Reranker,
    "inductive_calibrator": Calibrator,
}
_DESCRIPTION = "rules.json"


@dataclass(frozen=True)
class Checkpoint:
    """Where mining stopped. It holds only for the graph and settings that `key` describes."""

    key: str
    waiting: Array  # Walks that were seen and not yet counted.
    frequencies: Array
    counted: Array  # Hashes of the others.
    rounds: int = 0
    heads_done: int = 0
    idle_rounds: int = 0

    def settings(self) -> MiningSettings | None:
        """Those that `key` holds after the graph's fingerprint; None if they cannot be read."""
        try:
            return MiningSettings(**ast.literal_eval(self.key)[1])
        except (ValueError, SyntaxError, LookupError, TypeError, RecursionError, DataError):
            return None


@dataclass(frozen=True, eq=False, repr=False)
class StoredRules:
    """All that a store holds. `RuleSet` adds the ways to use it."""

    table: RuleTable
    entities: pa.Array
    relations: list[str]
    object_identity: bool = True
    checkpoint: Checkpoint | None = None
    fitted: Fitted = field(default_factory=Fitted)
    captions: dict[str, str] = field(default_factory=dict)  # What to show for a name.


def _split(record: Any, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Move a dataclass's arrays to `arrays`, those of the dataclasses within it too, and return its other fields."""
    others: dict[str, Any] = {}
    for name, value in vars(record).items():
        if isinstance(value, np.ndarray):
            arrays[f"{prefix}/{name}"] = value
        else:
            others[name] = _split(value, f"{prefix}/{name}", arrays) if is_dataclass(value) else value
    return others


def _joined(others: Any, prefix: str, members: dict[str, Any]) -> dict[str, Any]:
    """The fields that `_split` parted."""
    names = {name.rpartition("/")[2]: name for name in members if name.rpartition("/")[0] == prefix}
    return dict(others) | {field: members[name] for field, name in names.items()}


def write_store(rules: StoredRules, path: FilePath) -> None:
    """Write the newest format version, atomically."""
    table = rules.table
    arrays = {"columns": np.ascontiguousarray(table.rows.T), "chains": table.chains, "conditions": table.conditions}
    choices = {label: asdict(scoring) for label, scoring in rules.fitted.choices.items()}
    description = {
        "format": FORMAT,
        "version": VERSION,
        "object_identity": rules.object_identity,
        "relations": rules.relations,
        "entities": rules.entities.to_pylist(),
        "captions": rules.captions,
        "fitted": _split(rules.fitted, "fitted", arrays) | {"choices": choices},
        "checkpoint": rules.checkpoint and _split(rules.checkpoint, "checkpoint", arrays),
    }
    write_archive(path, {_DESCRIPTION: json.dumps(description, ensure_ascii=False).encode(), **arrays}, deflate=True)


def read_store(path: FilePath, content: bytes) -> StoredRules:
    """The rules in the `content` of the file `path`, checked so that kernels can trust them."""
    with read_archive(path, content, "rule store", "copy or mine it again") as members:
        description = json.loads(members[_DESCRIPTION])
        if description["format"] != FORMAT:
            raise ValueError("it is another kind of archive")
        check_version(description["version"], VERSION)
        if description["version"] < 2:
            upgrade_version_1(description, members)
        return _checked(_unpacked(description, members))


def _unpacked(description: dict[str, Any], members: dict[str, Any]) -> StoredRules:
    def numbers(name: str, *shape: int | None) -> Array:
        check_array(name, members[name], "i", *shape)
        return members[name].astype(np.int32, casting="equiv", copy=False)

    entities, relations = description["entities"], description["relations"]
    captions = dict(description["captions"])
    texts = (entities, relations, [*captions, *captions.values()])
    if not all(isinstance(names, list) and set(map(type, names)) <= {str} for names in texts):
        raise ValueError("a name is not text")
    if len(set(relations)) < len(relations) or "" in relations:
        raise ValueError("a relation has no name of its own")
    rows, chains = np.ascontiguousarray(numbers("columns", ROW_WIDTH, None).T), numbers("chains", None, None)
    checkpoint = description["checkpoint"]
    return StoredRules(
        RuleTable(rows, chains, numbers("conditions", len(chains), None, cond.WIDTH)),
        pa.array(entities, pa.large_string()),
        relations,
        bool(description["object_identity"]),
        Checkpoint(**_joined(checkpoint, "checkpoint", members)) if checkpoint else None,
        _unpacked_fitted(_joined(description["fitted"], "fitted", members), members),
        captions,
    )


def _unpacked_fitted(fields: dict[str, Any], members: dict[str, Any]) -> Fitted:
    fields["scoring"] = Scoring(**fields["scoring"])
    fields["choices"] = {int(label): Scoring(**options) for label, options in dict(fields["choices"]).items()}
    for name, model in _MODELS.items():
        if fields.get(name) is not None:
            fields[name] = model(**_joined(fields[name], f"fitted/{name}", members))
    return Fitted(**fields)


def _checked(rules: StoredRules) -> StoredRules:
    """Kernels trust these shapes, and these numbers as indexes."""
    rows, chains, labels = rules.table.rows, rules.table.chains, 2 * len(rules.relations)
    conditions = rules.table.conditions[rules.table.conditions[:, :, cond.ON] != NONE]
    ranges = [
        (rows[:, HEAD], 0, labels),
        (rows[:, BODY], 0, len(chains)),
        (rows[:, CONSTANT : END + 1], SELF, len(rules.entities)),
        (rows[:, PREDICTED:], 0, MOST_PREDICTIONS + 1),
        (chains, NONE, labels),
        (rules.table.conditions[:, :, cond.END], NONE, len(rules.entities)),
        (conditions[:, cond.ON], 0, cond.ON_PAIR + 1),
        (conditions[:, cond.CHAIN], 0, labels),
        (conditions[:, cond.CHAIN :], NONE, labels),
    ]
    if (checkpoint := rules.checkpoint) is not None:
        check_array("waiting", checkpoint.waiting, "i", None, None)
        check_array("frequencies", checkpoint.frequencies, "i", len(checkpoint.waiting))
        check_array("counted", checkpoint.counted, "u", None)
        ranges.append((checkpoint.waiting[:, 3:], NONE, labels))
    if (
        not 0 < chains.shape[1] <= MAX_LENGTH
        or rules.table.conditions.shape[1] > cond.MAX_CONDITIONS
        or any(values.size and (values.min() < low or values.max() >= high) for values, low, high in ranges)
        or _has_gap(chains)
        or _has_gap(conditions[:, cond.CHAIN :])
        or ((rules.table.lengths() == 0) & ((rows[:, CONSTANT] == NONE) | (rows[:, END] != NONE))).any()
        or ((rules.table.kinds() == REFINED) & (rows[:, CONSTANT] != NONE)).any()
    ):
        raise ValueError("its arrays do not fit together")
    _check_fitted(rules.fitted, len(rows))
    return rules


def _has_gap(chains: Array) -> bool:
    return bool(((chains[:, :-1] == NONE) & (chains[:, 1:] != NONE)).any())


def _check_fitted(fitted: Fitted, rules: int) -> None:
    if fitted.confidences is not None:
        check_array("confidences", fitted.confidences, "f", rules)
        if not ((fitted.confidences >= 0) & (fitted.confidences <= 1)).all():
            raise ValueError("a confidence is not a probability")
    if fitted.clusters is not None:
        check_array("clusters", fitted.clusters, "iu", rules, 2)
    if fitted.calibration is not None:
        check_array("calibration", fitted.calibration, "f", 2, None)
        if not fitted.calibration.size:
            raise ValueError("`calibration` is empty")
    for reranker in filter(None, (fitted.reranker, fitted.inductive_reranker)):
        reranker.check(rules)
    for calibrator in filter(None, (fitted.calibrator, fitted.inductive_calibrator)):
        calibrator.check()
