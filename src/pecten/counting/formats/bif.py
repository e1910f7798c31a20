"""Bayesian networks in the Bayesian Interchange Format."""

import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.formats.text import malformed, truncated
from pecten.counting.network import MOST_AXES, MOST_TABLE_ENTRIES, ROW_TOLERANCE, Network
from pecten.errors import Source, suggest
from pecten.runtime.jit import Array

BYTES_PER_ENTRY = 64  # While a network finds its distinct parameters.
_SKIPPED = re.compile(r'"[^"\n]*"|(?<![^\s;{}])(//.*|/\*(?s:.*?)(?:\*/|\Z)|property\b(?:"[^"]*"|[^;"{}])*+;?)')
_BLOCK = re.compile(r"\s*+(network|variable|probability)\b((?:\"[^\"]*\"|[^{};])*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}")
_TYPE = re.compile(r"\s*type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{([^{}]*)\}\s*;?\s*")
_ROW = re.compile(r"\s*+(?:\(([^;]*)\)|(table|default)\b)([^;()]*+);")
_WORD = re.compile(r'"([^"]*)"|([^\s,|"]+)')


def _blanked(match: re.Match[str]) -> str:
    """Comments and properties become spaces. A `property` without its `;` is a name."""
    is_name = match[0].startswith("property") and not match[0].endswith(";")
    return " " * len(match[0]) if match[1] and not is_name else match[0]


def _names(text: str) -> list[str]:
    return [quoted or plain for quoted, plain in _WORD.findall(text)]


def _labels(text: str) -> list[str]:
    """Labels may hold spaces where commas separate them."""
    return _names(text) if '"' in text or "," not in text else [label.strip() for label in text.split(",")]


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
    text = _SKIPPED.sub(_blanked, source.text)
    blocks = list(_blocks(source, text))
    states: dict[str, list[str]] = {}
    declared_at = {}
    for block in (block for block in blocks if block[1] == "variable"):
        name, kind = block[2].strip().strip('"'), _TYPE.fullmatch(block[3])
        if not kind:
            raise malformed(source, block.start(3), "expected `type discrete [ N ] { STATE, ... };`")
        if name in states:
            raise malformed(source, block.start(2), f"variable `{name}` is declared twice")
        states[name], declared_at[name] = _labels(kind[2]), block.start(2)
        if not 0 < int(kind[1]) == len(states[name]) == len(set(states[name])):
            message = f"`{name}` promises {kind[1]} states, but lists {len(set(states[name]))} different ones"
            raise malformed(source, block.start(3), message)
    tables: dict[str, tuple[list[str], Array]] = {}
    entries, budget = 0, Budget()
    for block in (block for block in blocks if block[1] == "probability"):
        family = _names(block[2].strip().removeprefix("(").removesuffix(")"))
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
    if not states:
        raise truncated(source, "the network has no variables")
    for name in (name for name in states if name not in tables):
        raise malformed(source, declared_at[name], f"`{name}` has no table", "the file may have been cut short")
    try:
        TopologicalSorter({name: parents for name, (parents, _) in tables.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise malformed(source, declared_at[cycle[0]], f"the network has a cycle: {' -> '.join(cycle)}") from None
    return Network(states, [([*tables[name][0], name], tables[name][1]) for name in states])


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
            labels, index = [row[1].strip().strip('"')] if len(parents) == 1 else _labels(row[1]), 0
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
