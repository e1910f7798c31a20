"""Seeded changes to small valid inputs."""

import gzip
import io
import re
import zipfile

import numpy as np

TOKEN = re.compile(rb'"[^"\n]*"|\d+(?:\.\d+)?|\w+|\s+|.', re.DOTALL)
NUMBERS = b"0 1 -1 2 3 -0 +1 00 33 65 256 65536 2147483647 2147483648 -2147483648 4294967296 19999999 9999999".split()
NUMBERS += b"9223372036854775808 1e400 1e-400 1e999999 1/0 0/0 0.5 1.5 -0.5 nan inf 1_0 0x10 1. .5".split()
NUMBERS += [b"9" * 40, b"9" * 5000, b"0." + b"1" * 5000]
ODDITIES = [each.encode() for each in "\0\t\r\n\x0b\x0c\x1a\x1c\x85\xa0\u2028\ufeff\"'\\()[]{}<>,;:=%#é²٣ßİ😀"]
ODDITIES += [b"\xff", b"\xc3", b"\xed\xa0\x80", b"/*", b"//", b'"""']
LONG = 30_000  # Enough repeats that quadratic work takes longer than a case may.


def mutated(random, sample, samples):
    """`sample` after a few changes, which may borrow from the other `samples`."""
    if sample.startswith(b"PK") and random.random() < 0.85:
        return _in_archive(random, sample)
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 6])):
        sample = random.choice(_CHANGES)(random, sample, random.choice(samples))
    return _in_bytes(random, gzip.compress(sample, mtime=0), b"") if random.random() < 0.005 else sample


def _in_bytes(random, data, _):
    at = random.randint(0, len(data))
    return (
        data[:at]
        + random.choice([b"", random.randbytes(1), random.choice(ODDITIES)])
        + data[at + random.randrange(2) :]
    )


def _cut(random, data, _):
    return data[: random.randint(0, len(data))]


def _kind(token):
    return token[:1].isdigit(), token[:1].isalpha(), token[:1].isupper(), token[:1] == b'"', token.isspace()


def _in_tokens(random, data, other):
    """Mostly by a token of the same kind, which gets past the syntax to what lies behind it."""
    tokens, foreign = TOKEN.findall(data) or [b""], TOKEN.findall(other) or [b""]
    at = random.choice([place for place, token in enumerate(tokens) if not token.isspace()] or [0])
    alike = [token for token in random.choice([tokens, foreign]) if _kind(token) == _kind(tokens[at])]
    if tokens[at].isdigit() or b"." in tokens[at]:
        alike = random.choice([alike, NUMBERS])
    tokens[at] = random.choice(alike if alike and random.random() < 0.8 else [b"", b"_", random.choice(foreign)])
    return b"".join(tokens)


def _splice(random, data, other):
    tokens, foreign = TOKEN.findall(data), TOKEN.findall(other)
    at, start = random.randint(0, len(tokens)), random.randint(0, len(foreign))
    tokens[at : at + random.randrange(6)] = foreign[start : start + random.randrange(10)]
    return b"".join(tokens)


def _in_lines(random, data, other):
    lines = data.split(b"\n")
    line = random.choice(random.choice([lines, other.split(b"\n")]))
    at = random.randrange(len(lines))
    lines[at : at + random.randrange(2)] = [line] * random.randrange(2)
    return b"\n".join(lines)


def _repeat(random, data, _):
    tokens = TOKEN.findall(data)
    at = random.randint(0, len(tokens))
    piece = b"".join(tokens[at : at + random.randint(1, 8)])[:40]
    times = LONG if len(data) < LONG and random.random() < 0.01 else random.choice([2, 3, 9, 40])
    return b"".join([*tokens[:at], piece * times, *tokens[at:]])


_CHANGES = [_in_bytes, _in_bytes, _cut, *[_in_tokens] * 8, _splice, _splice, _in_lines, _in_lines, _in_lines, _repeat]


def _in_archive(random, data):
    """A change to one member, under a correct checksum."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, packed = random.choice(sorted(members)), io.BytesIO()
    if random.random() < 0.05:
        del members[name]
    elif not name.endswith(".npy"):
        members[name] = _in_tokens(random, members[name], b'null true [] {} "" [[]] 0.5')
    elif random.random() < 0.2:
        members[name] = _in_tokens(random, members[name][:100], b"'|O' '<U9' '>i8' True") + members[name][100:]
    else:
        np.save(changed := io.BytesIO(), _in_array(random, np.load(io.BytesIO(members[name]))))
        members[name] = changed.getvalue()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()


def _in_array(random, array):
    if array.dtype.kind == "U":
        return np.array(_in_tokens(random, str(array).encode(), b"").decode(errors="replace"))
    if array.size and random.random() < 0.7:
        value = random.choice([-3, -2, -1, 0, 1, 2, 5, 70, 2**31 - 1, -(2**31), random.choice(array.ravel().tolist())])
        array = array.copy()
        array.flat[random.randrange(array.size)] = np.array(value).astype(array.dtype)
        return array
    flat, table = array.ravel(), np.atleast_2d(array)
    shapes = [flat, flat[:0], flat[1:], table[1:], table[:, 1:], table.T, array[None], np.array(1)]
    return random.choice([*shapes, array + 0.5, array + np.nan, array.astype(np.int64) + 2**32, array.astype(str)])
