"""The front passes, which take each item of a program to flat, typed clauses as it is added."""
