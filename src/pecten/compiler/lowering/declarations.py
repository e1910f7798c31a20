"""Types, relations and constants into the symbol tables."""

from pecten.compiler import ir
from pecten.compiler.symbols import RelationSchema, Symbols, check_range, foreign_misuse
from pecten.errors import CompileError, Diagnostic, Span, compile_error, plural, suggest
from pecten.foreign.signatures import Predicate, TypeVariable
from pecten.syntax import nodes as n
from pecten.values import types as t
from pecten.values.entities import Term


def _twice(what: str, name: n.Name) -> CompileError:
    message = f"the {what} `{name.text}` is declared twice"
    return compile_error("declared-twice", message, name.span, "remove one declaration, or rename it")


def declare_type_names(symbols: Symbols, items: list[n.Item]) -> None:
    """Before anything else, so that a type may be used ahead of its declaration. Aliases resolve in order."""
    declared = [item for item in items if isinstance(item, n.Alias | n.Enum | n.DataType)]
    for item in sorted(declared, key=lambda each: isinstance(each, n.Alias)):
        if item.name.text in symbols.type_names:
            raise _twice("type", item.name)
        if isinstance(item, n.Alias):
            symbols.type_names[item.name.text] = symbols.type_named(item.target)
        else:
            symbols.type_names[item.name.text] = t.USIZE if isinstance(item, n.Enum) else t.ENTITY


def declare_constructors(symbols: Symbols, item: n.DataType) -> None:
    """Record each variant of an algebraic type, and the table of its entities."""
    for variant in item.variants:
        name = variant.name
        if name.text in symbols.constructors:
            raise _twice("constructor", name)
        kinds = tuple(symbols.type_named(column.type) for column in variant.columns)
        symbols.constructors[name.text] = kinds
        fields = [symbols.solver.fresh(kind.bit, column.type.span) for kind, column in zip(kinds, variant.columns)]
        columns = (symbols.solver.fresh(t.ENTITY.bit, name.span), *fields)
        symbols.relations[ir.constructor_table(name.text)] = RelationSchema(columns, name.span, True, True)


def declare_relations(symbols: Symbols, item: n.RelationTypes) -> None:
    """Fix the types, column names and demand patterns of declared relations, or check an `extern` one."""
    for signature in item.relations:
        name = signature.name
        kinds = [symbols.type_named(column.type) for column in signature.columns]
        if item.extern:
            _check_extern(symbols, signature, kinds)
            continue
        if signature.type_args or symbols.library.predicate(name.text):
            raise foreign_misuse(name.text, name.span)
        columns = symbols.columns_of(name.text, len(kinds), name.span)
        if symbols.relations[name.text].declared:
            raise _twice("relation", name)
        for place, (variable, kind, column) in enumerate(zip(columns, kinds, signature.columns), 1):
            symbols.solver.narrow(variable, kind.bit, column.type.span, f"column {place} of `{name.text}`")
        names = tuple(column.name for column in signature.columns)
        symbols.relations[name.text] = RelationSchema(columns, name.span, True, True, names)
        if any(column.adornment == "bound" for column in signature.columns):
            pattern = "".join("b" if column.adornment == "bound" else "f" for column in signature.columns)
            declare_demand(symbols, name.text, len(kinds), pattern, name.span)


def declare_demand(symbols: Symbols, relation: str, arity: int, pattern: object, span: Span) -> None:
    """Put a relation on demand. `pattern` has `b` or `f` for each column."""
    if not isinstance(pattern, str) or len(pattern) != arity or set(pattern) - {"b", "f"}:
        message = f"the demand pattern of `{relation}` must have {plural(arity, 'letter')}, each `b` or `f`"
        raise compile_error("bad-attribute", message, span, f'for example "{"b".ljust(arity, "f")[:arity]}"')
    bound = tuple(place for place, letter in enumerate(pattern) if letter == "b")
    if symbols.demands.setdefault(relation, bound) != bound:
        message = f"`{relation}` already has another demand pattern"
        raise compile_error("bad-attribute", message, span, "keep one pattern, or define a second relation")


