"""The memory controller, v1 and v2: the limits around the jobs, and what a job's cgroup uses."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from .host import Contents, KillCounts, Meminfo
from .kernel import Kernel, Reader, Use, counter, field

_NO_LIMIT = 1 << 62
_LIMIT_FILES = {1: ("limit_in_bytes",), 2: ("max", "high")}  # By the version of cgroups.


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


class Identity(NamedTuple):
    """One cgroup. A slot's next job gets one of the same name, but with another inode."""

    folder: str
    inode: int


class Mount(NamedTuple):
    version: int
    root: str  # The cgroup that is shown at `point`.
    point: str
    passes_counts_up: bool  # If not, a kill is counted in the victim's own cgroup alone.


class Placement(NamedTuple):
    """Where HTCondor makes its jobs' cgroups, when it runs as root."""

    base: str  # BASE_CGROUP
    is_beside_daemons: bool  # This applies to v2 alone. Otherwise the base is at the top.


class Limit(NamedTuple):
    cgroup: Cgroup
    limit_kib: int | None  # None if its file is unreadable.
    room_kib: int | None
    contents: Contents = Contents()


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
            version = 2 if match[3] == "cgroup2" else 1
            passes_counts_up = version == 2 and "memory_localevents" not in match[4].split(",")
            found.append(Mount(version, root, point, passes_counts_up))
    return sorted(found, key=lambda mount: len(mount.root))


def pass_counts_up(mounts: Sequence[Mount]) -> bool:
    """Whether ancestors count a kill too. A host with both versions has its memory in v1."""
    return bool(mounts) and all(mount.passes_counts_up for mount in mounts)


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


