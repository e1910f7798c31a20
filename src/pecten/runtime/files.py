"""Writing files so that a kill or a full disk leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pecten.errors import data_error


def check_output(path: str | os.PathLike[str] | None, *inputs: str | None) -> None:
    """Refuse, before long work and not after it, an output that cannot be written or that would destroy an input."""
    if path is None:
        return
    if os.path.exists(path) and any(each and os.path.exists(each) and os.path.samefile(path, each) for each in inputs):
        raise data_error("cannot-write", f"{path} is also an input", "choose another name for the output")
    is_stream = os.path.exists(path) and not os.path.isfile(path)
    if os.path.isdir(path) or not (is_stream or os.access(os.path.dirname(os.path.realpath(path)), os.W_OK)):
        raise data_error("cannot-write", f"cannot write {path}", "name a file in a folder that exists and is writable")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device must not be replaced.
            with open(path, "wb") as stream:
                yield stream
            return
        try:
            with open(draft, "xb") as file:
                if target.exists():  # First, so that what is private is never open to others.
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        raise data_error("cannot-write", message, "check that the folder exists, is writable and has room") from error
