"""Carries out a plan: reads the node, and perhaps its processes, into one frozen tick."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Sequence

from ..decide.chronicle import OUTSIDERS_NAMED
from ..decide.schedule import NOTICEABLE_MIB, Plan
from ..decide.tick import Scan, Tick
from ..sense import consumers, meminfo
from ..sense.cgroup import Placement
from ..sense.jobs import JobSensor
from ..sense.kernel import Kernel
from ..sense.node import NodeReading, NodeSensor
from ..sense.peers import PeerSensor
from ..settings import Settings


class Sampler:
    def __init__(
        self,
        kernel: Kernel,
        settings: Settings,
        clock_s: Callable[[], float],
        startd_pid: int | None = None,
        execute_folders: Sequence[str] = (),
        placement: Placement | None = None,
    ) -> None:
        """With no `startd_pid`, the jobs of every startd on the host count."""
        self._kernel, self._clock_s, self._execute_folders = kernel, clock_s, execute_folders
        self._node_sensor = NodeSensor(kernel, settings.use_cgroup_limit, placement)
        self.job_sensor = JobSensor(kernel, startd_pid)
        self._peer_sensor = PeerSensor(kernel)
        self._sandboxes_changed_ns: list[int] = []

    def is_at_rest(self, plan: Plan, now_s: float) -> bool:
        """True while one line of meminfo shows that a whole sample would tell nothing new."""
        if now_s >= plan.rest_until_s or plan.resting_kib is None:
            return False
        kib = meminfo.glance(self._kernel)
        return kib is not None and abs(kib - plan.resting_kib) < NOTICEABLE_MIB * 1024

    def sample(self, plan: Plan) -> Tick:
        glanced_kib = meminfo.glance(self._kernel)
        # This comes first, so that the reading shows what these jobs have freed.
        ended = self.job_sensor.ended(plan.watched_keys)
        read_at = time.time()
        node = self._node_sensor.read(plan.is_thorough)
        if (node.oom_kills or 0) > plan.known_kills:
            plan = Plan(is_thorough=plan.is_thorough)
        scan = outsiders = None
        if _is_below(node, plan.scan_below_mib) or (plan.scan_new_sandbox and self._new_sandbox()):
            began_at, cpu_before_s = time.time(), time.process_time()
            jobs, is_all = self.job_sensor.read_in_sight(node.huge_anon_kib)
            peers = self._peer_sensor.read(self.job_sensor.other_startds(), node)
            # A scan takes a while. The census needs the node as it is at the end.
            read_at = time.time()
            again = self._node_sensor.read(thorough=False)
            node = again._replace(faults=tuple(dict.fromkeys(node.faults + again.faults)))
            cpu_s = time.process_time() - cpu_before_s
            seen = None if jobs is None else tuple(jobs)
            scan = Scan(seen if is_all else None, began_at, cpu_s, None if is_all else seen, peers)
        if _is_below(node, plan.name_below_mib):
            pids = self.job_sensor.outsiders()
            outsiders = tuple(consumers.ranked(self._kernel, pids, OUTSIDERS_NAMED))
        # The clock comes last, because on a thrashing node all that can take a minute.
        now_s, wall_time = self._clock_s(), time.time()
        return Tick(
            now_s, wall_time, node, glanced_kib, plan.is_thorough, scan, outsiders,
            ended=ended, reading_age_s=abs(wall_time - read_at),
        )  # fmt: skip

    def _new_sandbox(self) -> bool:
        """A starter makes its sandbox first. Looking for one costs far less than listing /proc."""
        try:
            changed_ns = [os.stat(folder).st_mtime_ns for folder in self._execute_folders]
        except OSError:
            return True
        is_new, self._sandboxes_changed_ns = changed_ns != self._sandboxes_changed_ns, changed_ns
        return is_new or not changed_ns


def _is_below(node: NodeReading, mib: float) -> bool:
    return mib == math.inf if node.available_mib is None else node.available_mib < mib
