"""The ways in which the hook looks at its node, from the cheapest to the dearest."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..linux import cgroup, processes
from ..linux.jobs import JobReading, JobSensor
from ..linux.kernel import Kernel
from ..linux.kills import KillSensor
from ..linux.node import NodeReading, NodeSensor
from ..linux.processes import Outsider
from ..linux.swap import SwapSensor
from .peers import Peers, PeerSensor
from .statefile import StateFile

OUTSIDERS_NAMED = 5


class Scan(NamedTuple):
    """One pass over the node's processes."""

    jobs: Sequence[JobReading]
    is_complete: bool = True  # False if some job's memory is out of sight.
    peers: Peers | None = None
    began_at: float = 0  # Unix time
    cpu_s: float = 0  # What the scan cost.


class WatchedStartd(NamedTuple):
    """Whose jobs a hook measures. Other users cannot see a startd's NUMA binding for themselves."""

    startd_pid: int | None
    numa_nodes: Sequence[int]


def watched_startd_file(state_folder: str) -> StateFile:
    """Where a hook notes that, so that the commands can measure the same."""
    return StateFile(state_folder, "startd", "a note of the startd")


class Sensors:
    def __init__(self, kernel: Kernel, node: NodeSensor, startd_pid: int | None) -> None:
        """With no `startd_pid`, the jobs of every startd on the host count."""
        self._kernel, self.node = kernel, node
        self.startd_pid = startd_pid
        self._jobs = JobSensor(kernel, [startd_pid] if startd_pid else [])
        self.kills = KillSensor(kernel, self._jobs.mounts)
        self._swap = SwapSensor(kernel, self._jobs.mounts)
        self._peers = PeerSensor(kernel, self._jobs, startd_pid or "self")

    @property
    def watched_startd(self) -> WatchedStartd:
        confinement = self.node.confinement
        return WatchedStartd(self.startd_pid, confinement.numa_nodes if confinement else ())

    def ended(self, job_keys: Iterable[str]) -> set[str]:
        return self._jobs.ended(job_keys)

    def are_processes_hidden(self) -> bool:
        return processes.are_hidden(self._kernel)

    def has_v2_job_cgroups(self) -> bool:
        """Whether HTCondor will give each job a cgroup of version 2."""
        confinement = self.node.confinement
        startds = cgroup.of_process(self._kernel, self._jobs.mounts, "self")
        if not (confinement and startds and startds.version == 2):
            return False
        return cgroup.of_jobs(self._kernel, startds, confinement.placement) != startds

    def may_have_new_job(self) -> bool:
        """Whether a scan might find a new starter. To ask this costs far less."""
        return self._jobs.families.may_have_new_child()

    def scan(self, node: NodeReading, own_slots_mib: int) -> Scan:
        began_at, cpu_before_s = time.time(), time.thread_time()
        jobs, is_complete = self._jobs.read(node.huge_anon_kib, node.used_swap_mib > 0)
        peers = self._peers.read(node, own_slots_mib)
        return Scan(jobs, is_complete, peers, began_at, time.thread_time() - cpu_before_s)

    def usable_swap_mib(self, node: NodeReading, scan: Scan) -> int:
        """The free swap that jobs may use. A node that is a cgroup may have no right to any."""
        if node.cgroup or not node.free_swap_mib:
            return 0
        return min(self._swap.usable_mib(scan.jobs), node.free_swap_mib)

    def largest_outsiders(self) -> list[Outsider]:
        """The largest of the processes that the last scan found to be no job's."""
        return processes.largest(self._kernel, self._jobs.families.outsiders(), OUTSIDERS_NAMED)
