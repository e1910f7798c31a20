"""The kinds of node in a derivation graph.

A node is an input, or the ⊕ of its derivations. A derivation is the ⊗ of exactly two nodes: a longer one goes
through PRODUCT nodes, and a shorter one is filled up with TRUE.
"""

FALSE, TRUE = 0, 1

# A node's kind is the number of its input variable, or one of these.
OR = -1  # A tuple.
SUM = -2  # A partial sum within one rule, which is never clamped.
PRODUCT = -3  # A partial product within one derivation.
NOT = -4  # The negation of its one derivation's left node.
STORED = -5  # TRUE unless the provenance discards its one derivation's left node, and then FALSE.
