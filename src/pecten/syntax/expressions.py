"""The parser of literals, expressions and patterns."""

from pecten.errors import Span, compile_error
from pecten.syntax import nodes as n
from pecten.syntax.tokens import DIGITS, Cursor, is_name, is_number
from pecten.values import types as t
from pecten.values.text import parse_value, unescape

LOGIC, COMPARISON, SUM, PRODUCT = 1, 2, 3, 4
LEVELS = (
    dict.fromkeys(("&&", "||", "^"), LOGIC)
    | dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), COMPARISON)
    | dict.fromkeys("+-", SUM)
    | dict.fromkeys("*/%", PRODUCT)
)
_QUOTED = {
    "s": (t.SYMBOL, ""),
    "t": (t.DATETIME, 'write it like t"2022-07-09 06:30"'),
    "d": (t.DURATION, 'write it like d"2h 30m"'),
}
_WIDEST_DIGITS = len(str(t.U128.high))


class ExpressionParser(Cursor):
    """Each method reads what it is named for, starting at the next token."""

    def literal(self) -> n.Literal | None:
        """The literal that starts here, if one does."""
        first, token = self.position, self.token
        if token == "-" and is_number(self.peek()):
            self.advance()
            token += self.token
        elif not (is_number(token) or token == "true" or token == "false" or _is_quoted(token)):
            return None
        self.advance()
        return literal_of_token(token, self.span(first))

    def term(self) -> n.Expression:
        """An expression or a pattern."""
        if self.peek() == "(" and is_name(self.token):
            self.descend()
            first, name = self.position, self.advance()
            self.advance()
            args = self.listed(self.term, ")")
            self.depth -= 1
            return n.Application("", name, args, self.span(first))
        if self.peek() in (",", ")"):
            return self.unit()
        return self.expression()

    def expression(self) -> n.Expression:
        """An expression, with its operators by precedence."""
        self.descend()
        first = self.position
        if self.take("if"):
            result = self._branches(self.expression(), "then", "else", first)
        else:
            result = self._binary(LOGIC)
            if self.token == "?":
                result = self._branches(result, "?", ":", first)
        self.depth -= 1
        return result

    def _branches(self, condition: n.Expression, then_word: str, else_word: str, first: int) -> n.Expression:
        self.expect(then_word)
        then = self.expression()
        self.expect(else_word, "a conditional needs both of its branches")
        return n.Conditional(condition, then, self.expression(), self.span(first))

    def _binary(self, loosest: int) -> n.Expression:
        first = self.position
        left = self._prefixed()
        while (level := LEVELS.get(self.token, 0)) >= loosest:
            operands, operators = [left], list[str]()
            while LEVELS.get(self.token) == level:
                if level == COMPARISON and operators:
                    hint = "join two comparisons with `and`, as in `0 < x and x < 5`"
                    raise compile_error("syntax", "comparisons cannot be chained", self.here(), hint)
                operators.append(self.advance())
                operands.append(self._binary(level + 1))
            left = n.Chain(operands, operators, self.span(first))
        return left

    def _prefixed(self) -> n.Expression:
        first, depth = self.position, self.depth
        result: n.Expression
        if self.token in ("+", "!") or (self.token == "-" and not is_number(self.peek())):
            self.descend()
            result = n.Prefix(self.advance(), self._prefixed(), self.span(first))
        else:
            result = self.unit()
            while self.take("as"):
                self.descend()
                result = n.Cast(result, self.type_name(), self.span(first))
        self.depth = depth
        return result

    def unit(self) -> n.Expression:
        """An expression without operators outside parentheses: a name, `_`, a call or a literal."""
        first, token = self.position, self.token
        if is_name(token):
            self.advance()
            if self.token == "(":
                hint = f"a function is written `${token}(…)`, and a new entity `new {token}(…)`"
                raise compile_error("syntax", f"`{token}(…)` cannot stand in an expression", self.span(first), hint)
            return n.Name(token, self.span(first))
        if token == "_":
            self.advance()
            return n.Wildcard(self.span(first))
        if token == "(":
            self.advance()
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "$" or token == "new":
            self.advance()
            name = self.name().text
            self.expect("(")
            args = self.listed(self.expression, ")")
            return n.Application("$" if token == "$" else "new ", name, args, self.span(first))
        return self.literal() or self.unexpected("a value")


def _is_quoted(token: str) -> bool:
    return len(token) > 1 and token[-1] in "\"'" and (token[0] == token[-1] or token[0] in _QUOTED)


def literal_of_token(token: str, span: Span) -> n.Literal:
    """The value of a number, a bool or a quoted token, and the types that it may have."""
    if token[-1] not in DIGITS:
        return n.Literal(token == "true", t.BOOL.bit, span) if token[-1] == "e" else _quoted(token, span)
    if not token.lstrip("-").isdecimal():
        return n.Literal(float(token), t.FLOAT, span)
    if len(token) > _WIDEST_DIGITS:
        digits = token.lstrip("-0") or "0"
        if len(digits) > _WIDEST_DIGITS:
            raise compile_error("literal-range", "this integer has more than 128 bits", span, "write a float")
        token = "-" * (token[0] == "-") + digits
    value = int(token)
    return n.Literal(value, t.SIGNED | t.FLOAT if value < 0 else t.NUMBER, span)


def _quoted(token: str, span: Span) -> n.Literal:
    if token[0] == "'":
        character = unescape(token[1:-1])
        if len(character) != 1:
            raise compile_error("bad-char", "a char holds exactly one character", span, "put text in double quotes")
        return n.Literal(character, t.CHAR.bit, span)
    if token[0] == '"':
        inside = token[3:-3] if token.startswith('"""') else token[1:-1]
        return n.Literal(unescape(inside), t.STRING.bit, span)
    kind, hint = _QUOTED[token[0]]
    try:
        return n.Literal(parse_value(token[2:-1], kind), kind.bit, span)
    except ValueError:
        raise compile_error("bad-literal", f"this is not a valid {kind}", span, hint) from None
