"""One reading of the node: the host, or the limited cgroup that we run in."""

from __future__ import annotations

from typing import NamedTuple

from . import cgroup, meminfo, pressure, vmstat, zfs
from .kernel import Faults, Kernel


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


class NodeSensor:
    def __init__(self, kernel: Kernel, use_cgroup_limit: bool = True) -> None:
        self._kernel = kernel
        self._use_cgroup_limit = use_cgroup_limit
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
        arc_kib, arc_faults = zfs.measure(kernel)
        suspects = self._lineage() if thorough else self._limited
        limits, limit_faults = cgroup.measure_limits(kernel, suspects, host.total_kib)
        self._limited = [limit.cgroup for limit in limits]
        is_roomy = not limits and 4 * (host.available_kib or 0) > (host.total_kib or 0)
        kill_faults: Faults = ()
        # A kill frees memory, so the first roomy reading after a shortage must look for one.
        if thorough or not (is_roomy and self._was_roomy):
            self._kills, kill_faults = vmstat.measure(kernel)
        self._was_roomy = is_roomy
        kills = self._kills

        ram_kib, pressure_path, path = host.total_kib, pressure.HOST_PATH, None
        room_kib = None if host.available_kib is None else host.available_kib + (arc_kib or 0)
        caps = [limit.room_kib for limit in limits] + ([ram_kib] if ram_kib else [])
        available_kib = _least(room_kib, *caps)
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
        faults = self._mount_faults + host_faults + arc_faults + limit_faults
        faults += kill_faults + pressure_faults
        reading = NodeReading(
            _mib(ram_kib),
            _mib(available_kib),
            _mib(used_kib),
            None if limits else _mib(_least(host.free_kib, available_kib)),
            _mib(_least(host.cache_adjusted_kib, *caps)),
            _mib(host.swap_free_kib),
            *waiting,
            *kills,
            host.huge_anon_kib,
            arc_kib is None,
            path,
            faults,
        )
        return kernel.note(reading, faults)

    def _lineage(self) -> list[cgroup.Cgroup]:
        """Our own cgroup and its ancestors, any of which may have a limit."""
        own = cgroup.of_process(self._kernel, self._mounts) if self._use_cgroup_limit else None
        return own.lineage() if own else []


def _least(*sizes: int | None) -> int | None:
    known = [size for size in sizes if size is not None]
    return min(known) if len(known) == len(sizes) else None


def _mib(kib: int | None) -> int | None:
    return None if kib is None else kib // 1024
