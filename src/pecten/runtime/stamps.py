"""Noticing that a file has changed since it was read."""

import hashlib
import os
import time
from pathlib import Path

# A file system's clock ticks coarsely, so a file as young as this can change again and keep its time.
RECENT_NANOSECONDS = 3 * 10**9


class FileStamp:
    """Make it before the file, or the folder of files, is read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        self._status = self._read_status()
        self._digest = self._read_digest() if self._is_recent() else None

    def is_current(self) -> bool:
        """Whether the file is still as it was."""
        if self._read_status() != self._status:
            return False
        if self._digest is not None:
            has_settled = not self._is_recent()
            if self._read_digest() != self._digest:
                return False
            if has_settled:
                self._digest = None
        return True

    def _files(self) -> list[Path]:
        path = Path(self._path)
        return [each for each in (sorted(path.rglob("*")) if path.is_dir() else [path]) if each.is_file()]

    def _read_status(self) -> list[tuple[int, int, int]]:
        return [(each.st_mtime_ns, each.st_size, each.st_ino) for each in map(os.stat, self._files())]

    def _is_recent(self) -> bool:
        return any(abs(time.time_ns() - written) < RECENT_NANOSECONDS for written, _, _ in self._status)

    def _read_digest(self) -> list[bytes]:
        digests = []
        for path in self._files():
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        return digests
