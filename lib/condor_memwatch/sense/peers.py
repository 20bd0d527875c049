"""Other startds on this host, such as pilots, whose jobs draw on the same memory as ours.

They may run as other users, so each hook puts two figures where all can read them: in its process's
name. They are the RAM that its slots stand for, and what its jobs hold beyond their requests.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from . import cgroup, processes
from .jobs import JobSensor
from .kernel import Kernel
from .node import NodeReading

# The kernel keeps 15 characters of a name, so the figures are MiB in hexadecimal.
_NAME = re.compile(rb"mw([0-9a-f]{1,6})\+([0-9a-f]{1,6})")
_LARGEST_MIB = 0xFFFFFF


class Peers(NamedTuple):
    claims_mib: int  # the RAM that their slots stand for
    held_mib: int  # what their jobs hold, up to their requests
    share_our_limit: bool = False  # they are in our limited cgroup
    processes: int = 0  # in their jobs


class _Figures(NamedTuple):
    claim_mib: int = 0
    overrun_mib: int = 0


def process_name(claim_mib: int, overrun_mib: int) -> str:
    return f"mw{min(claim_mib, _LARGEST_MIB):x}+{min(overrun_mib, _LARGEST_MIB):x}"


class PeerSensor:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._figures: dict[int, _Figures] = {}  # by startd; kept while its hook restarts
        self._jobs: tuple[frozenset[int], JobSensor] | None = None
        self._mounts = cgroup.find_mounts(kernel)[0]

    def read(self, startds: Mapping[int, Iterable[int]], node: NodeReading) -> Peers | None:
        """`startds` gives each other startd's children. One without our hook is outside use."""
        self._figures = {
            pid: figures
            for pid, children in startds.items()
            if (figures := self._announced(children) or self._figures.get(pid))
        }
        inside = frozenset(pid for pid in self._figures if self._is_within(pid, node.cgroup_path))
        pids = inside or frozenset(self._figures)
        if not pids:
            self._jobs = None
            return None
        if self._jobs is None or self._jobs[0] != pids:
            self._jobs = pids, JobSensor(self._kernel, pids)
        jobs = self._jobs[1].read(node.huge_anon_kib) or ()
        held_mib = sum(job.held_kib for job in jobs) // 1024
        # No startd can stand for more than the host has, whatever a process's name says.
        most_mib = node.host.ram_mib if node.host else node.ram_mib or 0
        figures_of = [self._figures[pid] for pid in pids]
        return Peers(
            sum(min(figures.claim_mib, most_mib) for figures in figures_of),
            max(held_mib - sum(figures.overrun_mib for figures in figures_of), 0),
            bool(inside),
            sum(len(job.pids) for job in jobs),
        )

    def _announced(self, pids: Iterable[int]) -> _Figures | None:
        for pid in pids:
            process = processes.read(self._kernel, pid)
            if process and (match := _NAME.fullmatch(process.name)):
                return _Figures(int(match[1], 16), int(match[2], 16))
        return None

    def _is_within(self, pid: int, limited_path: str | None) -> bool:
        if limited_path is None:
            return False
        found = cgroup.of_process(self._kernel, self._mounts, pid)
        return found is not None and f"{found.path}/".startswith(f"{limited_path.rstrip('/')}/")
