"""The rule store: a zip archive of a JSON description and NumPy arrays. Loading it runs no code."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa

from pecten.rules.grounding import MAX_LENGTH, NONE, SELF
from pecten.rules.ranking.learned import PARAMETERS
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.table import BODY, CONSTANT, END, HEAD, MOST_PREDICTIONS, PREDICTED, ROW_WIDTH, Table
from pecten.runtime.archives import check_array, check_version, read_archive, write_archive
from pecten.runtime.files import FilePath
from pecten.runtime.jit import Array

FORMAT, VERSION = "pecten-rules", 1
_LARGEST_LOGARITHM = 700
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


@dataclass(frozen=True, eq=False, repr=False)
class StoredRules:
    """All that a store holds. `RuleSet` adds the ways to use it."""

    table: Table
    entities: pa.Array
    relations: list[str]
    object_identity: bool = True
    checkpoint: Checkpoint | None = None
    fitted: Fitted = field(default_factory=Fitted)


def _split(record: Any, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Move a dataclass's arrays to `arrays`, and return its other fields."""
    values = {each.name: getattr(record, each.name) for each in fields(record)}
    arrays |= {f"{prefix}/{name}": value for name, value in values.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}


def write_store(rules: StoredRules, path: FilePath) -> None:
    """Write the newest format version, atomically."""
    arrays = {"columns": np.ascontiguousarray(rules.table.rows.T), "chains": rules.table.chains}
    choices = {label: asdict(scoring) for label, scoring in rules.fitted.choices.items()}
    description = {
        "format": FORMAT,
        "version": VERSION,
        "object_identity": rules.object_identity,
        "relations": rules.relations,
        "entities": rules.entities.to_pylist(),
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
        return _checked(_unpacked(description, members))


def _unpacked(description: dict[str, Any], members: dict[str, Any]) -> StoredRules:
    def numbers(name: str) -> Array:
        check_array(name, members[name], "i", None, None)
        return members[name].astype(np.int32, casting="equiv", copy=False)

    def record(prefix: str) -> dict[str, Any]:
        names = [name for name in members if name.startswith(f"{prefix}/")]
        return dict(description[prefix]) | {name.removeprefix(f"{prefix}/"): members[name] for name in names}

    entities, relations = description["entities"], description["relations"]
    if not all(isinstance(names, list) and set(map(type, names)) <= {str} for names in (entities, relations)):
        raise ValueError("a name is not text")
    if len(set(relations)) < len(relations) or "" in relations:
        raise ValueError("a relation has no name of its own")
    choices = {int(label): Scoring(**options) for label, options in dict(description["fitted"]["choices"]).items()}
    return StoredRules(
        Table(np.ascontiguousarray(numbers("columns").T), numbers("chains")),
        pa.array(entities, pa.large_string()),
        relations,
        bool(description["object_identity"]),
        Checkpoint(**record("checkpoint")) if description["checkpoint"] else None,
        Fitted(**dict[str, Any](record("fitted"), choices=choices)),
    )


def _checked(rules: StoredRules) -> StoredRules:
    """Kernels trust these shapes, and these numbers as indexes."""
    rows, chains, labels = rules.table.rows, rules.table.chains, 2 * len(rules.relations)
    check_array("columns", rows, "i", None, ROW_WIDTH)
    check_array("chains", chains, "i", None, None)
    ranges = [
        (rows[:, HEAD], 0, labels),
        (rows[:, BODY], 0, len(chains)),
        (rows[:, CONSTANT : END + 1], SELF, len(rules.entities)),
        (rows[:, PREDICTED:], 0, MOST_PREDICTIONS + 1),
        (chains, NONE, labels),
    ]
    if (checkpoint := rules.checkpoint) is not None:
        check_array("waiting", checkpoint.waiting, "i", None, None)
        check_array("frequencies", checkpoint.frequencies, "i", len(checkpoint.waiting))
        check_array("counted", checkpoint.counted, "u", None)
        ranges.append((checkpoint.waiting[:, 3:], NONE, labels))
    if (
        not 0 < chains.shape[1] <= MAX_LENGTH
        or any(values.size and (values.min() < low or values.max() >= high) for values, low, high in ranges)
        or ((chains[:, :-1] == NONE) & (chains[:, 1:] != NONE)).any()
        or ((rules.table.lengths() == 0) & ((rows[:, CONSTANT] == NONE) | (rows[:, END] != NONE))).any()
    ):
        raise ValueError("its arrays do not fit together")
    _check_fitted(rules.fitted, len(rows))
    return rules


def _check_fitted(fitted: Fitted, rules: int) -> None:
    for name, kinds, *shape in (
        ("confidences", "f", rules),
        ("clusters", "iu", rules, 2),
        ("parameters", "f", None, PARAMETERS),
        ("offsets", "f", rules, 2),
        ("calibration", "f", 2, None),
    ):
        if (array := getattr(fitted, name)) is not None:
            check_array(name, array, kinds, *shape)
            if array.size == 0 and None in shape:
                raise ValueError(f"`{name}` is empty")
    logarithms = [array for array in (fitted.parameters, fitted.offsets) if array is not None]
    if len(logarithms) == 1 or any(np.abs(array).max(initial=0) > _LARGEST_LOGARITHM for array in logarithms):
        raise ValueError("the learned ranker is incomplete, or its weights overflow")
    if fitted.confidences is not None and not ((fitted.confidences >= 0) & (fitted.confidences <= 1)).all():
        raise ValueError("a confidence is not a probability")
