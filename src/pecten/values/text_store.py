"""Interned text as kernels see it: UTF-8 bytes laid end to end, and a hash table over them.

Text n has the bytes from `entries[2n]` to `entries[2n + 2]`, and `entries[2n + 1]` code points.
"""

from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, bytes_at, prefetch, stack_address, word_in, words, words_at
from pecten.runtime.structures.slots import entry_of, home, may_hold, mixed, number_in

BYTES, ROOM, ENTRIES, COUNT, CAPACITY, SLOTS, BITS = range(7)
HEADER_SIZE = 7
BATCH = 32  # Texts are interned this many at a time, so that their cache misses overlap.
KEY_BYTES = 7


@inline
def entries_of(texts: Pointer) -> Pointer:
    """The start and the number of code points of each text."""
    return words_at(texts[ENTRIES], 2 * texts[CAPACITY] + 1)


@inline
def located(texts: Pointer, word: int) -> tuple[int, int]:
    """The address of a text, and its size in bytes."""
    entries = entries_of(texts)
    return texts[BYTES] + entries[2 * word], entries[2 * word + 2] - entries[2 * word]


@inline
def used_bytes(texts: Pointer) -> int:
    """The size of all the texts together."""
    return entries_of(texts)[2 * texts[COUNT]]


@inline
def starts_code_point(byte: int) -> bool:
    """Whether a byte of UTF-8 is the first of its code point."""
    return byte & 0xC0 != 0x80


@routine
def common_prefix(first: int, second: int, size: int) -> int:
    """How many of `size` bytes agree at two addresses."""
    x, y, same = bytes_at(first, size), bytes_at(second, size), 0
    while same + 8 <= size and word_in(first + same) == word_in(second + same):
        same += 8
    while same < size and x[same] == y[same]:
        same += 1
    return same


@inline
def _hash(address: int, size: int) -> int:
    state, last, text = size, 0, bytes_at(address, size)
    for place in range(0, size - 8, 8):
        state = mixed(state, word_in(address + place))
    if size < 8:
        for place in range(size):
            last = last << 8 | text[place]
    return mixed(mixed(state, 0), last if size < 8 else word_in(address + size - 8))


@routine
def intern_batch(texts: Pointer, addresses: Pointer, sizes: Pointer, count: int) -> None:
    """Replace each address by its text's word. There must be room for all, which may lie in order within that room."""
    hashes, bits = words_at(stack_address(BATCH), BATCH), texts[BITS]
    slots, entries, store = words_at(texts[SLOTS], 1 << bits), entries_of(texts), bytes_at(texts[BYTES], texts[ROOM])
    for i in range(count):
        hashes[i] = _hash(addresses[i], sizes[i])
        prefetch(texts[SLOTS] + 8 * home(hashes[i], bits))
    for i in range(count):
        slot, size = home(hashes[i], bits), sizes[i]
        while slots[slot]:
            if may_hold(slots[slot], hashes[i]):
                address, other_size = located(texts, number_in(slots[slot]))
                if other_size == size and common_prefix(address, addresses[i], size) == size:
                    break
            slot = slot + 1 & (1 << bits) - 1
        if not slots[slot]:
            word, source, points = texts[COUNT], bytes_at(addresses[i], size), 0
            start = entries[2 * word]
            for place in range(size):
                points += starts_code_point(source[place])
                store[start + place] = source[place]
            entries[2 * word + 1], entries[2 * word + 2] = points, start + size
            slots[slot], texts[COUNT] = entry_of(hashes[i], word), word + 1
        addresses[i] = number_in(slots[slot])


@inline
def has_room(texts: Pointer, count: int, size: int) -> bool:
    """Whether `count` more texts of `size` bytes in all would fit."""
    return texts[COUNT] + count <= texts[CAPACITY] and used_bytes(texts) + size <= texts[ROOM]


@lean_kernel
def intern_all(header: Array, addresses: Array, sizes: Array, done: int) -> int:
    """Replace `addresses[done:]` by words until the store is full. Returns how far it got."""
    texts = words(header)
    while done < len(sizes):
        count, size = min(BATCH, len(sizes) - done), 0
        for i in range(count):
            size += sizes[done + i]
        if not has_room(texts, count, size):
            break
        batch = words_at(int64(addresses.ctypes.data) + 8 * done, count)
        intern_batch(texts, batch, words_at(int64(sizes.ctypes.data) + 8 * done, count), count)
        done += count
    return done


@lean_kernel
def sorting_keys(header: Array, chosen: Array, skipped: int, keys: Array) -> None:
    """For each text, the KEY_BYTES bytes after `skipped` and then how many are left, up to one more than those."""
    for i in range(len(chosen)):
        address, size = located(words(header), chosen[i])
        text, key = bytes_at(address, size), 0
        for place in range(skipped, skipped + KEY_BYTES):
            key = key << 8 | (text[place] if place < size else 0)
        keys[i] = key << 4 | min(size - skipped, KEY_BYTES + 1)


@lean_kernel
def gather(header: Array, chosen: Array, target: Array) -> None:
    """Lay the bytes of some texts end to end."""
    start = 0
    for word in chosen:
        address, size = located(words(header), word)
        text = bytes_at(address, size)
        for place in range(size):
            target[start + place] = text[place]
        start += size
