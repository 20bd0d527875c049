"""One reading of the node: the host, or the part of it that jobs are confined to."""

from __future__ import annotations

from typing import NamedTuple

from . import cgroup, meminfo, numa, pressure, vmstat, zfs
from .kernel import Faults, Kernel


class Host(NamedTuple):
    ram_mib: int
    available_mib: int


class NodeReading(NamedTuple):
    ram_mib: int | None
    available_mib: int | None
    used_mib: int | None  # under a cgroup limit, this leaves out the rest of the host
    unused_mib: int | None = None  # the part of `available_mib` that is not cache
    cache_adjusted_mib: int | None = None
    free_swap_mib: int | None = None
    pressure_some_percent: float | None = None
    pressure_full_percent: float | None = None
    oom_kills: int | None = None
    stalls: int | None = None
    huge_anon_kib: int | None = None
    may_have_more: bool = False  # a cache of unknown size was left out of `available_mib`
    cgroup_path: str | None = None
    faults: Faults = ()
    cache_floor_mib: int = 0  # cache that is never given up, and so is part of `used_mib`
    host: Host | None = None  # the whole host, where the node is only a part of it


class NodeSensor:
    def __init__(
        self,
        kernel: Kernel,
        use_cgroup_limit: bool = True,
        placement: cgroup.Placement | None = None,
    ) -> None:
        self._kernel = kernel
        self._use_cgroup_limit, self._placement = use_cgroup_limit, placement
        self._numa_nodes = numa.bound_nodes(kernel) if use_cgroup_limit else []
        self._limited: list[cgroup.Cgroup] = []
        self._kills = vmstat.Kills()
        self._was_roomy = False
        self.locate()

    def locate(self) -> None:
        """Looks up where cgroups are mounted."""
        self._mounts, self._mount_faults = cgroup.find_mounts(self._kernel)

    def read(self, thorough: bool = True) -> NodeReading:
        """A reading that is not `thorough` costs half as much.

        It looks for no new cgroup limit, and on a node with plenty available for no OOM kill.
        """
        kernel = self._kernel
        if self._mount_faults:
            self.locate()
        host, host_faults = meminfo.measure(kernel)
        arc, arc_faults = zfs.measure(kernel, host.slab_kib or 0)
        extra_kib, floor_kib = arc or zfs.Arc()
        host_kib = None if host.available_kib is None else host.available_kib + extra_kib
        bound, bound_faults = numa.measure(kernel, self._numa_nodes)
        ram_kib, room_kib, free_kib = host.total_kib, host_kib, host.free_kib
        caps: list[int | None] = [ram_kib] if ram_kib else []
        if bound and ram_kib and bound.total_kib < ram_kib:
            share = bound.total_kib / ram_kib  # of the ARC, which is taken to be spread evenly
            room_kib = bound.available_kib(host) + int(share * extra_kib)
            ram_kib, free_kib, floor_kib = bound.total_kib, bound.free_kib, int(share * floor_kib)
            caps += [ram_kib, room_kib]
        suspects = self._lineage() if thorough else self._limited
        limits, limit_faults = cgroup.measure_limits(kernel, suspects, ram_kib)
        self._limited = [limit.cgroup for limit in limits]
        is_confined = bool(limits) or ram_kib != host.total_kib
        is_roomy = not is_confined and 4 * (host.available_kib or 0) > (host.total_kib or 0)
        kill_faults: Faults = ()
        # A kill frees memory, so the first roomy reading after a shortage must look for one.
        if thorough or not (is_roomy and self._was_roomy):
            self._kills, kill_faults = vmstat.measure(kernel)
        self._was_roomy = is_roomy
        kills = self._kills

        pressure_path, path = pressure.HOST_PATH, None
        caps += [limit.room_kib for limit in limits]
        available_kib = _least(host_kib, *caps)
        if limits:
            node = min(limits, key=lambda limit: limit.limit_kib or 0)
            ram_kib, room_kib, path = node.limit_kib, node.room_kib, node.cgroup.path or "/"
            pressure_path = f"{node.cgroup.folder}/memory.pressure"
            own, own_faults = cgroup.measure_kills(kernel, node.cgroup)
            kill_faults += own_faults
            # The host's shortage kills inside the cgroup too.
            stalls = None if own.stalls is None else own.stalls + (kills.stalls or 0)
            kills = own._replace(stalls=stalls)
        used_kib = None if ram_kib is None or room_kib is None else max(ram_kib - room_kib, 0)
        waiting, pressure_faults = pressure.measure(kernel, pressure_path)
        faults = self._mount_faults + host_faults + arc_faults + bound_faults + limit_faults
        faults += kill_faults + pressure_faults
        whole = None
        if is_confined and host.total_kib and host_kib is not None:
            whole = Host(host.total_kib // 1024, host_kib // 1024)
        reading = NodeReading(
            _mib(ram_kib),
            _mib(available_kib),
            _mib(used_kib),
            None if limits else _mib(_least(free_kib, available_kib)),
            _mib(_least(host.cache_adjusted_kib, *caps)),
            _mib(host.swap_free_kib),
            *waiting,
            *kills,
            host.huge_anon_kib,
            arc is None,
            path,
            faults,
            0 if limits else floor_kib // 1024,
            whole,
        )
        return kernel.note(reading, faults)

    def _lineage(self) -> list[cgroup.Cgroup]:
        """The jobs' cgroup and its ancestors, any of which may have a limit."""
        if not self._use_cgroup_limit:
            return []
        found = cgroup.of_jobs(self._kernel, self._mounts, self._placement)
        return found.lineage() if found else []


def _least(*sizes: int | None) -> int | None:
    known = [size for size in sizes if size is not None]
    return min(known) if len(known) == len(sizes) else None


def _mib(kib: int | None) -> int | None:
    return None if kib is None else kib // 1024
