"""Compiles graphs of gates, cyclic ones too, to ordered decision diagrams and on to circuits.

`compiler` tries the variable `orders` within a budget. Under each, `builder` goes through the `graph` gate by
gate in the `store`, and hands `linear` cycles and `regions` to the `frontier` method. `export` turns the result
into a circuit.
"""
