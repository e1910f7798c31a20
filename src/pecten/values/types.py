"""The language's types. A set of types is a bit mask."""

from typing import Any


class Type:
    """A column type. There is one instance for each, so `is` compares them."""

    __slots__ = ("bit", "high", "interned", "low", "name")

    def __init__(self, name: str, low: int = 0, high: int = 0, interned: bool = False) -> None:
        self.name, self.low, self.high = name, low, high
        self.interned = interned  # Whether a word is an index into the pool, and not the value itself.
        self.bit = 1 << len(ALL_TYPES)
        ALL_TYPES.append(self)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return type_named, (self.name,)


ALL_TYPES: list[Type] = []


def _signed(name: str, bits: int) -> Type:
    return Type(name, -(1 << bits - 1), (1 << bits - 1) - 1, interned=bits > 64)


def _unsigned(name: str, bits: int) -> Type:
    return Type(name, 0, (1 << bits) - 1, interned=bits > 64)


# Listed in the order in which they are chosen as defaults.
I32 = _signed("i32", 32)
F32 = Type("f32")
USIZE = _unsigned("usize", 64)
I64 = _signed("i64", 64)
F64 = Type("f64")
I8, I16, I128, ISIZE = _signed("i8", 8), _signed("i16", 16), _signed("i128", 128), _signed("isize", 64)
U8, U16, U32, U64, U128 = (_unsigned(f"u{bits}", bits) for bits in (8, 16, 32, 64, 128))
BOOL = Type("bool")
STRING = Type("String", interned=True)
CHAR = Type("char")
SYMBOL = Type("Symbol", interned=True)
DATETIME = Type("DateTime", interned=True)
DURATION = Type("Duration", interned=True)
ENTITY = Type("Entity", interned=True)
TENSOR = Type("Tensor", interned=True)

BUILTIN_TYPES = {each.name: each for each in ALL_TYPES} | {"&str": STRING}

SIGNED = sum(each.bit for each in ALL_TYPES if each.low < 0)
INTEGER = sum(each.bit for each in ALL_TYPES if each.high > 0)
UNSIGNED = INTEGER & ~SIGNED
FLOAT = F32.bit | F64.bit
NUMBER = INTEGER | FLOAT
TEXT = STRING.bit | SYMBOL.bit
ORDERED = NUMBER | STRING.bit | CHAR.bit | DATETIME.bit | DURATION.bit
ANY = (1 << len(ALL_TYPES)) - 1
FULL_WORD_UNSIGNED = USIZE.bit | U64.bit

_FAMILY_NAMES = {
    ANY: "any value",
    NUMBER: "a number",
    INTEGER: "an integer",
    SIGNED | FLOAT: "a signed number",
    SIGNED: "a signed integer",
    UNSIGNED: "an unsigned integer",
    FLOAT: "a float",
}


def type_named(name: str) -> Type:
    """The built-in type of this name."""
    return BUILTIN_TYPES[name]


def default_of(mask: int) -> Type:
    """The type that is chosen where any in the mask would do."""
    return ALL_TYPES[(mask & -mask).bit_length() - 1]


def describe(mask: int) -> str:
    """A set of types in words: "a number or `String`"."""
    parts = []
    for family, name in _FAMILY_NAMES.items():
        if mask & family == family:
            parts.append(name)
            mask &= ~family
    parts += [f"`{each.name}`" for each in ALL_TYPES if mask & each.bit]
    return " or ".join(parts)
