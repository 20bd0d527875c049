"""The memory controller, v1 and v2: the limits around us, and what a job's cgroup holds."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .kernel import Fault, Faults, Kernel, broken, field, noting
from .vmstat import Kills

_NO_LIMIT = 1 << 62


class Cgroup(NamedTuple):
    version: int
    mount: str
    path: str  # below the mount; empty at its top

    @property
    def folder(self) -> str:
        return self.mount + self.path

    def lineage(self) -> list[Cgroup]:
        parts = self.path.split("/")
        return [self._replace(path="/".join(parts[: n + 1])) for n in range(len(parts))]


class Mount(NamedTuple):
    version: int
    root: str  # the cgroup that is shown at `point`
    point: str


class Placement(NamedTuple):
    """Where HTCondor makes its jobs' cgroups, when it runs as root."""

    base: str  # BASE_CGROUP
    is_beside_daemons: bool  # with v2; otherwise it is at the top


class Limit(NamedTuple):
    cgroup: Cgroup
    limit_kib: int | None  # None where the file is unreadable
    room_kib: int | None


def find_mounts(kernel: Kernel) -> tuple[list[Mount], Faults]:
    """Where the memory controller is mounted. A mount that shows more of the tree comes first."""
    text, faults = kernel.load("/proc/self/mountinfo", optional=True)
    found = []
    for line in os.fsdecode(text or b"").split("\n"):
        match = re.fullmatch(r"\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)", line)
        if match and (match[3] == "cgroup2" or "memory" in match[4].split(",")):
            root, point = (_unescape(path).rstrip("/") for path in match.group(1, 2))
            found.append(Mount(2 if match[3] == "cgroup2" else 1, root, point))
    return sorted(found, key=lambda mount: len(mount.root)), broken(faults)


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def of_process(kernel: Kernel, known: list[Mount], pid: int | str = "self") -> Cgroup | None:
    try:
        text = os.fsdecode(kernel.read(f"/proc/{pid}/cgroup"))
    except OSError:
        return None
    # A host with both versions keeps the memory controller in v1.
    v1 = re.search(r"(?m)^\d+:(?:[^:]*,)?memory(?:,[^:]*)?:(/.*)$", text)
    match = v1 or re.search(r"(?m)^0::(/.*)$", text)
    if not match or "\0" in match[1] or "/../" in match[1] + "/":
        return None
    for mount in known:
        if mount.version == (1 if v1 else 2) and (match[1] + "/").startswith(mount.root + "/"):
            return Cgroup(mount.version, mount.point, match[1][len(mount.root) :].rstrip("/"))
    return None


def of_jobs(kernel: Kernel, known: list[Mount], placement: Placement | None) -> Cgroup | None:
    """The cgroup that jobs will be in, or under. It need not exist yet."""
    own = of_process(kernel, known)
    if own is None or placement is None:
        return own
    try:
        if os.statvfs(kernel.root + own.mount).f_flag & os.ST_RDONLY:
            return own
    except OSError:
        return own
    parent = own.path.rpartition("/")[0] if own.version == 2 and placement.is_beside_daemons else ""
    return own._replace(path=f"{parent}/{placement.base}")


