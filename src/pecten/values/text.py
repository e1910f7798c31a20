"""Values to and from text. A value is an int, float, bool, str, date, duration or entity number."""

import re
from typing import Any

import numpy as np

from pecten.values import dates
from pecten.values import types as t

_DECODED = {"t": "\t", "r": "\r", "n": "\n", "0": "\0", '"': '"', "'": "'", "\\": "\\"}
_ENCODED = str.maketrans({'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\0"})
_INTEGER = re.compile(r"[+-]?[0-9]+")
_FLOAT = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
_PREFIXES = {t.SYMBOL: "s", t.DATETIME: "t", t.DURATION: "d"}


def unescape(text: str) -> str:
    """The text that the inside of a string literal stands for. An unknown escape stays as it is."""
    return re.sub(r"\\(.)", lambda match: _DECODED.get(match[1], match[0]), text) if "\\" in text else text


def float_text(value: float, kind: t.Type = t.F64) -> str:
    """The shortest decimal that reads back in its own width, with no exponent."""
    if kind is t.F64 and "e" not in (text := repr(float(value))):
        return text.removesuffix(".0")
    return np.format_float_positional(np.float32(value) if kind is t.F32 else np.float64(value), trim="-")


def text_of(value: Any, kind: t.Type) -> str:
    """What `value as String` gives."""
    if kind.bit & t.FLOAT:
        return float_text(value, kind)
    if kind is t.BOOL:
        return "true" if value else "false"
    if kind is t.DATETIME:
        return dates.datetime_text(value)
    if kind is t.DURATION:
        return dates.duration_text(value)
    if kind is t.ENTITY:
        return f"entity({value:#x})"
    return str(value)


def printed(value: Any, kind: t.Type) -> str:
    """The value as the command line prints it."""
    if kind is t.STRING:
        return f'"{value.translate(_ENCODED)}"'
    if kind is t.CHAR:
        return f"'{value}'"
    text = text_of(value, kind)
    return f'{_PREFIXES[kind]}"{text}"' if kind in _PREFIXES else text


def parse_value(text: str, kind: t.Type) -> Any:
    """The inverse of `text_of`, except for entities. Raises ValueError."""
    if kind.bit & t.INTEGER and _INTEGER.fullmatch(text) and kind.low <= int(text) <= kind.high:
        return int(text)
    if kind.bit & t.FLOAT and _FLOAT.fullmatch(text):
        return float(text)
    if kind is t.BOOL and text in ("true", "false"):
        return text == "true"
    if kind is t.STRING or kind is t.SYMBOL or (kind is t.CHAR and len(text) == 1):
        return text
    if kind is t.DATETIME:
        return dates.parse_datetime(text)
    if kind is t.DURATION:
        return dates.parse_duration(text)
    raise ValueError(f"{text!r} is not a valid {kind}")
