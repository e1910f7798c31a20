"""The TEXT instruction: the operators and functions on strings, applied to interned UTF-8.

Places within a text count code points.
"""

from pecten.engine.vm import bytecode as b
from pecten.engine.vm.instructions import ask, frame_of
from pecten.runtime.jit import inline, int64, lean_kernel, routine, uint64
from pecten.runtime.pointers import Pointer, bytes_at, stack_address, words_at
from pecten.values import text_store as s
from pecten.values import types as t

LESS, AT_MOST, LENGTH, CHAR_AT, INDEX_OF, SUBSTRING, TRIM, JOIN, FORMAT, REPLACE, UPPER, LOWER = range(12)
TEXT_OPCODES = {
    "<": LESS,
    "<=": AT_MOST,
    "$string_length": LENGTH,
    "$string_char_at": CHAR_AT,
    "$string_index_of": INDEX_OF,
    "$substring": SUBSTRING,
    "$string_trim": TRIM,
    **dict.fromkeys(("+", "as", "$string_concat"), JOIN),
    "$format": FORMAT,
    "$string_replace": REPLACE,
    "$string_upper": UPPER,
    "$string_lower": LOWER,
}
AS_TEXT, AS_CHAR, AS_SIGNED, AS_UNSIGNED = range(4)
_FAILED = -1
_BASE = uint64(0x100000001B3)


def spelling(kind: t.Type) -> int | None:
    """How this kernel writes a value of a type, if it can."""
    if kind.bit & t.TEXT:
        return AS_TEXT
    if kind.bit & t.INTEGER and not kind.interned:
        return AS_UNSIGNED if kind.bit & t.UNSIGNED else AS_SIGNED
    return AS_CHAR if kind is t.CHAR else None


def text_opcode(operator: str, kinds: list[t.Type], result: t.Type) -> int | None:
    if operator == "as":
        return JOIN if result is t.STRING and spelling(kinds[0]) is not None else None
    return TEXT_OPCODES.get(operator) if operator[0] == "$" or (kinds and kinds[0].bit & t.TEXT) else None


@routine
def _offset(texts: Pointer, word: int, points: int) -> int:
    """The bytes in a text's first `points` code points, or _FAILED if it has fewer."""
    (address, size), length = s.located(texts, word), s.entries_of(texts)[2 * word + 1]
    if points < 0 or points > length:
        return _FAILED
    if length == size or points == length:
        return points if length == size else size
    text, place = bytes_at(address, size), 0
    while points:
        place += 1
        points -= s.starts_code_point(text[place])
    return place


@routine
def _code_point(text: Pointer, place: int) -> tuple[int, int]:
    """The code point that starts at a place, and the place after it."""
    first = int64(text[place])
    more = int64(first >= 0xC0) + int64(first >= 0xE0) + int64(first >= 0xF0)
    point = first & 0x3F >> more if more else first
    for i in range(more):
        point = point << 6 | text[place + 1 + i] & 0x3F
    return point, place + 1 + more


@inline
def _is_blank(point: int) -> bool:
    if point < 0x2000:
        return 0x09 <= point <= 0x0D or 0x1C <= point <= 0x20 or point == 0x85 or point == 0xA0 or point == 0x1680
    return point <= 0x200A or 0x2028 <= point <= 0x2029 or point == 0x202F or point == 0x205F or point == 0x3000


@routine
def _search(address: int, size: int, start: int, pattern: int, pattern_size: int) -> int:
    """The first place from `start` on at which a pattern stands, or _FAILED. A rolling hash keeps it linear."""
    text, wanted = bytes_at(address, size), bytes_at(pattern, pattern_size)
    window, target, shift = uint64(0), uint64(0), uint64(1)
    if start + pattern_size <= size:
        for i in range(pattern_size):
            window, target, shift = window * _BASE + text[start + i], target * _BASE + wanted[i], shift * _BASE
    for place in range(start, size - pattern_size + 1):
        is_whole = window == target and (place == size or s.starts_code_point(text[place]))
        if is_whole and s.common_prefix(address + place, pattern, pattern_size) == pattern_size:
            return place
        if place + pattern_size < size:
            window = window * _BASE + text[place + pattern_size] - shift * text[place]
    return _FAILED


@routine
def _measure(op: int, texts: Pointer, word: int, other: int) -> int:
    """The result of a function that makes no text, or _FAILED."""
    address, size = s.located(texts, word)
    text = bytes_at(address, size)
    if op == LENGTH:
        return s.entries_of(texts)[2 * word + 1]
    if op == CHAR_AT:
        place = _offset(texts, word, other)
        return _code_point(text, place)[0] if 0 <= place < size else _FAILED
    second, second_size = s.located(texts, other)
    if op == INDEX_OF:
        place, points = _search(address, size, int64(0), second, second_size), 0
        for before in range(place):
            points += s.starts_code_point(text[before])
        return points if place >= 0 else _FAILED
    same = s.common_prefix(address, second, min(size, second_size))
    if same < min(size, second_size):
        return int64(text[same] < bytes_at(second, second_size)[same])
    return int64(size < second_size + (op == AT_MOST))


@routine
def _trimmed(address: int, size: int) -> tuple[int, int]:
    text, begin, end, place = bytes_at(address, size), 0, 0, int64(0)
    while place < size:
        point, after = _code_point(text, place)
        if not _is_blank(point):
            begin, end = begin if end else place, after
        place = after
    return begin, end


