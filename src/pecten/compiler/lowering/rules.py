"""Rules and queries to one flat rule for each head."""

from pecten.compiler import ir
from pecten.compiler.lowering import scopes
from pecten.compiler.lowering.bodies import BodyLowering
from pecten.compiler.passes.typos import typos
from pecten.compiler.symbols import Relation, Symbols, foreign_misuse
from pecten.syntax import nodes as n
from pecten.syntax.printer import atom_text


def lower_rule(symbols: Symbols, item: n.Rule) -> None:
    lowering, rule_tag = BodyLowering(symbols), []
    if any(attribute.name == "tagged" for attribute in item.attributes):
        symbols.rule_tags.append(symbols.internal("tag", (), item.span))
        rule_tag.append(ir.Atom(symbols.rule_tags[-1], (), item.span))
    # An aggregate's groups depend on the head, so each head of a conjunction then needs a body of its own.
    apart = len(item.heads) > 1 and not item.exclusive and item.body and scopes.has_aggregate(item.body)
    for heads in [[head] for head in item.heads] if apart else [item.heads]:
        body = lowering.body(item.body, heads, item.tag) if item.body else []
        if item.tag:
            tag = lowering.tag(item.tag, body)
            body.append(ir.Coin(tag, item.tag.span))
        _lower_heads(lowering, item, heads, [*body, *rule_tag])
    for name, meant in typos([name for name, uses in lowering.uses.items() if uses == 1], lowering.scope):
        span = symbols.variable_names[lowering.scope[name]].span
        symbols.warn("near-miss", f"the variable `{name}` is used only once", span, f"did you mean `{meant}`?")


def _lower_heads(lowering: BodyLowering, item: n.Rule, heads: list[n.Atom], body: list[ir.Part]) -> None:
    symbols, key = lowering.symbols, list[str]()
    site = len(symbols.rules)
    if item.exclusive:
        named = [set(scopes.mentioned(head)) - symbols.named_constants.keys() for head in heads]
        key = sorted(set.intersection(*named) | (set.union(*named) & lowering.scope.keys()))
    for index, head in enumerate(heads):
        if head.type_args:
            raise foreign_misuse(head.name, head.span)
        steps = body.copy()
        terms = [
            lowering.value(arg, steps) if isinstance(arg, n.Wildcard) else lowering.term(arg, steps)
            for arg in head.args
        ]
        if item.exclusive:
            steps.append(ir.Choice(site, index, len(heads), tuple(lowering.scope[name] for name in key), head.span))
        atom = lowering.relation_atom(head, tuple(terms), defining=True)
        symbols.rules.append(ir.Rule(atom, steps, item.span, "fact" if is_fact(item, head) else "rule"))


def is_fact(item: n.Rule, head: n.Atom) -> bool:
    """A head with a pattern is a rule even without a body."""
    return not item.body and not any(isinstance(arg, n.Application) and not arg.prefix for arg in head.args)


def lower_aggregate_rule(symbols: Symbols, item: n.AggregateRule) -> None:
    aggregation, keys, results = BodyLowering(symbols).aggregation(item.aggregate)
    name = item.name.text
    columns = symbols.columns_of(name, len(results), item.span, defining=True)
    terms = tuple([symbols.solver.fresh() for _ in results])
    for place, (column, kind, term) in enumerate(zip(columns, results, terms), 1):
        symbols.solver.unify(column, kind, item.aggregate.span, f"column {place} of `{name}`")
        symbols.solver.unify(column, term, item.aggregate.span, f"column {place} of `{name}`")
    body: list[ir.Part] = [ir.Atom(aggregation.result, keys + terms, item.aggregate.span)]
    symbols.rules.append(ir.Rule(ir.Atom(name, terms, item.name.span), body, item.span))


def query_name(item: n.Query) -> str:
    return item.target.text if isinstance(item.target, n.Name) else atom_text(item.target)


def lower_query(symbols: Symbols, item: n.Query) -> None:
    target = item.target
    relation = target.text if isinstance(target, n.Name) else target.name
    if symbols.library.predicate(relation) or (isinstance(target, n.Atom) and target.type_args):
        raise foreign_misuse(relation, target.span)
    name = query_name(item)
    if isinstance(target, n.Atom) and name not in symbols.relations:
        steps: list[ir.Part] = []
        atom = BodyLowering(symbols).atom(target, steps)
        fields = symbols.relations[relation].field_names
        symbols.relations[name] = Relation(atom.terms, target.span, defined=True, field_names=fields)
        symbols.rules.append(ir.Rule(ir.Atom(name, atom.terms, target.span), [*steps, atom], item.span))
    symbols.queries[name] = (relation, target.span)
