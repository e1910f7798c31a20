"""A progress line on standard error that appears only once work has proved to be long."""

import sys
from typing import Any, Self

from pecten.runtime.jit import is_watched, working_clock

QUIET_SECONDS = 2.0
LOG_SECONDS = 10.0


class Progress:
    """A live bar on a terminal or in a notebook; elsewhere a plain line every ten seconds.

    The time that goes into compiling kernels does not count, since it is not this work that is slow.
    """

    def __init__(self, label: str, total: float | None = None) -> None:
        self.label, self.total = label, total
        self.started = working_clock()
        self._next_line = self.started + LOG_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def is_due(self) -> bool:
        """Whether the work has taken long enough to be shown. Ask before making a costly `detail`."""
        return working_clock() - self.started >= QUIET_SECONDS

    def update(self, done: float = 0, detail: str = "") -> None:
        """Show that `done` of the total is finished."""
        if not self.is_due():
            return
        now = working_clock()
        if is_watched():
            self._draw(done, detail)
        elif now >= self._next_line:
            self._next_line = now + LOG_SECONDS
            share = f"{done / self.total:.0%}" if self.total else ""
            parts = (share, detail, f"{now - self.started:.0f} s")
            print(f"{self.label}: {', '.join(filter(None, parts))}", file=sys.stderr, flush=True)

    def _draw(self, done: float, detail: str) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(self.label, total=self.total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, description=f"{self.label} {detail}")
