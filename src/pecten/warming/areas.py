"""All the jobs, by the names that `pecten warm` takes."""

from pecten.warming import counting, engine, exact, layers, proofs, rules, semirings
from pecten.warming.jobs import Job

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
