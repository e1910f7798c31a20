"""How much more memory this process may really use."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROC = Path("/proc/self")
_NO_LIMIT = 1 << 60  # Version 1 writes a huge number where version 2 writes `max`.


class _CgroupFiles(NamedTuple):
    """The names under which one version of control groups reports on memory."""

    limits: tuple[str, ...]
    usage: str
    cache: str  # A pattern for the lines of `memory.stat` that count files' pages, which the kernel can drop.


_VERSIONS = {
    "cgroup2": _CgroupFiles(("memory.max", "memory.high"), "memory.current", "(?:in)?active_file"),
    "cgroup": _CgroupFiles(("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_(?:in)?active_file"),
}


def available_memory() -> int:
    """Bytes left under the tightest limit of the machine, the container, the batch job and the process itself."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        import resource

        used = psutil.Process().memory_info()
        for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (soft := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(soft - taken)
        with suppress(OSError):
            for folder, files in _cgroups():
                room += _room_in(folder, files, used.rss)
    return max(0, min(room))


def _cgroups() -> Iterator[tuple[Path, _CgroupFiles]]:
    """The folder of each control group that holds this process, from its own outwards. Slurm limits an outer one."""
    paths = {}
    for line in (PROC / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    mounts = (PROC / "mountinfo").read_text(errors="replace")
    for root, mount, version, options in re.findall(r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", mounts):
        if version in paths and (version == "cgroup2" or "memory" in options.split(",")):
            # A container has its own group mounted, and not the root.
            own = paths[version].relative_to(root) if paths[version].is_relative_to(root) else PurePosixPath()
            for group in (own, *own.parents):
                yield Path(mount, group), _VERSIONS[version]


def _room_in(folder: Path, files: _CgroupFiles, own_use: int) -> list[int]:
    """What each of a group's limits leaves. Its other processes, such as data loaders, count against them too."""
    limits = [limit for name in files.limits if (limit := _number_in(folder / name, _NO_LIMIT)) < _NO_LIMIT]
    if not limits:
        return []
    used = _number_in(folder / files.usage, own_use)
    with suppress(OSError):
        used -= sum(map(int, re.findall(rf"(?m)^{files.cache} (\d+)$", (folder / "memory.stat").read_text())))
    return [limit - used for limit in limits]


def _number_in(path: Path, otherwise: int) -> int:
    try:
        return int(path.read_text())
    except (OSError, ValueError):
        return otherwise
