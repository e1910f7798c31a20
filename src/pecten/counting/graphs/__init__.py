"""Derivation graphs to circuits.

`structure` needs no search: it takes the nodes whose parts are proved independent or exclusive. For the rest, `choice`
picks among the `sweep`, elimination over `tables`, decision diagrams and the `search` of the model counter.
"""
