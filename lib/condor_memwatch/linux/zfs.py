"""The ZFS ARC is a cache, but the kernel counts it as used."""

from __future__ import annotations

import re
from typing import NamedTuple

from .kernel import Kernel, Reader

_PATH = "/proc/spl/kstat/zfs/arcstats"
_WITHOUT_ZFS = b"absent"
# From this version on, these parts of the ARC are reclaimable slab, which MemAvailable includes.
_MARKS_SLAB = (2, 2, 7)
_IN_SLAB = (b"hdr_size", b"dnode_size", b"bonus_size")
# ZFS offers the kernel only these. The rest is dirty, in use, or headers for an L2ARC.
_EVICTABLE = tuple(
    b"%b_evictable_%b" % (cache, kind)
    for cache in (b"mru", b"mfu")
    for kind in (b"data", b"metadata")
)
_ROWS = re.compile(rb"\n(size|c_min|%b) +\d+ +(\d{1,20})(?=\n)" % b"|".join(_IN_SLAB + _EVICTABLE))


class Arc(NamedTuple):
    extra_kib: int = 0  # What it can give up, beyond what MemAvailable counts.
    floor_kib: int = 0  # What it never gives up.


def read_arc(reader: Reader, reclaimable_slab_kib: int) -> Arc | None:
    """The ARC's sizes. None if the host has an ARC whose size is unknown."""
    text = reader.optional(_PATH, if_absent=_WITHOUT_ZFS)
    if text is None:
        return None
    if text is _WITHOUT_ZFS:
        return Arc()
    kib = {name: int(size) // 1024 for name, size in _ROWS.findall(text)}
    if not kib.keys() >= {b"size", b"c_min"}:
        reader.note_garbled(_PATH)
        return None
    floor_kib = min(kib[b"size"], kib[b"c_min"])
    counted_kib = min(sum(kib.get(name, 0) for name in _IN_SLAB), reclaimable_slab_kib)
    if counted_kib and _version(reader.kernel) < _MARKS_SLAB:
        counted_kib = 0
    extra_kib = max(kib[b"size"] - floor_kib - counted_kib, 0)
    if kib.keys() >= set(_EVICTABLE):
        extra_kib = min(extra_kib, sum(kib[name] for name in _EVICTABLE))
    return Arc(extra_kib, floor_kib)


def _version(kernel: Kernel) -> tuple[int, ...]:
    text = kernel.read_or_empty("/sys/module/zfs/version")
    return tuple(map(int, re.findall(rb"\d{1,4}", text)[:3]))