def read_limits(
    reader: Reader, cgroup: Cgroup, ram_kib: int | None, meminfo: Meminfo
) -> list[Limit]:
    """Each limit on the cgroup or an ancestor that is below the RAM, with the room under it."""
    found = []
    for level in cgroup.lineage():
        limit = _limit_bytes(reader, level)
        if limit is None:
            found.append(Limit(level, None, None))
        elif limit < (ram_kib * 1024 if ram_kib else _NO_LIMIT):
            stat = reader.required(f"{level.folder}/memory.stat")
            used = _unreclaimable_bytes(reader, level, stat, meminfo)
            room_kib = None if used is None else min(max(limit - used, 0), limit) // 1024
            found.append(Limit(level, limit // 1024, room_kib, _contents(level, stat or b"")))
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
    for name in _LIMIT_FILES[cgroup.version]:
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


def _unreclaimable_bytes(
    reader: Reader, cgroup: Cgroup, stat: bytes | None, meminfo: Meminfo
) -> int | None:
    name, prefix = ("current", b"") if cgroup.version == 2 else ("usage_in_bytes", b"total_")
    used_path = f"{cgroup.folder}/memory.{name}"
    used = _number(reader, used_path, reader.required(used_path))
    if stat is None:
        return None
    # The pages of a tmpfs are on the anonymous lists, so these two leave them out.
    active, inactive = (field(stat, prefix + key) for key in (b"active_file ", b"inactive_file "))
    if active is None or inactive is None:
        reader.note_garbled(f"{cgroup.folder}/memory.stat")
        return None
    if cgroup.version == 2:
        slab = counter(stat, b"slab_reclaimable ")
    else:
        slab = _v1_reclaimable_slab_bytes(reader.kernel, cgroup, meminfo)
    return None if used is None else used - active - inactive - slab


def _v1_reclaimable_slab_bytes(kernel: Kernel, cgroup: Cgroup, meminfo: Meminfo) -> int:
    """The reclaimable part of the one figure that v1 has for all kernel memory.

    From Linux 5.9 its slabinfo lists nothing, so the share is taken to be the host's.
    """
    text = kernel.read_or_empty(f"{cgroup.folder}/memory.kmem.usage_in_bytes")
    slab_kib = meminfo.reclaimable_slab_kib
    share = slab_kib / max(slab_kib + meminfo.fixed_kernel_kib, 1)
    return min(int(counter(text, b"") * share), slab_kib * 1024)


def _contents(cgroup: Cgroup, stat: bytes) -> Contents:
    names = (b"anon ", b"shmem ") if cgroup.version == 2 else (b"total_rss ", b"total_shmem ")
    anon = field(stat, names[0])
    return Contents(
        anon_kib=None if anon is None else anon // 1024,
        shared_kib=counter(stat, names[1]) // 1024,
        compressed_kib=counter(stat, b"zswap ") // 1024,
    )


def read_kills(reader: Reader, cgroup: Cgroup) -> KillCounts:
    """The OOM kills within a v2 cgroup, and how often it had to reclaim at its own limit."""
    path = f"{cgroup.folder}/memory.events"
    text = reader.optional(path)
    oom_kills = field(text or b"", b"oom_kill ")
    if text is not None and oom_kills is None:
        reader.note_garbled(path)
    return KillCounts(oom_kills, field(reader.optional(f"{path}.local") or b"", b"max "))


class LocalKillCounter:
    """Adds up kills where only the victim's own cgroup counts one, and may soon be gone."""

    def __init__(self) -> None:
        self._kills = 0
        self._hosts_kills: int | None = None
        self._counts: KillCounts | None = None
        self._kills_by_cgroup: dict[Identity, int] = {}

    def read(self, reader: Reader, limited: Cgroup, hosts_kills: int | None) -> KillCounts:
        """The same as `read_kills` gives where the counts are passed up."""
        name, key = ("events", b"max ") if limited.version == 2 else ("failcnt", b"")
        reclaims = field(reader.optional(f"{limited.folder}/memory.{name}") or b"", key)
        last, last_hosts = self._counts, self._hosts_kills
        if last is None or hosts_kills != last_hosts:
            new_kills = self._new_kills_within(reader.kernel, limited)
            # A kill that comes as the limit is being met is the limit's, wherever it was counted.
            if last and reclaims != last.reclaims and hosts_kills and last_hosts is not None:
                new_kills = max(new_kills, hosts_kills - last_hosts)
            self._kills += new_kills
        self._counts = KillCounts(self._kills if self._kills_by_cgroup else None, reclaims)
        self._hosts_kills = hosts_kills
        return self._counts

    def _new_kills_within(self, kernel: Kernel, limited: Cgroup) -> int:
        last, self._kills_by_cgroup = self._kills_by_cgroup, local_kills(kernel, limited)
        return sum(max(n - last.get(where, 0), 0) for where, n in self._kills_by_cgroup.items())


def local_kills(kernel: Kernel, top: Cgroup) -> dict[Identity, int]:
    """What this cgroup and each one below it has counted for itself."""
    name = "events" if top.version == 2 else "oom_control"
    counts = {
        where: field(kernel.read_or_empty(f"{where.folder}/memory.{name}"), b"oom_kill ")
        for where in _subtree(kernel, top)
    }
    return {where: kills for where, kills in counts.items() if kills is not None}


def may_have_met_limit(kernel: Kernel, top: Cgroup) -> bool:
    """Whether this cgroup or one below may have. In v1 file cache meets a limit too."""
    for where in _subtree(kernel, top):
        prefix = f"{where.folder}/memory."
        if top.version == 2:
            counts = [field(kernel.read_or_empty(f"{prefix}events"), b"oom ")]
        else:
            names = ("failcnt", "memsw.failcnt")
            counts = [field(kernel.read_or_empty(prefix + name), b"") for name in names]
        if any(counts):
            return True
    return identify(kernel, top.folder) is None  # It has gone meanwhile, and its counts with it.


def _subtree(kernel: Kernel, top: Cgroup) -> list[Identity]:
    found = [Identity(top.folder, 0)]
    for where in found:
        found += children(kernel, where.folder)
    return found


def identify(kernel: Kernel, folder: str) -> Identity | None:
    try:
        return Identity(folder, os.stat(kernel.root + folder).st_ino)
    except OSError:
        return None


def children(kernel: Kernel, folder: str) -> list[Identity]:
    try:
        with os.scandir(kernel.root + folder) as entries:
            return [Identity(f"{folder}/{e.name}", e.inode()) for e in entries if e.is_dir()]
    except OSError:
        return []


def read_use(kernel: Kernel, cgroup: Cgroup, with_swap: bool) -> Use | None:
    """Anonymous, shared and unreclaimable kernel memory. None when the cgroup has gone."""
    stat = kernel.read_or_empty(f"{cgroup.folder}/memory.stat")
    contents = _contents(cgroup, stat)
    if contents.anon_kib is None:
        return None
    names = (b"kernel_stack ", b"pagetables ", b"slab_unreclaimable ", b"sock ")
    kernel_kib = sum(counter(stat, name) for name in names) // 1024
    swap = 0
    if cgroup.version == 1:
        swap = counter(stat, b"total_swap ")
    elif with_swap:
        swap = counter(kernel.read_or_empty(f"{cgroup.folder}/memory.swap.current"), b"")
        # A page that has been read back keeps its place in swap for a while.
        swap = max(swap - counter(stat, b"swapcached "), 0)
    resident_kib = contents.anon_kib + contents.shared_kib + kernel_kib
    return Use(resident_kib, contents.shared_kib, swap // 1024)


def cpu_s(kernel: Kernel, cgroup: Cgroup) -> float | None:
    microseconds = field(kernel.read_or_empty(f"{cgroup.folder}/cpu.stat"), b"usage_usec ")
    return None if microseconds is None else microseconds / 1e6


def members(kernel: Kernel, cgroup: Cgroup) -> set[int]:
    words = kernel.read_or_empty(f"{cgroup.folder}/cgroup.procs").split()
    return {int(word) for word in words if word.isdigit()}
