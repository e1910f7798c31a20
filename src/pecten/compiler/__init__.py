"""Syntax trees to a typed, stratified plan.

`Program.extended` takes items through `lowering` as they are added: `declarations`, `facts` and `rules` make them
flat while `inference` solves their types, and `branches` turns bodies into clauses whose variables `binding` has
checked. `checks` finds what shows only once the types are chosen. `plan.make_plan` runs the `passes` that need the
whole program: `demand`, `creation` and `strata`. `samples` rewrites a plan to run a whole batch at once.
"""
