"""Takes items through the front passes: foreign attributes, then declarations, and then everything else in order."""

from collections.abc import Iterable

from pecten.compiler.collecting import try_each
from pecten.compiler.lowering import declarations, rules
from pecten.compiler.lowering.attributes import apply_attributes, expand_foreign
from pecten.compiler.lowering.facts import FactCollector
from pecten.compiler.symbols import Symbols
from pecten.errors import CompileError, Diagnostic
from pecten.syntax import nodes as n


def lower_items(symbols: Symbols, given: Iterable[n.Item], errors: list[Diagnostic]) -> None:
    """Add the items to `symbols`, and what is wrong with them to `errors`."""
    items: list[n.Item] = []
    for item in given:
        items += expand_foreign(symbols, item) if item.attributes else [item]
    declarations.declare_type_names(symbols, items)
    failed = try_each(items, lambda item: _declare(symbols, item), errors)
    # A relation without its declaration would show false errors wherever it relies on demand.
    if any(map(_shapes_rules, failed)):
        raise CompileError(*errors)
    collector = FactCollector(symbols)
    try_each(items, lambda item: _lower(symbols, collector, item), errors, stop=_defines_constants)


def _defines_constants(item: n.Item) -> bool:
    return isinstance(item, n.Constants | n.Enum)


def _shapes_rules(item: n.Item) -> bool:
    if isinstance(item, n.RelationTypes):
        return any(column.adornment == "bound" for each in item.relations for column in each.columns)
    return isinstance(item, n.DataType)


def _declare(symbols: Symbols, item: n.Item) -> None:
    if isinstance(item, n.RelationTypes):
        declarations.declare_relations(symbols, item)
    elif isinstance(item, n.DataType):
        declarations.declare_constructors(symbols, item)
    elif isinstance(item, n.FunctionType):
        for name in (*(column.type for column in item.signature.columns), item.result):
            symbols.type_named(name)
        hint = "register a Python function of this name instead"
        symbols.warn("ignored", "a function signature on its own has no effect", item.span, hint)


def _lower(symbols: Symbols, collector: FactCollector, item: n.Item) -> None:
    if item.attributes:
        apply_attributes(symbols, item)
    match item:
        case n.RuleItem():
            if not collector.add_if_literal(item):
                rules.lower_rule(symbols, item)
        case n.FactSet():
            collector.add_set(item)
        case n.AggregateRule():
            rules.lower_aggregate_rule(symbols, item)
        case n.Query():
            rules.lower_query(symbols, item)
        case n.Observe():
            symbols.observations += item.atoms
        case n.Enum():
            declarations.declare_enum(symbols, item)
        case n.Constants():
            declarations.declare_constants(symbols, item)
