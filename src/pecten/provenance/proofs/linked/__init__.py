"""The search for proofs in large graphs, where a proof is only a pair of pointers to the two that it joins.

It keeps the same proofs as `search`, in a fraction of the memory, and in constant time for each where no fact can
repeat. It cannot negate a derived tuple, draw proofs, or aim at a few roots.
"""
