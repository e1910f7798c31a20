"""Formulas to trees of flat literals, with `not` pushed inward and aggregates split off as relations."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pecten.compiler import ir
from pecten.compiler.aggregators import Aggregator, checked_aggregator
from pecten.compiler.lowering import scopes
from pecten.compiler.lowering.declarations import predicate_types
from pecten.compiler.lowering.expressions import ExpressionLowering
from pecten.compiler.symbols import Symbols
from pecten.errors import Span, compile_error, plural, suggest
from pecten.foreign.builtin.predicates import INCLUSIVE_RANGE, RANGE
from pecten.syntax import nodes as n
from pecten.values import types as t


@dataclass
class _Enclosing:
    """A body, and the syntax outside it that uses its variables."""

    formula: n.Formula
    exported: list[Any]  # Heads, or an aggregate's columns.
    tags: Sequence[n.Expression]
    constants: Container[str]

    @cached_property
    def bound(self) -> dict[str, None]:
        return scopes.Binder(self.constants).bound(self.formula)

    @cached_property
    def wanted(self) -> set[str]:
        """The names that become an aggregate's group if its body binds them."""
        from_tag = (name for tag in self.tags for name in scopes.mentioned(tag) if name not in self.bound)
        return scopes.only_tested(self.formula, self.constants).union(from_tag, *map(scopes.mentioned, self.exported))


