"""Syntax trees to a typed, stratified plan.

`program.extend` takes items through the front passes as they are added: `declarations`, `facts` and `rules`
lower them while `inference` solves their types, and `branches` turns bodies into clauses whose variables
`binding` has checked. `plan.make_plan` runs the passes that need the whole program: `demand`, `creation` and
`strata`. `samples` rewrites a plan to run a whole batch at once.
"""
