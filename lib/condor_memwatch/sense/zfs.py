"""The ZFS ARC is a cache, but the kernel counts it as used."""

from __future__ import annotations

import re
from typing import NamedTuple

from .kernel import Fault, Faults, Kernel, broken

PATH = "/proc/spl/kstat/zfs/arcstats"
# From this version on, these parts of the ARC are reclaimable slab, which MemAvailable includes.
_MARKS_SLAB = (2, 2, 7)
_IN_SLAB = (b"hdr_size", b"dnode_size", b"bonus_size")
_ROWS = re.compile(rb"\n(size|c_min|%b) +\d+ +(\d{1,20})(?=\n)" % b"|".join(_IN_SLAB))


class Arc(NamedTuple):
    extra_kib: int = 0  # what it can give up, beyond what MemAvailable counts
    floor_kib: int = 0  # what it never gives up


def measure(kernel: Kernel, slab_kib: int = 0) -> tuple[Arc | None, Faults]:
    """Zeros without ZFS, and None if the ARC's size is unknown. `slab_kib` is SReclaimable."""
    text, faults = kernel.load(PATH, optional=True)
    if text is None:
        return (None, faults) if broken(faults) else (Arc(), ())
    kib = {name: int(size) // 1024 for name, size in _ROWS.findall(text)}
    if not kib.keys() >= {b"size", b"c_min"}:
        return None, (Fault(PATH),)
    floor_kib = min(kib[b"size"], kib[b"c_min"])
    counted_kib = min(sum(kib.get(name, 0) for name in _IN_SLAB), slab_kib)
    if counted_kib and _version(kernel) < _MARKS_SLAB:
        counted_kib = 0
    return Arc(max(kib[b"size"] - floor_kib - counted_kib, 0), floor_kib), ()


def _version(kernel: Kernel) -> tuple[int, ...]:
    text = kernel.load("/sys/module/zfs/version")[0] or b""
    return tuple(map(int, re.findall(rb"\d{1,4}", text)[:3]))


def reclaimable_kib(kernel: Kernel) -> int | None:
    arc = kernel.note(*measure(kernel))
    return arc.extra_kib if arc else None
