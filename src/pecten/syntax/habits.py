"""What people write out of habit from Prolog, ProbLog, Soufflé and other languages, and how it is written here."""

import re

_NOT_EQUAL = "write `!=` for not equal"
_AT_MOST = "write `<=` for at most"
_AGGREGATE = "an aggregate is written `n := count(x: a(x))`"
_ALTERNATIVES = "put weighted alternatives in braces: `rel {0.3::a(x); 0.7::b(x)} = …`"

# The token before a syntax error if that matters, a pattern for the text at the error, and the hint.
# The first that fits is taken.
_HABITS = [
    (None, r"\.decl\b", "declare a relation with `type`, as in `type edge(a: i32, b: i32)`"),
    (None, r"\.type\b", "declare a type with `type`, as in `type Id = i32`"),
    (None, r"\.input\b", 'read a relation from a file with `@file("edge.facts") type edge(i32, i32)`'),
    (None, r"\.(output|printsize)\b", 'ask for a relation with `query path`; `@file("path.csv") query path` saves it'),
    (None, r"[.#]include\b", 'read another program with `import "other.scl"`'),
    ("!", r"[.,]", "there is no cut: every rule is applied, so say with `not` where one should not be"),
    (None, r"\.", "items end without a full stop, and a float has digits after its point"),
    (None, r"[#%]", "comments start with `//`"),
    (None, r"=?\\=", _NOT_EQUAL),
    ("<", r">", _NOT_EQUAL),
    ("=", r":=", "write `==` to compare numbers"),
    ("=", r"<", _AT_MOST),
    (None, r"=<", _AT_MOST),
    ("=", r"(count|sum|min|max|mean)\b[^:\n()]*:", _AGGREGATE),
    (None, r"\\", "negation is written `not`"),
    (None, r"is\b", "write `==` to compute a value, as in `y == x + 1`"),
    (None, r"mod\b", "write `%` for a remainder"),
    (None, r"=(?!>)", "write `==` to compare or assign"),
    (None, r"if\b", "put a conditional that is part of a larger expression in parentheses"),
    (None, r";\s*[\w.]+\s*::", _ALTERNATIVES),
    (None, r";", "items end without `;`, and alternatives in a body are joined by `or`"),
    (None, r"&(?!&|str\b)", "write `and` between literals"),
    (None, r"_", "a name starts with a letter, and `_` alone matches anything"),
    (None, r"\[[^\]\n]*\|", "lists are declared, as in `type List = Nil() | Cons(i32, List)`"),
    (None, r"\?-", "ask with `query`, as in `query path(1, x)`"),
    ("query", r"\(", "write a query without parentheses around it: `query wet`, or `query path(1, x)`"),
    (None, r"evidence\s*\(", "write `observe wet()`, or `observe not wet()`"),
    (None, "[\u201c\u201d\u2018\u2019]", "use straight quotes"),
]

# Built-in predicates of Prolog, which parse as the atoms of an undefined relation.
PROLOG_PREDICATES = {
    "between": "a range is written `x in 1..=5`",
    **dict.fromkeys(("findall", "bagof", "setof", "aggregate_all"), _AGGREGATE),
}


def translation(previous: str, text: str, start: int) -> str | None:
    """The hint for a syntax error at `text[start]`, after the token `previous`, if it looks like a known habit."""
    for before, pattern, hint in _HABITS:
        if before in (None, previous) and re.compile(pattern).match(text, start):
            return hint
    return None


def without_columns(relation: str) -> str:
    """The hint for a relation that is written as a bare name."""
    return f"a relation has parentheses even if it has no columns: `{relation}()`"
