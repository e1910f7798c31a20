"""Why an atom holds, or does not.

`explainer` runs the program with `witnesses` of its rules, and asks `proofs` for the best trees or `failures` for
the nearest miss. The result is the plain data of `model`, which `explanation` shows by `text` and `picture`.
"""
