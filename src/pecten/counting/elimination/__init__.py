"""Variable elimination along a tree decomposition, for networks, formulas and derivation graphs."""
