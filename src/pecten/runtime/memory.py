"""How much more memory this process may really use."""

import sys
from pathlib import Path

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """Bytes left under the tightest of the machine, the container and the process's own limits."""
    import psutil

    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    for path in map(Path, CGROUP_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            room.append(int(limit) - used.rss)
    if sys.platform == "linux":
        import resource

        for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (soft := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(soft - taken)
    return max(0, min(room))
