"""The operators and numeric functions that run inside the machine, on words."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from pecten.runtime.jit import inline, int64, routine, uint64
from pecten.runtime.pointers import real_of, word_of
from pecten.runtime.structures.slots import mixed
from pecten.values import types as t

OK, FAILED, OVERFLOW = range(3)
SIGNED, UNSIGNED, SINGLE, DOUBLE = range(4)  # How to read a word. SIGNED also serves narrower unsigned types.

_NAMES = (
    *("==", "!=", "<", "<=", "&&", "||", "if", "mix", "as"),
    *("+", "-", "exact -", "*", "/", "%", "negate", "$abs", "$sign", "$min", "$max", "$floor", "$ceil", "$pow"),
    *("$exp", "$exp2", "$log", "$log2", "$sin", "$cos", "$tan", "$asin", "$acos", "$atan", "$atan2", "$powf"),
)
OPCODES = {name: code for code, name in enumerate(_NAMES)} | {"as tag": _NAMES.index("as")}
EQUAL, UNEQUAL, LESS, AT_MOST, BOTH, EITHER, SELECT, MIX, CAST = range(9)
ADD, SUBTRACT, EXACT_SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, NEGATE, ABS, SIGN, MIN, MAX, FLOOR, CEIL, POW = range(9, 23)
EXP, EXP2, LOG, LOG2, SIN, COS, TAN, ASIN, ACOS, ATAN, ATAN2, POWF = range(23, 35)
_INT64_MIN = -(2**63)


def is_native(operator: str, kinds: list[t.Type], result: t.Type) -> bool:
    """Whether the machine can apply a built-in operator at these types."""
    if operator in ("==", "!=", "if") or (operator == "as" and kinds[0] is result):
        return True
    if operator == "as" and kinds[0] is t.CHAR:
        return False
    return operator in OPCODES and not any(kind.interned for kind in (*kinds, result))


def reading(kind: t.Type) -> int:
    if kind.bit & t.FLOAT:
        return SINGLE if kind is t.F32 else DOUBLE
    return UNSIGNED if kind.bit & t.FULL_WORD_UNSIGNED else SIGNED


def word_range(kind: t.Type) -> tuple[int, int]:
    """The bounds that a result is checked against. A type that fills a word has none."""
    narrow = kind.bit & t.INTEGER and not kind.interned and kind.high < 2**63
    return (kind.low, kind.high) if narrow else (_INT64_MIN, 2**63 - 1)


def _checked(name: str) -> Any:
    @intrinsic
    def operate(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pair = getattr(builder, f"{name}_with_overflow")(*args)
            return context.make_tuple(builder, signature.return_type, [builder.extract_value(pair, i) for i in (0, 1)])

        return types.Tuple((types.int64, types.boolean))(types.int64, types.int64), build

    return operate


_sadd, _ssub, _smul, _uadd, _usub, _umul = map(_checked, ("sadd", "ssub", "smul", "uadd", "usub", "umul"))


@inline
def _less(a: int, b: int, read: int) -> bool:
    if read == SIGNED:
        return a < b
    return uint64(a) < uint64(b) if read == UNSIGNED else real_of(a) < real_of(b)


@inline
def as_float(word: int, read: int) -> float:
    """A word's value, or the nearest float."""
    if read >= SINGLE:
        return real_of(word)
    return np.float64(uint64(word)) if read == UNSIGNED else np.float64(word)


@inline
def compare(op: int, a: int, b: int, read: int) -> int:
    equal = (a == b) & ((op == EQUAL) | (op == AT_MOST))
    return int64(equal | (a != b) & (op == UNEQUAL) | _less(a, b, read) & (op >= LESS))


@inline
def _rounded(value: float, read: int) -> tuple[int, int]:
    value = np.float64(np.float32(value)) if read == SINGLE else value
    return word_of(value + 0.0), OK if value == value else FAILED


@routine
def _transcendental(op: int, x: float, y: float) -> float:
    if op == EXP or op == EXP2:
        return math.exp(x) if op == EXP else 2.0**x
    if op == LOG or op == LOG2:
        return math.nan if x <= 0 else math.log(x) if op == LOG else math.log2(x)
    if op == SIN or op == COS or op == TAN:
        return math.sin(x) if op == SIN else math.cos(x) if op == COS else math.tan(x)
    if op == ASIN or op == ACOS or op == ATAN:
        return math.asin(x) if op == ASIN else math.acos(x) if op == ACOS else math.atan(x)
    if op == FLOOR or op == CEIL:
        return np.floor(x) if op == FLOOR else np.ceil(x)
    return np.fmod(x, y) if op == REMAINDER else math.atan2(x, y) if op == ATAN2 else x**y


