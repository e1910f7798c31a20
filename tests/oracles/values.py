"""What each operator, function and predicate of the language means, on plain Python values.

A date is nanoseconds since 1970, a duration is (months, nanoseconds), and a term is (constructor, *fields).
"""

import calendar
import math
import operator
import re
import struct
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

INTEGERS = {f"i{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64, 128)}
INTEGERS |= {f"u{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64, 128)}
INTEGERS |= {"isize": INTEGERS["i64"], "usize": INTEGERS["u64"]}
FLOATS = ("f32", "f64")
CONSTRUCTORS = {"Nil": (), "Cons": ("i32", "Tree"), "Pair": ("Tree", "Tree"), "Name": ("String",)}
SECOND = 10**9
EPOCH = datetime(1970, 1, 1)
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Failure(Exception):
    """An expression failed, which drops its derivation."""


class Undecidable(Exception):
    """The program is too large for the oracles, or the language leaves its result open."""


def require(condition):
    if not condition:
        raise Failure


def fitted(number, kind):
    """An exact result in its type. Overflow and NaN fail."""
    if kind in INTEGERS:
        require(INTEGERS[kind][0] <= number <= INTEGERS[kind][1])
        return number
    require(number == number)
    try:
        return (struct.unpack("f", struct.pack("f", number))[0] if kind == "f32" else number) + 0.0
    except OverflowError:
        return math.copysign(math.inf, number)


def quotient(a, b):
    require(b != 0)
    return math.trunc(Fraction(a, b))


def text(value, kind):
    """What `as String` gives."""
    if kind == "bool":
        return str(value).lower()
    if kind in FLOATS and math.isfinite(value):
        shortest = next(each for each in (f"{value:.{n}e}" for n in range(17)) if fitted(float(each), kind) == value)
        return f"{Decimal(shortest).normalize():f}"
    if kind == "DateTime":
        fraction = re.sub("(000)+$", "", f"{value % SECOND:09}")
        return f"{_civil(value):%Y-%m-%d %H:%M:%S}{'.' * bool(fraction)}{fraction} UTC"
    if kind == "Duration":
        months, nanoseconds = value
        seconds = f"{'-' * (nanoseconds < 0)}PT{(Decimal(abs(nanoseconds)) / SECOND).normalize():f}S"
        return f"R{months}MO " * bool(months) + (seconds if nanoseconds else "P0D")
    return str(value)


def _civil(instant):
    if abs(instant) > 2**62:
        raise Undecidable("the range of dates is not specified")
    return EPOCH + timedelta(seconds=instant // SECOND)


def instant(moment):
    return (moment - EPOCH) // timedelta(seconds=1) * SECOND


def _shifted(start, months, nanoseconds):
    moment = _civil(start)
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    if not 1850 < year < 2100 or abs(nanoseconds) > 2**60:
        raise Undecidable("the range of dates is not specified")
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return instant(moment.replace(year, month + 1, day)) + start % SECOND + nanoseconds


def _on_dates(sign, a, b, kinds):
    if kinds in (("Duration", "DateTime"), ("i32", "Duration")):
        return _on_dates(sign, b, a, kinds[::-1])
    if kinds == ("DateTime", "DateTime"):
        return 0, a - b
    direction = -1 if sign == "-" else 1
    if kinds[0] == "DateTime":
        return _shifted(a, direction * b[0], direction * b[1])
    if sign in "+-":
        return a[0] + direction * b[0], a[1] + direction * b[1]
    if abs(b) > 100 or abs(a[0]) > 10**4 or abs(a[1]) > 2**56:
        raise Undecidable("the range of durations is not specified")
    return tuple(part * b if sign == "*" else quotient(part, b) for part in a)


def arithmetic(sign, a, b, kinds, matching=False):
    """In the argument of a positive atom, which is `matching`, unsigned `-` does not stop at zero."""
    kind = kinds[0]
    if "Duration" in kinds or "DateTime" in kinds:
        return _on_dates(sign, a, b, kinds)
    if kind == "String":
        return a + b
    if sign == "-" and kind[0] == "u" and not matching:
        return max(a - b, 0)
    if sign in "+-*":
        return fitted(a + b if sign == "+" else a - b if sign == "-" else a * b, kind)
    if kind in INTEGERS:
        return fitted(quotient(a, b) if sign == "/" else a - b * quotient(a, b), kind)
    if sign == "/":
        return fitted(a / b if b else a * math.inf, kind)
    require(b and math.isfinite(a))
    return fitted(math.fmod(a, b), kind)


def cast(value, source, target):
    if source == target:
        return value
    if target == "String":
        return text(value, source)
    if source == "char":
        require(value in "0123456789")
        return cast(int(value), "i32", target)
    if source == "String" and target in INTEGERS:
        require(re.fullmatch("[+-]?[0-9]+", value))
        return fitted(int(value), target)
    if source == "String":
        require(re.fullmatch(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)", value, re.IGNORECASE))
        return fitted(float(value), target)
    if target == "f32" and source in INTEGERS:  # Going through an f64 would round twice.
        step = 2 ** max(abs(value).bit_length() - 24, 0)
        return fitted(float(round(Fraction(value, step)) * step), target)
    if target in FLOATS:
        return fitted(float(value), target)
    low, high = INTEGERS[target]
    return int(min(max(value, low), high)) if source in FLOATS else (value - low) % (high - low + 1) + low


def _substring(string, begin, end=None):
    end = len(string) if end is None else end
    require(begin <= end <= len(string))
    return string[begin:end]


def _index_of(string, part):
    require(part in string)
    return string.index(part)


def _format(template, *texts):
    first, *rest = template.split("{}")
    require(len(rest) == len(texts))
    return first + "".join(map(operator.add, texts, rest))


def _power(base, exponent):
    require(abs(base) < 2 or exponent < 200)
    return base**exponent


_NUMERIC = {
    "negate": operator.neg,
    "$abs": abs,
    "$sign": lambda x: type(x)((x > 0) - (x < 0)),
    "$floor": lambda x: type(x)(math.floor(x)) if math.isfinite(x) else x,
    "$ceil": lambda x: type(x)(math.ceil(x)) if math.isfinite(x) else x,
    "$min": min,
    "$max": max,
    "$pow": _power,
    "$exp": lambda x: math.exp(min(x, 700)),
    "$exp2": lambda x: 2.0 ** min(x, 1000),
    **{f"${name}": getattr(math, name) for name in "log log2 sin cos tan asin acos atan atan2".split()},  # noqa: SIM905
}
_OTHERS = {
    **COMPARISONS,
    "&&": operator.and_,
    "||": operator.or_,
    "^": operator.xor,
    "!": operator.not_,
    "$string_concat": lambda *strings: "".join(strings),
    "$string_length": len,
    "$string_char_at": lambda string, place: _substring(string, place, place + 1),
    "$substring": _substring,
    "$string_index_of": _index_of,
    "$string_replace": str.replace,
    "$string_upper": lambda string: string.encode().upper().decode(),
    "$string_lower": lambda string: string.encode().lower().decode(),
    "$string_trim": str.strip,
    "$datetime_year": lambda moment: _civil(moment).year,
    "$datetime_month": lambda moment: _civil(moment).month,
    "$datetime_month0": lambda moment: _civil(moment).month - 1,
    "$datetime_day": lambda moment: _civil(moment).day,
}


def apply(name, args, kinds, result, matching=False):
    """`kinds` are the types of the `args`."""
    if name in ("+", "-", "*", "/", "%"):
        return arithmetic(name, *args, kinds, matching)
    if name == "as":
        return cast(args[0], kinds[0], result)
    if name in _NUMERIC:
        try:
            return fitted(_NUMERIC[name](*args), result)
        except ValueError:
            raise Failure from None
    if name == "$format":
        return _format(*map(text, args, kinds))
    return (name, *args) if name in CONSTRUCTORS else _OTHERS[name](*args)


def _range(low, high):
    if high - low > 50:
        raise Undecidable("a long range")
    return [(each,) for each in range(low, high)]


# For each predicate: how many inputs it has, and its outputs for them.
PREDICATES = {
    "range": (2, _range),
    "string_chars": (1, lambda string: list(enumerate(string))),
    "string_index": (1, lambda string: [(place,) for place in range(len(string))]),
    "string_find": (2, lambda string, part: [found.span() for found in re.finditer(re.escape(part), string)]),
    "string_split": (2, lambda string, part: [(each,) for each in re.split(re.escape(part), string)]),
    "datetime_ymd": (1, lambda moment: [_civil(moment).timetuple()[:3]]),
    "float_eq": (2, lambda a, b: [()] * (abs(a - b) < 0.001)),
}
SOFT_PREDICATES = {
    "soft_gt": lambda a, b: 1 / (1 + math.exp(b - a)),
    "soft_lt": lambda a, b: 1 / (1 + math.exp(a - b)),
    "soft_eq": lambda a, b: 1 / math.cosh((a - b) / 2),
    "soft_neq": lambda a, b: 1 - 1 / math.cosh((a - b) / 2),
}
