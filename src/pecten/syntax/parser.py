"""The parser of whole programs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pecten.errors import CompileError, Diagnostic, Source, compile_error, suggest
from pecten.syntax import bulk
from pecten.syntax import nodes as n
from pecten.syntax.formulas import AND, NOT, FormulaParser
from pecten.syntax.tokens import END, Cursor, deep_stack, is_name
from pecten.values import types as t
from pecten.values.text import text_of

MAX_ERRORS = 20
BULK_CHARACTERS = 4000
_DEFINES = ("=", ":-")
_ITEM_WORDS = ("rel", "relation", "type", "const", "query", "import", "extern")
_HOW_ITEMS_START = "an item starts with `rel`, `type`, `const`, `query`, `observe` or `import`"


def parse(source: Source) -> list[n.Item]:
    """The items of a program. After a syntax error it reads on from the next item, to report several."""
    with deep_stack():
        if len(source.text) > BULK_CHARACTERS:
            with suppress(CompileError, bulk.NotPlain):  # The ordinary parser finds the better message.
                return _ItemParser(source, bulk.RUN).program()
        return _ItemParser(source).program()


def parse_rule(source: Source) -> n.Item:
    """One rule or fact, whose `rel` is optional."""
    parser = _ItemParser(source)
    with deep_stack():
        attributes, first = parser.attributes(), parser.position
        parser.take("rel", "relation")
        rule = parser.relation(attributes, first)
    if parser.token != END:
        parser.unexpected("the end of the rule", "add several items with `add_program`")
    return rule


def parse_atom(source: Source) -> n.AtomicFormula:
    """One atom and nothing else."""
    parser = _ItemParser(source)
    with deep_stack():
        atom = parser.atom()
    if parser.token != END:
        parser.unexpected("the end of the atom")
    return atom


def at_observation(cursor: Cursor) -> bool:
    """`observe` is not reserved. It starts an item where no name could stand: before another name, or before `not`."""
    return cursor.token == "observe" and (cursor.peek() in NOT or is_name(cursor.peek()))


class _ItemParser(FormulaParser):
    def program(self) -> list[n.Item]:
        items, errors = list[n.Item](), list[Diagnostic]()
        while self.token != END and len(errors) < MAX_ERRORS:
            first = self.position
            try:
                if bulk.is_run(self.token):
                    items += self._run(None)
                else:
                    items.append(self.item())
            except CompileError as error:
                errors += error.diagnostics
                self.depth = 0
                while self.token != END and (self.position == first or not self._at_item()):
                    self.advance()
        if errors:
            raise CompileError(*errors)
        return items

    def _run(self, name: n.Name | None) -> list[n.FactSet]:
        is_set = self.token[0] == "{"
        sets = list(bulk.fact_sets(self.here(), name))
        if is_set != bool(name) or not all(is_name(each.name.text) for each in sets):
            raise bulk.NotPlain
        self.advance()
        return sets

    def _at_item(self) -> bool:
        return at_observation(self) or (self.token in _ITEM_WORDS and self.peek() not in ("(", ")", ",", ":", "="))

    def _continues_list(self) -> bool:
        """Take a comma, and say whether another element follows. A list may end in a comma."""
        return self.take(",") and is_name(self.token) and not at_observation(self)

    def item(self) -> n.Item:
        attributes, first = self.attributes(), self.position
        if self.take("rel", "relation"):
            return self.relation(attributes, first)
        if self.take("query"):
            target = self.atom() if self.at_atom() else self.name("a relation")
            return n.Query(attributes, self.span(first), target)
        if self.take("type"):
            return self._type(attributes, first)
        if self.take("extern"):
            self.expect("type")
            return self._relation_types(attributes, first, extern=True)
        if self.take("const"):
            definitions = [self._constant()]
            while self._continues_list():
                definitions.append(self._constant())
            return n.Constants(attributes, self.span(first), definitions)
        if self.take("import"):
            path = self.literal() if self.token[:1] == '"' else None
            path = path or self.unexpected("a file name in double quotes")
            return n.Import(attributes, self.span(first), path.value)
        if self.token == "observe" and self.peek() != "(":
            self.advance()
            atoms = [self._observed()]
            while self.take(",", *AND):
                atoms.append(self._observed())
            return n.Observe(attributes, self.span(first), atoms)
        hint = "start a rule or fact with `rel`"
        if self.peek() not in ("(", "::", ":-", "."):
            hint = suggest(self.token, [*_ITEM_WORDS, "observe"], _HOW_ITEMS_START)
        self.unexpected("an item", hint)

    def _observed(self) -> tuple[n.AtomicFormula, bool]:
        holds = not self.take(*NOT)
        return self.atom(), holds

    def attributes(self) -> list[n.Attribute]:
        found = []
        while self.token == "@":
            first = self.position
            self.advance()
            name = self.name("an attribute").text
            pairs = self.listed(self._attribute_argument, ")") if self.take("(") else []
            args = [value for key, value in pairs if key is None]
            found.append(n.Attribute(name, args, {key: value for key, value in pairs if key}, self.span(first)))
        return found

    def _attribute_argument(self) -> tuple[str | None, Any]:
        key = None
        if self.peek() == "=":
            key = self.advance()
            self.advance()
        return key, self._attribute_value()

    def _attribute_value(self) -> Any:
        if self.token in ("(", "["):
            self.descend()
            closing = ")" if self.advance() == "(" else "]"
            values = self.listed(self._attribute_value, closing)
            self.depth -= 1
            return tuple(values) if closing == ")" else values
        literal = self.literal() or self.unexpected("a literal")
        dated = literal.types & (t.DATETIME.bit | t.DURATION.bit)
        return text_of(literal.value, t.default_of(dated)) if dated else literal.value

    def _constant(self) -> tuple[n.Name, n.Name | None, n.Expression]:
        name = self.name()
        kind = self.type_name() if self.take(":") else None
        self.expect("=")
        return name, kind, self.term()

    def _type(self, attributes: list[n.Attribute], first: int) -> n.Item:
        if self.take("$"):
            signature = self._signature()
            self.expect("->")
            result = self.type_name()
            return n.FunctionType(attributes, self.span(first), signature, result)
        if self.peek() not in ("=", "<:"):
            return self._relation_types(attributes, first, extern=False)
        name, defines = self.name(), self.advance() == "="
        if defines and (self.take("|") or self.peek() in ("(", "|", "=")):
            if self.peek() == "(":
                variants = self._alternatives(self._signature)
                return n.DataType(attributes, self.span(first), name, variants)
            members = self._alternatives(self._member)
            return n.Enum(attributes, self.span(first), name, members)
        target = self.type_name()
        return n.Alias(attributes, self.span(first), name, target)

    def _alternatives(self, element: Callable[[], Any]) -> list[Any]:
        found = [element()]
        while self.take("|"):
            found.append(element())
        return found

    def _member(self) -> tuple[n.Name, n.Literal | None]:
        name = self.name()
        return name, (self.literal() or self.unexpected("an integer")) if self.take("=") else None

    def _relation_types(self, attributes: list[n.Attribute], first: int, extern: bool) -> n.Item:
        relations = [self._signature()]
        while self._continues_list():
            relations.append(self._signature())
        return n.RelationTypes(attributes, self.span(first), relations, extern)

    def _signature(self) -> n.Signature:
        name = self.name()
        type_args = self.listed(self.type_name, ">") if self.take("<") else []
        self.expect("(")
        return n.Signature(name, type_args, self.listed(self._column, ")"))

    def _column(self) -> n.Column:
        adornment = self.advance() if self.token in ("bound", "free") and self.peek() != ":" else None
        name = None
        if self.peek() == ":":
            name = self.name("a column name").text
            self.advance()
        return n.Column(adornment, name, self.type_name())

    def relation(self, attributes: list[n.Attribute], first: int) -> n.Item:
        if self.peek() in _DEFINES:
            name = self.name("a relation")
            self.advance()
            if bulk.is_run(self.token):
                (whole,) = self._run(name)
                return replace(whole, attributes=attributes, span=self.span(first))
            if self.take("{"):
                return self._fact_set(attributes, first, name)
            if not self.at_aggregate() or self.peek(2) == ")":
                self.unexpected("`{` or an aggregate", f"a rule's head has parentheses: `{name.text}() = …`")
            aggregate = self.aggregate([], self.position)
            return n.AggregateRule(attributes, self.span(first), name, aggregate)
        tag = None if self.token == "{" else self._tag()
        if self.take("{"):
            heads, weights, exclusive = self._braced_heads()
        else:
            heads, weights, exclusive = [self.atom()], [], False
            while self.take(*AND):
                heads.append(self.atom())
        body = self.formula() if self.take(*_DEFINES) else None
        return n.RuleItem(attributes, self.span(first), tag, heads, exclusive, body, weights)

    def _tag(self) -> n.Expression | None:
        """The `expression::` before a head, if there is one."""
        if self.at_atom():
            return None
        if self.peek() == "(" and self.token.isidentifier() and self.token != "if":
            self.name("a relation")  # It is a reserved word, so this raises.
        if (
            is_name(self.token)
            and (self.peek() in (END, ".", ";", ",", "}") or self.peek().isidentifier())
            and self.peek() != "as"
        ):
            return None  # It is a relation without its parentheses, as the atom's parser will say.
        tag = self.expression()
        self.expect("::", "a fact is written `rel name(…)`, or `rel 0.5::name(…)`")
        return tag

    def _braced_heads(self) -> tuple[list[n.AtomicFormula], list[n.Expression | None], bool]:
        """The heads, their weights if any has one, and whether they exclude each other."""
        if self.token == "}":
            self.unexpected("an atom")
        pairs, exclusive = self._braced(lambda: (self._tag(), self.atom()))
        weights = [weight for weight, _ in pairs]
        heads = [head for _, head in pairs]
        if exclusive and any(weights) and not all(weights):
            hint = "give each alternative a weight, as in `{0.3::a(x); 0.7::b(x)}`, or none of them"
            raise compile_error("syntax", "this alternative has no weight", heads[weights.index(None)].span, hint)
        return heads, weights if any(weights) else [], exclusive

    def _braced(self, element: Callable[[], Any]) -> tuple[list[Any], bool]:
        """The elements up to `}`, and whether `;` separates them."""
        found, separator = [], None
        while self.token != "}":
            found.append(element())
            if self.token == (separator or ",") or (separator is None and self.token == ";"):
                separator = self.advance()
            elif self.token in (",", ";"):
                hint = "use `,` for independent members or `;` for exclusive ones"
                raise compile_error("syntax", "a set cannot mix `,` and `;`", self.here(), hint)
            elif self.token != "}":
                self.unexpected(f"`{separator or ','}` or `}}`", "a set holds literals and constants only")
        self.advance()
        return found, separator == ";"

    def _fact_set(self, attributes: list[n.Attribute], first: int, name: n.Name) -> n.Item:
        tags: list[n.Expression | None] = []

        def row() -> list[n.Literal | n.Name]:
            tags.append(self.expression() if self._at_tag() else None)
            if tags[-1]:
                self.expect("::")
            return self.listed(self._cell, ")") if self.take("(") else [self._cell()]

        rows, exclusive = self._braced(row)
        return n.FactSet(attributes, self.span(first), name, rows, tags, exclusive)

    def _at_tag(self) -> bool:
        """Whether the row of a set that starts here has `::` before its end."""
        ahead = 0
        while self.peek(ahead) not in ("::", ",", ";", "}", END):
            ahead += 1
        return self.peek(ahead) == "::"

    def _cell(self) -> n.Literal | n.Name:
        return self.literal() or self.name("a literal or a constant")