# The writers take the place in the store to write at, and return the place after. Past the room they only count.


@routine
def _write_bytes(texts: Pointer, at: int, address: int, size: int) -> int:
    store, source = bytes_at(texts[s.BYTES], texts[s.ROOM]), bytes_at(address, size)
    if at + size <= texts[s.ROOM]:
        for place in range(size):
            store[at + place] = source[place]
    return at + size


@routine
def _write_value(texts: Pointer, at: int, word: int, spelt: int) -> int:
    if spelt == AS_TEXT:
        address, size = s.located(texts, word)
        return _write_bytes(texts, at, address, size)
    address, start = stack_address(3), 24
    digits = bytes_at(address, 24)
    if spelt == AS_CHAR:
        more = int64(word >= 0x80) + int64(word >= 0x800) + int64(word >= 0x10000)
        for i in range(more):
            digits[23 - i] = 0x80 | word >> 6 * i & 0x3F
        start = 23 - more
        digits[start] = (0xFF80 >> more if more else 0) | word >> 6 * more
    else:
        negative = spelt == AS_SIGNED and word < 0
        rest = uint64(0) - uint64(word) if negative else uint64(word)
        while rest or start == 24:
            start -= 1
            digits[start], rest = 48 + int64(rest % uint64(10)), rest // uint64(10)
        digits[start - 1] = 45
        start -= negative
    return _write_bytes(texts, at, address + start, 24 - start)


@routine
def _write_result(code: Pointer, first: int, end: int, op: int, data: Pointer, i: int, texts: Pointer, at: int) -> int:
    """Write the text that `op` makes of row i of the operands `code[first:end]`, or return _FAILED."""
    if op == JOIN:
        while first < end:
            at, first = _write_value(texts, at, data[code[first] + i], code[first + 1]), first + 2
        return at
    address, size = s.located(texts, data[code[first] + i])
    text, done = bytes_at(address, size), int64(0)
    if op == FORMAT:
        for place in range(size - 1):
            if text[place] == 123 and text[place + 1] == 125:
                first += 2
                if first == end:
                    return _FAILED
                at, done = _write_bytes(texts, at, address + done, place - done), place + 2
                at = _write_value(texts, at, data[code[first] + i], code[first + 1])
        if first + 2 != end:
            return _FAILED
    elif op == REPLACE:
        old, old_size = s.located(texts, data[code[first + 2] + i])
        place = _search(address, size, done, old, old_size)
        while place >= 0:
            at, done = _write_bytes(texts, at, address + done, place - done), place + old_size
            at = _write_value(texts, at, data[code[first + 4] + i], int64(AS_TEXT))
            place = _search(address, size, place + max(old_size, 1), old, old_size)
    after = _write_bytes(texts, at, address + done, size - done)
    if op >= UPPER and after <= texts[s.ROOM]:
        store, lowest = bytes_at(texts[s.BYTES], texts[s.ROOM]), 97 if op == UPPER else 65
        for place in range(at, after):
            store[place] ^= 32 * ((store[place] >= lowest) & (store[place] < lowest + 26))
    return after


@lean_kernel
def apply_text(state_address: int, at: int) -> int:
    """Apply the instruction to its frame, or ask for room. Then it can be run again from the start."""
    machine = b.machine_at(state_address)
    code, data, texts = machine.code, machine.data, words_at(machine.state[b.TEXTS], s.HEADER_SIZE)
    n, alive = frame_of(code, at)
    (op, out, guard), first = b.read_text(code, at + b.ARGS)
    end = at + code[at + b.SIZE]
    addresses, sizes = words_at(stack_address(s.BATCH), s.BATCH), words_at(stack_address(s.BATCH), s.BATCH)
    rows, i, handled = words_at(stack_address(s.BATCH), s.BATCH), int64(0), 0
    while i < n:
        count, free = int64(0), s.used_bytes(texts)
        while i < n and count < s.BATCH:
            value = 0  # Where the guard is false this is some text's word, and is not used.
            if data[alive + i] and (guard < 0 or data[guard + i]):
                word = 0 if op == JOIN else data[code[first] + i]
                address, size = (0, 0) if op == JOIN else s.located(texts, word)
                handled += size
                if op <= INDEX_OF:
                    value = _measure(op, texts, word, data[code[end - 2] + i])
                else:
                    if op == TRIM:
                        value, stop = _trimmed(address, size)
                    elif op == SUBSTRING:
                        stop = size if end == first + 4 else _offset(texts, word, data[code[first + 4] + i])
                        value = _offset(texts, word, data[code[first + 2] + i])
                    else:
                        address, value = texts[s.BYTES], free
                        stop = _write_result(code, first, end, op, data, i, texts, free)
                    value = value if value <= stop else _FAILED
                    if value != _FAILED:
                        rows[count], addresses[count], sizes[count] = i, address + value, stop - value
                        count, free = count + 1, free + stop - value
            if value == _FAILED:
                data[alive + i] = 0
                code[at + b.TALLY] += 1
            data[out + i] = value
            i += 1
        size = free - s.used_bytes(texts)
        if not s.has_room(texts, count, size):
            return ask(machine, b.TEXTS_FULL, at, size + 1)
        s.intern_batch(texts, addresses, sizes, count)
        for j in range(count):
            data[out + rows[j]] = addresses[j]
        handled += size
    machine.state[b.HANDLED_BYTES] += handled
    return b.RUNNING
