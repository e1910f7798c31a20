"""Circuits in the text formats of c2d and d4. They are smoothed as they are read."""

import re
from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

import numpy as np

from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.counting.compiled import CompiledFormula
from pecten.counting.formats.text import malformed, truncated, whole_number
from pecten.counting.weights import MOST_VARIABLES
from pecten.errors import DataError, Diagnostic, Source, warn

# A slot, and the variables under it as bits above a lowest one, which keeps a leaf small.
Node: TypeAlias = tuple[int, int, int]
NEVER, ALWAYS = (FALSE, 0, 0), (TRUE, 0, 0)
DRAWS, MOST_DRAWN_LEAVES = 256, 10_000_000


class _SmoothingBuilder:
    """Builds a circuit node by node, so that the parts of each disjunction have the same variables."""

    def __init__(self, source: Source, variables: int) -> None:
        if not 0 <= variables <= MOST_VARIABLES:
            raise malformed(source, 0, f"a circuit has 0 to {MOST_VARIABLES:,} variables, not {variables:,}")
        self.source, self.variables = source, variables
        self.starts, self.factors = [0], list[int]()
        self.anything: dict[tuple[int, int], int] = {}
        self.sums: dict[int, int] = {}  # The offset of each disjunction, by its slot.

    def _add(self, *factors: int) -> int:
        self.factors += factors
        self.starts.append(len(self.factors) // 2)
        return FIRST_LEAF + 2 * self.variables + len(self.starts) - 2

    def _any_value(self, low: int, bits: int) -> int:
        """The slot of all assignments to some variables."""
        if not bits:
            return TRUE
        skipped = (bits & -bits).bit_length() - 1
        low, bits = low + skipped, bits >> skipped
        if (low, bits) not in self.anything:
            half, leaf = bits.bit_length() // 2, FIRST_LEAF + 2 * low
            self.anything[low, bits] = (
                self._add(self._any_value(low, bits & ((1 << half) - 1)), self._any_value(low + half, bits >> half))
                if half
                else self._add(leaf, TRUE, leaf + 1, TRUE)
            )
        return self.anything[low, bits]

    def literal(self, offset: int, literal: int) -> Node:
        if not 0 < abs(literal) <= self.variables:
            raise malformed(self.source, offset, f"there is no variable {abs(literal)} among {self.variables:,}")
        return FIRST_LEAF + 2 * abs(literal) - 2 + (literal < 0), abs(literal) - 1, 1

    def conjunction(self, offset: int, children: list[Node]) -> Node:
        if NEVER in children:
            return NEVER
        children = [child for child in children if child != ALWAYS]
        while len(children) > 1:
            pairs = zip(children[::2], children[1::2])
            children = [self._both(offset, *pair) for pair in pairs] + children[len(children) & ~1 :]
        return children[0] if children else ALWAYS

    def _both(self, offset: int, first: Node, second: Node) -> Node:
        low = min(first[1], second[1])
        one, other = first[2] << (first[1] - low), second[2] << (second[1] - low)
        if one & other:
            message = f"two parts of this conjunction share variable {low + (one & other).bit_length()}"
            raise malformed(self.source, offset, message, "only a decomposable circuit (d-DNNF) can be counted")
        return self._add(first[0], second[0]), low, one | other

    def disjunction(self, offset: int, children: list[Node]) -> Node:
        children = [child for child in children if child != NEVER]
        if len(children) < 2:
            return children[0] if children else NEVER
        if ALWAYS in children or len(set(children)) < len(children):
            raise self._overlap(offset)
        low, union = min(child[1] for child in children), 0
        for _, own_low, bits in children:
            union |= bits << (own_low - low)
        terms = [(slot, self._any_value(low, union ^ bits << (own_low - low))) for slot, own_low, bits in children]
        slot = self._add(*(factor for term in terms for factor in term))
        self.sums[slot] = offset
        return slot, low, union

    def _overlap(self, offset: int) -> DataError:
        hint = "only a deterministic circuit (d-DNNF) can be counted"
        return malformed(self.source, offset, "two parts of this disjunction share a model", hint)

    def _check_determinism(self, circuit: Circuit) -> None:
        """Draw models, and refuse the circuit if it counts one twice. A proof that it counts none twice is too hard."""
        draws = min(DRAWS, MOST_DRAWN_LEAVES // max(1, circuit.leaves))
        if not (self.sums and draws):
            return
        models = circuit.sample(np.ones(circuit.leaves), draws, np.random.default_rng(0))[1].T
        for model in models.T[~(circuit.values(models)[0] <= 1)][:1]:
            sums = np.array(list(self.sums), np.int32)
            repeats = replace(circuit, roots=sums).values(model[:, None])[:, 0] > 1
            raise self._overlap(self.sums[int(sums[repeats.argmax()])])

    def finish(self, root: Node) -> CompiledFormula:
        """The root times all assignments to the variables that it lacks, which may be millions."""
        bits = (root[2] << root[1]).to_bytes(self.variables // 8 + 1, "little")
        under_root = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")[: self.variables]
        leaves = FIRST_LEAF + 2 * np.flatnonzero(under_root == 0).astype(np.int32)
        first, free = FIRST_LEAF + 2 * self.variables + len(self.starts) - 1, len(leaves)
        # A sum for each such variable, then a balanced tree: product n takes places 2n and 2n + 1 of this queue.
        queue = np.concatenate([[root[0]], np.arange(first, first + 2 * free, dtype=np.int32)], dtype=np.int32)
        own = np.array(self.factors, np.int32)
        left = np.concatenate([own[::2], np.stack([leaves, leaves + 1], 1).ravel(), queue[:-1:2]])
        right = np.concatenate([own[1::2], np.full(2 * free, TRUE, np.int32), queue[1::2]])
        sizes = np.concatenate(
            [[0], np.diff(np.array(self.starts)), np.repeat(np.array([2, 1], np.int8), free)], dtype=np.int32
        )
        circuit = Circuit(2 * self.variables, sizes.cumsum(dtype=np.int32), left, right, queue[-1:].copy())
        self._check_determinism(circuit)
        return CompiledFormula(circuit)


def _lines(source: Source) -> Iterator[tuple[int, str, list[int]]]:
    """Each line's offset, its opening letters, and its numbers."""
    for line in re.finditer(r"^[^\S\n]*(?!c)([A-Za-z]+|(?=\S))(.*)", source.text, re.MULTILINE):
        yield line.start(1), line[1], [whole_number(source, line.start(), word) for word in line[2].split()]


def read_c2d(source: Source) -> CompiledFormula:
    """The circuit in a file of c2d, whose last node is the root."""
    lines = _lines(source)
    offset, _, header = next(lines)
    if len(header) != 3 or header[0] < 1:
        raise malformed(source, offset, "expected the header `nnf NODES EDGES VARIABLES`")
    builder, nodes = _SmoothingBuilder(source, header[2]), list[Node]()
    for offset, kind, numbers in lines:
        if len(nodes) == header[0]:
            raise malformed(source, offset, f"the header promises only {header[0]:,} nodes")
        if kind == "L" and len(numbers) == 1:
            nodes.append(builder.literal(offset, numbers[0]))
            continue
        numbers = numbers[kind == "O" :]
        if kind not in ("A", "O") or not numbers or numbers[0] != len(numbers) - 1:
            hint = "write `L LITERAL`, `A COUNT CHILDREN...` or `O VARIABLE COUNT CHILDREN...`"
            raise malformed(source, offset, "this node is incomplete or of no known kind", hint)
        if not all(0 <= child < len(nodes) for child in numbers[1:]):
            raise malformed(source, offset, "a node's children must come before it")
        combine = builder.conjunction if kind == "A" else builder.disjunction
        nodes.append(combine(offset, [nodes[child] for child in numbers[1:]]))
    if len(nodes) < header[0]:
        raise truncated(source, f"the header promises {header[0]:,} nodes, but the file has {len(nodes):,}")
    return builder.finish(nodes[-1])


def read_d4(source: Source, variables: int | None) -> CompiledFormula:
    """The file does not state its variables: they are `variables`, or else up to the largest that it names."""
    kinds: dict[int, tuple[int, str]] = {}
    arcs: dict[int, list[tuple[int, int, list[int]]]] = {}
    largest = 0
    for offset, kind, numbers in _lines(source):
        if numbers[-1:] != [0] or kind not in ("", "o", "a", "t", "f") or (len(numbers) == 2) != bool(kind):
            hint = "write a node as `o|a|t|f NUMBER 0` and an edge as `PARENT CHILD LITERALS... 0`"
            raise malformed(source, offset, "this line is incomplete or of no known kind", hint)
        if kind and kinds.setdefault(numbers[0], (offset, kind))[0] != offset:
            raise malformed(source, offset, f"node {numbers[0]} is declared twice")
        if not kind:
            arcs.setdefault(numbers[0], []).append((offset, numbers[min(1, len(numbers) - 1)], numbers[2:-1]))
            largest = max([largest, *map(abs, numbers[2:])])
    for parent, leaving in arcs.items():
        for offset, child, _ in leaving:
            if child not in kinds or kinds.get(parent, (0, "t"))[1] in "tf":
                raise malformed(source, offset, "an edge must go from a declared `o` or `a` node to a declared node")
    children = {node: [child for _, child, _ in arcs.get(node, ())] for node in kinds}
    if 1 not in kinds:
        raise truncated(source, "there is no node 1, which is the root")
    reached = {1}.union(*children.values())
    for node, (offset, kind) in kinds.items():
        if kind in "oa" and (node not in reached or node not in arcs):
            message = f"node {node} has no {'children' if node in reached else 'parent'}"
            raise malformed(source, offset, message, "the file may have been cut short")
    try:
        order = list(TopologicalSorter(children).static_order())
    except CycleError as error:
        raise malformed(source, kinds[error.args[1][0]][0], "this node is its own descendant") from None
    if variables is None:
        message = f"{source.name} does not state its variables, so only the first {largest:,} are counted"
        warn(Diagnostic("variables-unknown", message, None, "give their number, with `--variables` or `variables=`"))
    builder, nodes = _SmoothingBuilder(source, largest if variables is None else variables), dict[int, Node]()
    for node in order:
        offset, kind = kinds[node]
        parts = [
            builder.conjunction(at, [nodes[child], *(builder.literal(at, literal) for literal in literals)])
            for at, child, literals in arcs.get(node, ())
        ]
        nodes[node] = (builder.conjunction if kind in "at" else builder.disjunction)(offset, parts)
    return builder.finish(nodes[1])
