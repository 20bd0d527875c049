"""Other startds on this host, such as pilots, whose jobs draw on the same memory as ours.

Each hook announces two figures to the others: the RAM that its slots stand for, and what its jobs
use beyond their requests. The hooks may share no user and no folder, but /proc/locks shows anyone
every file lock, with the pid of its holder. So a hook locks a range of an empty file of its own,
and the start and the length of that range are the figures.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Collection, Mapping
from typing import BinaryIO, NamedTuple

from ..linux import cgroup, processes
from ..linux.jobs import JobSensor
from ..linux.kernel import Kernel
from ..linux.node import NodeReading

# Ranges start this far into the file, where no other program's do. A new format needs another.
_FORMAT_1 = 1 << 61
_LARGEST_MIB = 1 << 32
_LOCK = re.compile(rb"(?m)^\d+: POSIX +ADVISORY +WRITE +(\d+) \S+ (\d{19}) (\d{19})$")


class Figures(NamedTuple):
    slots_mib: int  # The RAM that the startd's slots stand for.
    overrun_mib: int


class Peers(NamedTuple):
    """The other startds, taken together."""

    slots_mib: int
    used_mib: int  # What their jobs use, each up to its request.
    share_our_limit: bool = False  # They are inside the cgroup whose limit is our node's size.
    processes: int = 0  # How many their jobs have.


class Announcer:
    def __init__(self) -> None:
        self._figures: Figures | None = None
        self._file: BinaryIO | None = None

    def announce(self, figures: Figures) -> None:
        if figures == self._figures:
            return
        file = os.fdopen(os.memfd_create("memwatch-figures"), "wb", buffering=0)
        start, length = _FORMAT_1 + figures.slots_mib, 1 + figures.overrun_mib
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
        # The old lock is given up last, so that there is no moment without one.
        if self._file:
            self._file.close()
        self._file, self._figures = file, figures


class PeerSensor:
    def __init__(self, kernel: Kernel, own: JobSensor, startd_pid: int | str) -> None:
        self._kernel, self._own = kernel, own
        self._own_uid = processes.real_uid(kernel, startd_pid)
        self._figures_by_startd: dict[int, Figures] = {}  # These outlast a restart of its hook.
        self._watched: Collection[int] = ()
        self._their_jobs: JobSensor | None = None

    def read(self, node: NodeReading, own_slots_mib: int) -> Peers | None:
        """The startds that our jobs' last reading found. One without the plugin is outside use."""
        self._note_figures(self._own.families.other_startds)
        inside = {pid for pid in self._figures_by_startd if self._is_within(pid, node.cgroup_path)}
        startds = inside or set(self._figures_by_startd)
        if startds != self._watched:
            self._watched = startds
            self._their_jobs = JobSensor(self._kernel, startds) if startds else None
        whole = node.host or node.memory
        if not (self._their_jobs and whole):
            return None
        jobs = self._their_jobs.read(node.huge_anon_kib).jobs
        used_mib = sum(job.used_kib for job in jobs) // 1024
        overrun_mib = sum(self._figures_by_startd[pid].overrun_mib for pid in startds)
        return Peers(
            slots_mib=self._believed_slots_mib(startds, whole.ram_mib, own_slots_mib),
            used_mib=max(used_mib - overrun_mib, 0),
            share_our_limit=bool(inside),
            processes=sum(job.processes for job in jobs),
        )

    def _note_figures(self, children_by_startd: Mapping[int, Collection[int]]) -> None:
        announced = _announced(self._kernel) if children_by_startd else {}
        known, self._figures_by_startd = self._figures_by_startd, {}
        for startd, children in children_by_startd.items():
            of_hooks = (announced[child] for child in children if child in announced)
            if figures := next(of_hooks, known.get(startd)):
                self._figures_by_startd[startd] = figures

    def _believed_slots_mib(self, startds: Collection[int], ram_mib: int, own_mib: int) -> int:
        """Their slots' RAM. Anyone can start a startd, so root's gives up at most half to those."""
        trusted_mib = others_mib = 0
        for pid in startds:
            slots_mib = min(self._figures_by_startd[pid].slots_mib, ram_mib)
            if self._own_uid == 0 and processes.real_uid(self._kernel, pid) != 0:
                others_mib += slots_mib
            else:
                trusted_mib += slots_mib
        return trusted_mib + min(others_mib, own_mib)

    def _is_within(self, pid: int, limited_path: str | None) -> bool:
        if limited_path is None:
            return False
        found = cgroup.of_process(self._kernel, self._own.mounts, pid)
        return found is not None and f"{found.path}/".startswith(f"{limited_path.rstrip('/')}/")


def _announced(kernel: Kernel) -> dict[int, Figures]:
    """Each hook's figures, by its pid."""
    return {
        int(pid): Figures(int(first) - _FORMAT_1, int(last) - int(first))
        for pid, first, last in _LOCK.findall(kernel.read_or_empty("/proc/locks"))
        if 0 < int(first) - _FORMAT_1 < _LARGEST_MIB
    }