@inline
def _on_floats(op: int, x: float, y: float) -> float:
    if op <= EXACT_SUBTRACT:
        return x + y if op == ADD else x - y
    if op == MULTIPLY or op == DIVIDE:
        return x * y if op == MULTIPLY else x / y
    if op == NEGATE or op == ABS or op == SIGN:
        return -x if op == NEGATE else abs(x) if op == ABS else 1.0 if x > 0 else -1.0 if x < 0 else 0.0
    return _transcendental(op, x, y)


@inline
def _times(a: int, b: int, unsigned: bool) -> tuple[int, bool]:
    return _umul(a, b) if unsigned else _smul(a, b)


@inline
def _on_integers(op: int, a: int, b: int, unsigned: bool, low: int, high: int) -> tuple[int, int]:
    value, beyond = a, False
    if op == ADD:
        value, beyond = _uadd(a, b) if unsigned else _sadd(a, b)
    elif op == SUBTRACT or op == EXACT_SUBTRACT:
        value, beyond = _usub(a, b) if unsigned else _ssub(a, b)
        if beyond if unsigned else low == 0 and value < 0:
            return 0, OK if op == SUBTRACT else FAILED
    elif op == MULTIPLY:
        value, beyond = _times(a, b, unsigned)
    elif op == DIVIDE or op == REMAINDER:
        if b == 0:
            return 0, FAILED
        x = uint64(a) if unsigned or a >= 0 else uint64(0) - uint64(a)
        y = uint64(b) if unsigned or b >= 0 else uint64(0) - uint64(b)
        size = x // y if op == DIVIDE else x % y
        negative = not unsigned and (a < 0) != (b < 0 and op == DIVIDE)
        value = int64(uint64(0) - size if negative else size)
        beyond = not unsigned and not negative and value < 0
    elif op == NEGATE or (op == ABS and not unsigned and a < 0):
        value, beyond = _ssub(0, a)
    elif op == SIGN:
        value = 0 if a == 0 else 1 if unsigned or a > 0 else -1
    elif op == POW:
        value = 1
        for _ in range(b if b < 66 else 64 + b % 2):  # Past 64 factors, only -1, 0 and 1 have not overflowed.
            value, spilled = _times(value, a, unsigned)
            beyond |= spilled
    return value, OVERFLOW if beyond or value < low or value > high else OK


@inline
def _cast(a: int, read: int, write: int, low: int, high: int) -> tuple[int, int]:
    if write >= SINGLE:
        if read >= SINGLE:
            return _rounded(real_of(a), write)
        if write == SINGLE:
            return word_of(np.float64(np.float32(uint64(a)) if read == UNSIGNED else np.float32(a))), OK
        return word_of(as_float(a, read)), OK
    if read < SINGLE:
        wrapped = (uint64(a) - uint64(low) & uint64(high) - uint64(low)) + uint64(low)
        return int64(wrapped), OK
    x = real_of(a)
    if write == UNSIGNED:
        return (0 if x <= 0 else -1 if x >= 2.0**64 else int64(uint64(x))), OK
    return (low if x <= low else high if x >= high else int64(x)), OK


@inline
def apply(op: int, a: int, b: int, c: int, read: int, write: int, low: int, high: int) -> tuple[int, int]:
    """(word, status) of one operation, whose operands are `read` and whose result is `write` within low..high."""
    if op <= AT_MOST:
        return compare(op, a, b, read), OK
    if op <= SELECT:
        return (a & b if op == BOTH else a | b if op == EITHER else a if c else b), OK
    if op == MIX:
        hashed = uint64(mixed(mixed(1, a), b))
        return int64(hashed ^ hashed >> uint64(32)), OK
    if op == CAST:
        return _cast(a, read, write, low, high)
    if op == MIN or op == MAX:
        return (a if _less(a, b, read) == (op == MIN) else b), OK
    if read >= SINGLE:
        return _rounded(_on_floats(op, real_of(a), real_of(b)), read)
    return _on_integers(op, a, b, read == UNSIGNED, low, high)
