"""Random values and well-typed expressions."""

from datetime import datetime

from tests.oracles import values
from tests.oracles.model import Const, Op
from tests.oracles.values import CONSTRUCTORS, FLOATS, INTEGERS, SECOND

NUMBERS = (*INTEGERS, *FLOATS)
ORDERED = (*NUMBERS, "String", "char", "DateTime", "Duration")
_HOUR, _NIL = 3600 * SECOND, ("Nil",)
_DAYS = [(2024, 1, 31), (2024, 2, 29), (2023, 12, 31, 23, 59, 59), (1969, 12, 31, 12), (2024, 3, 1), (2024, 2, 1)]
_REALS = [0.0, 1.0, 2.0, 0.5, -1.0, -1.5, 0.1, 0.1005, 3.0, 2.5, 1e-7, 16777216.0, 300.7, 3e38, -1e19]
_CANDIDATES = {
    "f32": [values.fitted(each, "f32") for each in _REALS],
    "f64": [*_REALS, 1e200],
    "bool": [False, True],
    "char": list("ab7é0Z'😀"),
    "String": [
        "",
        "a",
        "b",
        "ab",
        "ba",
        "aab",
        "B",
        "é",
        "aé😀b",
        "1",
        "-2",
        "300",
        "2.5",
        " a ",
        'q"\\n',
        "a,b\n",
        "{}",
    ],
    "Symbol": ["b", "a", "ab", "", "é", "Z"],
    "DateTime": [values.instant(datetime(*day)) + 250_000_000 * (day == _DAYS[-1]) for day in _DAYS],
    "Duration": [(0, 0), (1, 0), (0, 24 * _HOUR), (0, -SECOND * 3 // 2), (14, 60 * SECOND), (0, 840 * _HOUR), (-1, 0)],
    "Tree": [_NIL, ("Cons", 1, _NIL), ("Cons", 0, ("Cons", 1, _NIL)), ("Pair", _NIL, _NIL), ("Name", "a")],
}
_CANDIDATES["Tree"] += [("Pair", ("Name", "b"), ("Cons", 2, _NIL)), ("Cons", 2, ("Name", "a"))]


def _signatures(kind):
    """Each (operator, types of its arguments) whose result is a `kind`. Repeats make one likelier."""
    found = []
    if kind in NUMBERS:
        found += [(name, (kind, kind)) for name in [*"++--**/%", "$min", "$max"]]
        found += [(name, (kind,)) for name in ("$abs", "$sign", "$floor", "$ceil", *["negate"] * (kind[0] != "u"))]
        found += [("as", (source,)) for source in (*NUMBERS, "String", "char")] + [("$max", (kind,) * 3)]
    if kind == "f32":  # Rounding to it hides the last digits, in which libraries differ.
        found += [(f"${name}", (kind,)) for name in "exp exp2 log log2 sin cos tan asin acos atan".split()]  # noqa: SIM905
        found.append(("$atan2", (kind, kind)))
    if kind in INTEGERS:
        found.append(("$pow", (kind, "u32")))
    texts = ("String", "String")
    return found + {
        "i32": [("$datetime_year", ("DateTime",))],
        "u32": [(f"$datetime_{part}", ("DateTime",)) for part in ("month", "month0", "day")],
        "usize": [("$string_length", ("String",)), ("$string_index_of", texts)],
        "bool": [
            *((name, ("bool", "bool")) for name in ("&&", "||", "^")),
            ("!", ("bool",)),
            *((name, (each, each)) for each in ORDERED for name in ("<", ">=", "==")),
            *(("!=", (each, each)) for each in ("Symbol", "Tree")),
        ],
        "char": [("$string_char_at", ("String", "usize"))],
        "String": [
            *[("+", texts), ("$string_concat", texts), ("$string_replace", ("String",) * 3)] * 2,
            *((f"$string_{name}", ("String",)) for name in ("upper", "lower", "trim")),
            *(("$substring", ("String", *["usize"] * count)) for count in (1, 2)),
            *(("as", (source,)) for source in (*ORDERED, "bool", "Symbol")),
            *(("$format", ("template", source)) for source in (*ORDERED, "bool", "Symbol")),
        ],
        "DateTime": [("+", (kind, "Duration")), ("+", ("Duration", kind)), ("-", (kind, "Duration"))],
        "Duration": [
            *((name, (kind, kind)) for name in "+-"),
            *((name, (kind, "i32")) for name in "*/"),
            *[("*", ("i32", kind)), ("-", ("DateTime", "DateTime"))],
        ],
        "Tree": list(CONSTRUCTORS.items()),
    }.get(kind, [])


SIGNATURES = {kind: _signatures(kind) for kind in (*INTEGERS, *_CANDIDATES)}


class Expressions:
    """Each type has a few values in a program, so that joins succeed. A `scope` gives the bound variables' types."""

    def __init__(self, rng, program, size):
        self.rng, self.program, self.size, self._pools = rng, program, size, {}
        self.makes_terms = False

    def pool(self, kind):
        if kind not in self._pools:
            rng, candidates = self.rng, _CANDIDATES.get(kind)
            if kind in INTEGERS:
                low, high = INTEGERS[kind]
                start = rng.choice([0, 0, 0, 1, -1 * (low < 0)])
                candidates = list(range(start, start + self.size))
                if rng.random() < (0.15 if kind == "i32" else 0.5):
                    candidates[-1] = rng.choice([high, high - 1, high // 2 + 1, low or high, 100])
            self._pools[kind] = rng.sample(candidates, min(self.size, len(candidates)))
            for term in self._pools[kind] if kind == "Tree" else ():
                self._named(term, kind)
        return self._pools[kind]

    def _named(self, value, kind):
        constants = self.program.constants
        for each in constants:
            if each[:2] == (value, kind):
                return each
        constants.append(Const(value, kind, f"K{len(constants)}"))
        return constants[-1]

    def constant(self, kind, typed=True):
        """A number that is not `typed` may be a bare literal, whose type must come from its place."""
        if kind == "template":
            return Const(self.rng.choice(["{}", "a{}", "{}{}", "{{}}é"]), "String")
        value = self.rng.choice(self.pool(kind))
        named = kind == "Tree" or (typed and kind in NUMBERS) or self.rng.random() < 0.1
        return self._named(value, kind) if named else Const(value, kind)

    def leaf(self, kind, scope, typed=True):
        names = [name for name, own in scope.items() if own == kind]
        return self.rng.choice(names) if names and self.rng.random() < 0.88 else self.constant(kind, typed)

    def small(self, leaf, kind):
        """An integer held within -2 and 5, whatever rows an engine tries it on."""
        if isinstance(leaf, Const):
            return leaf if -2 <= leaf.value <= 5 else self._named(3, kind)
        at_most = Op("$min", (leaf, Const(5, kind)), kind, (kind, kind))
        return at_most if kind[0] == "u" else Op("$max", (at_most, Const(-2, kind)), kind, (kind, kind))

    def expression(self, kind, scope, depth=1, typed=True):
        rng, present = self.rng, set(scope.values())
        if depth <= 0 or kind == "template":
            return self.leaf(kind, scope, typed)
        options = [each for each in self._operators(kind) if not present.isdisjoint(each[1]) or not each[1]]
        if not options or rng.random() < 0.12:
            if not scope or rng.random() < 0.3:
                return self.leaf(kind, scope, typed)
            branches = [
                self.expression(kind, scope, depth - rng.choice([0, 1, 1, 1, 2]), first) for first in (True, False)
            ]
            return Op("if", (self.condition(rng.choice([*scope]), scope), *branches), kind, ("bool", kind, kind))
        name, kinds = rng.choice(options)
        return self._applied(name, kinds, kind, scope, depth)

    def _operators(self, kind):
        return SIGNATURES[kind] if kind != "Tree" or self.makes_terms else []

    def _applied(self, name, kinds, kind, scope, depth):
        args = [
            self.expression(each, scope, depth - self.rng.choice([1, 1, 2]), place == 0 or each != kinds[0])
            for place, each in enumerate(kinds)
        ]
        return Op(name, tuple(args), kind, tuple("String" if each == "template" else each for each in kinds))

    def condition(self, name, scope):
        kind = scope[name]
        if kind == "bool":
            return name
        operator = self.rng.choice(["==", "!=", "<", ">="] if kind in ORDERED else ["==", "!="])
        return Op(operator, (name, self.constant(kind, False)), "bool", (kind, kind))

    def showing(self, name, kind, scope):
        """An expression of type `kind` that depends on this variable."""
        source = scope[name]
        if source == kind:
            return name
        if ("as", (source,)) in SIGNATURES[kind] and source not in ("String", "char"):
            return Op("as", (name,), kind, (source,))
        branches = (self.constant(kind), self.constant(kind, False))
        return Op("if", (self.condition(name, scope), *branches), kind, ("bool", kind, kind))
