"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """Those that it may run on, or fewer if a container's quota pays for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    for folder, files in _cgroups(root):
        with suppress(OSError, ValueError):  # No quota is no file, "max" or -1.
            quota, period = map(int, " ".join((folder / it).read_text() for it in files).split())
            if quota > 0:
                yield math.ceil(quota / period)


def _cgroups(root: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """This process's cgroups and those above them, each with the files that hold its quota.

    A container may see its own cgroup at the top of the mount, whatever path /proc gives.
    """
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):  # Version 2 names none.
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            own = PurePosixPath(path.lstrip("/"))
            for each in own, *own.parents:
                yield root / "sys/fs/cgroup" / controllers / each, files
