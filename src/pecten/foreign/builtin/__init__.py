"""The functions, predicates and operators that the language comes with."""
