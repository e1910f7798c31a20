"""A context as plain data: texts, facts and settings. It names no file that must exist, and no internal class."""

import dataclasses
import typing
from typing import Any

import numpy as np

from pecten.compiler.program import Program
from pecten.context.saving.history import Entry, applied
from pecten.engine.database import Options
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import stacked
from pecten.errors import DataError, data_error
from pecten.io import CSVFileOptions
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping
from pecten.knowledge.tables import with_file
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import Pool, numbers_of
from pecten.version import __version__

FORMAT = 2
_ARRAYS = ("weights", "groups", "varying")


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "written_by": __version__, **state}


def check_format(state: Any) -> None:
    if not isinstance(state, dict) or not isinstance(state.get("format"), int):
        raise data_error("bad-pickle", "this pickle is damaged, or was not written by pecten", "save it again")
    if state["format"] > FORMAT:
        message = f"this pickle has format {state['format']}, from pecten {state.get('written_by')}"
        raise data_error("bad-pickle", message, f"pecten {__version__} reads up to format {FORMAT}; upgrade it")


def knowledge_state(knowledge: Knowledge, provenance: Provenance) -> dict[str, Any]:
    """All but the program, which the context's history gives."""
    program, entities = knowledge.program, knowledge.entities(knowledge.pool.fork())
    blocks, unread = [], {}
    for relation, file in program.symbols.input_files.items():
        from pecten.io.tables import read_table

        try:
            blocks.append(read_table(file, relation, program.kinds_of(relation), entities, provenance))
        except DataError:  # A run would fail too. Saving must not, so the copy looks for the file when it runs.
            options = (file.delimiter, file.header, file.has_probability, file.keys, file.fields, file.day_first)
            unread[relation] = (str(file.path), *options)
    blocks += knowledge.blocks
    coins = {name: place for place, name in enumerate(program.symbols.rule_tags)}
    terms = _EntityRows(entities)
    facts = [
        {
            "relation": coins.get(block.relation, block.relation),  # A rule's tag goes by the rule's number.
            "size": len(block),
            "columns": [terms.plain(column, kind) for column, kind in zip(block.columns, block.kinds)],
            "tags": None if block.objects is None else _tags_state(block),
            "ids": block.ordinals,
            **{name: getattr(block, name) for name in _ARRAYS},
        }
        for block in blocks
    ]
    fixed = {block.relation for block in blocks if block.kinds} | knowledge.mappings.keys()
    return {
        "types": {name: [kind.name for kind in program.kinds_of(name)] for name in sorted(fixed)},
        "terms": terms.rows,
        "facts": facts,
        "files": unread,
        "mappings": {name: mapping.__getstate__() for name, mapping in knowledge.mappings.items()},
        "non_probabilistic": sorted(knowledge.non_probabilistic),
        "retained": knowledge.retained,
        "options": dataclasses.asdict(knowledge.options),
        "stop_at_goal": knowledge.stop_at_goal,
    }


def restored_knowledge(history: list[Entry], state: dict[str, Any]) -> Knowledge:
    program = Program()
    for entry in history:
        program = applied(program, entry)
    for relation, names in state["types"].items():
        program = program.pinned(relation, [t.type_named(name).bit for name in names])
    program.symbols.input_files.clear()
    knowledge = Knowledge(
        program,
        mappings={name: InputMapping.from_state(each) for name, each in state["mappings"].items()},
        non_probabilistic=frozenset(state["non_probabilistic"]),
        retained=dict(state["retained"]),
        options=_rebuilt(Options, state["options"]),
        stop_at_goal=state["stop_at_goal"],
    )
    for relation, options in state["files"].items():
        knowledge = with_file(knowledge, relation, CSVFileOptions(*options))
    pool, words = knowledge.pool, list[int]()
    for constructor, *fields in state["terms"]:
        kinds = program.symbols.constructors[constructor]
        parts = [words[field] if kind is t.ENTITY else pool.word(field, kind) for field, kind in zip(fields, kinds)]
        words.append(pool.intern((constructor, *parts)))
    for facts in state["facts"]:
        knowledge = knowledge.with_block(_restored_block(facts, program, pool, np.array(words, np.int64)))
    return knowledge


def _restored_block(facts: dict[str, Any], program: Program, pool: Pool, entities: Array) -> FactBlock:
    relation = program.symbols.rule_tags[facts["relation"]] if isinstance(facts["relation"], int) else facts["relation"]
    kinds = program.kinds_of(relation)
    columns = [
        entities[values] if kind is t.ENTITY else pool.encode(values, kind)
        for values, kind in zip(facts["columns"], kinds)
    ]
    arrays, tags = {name: facts[name] for name in _ARRAYS}, facts["tags"]
    if tags is not None and arrays["varying"] is not None:
        from pecten.tensors.stored import restored_tag

        tags = [None if tag is None else restored_tag(*tag) for tag in tags]
    return FactBlock(relation, kinds, stacked(columns, facts["size"]), objects=tags, ordinals=facts["ids"], **arrays)


def _tags_state(block: FactBlock) -> list[Any]:
    assert block.objects is not None
    if block.varying is None:
        return list(block.objects)
    from pecten.tensors.stored import tag_state

    return [None if tag is None else tag_state(tag) for tag in block.objects]


class _EntityRows:
    """Numbers the entities that facts mention. A row is (constructor, *fields), after the rows of its fields."""

    def __init__(self, entities: Entities) -> None:
        self.entities = entities
        self.rows: list[tuple[Any, ...]] = []
        self._numbers: dict[int, int] = {}

    def plain(self, words: Array, kind: t.Type) -> Any:
        """A column as an array of numbers, or a list of other values."""
        if kind is t.ENTITY:
            self._add(words.tolist())
            return np.array([self._numbers[word] for word in words.tolist()], np.int64)
        if kind.interned or kind is t.CHAR:
            return self.entities.pool.decode(words, kind)
        return numbers_of(np.ascontiguousarray(words), kind)

    def _add(self, roots: list[int]) -> None:
        pool, numbers = self.entities.pool, self._numbers
        # A term is interned after its fields, so its word is the larger.
        for word in sorted({row[0] for rows in self.entities.subterms(roots).values() for row in rows} - set(numbers)):
            constructor, *fields = pool.values[word]
            values = [
                numbers[field] if kind is t.ENTITY else pool.value(field, kind)
                for field, kind in zip(fields, self.entities.constructors[constructor])
            ]
            numbers[word] = len(self.rows)
            self.rows.append((constructor, *values))


def _rebuilt(kind: Any, plain: Any) -> Any:
    """The inverse of `dataclasses.asdict`. A setting that a later release adds takes its default."""
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{name: _rebuilt(hints[name], value) for name, value in plain.items() if name in hints})
    if typing.get_origin(kind) is tuple and typing.get_args(kind)[-1] is ...:
        return tuple(_rebuilt(typing.get_args(kind)[0], each) for each in plain)
    return plain
