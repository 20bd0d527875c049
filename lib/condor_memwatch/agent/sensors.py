"""The ways in which the hook looks at its node, from the cheapest to the dearest."""

from __future__ import annotations

import os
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

OUTSIDERS_NAMED = 5


class Scan(NamedTuple):
    """One pass over the node's processes."""

    jobs: Sequence[JobReading]
    is_complete: bool = True  # False if some job's memory is out of sight.
    peers: Peers | None = None
    began_at: float = 0  # Unix time
    cpu_s: float = 0  # What the scan cost.


class Sensors:
    def __init__(
        self,
        kernel: Kernel,
        node: NodeSensor,
        startd_pid: int | None,
        execute_folders: Sequence[str] = (),
    ) -> None:
        """With no `startd_pid`, the jobs of every startd on the host count."""
        self._kernel, self.node, self._execute_folders = kernel, node, execute_folders
        self.startd_pid = startd_pid
        self._jobs = JobSensor(kernel, [startd_pid] if startd_pid else [])
        self.kills = KillSensor(kernel, self._jobs.mounts)
        self._swap = SwapSensor(kernel, self._jobs.mounts)
        self._peers = PeerSensor(kernel, self._jobs, startd_pid or "self")
        self._sandboxes_changed_ns: list[int] = []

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

    def has_new_sandbox(self) -> bool:
        """A starter makes its sandbox first. Looking for one costs far less than a scan."""
        try:
            changed_ns = [os.stat(folder).st_mtime_ns for folder in self._execute_folders]
        except OSError:
            return True
        is_new, self._sandboxes_changed_ns = changed_ns != self._sandboxes_changed_ns, changed_ns
        return is_new or not changed_ns

    def scan(self, node: NodeReading, own_slots_mib: int) -> Scan:
        began_at, cpu_before_s = time.time(), time.process_time()
        jobs, is_complete = self._jobs.read(node.huge_anon_kib, node.used_swap_mib > 0)
        peers = self._peers.read(node, own_slots_mib)
        return Scan(jobs, is_complete, peers, began_at, time.process_time() - cpu_before_s)

    def usable_swap_mib(self, node: NodeReading, scan: Scan) -> int:
        """A node that is a cgroup may have no right to the host's swap."""
        if node.cgroup or not node.free_swap_mib:
            return 0
        return min(self._swap.usable_mib(scan.jobs), node.free_swap_mib)

    def largest_outsiders(self) -> list[Outsider]:
        """This reads every process that the last scan found to be no job's."""
        return processes.largest(self._kernel, self._jobs.families.outsiders(), OUTSIDERS_NAMED)
