"""What a program was built from, as plain data, so that any later release can build it again."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from pecten.compiler.program import Program
from pecten.errors import Source, data_error
from pecten.foreign.attributes import ForeignAttributeProcessor
from pecten.foreign.builtin.predicates import SOFT, F, soft_equalities
from pecten.foreign.callbacks import Callback, ForeignFunction, ForeignPredicate
from pecten.syntax import nodes as n
from pecten.syntax.parser import parse, parse_rule

# ("text", [(name, text)], imported paths), ("rule", text, tagged, demand), ("callback", it) or ("stdlib", loaded).
Entry: TypeAlias = tuple[Any, ...]
History: TypeAlias = tuple[Entry, "History"] | None  # The latest entry and those before it.


def entries(history: History) -> list[Entry]:
    found = []
    while history:
        entry, history = history
        found.append(entry)
    return found[::-1]


def text_entry(items: list[n.Item], imported: Iterable[str]) -> Entry:
    """`items` includes those of imported files, whose texts are kept too."""
    sources = dict.fromkeys(item.span.source for item in items)
    return "text", [(source.name, source.text) for source in sources], sorted(imported)


def with_items(program: Program, items: Iterable[n.Item], imported: Iterable[str]) -> Program:
    program = program.extended([item for item in items if not isinstance(item, n.Import)])
    program.symbols.imported.update(imported)
    return program


def applied(program: Program, entry: Entry) -> Program:
    match entry:
        case "text", texts, imported:
            return with_items(program, _items(texts), imported)
        case "rule", text, tagged, demand:
            return program.extended([_rule(text, tagged, demand)])
        case "stdlib", loaded:
            equal, unequal = soft_equalities(SOFT if loaded else F)
            return program.using(program.symbols.library.including(equal).including(unequal))
    return _with_callback(program, entry[1])


def _items(texts: list[tuple[str, str]]) -> Iterator[n.Item]:
    for name, text in texts:
        yield from parse(Source(name, text))


def _rule(text: str, tagged: bool, demand: str | None) -> n.Item:
    item = parse_rule(Source("<rule>", text))
    if tagged and not isinstance(item, n.RuleItem):
        raise data_error("bad-tag", "only a rule with a head atom takes a tag", "write it as `name(x) = …`")
    if demand is not None:
        item.attributes.append(n.Attribute("demand", [demand], {}, item.span))
    if tagged:
        item.attributes.append(n.Attribute("tagged", [], {}, item.span))
    return item


def _with_callback(program: Program, callback: Callback) -> Program:
    library, name = program.symbols.library, callback.name
    if isinstance(callback, ForeignAttributeProcessor):
        return program.using(library.including_attribute(name, callback.process))
    assert isinstance(callback, ForeignFunction | ForeignPredicate)
    if isinstance(callback, ForeignPredicate) and not callback.type_params and name in program.symbols.relations:
        message = f"`{name}` is already a relation, so it cannot become a foreign predicate"
        raise data_error("bad-callback", message, "register the predicate before adding the text that uses it")
    if library.clashes_with(callback.member):
        message = f"another foreign {callback.kind} named `{name}` is already registered"
        raise data_error("bad-callback", message, 'give this one another `name="…"`, or use a new context')
    return program.using(library.including(callback.member))
