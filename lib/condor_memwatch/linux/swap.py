"""The swap that could take the jobs' pages out of RAM."""

from __future__ import annotations

import re
from collections.abc import Sequence

from . import cgroup
from .cgroup import Cgroup
from .jobs import JobReading
from .kernel import Kernel

# Each line has a path, a type, the size and the use in KiB, and a priority.
_AREA = re.compile(rb"(?m)^(\S+).*?\s(\d+)\s+(\d+)\s+-?\d+$")
_IN_RAM = re.compile(rb"(/dev)?/z?ram\d+")


def free_on_disk_mib(kernel: Kernel) -> int:
    """The free swap, but for zram, where data that does not compress takes as much RAM as ever."""
    areas = _AREA.findall(kernel.read_or_empty("/proc/swaps"))
    free_kib = (int(size) - int(used) for path, size, used in areas if not _IN_RAM.fullmatch(path))
    return max(sum(free_kib), 0) // 1024


class SwapSensor:
    def __init__(self, kernel: Kernel, mounts: list[cgroup.Mount]) -> None:
        self._kernel, self._mounts = kernel, mounts
        self._unlimited_keys: set[str] = set()  # A job's limits are set once, as it starts.

    def usable_mib(self, jobs: Sequence[JobReading]) -> int:
        """The swap that jobs may use. It is 0 if one's is limited, as by default from 24.7.3."""
        free_mib = free_on_disk_mib(self._kernel)
        if not free_mib:
            return 0
        # A job that is only starting may not have its limits yet.
        settled = {job.key: job for job in jobs if job.age_s >= 1}
        self._unlimited_keys &= settled.keys()
        for key in settled.keys() - self._unlimited_keys:
            own = settled[key].cgroup or cgroup.of_process(self._kernel, self._mounts, "self")
            if own and self._is_limited(own):
                return 0
            self._unlimited_keys.add(key)
        return free_mib if settled else 0

    def _is_limited(self, own: Cgroup) -> bool:
        """Whether its swap is limited. Version 1 limits only RAM and swap together."""
        paths = (f"{level.folder}/memory.swap.max" for level in own.lineage())
        return any(self._kernel.read_or_empty(path) not in (b"", b"max\n") for path in paths)
