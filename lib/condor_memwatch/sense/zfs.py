"""The ZFS ARC is a cache, but the kernel counts it as used."""

from __future__ import annotations

import re

from .kernel import Fault, Faults, Kernel, broken, noting

PATH = "/proc/spl/kstat/zfs/arcstats"
_ROWS = re.compile(rb"\n(size|c_min) +\d+ +(\d{1,20})(?=\n)")


def measure(kernel: Kernel) -> tuple[int | None, Faults]:
    """The KiB that the ARC can give up: 0 without ZFS, and None if its size is unknown."""
    text, faults = kernel.load(PATH, optional=True)
    if text is None:
        return (None, faults) if broken(faults) else (0, ())
    rows = dict(_ROWS.findall(text))
    if len(rows) < 2:
        return None, (Fault(PATH),)
    return max(int(rows[b"size"]) - int(rows[b"c_min"]), 0) // 1024, ()


reclaimable_kib = noting(measure)
