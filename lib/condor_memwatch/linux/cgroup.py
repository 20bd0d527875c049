"""The memory controller, v1 and v2: the limits around the jobs, and what a job's cgroup uses."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .host import Kills
from .kernel import Kernel, Reader, field

_NO_LIMIT = 1 << 62


class Cgroup(NamedTuple):
    version: int
    mount: str
    path: str  # This is below the mount, and is empty at its top.

    @property
    def folder(self) -> str:
        return self.mount + self.path

    def lineage(self) -> list[Cgroup]:
        """Its ancestors from the top down, and then itself."""
        parts = self.path.split("/")
        return [
            Cgroup(self.version, self.mount, "/".join(parts[: n + 1])) for n in range(len(parts))
        ]


class Mount(NamedTuple):
    version: int
    root: str  # The cgroup that is shown at `point`.
    point: str


class Placement(NamedTuple):
    """Where HTCondor makes its jobs' cgroups, when it runs as root."""

    base: str  # BASE_CGROUP
    is_beside_daemons: bool  # This applies to v2 alone. Otherwise the base is at the top.


class Limit(NamedTuple):
    cgroup: Cgroup
    limit_kib: int | None  # None if its file is unreadable.
    room_kib: int | None


def read_mounts(reader: Reader) -> list[Mount] | None:
    """Where the memory controller is mounted. A mount that shows more of the tree comes first."""
    text = reader.optional("/proc/self/mountinfo", if_absent=b"")
    if text is None:
        return None
    found = []
    for line in os.fsdecode(text).split("\n"):
        match = re.fullmatch(r"\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)", line)
        if match and (match[3] == "cgroup2" or "memory" in match[4].split(",")):
            root, point = (_unescape(path).rstrip("/") for path in match.group(1, 2))
            found.append(Mount(2 if match[3] == "cgroup2" else 1, root, point))
    return sorted(found, key=lambda mount: len(mount.root))


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def of_process(kernel: Kernel, mounts: list[Mount], pid: int | str) -> Cgroup | None:
    text = os.fsdecode(kernel.read_or_empty(f"/proc/{pid}/cgroup"))
    # A host with both versions keeps the memory controller in v1.
    v1 = re.search(r"(?m)^\d+:(?:[^:]*,)?memory(?:,[^:]*)?:(/.*)$", text)
    match = v1 or re.search(r"(?m)^0::(/.*)$", text)
    if not match or "\0" in match[1] or "/../" in match[1] + "/":
        return None
    for mount in mounts:
        if mount.version == (1 if v1 else 2) and (match[1] + "/").startswith(mount.root + "/"):
            return Cgroup(mount.version, mount.point, match[1][len(mount.root) :].rstrip("/"))
    return None


def of_jobs(kernel: Kernel, startds: Cgroup, placement: Placement | None) -> Cgroup:
    """The cgroup that jobs will be in, or under, given the startd's. It need not exist yet."""
    try:
        if placement is None or os.statvfs(kernel.root + startds.mount).f_flag & os.ST_RDONLY:
            return startds
    except OSError:
        return startds
    is_beside = startds.version == 2 and placement.is_beside_daemons
    parent = startds.path.rpartition("/")[0] if is_beside else ""
    return Cgroup(startds.version, startds.mount, f"{parent}/{placement.base}")


