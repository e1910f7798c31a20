"""Rules and queries to one flat rule for each head."""

from pecten.compiler import ir, scopes
from pecten.compiler.bodies import BodyLowering
from pecten.compiler.slips import slips
from pecten.compiler.symbols import Relation, Symbols, foreign_misuse
from pecten.syntax import nodes as n
from pecten.syntax.printer import atom_text


def lower_rule(symbols: Symbols, item: n.Rule) -> None:
    lowering = BodyLowering(symbols)
    body = lowering.body(item.body, [*item.heads, *filter(None, [item.tag])]) if item.body else []
    if item.tag:
        tag = lowering.tag(item.tag, body)
        body.append(ir.Coin(tag, item.tag.span))
    if any(attribute.name == "tagged" for attribute in item.attributes):
        symbols.rule_tags.append(symbols.internal("tag", (), item.span))
        body.append(ir.Atom(symbols.rule_tags[-1], (), item.span))
    site, key = len(symbols.rules), ir.Terms()
    if item.exclusive:
        named = {name for head in item.heads for name in scopes.mentioned(head)}
        key = tuple(variable for name, variable in lowering.scope.items() if name in named)
    for index, head in enumerate(item.heads):
        if head.type_args:
            raise foreign_misuse(head.name, head.span)
        steps = body.copy()
        terms = [
            lowering.value(arg, steps) if isinstance(arg, n.Wildcard) else lowering.term(arg, steps)
            for arg in head.args
        ]
        is_fact = not item.body and not any(isinstance(arg, n.Application) and not arg.prefix for arg in head.args)
        if item.exclusive:
            steps.append(ir.Choice(site, index, len(item.heads), key, head.span))
        atom = lowering.relation_atom(head, tuple(terms), defining=True)
        symbols.rules.append(ir.Rule(atom, steps, item.span, "fact" if is_fact else "rule"))
    for name, meant in slips([name for name, uses in lowering.uses.items() if uses == 1], lowering.scope):
        span = symbols.variable_names[lowering.scope[name]].span
        symbols.warn("near-miss", f"the variable `{name}` is used only once", span, f"did you mean `{meant}`?")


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
