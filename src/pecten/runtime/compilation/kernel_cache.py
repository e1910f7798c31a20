"""Compiled kernels on disk, each in one file that is named after all that it was compiled from.

Numba's own cache is not safe enough. It looks at one source file, so it runs stale code after a routine in another
file has changed. It writes an index and then a numbered file, so a kill, a full disk or a second process can pair a
signature with another's code. And it does not read a folder that it cannot write.
"""

import os
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

from pecten.errors import DataError
from pecten.runtime.compilation.fingerprints import fingerprint
from pecten.runtime.files import atomic_write

KEEP_OTHER_VERSIONS_SECONDS = 7 * 86_400
# By file name, the folder of each kernel that this process has loaded or compiled; None if it could not be kept.
LOCATIONS: dict[str, Path | None] = {}


def _folders(source: str) -> Iterator[Path]:
    """Where kernels are looked for. A new one goes into the first that can be written."""
    yield Path(numba.config.CACHE_DIR, "pecten") if numba.config.CACHE_DIR else Path(source).parent / "__pycache__"
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if home.is_absolute() and os.path.isdir(home.parent):
        yield home / "pecten"


def _private_folder(create: bool) -> Iterator[Path]:
    """The last resort. Loading a kernel runs it, so a folder that another user could have filled is passed over."""
    if hasattr(os, "getuid"):
        with suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"pecten-{os.getuid()}")
            if create:
                folder.mkdir(0o700, exist_ok=True)
            found = folder.lstat()
            if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
                yield folder


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


class KernelCache:
    """The compiled forms of one kernel. A file that is missing, damaged or unwritable costs only time."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._package = function.__module__.partition(".")[0]
        name = f"{function.__module__}.{function.__name__}"
        self._family = f"{name}.{sys.implementation.cache_tag}{'-checked' if numba.config.BOUNDSCHECK else ''}"

    @property
    def cache_path(self) -> str:
        """The first folder that is searched."""
        return str(next(self._places()))

    def _places(self, create: bool = False) -> Iterator[Path]:
        yield from _folders(self._function.__code__.co_filename)
        yield from _private_folder(create)

    def _name(self, signature: Any, target: str) -> str:
        """FAMILY.VERSION.VARIANT.kernel. The values that a closure holds make variants, as signatures do."""
        function = self._function
        shared, own = (function.__code__, function) if function.__closure__ else (function, None)
        version = fingerprint((shared, numba.__version__, np.__version__), self._package)
        return f"{self._family}.{version}.{fingerprint((own, tuple(signature), target), self._package)}.kernel"

    def load(self, signature: Any, target: str) -> bytes | None:
        """What `save` wrote for this signature and target, from the first folder that has it whole."""
        name = self._name(signature, target)
        for folder in self._places():
            try:
                stored = (folder / name).read_bytes()
            except OSError:
                continue
            if len(stored) > 4 and stored[:4] == _checksum(stored[4:]):
                LOCATIONS[name] = folder
                return stored[4:]
        return None

    def save(self, signature: Any, target: str, data: bytes | None) -> None:
        """Write a compiled form into the first folder that takes it. None stands for one that cannot be kept."""
        name = self._name(signature, target)
        LOCATIONS[name] = None
        if data is None:
            return
        for folder in self._places(create=True):
            with suppress(OSError, DataError):
                folder.mkdir(parents=True, exist_ok=True)
                with atomic_write(folder / name) as file:
                    file.write(_checksum(data) + data)
                LOCATIONS[name] = folder
                self._drop_old_versions(folder, name.rsplit(".", 2)[0])
                return

    def _drop_old_versions(self, folder: Path, version: str) -> None:
        for path in folder.glob(f"{self._family}.*.kernel"):
            with suppress(OSError):
                is_old = time.time() - path.stat().st_mtime > KEEP_OTHER_VERSIONS_SECONDS
                if is_old and not path.name.startswith(version):
                    path.unlink()
