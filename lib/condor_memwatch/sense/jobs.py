"""What each running job holds, from its cgroup or else from its processes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from . import cgroup, consumers, processes
from .cgroup import Cgroup
from .families import Families, Family
from .kernel import PAGE_KIB, Kernel


class JobReading(NamedTuple):
    key: str  # "<starter's pid>.<its start time>", which no later job shares
    slot: str | None
    held_kib: int  # may count a shared page more than once
    surely_held_kib: int  # counts no page twice, and so may be too low
    cpu_s: float = 0
    age_s: float | None = None  # None until the job's first process runs
    pids: tuple[int, ...] = ()


class JobSensor:
    def __init__(self, kernel: Kernel, startd_pid: int | Collection[int] | None = None) -> None:
        self._kernel = kernel
        self._families = Families(kernel, startd_pid)
        self._mounts = cgroup.find_mounts(kernel)[0]  # NodeSensor reports the faults
        self._cgroups: dict[str, Cgroup] = {}
        self._started_s: dict[str, float] = {}
        self._sizes: dict[int, tuple[int, int]] = {}  # by pid: its last resident and held KiB

    def read(self, huge_anon_kib: int | None) -> list[JobReading] | None:
        """None when some job's memory is out of sight."""
        in_sight, is_all = self.read_in_sight(huge_anon_kib)
        return in_sight if is_all else None

    def read_in_sight(self, huge_anon_kib: int | None) -> tuple[list[JobReading] | None, bool]:
        """The jobs that can be seen, or None if /proc is hidden; and whether that is all."""
        families = self._families.refresh()
        if families is None:
            return None, False
        is_all = not any(family.is_vm for family in families)
        families = [family for family in families if not family.is_vm]
        uptime_s = processes.uptime_s(self._kernel) if families else None
        last_sizes, self._sizes = self._sizes, {}
        jobs = [self._read_job(family, uptime_s, huge_anon_kib, last_sizes) for family in families]
        running = {job.key for job in jobs}
        self._cgroups = {key: value for key, value in self._cgroups.items() if key in running}
        self._started_s = {key: value for key, value in self._started_s.items() if key in running}
        return jobs, is_all

    def ended(self, keys: Iterable[str]) -> frozenset[str]:
        """Those of these jobs whose starter has gone. This costs far less than a reading."""
        proc = f"{self._kernel.root}/proc/"
        return frozenset(
            key for key in keys if not os.access(proc + key.partition(".")[0], os.F_OK)
        )

    def other_startds(self) -> Mapping[int, Collection[int]]:
        """With their children, as of the last reading."""
        return self._families.other_startds

    def outsiders(self) -> list[int]:
        return self._families.outsiders()

    def largest_outsider(self) -> consumers.Holder | None:
        return next(iter(consumers.ranked(self._kernel, self.outsiders(), 1)), None)

    def _read_job(
        self,
        family: Family,
        uptime_s: float | None,
        huge_anon_kib: int | None,
        last_sizes: dict[int, tuple[int, int]],
    ) -> JobReading:
        kernel, key = self._kernel, family.key
        own = self._cgroups.get(key) or self._find_cgroup(family)
        held = cgroup.held_kib(kernel, own) if own else None
        cpu_s = cgroup.cpu_s(kernel, own) if own and own.version == 2 else None
        members = []
        if held is None or cpu_s is None or key not in self._started_s:
            members = [
                process
                for pid, first_seen in family.members.items()
                if (process := processes.read(kernel, pid))
                and process.started_ticks == first_seen.started_ticks
            ]
        if members and key not in self._started_s:
            self._started_s[key] = min(p.started_ticks for p in members) / processes.TICKS_PER_S
        if cpu_s is None:
            cpu_s = sum(process.cpu_ticks for process in members) / processes.TICKS_PER_S
        if own and held is not None:
            self._cgroups[key] = own
            surely = held
        else:
            held, surely = self._add_up(members, huge_anon_kib, last_sizes)
        age_s = None
        if family.members and uptime_s is not None and key in self._started_s:
            age_s = uptime_s - self._started_s[key]
        return JobReading(key, family.slot, held, surely, cpu_s, age_s, tuple(family.members))

    def _add_up(
        self,
        members: list[processes.Process],
        huge_anon_kib: int | None,
        last_sizes: dict[int, tuple[int, int]],
    ) -> tuple[int, int]:
        """The most and the least that these processes can hold between them."""
        sizes = []
        for process in members:
            resident, held = last_sizes.get(process.pid, (None, 0))
            if resident != process.resident_kib:
                held = processes.held_kib(self._kernel, process.pid)
            self._sizes[process.pid] = (process.resident_kib, held)
            sizes.append(held)
        least, most = max(sizes, default=0), sum(sizes)
        if huge_anon_kib is not None:
            # A small page costs one fault when it is first used, and none when a fork inherits it.
            # So the faults, plus the host's huge pages, are a cap that counts no page twice.
            faulted_kib = sum(process.faults for process in members) * PAGE_KIB
            most = min(most, faulted_kib + huge_anon_kib)
        return max(most, least), least

    def _find_cgroup(self, family: Family) -> Cgroup | None:
        if not (self._mounts and family.members):
            return None
        found = cgroup.of_process(self._kernel, self._mounts, next(iter(family.members)))
        starters = cgroup.of_process(self._kernel, self._mounts, family.starter.pid)
        if found is None or found == starters:
            return None
        # The process may be in a subgroup that the job made.
        for ancestor in found.lineage():
            named = f"{family.slot}@" in ancestor.path
            if named and not (starters and starters.path.startswith(ancestor.path)):
                return ancestor
        inside = cgroup.members(self._kernel, found)
        return found if family.in_container or (inside and inside <= family.pids) else None
