"""Terms of algebraic data types. An entity's value is its word: its place in the pool."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from pecten.values import types as t
from pecten.values.pool import Pool
from pecten.values.text import parse_value, printed, unescape

Constructors: TypeAlias = Mapping[str, tuple[t.Type, ...]]

MAX_TERM_PIECES = 1 << 22
_TOKEN = re.compile(r"""[A-Za-z]\w*\s*\(|[,)]|[std]?"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)'|[-+\w.]+|\S""", re.DOTALL)
_OPENINGS = {t.STRING: '"', t.SYMBOL: 's"', t.DATETIME: 't"', t.DURATION: 'd"', t.CHAR: "'"}


@dataclass(slots=True, eq=False)
class Term:
    """A constant entity of the program, before it has a word. Its fields are values or other terms."""

    constructor: str
    fields: tuple[Any, ...]


class Entities:
    """Builds and takes apart the entities of one pool."""

    def __init__(self, constructors: Constructors, pool: Pool) -> None:
        self.constructors, self.pool = constructors, pool
        self._built: dict[Term, int] = {}
        self._literals: dict[tuple[str, t.Type], int] = {}

    def build(self, root: Term) -> int:
        """The word of a constant term, which is interned with all its subterms."""
        built, pending = self._built, [root]
        while pending:
            term = pending[-1]
            missing = [field for field in term.fields if isinstance(field, Term) and field not in built]
            pending += missing
            if not missing:
                fields = zip(term.fields, self.constructors[term.constructor])
                words = [built[field] if kind is t.ENTITY else self.pool.word(field, kind) for field, kind in fields]
                built[pending.pop()] = self.pool.intern((term.constructor, *words))
        return built[root]

    def parse(self, text: str) -> int:
        """The entity that `text` spells with literal fields. Raises ValueError."""
        constructors, intern = self.constructors, self.pool.intern
        outer: list[tuple[list[Any], tuple[t.Type, ...]]] = []
        parts: list[Any] = [None]
        kinds: tuple[t.Type, ...] = (t.ENTITY,)
        wants_value = True
        for token in _TOKEN.findall(text):
            if token == ")" and outer and len(parts) > len(kinds):
                word = intern(tuple(parts))
                parts, kinds = outer.pop()
                parts.append(word)
                wants_value = False
            elif token == "," and outer and not wants_value:
                wants_value = True
            elif not wants_value or len(parts) > len(kinds) or token in ",)":
                raise ValueError(f"unexpected `{token}`" + (f" in `{parts[0]}`, which takes {kinds}" if outer else ""))
            elif (kind := kinds[len(parts) - 1]) is not t.ENTITY:
                parts.append(self._literal(token, kind))
                wants_value = False
            elif token[-1] == "(" and (name := token[:-1].rstrip()) in constructors:
                outer.append((parts, kinds))
                parts, kinds = [name], constructors[name]
            else:
                raise ValueError(f"`{token.rstrip('(')}` is not a constructor")
        if outer or len(parts) != 2:
            raise ValueError("the term is not complete")
        return parts[1]

    def _literal(self, token: str, kind: t.Type) -> int:
        word = self._literals.get((token, kind))
        if word is None:
            opening = _OPENINGS.get(kind, "")
            if not token.startswith(opening) or len(token) <= len(opening):
                raise ValueError(f"`{token}` is not a {kind}")
            text = token[len(opening) : -1] if opening else token
            value = parse_value(unescape(text) if len(opening) == 1 else text, kind)
            word = self._literals[token, kind] = self.pool.word(value, kind)
        return word

    def text(self, root: int) -> str:
        """The term that `parse` reads back. Raises ValueError if shared subterms make it too long to spell out."""
        pieces: list[str] = []
        pending: list[int | str] = [root]
        while pending:
            part = pending.pop()
            if isinstance(part, str):
                pieces.append(part)
                continue
            if len(pieces) > MAX_TERM_PIECES:
                raise ValueError("the term is too long to write out")
            name, *words = self.pool.values[part]
            pieces.append(f"{name}(")
            pending.append(")")
            for place, (word, kind) in reversed(list(enumerate(zip(words, self.constructors[name])))):
                pending += [word if kind is t.ENTITY else self._field_text(word, kind), ", " * bool(place)]
        return "".join(pieces)

    def _field_text(self, word: int, kind: t.Type) -> str:
        value = self.pool.value(word, kind)
        return f"'\\{value}'" if kind is t.CHAR and value in "'\\" else printed(value, kind)

    def is_entity(self, word: int) -> bool:
        """Whether a number from Python is the word of a term in this pool."""
        value = self.pool.values[word] if 0 <= word < len(self.pool.values) else None
        return isinstance(value, tuple) and value[0] in self.constructors

    @cached_property
    def _nested(self) -> dict[str, list[int]]:
        """For each constructor, the places in its terms that hold entities."""
        return {
            name: [place for place, kind in enumerate(kinds, 1) if kind is t.ENTITY]
            for name, kinds in self.constructors.items()
        }

    def subterms(self, roots: Iterable[int]) -> defaultdict[str, list[tuple[int, ...]]]:
        """For each constructor, the rows (entity, *fields) of everything within `roots`."""
        values, seen = self.pool.values, set(roots)
        pending = sorted(seen)
        rows, nested = defaultdict[str, list[tuple[int, ...]]](list), self._nested
        for word in pending:
            term = values[word]
            rows[term[0]].append((word, *term[1:]))
            for place in nested[term[0]]:
                if term[place] not in seen:
                    seen.add(term[place])
                    pending.append(term[place])
        return rows
