"""Random programs over relations of (place, value). Most rules relate places that are near, so that they compile."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    name: str
    places: int
    values: int


class Input(NamedTuple):
    """A tensor [places, entries]. Some entries may stand for the same tuple."""

    rows: list  # For each place, the tuple of each entry.
    is_disjunctive: bool

    @property
    def shape(self):
        return len(self.rows), len(self.rows[0])

    @property
    def tuples(self):
        return [row for own in self.rows for row in own]

    @property
    def groups(self):
        places, entries = self.shape
        return np.arange(places * entries) // (entries if self.is_disjunctive else 1)


@dataclass
class MediumProgram:
    lines: list = field(default_factory=list)
    inputs: dict = field(default_factory=dict)
    tables: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    has_coins: bool = False

    @property
    def text(self):
        return "\n".join(self.lines)


def medium_program(random, most_places):
    return _Generator(random, most_places).generated()


class _Generator:
    def __init__(self, random, most_places):
        self.random, self.program = random, MediumProgram()
        self.places = int(np.exp(random.uniform(np.log(6), np.log(most_places))))
        self.reuse = self._one_of(0.1, 0.3, 0.6)  # The chance that an atom shares a relation with another.

    def generated(self):
        steps = [self._join] * 3 + [self._chain] * 3 + [self._pool, self._aggregate] * 2 + [self._functions]
        steps += [self._tree, self._cycle, self._hierarchy, self._pairs, self._selection, self._alternatives]
        derived = [None]
        for _ in range(self._one_of(1, 2, 2, 3, 3, 4)):
            source = derived[-1] if derived[-1] and derived[-1].places > 1 else self._table()
            derived.append(self._one_of(*steps)(source))
        if self.random.random() < 0.5:
            derived.append(self._one_of(self._everywhere, self._somewhere, self._last)(derived[-1]))
        others = [each for each in self.program.tables if each != derived[-1]]
        self.program.outputs = [derived[-1], *[self._one_of(*others)] * (self.random.random() < 0.3)]
        return self.program

    def _one_of(self, *options):
        return options[self.random.integers(len(options))]

    def _declared(self, prefix, places, values):
        table = Table(f"{prefix}{len(self.program.tables)}", places, values)
        self.program.lines.append(f"type {table.name}(i32, i32)")
        self.program.tables.append(table)
        return table

    def _input(self, places, values=None, is_disjunctive=None):
        table = self._declared("x", places, values or self._one_of(1, 2, 2, 3, 3, 4, 6))
        rows = [[(place, value) for value in range(table.values)] for place in range(places)]
        if self.random.random() < 0.15:
            for own in rows:
                if self.random.random() < 0.2:
                    own[-1] = self._one_of(*self._one_of(own, rows[self.random.integers(places)]))
        is_disjunctive = self.random.random() < 0.7 if is_disjunctive is None else is_disjunctive
        self.program.inputs[table.name] = Input(rows, is_disjunctive)
        return table

    def _table(self, places=None):
        places = places or self.places
        old = [each for each in self.program.tables if each.places >= places // 2 and each.values < 10]
        return self._one_of(*old) if old and self.random.random() < self.reuse else self._input(places)

    def _rule(self, head, *body):
        is_coin = self.random.random() < 0.04
        self.program.has_coins |= is_coin
        self.program.lines.append(f"rel {'0.75::' * is_coin}{head} = {', '.join(filter(None, body))}")

    def _function(self, values, *names):
        """An expression whose value is below `values`."""
        terms = " + ".join(f"{self._one_of(1, 1, 1, 2, 3)} * {name}" for name in names)
        return self._one_of(f"({terms}) % {values}", f"$min({terms}, {values - 1})", f"{names[-1]} % {values}")

    def _near(self, place="t"):
        return self._one_of(*[place] * 4, f"{place} + 1", f"{place} - 1", f"{place} + 3", f"{place} / 2")

    def _extra(self, others, share=0.3):
        """Mostly nothing. Now and then a test that ties a rule to a place far away."""
        if self.random.random() > share:
            return ""
        table = self._one_of(*others)
        place = self._one_of(self._near(), self._near(), self._near(), "0", f"{table.places - 1} - t")
        return f"{self._one_of('', 'not ')}{table.name}({place}, {self._one_of('_', '0', 'a')})"

    def _join(self, source):
        sides = [self._table(source.places) for _ in range(self._one_of(1, 1, 2, 3))]
        head = self._declared("r", source.places, self._one_of(1, 2, 3, 5))
        for side in sides:
            self._rule(
                f"{head.name}(t, {self._function(head.values, 'a', 'b')})",
                f"{source.name}(t, a), {side.name}({self._near()}, b)",
                self._one_of("", "", "a != b", "a <= b"),
                self._extra([source, *sides]),
            )
        return head

    def _functions(self, source):
        """Several functions of the same two variables, and then one of those."""
        side, heads = self._table(source.places), []
        for _ in range(3):
            heads.append(head := self._declared("r", source.places, self._one_of(2, 3, 8)))
            self._rule(
                f"{head.name}(t, {self._function(head.values, 'a', 'b')})", f"{source.name}(t, a), {side.name}(t, b)"
            )
        head = self._declared("r", source.places, 3)
        atoms = (f"{each.name}({self._near() if name != 'a' else 't'}, {name})" for each, name in zip(heads, "abc"))
        self._rule(f"{head.name}(t, {self._function(3, 'a', 'b', 'c')})", *atoms)
        return head

    def _chain(self, source):
        """An automaton, or a Markov chain with a draw for each state."""
        states = self._one_of(2, 3, 3, 5, 9)
        moves = self._input(source.places * states, min(states, 3)) if self.random.random() < 0.4 else None
        others = [source, self._table(source.places)] if self.random.random() < 0.3 else [source]
        head = self._declared("r", source.places + 1, states)
        self.program.lines.append(f"rel {head.name}(0, 0)")
        for _ in range(self._one_of(1, 1, 1, 2)):
            step = f"{moves.name}(t * {states} + a, b)" if moves else f"{source.name}(t, b)"
            seen = f"{source.name}(t, b % {source.values})" if moves and self.random.random() < 0.7 else ""
            target = f"{head.name}(t + {self._one_of(1, 1, 1, 1, 2)}, {self._function(states, 'a', 'b')})"
            self._rule(target, f"{head.name}(t, a)", step, seen, self._extra(others, 0.2))
        if self.random.random() < 0.6:
            waits = self._one_of(f"not {source.name}(t, _)", f"not {source.name}(t, _)", "")
            self._rule(f"{head.name}(t + 1, a)", f"{head.name}(t, a), t < {source.places}", waits)
        return head

    def _tree(self, source):
        head, fan = self._declared("r", source.places, self._one_of(1, 2, 4)), self._one_of(2, 3, 8)
        self._rule(f"{head.name}(0, a % {head.values})", f"{source.name}(0, a)")
        value = self._function(head.values, "a", "b")
        if self.random.random() < 0.6:
            self._rule(f"{head.name}(t, {value})", f"{source.name}(t, b), t > 0, {head.name}((t - 1) / {fan}, a)")
            return head
        self._rule(f"{head.name}(t, a % {head.values})", f"{source.name}(t, a), t * {fan} >= {source.places}")
        self._rule(f"{head.name}((t - 1) / {fan}, {value})", f"{head.name}(t, a), t > 0, {source.name}(t, b)")
        return head

    def _cycle(self, source):
        head, reach = self._declared("r", source.places, self._one_of(1, 1, 2)), self._one_of(1, 2, 3)
        self._rule(f"{head.name}(t, 0)", f"{source.name}(t, _), t % {self._one_of(5, 1000)} == 0")
        value, link = self._function(head.values, "a", "b"), f"{source.name}(t, b), u == t + 1 + b % {reach}"
        self._rule(f"{head.name}(u, {value})", f"{head.name}(t, a)", link)
        self._rule(f"{head.name}(t, a)", f"{head.name}(u, a)", link, self._extra([source], 0.2))
        return head

    def _window(self, source):
        width = self._one_of(2, 3, 8, 40, source.places)
        return width, -(-source.places // width)

    def _pool(self, source):
        width, places = self._window(source)
        owner = f"{self._table(places).name}(t / {width}, b)" if self.random.random() < 0.6 else "b == 0"
        head = self._declared("r", places, self._one_of(1, 2, 3))
        value = self._function(head.values, "b", "a")
        self._rule(f"{head.name}(t / {width}, {value})", f"{source.name}(t, a)", owner, self._extra([source], 0.15))
        return head

    def _hierarchy(self, source):
        """A safe query, unless the relations of its atoms share facts."""
        width, places = self._window(source)
        sides = [self._input(source.places, self._one_of(3, 9), self.random.random() < 0.2) for _ in range(2)]
        head = self._declared("r", places, 1)
        for _ in range(self._one_of(1, 1, 2)):
            first, second = (self._one_of(*sides, *sides, source) for _ in range(2))
            atoms = [f"{source.name}(t, {self._one_of('0', 'a')})", f"{first.name}(t, b)"]
            atoms.append(self._one_of(f"{second.name}(t, c)", f"{second.name}(t, b)", f"not {second.name}(t, b)"))
            self._rule(f"{head.name}(t / {width}, 0)", *self.random.permutation(atoms))
        return head

    def _pairs(self, source):
        width = self._one_of(2, 4, 9)
        head = self._declared("r", -(-source.places // width), self._one_of(1, source.values))
        self._rule(
            f"{head.name}(t / {width}, a % {head.values})",
            f"{source.name}(t, a), d in 1..{width}, (t + d) / {width} == t / {width}, {source.name}(t + d, b)",
            self._one_of("a == b", "a > b", ""),
        )
        return head

    def _selection(self, source):
        """One of many places is chosen, so the terms exclude each other and have many parents."""
        width = min(self._one_of(4, 12, 40), source.places)
        choice = self._input(-(-source.places // width), width, is_disjunctive=True)
        head = self._declared("r", choice.places, source.values)
        self._rule(f"{head.name}(t, a)", f"{choice.name}(t, i), {source.name}(t * {width} + i, a)")
        return head

    def _aggregate(self, source):
        """Where its groups are implicit, an empty one gives no tuple, as in each single world."""
        width, places = self._window(source)
        head, rows = self._declared("r", places, 4), f"{source.name}(t, a), g == t / {width}"
        groups = self._one_of(f" where g: g in 0..{places}", f" where g: g in 0..{places}", "")
        body = self._one_of(
            f"n := count(t: {rows}, a == 0{groups}), v == $min(n as i32, 3), n > 0",
            f"n := count(t, a: {rows}{groups}), v == n as i32 % 4, n > 0",
            f"n := sum[t](a: {rows}{groups}), v == n % 4, n > 0",
            f"n := {self._one_of('min', 'max')}(a: {rows}{groups}), v == n % 4",
            f"n := argmax[t](a: {rows}{groups}), v == n % 4",
        )
        self.program.lines.append(f"rel {head.name}(g, v) = {body}")
        return head

    def _alternatives(self, source):
        head, self.program.has_coins = self._declared("r", source.places, 3), True
        weights = self._one_of((0.25, 0.75), (0.5, 0.125), ("1 / (a + 2)", 0.5))
        heads = f"{weights[0]}::{head.name}(t, a % 3); {weights[1]}::{head.name}({self._near()}, (a + 1) % 3)"
        self.program.lines.append(f"rel {{{heads}}} = {source.name}(t, a)")
        return head

    def _somewhere(self, source):
        head = self._declared("r", 1, source.values)
        self._rule(f"{head.name}(0, a)", f"{source.name}(t, a), t % {self._one_of(1, 7)} == 0")
        return head

    def _everywhere(self, source):
        bad, head = self._declared("r", 1, 1), self._declared("r", 1, 1)
        misfit = self._one_of(f"not {source.name}(t, _)", f"{source.name}(t, a), {source.name}(t + 1, a)")
        self._rule(f"{bad.name}(0, 0)", f"t in 0..{source.places}", misfit)
        self._rule(f"{head.name}(0, 0)", f"not {bad.name}(0, 0)")
        return head

    def _last(self, source):
        head = self._declared("r", 1, source.values)
        self._rule(f"{head.name}(0, a)", f"{source.name}({source.places - 1}, a)")
        return head
