"""Variables that were probably meant as text. In Prolog `ann` is a constant, while here it matches anything."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pecten.compiler import ir
from pecten.compiler.symbols import Symbols
from pecten.syntax import nodes as n
from pecten.values import types as t


def looks_unquoted(name: str, others: Iterable[str]) -> bool:
    """Whether a variable is in lower case among `others` that are in capitals, as Prolog has them."""
    return name[0].islower() and any(other[0].isupper() for other in others)


def quoting(name: str) -> str:
    """The hint for such a variable."""
    return f'write "{name}" for the text; a bare name is a variable, in upper or lower case'


def warn_of_unquoted_names(symbols: Symbols, rules: Sequence[ir.FlatRule]) -> None:
    """Warn of each variable of a text type that shows two of three signs.

    The signs: it is used only once, it is in lower case among capitals, and a fact of the program has it as text.
    """
    suspects: dict[n.Name, int] = {}
    for uses in _uses_by_rule(rules):
        names = {variable: symbols.variable_names[variable] for variable in uses if variable in symbols.variable_names}
        texts = [name.text for name in names.values()]
        for variable, name in names.items():
            if name.text[0].islower() and symbols.solver.mask(variable) in (t.STRING.bit, t.SYMBOL.bit):
                suspects[name] = (uses[variable] == 1) + looks_unquoted(name.text, texts)
    # A single letter is a variable's usual name, whatever the facts hold.
    stated = _stated(symbols, {name.text for name, signs in suspects.items() if signs == 1 and len(name.text) > 1})
    for name, signs in suspects.items():
        if signs + (name.text in stated) >= 2:
            symbols.warn(
                "unquoted", f"`{name.text}` is a variable, so it matches anything", name.span, quoting(name.text)
            )


def _uses_by_rule(rules: Sequence[ir.FlatRule]) -> Iterable[Counter[int]]:
    """How often each variable occurs in each rule. A query's head only repeats its atom, so it does not count."""
    elsewhere = Counter(term for rule in rules if rule.head.relation.isidentifier() for term in rule.head.terms)
    elsewhere.update(term for rule in rules if ir.is_internal(rule.head.relation) for term in rule.head.terms)
    for rule in rules:
        uses = Counter(variable for part in rule.body for variable in ir.variables(part))
        yield Counter({variable: count + elsewhere[variable] for variable, count in uses.items()})


def _stated(symbols: Symbols, names: set[str]) -> set[str]:
    """Those of the names that some fact in the program's text has as a value."""
    found: set[str] = set()
    for block in symbols.facts if names else ():
        for place, column in enumerate(symbols.relations[block.relation].columns or ()):
            if symbols.solver.mask(column) in (t.STRING.bit, t.SYMBOL.bit):
                found |= names.intersection(row[place].value for row in block.rows)
    return found
