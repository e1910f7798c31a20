"""Programs and graphs with too many worlds to list, on which the ways of exact inference judge each other."""
