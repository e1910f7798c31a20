"""The built-in attributes, and the expansion of foreign ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from pecten.compiler.files import TABLE_SUFFIXES, TableFile, table_file
from pecten.compiler.lowering.declarations import declare_demand
from pecten.compiler.lowering.rules import is_fact, query_name
from pecten.compiler.symbols import Symbols
from pecten.errors import CompileError, PectenError, compile_error, suggest
from pecten.runtime.files import suffix_of
from pecten.syntax import nodes as n

SCHEDULERS = ("lfp", "bfs", "dfs", "astar", "a-star", "beam")


def expand_foreign(symbols: Symbols, item: n.Item) -> Iterator[n.Item]:
    """The items that remain once registered processors have run; what else they return joins the library."""
    attribute = next((each for each in item.attributes if each.name in symbols.library.attributes), None)
    if attribute is None:
        yield item
        return
    rest = replace(item, attributes=[each for each in item.attributes if each is not attribute])
    try:
        outcome = list(symbols.library.attributes[attribute.name](rest, attribute))
    except PectenError:
        raise
    except Exception as error:
        message = f"`@{attribute.name}` failed: {error or type(error).__name__}"
        raise compile_error("bad-attribute", message, attribute.span, "check its arguments and its item") from error
    for member in outcome:
        if isinstance(member, n.Item):
            yield from expand_foreign(symbols, member)
        else:
            symbols.library = symbols.library.including(member)


def apply_attributes(symbols: Symbols, item: n.Item) -> None:
    """Record what an item's built-in attributes say. Any other attribute is an error by now."""
    for attribute in item.attributes:
        if attribute.name not in _HANDLERS:
            known = [*_HANDLERS, *symbols.library.attributes]
            hint = suggest(attribute.name, known, "register it from Python before adding this text")
            raise compile_error("unknown-attribute", f"unknown attribute `@{attribute.name}`", attribute.span, hint)
        _HANDLERS[attribute.name](symbols, item, attribute)


def _subjects(item: n.Item) -> list[tuple[str, int | None]]:
    """The relations that an item declares or defines, with their arities where it shows them."""
    match item:
        case n.RelationTypes():
            return [(each.name.text, len(each.columns)) for each in item.relations]
        case n.RuleItem():
            return [(head.name, len(head.args)) for head in item.heads]
        case n.FactSet() | n.AggregateRule():
            return [(item.name.text, None)]
    return []


def _ruled(item: n.Item) -> list[tuple[str, int | None]]:
    """The same, for the attributes that mean nothing on facts."""
    if isinstance(item, n.FactSet) or (
        isinstance(item, n.RuleItem) and all(is_fact(item, head) for head in item.heads)
    ):
        return []
    return _subjects(item)


def _bad(attribute: n.Attribute, message: str, hint: str) -> CompileError:
    return compile_error("bad-attribute", f"`@{attribute.name}` {message}", attribute.span, hint)


def _hidden(symbols: Symbols, item: n.Item, attribute: n.Attribute) -> None:
    symbols.hidden.update(name for name, _ in _subjects(item))


def _demand(symbols: Symbols, item: n.Item, attribute: n.Attribute) -> None:
    if isinstance(item, n.RuleItem) and item.exclusive:
        raise _bad(attribute, "cannot be on a disjunctive head", "derive an ordinary relation, and copy from that")
    pattern = attribute.args[0] if len(attribute.args) == 1 and not attribute.keywords else None
    for name, arity in _ruled(item):
        if arity is not None:
            declare_demand(symbols, name, arity, pattern, attribute.span)


def _goal(symbols: Symbols, item: n.Item, attribute: n.Attribute) -> None:
    if isinstance(item, n.RuleItem) and len(item.heads) > 1:
        return
    for name, arity in _ruled(item):
        if arity:
            raise _bad(attribute, f"needs a relation without columns, and `{name}` has some", "derive a flag: `done()`")
        if arity == 0:
            if symbols.goal not in (None, name):
                raise _bad(attribute, f"is already on `{symbols.goal}`", "a program has one goal")
            symbols.goal = name


def _hint(
    choices: tuple[str, ...], subjects: Callable[[n.Item], list[tuple[str, int | None]]], sizes: tuple[str, ...] = ()
) -> Callable[[Symbols, n.Item, n.Attribute], None]:
    def check(symbols: Symbols, item: n.Item, attribute: n.Attribute) -> None:
        for name in dict(subjects(item)):
            if len(attribute.args) != 1 or attribute.args[0] not in choices:
                raise _bad(attribute, "has a wrong argument", "give one of " + ", ".join(f'"{c}"' for c in choices))
            for key, value in attribute.keywords.items():
                if key not in sizes or type(value) is not int or value < 0:
                    hint = f"give a whole number as `{sizes[0]} = 3`" if sizes else "remove it"
                    raise _bad(attribute, f"has a wrong `{key}`", hint)
            if (attribute.name, name) in symbols.hints:
                raise _bad(attribute, f"is given twice for `{name}`", "keep one")
            symbols.hints[attribute.name, name] = attribute.args[0]

    return check


def _file(symbols: Symbols, item: n.Item, attribute: n.Attribute) -> None:
    if isinstance(item, n.RelationTypes):
        for name, _ in _subjects(item):
            if name in symbols.input_files:
                raise _bad(attribute, f"is given twice for `{name}`", "declare a relation for each file")
            names = symbols.relations[name].field_names if name in symbols.relations else None
            symbols.input_files[name] = replace(_table_file(attribute), declared_names=names or ())
    elif isinstance(item, n.Query):
        file = _table_file(attribute)
        others = [other for other in symbols.output_files.get(query_name(item), ()) if other.path != file.path]
        symbols.output_files[query_name(item)] = (*others, file)
    else:
        hint = "put it before a `type` declaration to read the file, or before a `query` to write it"
        symbols.warn("ignored", "`@file` has no effect on this item", attribute.span, hint)


def _table_file(attribute: n.Attribute) -> TableFile:
    path = attribute.args[0] if len(attribute.args) == 1 else None
    if not isinstance(path, str) or not (suffix_of(path) in TABLE_SUFFIXES or path.endswith("/")):
        message = f"needs one file name that ends in one of {', '.join(TABLE_SUFFIXES)}"
        raise _bad(attribute, message, 'write `@file("name.csv")`, or `@file("name/")` for a folder of Parquet files')
    return table_file(path, attribute.keywords, attribute.span)


def _nothing(symbols: Symbols, item: n.Item, attribute: n.Attribute) -> None:
    pass


_HANDLERS = {
    "hidden": _hidden,
    "demand": _demand,
    "goal": _goal,
    "file": _file,
    "scheduler": _hint(SCHEDULERS, _ruled, ("beam_size",)),
    "storage": _hint(("sorted", "indexed_vec"), _subjects),
    "no_temp_relation": _nothing,
    "tagged": _nothing,  # Read where the rule is lowered.
}
