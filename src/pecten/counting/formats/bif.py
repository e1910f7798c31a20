"""Bayesian networks in the Bayesian Interchange Format."""

import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.formats.text import check_text, malformed, truncated
from pecten.counting.network import MOST_AXES, MOST_TABLE_ENTRIES, ROW_TOLERANCE, Network
from pecten.errors import Source, suggest
from pecten.runtime.jit import Array

BYTES_PER_ENTRY = 64  # While a network finds its distinct parameters.
_COMMENT = r"(?<!\w:)//.*|/\*(?s:.*?)(?:\*/|\Z)"  # It may touch a word, but `http://` starts none.
_PROPERTY = r'(?<![^\s;{}/])property\b(?:"[^"]*"|[^;"{}])*+;?'
_SKIPPED = re.compile(rf'"[^"\n]*"|({_COMMENT}|{_PROPERTY})')
_BLOCK = re.compile(r"\s*+(network|variable|probability)\b((?:\"[^\"]*\"|[^{};])*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\};?")
_TYPE = re.compile(r"\s*type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{([^{}]*)\}\s*;?\s*")
_ROW = re.compile(r"\s*+(?:\(([^;]*)\)|(table|default)\b)([^;()]*+);")
_WORD = re.compile(r'"([^"]*)"|([^\s,|"]+)')


def _blanked(match: re.Match[str]) -> str:
    """Comments and properties become spaces, so that offsets and lines stay as they are."""
    is_name = match[0].startswith("property") and not match[0].endswith(";")
    return re.sub(".", " ", match[0]) if match[1] and not is_name else match[0]


def _names(text: str) -> list[str]:
    return [quoted or plain for quoted, plain in _WORD.findall(text)]


def _labels(text: str, wanted: int) -> list[str]:
    """Labels may hold spaces where commas separate them. An interval such as `(1, 2]` is one label if need be."""
    if '"' in text or "," not in text:
        return _names(text)
    labels = text.split(",")
    if len(labels) > wanted:
        labels = re.findall(r"(?:[(\[][^,]*,[^,]*[)\]]|[^,])+", text)
    return [label.strip() for label in labels]


def _family(heading: str, states: dict[str, list[str]]) -> list[str]:
    """The child and its parents. Their names may hold spaces, as pgmpy writes them."""
    listed = heading.strip().removeprefix("(").removesuffix(")")
    names = [name.strip() for name in re.split("[|,]", listed)]
    return names if all(name in states for name in names) else _names(listed)


def _blocks(source: Source, text: str) -> Iterator[re.Match[str]]:
    at = 0
    while block := _BLOCK.match(text, at):
        yield block
        at = block.end()
    if rest := text[at:].lstrip():
        if rest.count("{") > rest.count("}") and not _BLOCK.search(rest[:10_000], 1):
            raise truncated(source, "the file ends inside a block")
        hint = "a block is `network`, `variable` or `probability`, then a body in balanced braces"
        raise malformed(source, len(text) - len(rest), "this is not a whole block", hint)


