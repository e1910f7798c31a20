"""The data structures that kernels share: growing arrays, hash slots, heaps, queues and sets."""
