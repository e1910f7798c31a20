"""The exact probability of a set of proofs, and its partial derivatives.

A partial derivative is three words: the root's slot, the variable, and the bits of a float64.
Free literals are ignored: a proof that was kept is consistent, and any consistent choice counts.
"""

import math

import numpy as np

from pecten.provenance.base import UNDERFLOW
from pecten.provenance.proofs.store import CODE, DECIDED, FREE, LIST, NEXT, SET_WORDS, literals_at, set_at
from pecten.runtime.intrinsics.lanes import any_of, filled
from pecten.runtime.jit import Array, inline, int64, kernel, lean_kernel
from pecten.runtime.pointers import Pointer, is_set, reals, words
from pecten.runtime.structures.growth import at_least
from pecten.runtime.structures.slots import mixed

FEW = 5
SUBSETS = 1 << FEW
MAX_STATE_WORDS = 1 << 26
_ACCEPT = -1


def counting_words(variables: int) -> int:
    """The size of the scratch array of `count_few`, which must start with -1 at the number of each group."""
    return 7 * variables + 4 * SUBSETS + 2 * FEW


@inline
def count_apart(
    store: Pointer, first: int, weights: Pointer, grouped: bool, gradient: bool, scratch: Array, out: Array, slot: int
) -> tuple[float, int]:
    """The commonest case of `count_few`, and the same result: no two literals belong to one group."""
    floats, written, derivatives = reals(scratch), words(out), reals(out)
    chances, proof, proofs, seen = len(scratch) - FEW, first, 0, filled(0, SET_WORDS)
    while proof:
        if proofs == FEW or any_of(seen & set_at(store, proof + DECIDED)):
            return 0.0, -1
        chance = 1.0
        for i in literals_at(store, store[proof + LIST]):
            weight = weights[(store[i] & CODE) >> 1]
            chance *= 1.0 - weight if store[i] & 1 else weight
            if store[i] & FREE or (grouped and store[i] & 1):  # Negations within a group decide different variables.
                return 0.0, -1
        if chance < UNDERFLOW:
            return 0.0, -1
        floats[chances + proofs], seen = chance, seen | set_at(store, proof + DECIDED)
        proof, proofs = store[proof + NEXT], proofs + 1
    total, count, proof = 0.0, 0, first
    for own in range(proofs):
        total += (1.0 - total) * floats[chances + own]
        if not gradient:
            continue
        alone = floats[chances + own]
        for other in range(proofs):
            alone *= 1.0 if other == own else 1.0 - floats[chances + other]
        for i in literals_at(store, store[proof + LIST]):
            variable = (store[i] & CODE) >> 1
            written[3 * count], written[3 * count + 1] = slot, variable
            derivatives[3 * count + 2] = alone / (weights[variable] - (store[i] & 1))
            count += 1
        proof = store[proof + NEXT]
    return total, count


@inline
def count_few(
    store: Pointer, proof: int, weights: Pointer, scratch: Array, variables: int, out: Array, slot: int
) -> tuple[float, int]:
    """Inclusion and exclusion over at most FEW proofs. Returns (probability, derivatives written), or -1 for those.

    Literals that occur in the same proofs are multiplied once. It declines zero weights, and groups whose
    literals overlap without contradicting each other.
    """
    ints, floats, written = words(scratch), reals(scratch), words(out)
    factors, gradients, patterns = variables, variables + SUBSETS, variables + 2 * SUBSETS
    clashes, entries = variables + 4 * SUBSETS, variables + 4 * SUBSETS + FEW
    end, proofs, simple = entries, 0, True
    # An entry is (literal, the proofs that hold it, the previous entry of its group).
    while proof and proofs < FEW:
        ints[clashes + proofs] = 0
        for i in literals_at(store, store[proof + LIST]):
            literal = store[i]
            if literal & FREE:
                continue
            entry, found = ints[literal >> 32], False
            while entry >= 0:
                other = ints[entry]
                if other == literal:
                    ints[entry + 1] |= 1 << proofs
                    found = True
                elif other == literal ^ 1 or not (other | literal) & 1:
                    ints[clashes + proofs] |= ints[entry + 1]
                else:
                    simple = False
                entry = ints[entry + 2]
            if not found:
                ints[end], ints[end + 1], ints[end + 2] = literal, 1 << proofs, ints[literal >> 32]
                ints[literal >> 32] = end
                end += 3
        proofs, proof = proofs + 1, store[proof + NEXT]
    for subset in range(1 << proofs):
        floats[factors + subset] = -1.0
    distinct, product = 0, 1.0
    for entry in range(entries, end, 3):
        literal, pattern = ints[entry], ints[entry + 1]
        ints[literal >> 32] = -1
        weight = weights[(literal & CODE) >> 1]
        weight = max(1.0 - weight if literal & 1 else weight, 0.0)
        if floats[factors + pattern] < 0:
            ints[patterns + distinct], floats[factors + pattern], floats[gradients + pattern] = pattern, 1.0, 0.0
            distinct += 1
        floats[factors + pattern] *= weight
        floats[entry + 2] = weight
        product *= weight
    if proof or not simple or product < UNDERFLOW:
        return 0.0, -1
    total = 0.0
    for subset in range(1, 1 << proofs):
        term = -1.0
        for i in range(proofs):
            if subset >> i & 1:
                term = 0.0 if ints[clashes + i] & subset else -term
        for i in range(distinct):
            term *= floats[factors + ints[patterns + i]] if ints[patterns + i] & subset else 1.0
        for i in range(distinct):
            floats[gradients + ints[patterns + i]] += term if ints[patterns + i] & subset else 0.0
        total += term
    count, derivatives = 0, reals(out)
    for entry in range(entries, end, 3):
        gradient = floats[gradients + ints[entry + 1]] / floats[entry + 2]
        written[3 * count], written[3 * count + 1] = slot, (ints[entry] & CODE) >> 1
        derivatives[3 * count + 2] = -gradient if ints[entry] & 1 else gradient
        count += 1
    return min(max(total, 0.0), 1.0), count


