"""Random bodies of rules. Each method gives a literal, and adds the variables that it binds to `scope`."""

import itertools

from tests.oracles import aggregates
from tests.oracles.expressions import NUMBERS, ORDERED
from tests.oracles.model import (
    Aggregate,
    Atom,
    Case,
    Compare,
    Const,
    Either,
    Implies,
    InRange,
    Not,
    Op,
    Pattern,
    substituted,
    variables,
)
from tests.oracles.values import CONSTRUCTORS, FLOATS, INTEGERS

_POSSIBLE_WORLDS = ["count"] * 3 + ["sum", "sum", "min", "max", "argmin", "argmax", "exists", "exists", "forall"]
_POSSIBLE_WORLDS += ["forall", "prod", "avg", "string_join"]
READING_TAGS = ["enumerate", "sort", "argsort", "rank", "top", "unique", "uniform", "categorical"]
READING_TAGS += ["weighted_sum", "weighted_avg", "normalize", "softmax"]
_BINDERS = {"string_join": ("String",), "weighted_sum": FLOATS, "weighted_avg": FLOATS}
_BINDERS |= dict.fromkeys(("sum", "prod", "avg"), NUMBERS)
_CALLS = [
    ("string_chars", ("String",), ("usize", "char")),
    ("string_index", ("String",), ("usize",)),
    ("string_find", ("String", "String"), ("usize", "usize")),
    ("string_split", ("String", "String"), ("String",)),
    ("datetime_ymd", ("DateTime",), ("i32", "u32", "u32")),
    *((f"float_eq<{kind}>", (kind, kind), ()) for kind in FLOATS),
    *((f"range<{kind}>", (kind, kind), (kind,)) for kind in INTEGERS),
]


def chosen(rng, weights):
    return rng.choices([*weights], weights.values())[0]


