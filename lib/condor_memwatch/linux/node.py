"""One reading of the node: the host, or the part of it that jobs are confined to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from . import cgroup, host, numa, zfs
from .cgroup import Cgroup
from .kernel import Fault, Kernel, Reader

_TIGHT_SHARE = 0.15


class Confinement(NamedTuple):
    """What may keep jobs from part of the host's memory. Jobs inherit it from the startd."""

    pid: int | str = "self"  # The startd, or a process in the same cgroup.
    placement: cgroup.Placement | None = None
    numa_nodes: Sequence[int] = ()


class Memory(NamedTuple):
    """The figures that every decision needs, once they are known."""

    ram_mib: int
    available_mib: int
    used_mib: int  # Under a cgroup's limit, this leaves out the rest of the host.

    @property
    def tight_mib(self) -> float:
        return _TIGHT_SHARE * self.ram_mib

    @property
    def is_tight(self) -> bool:
        """Whether under 15% is available. With more, pressure or a kill is one job's own."""
        return self.available_mib < self.tight_mib


class NodeReading(NamedTuple):
    ram_mib: int | None
    available_mib: int | None
    memory: Memory | None  # None if a figure is unknown, or leaves out a cache of unknown size.
    unused_mib: int | None = None  # The part of `available_mib` that is not cache.
    cache_adjusted_mib: int | None = None
    cache_floor_mib: int = 0  # Cache that is never given up, and so counts as used.
    contents: host.Contents = host.Contents()
    free_swap_mib: int | None = None
    used_swap_mib: int = 0  # The whole host's.
    pressure_some_percent: float | None = None
    pressure_full_percent: float | None = None
    oom_kills: int | None = None
    hosts_oom_kills: int | None = None
    reclaims: int | None = None
    huge_anon_kib: int | None = None
    cgroup: Cgroup | None = None  # The cgroup whose limit is the node's size.
    limited_by: str | None = None  # Why the node is smaller than its host, in words.
    host: Memory | None = None  # The whole host, where the node is only a part of it.
    faults: Sequence[Fault] = ()

    @property
    def stalled_percent(self) -> float:
        """The full pressure. A kernel that does not measure that is taken to have none."""
        return 0 if self.pressure_full_percent is None else self.pressure_full_percent

    @property
    def cgroup_path(self) -> str | None:
        return (self.cgroup.path or "/") if self.cgroup else None


class _Region(NamedTuple):
    """The host, or a part of it that jobs cannot leave."""

    ram_kib: int | None
    room_kib: int | None
    free_kib: int | None = None
    cache_floor_kib: int = 0
    description: str | None = None
    cgroup: Cgroup | None = None
    contents: host.Contents = host.Contents()


