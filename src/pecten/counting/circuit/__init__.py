"""The one circuit format that every compiler writes, and its evaluation."""

from pecten.counting.circuit.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
