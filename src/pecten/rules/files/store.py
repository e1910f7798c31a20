"""The rule store: a zip archive of a JSON description and NumPy arrays. Loading it runs no code."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import asdict, fields
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pecten.errors import data_error
from pecten.rules.files.anyburl import parse_rules
from pecten.rules.files.streams import FilePath, decode, read_bytes, write_bytes
from pecten.rules.grounding import MAX_LENGTH, NONE, SELF
from pecten.rules.ruleset import Checkpoint, RuleSet
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.table import BODY, CONSTANT, END, HEAD, PREDICTED, ROW_WIDTH, Table, lengths_of
from pecten.runtime.jit import Array

FORMAT, VERSION = "pecten-rules", 1
_DESCRIPTION = "rules.json"

RuleSource: TypeAlias = RuleSet | FilePath


def _split(record: Any, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Move a dataclass's arrays to `arrays`, and return its other fields."""
    values = {each.name: getattr(record, each.name) for each in fields(record)}
    arrays |= {f"{prefix}/{name}": value for name, value in values.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}


def save(rules: RuleSet, path: FilePath) -> None:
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
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_DESCRIPTION, "w", force_zip64=True) as member:
            member.write(json.dumps(description, ensure_ascii=False).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    write_bytes(path, [packed.getbuffer()])


def load(path: FilePath) -> RuleSet:
    """Read a rule store, or a rule file of AnyBURL's."""
    content = read_bytes(path)
    if not content.startswith(b"PK"):
        return parse_rules(decode(content, path), path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            description = json.loads(archive.read(_DESCRIPTION))
            if description["format"] != FORMAT:
                raise ValueError("it is another kind of archive")
            if description["version"] <= VERSION:
                return _checked(_unpacked(description, archive))
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise data_error(
            "damaged-file", f"{path} is not a whole rule store: {error}", "copy or mine it again"
        ) from None
    message = f"{path} has format version {description['version']}, and this pecten reads up to {VERSION}"
    raise data_error("newer-file", message, "upgrade pecten")


def _unpacked(description: dict[str, Any], archive: zipfile.ZipFile) -> RuleSet:
    def array(name: str) -> Array:
        return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

    def record(prefix: str) -> dict[str, Any]:
        members = [name for name in archive.namelist() if name.startswith(f"{prefix}/")]
        return dict(description[prefix]) | {name[len(prefix) + 1 : -len(".npy")]: array(name) for name in members}

    choices = {int(label): Scoring(**options) for label, options in description["fitted"]["choices"].items()}
    return RuleSet(
        Table(
            np.ascontiguousarray(array("columns.npy").T, np.int32), np.ascontiguousarray(array("chains.npy"), np.int32)
        ),
        pa.array(description["entities"], pa.large_string()),
        description["relations"],
        bool(description["object_identity"]),
        description["checkpoint"] and Checkpoint(**record("checkpoint")),
        Fitted(**dict[str, Any](record("fitted"), choices=choices)),
    )


def _checked(rules: RuleSet) -> RuleSet:
    """Kernels trust these numbers as indexes."""
    rows, chains, labels = rules.table.rows, rules.table.chains, 2 * len(rules.relations)
    ranges = [
        (rows[:, HEAD], 0, labels),
        (rows[:, BODY], 0, len(chains)),
        (rows[:, CONSTANT : END + 1], SELF, len(rules.entities)),
        (rows[:, PREDICTED:], 0, 1 << 31),
        (chains, NONE, labels),
    ]
    if rules.checkpoint is not None:
        ranges.append((rules.checkpoint.waiting[:, 3:], NONE, labels))
    by_rule = (rules.fitted.confidences, rules.fitted.clusters, rules.fitted.offsets)
    if (
        rows.shape[1] != ROW_WIDTH
        or not 0 < chains.shape[1] <= MAX_LENGTH
        or any(values.size and (values.min() < low or values.max() >= high) for values, low, high in ranges)
        or ((chains[:, 0] == NONE) & (lengths_of(chains) > 0)).any()
        or ((rules.table.lengths() == 0) & ((rows[:, CONSTANT] == NONE) | (rows[:, END] != NONE))).any()
        or any(column is not None and len(column) != len(rows) for column in by_rule)
    ):
        raise ValueError("its arrays do not fit together")
    return rules


def as_rules(source: RuleSource) -> RuleSet:
    if isinstance(source, RuleSet):
        return source
    if not isinstance(source, str | os.PathLike):
        raise data_error("bad-rules", f"expected rules, found a {type(source).__name__}", "give a RuleSet or a path")
    return load(source)