class NodeSensor:
    def __init__(self, kernel: Kernel, confinement: Confinement | None) -> None:
        """With no confinement, the node is the whole host."""
        self._kernel, self.confinement = kernel, confinement
        self._mounts: list[cgroup.Mount] | None = None
        self._local_kills = cgroup.LocalKillCounter()

    def read(self) -> NodeReading:
        reader = Reader(self._kernel)
        meminfo = host.read_meminfo(reader)
        arc = zfs.read_arc(reader, meminfo.reclaimable_slab_kib)
        whole = _whole_host(meminfo, arc or zfs.Arc())
        parts = self._numa_part(reader, meminfo, arc or zfs.Arc())
        parts += self._cgroup_parts(reader, (parts or [whole])[0].ram_kib, meminfo)

        # The smallest part gives the node its size, but each part's room caps what is available.
        node = min(parts, key=_known_ram_kib, default=whole)
        caps_kib = [part.room_kib for part in parts]
        caps_kib += [region.ram_kib for region in (whole, *parts) if region.ram_kib]
        available_kib = _least(whole.room_kib, *caps_kib)
        hosts_kills = host.read_kills(reader)
        pressure, kills = self._distress(reader, node.cgroup, hosts_kills)
        return NodeReading(
            ram_mib=_mib(node.ram_kib),
            available_mib=_mib(available_kib),
            memory=_memory(node, available_kib) if arc else None,
            unused_mib=_mib(_least(node.free_kib, available_kib)),
            cache_adjusted_mib=_mib(_least(meminfo.cache_adjusted_kib, *caps_kib)),
            cache_floor_mib=node.cache_floor_kib // 1024,
            contents=node.contents,
            free_swap_mib=_mib(meminfo.swap_free_kib),
            used_swap_mib=meminfo.used_swap_kib // 1024,
            pressure_some_percent=pressure.some_percent,
            pressure_full_percent=pressure.full_percent,
            oom_kills=kills.oom_kills,
            hosts_oom_kills=hosts_kills.oom_kills,
            reclaims=kills.reclaims,
            huge_anon_kib=meminfo.huge_anon_kib,
            cgroup=node.cgroup,
            limited_by=node.description,
            host=_memory(whole, whole.room_kib) if parts else None,
            faults=reader.faults,
        )

    def _numa_part(self, reader: Reader, meminfo: host.Meminfo, arc: zfs.Arc) -> list[_Region]:
        nodes = self.confinement.numa_nodes if self.confinement else ()
        sizes = numa.read_sizes(reader, nodes, meminfo.huge_page_kib)
        if not (sizes and meminfo.total_kib and sizes.total_kib < meminfo.total_kib):
            return []
        # The ARC, and the cache that the kernel keeps back, are taken to be spread evenly.
        share = sizes.total_kib / meminfo.total_kib
        room_kib = max(sizes.free_kib + sizes.cache_kib - int(share * meminfo.kept_cache_kib), 0)
        region = _Region(
            ram_kib=sizes.total_kib,
            room_kib=room_kib + int(share * arc.extra_kib),
            free_kib=sizes.free_kib,
            cache_floor_kib=int(share * arc.floor_kib),
            description=f"the startd's binding to NUMA nodes {','.join(map(str, nodes))}",
            contents=sizes.contents,
        )
        return [region]

    def _cgroup_parts(
        self, reader: Reader, ram_kib: int | None, meminfo: host.Meminfo
    ) -> list[_Region]:
        if self.confinement is None:
            return []
        if self._mounts is None:
            self._mounts = cgroup.read_mounts(reader)
        if not self._mounts:
            return []
        startds = cgroup.of_process(self._kernel, self._mounts, self.confinement.pid)
        if startds is None:
            return []
        around_jobs = cgroup.of_jobs(self._kernel, startds, self.confinement.placement)
        return [
            _Region(
                ram_kib=limit.limit_kib,
                room_kib=limit.room_kib,
                description=f"the limit of cgroup {limit.cgroup.path or '/'}",
                cgroup=limit.cgroup,
                contents=limit.contents,
            )
            for limit in cgroup.read_limits(reader, around_jobs, ram_kib, meminfo)
        ]

    def _distress(
        self, reader: Reader, limited: Cgroup | None, hosts: host.KillCounts
    ) -> tuple[host.Pressure, host.KillCounts]:
        """The node's pressure and kills. Under a cgroup's limit, those are the cgroup's own."""
        if limited is None:
            return host.read_pressure(reader), hosts
        if cgroup.pass_counts_up(self._mounts or []):
            own = cgroup.read_kills(reader, limited)
        else:
            own = self._local_kills.read(reader, limited, hosts.oom_kills)
        # A shortage of the whole host kills inside the cgroup too, so its reclaims are added.
        reclaims = own.reclaims
        if reclaims is not None and hosts.reclaims:
            reclaims += hosts.reclaims
        pressure = host.read_pressure(reader, f"{limited.folder}/memory.pressure")
        return pressure, host.KillCounts(own.oom_kills, reclaims)


def _known_ram_kib(region: _Region) -> int:
    """Its size for a comparison. One that is unknown might be the least."""
    return -1 if region.ram_kib is None else region.ram_kib


def _whole_host(meminfo: host.Meminfo, arc: zfs.Arc) -> _Region:
    room_kib = None if meminfo.available_kib is None else meminfo.available_kib + arc.extra_kib
    return _Region(
        meminfo.total_kib, room_kib, meminfo.free_kib, arc.floor_kib, contents=meminfo.contents
    )


def _memory(region: _Region, available_kib: int | None) -> Memory | None:
    if region.ram_kib is None or region.room_kib is None or available_kib is None:
        return None
    ram_mib = region.ram_kib // 1024
    return Memory(ram_mib, available_kib // 1024, max(ram_mib - region.room_kib // 1024, 0))


def _least(*sizes: int | None) -> int | None:
    """The least size, or None if any is unknown, since that one might be the least."""
    known = [size for size in sizes if size is not None]
    return min(known) if len(known) == len(sizes) else None


def _mib(kib: int | None) -> int | None:
    return None if kib is None else kib // 1024