class BodyLowering(ExpressionLowering):
    """Lowers the body of one rule, and defines a relation for each aggregate in it."""

    def __init__(self, symbols: Symbols) -> None:
        super().__init__(symbols)
        self._enclosing: _Enclosing | None = None

    def body(self, formula: n.Formula, exported: list[Any], tags: Sequence[n.Expression] = ()) -> list[ir.Part]:
        """The parts of a body. The variables of `exported` and `tags` decide the groups of its aggregates."""
        outer, self._enclosing = self._enclosing, _Enclosing(formula, exported, tags, self.symbols.named_constants)
        steps: list[ir.Part] = []
        self._formula(formula, steps, True)
        self._enclosing = outer
        return steps

    def atom(self, node: n.AtomicFormula, steps: list[Any], holds: bool = True) -> ir.FlatAtom | ir.Call:
        """The literal for a body atom; what its arguments compute is added to `steps`."""
        predicate = self.symbols.library.instance(node.name, list(map(self.symbols.type_named, node.type_args)))
        if predicate is None and node.type_args:
            hint = suggest(node.name, self.symbols.library.predicates, "only foreign predicates take `<…>`")
            raise compile_error("foreign-predicate", f"there is no foreign predicate `{node.name}`", node.span, hint)
        terms = tuple([self.term(arg, steps, holds and predicate is None) for arg in node.args])
        if predicate is None:
            return self.relation_atom(node, terms)
        kinds = predicate_types(self.symbols, predicate, node.type_args, node.span)
        if len(kinds) != len(terms):
            message = f"`{node.name}` has {plural(len(kinds), 'column')}, but {len(terms)} here"
            raise compile_error("arity", message, node.span, f"its types are ({', '.join(map(str, kinds))})")
        for place, (term, kind, arg) in enumerate(zip(terms, kinds, node.args), 1):
            self.solver.narrow(term, kind.bit, arg.span, f"argument {place} of `{node.name}`")
        return ir.Call(predicate, terms, node.span)

    def relation_atom(self, node: n.AtomicFormula, terms: ir.Terms, defining: bool = False) -> ir.FlatAtom:
        """The atom over `terms`, which get the types of the relation's columns. A head is `defining`."""
        columns = self.symbols.columns_of(node.name, len(terms), node.span, defining)
        for place, (column, term, arg) in enumerate(zip(columns, terms, node.args), 1):
            self.solver.unify(column, term, arg.span, f"column {place} of `{node.name}`")
        return ir.FlatAtom(node.name, terms, node.span)

    def _formula(self, node: n.Formula, steps: list[ir.Part], holds: bool) -> None:
        """Add the parts which say that `node` holds, or that it does not."""
        match node:
            case n.Connective():
                self._connective(node, steps, holds)
            case n.Constraint():
                self.test(node.condition, steps, holds)
            case n.Negation():
                self._formula(node.operand, steps, not holds)
            case n.InRange():
                call = self._range(node, steps)
                steps.append(call if holds else self._outside(call, node.variable))
            case n.Case() if not scopes.is_pattern(node.pattern):
                self.test(n.Chain([node.subject, node.pattern], ["=="], node.span), steps, holds)
            case n.Aggregate(results=None):
                steps.append(self._quantifier(node, holds))
            case _ if holds:
                self._match(node, steps, holds)
            case _:
                self._no_match(node, steps)

    def _match(self, node: n.Formula, steps: list[Any], holds: bool) -> None:
        """Add the steps that look for the rows of an atom, a pattern or an aggregate's results."""
        match node:
            case n.AtomicFormula():
                steps.append(self.atom(node, steps, holds))
            case n.Case(pattern=n.Application() as pattern):
                entity = self.variable(node.subject)
                self.solver.narrow(entity, t.ENTITY.bit, node.subject.span, "the subject of `case`")
                self.pattern(entity, pattern, steps)
            case n.Aggregate():
                steps.append(self._assignment(node))

    def _no_match(self, node: n.Formula, steps: list[ir.Part]) -> None:
        parts: list[Any] = []
        self._match(node, parts, holds=False)
        *arguments, last = parts
        if isinstance(node, n.AtomicFormula) and isinstance(last, ir.Call) and last.predicate is RANGE:
            steps += [*arguments, self._outside(last, node.args[2])]
        else:
            steps.append(ir.Absent(parts, node.span))

    def _connective(self, node: n.Connective, steps: list[ir.Part], holds: bool) -> None:
        conjunction, signs = scopes.signs(node, holds)
        if conjunction:
            for part, sign in zip(node.parts, signs):
                self._formula(part, steps, sign)
            return
        branches: list[list[ir.Part]] = [[] for _ in signs]
        for part, sign, branch in zip(node.parts, signs, branches):
            self._formula(part, branch, sign)
        steps.append(ir.Or(branches))

    def _range(self, node: n.InRange, steps: list[ir.Part]) -> ir.Call:
        member = self.variable(node.variable)
        self.solver.narrow(member, t.INTEGER, node.variable.span, "a member of a range")
        ends = [self.value(node.low, steps), self.value(node.high, steps)]
        for end, written in zip(ends, (node.low, node.high)):
            self.solver.unify(member, end, written.span, "this end of the range")
        return ir.Call(INCLUSIVE_RANGE if node.inclusive else RANGE, (*ends, member), node.span)

    def _outside(self, call: ir.Call, written: n.Expression) -> ir.Part:
        """A negated range as comparisons."""
        low, high, member = call.terms
        beyond = "<=" if call.predicate is RANGE else "<"
        if isinstance(written, n.Wildcard) or (isinstance(written, n.Name) and self._is_lone(written.text)):
            return ir.Compute(beyond, (high, low), ir.TRUE, call.span)
        # The branches are disjoint, so that a tag is not added to itself.
        within = [ir.Compute("<=", (low, member), ir.TRUE, call.span)]
        below = ir.Compute("<", (member, low), ir.TRUE, call.span)
        return ir.Or([[below], [*within, ir.Compute(beyond, (high, member), ir.TRUE, call.span)]])

    def _is_lone(self, name: str) -> bool:
        """Whether a variable occurs only under `not`, and so is local to each atom."""
        assert self._enclosing is not None
        outside = map(scopes.mentioned, [*self._enclosing.tags, *self._enclosing.exported])
        used = [scopes.outside_negated_atoms(self._enclosing.formula), *outside, self.symbols.named_constants]
        return not any(name in names for names in used)

    def _assignment(self, node: n.Aggregate) -> ir.FlatAtom:
        assert node.results is not None
        aggregation, keys, kinds = self.aggregation(node)
        if len(kinds) != len(node.results):
            message = f"`{node.operator.text}` gives {plural(len(kinds), 'result')} here, not {len(node.results)}"
            raise compile_error("arity", message, node.span, "name each, as in `(a, b) := …`; `_` skips one")
        results = [self.term(result, []) for result in node.results]
        for kind, variable, result in zip(kinds, results, node.results):
            self.solver.unify(kind, variable, result.span, f"the result of `{node.operator.text}`")
        return ir.FlatAtom(aggregation.result, (*keys, *results), node.span)

    def _quantifier(self, node: n.Aggregate, holds: bool) -> ir.Part:
        aggregation, keys, _ = self.aggregation(node)
        atom = ir.FlatAtom(aggregation.result, (*keys, ir.TRUE if holds else ir.FALSE), node.span)
        if node.domain or not keys or holds == (node.operator.text == "exists"):
            return atom
        # A key that the rest of the body binds, and that has no group, counts as an empty group.
        aggregation.needs_member = False
        group = ir.FlatAtom(aggregation.result, (*keys, self.solver.fresh(t.BOOL.bit)), node.span, weightless=True)
        return ir.Or([[atom], [ir.Absent([group], node.span, needs_all_but_last=True)]])

    def aggregation(self, node: n.Aggregate) -> tuple[ir.Aggregation, ir.Terms, ir.Terms]:
        """Define the relations of an aggregate. Also returns its group variables and the types of its results."""
        aggregator, options = checked_aggregator(node)
        own = node.args + node.binders
        for name in own + node.keys:
            if name.text in self.symbols.named_constants:
                message = f"`{name.text}` is a constant, so an aggregate cannot range over it"
                raise compile_error("bad-aggregate", message, name.span, "choose another name")
        key_names = [n.Name(name, node.span) for name in self._group_names(node)]
        reused = {name.text for name in own} & {each.text for each in node.results or () if isinstance(each, n.Name)}
        hidden = {name: self.scope.pop(name) for name in reused if name in self.scope}

        domain = self._domain(node, key_names)
        guard = (
            [ir.FlatAtom(domain.relation, domain.terms, node.span, weightless=True)] if domain and node.domain else []
        )
        body = self.body(scopes.rows_formula(node), key_names + own)
        rows = self._define("rows", key_names + own, [*guard, *body], node.span)
        for shadowing in reused:
            del self.scope[shadowing]
        self.scope.update(hidden)

        keys, columns = rows.terms[: len(key_names)], rows.terms[len(key_names) :]
        if aggregator.binder:
            self.solver.narrow(columns[-1], aggregator.binder, own[-1].span, f"the operand of `{node.operator.text}`")
        kinds = self._result_types(node, aggregator, columns)
        result = self.symbols.internal(node.operator.text, (*keys, *kinds), node.span)
        aggregation = ir.Aggregation(
            node.operator.text,
            options,
            node.bang,
            rows.relation,
            domain.relation if domain else None,
            result,
            len(keys),
            len(node.args),
            node.span,
            explicit=node.domain is not None,
        )
        self.symbols.aggregations.append(aggregation)
        return aggregation, keys, kinds

    def _domain(self, node: n.Aggregate, keys: list[n.Name]) -> ir.FlatAtom | None:
        """Define the relation of an aggregate's groups, if those are not simply the keys of its rows."""
        if node.domain:
            return self._define("domain", keys, self.body(node.domain, keys), node.span)
        if not keys or node.operator.text != "forall":
            return None
        # The rows of `forall` are its counterexamples, so its groups come from its premise.
        assert isinstance(node.body, n.Connective)
        premise = node.body.parts[0]
        bound = scopes.Binder(self.symbols.named_constants, groups=True).bound(premise)
        if any(name.text not in bound for name in keys):
            return None
        return self._define("domain", keys, self.body(premise, keys + node.args + node.binders), node.span)

    def _result_types(self, node: n.Aggregate, aggregator: Aggregator, columns: ir.Terms) -> ir.Terms:
        """A variable with the type of each result. `columns` are the args and then the binders."""
        kinds: list[int] = []
        for part in aggregator.results:
            if part == "args":
                kinds += columns[: len(node.args)]
            elif part == "binders":
                kinds += columns[len(node.args) :]
            else:
                kinds.append(self.solver.fresh(t.BUILTIN_TYPES[part].bit, node.operator.span))
        return tuple(kinds)

    def _define(self, stem: str, names: list[n.Name], body: list[ir.Part], span: Span) -> ir.FlatAtom:
        terms = tuple(map(self.variable, names))
        head = ir.FlatAtom(self.symbols.internal(stem, terms, span), terms, span)
        self.symbols.rules.append(ir.FlatRule(head, body, span, "aggregate"))
        return head

    def _group_names(self, node: n.Aggregate) -> list[str]:
        constants, body = self.symbols.named_constants, scopes.rows_formula(node)
        binder = scopes.Binder(constants)
        keys = list(dict.fromkeys(key.text for key in node.keys) | binder.bound(node.domain)) if node.domain else []
        private = scopes.own_names(node).union(*map(scopes.mentioned, node.results or ()), keys)
        others = [
            name for name in dict.fromkeys(scopes.mentioned(body)) if name not in private and name not in constants
        ]
        if not self._enclosing or not others:
            return keys
        if not node.domain:
            inside = scopes.Binder(constants, groups=True).bound(body)
            keys = [name for name in others if name in self._enclosing.wanted and name in inside]
        tested = scopes.only_tested(body, constants)  # Those are reported as unbound.
        for name in others:
            if name in self._enclosing.bound and name not in keys and name not in tested:
                message = f"`{name}` inside this aggregate is a separate variable from the `{name}` outside it"
                hint = f"to aggregate for each `{name}`, add `where {name}: …`; otherwise rename one of them"
                self.symbols.warn("aggregate-shadow", message, node.span, hint)
        return keys
