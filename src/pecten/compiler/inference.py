"""Type inference: union-find over sets of possible types, with operator signatures as delayed constraints."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from pecten.errors import CompileError, Diagnostic, Span, compile_error
from pecten.values import types as t

_DATE, _SPAN, _TENSOR, _F64, _I32 = t.DATETIME.bit, t.DURATION.bit, t.TENSOR.bit, t.F64.bit, t.I32.bit
_SCALED = [(_TENSOR, _F64, _TENSOR), (_F64, _TENSOR, _TENSOR)]
# For each operator: the types at which operands and result are all alike, then its mixed signatures.
_SIGNATURES: dict[str, tuple[int, list[tuple[int, int, int]]]] = {
    "+": (t.NUMBER | t.STRING.bit | _SPAN | _TENSOR, [(_DATE, _SPAN, _DATE), (_SPAN, _DATE, _DATE), *_SCALED]),
    "-": (t.NUMBER | _SPAN | _TENSOR, [(_DATE, _SPAN, _DATE), (_DATE, _DATE, _SPAN), *_SCALED]),
    "*": (t.NUMBER | _TENSOR, [(_SPAN, _I32, _SPAN), (_I32, _SPAN, _SPAN), *_SCALED]),
    "/": (t.NUMBER, [(_SPAN, _I32, _SPAN)]),
    "%": (t.NUMBER, []),
}
_CAST_HINT = "there are no implicit conversions; cast one side, as in `x as f32`"


def _gathered(table: Any, keys: list[int]) -> list[Any]:
    """`[table[key] for key in keys]` without a loop in Python. There are always at least two keys."""
    return list(itemgetter(*keys)(table))


@dataclass(slots=True, eq=False)
class _OpenOperator:
    operator: str
    variables: tuple[int, int, int]
    span: Span


class Solver:
    """Type variables, each with the types still open to it and the place that last narrowed them."""

    def __init__(self) -> None:
        self._parent: list[int] = []
        self._masks: list[int] = []
        self._origins: list[Span | None] = []
        self._open: dict[_OpenOperator, None] = {}
        # For each root, the open operations on it as a tree of pairs, which copies can share.
        self._watchers: dict[int, object] = {}
        self._queue: list[object] = []
        self._preferences: tuple[tuple[list[int], int], ...] = ()

    def copy(self) -> "Solver":
        """A solver that goes on independently of this one."""
        other = Solver()
        other._parent, other._masks, other._origins = self._parent.copy(), self._masks.copy(), self._origins.copy()
        other._open, other._watchers = self._open.copy(), self._watchers.copy()
        other._preferences = self._preferences
        return other

    def fresh(self, mask: int = t.ANY, origin: Span | None = None) -> int:
        """A new variable that may have any type in `mask`. Errors say that this comes from `origin`."""
        self._parent.append(len(self._parent))
        self._masks.append(mask)
        self._origins.append(origin)
        return len(self._parent) - 1

    def _root(self, variable: int) -> int:
        parent = self._parent
        while parent[variable] != variable:
            parent[variable] = parent[parent[variable]]
            variable = parent[variable]
        return variable

    def mask(self, variable: int) -> int:
        """The types that are still open to a variable."""
        return self._masks[self._root(variable)]

    def narrow(self, variable: int, mask: int, span: Span | None, subject: str) -> None:
        """`subject`, which has the type of `variable`, must have one of the types in `mask`."""
        root = self._root(variable)
        if not self._masks[root] & mask:
            message = f"{subject} must be {t.describe(mask)}, but is {t.describe(self._masks[root])}"
            raise self._conflict(message, span, [root], mask)
        self._restrict(root, mask, span)
        self._settle()

    def unify(self, expected: int, found: int, span: Span, subject: str) -> None:
        """Give two variables one type. `subject` names the `found` one in the error if they cannot have one."""
        a, b = self._root(expected), self._root(found)
        if not self._masks[a] & self._masks[b]:
            message = f"{subject} must be {t.describe(self._masks[a])}, but is {t.describe(self._masks[b])}"
            raise self._conflict(message, span, [a, b], self._masks[a])
        self._merge(a, b)
        if self._queue:
            self._settle()

    def operate(self, operator: str, left: int, right: int, out: int, span: Span) -> None:
        """Require `out = left operator right` to fit one of the operator's signatures."""
        operation = _OpenOperator(operator, (left, right, out), span)
        self._open[operation] = None
        self._examine(operation)
        if operation in self._open:
            for root in map(self._root, operation.variables):
                self._watchers[root] = (operation, self._watchers.get(root))
        self._settle()

    def prefer(self, variables: list[int], mask: int) -> None:
        """Give these variables one type in `mask`, as far as the rest of the program leaves that open."""
        if len(variables) > 1 or (variables and mask != t.ANY):
            self._preferences += ((variables, mask),)

    def _follow_preferences(self) -> None:
        for variables, mask in self._preferences:
            model = self._root(variables[0])
            for root in map(self._root, variables):
                if self._masks[root] & mask:
                    self._restrict(root, mask, None)
                if self._masks[root] & self.mask(model):
                    self._merge(self._root(model), root)
                self._settle()

    def solve(self) -> list[t.Type]:
        """A type for every variable, with defaults for whatever is still open."""
        solver = self.copy() if self._open or self._preferences else self
        solver._follow_preferences()
        for operation in self._open:
            if operation in solver._open:
                solver._examine(operation, decide=True)
                solver._settle()
        # Each call of `add_program` comes here, so all the variables go to their roots at once.
        while (grandparents := _gathered(solver._parent, solver._parent)) != solver._parent:
            solver._parent = grandparents
        defaults = {mask: t.default_of(mask) for mask in set(solver._masks)}
        return _gathered(defaults, _gathered(solver._masks, solver._parent))

    def _restrict(self, root: int, mask: int, origin: Span | None) -> None:
        if self._masks[root] & ~mask:
            self._masks[root] &= mask
            self._origins[root] = origin
            if root in self._watchers:
                self._queue.append(self._watchers[root])

    def _merge(self, a: int, b: int) -> None:
        if a == b:
            return
        mask_a, origin_a = self._masks[a], self._origins[a]
        self._restrict(a, self._masks[b], self._origins[b])
        self._restrict(b, mask_a, origin_a)
        self._parent[b] = a
        if b in self._watchers:
            self._watchers[a] = (self._watchers.pop(b), self._watchers.get(a))

    def _settle(self) -> None:
        queue = self._queue
        while queue:
            entry = queue.pop()
            if isinstance(entry, tuple):
                queue += entry
            elif entry in self._open:
                assert isinstance(entry, _OpenOperator)
                self._examine(entry)

    def _examine(self, operation: _OpenOperator, decide: bool = False) -> None:
        roots = list(map(self._root, operation.variables))
        a, b, c = (self._masks[root] for root in roots)
        alike, mixed = _SIGNATURES[operation.operator]
        alike &= a & b & c
        mixed = [(x, y, z) for x, y, z in mixed if a & x and b & y and c & z]
        if not alike and not mixed:
            del self._open[operation]
            self._queue.clear()
            message = f"`{operation.operator}` does not apply to {t.describe(a)} and {t.describe(b)}"
            if c != t.ANY:
                message += f" giving {t.describe(c)}"
            raise self._conflict(message, operation.span, roots, t.NUMBER)
        if alike and (decide or not mixed):
            del self._open[operation]
            for variable in operation.variables[1:]:
                self._merge(self._root(operation.variables[0]), self._root(variable))
            self._restrict(self._root(roots[0]), alike, operation.span)
            return
        if decide or (not alike and len(mixed) == 1):
            del self._open[operation]
            mixed = mixed[:1]
        for place, root in enumerate(roots):
            allowed = alike
            for signature in mixed:
                allowed |= signature[place]
            if not self._masks[root] & allowed:
                raise compile_error("type-conflict", "no types fit this operation", operation.span, _CAST_HINT)
            self._restrict(root, allowed, operation.span)

    def _conflict(self, message: str, span: Span | None, roots: list[int], wanted: int) -> CompileError:
        origins = {self._origins[root]: self._masks[root] for root in roots if self._masks[root] != t.ANY}
        notes = tuple(
            (f"{t.describe(mask)} comes from here", origin)
            for origin, mask in origins.items()
            if origin and (origin is not span or len(origins) == 1)
        )
        numeric = wanted & t.NUMBER and all(self._masks[root] & t.NUMBER for root in roots)
        hint = _CAST_HINT if numeric else "change one of these so that the types agree, or convert with `as`"
        return CompileError(Diagnostic("type-conflict", message, span, hint, notes))
