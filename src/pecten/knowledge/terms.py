"""Terms that a layer is given as text, such as questions. They come again in each epoch, and are parsed once."""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.entities import Constructors, Entities, Term
from pecten.values.pool import Pool

KEPT_TERMS = 1 << 18  # Subterms over all texts, at up to 300 bytes each.


class ParsedTerms:
    """The fields of its terms are other terms, strings, and the words of values that need no pool."""

    def __init__(self, constructors: Constructors) -> None:
        self._parser = Entities(constructors, Pool())
        self._by_word: dict[int, Term] = {}
        self._by_text: dict[str, list[Term]] = {}  # All that lies within it, parts before wholes.
        pooled = {kind for kinds in constructors.values() for kind in kinds if kind.interned}
        self._room = KEPT_TERMS if pooled <= {t.ENTITY, t.STRING, t.SYMBOL} else 0

    def words(self, texts: list[Any], pool: Pool) -> Array | None:
        """None if they must be read one by one, which is also how a fault is named."""
        try:
            within = [self._by_text.get(text) or self._parsed(text) for text in texts]
        except (TypeError, ValueError):
            return None
        terms = dict.fromkeys(reduce(iadd, within, list[Term]()))
        strings = list({field: None for term in terms for field in term.fields if type(field) is str})
        words: dict[Any, int] = dict(zip(strings, pool.encode(strings, t.STRING).tolist()))
        for term in terms:
            words[term] = pool.intern((term.constructor, *map(words.get, term.fields, term.fields)))
        return np.array([words[each[-1]] for each in within], np.int64)

    def _parsed(self, text: str) -> list[Term]:
        if self._room <= 0 or type(text) is not str:
            raise ValueError
        parser, known = self._parser, self._by_word
        found: dict[Term, None] = {}
        pending = [parser.parse(text)]
        while pending:
            name, *words = parser.pool.values[pending[-1]]
            fields = list(zip(words, parser.constructors[name]))
            if missing := [word for word, kind in fields if kind is t.ENTITY and known.get(word) not in found]:
                pending += reversed(missing)
                continue
            if pending[-1] not in known:
                known.setdefault(pending[-1], Term(name, tuple([self._field(*each) for each in fields])))
            found[known[pending.pop()]] = None
        self._room -= len(found)
        return self._by_text.setdefault(text, list(found))

    def _field(self, word: int, kind: t.Type) -> Any:
        return (
            self._by_word[word] if kind is t.ENTITY else self._parser.pool.value(word, kind) if kind.interned else word
        )
