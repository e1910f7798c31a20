"""How users' functions and predicates are called, and what becomes of their results and errors."""
