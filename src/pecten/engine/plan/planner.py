"""Orders the literals of a clause into a pipeline.

Tests run as soon as their variables are bound. The next atom is the one with the fewest expected matches among
those that share a variable with what is bound, so a cross product forms only when nothing else is left.
When variables fall out of use and more joins follow, rows are merged first: that is what turns a sum of eight
digits into partial sums. Where several atoms could give one variable, as in a cycle, each row takes it from the one
with the fewest matches, so a hub costs no more than its neighbours. An atom that only comparisons connect is joined
through an ordered index.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from itertools import count, islice
from typing import Any

from pecten.compiler import ir
from pecten.compiler.lowering.binding import SOLVABLE, inputs_of, solved
from pecten.compiler.rewriting.choice import RANGES, SUMS
from pecten.engine.plan.expressions import ExpressionWriter
from pecten.engine.plan.statistics import DataStatistics
from pecten.engine.plan.steps import (
    Expand,
    HostStep,
    Insert,
    Intersect,
    Pipeline,
    Probe,
    Rank,
    ScratchTable,
    Step,
    Store,
    WindowSearch,
)
from pecten.engine.plan.windows import Comparisons, Sum, Window
from pecten.engine.storage.ordering import Ordering
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.arithmetic import DOUBLE, reading
from pecten.foreign.builtin.predicates import INCLUSIVE_RANGE, RANGE
from pecten.graph.nodes import OR, SUM
from pecten.provenance.base import Factoring, Tracking
from pecten.values import types as t

WORTH_A_SEARCH = 200_000  # Past this many expected rows, each atom is tried as the first.
MOST_STARTS = 8
WORTH_OF_SAFETY = 4  # A plan that is not safe leaves a graph that has to be factored.
SHORT_RANGE = 1024
LEAST_TO_INTERSECT = (1000, 3.0)  # Below this many rows, or matches, another index is not worth it.
CALL_MATCHES = 8.0  # The guess for a foreign predicate, or for a range whose ends are not constant.
LEAST_TO_ORDER = 16  # Fewer matches are simply compared.
_RANGES = {RANGE: "<", INCLUSIVE_RANGE: "<="}  # How a member compares with the upper end.


def semi_naive_pipelines(facts: DataStatistics) -> tuple[list[Pipeline], list[Pipeline]]:
    """Those that a stratum runs once, and those that it runs in each round, in which some tuple must be new."""
    once, repeated = list[Pipeline](), list[Pipeline]()
    for clause in facts.stratum.clauses:
        atoms = [each for each in clause.body if isinstance(each, ir.FlatAtom) and facts.is_growing(each.relation)]
        if not atoms:
            once.append(Pipeline(clause, pipeline(facts, clause, {})))
        for place, new in enumerate(atoms):
            # Each combination of tuples is met once: in the round of its newest, at the last such atom.
            parts = dict.fromkeys(atoms[:place], b.ALL_ROWS) | {new: b.NEW_ROWS}
            parts |= dict.fromkeys(atoms[place + 1 :], b.OLD_ROWS)
            repeated.append(Pipeline(clause, pipeline(facts, clause, parts)))
    return once, repeated


def pipeline(facts: DataStatistics, clause: ir.Clause, parts: Mapping[ir.FlatAtom, int]) -> list[Step]:
    """`parts` gives, for each recursive atom, the rows that it reads in this variant of the clause."""
    best = _Planner(facts, clause, parts, next((atom for atom, part in parts.items() if part == b.NEW_ROWS), None))
    if not parts and best.work > WORTH_A_SEARCH:
        starts = [literal for literal in clause.body if isinstance(literal, ir.FlatAtom)][:MOST_STARTS]
        rivals = sorted((_Planner(facts, clause, parts, atom) for atom in starts), key=lambda each: each.work)
        best = rivals[0] if rivals and 2 * rivals[0].work < best.work else best
        if facts.provenance.proves_independence and not best.is_safe:
            best = next((each for each in rivals if each.is_safe and each.work < WORTH_OF_SAFETY * best.work), best)
    return best.steps


class _Planner:
    def __init__(
        self, facts: DataStatistics, clause: ir.Clause, parts: Mapping[ir.FlatAtom, int], first: ir.FlatAtom | None
    ) -> None:
        self.facts, self.clause, self.parts = facts, clause, parts
        self.types, self.constants = facts.plan.types, facts.plan.symbols.constants
        self.recording = facts.is_tagged(clause.head.relation)
        self.steps: list[Step] = []
        self.work, self._rows = 0.0, 1.0  # The rows expected over all joins, and after the latest.
        self.bound: set[int] = set()
        self.tags: list[int] = []
        self.is_safe = True  # Whether no sum so far has a tag in several of its terms.
        self._factors: list[ir.Terms] = []  # The variables that tell each of the atoms' `tags` apart.
        self._temporaries = count(-1, -1)
        self._expressions = ExpressionWriter(facts.plan, self.steps, self._temporaries)
        self._tosses: list[tuple[Any, ir.Terms]] = []
        self._done: list[ir.FlatAtom] = []
        self._enumerated: set[int] = set()  # The variables that joins have bound since rows were last merged.
        self._known_rows: dict[ir.FlatAtom, int] = {}
        self._pending: dict[Any, None] = {}
        self._waiting: defaultdict[int, list[Any]] = defaultdict(list)
        self._wanted = Counter(clause.head.terms)
        self._tests: deque[Any] = deque()
        self._assignments: deque[ir.Compute] = deque()
        for literal in clause.body:
            mentioned = list(ir.variables(literal))
            if isinstance(literal, ir.Choice):
                if not (self.recording and (facts.provenance.exclusive or literal.weights)):
                    continue
                if literal.weights:  # Other choices share one key among branches, in some of which it is a constant.
                    mentioned = [variable for variable in mentioned if variable not in self.constants]
            self._wanted.update(mentioned)
            if isinstance(literal, ir.Coin | ir.Choice):
                self._tosses.append((literal, tuple(mentioned)))
                continue
            self._pending[literal] = None
            for variable in mentioned:
                self._waiting[variable].append(literal)
        self._generators = [each for each in self._pending if isinstance(each, ir.FlatAtom | ir.Call)]
        # Each derivation must then stay a row of its own.
        self._counts_rows = self.recording and any(
            ir.is_random(each) or (isinstance(each, ir.Call) and each.predicate.tagged) for each in clause.body
        )
        self._comparisons = Comparisons(facts.plan, clause)
        self._plan(first)

    def _plan(self, first: ir.FlatAtom | None) -> None:
        if first:
            self._join(first)
        for literal in list(self._pending):
            self._consider(literal)
        while self._pending:
            self._settle()
            generators = self._generators = [each for each in self._generators if each in self._pending]
            if not self._pending:
                break
            best = min(generators, key=self._cost, default=None)
            if self._assignments and (best is None or self._cost(best)[0]):
                self._take(self._assignments.popleft())
            else:
                assert best is not None
                self._merge_rows()
                self._join(best)
        if self.recording:
            self._make_inputs()
        head = self.clause.head
        self._sum_over(self._enumerated.difference(head.terms))
        kind = SUM if ir.is_partial_sum(head.relation) else OR
        distinct = self.facts.has_one_source(head.relation) and self._enumerated.issubset(head.terms)
        folding = self._folds_certainty(kind)
        self.steps.append(Insert(head.relation, head.terms, tuple(self.tags), kind, folding, distinct=distinct))

    def _make_inputs(self) -> None:
        body_tags = tuple(self.tags)
        for literal, inputs in self._tosses:
            if isinstance(literal, ir.Choice) and literal.weights:
                inputs += body_tags  # Worlds need to know when the draw is made.
            self.tags.append(next(self._temporaries))
            self.steps.append(HostStep(literal, inputs, self.tags[-1]))

    def _folds_certainty(self, kind: int) -> bool:
        """Whether 1 ⊕ t = 1 here, for values and gradients, whatever the order in which derivations arrive."""
        provenance = self.facts.provenance
        if not provenance.probabilistic or provenance.tracking is not Tracking.UNCERTAIN:
            return False
        # A clamped sum keeps the gradient of the unclamped one, which users can see in their own relations.
        unseen = not provenance.differentiable or ir.is_internal(self.clause.head.relation)
        return provenance.idempotent or (kind == OR and unseen and not self.facts.stratum.recursive)

    def _join(self, literal: ir.FlatAtom | ir.Call) -> None:
        matches = self._cost(literal)[2]
        self._rows *= min(max(matches, 1), 1e12)
        self.work += self._rows
        if matches <= LEAST_TO_INTERSECT[1] or not self._intersect(literal):
            self._take(literal)

    def _lone_unknown(self, literal: Any) -> int | None:
        """The variable that an atom would bind, if there is just one and its matches depend on the row."""
        if not isinstance(literal, ir.FlatAtom) or literal not in self._pending or self.bound.isdisjoint(literal.terms):
            return None
        unknown = [term for term in literal.terms if not self._known(term)]
        return unknown[0] if len(unknown) == 1 else None

    def _intersect(self, literal: ir.FlatAtom | ir.Call) -> bool:
        """Bind an atom's variable from it or from a rival. They all stay pending, to be tested next."""
        if (variable := self._lone_unknown(literal)) is None:
            return False
        atoms = [each for each in self._waiting[variable] if self._lone_unknown(each) == variable]
        if len(atoms) < 2 or max(self.facts.size(atom.relation) for atom in atoms) < LEAST_TO_INTERSECT[0]:
            return False
        rivals = []
        for atom in atoms:
            columns = tuple(column for column, term in enumerate(atom.terms) if term != variable)
            keys, self._known_rows[atom] = tuple(atom.terms[column] for column in columns), next(self._temporaries)
            rivals.append(
                Probe(atom.relation, columns, keys, b.ALL_ROWS, b.FIND, next(self._temporaries), counted=True)
            )
        self.steps += [*rivals, Intersect(rivals, variable, tuple(self._known_rows[atom] for atom in atoms))]
        self._enumerated.add(variable)
        self._bind(variable)
        return True

    def _known(self, variable: int) -> bool:
        return variable in self.bound or variable in self.constants

    def _bind(self, variable: int) -> None:
        self.bound.add(variable)
        for literal in self._waiting.get(variable, ()):
            self._consider(literal)

    def _consider(self, literal: Any) -> None:
        if literal not in self._pending:
            return
        if not isinstance(literal, ir.Compute):
            if all(map(self._known, ir.variables(literal))) or self._only_tests(literal):
                self._tests.append(literal)
        elif all(map(self._known, inputs_of(literal))):
            (self._tests if self._known(literal.out) else self._assignments).append(literal)
        elif self._known(literal.out) and self._is_reversible(literal) and sum(map(self._known, literal.args)) == 1:
            self._tests.append(literal)

    def _only_tests(self, literal: Any) -> bool:
        """Whether an atom's other columns are wildcards, so that it is enough to know that a match exists."""
        if not isinstance(literal, ir.FlatAtom) or not self.bound or self.parts.get(literal) == b.NEW_ROWS:
            return False
        if self.recording and (self._weighs(literal) or self._counts_rows or not self.facts.provenance.idempotent):
            return False
        return all(self._known(term) or self._wanted[term] == 1 for term in literal.terms)

    def _is_reversible(self, step: ir.Compute) -> bool:
        kind = self.types[step.out]
        exact = kind.bit & t.SIGNED or (kind.bit & t.UNSIGNED and step.operator != "-")
        return bool(exact) and step.operator in SOLVABLE and step.guard == ir.TRUE

    def _settle(self) -> None:
        """Run every test that is ready, and every assignment that is not better left until after the joins."""
        later = []
        while self._tests or self._assignments:
            literal = self._tests.popleft() if self._tests else self._assignments.popleft()
            if literal in self._pending:
                if isinstance(literal, ir.Compute) and self._can_wait(literal):
                    later.append(literal)
                else:
                    self._merge_for_safety(literal)
                    self._take(literal)
        self._assignments.extend(step for step in later if step in self._pending)

    def _merge_for_safety(self, test: Any) -> None:
        """Sum over what has fallen out of use before a tag joins that would be the same in every term."""
        is_large = self.work > WORTH_A_SEARCH and not self.parts
        is_weighed = isinstance(test, ir.FlatAtom) and self._weighs(test)
        if is_large and is_weighed and self.facts.provenance.proves_independence:
            self._merge_rows()

    def _can_wait(self, step: ir.Compute) -> bool:
        if self._known(step.out) or not any(each in self._pending for each in self._generators):
            return False
        only_for_head = len(self._waiting[step.out]) == 1 and len(self._generators) + len(self._done) < 3
        return only_for_head or self.facts.plan.is_external(step)

    def _cost(self, literal: ir.FlatAtom | ir.Call) -> tuple[float, ...]:
        """(is it a cross product, how late an expression needs it, expected matches)."""
        if isinstance(literal, ir.Call):
            if not all(map(self._known, literal.inputs)):
                return (2, 0, 0)
            ends = [self.constants[end].value for end in literal.inputs if end in self.constants]
            if literal.predicate in _RANGES and self._is_better_tested(literal):
                return (1.5, 0, 0)
            if literal.predicate in _RANGES and len(ends) == 2:
                return (1, self._first_use(literal), ends[1] - ends[0])
            return (0, 0, float("inf") if literal.predicate.external else CALL_MATCHES)
        matches, is_connected = self._matches(literal)
        window = self._window(literal)
        if window and window.sides == 2:
            return (0, 0, CALL_MATCHES if window.above == window.below else CALL_MATCHES + matches**0.5)
        if is_connected:
            return (0, 0, matches)
        return (1, self._first_use(literal) if self._done else 0, matches)

    def _matches(self, atom: ir.FlatAtom) -> tuple[float, bool]:
        """How many rows are expected to have the known values, and whether joining them is no cross product."""
        size, terms = self.facts.size(atom.relation), atom.terms
        if terms[:1] == (ir.SAMPLE,):
            terms = terms[1:]
            if ir.SAMPLE in self.bound:
                size /= self.facts.size(ir.SAMPLES)
        guess = size ** (sum(not self._known(term) for term in terms) / len(terms)) if terms else size
        known = tuple(column for column, term in enumerate(atom.terms) if self._known(term))
        return self.facts.matches(atom.relation, known) or guess, size <= 1 or not self.bound.isdisjoint(terms)

    def _window(self, atom: ir.FlatAtom) -> Window | None:
        """The bounds by which to join an atom, if an ordered index is likely to beat a plain one."""
        if not (self._comparisons and self.bound and self.facts.allows(RANGES)):
            return None
        matches, is_connected = self._matches(atom)
        window = self._comparisons.window(atom, self._known) if matches >= LEAST_TO_ORDER else None
        if window is None or (is_connected and window.sides < 2):
            return None
        # A table that grows is sorted only now and then, and all its newer rows are scanned.
        needs_all_sorted = is_connected or self.types[atom.terms[window.below]].interned
        return None if needs_all_sorted and self.facts.is_growing(atom.relation) else window

    def _is_better_tested(self, call: ir.Call) -> bool:
        """Whether a range may be long, and something else can bind its member."""
        low, high, member = call.terms
        width = float("inf")
        if low in self.constants and high in self.constants:
            width = self.constants[high].value - self.constants[low].value
        elif self._near(low)[0] == self._near(high)[0]:
            width = self._near(low)[1] + self._near(high)[1]
        others = (each for each in self._waiting[member] if each in self._pending and each is not call)
        return width > SHORT_RANGE and any(
            isinstance(each, ir.FlatAtom | ir.Call)
            or (isinstance(each, ir.Compute) and each.operator not in ("<", "<=", "!="))
            for each in others
        )

    def _near(self, end: int) -> tuple[int, int]:
        """A variable, and how far from it `end` is: (x, 3) for `x - 3`."""
        for step in self._waiting[end]:
            shifts = isinstance(step, ir.Compute) and step.out == end and step.operator in SOLVABLE
            if shifts and step.args[1] in self.constants:
                return step.args[0], abs(self.constants[step.args[1]].value)
        return end, 0

    def _first_use(self, literal: ir.FlatAtom | ir.Call) -> float:
        steps = (each for term in literal.terms for each in self._waiting[term] if isinstance(each, ir.Compute))
        return min((step.span.end for step in steps if step in self._pending), default=float("inf"))

    def _weighs(self, atom: ir.FlatAtom) -> bool:
        return self.recording and not atom.weightless and self.facts.is_tagged(atom.relation)

    def _merge_rows(self) -> None:
        if all(self._wanted[variable] for variable in self._enumerated) or self._counts_rows:
            return
        rest = [atom for atom in map(ir.atom_of, self._pending) if atom]
        # The merged rows are kept from round to round, which is sound only if what follows never changes.
        if any(atom in self.parts for atom in rest):
            return
        if self.facts.provenance.factoring is Factoring.ALWAYS and not self.facts.allows(SUMS):
            return
        tagged = self.recording and (bool(self.tags) or not self.facts.provenance.idempotent)
        if tagged and not self.facts.may_factor(self._done, rest, bool(self.parts)):
            return
        live = tuple(sorted(variable for variable in self.bound if self._wanted[variable]))
        store = ScratchTable(len(live), tagged, narrow=not any(self.types[variable].bit & t.FLOAT for variable in live))
        node = next(self._temporaries)
        self.steps.append(Insert(store, live, tuple(self.tags), SUM, self._folds_certainty(SUM), node))
        self._sum_over(self._enumerated.difference(live))
        self.tags, self._factors, self._enumerated = [node] * tagged, [live] * tagged, set(live)

    def _sum_over(self, variables: set[int]) -> None:
        self.is_safe &= all(variables.issubset(factor) for factor in self._factors)

    def _take(self, literal: Any) -> None:
        exists = self._only_tests(literal)
        del self._pending[literal]
        self._wanted.subtract(ir.variables(literal))
        match literal:
            case ir.Compute():
                self._compute(literal)
            case ir.Not():
                self._negation(literal)
            case ir.FlatAtom():
                self._done.append(literal)
                self._factors += [literal.terms] * self._weighs(literal)
                part = b.ALL_ROWS if exists else self.parts.get(literal, b.ALL_ROWS)
                self._match(literal.relation, literal.terms, literal, part, self._weighs(literal), exists)
            case ir.Call(terms=(low, high, member)) if literal.predicate in _RANGES and self._known(member):
                self._compute(ir.Compute("<=", (low, member), ir.TRUE, literal.span))
                self._compute(ir.Compute(_RANGES[literal.predicate], (member, high), ir.TRUE, literal.span))
            case ir.Call() if literal.predicate in _RANGES and not self.types[literal.terms[0]].interned:
                self._range(literal)
            case ir.Call() if literal.predicate.exclusive:
                store = self._answers(literal, 0, self.recording)
                self._match(store, literal.terms, literal, b.ALL_ROWS, self.recording, False)
            case ir.Call():
                tag = (next(self._temporaries),) * literal.predicate.tagged
                self._match(
                    self._answers(literal, len(tag), False), literal.terms + tag, literal, b.ALL_ROWS, False, False
                )
                self._tosses += [(literal, tag)] * len(tag)

    def _compute(self, step: ir.Compute) -> None:
        if not all(map(self._known, step.args)):
            step = solved(step, 1 if self._known(step.args[0]) else 0)
        is_test = self._known(step.out)
        self._expressions.compute(step, is_test)
        if not is_test:
            self._bind(step.out)

    def _range(self, call: ir.Call) -> None:
        """It counts only through what the member's other ranges and comparisons allow. Those are still tested."""
        low, high, member = call.terms
        floors, ceilings = self._comparisons.bounds(member, self._known) if self.facts.allows(RANGES) else ([], [])
        first, last = (
            self._expressions.extreme("$max", low, floors, call),
            self._expressions.extreme("$min", high, ceilings, call),
        )
        is_inclusive = call.predicate is INCLUSIVE_RANGE or last != high
        self._expressions.test("<=" if is_inclusive else "<", first, last, call, low)
        walk = b.INCLUSIVE_RANGE if is_inclusive else b.RANGE
        self.steps.append(Expand(walk, None, None, b.ALL_ROWS, (first, last), [(0, member)]))
        if is_inclusive and call.predicate is RANGE:
            self._expressions.test("<", member, high, call, low)
        self._enumerated.add(member)
        self._bind(member)

    def _answers(self, call: ir.Call, tag_columns: int, tagged: bool) -> ScratchTable:
        store = ScratchTable(len(call.terms) + tag_columns, tagged)
        self.steps.append(HostStep(call, call.inputs, None, store))
        return store

    def _negation(self, literal: ir.Not) -> None:
        atom, out = literal.atom, next(self._temporaries)
        if isinstance(atom, ir.Call):
            tagged = atom.predicate.tagged and self.facts.provenance.tracking is not Tracking.NOTHING
            store: Store = self._answers(atom, 0, tagged)
        else:
            store, tagged = atom.relation, self.facts.is_tagged(atom.relation) and not atom.weightless
            self._done.append(atom)
        use = b.LACK if not tagged else b.NEGATE if self.recording else b.LACK_CERTAIN
        keys = tuple(atom.terms[column] for column in literal.keys)
        self.steps.append(Probe(store, literal.keys, keys, b.ALL_ROWS, use, out))
        self.tags += [out] * (use == b.NEGATE)

    def _match(self, store: Store, terms: ir.Terms, origin: Any, part: int, weighs: bool, exists: bool) -> None:
        columns = tuple(column for column, term in enumerate(terms) if self._known(term))
        # An index pays only if it is probed more than once.
        scans = part == b.NEW_ROWS or (not self.bound and not self.parts and len(columns) < len(terms))
        found = next(self._temporaries)
        if not scans and (exists or len(columns) == len(terms)):
            keys = tuple(terms[column] for column in columns)
            use, known = b.FIND_NODE if weighs else b.FIND, self._known_rows.get(origin)
            self.steps.append(Probe(store, columns, keys, part, use, found, known=known))
            self.tags += [found] * weighs
            return
        window = self._window(origin) if isinstance(origin, ir.FlatAtom) and not scans else None
        if window:
            expand = self._search(origin, columns, window, part)
        elif scans or not columns:
            expand = Expand(b.SCAN, store, None, part, (), [])
        else:
            keys = tuple(terms[column] for column in columns)
            self.steps.append(Probe(store, columns, keys, b.ALL_ROWS, b.FIND, found))
            expand = Expand(b.CHAIN, store, columns, part, (found,), [])
        self.steps.append(expand)
        new: dict[int, None] = {}
        for column, term in enumerate(terms):
            if not self._known(term) and term not in new:
                new[term] = None
                expand.loads.append((column, term))
            elif expand.walk != b.CHAIN or column not in columns:
                expand.loads.append((column, next(self._temporaries)))
                self._expressions.test("==", expand.loads[-1][1], term, origin, ir.TRUE)
        if weighs:
            self.tags.append(next(self._temporaries))
            expand.loads.append((len(terms), self.tags[-1]))
        self._enumerated.update(new)
        self.bound.update(new)
        for variable in new:
            self._bind(variable)

    def _search(self, atom: ir.FlatAtom, columns: tuple[int, ...], window: Window, part: int) -> Expand:
        """Add the steps that find a window, and give the one that walks it."""
        kinds = self.types[atom.terms[window.below]], self.types[atom.terms[window.above]]
        ordering = Ordering(columns, window.below, window.above, kinds, len(self._done))

        def summands(bound: Sum) -> list[tuple[int, int, int]]:
            if not bound or not kinds[0].interned:
                return [(variable, factor, reading(self.types[variable])) for variable, factor in bound]
            [(variable, factor)], rank = bound, next(self._temporaries)
            self.steps.append(Rank(atom.relation, ordering, variable, rank))
            return [(rank, factor, DOUBLE)]

        floor, ceiling = summands(window.floor), summands(window.ceiling)
        keys, found = tuple(atom.terms[column] for column in columns), tuple(islice(self._temporaries, 3))
        self.steps.append(WindowSearch(atom.relation, ordering, keys, floor, ceiling, found))
        return Expand(b.WINDOW, atom.relation, ordering, part, found, [])
