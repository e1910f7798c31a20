"""The exact value of a circuit whose leaves all weigh 1, in integers of any length."""

import decimal

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.runtime.jit import Array, lean_kernel, uint64

STEPS_PER_CALL = 50_000_000
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)


def exact_count(circuit: Circuit, budget: Budget) -> int:
    first, root = FIRST_LEAF + circuit.leaves, circuit.roots[0]
    ends = np.empty(circuit.slots + 1, np.int64)
    ends[0], ends[1 : first + 1] = 0, np.arange(first)
    digits = np.empty(2 * circuit.slots + 64, np.uint32)
    digits[: first - 1] = 1
    done = 0
    while done < circuit.nodes:
        before, done = done, _evaluate(circuit.starts, circuit.left, circuit.right, first, ends, digits, done)
        if done == before:
            if not budget.allows(3 * digits.nbytes):
                raise budget.out_of_memory("adding up the count", "count approximately")
            digits = np.concatenate([digits, np.empty_like(digits)])
        budget.check_time("adding up the count", "count approximately")
    return int.from_bytes(digits[ends[root] : ends[root + 1]].astype("<u4").tobytes(), "little")


def as_decimal(value: int) -> decimal.Decimal:
    """`Decimal(value)` in less than quadratic time. It prints at any length, which an `int` refuses to do."""
    half = value.bit_length() // 2
    if half < 2000:
        return decimal.Decimal(value)
    return _EXACT.fma(as_decimal(value >> half), _EXACT.power(2, half), as_decimal(value & ((1 << half) - 1)))


@lean_kernel
def _evaluate(starts: Array, left: Array, right: Array, first: int, ends: Array, digits: Array, done: int) -> int:
    """Go on from node `done` while there is room and time. Slot s is `digits[ends[s]:ends[s + 1]]`, in base 2**32."""
    steps = 0
    for node in range(done, len(starts) - 1):
        out, length = ends[first + node], 0
        for edge in range(starts[node], starts[node + 1]):
            length = max(length, ends[left[edge] + 1] - ends[left[edge]] + ends[right[edge] + 1] - ends[right[edge]])
        length += 1
        if out + length > len(digits) or steps > STEPS_PER_CALL:
            return node
        for at in range(out, out + length):
            digits[at] = 0
        for edge in range(starts[node], starts[node + 1]):
            begin, end = ends[right[edge]], ends[right[edge] + 1]
            for place in range(ends[left[edge] + 1] - ends[left[edge]]):
                digit, carry, at = uint64(digits[ends[left[edge]] + place]), uint64(0), out + place
                if digit:
                    steps += 4 + end - begin
                    for other in range(begin, end):
                        carry += digit * uint64(digits[other]) + uint64(digits[at])
                        digits[at], carry, at = carry, carry >> uint64(32), at + 1
                    while carry:
                        carry += uint64(digits[at])
                        digits[at], carry, at = carry, carry >> uint64(32), at + 1
        while length and not digits[out + length - 1]:
            length -= 1
        ends[first + node + 1] = out + length
    return len(starts) - 1
