"""What each running job uses, from its cgroup or else from its processes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from . import cgroup, processes
from .cgroup import Cgroup
from .families import Families, Family
from .kernel import PAGE_KIB, Kernel, Reader, Use


class JobReading(NamedTuple):
    key: str  # "<starter's pid>.<its start time>", which no later job shares.
    slot: str | None
    used_kib: int  # This may count a shared page more than once.
    surely_used_kib: int  # This counts no page twice, and so may be too low.
    cpu_s: float = 0
    age_s: float = 0  # This is 0 while the job has no process.
    processes: int = 0
    shared_kib: int = 0  # This is part of `used_kib`, and what is in swap is not.
    swap_kib: int = 0
    cgroup: Cgroup | None = None
    in_container: bool = False  # Docker made its cgroup, and not HTCondor.

    @property
    def has_process(self) -> bool:
        return self.age_s > 0


class JobsReading(NamedTuple):
    jobs: Sequence[JobReading]
    is_complete: bool = True  # False if hidepid or a virtual machine hides some job's memory.


class _Size(NamedTuple):
    resident_kib: int
    use: Use


class JobSensor:
    def __init__(self, kernel: Kernel, startd_pids: Collection[int] = ()) -> None:
        self._kernel = kernel
        self.families = Families(kernel, startd_pids)
        self.mounts = cgroup.read_mounts(Reader(kernel)) or []  # NodeSensor reports a fault here.
        self._cgroups: dict[str, Cgroup] = {}
        self._started_s: dict[str, float] = {}
        self._sizes_by_pid: dict[int, _Size] = {}

    def read(self, huge_anon_kib: int | None, with_swap: bool = False) -> JobsReading:
        families = self.families.refresh()
        if families is None:
            return JobsReading([], is_complete=False)
        in_sight = [family for family in families if not family.is_vm]
        uptime_s = self._kernel.uptime_s()
        last_sizes, self._sizes_by_pid = self._sizes_by_pid, {}
        jobs = [
            self._read_job(family, uptime_s, huge_anon_kib, with_swap, last_sizes)
            for family in in_sight
        ]
        running = {job.key for job in jobs}
        self._cgroups = {key: value for key, value in self._cgroups.items() if key in running}
        self._started_s = {key: value for key, value in self._started_s.items() if key in running}
        return JobsReading(jobs, is_complete=len(in_sight) == len(families))

    def ended(self, keys: Iterable[str]) -> set[str]:
        """Those of these jobs whose starter has gone. This costs far less than a reading."""
        proc = f"{self._kernel.root}/proc/"
        return {key for key in keys if not os.access(proc + key.partition(".")[0], os.F_OK)}

    def _read_job(
        self,
        family: Family,
        uptime_s: float,
        huge_anon_kib: int | None,
        with_swap: bool,
        last_sizes: dict[int, _Size],
    ) -> JobReading:
        kernel, key = self._kernel, family.key
        own = self._cgroups.get(key) or self._find_cgroup(family)
        use = cgroup.read_use(kernel, own, with_swap) if own else None
        cpu_s = cgroup.cpu_s(kernel, own) if own and own.version == 2 else None
        members = []
        if use is None or cpu_s is None or key not in self._started_s:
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
        if own and use is not None:
            self._cgroups[key] = own
            surely_used_kib = use.resident_kib
        else:
            use, surely_used_kib = self._add_up(members, huge_anon_kib, last_sizes)
        age_s = 0.0
        if family.members and key in self._started_s:
            age_s = uptime_s - self._started_s[key]
        return JobReading(
            key=key,
            slot=family.slot,
            used_kib=use.resident_kib,
            surely_used_kib=surely_used_kib,
            cpu_s=cpu_s,
            age_s=age_s,
            processes=len(family.members),
            shared_kib=use.shared_kib,
            swap_kib=use.swap_kib,
            cgroup=self._cgroups.get(key),
            in_container=family.in_container,
        )

    def _add_up(
        self,
        members: list[processes.Process],
        huge_anon_kib: int | None,
        last_sizes: dict[int, _Size],
    ) -> tuple[Use, int]:
        """The most that these processes can use between them, and the least that is resident."""
        uses = []
        for process in members:
            size = last_sizes.get(process.pid)
            if size is None or size.resident_kib != process.resident_kib:
                size = _Size(process.resident_kib, processes.read_use(self._kernel, process.pid))
            self._sizes_by_pid[process.pid] = size
            uses.append(size.use)
        least = max((use.resident_kib for use in uses), default=0)
        most, shared_kib, swap_kib = Use(*map(sum, zip(*uses)))
        if huge_anon_kib is not None:
            # A small page costs one fault when it is first used, and none when a fork inherits it.
            # So the faults, plus the host's huge pages, are a cap that counts no page twice.
            cap_kib = sum(process.faults for process in members) * PAGE_KIB + huge_anon_kib
            most = max(min(most, cap_kib), least)
            least_swap_kib = max((use.swap_kib for use in uses), default=0)
            swap_kib = max(min(swap_kib, cap_kib - most), least_swap_kib)
        return Use(most, min(shared_kib, most), swap_kib), least

    def _find_cgroup(self, family: Family) -> Cgroup | None:
        if not (self.mounts and family.members):
            return None
        found = cgroup.of_process(self._kernel, self.mounts, next(iter(family.members)))
        starters = cgroup.of_process(self._kernel, self.mounts, family.starter.pid)
        if found is None or found == starters:
            return None
        # The process may be in a subgroup that the job made.
        for ancestor in found.lineage():
            is_named_for_slot = f"{family.slot}@" in ancestor.path
            if is_named_for_slot and not (starters and starters.path.startswith(ancestor.path)):
                return ancestor
        inside = cgroup.members(self._kernel, found)
        return found if family.in_container or (inside and inside <= family.pids) else None
