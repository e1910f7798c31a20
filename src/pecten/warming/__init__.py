"""Compiles every kernel ahead of its use, by running small sample jobs in several processes.

A kernel is compiled for the types of its arguments, so the jobs go through the same calls as real work does.
"""

from pecten.warming import counting, engine, exact, layers, proofs, rules, semirings
from pecten.warming.jobs import Job, with_prerequisites
from pecten.warming.processes import Kernels, run_jobs

# Long chains of jobs come first, so that the processes finish together.
AREAS: dict[str, list[Job]] = {
    "engine": engine.JOBS,
    "counting": counting.JOBS,
    "exact": exact.JOBS,
    "rules": rules.JOBS,
    "proofs": proofs.JOBS,
    "semirings": semirings.JOBS,
    "layers": layers.JOBS,
}
