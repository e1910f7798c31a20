"""The slots of a hash table with linear probing. A slot is 0, or the top half of a hash and a number plus one."""

from typing import Any

from pecten.errors import limit_error
from pecten.runtime.jit import Array, inline, int64, lean_kernel, uint64
from pecten.runtime.pointers import empty_words, stack_address, words, words_at
from pecten.runtime.threads import in_parts

MOST_BITS = 32  # A slot is placed by its own half of the hash, and links are int32.
NUMBER_MASK = (1 << 32) - 1
_MULTIPLIER = uint64(0x9E3779B97F4A7C15)
_BLOCK = 256


@inline
def mixed(state: int, word: int) -> int:
    """A hash, after one more word."""
    product = (uint64(state) ^ uint64(word)) * _MULTIPLIER
    return int64((product ^ product >> uint64(32)) * _MULTIPLIER)


@inline
def mixed_triple(a: int, b: int, c: int) -> int:
    """A hash of 31 bits. It is weaker than three rounds of `mixed`, but its multiplications run side by side."""
    total = uint64(a) * _MULTIPLIER + uint64(b) * uint64(0xC2B2AE3D27D4EB4F) + uint64(c) * uint64(0xD6E8FEB86659FD93)
    return int64(total >> uint64(33))


def mixed_words(values: Array) -> Array:
    """`mixed` of each value by itself, as uint64, for code that is not a kernel. Only 0 gives 0."""
    in_numpy: Any = mixed
    return getattr(in_numpy, "py_func", in_numpy)(0, values).view(uint64)


@inline
def home(hashed: int, bits: int) -> int:
    """The first slot to try, among 2^bits."""
    return int64(uint64(hashed) >> uint64(64 - bits))


@inline
def entry_of(hashed: int, number: int) -> int:
    """What a slot holds for this hash and number."""
    return hashed & ~NUMBER_MASK | number + 1


@inline
def number_in(entry: int) -> int:
    """The number in a slot that is not empty."""
    return (entry & NUMBER_MASK) - 1


@inline
def may_hold(entry: int, hashed: int) -> bool:
    """Whether a slot agrees with the top half of a hash."""
    return (entry ^ hashed) >> 32 == 0


def grown_slots(old: Array | None, bits: int) -> Array:
    """2^bits slots, with the entries of `old` if it is given."""
    if bits > MOST_BITS:
        message = f"there would be more than {1 << MOST_BITS - 1:,} distinct strings"
        raise limit_error("too-large", message, "derive less: add conditions, or use `@demand`")
    # A fresh page that is read before it is written faults twice, and the second time it stops every thread.
    new = empty_words(1 << bits)
    if old is None:
        new.fill(0)
    else:
        in_parts(_move, len(old) // 2, old, new, bits)
    return new


@lean_kernel
def _move(old_array: Array, new_array: Array, bits: int, part: int, parts: int) -> None:
    """Slots are placed by the top bits of the hash, so both arrays are read in order.

    A part runs from one empty slot to another. Its entries fitted between the two, so they stay within its share.
    """
    old, new, block = words(old_array), words(new_array), words_at(stack_address(_BLOCK), _BLOCK)
    size, mask, ratio = len(old_array), len(new_array) - 1, len(new_array) // len(old_array)
    first, end = size * part // parts, size * (part + 1) // parts
    while old[first & size - 1]:
        first += 1
    while old[end & size - 1]:
        end += 1
    while first < end:
        count, stop = 0, min(first + _BLOCK, end, (first | size - 1) + 1)
        start = (first & size - 1) * ratio
        for slot in range((stop - first) * ratio):
            new[start + slot] = 0
        for place in range(first, stop):
            block[count] = old[place & size - 1]
            count += block[count] != 0
        for i in range(count):
            slot = home(block[i], bits)
            while new[slot]:
                slot = slot + 1 & mask
            new[slot] = block[i]
        first = stop