class Bodies:
    def __init__(self, rng, program, shape, expressions):
        self.rng, self.program, self.shape, self.make = rng, program, shape, expressions
        self.lower = []  # The relations that may be negated and aggregated.
        self.inspects = self.inspects_anywhere = False  # Whether patterns may stand in the rule's own atoms, or in any.
        self.unsupplied = set()
        self.computes = False  # Whether an atom or an equation has made a value, which demand could do without end.
        self.has_long_range = False  # Demand might count through it, where the rule itself only tests it.
        self._numbers = itertools.count()

    def fresh(self, kind, scope):
        name = f"v{next(self._numbers)}"
        scope[name] = kind
        return name

    def atom(self, relations, scope, holds=True, top=False, wildcards=1.0):
        name, before = self.rng.choice(relations), dict(scope)
        inner = scope if holds else dict(scope)
        patterns = self.inspects if top else self.inspects_anywhere
        terms = [self._term(kind, inner, before, holds, patterns, wildcards) for kind in self.program.columns[name]]
        return self.used(Atom(name, tuple(terms), holds), before)

    def used(self, atom, before):
        for column, term in enumerate(atom.terms):
            operands = term.args if isinstance(term, Op) else (term,)
            if isinstance(term, Pattern) or any(isinstance(each, str) and each not in before for each in operands):
                self.unsupplied.add((atom.relation, column))
        return atom

    def _term(self, kind, scope, before, holds, patterns, wildcards=1.0):
        rng, names = self.rng, [name for name, own in scope.items() if own == kind]
        forms = {"old": 9 * bool(names), "new": 8 if holds else 1, "_": 2 * wildcards, "constant": 1}
        forms |= {"computed": kind in before.values(), "solved": holds * 0.7 * (kind in INTEGERS)}
        match chosen(rng, forms | {"pattern": 8 * (patterns and kind == "Tree")}):
            case "old":
                return rng.choice(names)
            case "new":
                return self.fresh(kind, scope)
            case "constant":
                return self.make.constant(kind, False)
            case "computed":
                self.computes = True
                return self.make.expression(kind, before)
            case "solved":
                self.computes = True
                operands = [self.make.leaf(kind, before), self.fresh(kind, scope)]
                return Op(rng.choice("+-"), tuple(rng.sample(operands, 2)), kind, (kind, kind))
            case "pattern":
                return self._pattern(scope, holds)
        return "_"

    def _pattern(self, scope, holds):
        name = self.rng.choice([*CONSTRUCTORS, "Cons"])
        kinds = CONSTRUCTORS[name]
        return Pattern(name, tuple(self._term(kind, scope, {}, holds, self.rng.random() < 0.3) for kind in kinds))

    def case(self, scope, holds=True):
        names = [name for name, kind in scope.items() if kind == "Tree"]
        unbound = not names or (holds and self.shape.all_terms and self.rng.random() < 0.4)
        subject = self.fresh("Tree", scope) if unbound else self.rng.choice(names)
        return Case(subject, self._pattern(scope if holds else dict(scope), holds), holds)

    def comparison(self, scope):
        rng, make = self.rng, self.make
        name = rng.choice([*scope]) if scope else None
        kind = scope.get(name, "i32")
        left = name if name and rng.random() < 0.75 else make.expression(kind, scope)
        right = make.expression(kind, {k: v for k, v in scope.items() if k != left}, rng.choice([0, 0, 1]), False)
        return Compare(rng.choice(["==", "!=", "!=", *["<", "<=", ">", ">="] * (kind in ORDERED)]), left, right)

    def equation(self, scope):
        """One that an engine may solve for any of its variables, so as to look up an atom by the result."""
        rng, names = self.rng, [name for name, kind in scope.items() if kind in NUMBERS]
        if not names:
            return self.comparison(scope)
        kind = scope[left := rng.choice(names)]
        others = {name: kind for name in names if name != left and scope[name] == kind} or {left: kind}
        operands = [rng.choice([*others]), rng.choice([Const(1, kind), self.make.leaf(kind, scope)])]
        operands = operands[:: rng.choice([1, 1, -1])]
        return Compare("==", left, Op(rng.choice("+--"), tuple(operands), kind, (kind, kind)))

    def assignment(self, scope, kind=None):
        kind, self.computes = kind or self.rng.choice([*scope.values(), "i32", "String", "bool", "f32"]), True
        expression = self.make.expression(kind, scope, self.rng.choice([1, 1, 2]))
        return Compare("==", self.fresh(kind, scope), expression)

    def range(self, scope, binds):
        rng, names = self.rng, [name for name, kind in scope.items() if kind in INTEGERS]
        if not names and not binds:
            return self.comparison(scope)
        member = rng.choice(names) if names and (not binds or rng.random() < 0.3) else None
        kind = scope[rng.choice(names)] if names and not member else scope.get(member, "i32")
        ends = [self.make.leaf(kind, {} if rng.random() < 0.6 else scope), self.make.leaf(kind, scope, False)]
        self.computes |= not member
        if member and rng.random() < 0.4:
            self.has_long_range = True
        else:
            ends = [self.make.small(end, kind) for end in ends]
        return InRange(member or self.fresh(kind, scope), *ends, rng.random() < 0.5)

    def call(self, scope, holds):
        options = [each for each in _CALLS if each[1][0] in scope.values()]
        if not options:
            return self.comparison(scope)
        (name, inputs, outputs), inner = self.rng.choice(options), scope if holds else dict(scope)
        terms = [self.make.leaf(kind, scope, False) for kind in inputs]
        terms = [self.make.small(term, inputs[0]) for term in terms] if name.startswith("range") else terms
        for kind in outputs:
            terms.append(self.rng.choice(["_", self.make.leaf(kind, inner, False), None, None]))
            terms[-1] = self.fresh(kind, inner) if terms[-1] is None else terms[-1]
        self.computes = True
        return Atom(name, tuple(terms), holds)

    def test(self, scope, depth=1):
        """A literal that binds nothing, so that it may also stand under `not`."""
        rng, negation = self.rng, self.shape.negation
        forms = {"comparison": 4, "absent": 5 * negation, "present": 2, "range": 0.5, "call": 0.7}
        forms["equation"] = 3 * (sum(kind in NUMBERS for kind in scope.values()) > 1)
        forms |= {"either": 2 * depth, "not": depth * negation, "implies": depth * negation}
        match chosen(rng, forms | {"case": 3 * self.inspects_anywhere * ("Tree" in scope.values())}):
            case "equation":
                return self.equation(scope)
            case "absent":
                return self.atom(self.lower, scope, holds=False)
            case "present":
                return self.atom(self.lower, scope, holds=False)._replace(holds=True)
            case "range":
                return self.range(scope, binds=False)
            case "call":
                return self.call(scope, holds=False) if negation else self.comparison(scope)
            case "case":
                return self.case(scope, holds=False)
            case "either":
                return Either((self.tests(scope), self.tests(scope)))
            case "not":
                return Not(self.tests(scope, rng.random() < 0.3))
            case "implies":
                return Implies(self.tests(scope), self.tests(scope))
        return self.comparison(scope)

    def tests(self, scope, depth=0):
        return tuple(self.test(scope, depth) for _ in range(self.rng.choice([1, 1, 1, 2])))

    def binding_branches(self, relations, scope):
        """A disjunction in which each branch binds one new variable."""
        first = dict(scope)
        branches = [(self.atom(relations, first),)]
        new = [name for name in first if name not in scope]
        for _ in range(self.rng.choice([1, 1, 2])):
            other = dict(scope)
            branch = [self.atom(relations, other)]
            if new:
                branch.append(Compare("==", new[0], self.make.leaf(first[new[0]], other)))
            branches.append(tuple(branch))
        scope.update({name: first[name] for name in new[:1]})
        return Either(tuple(branches))

    def aggregate(self, scope, shareable, room, nested=False):
        """Also gives the variables that must be exported to become its groups, and those that must not be.

        `shareable` are the outer variables that may be groups. `room` lists the types that can be exported, if
        that is limited.
        """
        rng, shape, inner = self.rng, self.shape, {}
        sources = [name for name in self.lower if self.program.columns[name]]
        grouping = chosen(rng, {"none": 2, "implicit": 3, "where": 3})
        domain, keys, outer = (), (), rng.choice([*shareable]) if shareable and rng.random() < 0.6 else None
        if grouping == "where":
            domain = (self.atom(sources, inner, wildcards=2),)
            if rng.random() < 0.2:
                domain += (self.atom(sources, inner, False) if rng.random() < 0.6 else self.comparison(inner),)
            keys, domain = tuple(inner), domain if inner else ()
        own_scope = {} if rng.random() < 0.15 else inner
        body = [self.atom(sources, own_scope, wildcards=0.3) for _ in range(rng.choice([1, 1, 1, 2]))]
        inner |= own_scope
        own = [name for name in inner if name not in keys]
        rng.shuffle(own)
        exported = []
        if not nested and own and rng.random() < 0.12:
            deeper, exported, _ = self.aggregate(inner, {}, None, nested=True)
            body.append(deeper)
            own = [name for name in inner if name not in keys]
        in_order = ["string_join"] * 6 * ("String" in inner.values()) + ["sum"] * 4 * ("f32" in inner.values())
        operator = rng.choice(_POSSIBLE_WORLDS + in_order + READING_TAGS * (rng.random() < shape.reading_tags))
        operator = "disjunct" if shape.choices and rng.random() < 0.3 else operator
        if operator == "forall":
            body = [Implies(tuple(body), self.tests(inner))]
        elif rng.random() < 0.3:
            body.append(self.test(inner))
        if grouping == "implicit" and own:
            fitting = [name for name in own if room is None or inner[name] in room]
            keys = tuple(fitting[: rng.choice([1, 1, 1, 2]) if room is None else 1])
            keys = keys if len(keys) < len(own) or operator in ("exists", "forall") else keys[1:]
        own = [name for name in own if name not in keys]
        own = [name for name in own if name in exported or rng.random() < 0.8] or own[:1]
        if not own and operator not in ("exists", "forall"):
            operator = "exists"
        if any(inner[name] == "Tree" for name in own) and operator not in ("exists", "forall"):
            operator = "count"  # Terms have no specified order.
        node = self._operation(operator, own, inner)._replace(body=tuple(body), keys=keys, domain=domain)
        return self._placed(node, scope, inner, outer)

    def summary(self, scope):
        """An aggregate of a whole relation, which has larger groups than most of those that `aggregate` makes."""
        rng, inner = self.rng, {}
        name = rng.choice([name for name in self.lower if self.program.columns[name]])
        atom = Atom(name, tuple(self.fresh(kind, inner) for kind in self.program.columns[name]))
        own = rng.sample([*inner], len(inner))
        operators = ["string_join"] * 8 * ("String" in inner.values()) + [
            "sum",
            "prod",
            "avg",
            "count",
            "min",
            "argmax",
        ]
        operator = rng.choice(operators + READING_TAGS * (rng.random() < self.shape.reading_tags))
        node = self._operation("count" if "Tree" in inner.values() else operator, own, inner)
        return self._placed(node._replace(body=(self.used(atom, {}),)), scope, inner, None)[0]

    def _operation(self, operator, own, inner):
        rng, options = self.rng, ()
        if operator in _BINDERS:
            own.sort(key=lambda name: inner[name] in _BINDERS[operator])
            operator = operator if inner[own[-1]] in _BINDERS[operator] else "max"
        split = 0
        if operator in _BINDERS:
            split = len(own) - 1
        elif operator.removeprefix("arg") in ("min", "max", "sort", "disjunct"):
            split = rng.randrange(operator.startswith("arg") and len(own) > 1, len(own))
            operator = operator if split else operator.removeprefix("arg")
        if operator in ("sort", "argsort", "rank"):
            options = rng.choice([(), ("asc",), ("desc",)])
        elif operator in ("top", "uniform", "categorical"):
            options = (rng.randint(1, 3) if operator == "top" else 20,)
        elif operator == "string_join":
            options = rng.choice([(), (Const("é,", "String"),), (Const("-", "String"), "all")])
            options = options if self.shape.reading_tags else options[:1]
        over_worlds = operator in (*aggregates.FOLDS, *aggregates.EXTREMES, "exists", "forall")
        bang = over_worlds and rng.random() < self.shape.reading_tags / 4
        kind = inner[own[-1]] if own else ""
        return Aggregate(None, operator, tuple(own[:split]), tuple(own[split:]), (), (), (), kind, options, bang)

    def _placed(self, node, scope, inner, outer):
        rng, operator, hidden = self.rng, node.operator, []
        locals_ = [name for name in variables(node.body) if name in inner and name not in node.args + node.binders]
        same = [name for name in node.keys or locals_ if outer and inner[name] == scope[outer]]
        if same and (node.keys or rng.random() < 0.3):
            # An outer variable that is no group is a separate variable inside.
            node, inner[outer], hidden = substituted(node, {same[0]: outer}), scope[outer], [outer] * (not node.keys)
        joined = all(name in scope for name in node.keys)
        scope.update({name: inner[name] for name in node.keys})
        exported = [] if node.domain else list(node.keys)
        if operator in ("exists", "forall") and rng.random() < 0.6:
            holds = rng.random() < 0.5
            if node.domain or (joined and not node.bang) or holds == (operator == "exists"):
                return node._replace(holds=holds), exported, hidden
        args, binders = ([inner[name] for name in names] for names in (node.args, node.binders))
        kinds = {"count": ["usize"], "exists": ["bool"], "forall": ["bool"], "argmin": args, "argmax": args}
        kinds |= dict.fromkeys(_BINDERS, binders) | {"argsort": ["usize", *args]}
        kinds |= {name: ["usize", *args, *binders] for name in ("enumerate", "sort", "rank")}
        results = ["_" if rng.random() < 0.05 else self.fresh(k, scope) for k in kinds.get(operator, args + binders)]
        return node._replace(results=tuple(results)), exported, hidden
