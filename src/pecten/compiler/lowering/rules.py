"""Rules and queries to one flat rule for each head."""

from dataclasses import replace

from pecten.compiler import ir
from pecten.compiler.lowering import scopes
from pecten.compiler.lowering.bodies import BodyLowering
from pecten.compiler.passes.typos import typos
from pecten.compiler.symbols import RelationSchema, Symbols, foreign_misuse
from pecten.syntax import nodes as n
from pecten.syntax.printer import atom_text


def lower_rule(symbols: Symbols, item: n.RuleItem) -> None:
    """Add one `ir.FlatRule` for each head."""
    lowering, rule_tag = BodyLowering(symbols), []
    if any(attribute.name == "tagged" for attribute in item.attributes):
        symbols.rule_tags.append(symbols.internal("tag", (), item.span))
        rule_tag.append(ir.FlatAtom(symbols.rule_tags[-1], (), item.span))
    for heads, weights in _sharing_a_body(item):
        coins = [item.tag] if item.tag else []
        tags = [*coins, *weights]
        body = lowering.body(item.body, heads, tags) if item.body else []
        for tag in coins if item.exclusive else tags:
            value = lowering.tag(tag, body)
            body.append(ir.Coin(value, tag.span))
        body += rule_tag
        choice = _choice(lowering, heads, weights, body) if item.exclusive else None
        for index, head in enumerate(heads):
            _lower_head(lowering, item, head, body, choice and replace(choice, index=index, span=head.span))
    for name, meant in typos([name for name, uses in lowering.uses.items() if uses == 1], lowering.scope):
        span = symbols.variable_names[lowering.scope[name]].span
        symbols.warn("near-miss", f"the variable `{name}` is used only once", span, f"did you mean `{meant}`?")


def _sharing_a_body(item: n.RuleItem) -> list[tuple[list[n.AtomicFormula], list[n.Expression]]]:
    """The heads and their weights, in sets whose body is lowered once."""
    weights = [weight for weight in item.weights if weight]
    if item.exclusive:
        return [(item.heads, weights)]
    if weights:
        return [([head], [weight] if weight else []) for head, weight in zip(item.heads, item.weights)]
    if item.body and scopes.has_aggregate(item.body):  # An aggregate's groups depend on the head.
        return [([head], []) for head in item.heads]
    return [(item.heads, [])]


def _choice(
    lowering: BodyLowering, heads: list[n.AtomicFormula], weights: list[n.Expression], body: list[ir.Part]
) -> ir.Choice:
    """The choice of the first head. The steps that compute its weights are added to `body`."""
    symbols = lowering.symbols
    if weights:
        values = tuple([lowering.tag(weight, body) for weight in weights])
        spans = tuple(head.span for head in heads)
        # The key depends on the branch of the body, so `branches` fills it in.
        return ir.Choice(len(symbols.rules), 0, len(heads), (), spans[0], values, heads=spans)
    named = [set(scopes.mentioned(head)) - symbols.named_constants.keys() for head in heads]
    shared = set.intersection(*named) | (set.union(*named) & lowering.scope.keys())
    key = tuple([lowering.named(n.Name(name, heads[0].span)) for name in sorted(shared)])
    return ir.Choice(len(symbols.rules), 0, len(heads), key, heads[0].span)


def _lower_head(
    lowering: BodyLowering, item: n.RuleItem, head: n.AtomicFormula, body: list[ir.Part], choice: ir.Choice | None
) -> None:
    if head.type_args:
        raise foreign_misuse(head.name, head.span)
    steps = [*body, choice] if choice else body.copy()
    terms = [
        lowering.value(arg, steps) if isinstance(arg, n.Wildcard) else lowering.term(arg, steps) for arg in head.args
    ]
    atom = lowering.relation_atom(head, tuple(terms), defining=True)
    lowering.symbols.rules.append(ir.FlatRule(atom, steps, item.span, "fact" if is_fact(item, head) else "rule"))


def is_fact(item: n.RuleItem, head: n.AtomicFormula) -> bool:
    """A head with a pattern is a rule even without a body."""
    return not item.body and not any(map(scopes.is_pattern, head.args))


def lower_aggregate_rule(symbols: Symbols, item: n.AggregateRule) -> None:
    """Add `rel name = aggregate` as a rule that copies the aggregate's results."""
    aggregation, keys, results = BodyLowering(symbols).aggregation(item.aggregate)
    name = item.name.text
    columns = symbols.columns_of(name, len(results), item.span, defining=True)
    terms = tuple([symbols.solver.fresh() for _ in results])
    for place, (column, kind, term) in enumerate(zip(columns, results, terms), 1):
        symbols.solver.unify(column, kind, item.aggregate.span, f"column {place} of `{name}`")
        symbols.solver.unify(column, term, item.aggregate.span, f"column {place} of `{name}`")
    body: list[ir.Part] = [ir.FlatAtom(aggregation.result, keys + terms, item.aggregate.span)]
    symbols.rules.append(ir.FlatRule(ir.FlatAtom(name, terms, item.name.span), body, item.span))


def query_name(item: n.Query) -> str:
    """The name of a query's result: that of the relation, or the atom as text."""
    return item.target.text if isinstance(item.target, n.Name) else atom_text(item.target)


def lower_query(symbols: Symbols, item: n.Query) -> None:
    """Record a query. One with arguments gets a relation of its own, which holds the matching tuples."""
    target = item.target
    relation = target.text if isinstance(target, n.Name) else target.name
    if symbols.library.predicate(relation) or (isinstance(target, n.AtomicFormula) and target.type_args):
        raise foreign_misuse(relation, target.span)
    name = query_name(item)
    if isinstance(target, n.AtomicFormula) and name not in symbols.relations:
        steps: list[ir.Part] = []
        atom = BodyLowering(symbols).atom(target, steps)
        fields = symbols.relations[relation].field_names
        symbols.relations[name] = RelationSchema(atom.terms, target.span, defined=True, field_names=fields)
        symbols.rules.append(ir.FlatRule(ir.FlatAtom(name, atom.terms, target.span), [*steps, atom], item.span))
    symbols.queries[name] = (relation, target.span)