@inline
def _plus(a: float, b: float, log: bool) -> float:
    return np.logaddexp(a, b) if log else a + b


@kernel
def _diagram(width: int, offsets: Array, dead: Array, finished: Array, stop: Array) -> tuple[Array, int]:
    """A layered decision diagram, as edges (from, to, outcome), and its number of states; or -1 if it is too large.

    A state is the set of proofs that have not yet failed. Choice c has the outcomes `offsets[c]:offsets[c + 1]`.
    `dead[outcome]` are the proofs that it fails, and `finished[c]` those whose last choice is c.
    """
    states, edges, slots = np.empty(64 * width, np.int64), np.empty(192, np.int64), np.empty(64, np.int64)
    for i in range(width):
        states[i] = 0
        for choice in range(len(finished)):
            states[i] |= finished[choice, i]
    begin, count, used = 0, 1, int64(0)
    for choice in range(len(finished)):
        layer_end = count
        most = (layer_end - begin) * (offsets[choice + 1] - offsets[choice])
        if (count + most) * (width + 3) > MAX_STATE_WORDS or is_set(stop):
            return edges[:0], -1
        size = 4
        while size < 2 * most:
            size *= 2
        slots, states = at_least(slots, int64(0), size), at_least(states, count * width, (count + most) * width)
        edges = at_least(edges, used, used + 3 * most)
        slots[:size] = -1
        for state in range(begin, layer_end):
            for outcome in range(offsets[choice], offsets[choice + 1]):
                alive, holds, hashed = 0, 0, int64(0)
                for i in range(width):
                    states[count * width + i] = left = states[state * width + i] & ~dead[outcome, i]
                    alive, holds = alive | left, holds | left & finished[choice, i]
                    hashed = mixed(hashed, left)
                if not alive:
                    continue
                target, slot = _ACCEPT, hashed >> 32 & size - 1
                while not holds:
                    if slots[slot] < 0:
                        slots[slot] = count
                        count += 1
                    target, differs = slots[slot], 0
                    for i in range(width):
                        differs |= states[target * width + i] ^ (states[state * width + i] & ~dead[outcome, i])
                    if not differs:
                        break
                    slot = slot + 1 & size - 1
                edges[used], edges[used + 1], edges[used + 2] = state, target, outcome
                used += 3
        begin = layer_end
    return edges[:used], count