def predicate_types(symbols: Symbols, predicate: Predicate, type_args: list[n.Name], span: Span) -> list[t.Type]:
    """The types of a foreign predicate's columns under its type arguments."""
    if len(type_args) != len(predicate.type_parameters):
        message = f"`{predicate.name}` takes {plural(len(predicate.type_parameters), 'type argument')}"
        raise compile_error("foreign-predicate", message, span, "correct the part between `<` and `>`")
    chosen = {}
    for parameter, name in zip(predicate.type_parameters, type_args):
        chosen[parameter] = symbols.type_named(name)
        if not chosen[parameter].bit & parameter.mask:
            message = f"`{predicate.name}` is not defined for `{name.text}`"
            raise compile_error("foreign-predicate", message, name.span, f"use {t.describe(parameter.mask)}")
    return [chosen[each] if isinstance(each, TypeVariable) else each for each in predicate.inputs + predicate.outputs]


def _check_extern(symbols: Symbols, signature: n.Signature, kinds: list[t.Type]) -> None:
    name = signature.name
    predicate = symbols.library.instance(name.text, list(map(symbols.type_named, signature.type_args)))
    if predicate is None:
        hint = suggest(name.text, symbols.library.predicates, "register it before adding this text")
        raise compile_error("foreign-predicate", f"there is no foreign predicate `{name.text}`", name.span, hint)
    actual = predicate_types(symbols, predicate, signature.type_args, name.span)
    if actual != kinds:
        message = f"`{name.text}` has the types ({', '.join(map(str, actual))})"
        raise compile_error("foreign-predicate", message, name.span, "declare it with exactly those")


def declare_enum(symbols: Symbols, item: n.Enum) -> None:
    """Define the members of an enum as `usize` constants."""
    following = 0
    for name, given in item.members:
        if given and (given.types != t.NUMBER or not following <= given.value <= t.USIZE.high):
            message = f"`{name.text}` needs an integer of at least {following}"
            raise compile_error("bad-enum", message, given.span, "the values of an enum increase from 0")
        value = given.value if given else following
        _define(symbols, name, n.Literal(value, t.USIZE.bit, name.span))
        following = value + 1


def declare_constants(symbols: Symbols, item: n.Constants) -> None:
    """Define each constant, which is a literal or a constructor term."""
    for name, type_name, expression in item.definitions:
        value = _constant_value(symbols, expression)
        _define(symbols, name, _as_type(value, symbols.type_named(type_name)) if type_name else value)


def _define(symbols: Symbols, name: n.Name, value: n.Literal) -> None:
    if name.text in symbols.named_constants:
        raise _twice("constant", name)
    symbols.named_constants[name.text] = value


def _as_type(literal: n.Literal, kind: t.Type) -> n.Literal:
    if not literal.types & kind.bit:
        message = f"this must be `{kind}`, but is {t.describe(literal.types)}"
        raise compile_error("type-conflict", message, literal.span, f"write a value of type `{kind}`")
    check_range(literal, kind)
    return n.Literal(literal.value, kind.bit, literal.span)


def constructor_types(symbols: Symbols, node: n.Application) -> tuple[t.Type, ...]:
    """The types of a constructor's fields, once it is checked that `node` gives each of them."""
    kinds = symbols.constructors.get(node.name)
    if kinds is None:
        raise CompileError(unknown_constructor(symbols, node))
    if len(kinds) != len(node.args):
        message = f"`{node.name}` has {plural(len(kinds), 'field')}, but {len(node.args)} here"
        raise compile_error("arity", message, node.span, f"it is `{node.name}({', '.join(map(str, kinds))})`")
    return kinds


def unknown_constructor(symbols: Symbols, node: n.Application) -> Diagnostic:
    """The diagnostic for it, which is an error in `new` and a warning in a pattern."""
    hint = suggest(node.name, symbols.constructors, f"declare it, as in `type T = {node.name}(…) | …`")
    if node.name in symbols.library.functions:
        hint = f"the function is written `${node.name}(…)`"
    return Diagnostic("unknown-constructor", f"unknown constructor `{node.name}`", node.span, hint)


def _constant_value(symbols: Symbols, node: n.Expression) -> n.Literal:
    if isinstance(node, n.Application) and node.prefix != "$":
        kinds = constructor_types(symbols, node)
        fields = [_as_type(_constant_value(symbols, arg), kind).value for arg, kind in zip(node.args, kinds)]
        symbols.terms.append(Term(node.name, tuple(fields)))
        return n.Literal(symbols.terms[-1], t.ENTITY.bit, node.span)
    literal = symbols.literal_of(node)
    if literal is None:
        message = "a constant must be a literal, an earlier constant or a constructor term"
        raise compile_error("not-constant", message, node.span, "compute the value in a rule instead")
    return literal