def read_bif(source: Source) -> Network:
    """The network in a file's text."""
    text = _SKIPPED.sub(_blanked, source.text)
    check_text(source, text)
    blocks = list(_blocks(source, text))
    states, declared_at = _variables(source, [block for block in blocks if block[1] == "variable"])
    tables = _tables(source, text, [block for block in blocks if block[1] == "probability"], states)
    if not states:
        raise truncated(source, "the network has no variables")
    for name in states:
        if name not in tables:
            raise malformed(source, declared_at[name], f"`{name}` has no table", "the file may have been cut short")
    try:
        TopologicalSorter({name: parents for name, (parents, _) in tables.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise malformed(source, declared_at[cycle[0]], f"the network has a cycle: {' -> '.join(cycle)}") from None
    return Network(states, [([*tables[name][0], name], tables[name][1]) for name in states])


def _variables(source: Source, blocks: list[re.Match[str]]) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each variable's states, and the offset of its name."""
    states: dict[str, list[str]] = {}
    declared_at = {}
    for block in blocks:
        name = block[2].strip().strip('"')
        kind = _TYPE.fullmatch(block[3])
        if not kind:
            raise malformed(source, block.start(3), "expected `type discrete [ N ] { STATE, ... };`")
        if name in states:
            raise malformed(source, block.start(2), f"variable `{name}` is declared twice")
        states[name] = _labels(kind[2], int(kind[1]))
        declared_at[name] = block.start(2)
        if not 0 < int(kind[1]) == len(states[name]) == len(set(states[name])):
            message = f"`{name}` promises {kind[1]} states, but lists {len(set(states[name]))} different ones"
            raise malformed(source, block.start(3), message)
    return states, declared_at


def _tables(
    source: Source, text: str, blocks: list[re.Match[str]], states: dict[str, list[str]]
) -> dict[str, tuple[list[str], Array]]:
    """Each variable's parents and table."""
    tables: dict[str, tuple[list[str], Array]] = {}
    entries, budget = 0, Budget()
    for block in blocks:
        family = _family(block[2], states)
        for name in family or [""]:
            if name not in states:
                hint = suggest(name, states, "declare it in a `variable` block")
                raise malformed(source, block.start(2), f"unknown variable `{name}`", hint)
        if family[0] in tables or len(set(family)) < len(family):
            raise malformed(source, block.start(2), f"`{family[0]}` has a second table, or a repeated parent")
        entries += math.prod(len(states[name]) for name in family[: MOST_AXES + 1])
        if len(family) > MOST_AXES or entries > MOST_TABLE_ENTRIES:
            message = f"a table may have {MOST_AXES} variables, and all tables {MOST_TABLE_ENTRIES:,} entries"
            raise malformed(source, block.start(2), message, "split this one by adding variables between")
        if not budget.allows(BYTES_PER_ENTRY * entries):
            message = f"the tables up to this one have {entries:,} entries, which do not fit in the free memory"
            raise malformed(source, block.start(2), message, "split this one by adding variables between")
        tables[family[0]] = family[1:], _table(source, text, block, family, states)
    return tables


def _table(source: Source, text: str, block: re.Match[str], family: list[str], states: dict[str, list[str]]) -> Array:
    """[parents..., child], with its rows found by their labels."""
    child, *parents = family
    shape, width = [len(states[parent]) for parent in parents], len(states[child])
    places = [{state: place for place, state in enumerate(states[parent])} for parent in parents]
    table, given_at = np.empty((math.prod(shape), width)), np.zeros(math.prod(shape), np.int64)
    at, default = block.start(3), None
    while row := _ROW.match(text, at, block.end(3)):
        start, at = at + len(row[0]) - len(row[0].lstrip()), row.end()
        try:
            numbers = [float(word) for word in row[3].replace(",", " ").split()]
        except ValueError:
            raise malformed(source, row.start(3), "expected probabilities, such as `0.9, 0.1;`") from None
        expected = table.size if row[2] == "table" else width
        if len(numbers) != expected:
            raise malformed(source, start, f"expected {expected:,} probabilities, but found {len(numbers):,}")
        if row[2] == "default":
            default = numbers, start
            continue
        index: int | slice = slice(None)
        if row[2] is None:
            labels = [row[1].strip().strip('"')] if len(parents) == 1 else _labels(row[1], len(parents))
            index = 0
            if len(labels) != len(parents):
                raise malformed(source, start, f"expected a state for each of {len(parents)} parents")
            for parent, place_of, label in zip(parents, places, labels):
                if label not in place_of:
                    hint = suggest(label, place_of, f"its states are {', '.join(place_of)}")
                    raise malformed(source, start, f"`{label}` is not a state of `{parent}`", hint)
                index = index * len(place_of) + place_of[label]
        if given_at[index].any():
            raise malformed(source, start, "this row was given before")
        table[index], given_at[index] = np.reshape(numbers, (width, -1)).T if row[2] else numbers, start
    if text[at : block.end(3)].strip():
        raise malformed(source, at, "expected a row: `(STATES) NUMBERS;`, `table NUMBERS;` or `default NUMBERS;`")
    if len(missing := np.flatnonzero(given_at == 0)):
        if default is None:
            labels = [states[p][place] for p, place in zip(parents, np.unravel_index(missing[0], shape or [1]))]
            raise malformed(source, block.start(2), f"the table of `{child}` has no row ({', '.join(labels)})")
        table[missing], given_at[missing] = default
    with np.errstate(all="ignore"):
        sums = table.sum(axis=1)
    for wrong in np.flatnonzero(~(np.abs(sums - 1) <= ROW_TOLERANCE) | (table < 0).any(axis=1)):
        message = f"these probabilities of `{child}` sum to {sums[wrong]:g}; they must sum to 1, and none be negative"
        raise malformed(source, int(given_at[wrong]), message)
    return table.reshape(*shape, width)