def measure_limits(
    kernel: Kernel, lineage: list[Cgroup], host_kib: int | None
) -> tuple[list[Limit], Faults]:
    """Each limit that is below the host's RAM, with the room under it."""
    found: list[Limit] = []
    faults: Faults = ()
    for cgroup in lineage:
        limit, limit_faults = _limit_bytes(kernel, cgroup)
        faults += limit_faults
        if limit is None:
            found.append(Limit(cgroup, None, None))
        elif limit < (host_kib * 1024 if host_kib else _NO_LIMIT):
            used, used_faults = _unreclaimable_bytes(kernel, cgroup)
            faults += used_faults
            room_kib = None if used is None else min(max(limit - used, 0), limit) // 1024
            found.append(Limit(cgroup, limit // 1024, room_kib))
    return found, faults


def _number(kernel: Kernel, path: str, if_absent: int | None = None) -> tuple[int | None, Faults]:
    text, faults = kernel.load(path, optional=if_absent is not None)
    if text is None:
        return (None, faults) if broken(faults) else (if_absent, ())
    value = _NO_LIMIT if text == b"\nmax\n" else field(text, b"")
    return value, (Fault(path),) if value is None else ()


def _limit_bytes(kernel: Kernel, cgroup: Cgroup) -> tuple[int | None, Faults]:
    names = ("max", "high") if cgroup.version == 2 else ("limit_in_bytes",)
    limit = _NO_LIMIT
    for name in names:
        value, faults = _number(kernel, f"{cgroup.folder}/memory.{name}", if_absent=_NO_LIMIT)
        if value is None:
            return None, faults
        limit = min(limit, value)
    # In a container, the limit may be on an ancestor that we cannot see. v1 then gives it in
    # memory.stat. That file is slow to read at the host's own top level, which has no ancestor
    # and is the only level with a release_agent.
    top_of_v1 = cgroup.version == 1 and not cgroup.path
    if top_of_v1 and not os.access(f"{kernel.root}{cgroup.folder}/release_agent", os.F_OK):
        stat, faults = kernel.load(f"{cgroup.folder}/memory.stat", optional=True)
        return min(limit, field(stat or b"", b"hierarchical_memory_limit ") or _NO_LIMIT), faults
    return limit, ()


def _unreclaimable_bytes(kernel: Kernel, cgroup: Cgroup) -> tuple[int | None, Faults]:
    name, prefix = ("current", b"") if cgroup.version == 2 else ("usage_in_bytes", b"total_")
    used, faults = _number(kernel, f"{cgroup.folder}/memory.{name}")
    path = f"{cgroup.folder}/memory.stat"
    stat, stat_faults = kernel.load(path)
    if stat is None:
        return None, faults + stat_faults
    # tmpfs pages are on the anonymous lists, so these two leave them out.
    active, inactive = (field(stat, prefix + key) for key in (b"active_file ", b"inactive_file "))
    if active is None or inactive is None:
        return None, (*faults, Fault(path))
    slab = field(stat, b"slab_reclaimable ") or 0
    return None if used is None else used - active - inactive - slab, faults


def measure_kills(kernel: Kernel, cgroup: Cgroup) -> tuple[Kills, Faults]:
    """OOM kills within the cgroup, and how often it met its own limit."""
    path = f"{cgroup.folder}/memory.{'events' if cgroup.version == 2 else 'oom_control'}"
    text, faults = kernel.load(path, optional=True)
    oom_kills = field(text or b"", b"oom_kill ")
    if text is not None and oom_kills is None and cgroup.version == 2:
        faults = (Fault(path),)
    name, key = ("events.local", b"max ") if cgroup.version == 2 else ("failcnt", b"")
    stalls, stall_faults = kernel.load(f"{cgroup.folder}/memory.{name}", optional=True)
    return Kills(oom_kills, field(stalls or b"", key)), faults + stall_faults


mounts, limits, kills = noting(find_mounts), noting(measure_limits), noting(measure_kills)


def held_kib(kernel: Kernel, cgroup: Cgroup) -> int | None:
    """Anonymous, shared and unreclaimable kernel memory. None when the cgroup has gone."""
    try:
        stat = b"\n" + kernel.read(f"{cgroup.folder}/memory.stat")
    except OSError:
        return None
    first, *others = (
        (b"anon ", b"shmem ", b"kernel_stack ", b"pagetables ", b"slab_unreclaimable ", b"sock ")
        if cgroup.version == 2
        else (b"total_rss ", b"total_shmem ")
    )
    anon = field(stat, first)
    return None if anon is None else (anon + sum(field(stat, key) or 0 for key in others)) // 1024


def cpu_s(kernel: Kernel, cgroup: Cgroup) -> float | None:
    try:
        microseconds = field(b"\n" + kernel.read(f"{cgroup.folder}/cpu.stat"), b"usage_usec ")
    except OSError:
        return None
    return None if microseconds is None else microseconds / 1e6


def members(kernel: Kernel, cgroup: Cgroup) -> set[int]:
    try:
        return set(map(int, kernel.read(f"{cgroup.folder}/cgroup.procs").split()))
    except (OSError, ValueError):
        return set()