@kernel
def count_many(
    exported: Array, all_weights: Array, roots: int, log: bool, values: Array, out: Array, stop: Array
) -> int:
    """Count each exported set of proofs through a decision diagram. Returns the words written to `out`, or -1.

    Choices are decided in the order in which the proofs first mention them. With `log`, values and derivatives
    are those of the logarithm.
    """
    variables = all_weights.shape[1]
    choice_of, outcome_of = np.empty(variables, np.int64), np.empty(variables, np.int64)
    choice_of[:], outcome_of[:] = -1, -1
    zero, one = (-math.inf, 0.0) if log else (0.0, 1.0)
    at = written = 0
    while at < len(exported):
        slot, proofs, body = exported[at], exported[at + 1], at + 2
        weights, width = all_weights[slot // roots], (proofs + 63) // 64
        at = body
        for _ in range(proofs):
            at += 1 + exported[at]
        # Each variable is an outcome of its group's choice, and so is "none of these".
        offsets, mentioned = np.zeros(at - body + 2, np.int64), np.empty(at - body, np.int64)
        choices = count = 0
        place, certain = body, False
        for _ in range(proofs):
            decided = False
            for literal in exported[place + 1 : place + 1 + exported[place]]:
                if literal & FREE:
                    continue
                decided = True
                if choice_of[literal >> 32] < 0:
                    choice_of[literal >> 32], offsets[choices + 1] = choices, 1
                    choices += 1
                if outcome_of[(literal & CODE) >> 1] < 0:
                    outcome_of[(literal & CODE) >> 1], mentioned[count] = offsets[choice_of[literal >> 32] + 1], literal
                    offsets[choice_of[literal >> 32] + 1] += 1
                    count += 1
            place, certain = place + 1 + exported[place], certain or not decided
        for choice in range(choices):
            offsets[choice + 1] += offsets[choice]
        chances, dead = np.empty(offsets[choices]), np.zeros((offsets[choices], width), np.int64)
        finished = np.zeros((choices, width), np.int64)
        chances[:] = 1.0
        for literal in mentioned[:count]:
            variable, none = (literal & CODE) >> 1, offsets[choice_of[literal >> 32]]
            outcome_of[variable] += none
            chances[outcome_of[variable]] = weights[variable]
            chances[none] -= weights[variable]
        if log:
            for outcome in range(len(chances)):
                chances[outcome] = math.log(chances[outcome]) if chances[outcome] > 0 else zero
        place = body
        for proof in range(0 if certain else proofs):
            last = 0
            for literal in exported[place + 1 : place + 1 + exported[place]]:
                if not literal & FREE:
                    choice, own = choice_of[literal >> 32], outcome_of[(literal & CODE) >> 1]
                    last = max(last, choice)
                    for outcome in range(offsets[choice], offsets[choice + 1]):
                        if (outcome == own) == (literal & 1 == 1):
                            dead[outcome, proof >> 6] |= 1 << (proof & 63)
            finished[last, proof >> 6] |= 1 << (proof & 63)
            place += 1 + exported[place]
        edges, states = _diagram(width, offsets, dead, finished, stop)
        if states < 0:
            return -1
        reach, rest, gradients = np.empty(states + 1), np.empty(states + 1), np.zeros(len(chances))
        reach[:], rest[:] = zero, zero
        reach[0] = rest[_ACCEPT] = one
        for e in range(0, len(edges), 3):
            a, b = reach[edges[e]], chances[edges[e + 2]]
            reach[edges[e + 1]] = _plus(reach[edges[e + 1]], a + b if log else a * b, log)
        total = one if certain else reach[_ACCEPT]
        for e in range(len(edges) - 3, -1, -3):
            a, b, c = reach[edges[e]], chances[edges[e + 2]], rest[edges[e + 1]]
            rest[edges[e]] = _plus(rest[edges[e]], b + c if log else b * c, log)
            gradients[edges[e + 2]] += a * c if not log else math.exp(a + c - total) if total > zero else 0.0
        values[slot // roots, slot % roots] = min(max(total, zero), one)
        for literal in mentioned[:count]:
            variable = (literal & CODE) >> 1
            out[written], out[written + 1] = slot, variable
            reals(out)[written + 2] = gradients[outcome_of[variable]] - gradients[offsets[choice_of[literal >> 32]]]
            written += 3
        for literal in mentioned[:count]:
            choice_of[literal >> 32] = outcome_of[(literal & CODE) >> 1] = -1
    return written


@lean_kernel
def pull_back(partials: Array, seeds: Array, gradients: Array) -> None:
    """Add each partial derivative, times the seed of its root, to `gradients[sample, variable]`."""
    entries, derivatives, flat, roots = words(partials), reals(partials), reals(seeds), seeds.shape[1]
    slot = sample = -1
    for at in range(0, len(partials), 3):
        if entries[at] != slot:
            slot = entries[at]
            sample = slot // roots
        gradients[sample, entries[at + 1]] += flat[slot] * derivatives[at + 2]
