"""A piece of sample work, and the order among such pieces."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Job:
    """It waits for the jobs in `after`, whose kernels it also needs, so that no two processes compile the same one."""

    name: str
    run: Callable[[], object]
    after: tuple["Job", ...] = ()


def with_prerequisites(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, behind those that it waits for."""
    return list(dict.fromkeys(each for job in jobs for each in (*with_prerequisites(job.after), job)))
