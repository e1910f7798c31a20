"""The parser of rule bodies."""

from collections.abc import Callable
from functools import cached_property

from pecten.errors import compile_error
from pecten.syntax import nodes as n
from pecten.syntax.expressions import LEVELS, ExpressionParser
from pecten.syntax.habits import without_columns
from pecten.syntax.tokens import END, is_name
from pecten.values import types as t

AND = ("and", "/\\")
NOT = ("not", "~")
_ASSIGN = (":=", "=")
_QUANTIFIERS = ("exists", "forall")


class FormulaParser(ExpressionParser):
    """Reads formulas, on top of the expressions within them."""

    @cached_property
    def _after(self) -> dict[int, str]:
        return {}

    def formula(self) -> n.Formula:
        """A body. From loosest to tightest, it joins with `,`, `implies`, `or` and `and`."""
        self.descend()
        result = self._joined("and", (",",), self._implication)
        self.depth -= 1
        return result

    def _joined(self, operator: str, words: tuple[str, ...], part: Callable[[], n.Formula]) -> n.Formula:
        first, parts = self.position, [part()]
        while self.token in words:
            self.advance()
            parts.append(part())
        return parts[0] if len(parts) == 1 else n.Connective(operator, parts, self.span(first))

    def _implication(self) -> n.Formula:
        first, premise = self.position, self._disjunction()
        if self.take("implies", "=>"):
            return n.Connective("implies", [premise, self._disjunction()], self.span(first))
        return premise

    def _disjunction(self) -> n.Formula:
        return self._joined("or", ("or", "\\/"), lambda: self._joined("and", AND, self._primary))

    def _primary(self) -> n.Formula:
        first, token = self.position, self.token
        if self.at_atom():
            return self.atom()
        if self.take(*NOT):
            self.descend()
            operand = self._primary()
            self.depth -= 1
            return n.Negation(operand, self.span(first))
        if token == "!" and is_name(self.peek()) and self.peek(2) == "(":
            self.unexpected("an atom or a condition", f"an atom is negated with a word: `not {self.peek()}(…)`")
        if token in _QUANTIFIERS:
            return self.aggregate(None, first)
        if self.take("case"):
            subject = self.name("a variable")
            self.expect("is")
            return n.Case(subject, self.term(), self.span(first))
        if token == "(":
            following = self._after_parentheses()
            if following in _ASSIGN:
                self.advance()
                return self._assignment(self.listed(self._result, ")"), first)
            if following not in LEVELS and following not in ("as", "?"):
                self.advance()
                inner = self.formula()
                self.expect(")")
                return inner
        elif self.peek() in _ASSIGN:
            return self._assignment([self._result()], first)
        elif self.peek() == "in":
            return self._in_range(first)
        return n.Constraint(self.expression(), self.span(first))

    def _after_parentheses(self) -> str:
        """The token after the `)` that matches the next one. Inner pairs are noted, so no text is scanned twice."""
        position, opened = self.position, list[int]()
        while self.position not in self._after:
            token = self.tokens[position]
            if token == "(":
                opened.append(position)
            elif token == ")":
                self._after[opened.pop()] = self.tokens[position + 1]
            elif token == END:
                self._after.update(dict.fromkeys(opened, END))
            position += 1
        return self._after[self.position]

    def at_atom(self) -> bool:
        """Whether an atom starts here."""
        following = self.peek()
        if following == "(":
            return is_name(self.token)
        if following != "<" or not is_name(self.token):
            return False
        # `a < b, c > (d)` is two comparisons, unless `b` can only be a type.
        ahead = 3
        while self.peek(ahead) == "," and self.peek(2) in t.BUILTIN_TYPES:
            ahead += 2
        return self.peek(ahead) == ">" and self.peek(ahead + 1) == "("

    def atom(self) -> n.AtomicFormula:
        """`name(terms)`, or `name<types>(terms)`."""
        first, name = self.position, self.name("a relation").text
        type_args = self.listed(self.type_name, ">") if self.take("<") else []
        if self.token != "(":
            message = f"the relation `{name}` needs parentheses"
            code = "incomplete" if self.token == END else "syntax"
            raise compile_error(code, message, self.span(first), without_columns(name))
        self.advance()
        return n.AtomicFormula(name, type_args, self.listed(self.term, ")"), self.span(first))

    def _in_range(self, first: int) -> n.InRange:
        variable = self.name("a variable")
        self.advance()
        low, inclusive = self.unit(), self.token == "..="
        if not self.take("..", "..="):
            self.unexpected("`..` or `..=`", "put a computed bound in parentheses")
        high = self.unit()
        if self.token in LEVELS or self.token == "as":
            self.unexpected("the end of the range", "put a computed bound in parentheses")
        return n.InRange(variable, low, high, inclusive, self.span(first))

    def _result(self) -> n.Name | n.Wildcard:
        return n.Wildcard(self.span(self.position - 1)) if self.take("_") else self.name("a variable")

    def _assignment(self, results: list[n.Name | n.Wildcard], first: int) -> n.Aggregate:
        self.advance()
        if not self.at_aggregate():
            self.unexpected("an aggregate such as `count(…)`", "write `==` to compare or assign")
        return self.aggregate(results, first)

    def at_aggregate(self) -> bool:
        """Whether an aggregate's operator stands here."""
        return self.token in _QUANTIFIERS or (is_name(self.token) and self.peek() in ("!", "<", "[", "(", END))

    def aggregate(self, results: list[n.Name | n.Wildcard] | None, first: int) -> n.Aggregate:
        """An aggregate from its operator on. Its `results` have been read, from the token `first` on."""
        operator = n.Name(self.advance(), self.span(self.position - 1))
        bang = self.take("!")
        parameters = self.listed(self._parameter, ">") if self.take("<") else []
        args = self.listed(self.name, "]") if self.take("[") else []
        self.expect("(")
        binders = self.listed(self._binder, ":") if self._at_binders() else []
        body, keys, domain = self.formula(), [], None
        if self.take("where"):
            keys, domain = self.listed(self._binder, ":"), self.formula()
        self.expect(")")
        return n.Aggregate(results, operator, bang, parameters, args, binders, body, keys, domain, self.span(first))

    def _parameter(self) -> tuple[n.Name | None, n.Literal]:
        name = self.name() if is_name(self.token) else None
        if name and not self.take("="):
            return name, n.Literal(True, t.BOOL.bit, name.span)
        return name, self.literal() or self.unexpected("a literal")

    def _at_binders(self) -> bool:
        ahead = 0
        while is_name(self.peek(ahead)):
            if self.peek(ahead + 1) != ",":
                return self.peek(ahead + 1) == ":"
            ahead += 2
        return self.peek(ahead) == "(" and self.peek(ahead + 2) == ":"

    def _binder(self) -> n.Name:
        if not self.take("("):
            return self.name("a variable")
        name = self.name("a variable")
        self.expect(":")
        self.type_name()
        self.expect(")")
        return name
