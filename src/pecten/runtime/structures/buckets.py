"""A queue of nodes by cost, in which nearly equal costs share a bucket and leave it in the order of their arrival.

A bucket is a chain of blocks, each of which has the place of the next and then some nodes.
"""

from typing import NamedTuple

import numpy as np

from pecten.runtime.jit import Array, inline, int64
from pecten.runtime.pointers import Pointer, word_of

# There are 2 ** FRACTION_BITS buckets between one power of two and the next.
FRACTION_BITS, LEAST_POWER, POWERS = 11, -20, 60
BUCKETS = POWERS << FRACTION_BITS
BLOCK = 32
# The first block has the chain of free blocks, the first block that was never used, and the number of nodes.
FREE, FRESH, LENGTH = range(3)


class BucketQueue(NamedTuple):
    """Both are int32."""

    ends: Pointer  # For each bucket, the place of its first node and that after its last, which is 0 if it has none.
    blocks: Pointer
    last_block: int


def queue_memory(nodes: int) -> tuple[Array, Array]:
    """The ends and the blocks of an empty queue, with room for about so many nodes."""
    blocks = np.empty(min(nodes + BLOCK * (BUCKETS + 2), (1 << 31) - 1), np.int32)
    blocks[FREE], blocks[FRESH], blocks[LENGTH] = 0, BLOCK, 0
    return np.zeros(2 * BUCKETS, np.int32), blocks


@inline
def bucket_of(cost: float) -> int:
    return min(max((word_of(cost) >> 52 - FRACTION_BITS) - (1023 + LEAST_POWER << FRACTION_BITS), 0), BUCKETS - 1)


@inline
def is_empty(queue: BucketQueue, bucket: int) -> bool:
    return queue.ends[2 * bucket + 1] == 0


@inline
def is_full(queue: BucketQueue) -> bool:
    return queue.blocks[FRESH] > queue.last_block


@inline
def push(queue: BucketQueue, bucket: int, node: int) -> None:
    """It does nothing once the queue is full."""
    ends, blocks = queue.ends, queue.blocks
    place = int64(ends[2 * bucket + 1])
    if place % BLOCK == 0:
        if is_full(queue):
            return
        block = int64(blocks[FREE])
        if block:
            blocks[FREE] = blocks[block]
        else:
            block = int64(blocks[FRESH])
            blocks[FRESH] += BLOCK
        if place:
            blocks[place - BLOCK] = block
        else:
            ends[2 * bucket] = block + 1
        place = block + 1
    blocks[place] = node
    blocks[LENGTH] += 1
    ends[2 * bucket + 1] = place + 1


@inline
def pop(queue: BucketQueue, bucket: int) -> int:
    """The first node of a bucket that has some."""
    ends, blocks = queue.ends, queue.blocks
    place = int64(ends[2 * bucket])
    block, is_last = place & ~(BLOCK - 1), place + 1 == ends[2 * bucket + 1]
    ends[2 * bucket] = place + 1
    blocks[LENGTH] -= 1
    if is_last:
        ends[2 * bucket + 1] = 0
    if is_last or place + 1 == block + BLOCK:
        ends[2 * bucket] = blocks[block] + 1
        blocks[block] = blocks[FREE]
        blocks[FREE] = block
    return int64(blocks[place])
