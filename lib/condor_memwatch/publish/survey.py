"""Reads the node and its jobs together, no more often than is needed and affordable."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping

from ..decide import census, gate
from ..decide.budget import Budget
from ..decide.census import Census
from ..errors import MemwatchError
from ..jobs.tracker import Tracker
from ..sense import meminfo
from ..sense.jobs import JobReading, JobSensor
from ..sense.kernel import Kernel
from ..sense.node import NodeReading, NodeSensor
from ..settings import Settings
from .startd import Layout, Startd

_IDLE_SCAN_S = 30
_THOROUGH_S = 4
_NOTICEABLE_MIB = 16


class Survey:
    def __init__(
        self,
        kernel: Kernel,
        startd: Startd,
        startd_pid: int | None,
        macros: Mapping[str, str],
        settings: Settings,
        tracker: Tracker,
    ) -> None:
        self._startd, self._macros, self._settings = startd, macros, settings
        self._kernel, self._tracker = kernel, tracker
        self._rest_kib: int | None = None
        self._rest_until_s = self._thorough_s = -math.inf
        self._node_sensor = NodeSensor(kernel, settings.use_cgroup_limit)
        self._budget = Budget()
        self._requests_mib: dict[str, int] = {}
        self._may_ask_s = self._locate_s = self._scanned_s = -math.inf
        self._ask_wait_s = 1.0
        self._rescan_below_mib = -math.inf
        self._sandbox_stamp = 0
        self.job_sensor = JobSensor(kernel, startd_pid)
        self.jobs: list[JobReading] | None = []
        self.jobs_sampled_at = 0.0
        self.census: Census | None = None
        self.layout: Layout | None = None
        self.problem = ""

    def is_at_rest(self, now_s: float) -> bool:
        """True while one line of meminfo shows that a whole sample would tell nothing new."""
        if now_s >= self._rest_until_s or self._rest_kib is None:
            return False
        kib = meminfo.glance(self._kernel)
        return kib is not None and abs(kib - self._rest_kib) < _NOTICEABLE_MIB * 1024

    def read(self, now_s: float) -> NodeReading:
        glanced_kib = meminfo.glance(self._kernel)
        node = self._read(now_s)
        is_roomy = (node.available_mib or 0) > gate.TIGHT_SHARE * (node.ram_mib or 0)
        may_rest = is_roomy and node.cgroup_path is None and not self._kernel.faults
        self._rest_kib = glanced_kib if may_rest else None
        self._rest_until_s = now_s + min(_THOROUGH_S, self._settings.stale_s / 4)
        if self.jobs:
            self._rest_until_s = min(self._rest_until_s, self._budget.due_s)
        return node

    def _read(self, now_s: float) -> NodeReading:
        if self.layout is None:
            self._ask_startd(now_s)
        if now_s >= self._locate_s:
            self._node_sensor.locate()
            self._locate_s = now_s + 60
        thorough = now_s >= self._thorough_s
        node = self._node_sensor.read(thorough)
        if thorough and not self._kernel.faults:
            self._thorough_s = now_s + _THOROUGH_S
        # A fall may be a job growing or the outside: only the jobs can tell.
        fell = node.available_mib is not None and node.available_mib < self._rescan_below_mib
        if self._scan_is_due(now_s) or (fell and self._budget.may_hurry(now_s)):
            return self._scan(node, now_s)
        if node.available_mib is None or not (self.jobs or fell):
            self.census = census.take(node, self.jobs, {})
        return node

    def _scan_is_due(self, now_s: float) -> bool:
        is_in_turn = now_s >= self._budget.due_s
        if is_in_turn and (self.jobs or now_s - self._scanned_s >= _IDLE_SCAN_S):
            return True
        # The first job may jump the queue, or one slow look at an idle node would hide its start.
        if self.jobs or not (is_in_turn or self._budget.may_hurry(now_s)):
            return False
        # A starter makes its sandbox first, and this costs far less than listing /proc.
        try:
            stamp = os.stat(self._macros.get("EXECUTE", "")).st_mtime_ns
        except OSError:
            return is_in_turn
        changed, self._sandbox_stamp = stamp != self._sandbox_stamp, stamp
        return changed

    def _scan(self, before: NodeReading, now_s: float) -> NodeReading:
        cpu_before_s = time.process_time()
        self.jobs_sampled_at, self._scanned_s = time.time(), now_s
        jobs = self.jobs = self.job_sensor.read(before.huge_anon_kib)
        node = self._node_sensor.read(thorough=False)
        if jobs and self._needs_requests(node, jobs):
            self._ask_startd(now_s)
        self.census = census.take(node, jobs, self._requests_mib, self.census)
        self._tracker.update(jobs or [], self.census.held_mib if self.census else {}, now_s)

        self._rescan_below_mib = -math.inf
        if self.census and node.available_mib is not None:
            slack_mib = self.census.reachable_mib - self._healthy_mib(node)
            self._rescan_below_mib = node.available_mib - max(slack_mib, _NOTICEABLE_MIB)
        cost_s = time.process_time() - cpu_before_s
        processes = sum(len(job.pids) + 1 for job in jobs or [])
        self._budget = self._budget.after(cost_s, now_s, self._settings.job_interval_s, processes)
        return node

    def _healthy_mib(self, node: NodeReading) -> float:
        if self.layout is None or node.ram_mib is None:
            return 0
        return gate.healthy_mib(node.ram_mib, self.layout.totals, self._settings)

    def _needs_requests(self, node: NodeReading, jobs: list[JobReading]) -> bool:
        """Requests cost a query, and change no verdict on a node that is surely healthy."""
        surely_mib = (node.available_mib or 0) + sum(job.surely_held_kib for job in jobs) // 1024
        return surely_mib < self._healthy_mib(node) + gate.MARGIN_MIB and any(
            job.key not in self._requests_mib and job.held_kib >= _NOTICEABLE_MIB * 1024
            for job in jobs
        )

    def _ask_startd(self, now_s: float) -> None:
        if now_s < self._may_ask_s:
            return
        try:
            self.layout = self._startd.layout(self._macros)
        except MemwatchError as error:
            self.problem = f"cannot list the startd's slots, which the ledger needs: {error}"
            self._ask_wait_s = min(self._ask_wait_s * 2, 60)
        else:
            sizes = {slot.name: slot.memory_mib for slot in self.layout.slots}
            self._requests_mib = {j.key: sizes[j.slot] for j in self.jobs or [] if j.slot in sizes}
            self.problem, self._ask_wait_s = "", 1
        if self.jobs or self.problem:  # the first query comes before jobs are known
            self._may_ask_s = now_s + self._ask_wait_s