def read_limits(reader: Reader, cgroup: Cgroup, ram_kib: int | None) -> list[Limit]:
    """Each limit on the cgroup or an ancestor that is below the RAM, with the room under it."""
    found = []
    for level in cgroup.lineage():
        limit = _limit_bytes(reader, level)
        if limit is None:
            found.append(Limit(level, None, None))
        elif limit < (ram_kib * 1024 if ram_kib else _NO_LIMIT):
            used = _unreclaimable_bytes(reader, level)
            room_kib = None if used is None else min(max(limit - used, 0), limit) // 1024
            found.append(Limit(level, limit // 1024, room_kib))
    return found


def _number(reader: Reader, path: str, text: bytes | None) -> int | None:
    if text is None:
        return None
    value = _NO_LIMIT if text == b"max\n" else field(text, b"")
    if value is None:
        reader.note_garbled(path)
    return value


def _limit_bytes(reader: Reader, cgroup: Cgroup) -> int | None:
    limit = _NO_LIMIT
    for name in ("max", "high") if cgroup.version == 2 else ("limit_in_bytes",):
        path = f"{cgroup.folder}/memory.{name}"
        value = _number(reader, path, reader.optional(path, if_absent=b"max\n"))
        if value is None:
            return None
        limit = min(limit, value)
    # In a container, the limit may be on an ancestor that we cannot see. v1 then gives it in
    # memory.stat. That file is slow to read at the host's own top level, which has no ancestor
    # and is the only level with a release_agent.
    is_top_of_v1 = cgroup.version == 1 and not cgroup.path
    if is_top_of_v1 and not os.path.exists(f"{reader.kernel.root}{cgroup.folder}/release_agent"):
        stat = reader.optional(f"{cgroup.folder}/memory.stat") or b""
        return min(limit, field(stat, b"hierarchical_memory_limit ") or _NO_LIMIT)
    return limit


def _unreclaimable_bytes(reader: Reader, cgroup: Cgroup) -> int | None:
    name, prefix = ("current", b"") if cgroup.version == 2 else ("usage_in_bytes", b"total_")
    used_path, stat_path = f"{cgroup.folder}/memory.{name}", f"{cgroup.folder}/memory.stat"
    used = _number(reader, used_path, reader.required(used_path))
    stat = reader.required(stat_path)
    if stat is None:
        return None
    # The pages of a tmpfs are on the anonymous lists, so these two leave them out.
    active, inactive = (field(stat, prefix + key) for key in (b"active_file ", b"inactive_file "))
    if active is None or inactive is None:
        reader.note_garbled(stat_path)
        return None
    slab = field(stat, b"slab_reclaimable ") or 0
    return None if used is None else used - active - inactive - slab


def read_kills(reader: Reader, cgroup: Cgroup) -> Kills:
    """The OOM kills within the cgroup, and how often it had to reclaim at its own limit."""
    path = f"{cgroup.folder}/memory.{'events' if cgroup.version == 2 else 'oom_control'}"
    text = reader.optional(path)
    oom_kills = field(text or b"", b"oom_kill ")
    if text is not None and oom_kills is None and cgroup.version == 2:
        reader.note_garbled(path)
    name, key = ("events.local", b"max ") if cgroup.version == 2 else ("failcnt", b"")
    return Kills(oom_kills, field(reader.optional(f"{cgroup.folder}/memory.{name}") or b"", key))


def used_kib(kernel: Kernel, cgroup: Cgroup) -> int | None:
    """Anonymous, shared and unreclaimable kernel memory. None when the cgroup has gone."""
    stat = kernel.read_or_empty(f"{cgroup.folder}/memory.stat")
    first, *others = (
        (b"anon ", b"shmem ", b"kernel_stack ", b"pagetables ", b"slab_unreclaimable ", b"sock ")
        if cgroup.version == 2
        else (b"total_rss ", b"total_shmem ")
    )
    anon = field(stat, first)
    return None if anon is None else (anon + sum(field(stat, key) or 0 for key in others)) // 1024


def cpu_s(kernel: Kernel, cgroup: Cgroup) -> float | None:
    microseconds = field(kernel.read_or_empty(f"{cgroup.folder}/cpu.stat"), b"usage_usec ")
    return None if microseconds is None else microseconds / 1e6


def members(kernel: Kernel, cgroup: Cgroup) -> set[int]:
    words = kernel.read_or_empty(f"{cgroup.folder}/cgroup.procs").split()
    return {int(word) for word in words if word.isdigit()}
