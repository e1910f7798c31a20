"""Functions, predicates and attributes that programs can call: the built-in ones and those written by users."""
